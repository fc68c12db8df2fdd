"""Running CUDA C on the CPU, after NVRTC has compiled it for real GPUs."""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from lazyframe.backends.cuda.nvrtc import cubin

HERE = Path(__file__).parent
ARCHITECTURES = ["sm_80", "sm_90"]
FAULTS = [None, "threads disagree about a barrier", "a misaligned access", "a signed overflow"]
COMPILER = [os.environ.get("CXX", "g++"), "-std=c++17", "-fPIC", "-pipe", "-w", "-xc++"]


class Arguments(ctypes.Structure):
    _fields_ = (("whole", ctypes.c_int64 * 12), ("real", ctypes.c_double * 8))


def _loaded(source, options, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        code, library = f"{folder}/code.o", f"{folder}/code.so"
        subprocess.run(
            [*COMPILER, *options, "-c", "-", "-o", code], input=source.encode(), check=True
        )
        subprocess.run(
            [COMPILER[0], "-shared", "-nostdlib", code, "-lgcc", "-o", library], check=True
        )
        return ctypes.CDLL(library, mode)


@functools.cache
def _fibers():
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    options = ["-O1", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
    return _loaded((HERE / "fibers.cpp").read_text(), options, ctypes.RTLD_GLOBAL)


@functools.cache
def built(source):
    """Return a library of the kernels in some CUDA C."""
    for architecture in ARCHITECTURES:
        assert cubin(source, architecture).startswith(b"\x7fELF")
    _fibers()
    checks = "-fsanitize=alignment,signed-integer-overflow"
    return _loaded(source, ["-ffp-contract=off", checks, "-include", HERE / "shim.h"])


def launch(library, name, blocks, arguments):
    """Run a kernel on blocks of 256 threads. Its arguments are NumPy's scalars."""
    whole = [int(x) for x in arguments if type(x) in (np.int64, np.bool_)]
    real = [x for x in arguments if type(x) is np.float64]
    assert len(whole) + len(real) == len(arguments)
    given = ctypes.byref(Arguments(tuple(whole), tuple(real)))
    fault = _fibers().launch(library[name], library.spoil_shared_memory, blocks, given)
    assert not fault, FAULTS[fault]
