"""Totals, extremes, moments and running totals along axes."""

import builtins
import math
from typing import Any

from lazyframe import dtypes
from lazyframe import functions as f
from lazyframe.dtypes import BOOL, COMPLEX, FLOAT64, INEXACT, INT32, INT64, DType, as_dtype
from lazyframe.functions.folding import accumulated, folded, holding, only_axis, reduced
from lazyframe.graph import Node
from lazyframe.primitives import arithmetic, elementwise, views
from lazyframe.primitives.elementwise import Term, cast
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.reductions import MAX, MIN, PRODUCT, SUM, Reduction
from lazyframe.primitives.sources import Iota, literal
from lazyframe.shapes import Layout, as_axes, as_axis, contiguous
from lazyframe.tensor.operands import ArrayLike, as_node, deliver
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "ptp", "std", "sum", "var",
]  # fmt: skip

# Finding an extreme and then its position reads a row twice, which costs once it leaves the cache.
LONGEST_SEARCHED_TWICE = 1 << 16
SEARCHED_BLOCK = 4096


@memoised
def sum(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Add up along axes, by default all."""
    return folded(SUM, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Multiply along axes, by default all."""
    return folded(PRODUCT, a, axis, dtype, out, keepdims, initial, where)


def max(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return the largest along axes, or NaN if there is one."""
    return folded(MAX, a, axis, None, out, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return the smallest along axes, or NaN if there is one."""
    return folded(MIN, a, axis, None, out, keepdims, initial, where)


def all(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Return whether all elements along axes are true."""
    return folded(PRODUCT, a, axis, BOOL, out, keepdims, None, where)


def any(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Return whether any element along axes is true."""
    return folded(SUM, a, axis, BOOL, out, keepdims, None, where)


def count_nonzero(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """Count the true elements along axes."""
    return sum(as_node(a, BOOL), axis, keepdims=keepdims)


def _for_moments(a: ArrayLike, dtype: Any, out: Any) -> tuple[Node, DType]:
    """Return the operand in the dtype that it is summed in, and the dtype of its mean."""
    x = as_node(a)
    own = x.dtype if x.dtype in INEXACT else FLOAT64
    dtype = holding(own, out) if dtype is None else as_dtype(dtype)
    return cast(x, dtypes.widened(dtype)), dtype


def _count(x: Node, axis: Any, keepdims: bool, where: ArrayLike) -> Any:
    if where is True:
        return math.prod(map(x.shape.__getitem__, as_axes(axis, len(x.shape))))
    mask = views.broadcast_to(as_node(where, BOOL), x.shape)
    return count_nonzero(mask, axis, keepdims=keepdims).astype(dtypes.component(x.dtype))


@memoised
def mean(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Return the arithmetic mean along axes."""
    x, dtype = _for_moments(a, dtype, out)
    total, count = reduced(SUM, x, axis, keepdims, where=where), _count(x, axis, keepdims, where)
    wide = x.dtype if x.dtype in INEXACT else FLOAT64
    quotient = elementwise.divide(cast(total, wide), as_node(count, wide))
    return deliver(cast(quotient, dtype), out, "unsafe")


def squared_magnitude(x: Tensor) -> Tensor:
    return f.square(f.real(x)) + f.square(f.imag(x)) if x.dtype in COMPLEX else f.square(x)


def _variance(
    x: Node, axis: Any, ddof: Any, keepdims: bool, where: ArrayLike, mean: ArrayLike
) -> Tensor:
    centre = f.mean(x, axis, keepdims=True, where=where) if mean is None else mean
    total = sum(squared_magnitude(wrap(x) - centre), axis, keepdims=keepdims, where=where)
    freedom = _count(x, axis, keepdims, where) - ddof
    return total / (f.maximum if isinstance(freedom, Tensor) else builtins.max)(freedom, 0)


@memoised
def var(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float = 0,
) -> Tensor:
    """Return the variance along axes. `ddof`, or `correction`, is subtracted from the count."""
    x, dtype = _for_moments(a, dtype, out)
    variance = _variance(x, axis, ddof or correction, keepdims, where, mean)
    return deliver(as_node(variance, dtypes.component(dtype)), out, "unsafe")


@memoised
def std(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float = 0,
) -> Tensor:
    """Return the square root of `var`."""
    x, dtype = _for_moments(a, dtype, out)
    variance = _variance(x, axis, ddof or correction, keepdims, where, mean)
    return deliver(as_node(f.sqrt(variance), dtypes.component(dtype)), out)


def _first_extreme(kind: Reduction, x: Node, axis: int | None, keepdims: bool) -> Node:
    if axis is None or not x.shape:
        found = _first_extreme(kind, views.reshape(x, (x.size,)), axis or 0, False)
        return views.reshape(found, (1,) * x.ndim) if keepdims else found
    axis = as_axis(axis, x.ndim)
    size = x.shape[axis]
    if size > LONGEST_SEARCHED_TWICE and x.size and math.prod(x.shape[axis:]) == size:
        found = _first_extreme_by_blocks(kind, views.reshape(x, (x.size // size, size)))
        return views.reshape(found, x.shape[:axis] + (1,) * keepdims + x.shape[axis + 1 :])
    wins = elementwise.equal(x, reduced(kind, x, axis, True))
    if x.dtype in INEXACT:
        wins = elementwise.add(wins, arithmetic.not_equal(x, x))
    dtype = INT32 if size < 2**31 else INT64
    places = views.reshape(cast(Iota(size)(), dtype), (size,) + (1,) * (x.ndim - axis - 1))
    candidates = elementwise.where(wins, places, literal(size, dtype))
    return cast(reduced(MIN, candidates, axis, keepdims), INT64)


def _first_extreme_by_blocks(kind: Reduction, rows: Node) -> Node:
    """Find the best block of each row, and search only that and the rest after the last block."""
    count, size = rows.shape
    end = size - size % SEARCHED_BLOCK
    blocks = Layout((count, end // SEARCHED_BLOCK, SEARCHED_BLOCK), (size, SEARCHED_BLOCK, 1))
    best = _first_extreme(kind, reduced(kind, views.view(rows, blocks), 2), 1, False)
    start = Term(best) * SEARCHED_BLOCK
    block = Gather(contiguous((SEARCHED_BLOCK,)))(rows, (start + Term(Iota(count)()) * size).node)
    candidates = views.concatenate([block, views.slice_axis(rows, 1, slice(end, None))], 1)
    at = Term(_first_extreme(kind, candidates, 1, False))
    return (at + arithmetic.less.of(at, SEARCHED_BLOCK).choose(start, end - SEARCHED_BLOCK)).node


@memoised
def argmax(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the position of the first largest element, or of the first NaN."""
    return deliver(_first_extreme(MAX, as_node(a), axis, keepdims), out)


@memoised
def argmin(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the position of the first smallest element, or of the first NaN."""
    return deliver(_first_extreme(MIN, as_node(a), axis, keepdims), out)


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Return running sums along an axis, or along the flattened elements."""
    return accumulated(SUM, a, axis, dtype, out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Return running products along an axis, or along the flattened elements."""
    return accumulated(PRODUCT, a, axis, dtype, out)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Return running sums along an axis, starting with 0 if `include_initial`."""
    return accumulated(SUM, x, only_axis(as_node(x), axis), dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Return running products along an axis, starting with 1 if `include_initial`."""
    return accumulated(PRODUCT, x, only_axis(as_node(x), axis), dtype, out, include_initial)


def ptp(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    """Return the range of the values along axes."""
    return f.subtract(max(a, axis, out, keepdims), min(a, axis, None, keepdims), out)


amax, amin = max, min
