"""Run random programs for a while, and print each that fails with its seed.

A seed decides the program, how it is run, the instruction set, the threads and the debug modes.
`python tests/fuzz.py --seed N --count 1` repeats one.
"""

import argparse
import collections
import copy
import functools
import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import guard_pages
import numpy as np
import programs
import pytest
from programs import Program, Unsure
from wide_programs import ALL_DTYPES, WideProgram, WildProgram, tolerance

import lazyframe as lf
from lazyframe.backends import disk_cache
from lazyframe.backends.cpu import targets
from lazyframe.runtime import tiers

MOST_CPU_SECONDS = 120  # for one program, which is then taken to hang
ROOTS = r"'[\w.]*(std|norm|sqrt|cbrt)'"  # the names of such rows of the table
MIDDLE = [1, 2, 3, 9, 15, 16, 17, 31, 48, 64, 65, 100, 130]


def expected(program, arrays):
    """Run a program on NumPy, and return its results and then its arguments."""
    try:
        values = program.replay(dict(zip(program.arguments, arrays, strict=True)))
    except programs.REFUSALS as error:  # such as an index that has been written to
        raise Unsure("these arguments do not suit the program") from error
    return [np.array(values[name]) for name in (*program.results, *program.arguments)]


def fresh(program):
    return [x.copy() for x in program.arguments.values()]


def shuffled(program):
    """Return other arguments that suit a program."""
    return [np.roll(x, 1).reshape(x.shape) for x in program.arguments.values()]


def compare(program, found, wanted):
    for name, got, want in zip([*program.results, *program.arguments], found, wanted, strict=True):
        got = np.asarray(got)
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{name}: {got.dtype}{got.shape}"
        if name[0] == "w" and want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, 0, tolerance(want), err_msg=name)
        elif got.tobytes() != want.tobytes():
            np.testing.assert_array_equal(got, want, name)
            if type(program) is WildProgram and want.dtype.kind == "f":
                signs = [np.signbit(x[want == 0]) for x in (got, want)]
                np.testing.assert_array_equal(*signs, f"the signs of zeros in {name}")


def run(program, fn, arrays):
    tensors = [lf.asarray(x) for x in arrays]
    return [*lf.evaluate(fn(*tensors)), *tensors]


def wrapped(wrap):
    def trial(program, draw):
        wanted = expected(program, fresh(program))
        compare(program, run(program, wrap(program.function(lf)), fresh(program)), wanted)

    return trial


def twice(program, draw):
    """A second call finds the executable, with other values and used memory."""
    fn = lf.compile(program.function(lf))
    for arrays in (fresh(program), shuffled(program)):
        found = run(program, fn, arrays)
        compare(program, found, expected(program, arrays))


def on_numpy_views(program, draw):
    """The arguments are NumPy arrays with any strides, and two of them may overlap."""
    has_scatter = any(re.match(r"\w+\[[^=]*a\d", line) for line in program.lines)
    seed = draw.random()

    def laid_out():
        draw, bases, views = random.Random(seed), [], []
        for x in program.arguments.values():
            order = draw.sample(range(x.ndim), x.ndim)
            steps = [draw.choice([1, 1, 1, -1, 2]) for _ in order]
            sizes = [x.shape[axis] * abs(step) + 1 for axis, step in zip(order, steps, strict=True)]
            alike = [y for y in bases if (y.shape, y.dtype) == ((*sizes,), x.dtype)]
            is_shared = alike and not has_scatter and x.dtype != np.int64  # which may index
            bases.append(alike[0] if is_shared else np.ones(sizes, x.dtype))
            inner = bases[-1][(draw.choice([slice(1, None), slice(-1)]),) * x.ndim + (...,)]
            view = inner[(*(slice(None, None, step) for step in steps), ...)]
            views.append(view.transpose(np.argsort(order)))
            views[-1][...] = x
        return bases, views

    (bases, views), (own_bases, own) = laid_out(), laid_out()
    # NumPy writes to a repeated index in C order, as we do, only if its arrays are in C order.
    oracle = [x.copy() for x in views] if has_scatter else views
    wanted = expected(program, oracle)
    for view, written in zip(views, oracle, strict=True):
        view[...] = written
    compare(program, [*lf.compile(program.function(lf))(*own), *own], wanted)
    for got, want in zip(own_bases, bases, strict=True):
        np.testing.assert_array_equal(got, want, "the gaps of a view")


def repeated(program, draw):
    """A loop whose turns see the writes of those before."""
    arrays, fn = fresh(program), program.function(lf)
    wanted = [expected(program, arrays) for _ in range(draw.choice([1, 2, 3]))]
    loop = programs.in_a_loop(lf, len(wanted))(fn)
    compare(program, run(program, loop, fresh(program)), wanted[-1])


