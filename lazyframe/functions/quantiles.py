"""Medians and quantiles."""

import math
from typing import Any

import numpy as np

from lazyframe import functions as f
from lazyframe.dtypes import FLOAT64, INEXACT, INT64, widened
from lazyframe.functions.arithmetic import ceil, floor, maximum, minimum, rint
from lazyframe.functions.bridge import Bridged
from lazyframe.functions.folding import kept_shape, require
from lazyframe.shapes import Shape, as_axes
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, common_dtype, deliver, operand
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_ROUNDINGS = {"lower": floor, "higher": ceil, "nearest": rint}


class _Rows:
    """The elements along some axes, as sorted rows."""

    def __init__(self, a: ArrayLike, axis: Any, keepdims: bool, skips_nan: bool) -> None:
        x = as_tensor(a)
        axes = as_axes(axis, x.ndim)
        moved = f.moveaxis(x, axes, range(-len(axes), 0))
        outer, size = moved.shape[: x.ndim - len(axes)], math.prod(x.shape[i] for i in axes)
        rows = f.reshape(moved, (math.prod(outer), size))
        self.shape: Shape = kept_shape(x.shape, axes) if keepdims else outer
        self.rows = (
            f.sort(rows) if size else f.full((len(rows), 1), math.nan, f.result_type(x, 1.0))
        )
        self.skips_nan = skips_nan and x.dtype in INEXACT
        count = (~f.isnan(rows)).sum(1, keepdims=True) if self.skips_nan else as_tensor([[size]])
        self.last = maximum(count - 1, 0)

    def at(self, positions: Tensor) -> Tensor:
        """Return elements by their ranks, or the NaN of a row in which one counts."""
        found = f.take_along_axis(self.rows, positions.astype(INT64), 1)
        largest = self.rows[:, -1:]
        return found if self.skips_nan else f.where(f.isnan(largest), largest, found)


def _median(a: ArrayLike, axis: Any, out: Any, keepdims: bool, skips_nan: bool) -> Tensor:
    rows = _Rows(a, axis, keepdims, skips_nan)
    dtype = f.result_type(rows.rows, 1.0)
    low, high = (rows.at((rows.last + i) // 2).astype(widened(dtype)) for i in (0, 1))
    middle = f.where(rows.last % 2 == 0, low, (low + high) / 2)
    return deliver(as_node(f.reshape(middle, rows.shape), dtype), out)


def _quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any,
    out: Any,
    method: str,
    keepdims: bool,
    weights: ArrayLike,
    skips_nan: bool,
) -> Tensor:
    if weights is not None or method not in ("linear", "midpoint", *_ROUNDINGS):
        bridged = Bridged(np.nanquantile if skips_nan else np.quantile, f"quantile by {method!r}")
        return as_tensor(bridged(a, q, axis, out, False, method, keepdims, weights=weights))
    rows, shares = _Rows(a, axis, keepdims, skips_nan), as_tensor(q)
    require((shares >= 0) & (shares <= 1), ValueError("a quantile must be between 0 and 1"))
    positions = rows.last * f.reshape(shares, (1, -1)).astype(FLOAT64)
    if method in _ROUNDINGS or (method == "linear" and shares.dtype not in INEXACT):
        found = rows.at(_ROUNDINGS.get(method, floor)(positions))
    else:
        dtype = common_dtype([read(rows.rows), operand(q), 1.0])
        below = floor(positions)
        low, high = (rows.at(minimum(below + i, rows.last)).astype(dtype) for i in (0, 1))
        weight = positions - below if method == "linear" else (ceil(positions) - below) / 2
        weight, gap = weight.astype(dtype), high - low
        found = f.where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
    return deliver(read(f.reshape(found.T, shares.shape + rows.shape)), out)


def _share(percent: ArrayLike) -> ArrayLike:
    return (as_tensor(percent) if isinstance(percent, list | tuple | range) else percent) / 100


def median(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """Return the median along axes."""
    return _median(a, axis, out, keepdims, skips_nan=False)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """Return the values below which the shares `q` of the elements lie."""
    return _quantile(a, q, axis, out, method, keepdims, weights, skips_nan=False)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """Return the values below which the percentages `q` of the elements lie."""
    return _quantile(a, _share(q), axis, out, method, keepdims, weights, skips_nan=False)


def nanmedian(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """Return the median along axes, ignoring NaN."""
    return _median(a, axis, out, keepdims, skips_nan=True)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """Return the values below which the shares `q` of the elements lie, ignoring NaN."""
    return _quantile(a, q, axis, out, method, keepdims, weights, skips_nan=True)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Tensor:
    """Return the values below which the percentages `q` of the elements lie, ignoring NaN."""
    return _quantile(a, _share(q), axis, out, method, keepdims, weights, skips_nan=True)
