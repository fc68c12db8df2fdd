"""What lazyframe costs apart from its kernels: importing, calling, recording and compiling."""

import os
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np

import lazyframe as lf

IMPORT = (
    "import time, numpy; t = time.perf_counter(); import lazyframe; print(time.perf_counter() - t)"
)


def seconds(call, number=200):
    return min(timeit.repeat(call, number=number, repeat=50)) / number


def chain(x, operations):
    for i in range(operations // 4):
        x = lf.maximum(x * 0.5 + i % 7, x[::-1])
    return x


def main():
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(7)]
    print(f"import lazyframe, after NumPy: {min(imports) * 1e3:.0f} ms")

    array = np.ones(8)
    tensor, compiled = lf.asarray(array), lf.compile(lambda a, b: a * b + a)
    matrix, mask, places = map(lf.asarray, (np.eye(8), array > 0, np.arange(8)))
    ufunc = seconds(lambda: np.add(array, array))
    calls = {
        "a compiled call": lambda: compiled(tensor, tensor),
        "recording a + b": lambda: tensor + tensor,
        "recording a * 2.0": lambda: tensor * 2.0,
        "recording exp(a)": lambda: lf.exp(tensor),
        "recording a[1:]": lambda: tensor[1:],
        "recording a.sum()": lambda: tensor.sum(),
        "recording a > 0": lambda: tensor > 0,
        "recording m @ m": lambda: matrix @ matrix,
        "recording where(k, a, b)": lambda: lf.where(mask, tensor, tensor),
        "recording concatenate": lambda: lf.concatenate([tensor, tensor]),
        "recording a.mean(), 3 operations": lambda: tensor.mean(),
        "recording m @ a, 3 operations": lambda: matrix @ tensor,
        "recording clip(a, 0, 1), 4 operations": lambda: lf.clip(tensor, 0, 1),
        "recording a[i], with its check": lambda: tensor[places],
    }
    for name, call in calls.items():
        each = seconds(call)
        print(f"{name}: {each * 1e6:.2f} µs, or {each / ufunc:.1f} NumPy ufunc calls")

    for operations in (5_000, 50_000):
        start = time.perf_counter()
        lf.compile(chain)(lf.arange(100.0), operations)
        print(f"compiling {operations} operations: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["LAZYFRAME_CACHE_DIR"]:
        main()
