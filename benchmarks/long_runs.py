"""Resident memory over long runs. Each should stop growing early: `long_runs.py [NAME ...]`."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lazyframe as lf
import optim
from lazyframe import nn


def training(wrap):
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 1))
    sgd = optim.FusedSGD(model.parameters(), momentum=0.9)
    rng = np.random.default_rng(0)

    @wrap
    def step(x):
        sgd.step(lf.grad(lambda model: lf.mean((model(x) - x[:, :1]) ** 2))(model))

    def run(number):
        sgd.lr = 0.01 / (1 + number)
        step(rng.standard_normal((16, 8), np.float32))

    return run


def shapes():
    fn = lf.compile(lambda x: x * 2 + 1)
    return lambda number: fn(np.ones(2 + 7 * number))


RUNS = {
    "compiled-steps": (lambda: training(lf.compile), 1_000_000),
    "uncompiled-steps": (lambda: training(lambda fn: fn), 20_000),
    "shapes": (shapes, 10_000),
}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAZYFRAME_CACHE_DIR"] = cache
        for name in sys.argv[1:] or RUNS:
            make, count = RUNS[name]
            run, sizes, start = make(), [], time.process_time()
            for number in range(count):
                run(number)
                if (number + 1) % (count // 10) == 0:
                    sizes.append(resident_megabytes())
            disk = sum(x.stat().st_blocks * 512 for x in Path(cache).rglob("*")) >> 20
            seconds = time.process_time() - start
            print(f"{name}: {count:,} in {seconds:.0f} s; MB at each tenth {sizes}; {disk} on disk")
