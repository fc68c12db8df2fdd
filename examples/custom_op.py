"""Add an operation from outside the library: first with a body, then with a kernel in C."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import lazyframe as lf

SOURCE = r"""
#include <stdint.h>
#include <string.h>

typedef struct {
    void *data;
    int64_t ndim;
    const int64_t *shape;
    int64_t size;
    const char *dtype;
} lf_array;

typedef struct { double scale; } attributes;

int scaled_relu(const lf_array *inputs, const lf_array *outputs, const attributes *given) {
    if (strcmp(inputs[0].dtype, "float64")) return 1;
    const double *x = inputs[0].data;
    double *y = outputs[0].data;
    for (int64_t i = 0; i < inputs[0].size; i++) y[i] = (x[i] < 0 ? 0 : x[i]) * given->scale;
    return 0;
}
"""


@lf.custom_op("scaled_relu")
def scaled_relu(x, *, scale: float):
    return lf.maximum(x, 0) * scale


def energy(x):
    return lf.sum(scaled_relu(x - 1, scale=2.0) ** 2)


def main():
    x = np.array([-1.0, 2.0, 4.0])
    print(lf.capture(energy, x))

    compiled = lf.compile(lf.value_and_grad(energy))
    print("with the body:", *compiled(x))
    print(compiled.explain(x))

    if not shutil.which("cc"):
        print("There is no C compiler, so the kernel is left out.")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.so")
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        scaled_relu.register_kernel("cpu", ctypes.CDLL(path).scaled_relu)
    print("with the kernel:", *compiled(x))
    print(compiled.explain(x))


if __name__ == "__main__":
    main()
