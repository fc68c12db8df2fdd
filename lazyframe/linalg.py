"""Linear algebra on stacks of matrices. Factorisations are NumPy's LAPACK."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError

from lazyframe.errors import ShapeError
from lazyframe.functions import products, shaping
from lazyframe.functions.decompositions import (
    cho_solve,
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    expm,
    inv,
    lstsq,
    pinv,
    qr,
    slogdet,
    solve,
    solve_triangular,
    svd,
    svdvals,
)
from lazyframe.functions.grids import eye
from lazyframe.functions.norms import cond, matrix_norm, matrix_rank, norm, vector_norm
from lazyframe.functions.products import matmul, tensordot, vecdot
from lazyframe.functions.shaping import matrix_transpose
from lazyframe.tensor.operands import ArrayLike, as_tensor, deliver
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "LinAlgError", "cho_solve", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "expm", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power",
    "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet",
    "solve", "solve_triangular", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace",
    "vecdot", "vector_norm",
]  # fmt: skip


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """Return the cross products of vectors of three elements."""
    if any(as_tensor(x).shape[axis] != 3 for x in (x1, x2)):
        raise ShapeError("linalg.cross takes vectors of three elements")
    return products.cross(x1, x2, axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """Return a view of a diagonal of each matrix."""
    return shaping.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """Add up a diagonal of each matrix."""
    return products.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the outer product of two vectors."""
    if any(as_tensor(x).ndim != 1 for x in (x1, x2)):
        raise ShapeError("linalg.outer takes vectors")
    return products.outer(x1, x2)


def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """Return a whole power of square matrices, by repeated squaring."""
    x, n = as_tensor(a), operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"a tensor of shape {x.shape} holds no square matrices")
    if n == 0:
        return shaping.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape).copy()
    result = x = inv(x) if n < 0 else x.copy()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


def multi_dot(arrays: Sequence[ArrayLike], *, out: Tensor | None = None) -> Tensor:
    """Multiply a chain of matrices in the cheapest order. Its ends may be vectors."""
    chain = [as_tensor(x) for x in arrays]
    if len(chain) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    sizes = [math.prod(chain[0].shape[:-1]), *map(len, chain[1:]), math.prod(chain[-1].shape[1:])]

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """Return the cost of a part of the chain, and where to cut it."""
        costs = (
            (
                best(start, cut)[0] + best(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop],
                cut,
            )
            for cut in range(start + 1, stop)
        )
        return min(costs, default=(0, start))

    def multiplied(start: int, stop: int) -> Tensor:
        cut = best(start, stop)[1]
        return multiplied(start, cut) @ multiplied(cut, stop) if cut > start else chain[start]

    return deliver(read(multiplied(0, len(chain))), out)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """Return the `x` with `tensordot(a, x, x.ndim) == b`, after moving `axes` of `a` to its end."""
    x, y = shaping.moveaxis(a, axes or (), range(-len(axes or ()), 0)), as_tensor(b)
    return solve(x.reshape(y.size, -1), y.ravel()).reshape(x.shape[y.ndim :])


def tensorinv(a: ArrayLike, ind: int = 2) -> Tensor:
    """Return the inverse for `tensordot(..., a, ind)`."""
    x = as_tensor(a)
    return inv(x.reshape(math.prod(x.shape[:ind]), -1)).reshape(x.shape[ind:] + x.shape[:ind])
