"""Handing values to Python and to other libraries."""

import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from lazyframe import runtime
from lazyframe.backends import memory
from lazyframe.callers import callee
from lazyframe.devices import CPU, Cuda, as_device
from lazyframe.dtypes import BFLOAT16, Array, array_of
from lazyframe.primitives.views import strided
from lazyframe.tensor import sharing
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.operands import concrete, from_array, is_known, new_array, require_detached
from lazyframe.tensor.placing import placed
from lazyframe.tensor.storage import claimed_device, located, read, wrap
from lazyframe.tensor.tensor import Tensor

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_ITERATORS = frozenset({"nditer", "nested_iters"})


def device_of(tensor: Tensor) -> str:
    """Return where a tensor is. A trace may have put it elsewhere for as long as it runs."""
    frame = current.get()
    return (
        (claimed_device(tensor) if frame is PLAIN else read(tensor).device) or frame.device or CPU
    )


def to_device(tensor: Tensor, device: object) -> Tensor:
    if (target := as_device(device)) is tensor.device:
        if not current.get().is_tracing and not claimed_device(tensor):
            read(located(tensor).base).device = target
        return tensor
    return (new_array if tensor._view else wrap)(placed(read(tensor), target))


def peek(tensor: Tensor) -> Array:
    """Return the values for a look that no gradient could pass through."""
    return concrete(read(tensor))


def values(tensor: Tensor) -> Array:
    """Return the values, which must not be changed, for use outside the library."""
    return concrete(read(tensor), leaves_graph=True)


def index(tensor: Tensor) -> int:
    if tensor.shape or tensor.dtype.kind not in "iu":
        raise TypeError(f"a {read(tensor).type} is no index: that takes a 0-d integer")
    remedy = (
        "A shape, a range and an index into a list need a Python int. "
        "Mask with lf.where, loop with lf.fori_loop, or index a tensor."
    )
    return operator.index(concrete(read(tensor), remedy=remedy))


def describe(tensor: Tensor, style: Callable[[Array], str] = repr) -> str:
    node = read(tensor)
    if not is_known(node):
        return f"Tensor(<traced {node.type}>)"
    if style is str:
        return str(concrete(node))
    text = repr(concrete(node)).removeprefix("array")
    if type(node.device) is Cuda:
        text = f"{text[:-1]}, device={node.device!r})"
    return "Tensor" + text.replace("\n ", "\n  ")


def to_numpy(tensor: Tensor, dtype: Any, copy: bool | None) -> Array:
    if copy is not False:
        array = array_of(values(tensor), dtype if dtype != BFLOAT16 else BFLOAT16)
        # NumPy's iterators ask just as `asarray` does, and their writes to a copy would be lost.
        caller = sys._getframe(1).f_back
        if caller and _ITERATORS.intersection(caller.f_code.co_names):
            array.flags.writeable = callee(caller) not in _ITERATORS
        return array
    if tensor.device is not CPU:
        raise ValueError(f"a tensor on {tensor.device} needs a copy, which copy=False forbids")
    view = np.asarray(values(tensor), dtype, copy=False).view()
    view.flags.writeable = False
    return view


def dlpack_device(tensor: Tensor) -> tuple[int, int]:
    device = tensor.device
    return (sharing.DLPACK_CUDA, device.number) if type(device) is Cuda else (sharing.DLPACK_CPU, 0)


def to_dlpack(tensor: Tensor, copy: bool | None, options: dict[str, Any]) -> Any:
    if copy is False:
        array, layout = sharing.shared_memory(tensor)
        if tensor.device is not CPU:
            return array.exported(layout, copy=False, **options)
        return sharing.export_dlpack(strided(array, layout), **options)
    if tensor.device is CPU or options["dl_device"] == (sharing.DLPACK_CPU, 0):
        return sharing.export_dlpack(memory.copy(values(tensor)), **options)
    require_detached(node := read(tensor))
    on_gpu: Any = runtime.value_of(node)
    return on_gpu.copy().exported(None, **options)


def unpickle(array: Array, is_base: bool, device: str = CPU) -> Tensor:
    node = placed(from_array(memory.copy(array)), as_device(device))
    return (wrap if is_base else new_array)(node)


def namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"there is no array API {api_version!r}: choose from {API_VERSIONS}")
    return sys.modules["lazyframe"]
