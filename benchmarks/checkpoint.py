"""Memory and time of gradients: with `checkpoint` and without, and of ever longer scans.

Each row is a process of its own. Its memory is how far the peak of its resident size rose.
"""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import lazyframe as lf

BLOCKS, LAYERS = 8, 8


def deep_network(wrap):
    def block(x, weights):
        for weight in weights:
            x = lf.tanh(x @ weight)
        return x

    def loss(weights, x):
        for own in weights:
            x = wrap(block)(x, own)
        return lf.mean(x * x)

    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.1, (BLOCKS, LAYERS, 128, 128)).astype("f4")
    return loss, [list(map(lf.asarray, own)) for own in weights], rng.random((8192, 128), "f4")


def long_simulation(wrap):
    def loss(rate, field):
        def step(_, field):
            return field + rate * lf.sin(lf.roll(field, 1) - field)

        if wrap is plain:
            return lf.var(lf.fori_loop(0, 64 * 64, step, field))
        stretch = wrap(lambda _, field: lf.fori_loop(0, 64, step, field))
        return lf.var(lf.fori_loop(0, 64, stretch, field))

    return loss, np.array(0.1), np.random.default_rng(0).random(8192)


def pendulum(steps):
    def loss(stiffness, pushes):
        def step(state, push):
            speed = state[1] + 0.01 * (push - stiffness * lf.sin(state[0]) - state[1])
            return (state[0] + 0.01 * speed, speed), speed * speed

        return lf.mean(lf.scan(step, (1.0, 0.0), pushes)[1])

    return loss, np.array(2.0), np.random.default_rng(0).random(steps)


def plain(function):
    return function


def measure(make, setting):
    """Return the megabytes of the calls, and the milliseconds of the first and of a later one."""
    warm_up, *small = pendulum(3)
    lf.compile(warm_up)(*small)  # loads the compiler
    loss, *args = make(setting)
    gradient, times = lf.compile(lf.grad(loss)), []
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(4):
        start = time.perf_counter()
        gradient(*args)
        times.append(1000 * (time.perf_counter() - start))
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (after - before) / 1024, times[0], min(times[1:])


def main():
    cases = [
        (make, wrap) for make in (deep_network, long_simulation) for wrap in (plain, lf.checkpoint)
    ]
    cases += [(pendulum, steps) for steps in (10, 10_000, 100_000, 1_000_000, 10_000_000)]
    print(f"{'':30}{'peak MB':>10}{'first ms':>10}{'later ms':>10}")
    spawn = multiprocessing.get_context("spawn")
    for make, setting in cases:
        with tempfile.TemporaryDirectory() as empty_cache:
            os.environ["LAZYFRAME_CACHE_DIR"] = empty_cache
            with ProcessPoolExecutor(1, spawn) as process:
                memory, first, later = process.submit(measure, make, setting).result()
        label = f"{make.__name__}, {getattr(setting, '__name__', setting)}"
        print(f"{label:30}{memory:10.1f}{first:10.1f}{later:10.2f}", flush=True)


if __name__ == "__main__":
    main()
