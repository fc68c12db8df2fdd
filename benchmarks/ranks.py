"""Time data-parallel training on one rank and on two, each with one thread, and `all_reduce`."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from classifier import training_step

import lazyframe as lf

WIDTHS = (784, 512, 512, 10)
BATCHES = (256, 1024, 4096)  # of all ranks together
MESSAGES = (4, 1 << 20, 16 << 20)
ROUNDS = 5


def seconds(function, *args, calls):
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def on_each_rank():
    def mean(grads):
        return lf.distributed.all_reduce(grads, "mean")

    times = {}
    for rows in BATCHES:
        step, batch, _ = training_step(WIDTHS, rows // lf.distributed.size(), mean)
        times[f"step {rows}"] = seconds(lf.compile(step), *map(lf.asarray, batch), calls=25)
    for nbytes in MESSAGES:
        message = lf.asarray(np.ones(nbytes // 4, np.float32))
        times[f"sum {nbytes}"] = seconds(lf.compile(lf.distributed.all_reduce), message, calls=99)
    if lf.distributed.rank() == 0:
        print(json.dumps(times))


def launched(ranks):
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--as-rank"]
    environment = os.environ | {"LAZYFRAME_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def main():
    rounds = [(launched(1), launched(2)) for _ in range(ROUNDS)]

    def median(key, ranks):
        return statistics.median(pair[ranks - 1][key] for pair in rounds) * 1e3

    print("| Batch | One rank | Two ranks | Gain |\n|---|---|---|---|")
    for rows in BATCHES:
        one, two = median(f"step {rows}", 1), median(f"step {rows}", 2)
        print(f"| {rows} | {one:.2f} ms | {two:.2f} ms | {one / two:.2f}x |")
    for nbytes in MESSAGES:
        print(f"all_reduce of {nbytes} bytes on two ranks: {median(f'sum {nbytes}', 2):.3f} ms")


if __name__ == "__main__":
    on_each_rank() if "--as-rank" in sys.argv else main()
