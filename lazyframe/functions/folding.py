"""What the chapters share: reductions and running totals with NumPy's options, and checks."""

import functools
from collections.abc import Collection
from typing import Any

from lazyframe import dtypes
from lazyframe.dtypes import BOOL, INEXACT, INT64, UINT64, DType, as_dtype, promote
from lazyframe.errors import ShapeError
from lazyframe.graph import Node
from lazyframe.primitives import elementwise, reductions, views
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.reductions import MAX, MIN, PRODUCT, SUM, Accumulate, Reduction
from lazyframe.primitives.sources import literal
from lazyframe.shapes import Shape, as_axes, as_axis
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import ArrayLike, as_node, deliver, promoted, writable
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor


def inexact(*arrays: ArrayLike) -> list[Tensor]:
    """Return tensors of one dtype, which is float64 for integers."""
    return [wrap(x) for x in promoted(*arrays, 1.0)[:-1]]


def holding(dtype: DType, out: Any) -> DType:
    """Return the dtype in which values are combined, which a wider `out` widens."""
    if out is None:
        return dtype
    return promote((dtype, writable(out[0] if isinstance(out, tuple) else out).dtype))


def folded_operand(kind: Reduction | None, a: ArrayLike, dtype: Any, out: Any) -> Node:
    """Return an operand in the dtype that it is combined in. Small integers widen for a total."""
    x = as_node(a)
    if dtype is not None:
        return cast(x, as_dtype(dtype))
    if out is None and x.dtype not in INEXACT and kind in (SUM, PRODUCT):
        return cast(x, UINT64 if x.dtype in dtypes.UNSIGNED else INT64)
    return cast(x, holding(x.dtype, out))


def folded(kind: Reduction, a: ArrayLike, axis: Any, dtype: Any, out: Any, *options: Any) -> Tensor:
    """Do what `ufunc.reduce` does. The options are those of `reduced`."""
    x = folded_operand(kind, a, dtype, out)
    return deliver(reduced(kind, x, axis, *options), out, "unsafe")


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


def folded_axes(x: Node | Tensor, axis: Any) -> tuple[int, ...]:
    """Return the axes to combine along. As in NumPy, a 0-d array passes for having one."""
    return as_axes(axis, x.ndim) if x.shape or axis not in (0, -1) else ()


@functools.lru_cache(maxsize=4096)
def kept_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape))


def only_axis(x: Node, axis: Any) -> int:
    """Return the one axis that is named. A vector's need not be."""
    if len(axes := as_axes(axis, x.ndim or 1)) != 1:
        raise ShapeError(f"a tensor of shape {x.shape} needs one `axis`")
    return axes[0]


def accumulated(
    kind: Reduction, a: ArrayLike, axis: Any, dtype: Any, out: Any, include_initial: bool = False
) -> Tensor:
    """Return running totals along an axis, or along the flattened elements."""
    x = folded_operand(kind, a, dtype, out)
    if axis is None or not x.shape:
        x, axis = views.reshape(x, (x.size,)), axis or 0
    axis = as_axis(axis, x.ndim)
    result = cast(Accumulate(kind, axis)(cast(x, dtypes.widened(x.dtype))), x.dtype)
    if include_initial:
        start, shape = literal(kind.identity(x.dtype), x.dtype), kept_shape(x.shape, (axis,))
        result = views.concatenate([views.broadcast_to(start, shape), result], axis)
    return deliver(result, out, "unsafe")


def require(holds: ArrayLike, error: Exception) -> None:
    """Raise `error` unless a condition holds everywhere: now, or when the traced code runs."""
    current.get().check(reduced(PRODUCT, as_node(holds, BOOL), None), error)


def require_choice(value: object, choices: Collection[object], name: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
