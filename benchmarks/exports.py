"""Time a training step from C, beside the same step compiled in Python. It needs `cc`."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from classifier import training_step

import lazyframe as lf

ROUNDS = 9
# The widths of the layers, the rows of a batch, and the steps of a round.
CASES = [((4, 8, 2), 8, 20_000), ((64, 128, 10), 64, 2000), ((784, 512, 512, 10), 256, 40)]
PROGRAM = r"""
#include <stdio.h>
#include <time.h>
#include "step.h"
static _Alignas(64) float x[ROWS * WIDTH];
static int64_t y[ROWS];
int main(void) {
    float loss;
    struct timespec start, end;
    if (!fread(x, sizeof x, 1, stdin) || !fread(y, sizeof y, 1, stdin)) return 1;
    step_state *state = step_create();
    for (int round = 0; round < 2; round++) {  /* the first warms up */
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < STEPS; i++) if (step_run(state, x, y, &loss)) return 1;
        clock_gettime(CLOCK_MONOTONIC, &end);
    }
    printf("%g", (end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec)) / STEPS);
}
"""


def measure(widths, rows, steps, folder):
    step, batch, _ = training_step(widths, rows)
    lf.export(step, *batch, path=folder)
    (folder / "main.c").write_text(PROGRAM)
    sizes = f"-DROWS={rows}", f"-DWIDTH={widths[0]}", f"-DSTEPS={steps}"
    build = ["cc", "-O2", *sizes, "main.c", "step.o", "-lm", "-lpthread", "-o", "main"]
    subprocess.run(build, cwd=folder, check=True)
    compiled, tensors = lf.compile(step), lf.evaluate([lf.asarray(x) for x in batch])

    def in_c():
        return float(subprocess.check_output(folder / "main", input=b"".join(batch)))

    def in_python():
        for _ in range(2):
            start = time.perf_counter()
            for _ in range(steps):
                compiled(*tensors)
        return (time.perf_counter() - start) / steps

    rounds = [(in_c(), in_python()) for _ in range(ROUNDS)]
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    print("| Layers | Batch | From C | Compiled in Python |\n|---|---|---|---|")
    for widths, rows, steps in CASES:
        with tempfile.TemporaryDirectory() as folder:
            c, python = measure(widths, rows, steps, Path(folder))
        print(f"| {'-'.join(map(str, widths))} | {rows} | {c:.2f} µs | {python:.2f} µs |")
