"""What concerns a tensor's memory: its strides, its flags, and views of other kinds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe.devices import CPU
from lazyframe.dtypes import REAL, Array, as_dtype
from lazyframe.errors import TraceError
from lazyframe.functions.shaping import reshape
from lazyframe.primitives import views
from lazyframe.primitives.arithmetic import Bitcast
from lazyframe.shapes import Layout, Shape
from lazyframe.tensor import sharing
from lazyframe.tensor.frames import current
from lazyframe.tensor.linked import Derived, Shared
from lazyframe.tensor.operands import ArrayLike
from lazyframe.tensor.storage import derived, located, read, write
from lazyframe.tensor.tensor import Tensor

__all__ = ["may_share_memory", "shares_memory"]

_ORIGIN = np.zeros(1, np.uint8)


@dataclass(frozen=True)
class Flags:
    """How a tensor's elements lie in its base."""

    c_contiguous: bool
    f_contiguous: bool
    owndata: bool
    writeable: bool

    def __getitem__(self, name: str) -> bool:
        flag: bool = getattr(self, name.lower())
        return flag


def flags(x: Tensor) -> Flags:
    base, layout = located(x)
    is_foreign = type(base) is Shared and base.device is CPU
    is_writable = layout.is_injective and (not is_foreign or base.array.flags.writeable)  # type: ignore[attr-defined]
    return Flags(layout.is_contiguous, located(x.T).layout.is_contiguous, base is x, is_writable)


def strides(x: Tensor) -> Shape:
    return tuple(stride * x.itemsize for stride in located(x).layout.strides)


def set_shape(x: Tensor, shape: Any) -> None:
    reshaped = reshape(x, shape, copy=False)
    if x._frame is not current.get():
        raise TraceError("an outer tensor's shape cannot be assigned here", remedy="Use reshape.")
    if x._view:
        x._view = reshaped._view
    elif type(x) is Shared:
        x.array = x.array.reshape(reshaped.shape)
    else:
        x._node = read(reshaped)


def flat(x: Tensor) -> Tensor:
    """Return the elements along one axis, as a view even where no strides can describe that."""
    if located(x).layout.reshaped((x.size,)):
        return reshape(x, x.size)
    return derived(
        x,
        lambda: views.reshape(read(x), (x.size,)),
        lambda node: write(x, views.reshape(node, x.shape)),
    )


def view(x: Tensor, spec: Any) -> Tensor:
    dtype = x.dtype if spec is None or spec is Tensor else as_dtype(spec)
    if dtype is x.dtype:
        return x[...]
    if {dtype, x.dtype} <= REAL and dtype.itemsize == x.itemsize:
        return derived(
            x, lambda: Bitcast(dtype)(read(x)), lambda node: write(x, Bitcast(x.dtype)(node))
        )
    return sharing.reinterpreted(x, dtype)


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: Any = None) -> bool:
    """Return whether two arrays have an element in common, so that a write to one shows in both."""
    (first, x), (second, y) = _footprint(a), _footprint(b)
    return first is second and np.shares_memory(x, y)


def _footprint(x: ArrayLike) -> tuple[Tensor | None, Array]:
    """Return a base (None for real memory), and an array with the addresses that `x` has in it."""
    if not isinstance(x, Tensor):
        return None, np.asarray(x)
    base, layout = located(x)
    if type(base) is Derived:
        return _footprint(base.owner)
    if type(base) is Shared and base.device is CPU:
        return None, views.strided(base.array, layout)
    return base, _phantom(layout)


def _phantom(layout: Layout) -> Array:
    """Return an array of bytes with the addresses of a layout, which must never be touched."""
    start = np.lib.stride_tricks.as_strided(_ORIGIN, (layout.offset + 1,), (1,))[layout.offset :]
    return np.lib.stride_tricks.as_strided(start, layout.shape, layout.strides)


may_share_memory = shares_memory
