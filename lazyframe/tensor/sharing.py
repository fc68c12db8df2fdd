"""Memory that tensors share with other libraries' arrays, and the DLPack protocol."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lazyframe.dtypes import BFLOAT16, UINT16, Array, as_dtype
from lazyframe.errors import TraceError
from lazyframe.primitives.views import strided
from lazyframe.shapes import Layout
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.linked import Shared
from lazyframe.tensor.storage import exclusive_array, is_plain, located, read, view_of
from lazyframe.tensor.tensor import Tensor

_UNSIGNED_CODE, _BFLOAT_CODE = 1, 4


def shared_tensor(array: Array) -> Tensor:
    """Return a tensor on the memory of `array`."""
    width = as_dtype(array.dtype).itemsize
    if not array.dtype.isnative or not array.flags.aligned or any(s % width for s in array.strides):
        raise ValueError("this array's memory is unaligned or byte-swapped, and cannot be shared")
    layout = Layout(array.shape, tuple(stride // width for stride in array.strides))
    lowest, highest = layout.span if array.size else (0, -1)
    span = flat_memory(array, highest - lowest + 1)
    base = object.__new__(Shared)
    base.array, base._view, base._frame = span, None, PLAIN  # type: ignore[misc]
    return view_of(base, layout._replace(offset=-lowest))


def flat_memory(array: Array, count: int) -> Array:
    """Return a view of `count` neighbouring elements, from the lowest address of `array`."""
    forwards = np.flip(array[None], tuple(i for i, s in enumerate(array.strides, 1) if s < 0))
    bits = forwards.view(f"V{array.itemsize}")  # `as_strided` knows only NumPy's own dtypes
    return np.lib.stride_tricks.as_strided(bits, (count,), (array.itemsize,)).view(array.dtype)


def shared_array(tensor: Tensor) -> Array:
    """Return a NumPy view of a tensor's memory, which the tensor keeps from now on."""
    base, layout = located(tensor)
    if not is_plain(base):
        if current.get() is PLAIN and not read(base).scopes:
            raise BufferError("this view has no memory of its own to share")
        raise TraceError("memory cannot be shared inside a transform", remedy="Share it outside.")
    array = exclusive_array(base)
    base.__class__ = Shared
    base.array, base._frame = array, PLAIN  # type: ignore[attr-defined]
    return strided(array, layout)


def _type_code(capsule: Any) -> ctypes.c_uint8:
    """Return the field `dtype.code` of the `DLTensor` in a capsule."""
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, name)
    header = 32 if name == b"dltensor_versioned" else 0  # version, context, deleter and flags
    return ctypes.c_uint8.from_address(address + header + 20)  # after data, device and ndim


def export_dlpack(array: Array, **options: Any) -> Any:
    """Return a capsule. NumPy knows no bfloat16, which therefore passes through it as uint16."""
    if array.dtype != BFLOAT16:
        return array.__dlpack__(**options)
    capsule = array.view(UINT16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT_CODE
    return capsule


class _Relabelled:
    """A producer whose bfloat16 reaches NumPy as uint16."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.is_bfloat = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT_CODE:
            code.value, self.is_bfloat = _UNSIGNED_CODE, True
        return capsule


def import_dlpack(producer: Any) -> Array:
    """Return a NumPy array on a producer's memory."""
    source = _Relabelled(producer)
    array = np.from_dlpack(source)
    return array.view(BFLOAT16) if source.is_bfloat else array
