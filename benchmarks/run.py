"""Time lazyframe beside its peers: `python benchmarks/run.py [suite ...] [--only a,b]`.

Each library has a process to itself, so that no thread pool disturbs another, and they are timed
in turns. A library's time counts only if its values agree with JAX's.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import statistics
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import optree
from libraries import LIBRARIES
from workload import SUITES

TURNS = 3
SECONDS_OF_A_TURN = 0.15
DEFAULTS = {  # a device's suites, and its peers besides JAX
    "cpu": (["core", "optimizers"], "inductor,torch,numpy"),
    "cuda": (["core", "optimizers", "large"], "inductor,graphs,torch,cupy"),
}


class Worker:
    """The state of one library's process."""

    @classmethod
    def start(cls, name, is_compiled, device="cpu"):
        warnings.simplefilter("ignore")
        cls.name, cls.library = name, LIBRARIES[name](device)
        if not is_compiled:
            cls.library.compile = lambda fn: fn

    @classmethod
    def prepare(cls, suite, workload):
        """Return the first call's seconds and a later call's values, or None."""
        importlib.import_module(suite)
        call = SUITES[suite][workload].prepare(cls.name, cls.library)
        if call is None:
            return None
        cls.timer = timeit.Timer(
            "finish(call())", globals={"finish": cls.library.finish, "call": call}
        )
        first = cls.timer.timeit(1)
        cls.timer.timeit(6)
        return first, [cls.library.values(leaf).copy() for leaf in optree.tree_leaves(call())]

    @classmethod
    def measure(cls):
        """Return the median seconds of a call, from batches of about two milliseconds."""
        calls = max(1, int(0.002 / (cls.timer.timeit(2) / 2)))
        batches, end = [], time.perf_counter() + SECONDS_OF_A_TURN
        while time.perf_counter() < end or len(batches) < 3:
            batches.append(cls.timer.timeit(calls) / calls)
        return statistics.median(batches)


def is_close(got, want):
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype.kind in "biu":
        return np.mean(got != want) < 1e-4  # near ties may fall either way
    tolerance = 2e-4 if np.finfo(want.dtype).bits <= 32 else 1e-10
    return np.linalg.norm(np.ravel(got - want)) <= tolerance * np.linalg.norm(np.ravel(want))


def race(workers, suite, workload, reference="jax"):
    """Return the seconds of a warm call and of the first, for each library that is right."""
    prepared = {}
    for name, worker in workers.items():
        answer = worker.submit(Worker.prepare, suite, workload)
        if answer.exception():
            print(f"  {name} failed: {answer.exception()!r:.150}")
        elif answer.result():
            prepared[name] = answer.result()
    turns = {}
    for name, (_, values) in prepared.items():
        if all(is_close(*pair) for pair in zip(values, prepared[reference][1], strict=True)):
            turns[name] = []
        else:
            print(f"  {name} gives other values")
    for name in list(turns) * TURNS:
        time.sleep(0.05)  # the last library's threads may still be spinning
        turns[name].append(workers[name].submit(Worker.measure).result())
    return {name: {"warm": min(turns[name]), "first": prepared[name][0]} for name in turns}


def ratio(times):
    """Return how many times as fast as its fastest peer lazyframe is."""
    best = min(each["warm"] for name, each in times.items() if name != "lazyframe")
    return best / times["lazyframe"]["warm"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--device", choices=list(DEFAULTS), default="cpu")
    parser.add_argument("--only", help="names of workloads, with commas between")
    parser.add_argument("--peers", help="besides JAX")
    parser.add_argument("--uncompiled", action="store_true", help="use nobody's compile")
    parser.add_argument("--cache", help="a folder for lazyframe's cache, if not an empty one")
    parser.add_argument("--json", help="a file for the times")
    options = parser.parse_args()
    suites, peers = DEFAULTS[options.device]
    peers = peers if options.peers is None else options.peers
    names = ["lazyframe", "jax", *filter(None, peers.split(","))]
    names = [x for x in names if x not in ("inductor", "graphs") or not options.uncompiled]

    empty_cache = tempfile.TemporaryDirectory()
    cache = options.cache or empty_cache.name
    os.environ |= {"LAZYFRAME_CACHE_DIR": cache, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    for variable in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[variable]
    spawn = multiprocessing.get_context("spawn")
    workers = {
        name: ProcessPoolExecutor(
            1, spawn, Worker.start, (name, not options.uncompiled, options.device)
        )
        for name in names
    }

    results = {}
    for suite in options.suites or suites:
        importlib.import_module(suite)
        chosen = [x for x in SUITES[suite] if not options.only or x in options.only.split(",")]
        print(f"\n{suite + ', µs a call':26}{''.join(f'{name:>12}' for name in names)}   ratio")
        for workload in chosen:
            times = results[workload] = race(workers, suite, workload)
            cells = (
                f"{times[x]['warm'] * 1e6:12.1f}" if x in times else f"{'-':>12}" for x in names
            )
            print(f"{workload:26}{''.join(cells)}{ratio(times):7.2f}x", flush=True)
        if chosen:
            rows = [results[workload] for workload in chosen]
            firsts = (times["jax"]["first"] / times["lazyframe"]["first"] for times in rows)
            print(
                f"Geometric mean {statistics.geometric_mean(map(ratio, rows)):.2f}x the fastest "
                f"peer, worst {min(map(ratio, rows)):.2f}x. "
                f"First calls {statistics.geometric_mean(firsts):.2f}x JAX."
            )
    if options.json:
        with open(options.json, "w") as file:
            json.dump(results, file, indent=1)


if __name__ == "__main__":
    main()
