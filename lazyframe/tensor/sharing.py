"""Memory that tensors share with other libraries' arrays, and the DLPack protocol."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lazyframe import runtime
from lazyframe.devices import as_device
from lazyframe.dtypes import BFLOAT16, UINT16, Array, DType, as_dtype
from lazyframe.errors import TraceError
from lazyframe.graph import Node, constant
from lazyframe.primitives.views import strided, view
from lazyframe.shapes import Layout
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.linked import Shared
from lazyframe.tensor.storage import exclusive_array, is_plain, located, read, view_of
from lazyframe.tensor.tensor import Tensor

DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_MANAGED = 1, 2, 13
_UNSIGNED_CODE, _BFLOAT_CODE = 1, 4


def shared_tensor(array: Array) -> Tensor:
    """Return a tensor on the memory of `array`."""
    width = as_dtype(array.dtype).itemsize
    if not array.dtype.isnative or not array.flags.aligned or any(s % width for s in array.strides):
        raise ValueError("this array's memory is unaligned or byte-swapped, and cannot be shared")
    layout = Layout(array.shape, tuple(stride // width for stride in array.strides))
    lowest, highest = layout.span if array.size else (0, -1)
    return _on_memory(flat_memory(array, highest - lowest + 1), layout._replace(offset=-lowest))


def _on_memory(span: Any, layout: Layout) -> Tensor:
    base = object.__new__(Shared)
    base.array, base._view, base._frame = span, None, PLAIN
    return view_of(base, layout)


def is_on_gpu(x: Any) -> bool:
    """Whether a value is another library's array on a CUDA device."""
    is_foreign = hasattr(type(x), "__dlpack_device__") and not isinstance(x, Tensor)
    return is_foreign and x.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)


def shared_gpu_tensor(producer: Any) -> Tensor:
    """Return a tensor on the memory of another library's array on a GPU."""
    if current.get().is_tracing:  # no guard could see it change
        raise TraceError(
            f"a {type(producer).__name__} on a GPU cannot enter a trace",
            remedy="Pass it as an argument, or make it a tensor outside, with lf.from_dlpack.",
        )
    device: Any = as_device(f"cuda:{producer.__dlpack_device__()[1]}")
    with runtime.gpu_of(device) as gpu:
        return _on_memory(*gpu.imported(producer))


def gpu_snapshot(producer: Any) -> Node:
    """Return a node for the present content of another library's array on a GPU."""
    base, layout = located(shared_gpu_tensor(producer))
    node = read(base)
    runtime.wait()  # the producer may go on to write on a stream of its own
    runtime.note_array(node.nbytes)
    if not layout.is_contiguous or not layout.size:
        return view(node, layout)
    return constant(runtime.value_of(node).reshape(layout.shape), node.dtype, node.device)


def flat_memory(array: Array, count: int) -> Array:
    """Return a view of `count` neighbouring elements, from the lowest address of `array`."""
    forwards = np.flip(array[None], tuple(i for i, s in enumerate(array.strides, 1) if s < 0))
    bits = forwards.view(f"V{array.itemsize}")  # `as_strided` knows only NumPy's own dtypes
    return np.lib.stride_tricks.as_strided(bits, (count,), (array.itemsize,)).view(array.dtype)


def shared_memory(tensor: Tensor) -> tuple[Any, Layout]:
    """Return the array that a tensor lies in and keeps from now on, and where it lies there."""
    base, layout = located(tensor)
    if not is_plain(base):
        if current.get() is PLAIN and not read(base).scopes:
            raise BufferError("this view has no memory of its own to share")
        raise TraceError("memory cannot be shared inside a transform", remedy="Share it outside.")
    array = exclusive_array(base)
    base.__class__ = Shared
    base.array, base._frame = array, PLAIN  # type: ignore[attr-defined]
    return array, layout


def reinterpreted(tensor: Tensor, dtype: DType) -> Tensor:
    """Return a tensor on the same memory, which it reads as another dtype."""
    array, layout = shared_memory(tensor)
    if isinstance(array, np.ndarray):
        return shared_tensor(strided(array, layout).view(dtype))
    with array.gpu as gpu:
        return _on_memory(*gpu.spanned(array.as_cupy(layout).view(dtype)))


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
