"""What concerns a tensor's memory: its strides, its flags, and views of other kinds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe.devices import CPU
from lazyframe.dtypes import BOOL, COMPLEX, REAL, UINT8, Array, DType, as_dtype, component
from lazyframe.errors import TraceError
from lazyframe.functions.shaping import reshape
from lazyframe.graph import Node
from lazyframe.primitives import views
from lazyframe.primitives.arithmetic import Bitcast, imag, make_complex
from lazyframe.primitives.elementwise import cast
from lazyframe.shapes import Layout, Shape
from lazyframe.tensor import sharing
from lazyframe.tensor.frames import current
from lazyframe.tensor.linked import Derived, Shared
from lazyframe.tensor.operands import ArrayLike
from lazyframe.tensor.storage import derived, is_plain, located, read, wrap, write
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
    is_alike = {dtype, x.dtype} <= REAL and dtype.itemsize == x.itemsize
    if not is_alike and is_plain(located(x).base):
        return sharing.reinterpreted(x, dtype)
    bits = np.lib.stride_tricks.as_strided(np.empty(1, f"V{x.itemsize}"), x.shape, x.strides)
    shape = bits.view(f"V{dtype.itemsize}").shape  # which NumPy may refuse
    return derived(
        x,
        lambda: views.reshape(_bytes_as(read(x), dtype), shape),
        lambda node: write(x, views.reshape(_bytes_as(node, x.dtype), x.shape)),
    )


def _bytes_as(x: Node, dtype: DType) -> Node:
    """Return the elements of `dtype` that have a node's bytes, in order but in any shape."""
    if x.dtype in COMPLEX:
        column = views.reshape(x, (x.size, 1))
        x = views.concatenate([cast(column, component(x.dtype)), imag(column)], 1)
    if dtype in COMPLEX:
        pairs = wrap(_bytes_as(x, component(dtype))).reshape(x.nbytes // dtype.itemsize, 2)
        return make_complex(*map(read, pairs.T))
    if dtype is BOOL:
        return cast(_bytes_as(x, UINT8), BOOL)
    if x.dtype is BOOL:
        x = cast(x, UINT8)
    if x.dtype.itemsize == dtype.itemsize:
        return x if x.dtype is dtype else Bitcast(dtype)(x)
    old, new = (as_dtype(f"u{kind.itemsize}") for kind in (x.dtype, dtype))
    narrow, wide = sorted((old.itemsize, new.itemsize))
    shifts = np.arange(0, 8 * wide, 8 * narrow, dtype=f"u{wide}")  # the lowest byte comes first
    words = wrap(_bytes_as(x, old)).reshape(x.nbytes // wide, wide // old.itemsize)
    words = words >> shifts if old.itemsize == wide else (words << shifts).sum(1, new)
    return _bytes_as(cast(read(words), new), dtype)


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
