"""Seconds of processor time for a first call, at a usual size and at ten times that."""

import functools
import os
import tempfile
import time

import numpy as np

import lazyframe as lf


def rank(axes):
    return lambda x: (x.T * 2 + x).sum(0), np.ones((8, 8, *[1] * (axes - 4), 8, 8))


def operations(count):
    def step(x, _):
        return lf.sin(x) * 0.5 + x[::-1] * 0.25

    return lambda x: functools.reduce(step, range(count // 5), x), np.ones(100)


def arguments(count):
    return lambda xs: [x + 1 for x in xs], [lf.ones(3) for _ in range(count)]


def nesting(depth):
    inner = nesting(depth - 1)[0] if depth > 1 else lf.sin
    return lambda x: lf.fori_loop(0, 2 if depth < 4 else 1, lambda _, y: inner(y), x), np.ones(3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAZYFRAME_CACHE_DIR"] = cache
        lf.compile(lf.cos)(np.ones(3))  # loads the compiler
        for make, usual in [(rank, 6), (operations, 5000), (arguments, 500), (nesting, 3)]:
            for size in (usual, 10 * usual):
                fn, argument = make(size)
                start = time.process_time()
                lf.compile(fn)(argument)
                print(f"{make.__name__} {size}: {time.process_time() - start:.2f} s")
