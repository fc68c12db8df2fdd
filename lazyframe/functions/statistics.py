"""Weighted means, covariances and histograms."""

import math
import operator
from collections.abc import Sized
from typing import Any

import numpy as np

from lazyframe import functions as f
from lazyframe.dtypes import COMPLEX, FLOAT64, INEXACT, INT64, promote
from lazyframe.errors import ShapeError
from lazyframe.functions.bridge import Bridged
from lazyframe.functions.folding import require
from lazyframe.functions.positions import as_indices
from lazyframe.shapes import as_axes
from lazyframe.tensor.operands import ArrayLike, as_tensor, concrete, is_known
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "average", "bincount", "corrcoef", "cov", "histogram", "histogram2d", "histogram_bin_edges",
    "histogramdd",
]  # fmt: skip


def average(
    a: ArrayLike,
    axis: Any = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """Return the weighted mean along axes, and the sum of the weights if `returned`."""
    x = as_tensor(a)
    axes = as_axes(axis, x.ndim)
    if weights is None:
        mean = x.mean(axes, keepdims=keepdims)
        total = f.asarray(math.prod(x.shape[i] for i in axes), mean.dtype)
    else:
        w = as_tensor(weights)
        if w.shape != x.shape:
            if axis is None or w.shape != tuple(x.shape[i] for i in axes):
                raise ShapeError(f"weights of shape {w.shape} do not suit {x.shape}, axis {axis}")
            w = f.moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], range(w.ndim), axes)
        w = w.astype(f.result_type(x, w, *([] if x.dtype in INEXACT else [FLOAT64])))
        total = w.sum(axes, keepdims=keepdims)
        require(total != 0, ZeroDivisionError("the weights sum to zero"))
        mean = (x * w).sum(axes, keepdims=keepdims) / total
    return (mean, wrap(read(f.broadcast_to(total, mean.shape)))) if returned else mean


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """Return the covariance matrix of variables, which are rows unless `rowvar` is false."""
    given = [as_tensor(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ShapeError("cov takes vectors and matrices")
    x = f.concatenate([f.atleast_2d(x if rowvar else x.T) for x in given])
    x = x.astype(promote((x.dtype, FLOAT64)) if dtype is None else dtype)
    ddof = int(not bias) if ddof is None else ddof
    factors = [f.asarray(w, FLOAT64) for w in (fweights, aweights) if w is not None]
    for factor in factors:
        require(factor >= 0, ValueError("weights cannot be negative"))
    weights: Any = math.prod(factors) if factors else None
    centred = x - average(x, 1, weights, keepdims=True).astype(x.dtype)
    freedom: Any = max(x.shape[1] - ddof, 0)
    if factors:
        share = 1 if aweights is None else (weights * factors[-1]).sum() / weights.sum()
        freedom = f.maximum(weights.sum() - ddof * share, 0)
    weighted = centred * weights if factors else centred
    return wrap(read(f.squeeze(centred @ weighted.conj().T / freedom)))


def corrcoef(
    x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: Any = None
) -> Tensor:
    """Return the matrix of Pearson's correlation coefficients."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = f.sqrt(f.real(c.diagonal()))
    c = c / spread[:, None] / spread
    inside = f.clip(f.real(c), -1, 1)
    return inside + 1j * f.clip(f.imag(c), -1, 1) if c.dtype in COMPLEX else inside


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Tensor:
    """Count each integer, or add up its weights. Traced integers must be below `minlength`."""
    bins = as_indices(x)
    if bins.ndim != 1 or minlength < 0:
        raise ShapeError("bincount takes a vector, and a minlength that is not negative")
    require(bins >= 0, ValueError("bincount cannot count negative numbers"))
    if bins.size and (is_known(read(bins)) or not minlength):
        largest = concrete(read(bins.max()), remedy="It decides the length. Give minlength.")
        minlength = max(minlength, int(largest) + 1)
    counts = f.zeros(minlength, INT64 if weights is None else FLOAT64)
    f.add.at(counts, bins, 1 if weights is None else weights)
    return counts


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None
) -> Tensor:
    """Return the edges of the bins that `histogram` uses."""
    x = f.ravel(a)
    if isinstance(bins, str):
        return as_tensor(Bridged(np.histogram_bin_edges, f"bins={bins!r}")(x, bins, range, weights))
    if np.ndim(bins):
        edges = as_tensor(bins)
        require(edges[:-1] <= edges[1:], ValueError("the edges of the bins must rise"))
        return edges
    if operator.index(bins) < 1:
        raise ValueError(f"a histogram cannot have {bins} bins")
    ends = range if range is not None else (x.min(), x.max()) if x.size else (0, 1)
    low, high = (f.asarray(end, f.result_type(*ends, 1.0)) for end in ends)
    require(
        f.isfinite(high) & f.isfinite(low) & (low <= high), ValueError("the range must be finite")
    )
    margin = (low == high).astype(low.dtype) / 2
    return f.asarray(
        f.linspace(low - margin, high + margin, bins + 1), f.result_type(x, *ends, 1.0)
    )


def _bin_numbers(x: Tensor, edges: Tensor, bins: Any) -> Tensor:
    """Return each value's bin, counted from 1. Those outside get 0, or one more than the last."""
    if np.ndim(bins):
        return f.searchsorted(edges, x, "right") - (x == edges[-1])
    # Equal bins need no search: a guess from the value is off by one at most, through rounding.
    is_inside, last = (x >= edges[0]) & (x <= edges[-1]), edges.size - 2
    low, high = edges[0].astype(FLOAT64), edges[-1].astype(FLOAT64)
    guess = f.where(is_inside, f.minimum((x - low) / (high - low) * (last + 1), last), 0).astype(
        INT64
    )
    found = guess - (x < edges[guess]) + ((x >= edges[1:][guess]) & (guess < last))
    return f.where(is_inside, found + 1, 0)


def _counted(places: list[Tensor], edges: list[Tensor], weights: Any, density: Any) -> Tensor:
    """Count points by their bins along each axis."""
    counts = f.zeros([own.size + 1 for own in edges], weights.dtype)
    f.add.at(counts, tuple(places), weights)
    counts = counts[(slice(1, -1),) * len(edges)].copy()
    if not density:
        return counts
    total = counts.sum()
    for axis, own in enumerate(edges):
        widths = (own[1:] - own[:-1]).astype(FLOAT64)
        counts = counts / widths[(..., *[None] * (len(edges) - axis - 1))]
    return counts / total


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, Tensor]:
    """Return the counts in bins, and their edges. The last bin includes its right edge."""
    edges = histogram_bin_edges(a, bins, range, weights)
    places = _bin_numbers(f.ravel(a), edges, bins)
    return _counted([places], [edges], f.ravel(1 if weights is None else weights), density), edges


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, list[Tensor]]:
    """Return the counts of points in a grid of bins, and the edges along each axis."""
    is_array = getattr(sample, "ndim", 0) == 2
    columns = list(as_tensor(sample).T if is_array else f.atleast_2d(sample))
    each = bins if np.iterable(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = [histogram_bin_edges(*given) for given in zip(columns, each, ranges, strict=True)]
    places = list(map(_bin_numbers, columns, edges, each))
    counts = _counted(places, edges, f.asarray(1 if weights is None else weights, FLOAT64), density)
    return counts, edges


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, ...]:
    """Return the counts of points in a plane of bins, and the edges along both axes."""
    each = [bins, bins] if isinstance(bins, Sized) and np.iterable(bins) and len(bins) > 2 else bins
    counts, edges = histogramdd([x, y], each, range, density, weights)
    return counts, *edges