def batched(program, draw):
    """`vmap` against a loop."""
    axes = [draw.choice([None, 0, 0, x.ndim]) for x in program.arguments.values()]
    axes[0] = axes[0] or 0
    first = fresh(program)
    pairs = zip(first, shuffled(program), axes, strict=True)
    members = [first, [x if axis is None else y for x, y, axis in pairs], first]
    wanted = [expected(program, [x.copy() for x in member]) for member in members]
    columns = zip(zip(*members, strict=True), axes, strict=True)
    stacks = [xs[0] if axis is None else np.stack(xs, axis) for xs, axis in columns]

    single = program.function(lf)

    def fn(*arguments):
        own = [lf.array(x) for x in arguments]
        return [*single(*own), *own]

    found = lf.compile(lf.vmap(fn, tuple(axes)))(*stacks)
    compare(program, found, list(map(np.stack, zip(*wanted, strict=True))))


def in_bfloat16(program, draw):
    """NumPy has no bfloat16, so the interpreter is the oracle."""
    tensors = [lf.asarray(x) for x in fresh(program)]
    tensors = [x.astype(lf.bfloat16) if x.dtype == lf.float32 else x for x in tensors]
    found, wanted = (
        run(program, lf.compile(program.function(lf), backend=name), [x.copy() for x in tensors])
        for name in (None, "interpreter")
    )
    widened = [
        [np.asarray(x.astype(lf.float32) if x.dtype == lf.bfloat16 else x) for x in each]
        for each in (found, wanted)
    ]
    compare(program, *widened)


def differentiated(program, draw):
    """`grad` against the interpreter's, against `jvp`, and against finite differences."""
    rng, arrays = np.random.default_rng(draw.randrange(1000)), fresh(program)
    inexact = [i for i, x in enumerate(arrays) if x.dtype == np.float64]
    # Whole numbers would lie on the kinks and steps.
    point = [np.asarray(arrays[i] + rng.uniform(0.05, 0.45, arrays[i].shape)) for i in inexact]
    way = [np.asarray(rng.standard_normal(x.shape)) for x in point]

    functions = {xp: program.function(xp) for xp in (np, lf)}

    def loss(xp, point):
        moved = dict(zip(inexact, point, strict=True))
        own = [xp.array(moved.get(i, x)) for i, x in enumerate(arrays)]
        results = [xp.ravel(x) for x in functions[xp](*own) if x.dtype == np.float64]
        return sum((xp.sum(x * (xp.arange(x.size) % 3 - 1.5)) for x in results), xp.zeros(()))

    def at(step):
        try:
            return float(loss(np, [x + step * t for x, t in zip(point, way, strict=True)]))
        except programs.REFUSALS as error:
            raise Unsure("NumPy refuses the point") from error

    step = 1e-7
    before, here, after = at(-step), at(0), at(step)
    slope, noise = (after - before) / (2 * step), 1e-5 * (1 + abs(here))
    # A steep sawtooth can be symmetric about the point, so a fourth must be on the line too.
    bend = abs(after - 2 * here + before) + abs(at(0.37 * step) - here - 0.37 * step * slope)
    if not point or not bend / step < noise + 1e-4 * abs(slope):
        raise Unsure("not smooth")

    def derivatives(point, way):
        fn = functools.partial(loss, lf)
        return lf.grad(fn)(point), lf.jvp(fn, (point,), (way,))[1]

    (grads, tangent), (wanted, wanted_tangent) = (
        lf.compile(derivatives, backend=name)(point, way) for name in (None, "interpreter")
    )
    is_singular = not all(lf.isfinite(x).all() for x in (*wanted, wanted_tangent))
    if is_singular and re.search(ROOTS, repr(program)):
        raise Unsure("a root has no derivative at zero, even where a difference stays zero")
    scale = max(1.0, *(float(np.abs(np.asarray(x)).max(initial=0)) for x in wanted))
    for got, want in zip(grads, wanted, strict=True):
        np.testing.assert_allclose(np.asarray(got), np.asarray(want), 0, 1e-9 * scale)
    product = sum(np.sum(np.asarray(x) * t) for x, t in zip(grads, way, strict=True))
    np.testing.assert_allclose(float(tangent), product, 1e-8, 1e-8 * scale, err_msg="jvp")
    if "astype" in repr(program) and any(x.dtype in ("f2", "f4") for x in arrays):
        return  # a step this small is lost where a value passes through a narrower float
    np.testing.assert_allclose(product, slope, 1e-3, noise, err_msg="finite differences")


TRIALS = {
    "compiled": (wrapped(lf.compile), 8),
    "uncompiled": (wrapped(lambda fn: fn), 2),
    "in a scan": (wrapped(programs.in_a_scan(lf)), 1),
    "twice": (twice, 2),
    "on NumPy views": (on_numpy_views, 3),
    "in a loop": (repeated, 2),
    "vmap": (batched, 2),
    "bfloat16": (in_bfloat16, 1),
    "grad": (differentiated, 2),
}


