"""cuBLAS through a handle of our own, since CuPy's refuses to run while a graph is captured."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from lazyframe.backends.cuda.driver import Gpu
from lazyframe.backends.cuda.products import Gemm
from lazyframe.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, UINT8
from lazyframe.errors import DeviceError

WORKSPACE_BYTES = 32 << 20
DATA_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2, BFLOAT16: 14}
COMPUTE_32F, COMPUTE_64F = 68, 70  # neither allows TF32
MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
GEMM_DEFAULT = -1

_POINTER, _ENUM, _SIZE = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64
_MATRICES = _POINTER, _ENUM, _SIZE, _SIZE  # address, type, lead and step
SIGNATURES = {
    "cublasCreate_v2": (_POINTER,),
    "cublasSetStream_v2": (_POINTER, _POINTER),
    "cublasSetWorkspace_v2": (_POINTER, _POINTER, ctypes.c_size_t),
    "cublasSetMathMode": (_POINTER, _ENUM),
    "cublasGemmStridedBatchedEx_64": (
        *(_POINTER, _ENUM, _ENUM, _SIZE, _SIZE, _SIZE),
        *(_POINTER, *_MATRICES, *_MATRICES, _POINTER, *_MATRICES),
        *(_SIZE, _ENUM, _ENUM),
    ),
}


@functools.cache
def library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    loaded = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, types in SIGNATURES.items():
        getattr(loaded, name).argtypes = types
    loaded.cublasGetStatusString.restype = ctypes.c_char_p
    return loaded


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise DeviceError(f"{name} failed: {library().cublasGetStatusString(status).decode()}")


class Handle:
    """One GPU's. It and its workspace live as long as the process, since graphs refer to them."""

    def __init__(self, gpu: Gpu) -> None:
        self._workspace = gpu.empty((WORKSPACE_BYTES,), UINT8)
        self._pointer, self._stream = ctypes.c_void_p(), None
        _call("cublasCreate_v2", ctypes.byref(self._pointer))
        _call("cublasSetMathMode", self._pointer, MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)

    def multiply(self, gemm: Gemm, addresses: Sequence[int], stream: Any) -> None:
        """Queue a product, given the addresses of its three buffers."""
        if stream is not self._stream:  # a new stream resets the workspace
            _call("cublasSetStream_v2", self._pointer, stream.ptr)
            _call("cublasSetWorkspace_v2", self._pointer, self._workspace.address, WORKSPACE_BYTES)
            self._stream = stream
        a, b, c = (
            (address + x.offset * x.dtype.itemsize, DATA_TYPES[x.dtype], x.lead, x.step)
            for x, address in zip(gemm.operands, addresses, strict=True)
        )
        is_double = gemm.operands[0].dtype == FLOAT64
        one, zero = (
            ctypes.byref((ctypes.c_double if is_double else ctypes.c_float)(x)) for x in (1, 0)
        )
        *sides, count = gemm.sizes
        _call(
            "cublasGemmStridedBatchedEx_64",
            *(self._pointer, *(int(x.is_transposed) for x in gemm.operands[:2]), *sides),
            *(one, *a, *b, zero, *c),
            *(count, COMPUTE_64F if is_double else COMPUTE_32F, GEMM_DEFAULT),
        )


handle_of = functools.cache(Handle)
