"""The CUDA kernels that users register: Python functions on CuPy's arrays, and CUDA C."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyframe.backends.cuda.schedule import THREADS
from lazyframe.backends.kernels import require_types
from lazyframe.dtypes import BFLOAT16, COMPLEX64, COMPLEX128, FLOAT16
from lazyframe.graph import ArrayType
from lazyframe.transforms.operations import Kernel

_SCALARS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64}
_C_TYPES = {
    "bool": "bool", "float32": "float", "float64": "double",
    "int8": "signed char", "int16": "short", "int32": "int", "int64": "long long",
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned int",
    "uint64": "unsigned long long", FLOAT16.name: "unsigned short", BFLOAT16.name: "unsigned short",
    COMPLEX64.name: "float2", COMPLEX128.name: "double2",
}  # fmt: skip


def adapted(name: str, kernel: Any, attribute_types: Mapping[str, Any]) -> Kernel:
    """Return a user's kernel for the op `name` in the form that executables call."""
    if isinstance(kernel, str):
        for key, kind in attribute_types.items():
            if kind not in _SCALARS:
                raise TypeError(f"a CUDA C kernel takes bool, int and float, and {key} is none")
        return _from_source(name, kernel, attribute_types)
    if not callable(kernel):
        raise TypeError(f"a CUDA kernel is a function or a string of CUDA C, not {kernel!r}")
    return _python(name, kernel)


def _python(name: str, function: Callable[..., Any]) -> Kernel:
    def call(arrays: Sequence[Any], settings: dict[str, Any], types: Sequence[ArrayType]) -> Any:
        from lazyframe.backends.cuda import driver, library  # registering needs no CuPy

        # CuPy has no read-only arrays, so the function gets copies.
        found = function(*(x.copy().as_cupy() for x in arrays), **settings)
        results = found if isinstance(found, tuple | list) else [found]
        if not all(hasattr(x, "__cuda_array_interface__") for x in results):
            raise TypeError(f"the CUDA kernel of {name} must return CuPy's arrays")
        require_types(name, results, types)
        gpu = driver.current_gpu()
        return [library.copied(x, type, gpu) for x, type in zip(results, types, strict=True)]

    return call


def _from_source(name: str, source: str, attribute_types: Mapping[str, Any]) -> Kernel:
    def call(arrays: Sequence[Any], settings: dict[str, Any], types: Sequence[ArrayType]) -> Any:
        from lazyframe.backends.cuda import driver

        gpu = driver.current_gpu()
        results = [gpu.empty(*type) for type in types]
        lines = [*_declared("in", arrays), *_declared("out", results), "#line 1", source]
        function = gpu.module("\n".join(lines)).get_function(name)
        size = results[0].nbytes // results[0].dtype.itemsize
        arguments = [np.int64(x.address) for x in (*arrays, *results)]
        arguments += (_SCALARS[attribute_types[key]](x) for key, x in settings.items())
        if size:
            function((-(-size // THREADS),), (THREADS,), tuple(arguments), stream=gpu.stream)
        return results

    return call


def _declared(side: str, arrays: Sequence[Any]) -> list[str]:
    lines = []
    for number, x in enumerate(arrays):
        stem, size = f"{side}{number}", x.nbytes // x.dtype.itemsize
        lines.append(f"typedef {_C_TYPES[x.dtype.name]} {stem}_t;")
        sizes = {"size": size} | {f"dim{axis}": n for axis, n in enumerate(x.shape)}
        lines += (f"constexpr long long {stem}_{key} = {n};" for key, n in sizes.items())
    return lines
