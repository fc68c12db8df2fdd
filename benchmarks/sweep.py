"""Time each public function beside NumPy's (or SciPy's), and its gradient beside JAX's.

`python benchmarks/sweep.py [--only sort,median]` prints how many times as fast as its peer
lazyframe is, compiled, with the worst first. The two sides take turns, and the least time counts.
"""

import argparse
import contextlib
import functools
import inspect
import json
import operator
import os
import sys
import tempfile
import time
import timeit
import warnings
from statistics import geometric_mean

# OpenBLAS reads its settings when it is loaded.
for variable in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[variable]

import jax  # noqa: E402
import numpy as np  # noqa: E402
import scipy  # noqa: E402
from sweep_table import ROWS, UNCOMPILED_ROWS, inputs  # noqa: E402

import lazyframe as lf  # noqa: E402

MOST_TURNS = 10
CLEAR_LEAD = 1.2
SECONDS_OF_A_CASE = 2  # after which there is no further turn
# Where JAX spells a function otherwise, or has a far faster one for the job.
JAX_FUNCTIONS = {
    "maximum.accumulate": jax.lax.cummax,
    "add.at": lambda x, places, y: x.at[places].add(y),
    "maximum.at": lambda x, places, y: x.at[places].max(y),
    "insert": lambda x, at, value: jax.numpy.concatenate([x[:at], np.array([value]), x[at:]]),
    "put": lambda x, places, y: x.at[places].set(y),
}


def find(name, *modules):
    """Return the function of the first module that has it."""
    for module in modules:
        with contextlib.suppress(AttributeError):
            return operator.attrgetter(name)(module)
    raise NotImplementedError(name)


def settle():
    """Wait until no pool's threads spin, or one side would run beside the other's."""
    while True:
        before = time.process_time()
        time.sleep(0.011)  # the time of other threads is counted at each tick of the scheduler
        if time.process_time() - before < 0.001:
            return


def race(ours, theirs):
    """Return the least seconds of each of two calls. A close race gets more turns."""
    least, start = [float("inf")] * 2, time.perf_counter()
    for turn in range(1, MOST_TURNS + 1):
        for side, call in enumerate((ours, theirs)):
            settle()
            once = timeit.timeit(call, number=1)
            calls = min(int(0.002 / once), 100) or 1
            again = timeit.repeat(call, number=calls, repeat=min(int(0.05 / once), 3**turn))
            least[side] = min(least[side], once, *(each / calls for each in again))
        if least[1] > CLEAR_LEAD * least[0] or time.perf_counter() > start + SECONDS_OF_A_CASE:
            break
    return least


def value_calls(name, row, arrays, is_compiled):
    """Return lazyframe's call and NumPy's, or None if NumPy refuses the dtype."""
    theirs = functools.partial(row, find(name, np, scipy), *arrays)
    try:
        theirs()
    except (TypeError, ValueError, OverflowError):
        return None
    run, tensors = functools.partial(row, find(name, lf)), list(map(lf.asarray, arrays))
    run = lf.compile(run) if is_compiled else run
    return lambda: lf.evaluate(run(*tensors)), theirs


def weighted(row, function, tree):
    """Return a weighted sum of a row's results, as a function of its inputs and the weights."""

    def loss(first, others, weights):
        results = tree.leaves(row(function, first, *others))
        return sum((x * w).real.sum() for x, w in zip(results, weights, strict=True))

    return loss


def gradient_calls(name, row, arrays, is_compiled):
    """Return the calls for the gradient in the first input, or None if JAX has no such thing."""
    if arrays[0].dtype.kind not in "fc" or not is_compiled:
        return None
    if name == "linalg.inv" and arrays[0].ndim == 1:  # on this stack, JAX 0.10 never returns
        return None
    try:
        theirs = JAX_FUNCTIONS.get(name) or find(name, jax.numpy, jax.scipy)
        results = jax.tree.leaves(jax.eval_shape(functools.partial(row, theirs), *arrays))
        if all(x.dtype.kind in "biu" for x in results):
            return None
        arguments = arrays[0], arrays[1:], [np.full(x.shape, 0.5, x.dtype) for x in results]
        peer = jax.jit(jax.value_and_grad(weighted(row, theirs, jax.tree)))
        given = jax.tree.map(jax.numpy.asarray, arguments)
        peer = peer.lower(*given).compile()
    except (NotImplementedError, TypeError, ValueError):
        return None
    run = lf.compile(lf.value_and_grad(weighted(row, find(name, lf), lf.tree)))
    tensors = lf.tree.map(lf.asarray, arguments)
    return lambda: run(*tensors), lambda: peer(*given)[1].block_until_ready()


def cases(only):
    for rows in (ROWS, UNCOMPILED_ROWS):
        for names, label, row in rows:
            for name in names.split():
                if not only or name in only.split(","):
                    yield f"{name}, {label}" if label else name, name, row, rows is ROWS


def report(columns):
    """Print the ratios, ordered by the worst one at the last size, and their summaries."""
    ratios = {
        title: {case: theirs / ours for case, (ours, theirs) in times.items()}
        for title, times in columns.items()
    }
    last = [title for title in ratios if title.split()[1] == list(ratios)[-1].split()[1]]
    names = {case for column in ratios.values() for case in column}
    print(f"{'':30}{''.join(f'{title:>18}' for title in ratios)}")
    for case in sorted(names, key=lambda x: min(ratios[title].get(x, np.inf) for title in last)):
        cells = (f"{x[case]:17.2f}x" if case in x else f"{'-':>18}" for x in ratios.values())
        print(f"{case:30}{''.join(cells)}")
    for title, column in ratios.items():
        if column:
            slow, mean = sum(x < 0.8 for x in column.values()), geometric_mean(column.values())
            print(f"{title}: {len(column)} cases, {slow} under 0.8x, geometric mean {mean:.2f}x")


def main():
    kinds = {"value": value_calls, "gradient": gradient_calls}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="names of functions, with commas between")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 4_000_000])
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=list(kinds))
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--json", help="a file for the seconds: lazyframe's, then the peer's")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")

    columns = {}
    for size in options.sizes:
        for kind in options.kinds:
            times = columns[f"{kind} {size}"] = {}
            for case, name, row, is_compiled in cases(options.only):
                given = inputs(size, options.dtype)
                arrays = [given[x] for x in list(inspect.signature(row).parameters)[1:]]
                if calls := kinds[kind](name, row, arrays, is_compiled):
                    calls[0]()
                    ours, theirs = times[case] = race(*calls)
                    print(f"{kind} {size}, {case}: {theirs / ours:.2f}x", file=sys.stderr)
    report(columns)
    if options.json:
        with open(options.json, "w") as file:
            json.dump(columns, file, indent=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["LAZYFRAME_CACHE_DIR"]:
        main()
