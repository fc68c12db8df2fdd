"""Joining, splitting and repeating tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from lazyframe.dtypes import as_dtype
from lazyframe.errors import ShapeError
from lazyframe.functions.shaping import expand_dims, moveaxis
from lazyframe.primitives import views
from lazyframe.shapes import as_axis
from lazyframe.tensor.operands import ArrayLike, as_node, common_dtype, deliver, require_castable
from lazyframe.tensor.tensor import Tensor

__all__ = ["concat", "concatenate", "stack", "unstack"]


def concatenate(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join along an existing axis. With `axis=None` the arrays are flattened first."""
    parts = [as_node(x) for x in arrays]
    if not parts:
        raise ShapeError("there is nothing to join")
    if axis is None:
        parts, axis = [views.reshape(x, (x.size,)) for x in parts], 0
    axis = as_axis(axis, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        listed = " and ".join(dict.fromkeys(str(x.shape) for x in parts))
        raise ShapeError(f"the shapes {listed} cannot be joined along axis {axis}")
    dtype = common_dtype(parts) if dtype is None else as_dtype(dtype)
    for part in parts:
        require_castable(part.dtype, dtype, casting)
    return deliver(views.concatenate([as_node(x, dtype) for x in parts], axis), out, casting)


def stack(
    arrays: Iterable[ArrayLike],
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join arrays of one shape along a new axis."""
    parts = [expand_dims(x, axis) for x in arrays]
    return concatenate(parts, axis, out, dtype=dtype, casting=casting)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Return the slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


concat = concatenate
