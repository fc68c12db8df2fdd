"""Calling the kernels that users register: Python functions on arrays, and C functions."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyframe.backends import memory
from lazyframe.dtypes import Array
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.graph import ArrayType
from lazyframe.transforms.operations import Kernel

_C_TYPES: dict[type, Any] = {
    bool: ctypes.c_bool,
    int: ctypes.c_int64,
    float: ctypes.c_double,
    str: ctypes.c_char_p,
}
_C_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class _CArray(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int64),
        ("shape", ctypes.c_void_p),
        ("size", ctypes.c_int64),
        ("dtype", ctypes.c_char_p),
    )


def adapted(name: str, kernel: Any, attribute_types: Mapping[str, Any]) -> Kernel:
    """Return a user's kernel for the op `name` in the form that executables call."""
    if type(kernel) is int or isinstance(kernel, ctypes._CFuncPtr | ctypes.c_void_p):  # type: ignore[attr-defined]
        return _native(name, kernel, attribute_types)
    if not callable(kernel):
        raise TypeError(f"a kernel is a function or a C function pointer, not {kernel!r}")
    return _python(name, kernel)


def _python(name: str, function: Callable[..., Any]) -> Kernel:
    def call(
        arrays: Sequence[Array], settings: dict[str, Any], types: Sequence[ArrayType]
    ) -> list[Array]:
        views = [np.asarray(array, order="C").view() for array in arrays]
        for view in views:
            view.flags.writeable = False
        found = function(*views, **settings)
        results = list(map(np.asarray, found if isinstance(found, tuple | list) else [found]))
        del found
        require_types(name, results, types)
        for at in range(len(results)):
            if not memory.is_spare(results, at):  # the kernel may write to it again
                results[at] = memory.copy(results[at])
        return results

    return call


def require_types(name: str, results: Sequence[Array], types: Sequence[ArrayType]) -> None:
    """Raise unless a kernel's results are those that its op declares."""
    if len(results) != len(types):
        raise ShapeError(f"the kernel of {name} gave {len(results)} results, not {len(types)}")
    for result, wanted in zip(results, types, strict=True):
        if (given := ArrayType(result.shape, result.dtype)) != wanted:
            error = DTypeError if given.shape == wanted.shape else ShapeError
            raise error(f"the kernel of {name} gave a {given} where the op has a {wanted}")


def _native(name: str, pointer: Any, attribute_types: Mapping[str, Any]) -> Kernel:
    if not (address := ctypes.cast(pointer, ctypes.c_void_p).value):
        raise ValueError(f"the kernel of {name} is a null pointer")
    for key, kind in attribute_types.items():
        if kind not in _C_TYPES:
            raise TypeError(f"a C kernel takes bool, int, float and str, and {key} is none of them")
    fields = [(key, _C_TYPES[kind]) for key, kind in attribute_types.items()]
    record = type("Attributes", (ctypes.Structure,), {"_fields_": fields})
    function: Any = _C_KERNEL(address)
    function.owner = pointer  # a callback or a library lives as long as its object does

    def call(
        arrays: Sequence[Array], settings: dict[str, Any], types: Sequence[ArrayType]
    ) -> list[Array]:
        inputs = [np.asarray(array, order="C") for array in arrays]
        outputs = [memory.allocator(*type)() for type in types]
        shapes = [(ctypes.c_int64 * x.ndim)(*x.shape) for x in inputs + outputs]
        described = (_CArray * len(shapes))(*map(_described, inputs + outputs, shapes))
        attributes = record(*(x.encode() if isinstance(x, str) else x for x in settings.values()))
        later = ctypes.byref(described, len(inputs) * ctypes.sizeof(_CArray))
        if status := function(described, later, ctypes.byref(attributes)):
            raise RuntimeError(f"the kernel of {name} failed with the status {status}")
        return outputs

    return call


def _described(array: Array, shape: Any) -> _CArray:
    name = array.dtype.name.encode()
    return _CArray(array.ctypes.data, array.ndim, ctypes.addressof(shape), array.size, name)
