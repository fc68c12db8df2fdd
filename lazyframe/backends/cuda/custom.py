"""The CUDA kernels that users register: Python functions on CuPy's arrays, and CUDA C."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lazyframe.backends.cuda.schedule import THREADS
from lazyframe.backends.kernels import require_types
from lazyframe.graph import ArrayType
from lazyframe.transforms.operations import Kernel

_SCALARS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64}
_C_TYPES = {
    "bool": "bool", "float32": "float", "float64": "double",
    "int8": "signed char", "int16": "short", "int32": "int", "int64": "long long",
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned int",
    "uint64": "unsigned long long", "float16": "unsigned short", "bfloat16": "unsigned short",
    "complex64": "float2", "complex128": "double2",
}  # fmt: skip


def adapted(name: str, kernel: Any, attribute_types: Mapping[str, Any]) -> Kernel:
    """Return a user's kernel for the op `name` in the form that executables call."""
    if isinstance(kernel, str):
        for key, kind in attribute_types.items():
            if kind not in _SCALARS:
                raise TypeError(f"a CUDA C kernel takes bool, int and float, and {key} is none")
    elif not callable(kernel):
        raise TypeError(f"a CUDA kernel is a function or a string of CUDA C, not {kernel!r}")

    def call(arrays: Sequence[Any], settings: dict[str, Any], types: Sequence[ArrayType]) -> Any:
        from lazyframe.backends.cuda import driver, library  # registering needs no CuPy

        gpu = driver.current_gpu()
        if isinstance(kernel, str):
            scalars = [_SCALARS[attribute_types[key]](x) for key, x in settings.items()]
            return _launch(name, kernel, arrays, [gpu.empty(*type) for type in types], scalars)
        # CuPy has no read-only arrays, so the function gets copies.
        found = kernel(*(x.copy().as_cupy() for x in arrays), **settings)
        results = found if isinstance(found, tuple | list) else [found]
        if not all(hasattr(x, "__cuda_array_interface__") for x in results):
            raise TypeError(f"the CUDA kernel of {name} must return CuPy's arrays")
        require_types(name, results, types)
        return [library.copied(x, type, gpu) for x, type in zip(results, types, strict=True)]

    return call


def _launch(name: str, source: str, inputs: Sequence[Any], outputs: list[Any], scalars: Any) -> Any:
    gpu, size = outputs[0].gpu, math.prod(outputs[0].shape)
    lines = [*_declared("in", inputs), *_declared("out", outputs), "#line 1", source]
    function = gpu.module("\n".join(lines)).get_function(name)
    arguments = *(np.int64(x.address) for x in (*inputs, *outputs)), *scalars
    if size:
        function((-(-size // THREADS),), (THREADS,), arguments, stream=gpu.stream)
    return outputs


def _declared(side: str, arrays: Sequence[Any]) -> Iterator[str]:
    for number, x in enumerate(arrays):
        yield f"typedef {_C_TYPES[x.dtype.name]} {side}{number}_t;"
        sizes = {"size": math.prod(x.shape)} | {f"dim{axis}": n for axis, n in enumerate(x.shape)}
        yield from (f"constexpr long long {side}{number}_{key} = {n};" for key, n in sizes.items())