class Case:
    """All that a seed decides."""

    def __init__(self, seed):
        self.seed, draw = seed, random.Random(seed)
        (self.trial,) = draw.choices(list(TRIALS), [weight for _, weight in TRIALS.values()])
        self.target = draw.choice(list(targets.supported()))
        self.threads = draw.choice([1, 2, 3, 7])
        self.guard = draw.choice([None, None, None, "start", "end", "end"])
        self.guard = self.guard if sys.platform == "linux" else None
        self.threads = 1 if self.guard else self.threads
        self.sizes = draw.choice([programs.SMALL, programs.SMALL, MIDDLE, programs.LARGE])
        self.is_shrunk = self.sizes is not programs.LARGE and draw.random() < 0.5
        self.is_interpreted, self.draw = draw.random() < 0.5, draw

    @functools.cached_property
    def program(self):
        draw, sizes = self.draw, self.sizes
        statements = draw.choice([1, 2, 3, 4, 5, 6, 8, 12])
        kind = draw.choice([Program, WideProgram, WildProgram])
        if self.trial == "grad":
            return draw.choice([Program, WideProgram])(draw, sizes, statements, ["float64"], 20_000)
        if self.trial == "bfloat16":
            return Program(draw, sizes, statements, ["float32"])
        if kind is WildProgram:
            return kind(draw, sizes, statements)
        if kind is Program and self.is_shrunk and draw.random() < 0.3:
            return programs.at_two_sizes(self.seed, statements // 2 + 1)
        return kind(draw, sizes, statements, ALL_DTYPES)

    def __str__(self):
        modes = [self.trial, self.target, f"{self.threads} threads"]
        modes += ["shrunk"] * self.is_shrunk + [f"guards at the {self.guard}"] * bool(self.guard)
        return f"seed {self.seed}: {', '.join(modes)}\n{self.program}"

    def check(self):
        """Raise if the program fails. Return whether there was anything sure to compare with."""
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
            patch.setenv("LAZYFRAME_CPU", self.target)
            patch.setenv("LAZYFRAME_NUM_THREADS", str(self.threads))
            patch.setattr(disk_cache, "cached", lambda key, build: build())
            patch.setattr(tiers, "_structures", {})
            patch.setattr(tiers, "_forced", "auto" if self.is_interpreted else "cpu")
            if self.is_shrunk:
                programs.shrink_thresholds(patch)
            if self.guard:
                guard_pages.fence_buffers(patch, self.guard)
            try:
                TRIALS[self.trial][0](self.program, random.Random(self.seed))
            except Unsure:
                return False
        return True

    def failure(self):
        try:
            self.check()
        except Exception as error:
            return error

    def shortened(self, error):
        """Return a case that fails in the same way, without the statements that it can spare."""
        best = self
        for line in reversed(self.program.lines):
            case = copy.copy(best)
            program = case.program = copy.copy(best.program)
            program.lines = [x for x in program.lines if x != line]
            text = "\n".join(program.lines)
            made = re.findall(r"^(\w+) =", text, re.MULTILINE)
            program.results = [x for x in program.results if x in made] or made[-1:] or ["a0"]
            if type(case.failure()) is type(error):
                best = case
        return best


def outcome(seed):
    """Return "passed", "skipped", or the report of a failure."""
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
    case = Case(seed)
    try:
        return "passed" if case.check() else "skipped"
    except Exception as error:
        case = case.shortened(error)
        lines = traceback.format_exception(case.failure() or error, limit=-3, chain=False)
        return f"{case}\n{''.join(lines)}"


def work(seeds, deadline, counts, most_failures):
    """Run seeds in other processes, so that a crash is one more failure.

    A process keeps the pool of threads that it starts, so each size of pool has its own.
    """
    context = multiprocessing.get_context("spawn")
    processes = collections.defaultdict(lambda: ProcessPoolExecutor(1, context))
    for case in map(Case, seeds):
        if time.monotonic() > deadline or counts["failed"] >= most_failures:
            break
        try:
            report = processes[case.threads].submit(outcome, case.seed).result()
        except BrokenProcessPool:
            report = f"{case}\nThe process crashed or hung.\n"
            del processes[case.threads]
        counts[report if report in counts else "failed"] += 1
        if report not in counts:
            print(report, flush=True)
    for process in processes.values():
        process.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, help="how long to run (default: 60, or --count)")
    parser.add_argument("--count", type=int, help="how many programs to run")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 40), help="the first")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--failures", type=int, default=10, help="how many end the run")
    options = parser.parse_args()
    start, counts = time.monotonic(), collections.Counter(passed=0, skipped=0, failed=0)
    deadline = start + (options.seconds or (float("inf") if options.count else 60))
    seeds = itertools.islice(itertools.count(options.seed), options.count)
    with ThreadPoolExecutor(options.jobs) as threads:
        task = functools.partial(work, seeds, deadline, counts, options.failures)
        for future in [threads.submit(task) for _ in range(options.jobs)]:
            future.result()
    summary = ", ".join(f"{count} {name}" for name, count in counts.items())
    print(f"From seed {options.seed}, in {time.monotonic() - start:.0f} s: {summary}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
