"""Products of vectors, matrices and tensors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from lazyframe import functions as f
from lazyframe.dtypes import widened
from lazyframe.errors import ShapeError
from lazyframe.functions.ufuncs import ufunc
from lazyframe.primitives import products, views
from lazyframe.shapes import as_axes
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, deliver, promoted
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matvec", "outer", "tensordot", "trace", "vdot",
    "vecdot", "vecmat",
]  # fmt: skip


@ufunc
@memoised
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Multiply stacks of matrices. A vector is a row on the left, and a column on the right."""
    a, b = promoted(x1, x2)
    if not a.shape or not b.shape:
        raise ShapeError("matmul does not take 0-d operands", remedy="Multiply with *.")
    rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
    left = a if rows else views.reshape(a, (1, a.size))
    result = products.matmul(left, b if columns else views.reshape(b, (b.size, 1)))
    is_whole = rows and columns
    return wrap(result if is_whole else views.reshape(result, result.shape[:-2] + rows + columns))


@memoised
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Tensor:
    """Sum products over pairs of axes: two lists of them, or the last and first `axes`."""
    x, y = as_tensor(a), as_tensor(b)
    ours, theirs = axes if isinstance(axes, tuple | list) else (range(-axes, 0), range(axes))
    ours, theirs = as_axes(ours, x.ndim), as_axes(theirs, y.ndim)
    if [x.shape[i] for i in ours] != [y.shape[i] for i in theirs]:
        raise ShapeError(f"axes {ours} of {x.shape} do not match axes {theirs} of {y.shape}")
    x, y = f.moveaxis(x, ours, range(-len(ours), 0)), f.moveaxis(y, theirs, range(len(theirs)))
    rows, columns = x.shape[: x.ndim - len(ours)], y.shape[len(theirs) :]
    count = math.prod(y.shape[: len(theirs)])
    product = f.reshape(x, (math.prod(rows), count)) @ f.reshape(y, (count, math.prod(columns)))
    return wrap(views.reshape(read(product), rows + columns))


@memoised
def dot(a: ArrayLike, b: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Sum products over the last axis of `a` and the last but one of `b`."""
    x, y = as_tensor(a), as_tensor(b)
    if not x.ndim or not y.ndim:
        return f.multiply(x, y, out)
    product = x @ y if y.ndim <= 2 else tensordot(x, y, (-1, -2))
    return product if out is None else deliver(read(product), out)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Return the dot product of flattened arrays, the first of them conjugated."""
    return f.ravel(a).conj() @ f.ravel(b)


@memoised
def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Sum products over the last axes."""
    x, y = as_tensor(a), as_tensor(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@memoised
def outer(a: ArrayLike, b: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Return the product of each element of `a` with each of `b`."""
    return f.multiply(f.ravel(a)[:, None], f.ravel(b), out)


@memoised
def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Tensor | None = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
) -> Tensor:
    """Return the dot products of vectors along an axis, those of `x1` conjugated."""
    x, y = (f.moveaxis(node, axis, -1) for node in promoted(x1, x2))
    if x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"vectors of {x.shape[-1]} and {y.shape[-1]} elements do not match")
    wide = widened(x.dtype)
    sums = (x.conj().astype(wide) * y).sum(-1, wide)
    return deliver(as_node(f.expand_dims(sums, axis) if keepdims else sums, x.dtype), out)


@ufunc
def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Multiply a stack of matrices and a stack of vectors."""
    return matmul(x1, as_tensor(x2)[..., None])[..., 0]


@ufunc
def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Multiply a stack of conjugated vectors and a stack of matrices."""
    return matmul(as_tensor(x1).conj()[..., None, :], x2)[..., 0, :]


def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Return the Kronecker product: a block for each element of `a`, which scales `b`."""
    rank = max(as_tensor(a).ndim, as_tensor(b).ndim)
    x, y = f.array(a, ndmin=rank), f.array(b, ndmin=rank)
    blocks = x[(slice(None), None) * rank] * y[(None, slice(None)) * rank]
    return f.reshape(blocks, [m * n for m, n in zip(x.shape, y.shape, strict=True)])


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """Return cross products of vectors. Of two vectors in the plane, only the third element."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = list(f.moveaxis(a, axisa, 0)), list(f.moveaxis(b, axisb, 0))
    if not {len(x), len(y)} <= {2, 3}:
        raise ShapeError(f"vectors of {len(x)} and {len(y)} elements have no cross product")
    if len(x) == len(y) == 2:
        return x[0] * y[1] - x[1] * y[0]
    u: list[Any] = [*x, False]
    v: list[Any] = [*y, False]
    return f.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """Add up a diagonal of two axes."""
    return f.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def multi_dot(arrays: Sequence[ArrayLike], *, out: Tensor | None = None) -> Tensor:
    """Multiply a chain of matrices in the cheapest order. Its ends may be vectors."""
    chain = [as_tensor(x) for x in arrays]
    if len(chain) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    sizes = [math.prod(chain[0].shape[:-1]), *map(len, chain[1:]), math.prod(chain[-1].shape[1:])]

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """Return the cost of a part of the chain, and where to cut it."""
        ends = sizes[start] * sizes[stop]
        cuts = range(start + 1, stop)
        costs = ((best(start, i)[0] + best(i, stop)[0] + ends * sizes[i], i) for i in cuts)
        return min(costs, default=(0, start))

    def multiplied(start: int, stop: int) -> Tensor:
        cut = best(start, stop)[1]
        return multiplied(start, cut) @ multiplied(cut, stop) if cut > start else chain[start]

    return deliver(read(multiplied(0, len(chain))), out)
