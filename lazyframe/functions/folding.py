"""Reductions and running totals of nodes, with NumPy's options."""

from __future__ import annotations

import functools
from typing import Any

from lazyframe import dtypes
from lazyframe.dtypes import BOOL, INEXACT, INT64, UINT64, as_dtype
from lazyframe.graph import Node
from lazyframe.primitives import elementwise, reductions, views
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.reductions import MAX, MIN, PRODUCT, Accumulate, Reduction
from lazyframe.primitives.sources import literal
from lazyframe.shapes import Shape, as_axes, as_axis
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import ArrayLike, as_node


def reduced(
    kind: Reduction,
    x: Node,
    axis: Any,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Node:
    """Combine along axes, with NumPy's options."""
    axes = folded_axes(x, axis)
    if initial is None and where is True:
        result = reductions.reduce(kind, x, axes)
    else:
        result = _with_start(kind, x, axes, initial, where)
    return views.reshape(result, kept_shape(x.shape, axes)) if keepdims else result


def _with_start(
    kind: Reduction, x: Node, axes: tuple[int, ...], initial: ArrayLike, where: ArrayLike
) -> Node:
    if initial is None and kind in (MAX, MIN):
        raise ValueError(f"a {kind} with `where` needs `initial`")
    start = as_node(kind.identity(x.dtype) if initial is None else initial, x.dtype)
    if where is not True:
        unchosen = start if kind in (MAX, MIN) else literal(kind.identity(x.dtype), x.dtype)
        x = elementwise.where(views.broadcast_to(as_node(where, BOOL), x.shape), x, unchosen)
    if any(x.shape[i] == 0 for i in axes):
        return views.broadcast_to(start, tuple(n for i, n in enumerate(x.shape) if i not in axes))
    result = reductions.reduce(kind, x, axes)
    return result if initial is None else kind.op(start, result)


def folded_axes(x: Node, axis: Any) -> tuple[int, ...]:
    """Return the axes to combine along. As in NumPy, a 0-d array passes for having one."""
    return as_axes(axis, x.ndim) if x.shape or axis not in (0, -1) else ()


@functools.lru_cache(maxsize=4096)
def kept_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape))


def for_total(a: ArrayLike, dtype: Any) -> Node:
    """Return the operand of a sum or a product, for which small integers widen."""
    x = as_node(a)
    if dtype is not None or x.dtype in INEXACT:
        return x if dtype is None else cast(x, as_dtype(dtype))
    return cast(x, UINT64 if x.dtype in dtypes.UNSIGNED else INT64)


def accumulated(kind: Reduction, x: Node, axis: int | None, include_initial: bool = False) -> Node:
    """Return running totals along an axis, or along the flattened elements."""
    if axis is None or not x.shape:
        x, axis = views.reshape(x, (x.size,)), axis or 0
    axis = as_axis(axis, x.ndim)
    result = cast(Accumulate(kind, axis)(cast(x, dtypes.widened(x.dtype))), x.dtype)
    if not include_initial:
        return result
    start = literal(kind.identity(x.dtype), x.dtype)
    return views.concatenate(
        [views.broadcast_to(start, kept_shape(x.shape, (axis,))), result], axis
    )


def require(holds: ArrayLike, error: Exception) -> None:
    """Raise `error` unless a condition holds everywhere: now, or when the traced code runs."""
    current.get().check(reduced(PRODUCT, as_node(holds, BOOL), None), error)
