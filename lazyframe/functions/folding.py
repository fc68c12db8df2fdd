"""Reductions and running totals of nodes, with NumPy's options."""

from __future__ import annotations

from typing import Any

from lazyframe import dtypes
from lazyframe.dtypes import BOOL, COMPLEX, INEXACT, INT64, UINT64, as_dtype
from lazyframe.graph import Node
from lazyframe.primitives import elementwise, reductions, views
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.reductions import MAX, MIN, PRODUCT, SUM, Accumulate, Reduction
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
    identity = kind.identity(x.dtype) if x.dtype not in COMPLEX or kind in (SUM, PRODUCT) else 0
    start = as_node(identity if initial is None else initial, x.dtype)
    if where is not True:
        if initial is None and kind in (MAX, MIN):
            raise ValueError(f"a {kind} with `where` needs `initial`")
        mask = views.broadcast_to(as_node(where, BOOL), x.shape)
        x = elementwise.where(mask, x, start if kind in (MAX, MIN) else literal(identity, x.dtype))
    if initial is not None and any(x.shape[i] == 0 for i in axes):
        result = views.broadcast_to(start, tuple(n for i, n in enumerate(x.shape) if i not in axes))
    else:
        result = reductions.reduce(kind, x, axes)
        result = result if initial is None else kind.op(start, result)
    return views.reshape(result, kept_shape(x.shape, axes)) if keepdims else result


def folded_axes(x: Node, axis: Any) -> tuple[int, ...]:
    """Return the axes to combine along. As in NumPy, a 0-d array passes for having one."""
    return as_axes(axis, x.ndim) if x.shape or axis not in (0, -1) else ()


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
