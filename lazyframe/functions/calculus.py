"""Differences, integrals, interpolation and convolution of sampled functions."""

import math
from typing import Any

from lazyframe import functions as f
from lazyframe.dtypes import BOOL, FLOAT64, INEXACT, promote, widened
from lazyframe.errors import ShapeError
from lazyframe.functions.folding import inexact, kept_shape, require_choice
from lazyframe.functions.shaping import along
from lazyframe.primitives import correlation
from lazyframe.primitives.elementwise import cast
from lazyframe.shapes import as_axes, as_axis
from lazyframe.tensor.operands import ArrayLike, as_tensor, promoted
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = ["convolve", "correlate", "diff", "ediff1d", "gradient", "interp", "trapezoid", "unwrap"]

_LATER, _EARLIER = slice(1, None), slice(-1)


@memoised
def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Tensor:
    """Return the differences of neighbours along an axis, taken `n` times."""
    x = as_tensor(a)
    if n < 0:
        raise ValueError(f"differences cannot be taken {n} times")
    if n and (prepend is not None or append is not None):
        parts = [as_tensor(part) for part in (prepend, x, append) if part is not None]
        edge = kept_shape(x.shape, as_axes(axis, x.ndim))
        x = f.concatenate(
            [part if part.ndim else f.broadcast_to(part, edge) for part in parts], axis
        )
    for _ in range(n):
        later, earlier = along(x, axis, _LATER), along(x, axis, _EARLIER)
        x = later != earlier if x.dtype is BOOL else later - earlier
    return x


def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Tensor:
    """Return the differences of the flattened elements, between two optional ends."""
    steps = diff(f.ravel(ary))
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return f.concatenate(parts, None, dtype=steps.dtype)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Any = None, edge_order: int = 1) -> Any:
    """Return central differences along axes, each with a spacing or with coordinates."""
    (x,) = inexact(f)
    axes = as_axes(axis, x.ndim)
    spacings = (varargs or (1.0,)) * (len(axes) if len(varargs) < 2 else 1)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one spacing, or one for each of {len(axes)} axes")
    slopes = tuple(_slopes(x, *pair, edge_order) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _slopes(x: Tensor, axis: int, spacing: ArrayLike, edge_order: int) -> Tensor:
    y, size = f.moveaxis(x, axis, -1), x.shape[axis]
    if edge_order not in (1, 2) or size <= edge_order:
        raise ShapeError(f"{size} points have no differences of order {edge_order} at the edges")
    if as_tensor(spacing).ndim:
        if as_tensor(spacing).shape != (size,):
            raise ShapeError(f"an axis of size {size} needs as many coordinates")
        gaps = diff(f.asarray(spacing, FLOAT64))
        secants, share = diff(y) / gaps, gaps[:-1] / (gaps[:-1] + gaps[1:])
        inside = secants[..., :-1] * (1 - share) + secants[..., 1:] * share
        first, last = secants[..., :1], secants[..., -1:]
    else:
        inside = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
        first, last = diff(y[..., :2]) / spacing, diff(y[..., -2:]) / spacing
    if edge_order == 2:  # a parabola's secant is the mean of its slopes at the two ends
        first, last = 2 * first - inside[..., :1], 2 * last - inside[..., -1:]
    return f.moveaxis(f.concatenate([first, inside, last], -1), -1, axis).astype(x.dtype)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """Integrate along an axis by the trapezoidal rule."""
    heights = as_tensor(y)
    axis = as_axis(axis, heights.ndim)
    if x is not None and as_tensor(x).ndim == 1:
        dx = diff(x)[(..., *[None] * (heights.ndim - axis - 1))]
    elif x is not None:
        dx = diff(x, axis=axis - heights.ndim)
    areas: Tensor = dx * (along(heights, axis, _LATER) + along(heights, axis, _EARLIER)) / 2.0
    return areas.sum(axis - heights.ndim)


def unwrap(
    p: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = 2 * math.pi
) -> Tensor:
    """Add multiples of the period so that no step between neighbours exceeds half of it."""
    steps = diff(p, axis=axis)
    is_whole = (steps + period).dtype not in INEXACT
    half = period // 2 if is_whole else period / 2
    wrapped = (steps + half) % period - half
    wrapped = f.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = f.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    result = f.asarray(p, jumps.dtype, copy=True)
    along(result, axis, _LATER)[...] += jumps.cumsum(axis)
    return result


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Tensor:
    """Interpolate linearly between the points `(xp, fp)`, where `xp` rises."""
    at, knots, heights = f.asarray(x, FLOAT64), f.asarray(xp, FLOAT64), as_tensor(fp)
    heights = heights.astype(promote((heights.dtype, FLOAT64)))
    if knots.ndim != 1 or knots.shape != heights.shape or not knots.size:
        raise ShapeError("xp and fp must be vectors of one size, and not empty")
    if period is not None:
        period = abs(period)
        at, order = at % period, f.argsort(knots % period)
        knots, heights = (knots % period)[order], f.pad(heights[order], 1, "wrap")
        knots = f.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    low = f.searchsorted(knots[1:-1], at, "right")
    x0, x1, y0, y1 = (v.take(low + i, mode="clip") for v in (knots, heights) for i in (0, 1))
    slope = (y1 - y0) / (x1 - x0)
    line = slope * (at - x0) + y0
    # An infinite height or slope spoils the line from one end, and perhaps not from the other.
    line = f.where(f.isnan(line), slope * (at - x1) + y1, line)
    line = f.where(f.isnan(line) & ((y0 == y1) | (at == x0)), y0, line)
    line = f.where(at == knots[-1], heights[-1], line)
    line = f.where(at < knots[0], heights[0] if left is None else left, line)
    line = f.where(at > knots[-1], heights[-1] if right is None else right, line)
    return f.where(f.isnan(at), at, line) if knots.size > 1 else line


def _slide(long: Tensor, short: Tensor, mode: str) -> Tensor:
    """Return the dot product of `short` with each window of `long`."""
    if long.ndim != 1 or short.ndim != 1 or not short.size:
        raise ShapeError("it takes two vectors that are not empty")
    reach = short.size - 1
    margins = {"valid": (0, 0), "same": (reach - reach // 2, reach // 2), "full": (reach, reach)}
    require_choice(mode, margins, "mode")
    a, b = promoted(long, short)
    wide = widened(a.dtype)
    return wrap(cast(correlation.correlate(cast(a, wide), cast(b, wide), *margins[mode]), a.dtype))


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    """Return the cross-correlation of two vectors, the second of them conjugated."""
    x, y = as_tensor(a), as_tensor(v).conj()
    return _slide(x, y, mode) if x.size >= y.size else f.flip(_slide(y, x, mode))


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """Return the convolution of two vectors."""
    long, short = sorted(f.atleast_1d(a, v), key=len, reverse=True)
    return _slide(long, f.flip(short), mode)
