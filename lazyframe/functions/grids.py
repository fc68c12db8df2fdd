"""Matrices and grids that follow from the positions of their elements."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe import functions as f
from lazyframe.dtypes import BOOL, INT64, as_dtype, promote
from lazyframe.errors import ShapeError
from lazyframe.functions.creation import iota
from lazyframe.functions.folding import require_choice
from lazyframe.shapes import as_shape
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, promoted
from lazyframe.tensor.placing import created
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "c_", "diag", "diag_indices_from", "diagflat", "eye", "fromfunction", "identity", "indices",
    "ix_", "meshgrid", "mgrid", "ogrid", "r_", "tri", "tril", "tril_indices_from", "triu",
    "triu_indices_from", "vander",
]  # fmt: skip


def _diagonal_numbers(rows: int, columns: int | None) -> Tensor:
    return iota(rows if columns is None else columns) - iota(rows)[:, None]


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: object = None,
) -> Tensor:
    """Return a matrix with ones on diagonal `k`."""
    ones = as_node(_diagonal_numbers(N, M) == operator.index(k), as_dtype(dtype))
    return wrap(created(ones, device))


def identity(n: int, dtype: Any = None) -> Tensor:
    """Return the identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Tensor:
    """Return a matrix with ones on and below diagonal `k`."""
    return (_diagonal_numbers(N, M) <= k).astype(dtype)


def tril(m: ArrayLike, k: int = 0) -> Tensor:
    """Return matrices with zeros above diagonal `k`."""
    x = as_tensor(m)
    return f.where(tri(*x.shape[-2:], k=k, dtype=BOOL), x, False)  # type: ignore[misc]


def triu(m: ArrayLike, k: int = 0) -> Tensor:
    """Return matrices with zeros below diagonal `k`."""
    x = as_tensor(m)
    return f.where(tri(*x.shape[-2:], k=k - 1, dtype=BOOL), False, x)  # type: ignore[misc]


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Tensor, ...]:
    """Return the positions on and below diagonal `k` of a matrix."""
    return f.nonzero(tril(f.ones(as_tensor(arr).shape, BOOL), k))


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Tensor, ...]:
    """Return the positions on and above diagonal `k` of a matrix."""
    return f.nonzero(triu(f.ones(as_tensor(arr).shape, BOOL), k))


def diag_indices_from(arr: ArrayLike) -> tuple[Tensor, ...]:
    """Return the positions of the main diagonal."""
    shape = as_tensor(arr).shape
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ShapeError(f"a tensor of shape {shape} has no main diagonal")
    return tuple(map(iota, shape))


def diag(v: ArrayLike, k: int = 0) -> Tensor:
    """Return diagonal `k` of a matrix, or the matrix that has a vector there."""
    x = as_tensor(v)
    if x.ndim not in (1, 2):
        raise ShapeError(f"diag takes a vector or a matrix, not the shape {x.shape}")
    return f.diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    """Return the matrix that has the elements of `v` on diagonal `k`."""
    x = f.ravel(v)
    matrix = f.zeros((x.size + abs(k),) * 2, x.dtype)
    f.diagonal(matrix, k)[...] = x
    return matrix


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """Return the matrix whose columns are the powers of a vector."""
    x = as_tensor(x)
    (rows,) = x.shape
    factors = f.where(iota(rows if N is None else N) == 0, True, x[:, None])
    powers = factors.cumprod(1, promote((x.dtype, INT64)))
    return powers if increasing else powers[:, ::-1]


def _crossed(vectors: list[Tensor]) -> tuple[Tensor, ...]:
    """Return each vector along an axis of its own."""
    axes = range(len(vectors))
    return tuple(x.reshape([x.size if i == j else 1 for j in axes]) for i, x in enumerate(vectors))


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """Return the coordinates of the grid that vectors span."""
    require_choice(indexing, ["xy", "ij"], "indexing")
    grids = _crossed([f.ravel(x) for x in xi])
    if indexing == "xy" and len(grids) > 1:
        grids = tuple(x.swapaxes(0, 1) for x in grids)
    grids = grids if sparse else f.broadcast_arrays(*grids)
    return tuple(x.copy() for x in grids) if copy else grids


def ix_(*args: ArrayLike) -> tuple[Tensor, ...]:
    """Return the index that picks every combination of the vectors' positions."""
    vectors = [x if x.size else x.astype(INT64) for x in map(as_tensor, args)]
    if any(x.ndim != 1 for x in vectors):
        raise ShapeError("ix_ takes vectors")
    return _crossed([f.nonzero(x)[0] if x.dtype is BOOL else x for x in vectors])


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """Return the position of each element of a shape, along each axis."""
    grids = _crossed([iota(n).astype(dtype) for n in as_shape(dimensions)])
    return grids if sparse else f.stack(f.broadcast_arrays(*grids)) if grids else f.zeros(0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    """Call a function on the coordinates of a shape."""
    return function(*(x.copy() for x in f.broadcast_arrays(*indices(shape, dtype, True))), **kwargs)


def _range(part: slice) -> Tensor:
    """Return the numbers of a slice. An imaginary step is their count, and includes the end."""
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if np.iscomplexobj(step):
        points: Tensor = f.linspace(start, part.stop, int(abs(step)))
        return points
    return f.arange(start, part.stop, step)


class _Grid:
    """Indexed with slices, it gives the coordinates of the grid that they span."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _range(key)
        grids = _crossed([wrap(x) for x in promoted(*map(_range, key))])
        return grids if self.sparse else f.stack(f.broadcast_arrays(*grids))


class _Joiner:
    """Indexed with arrays, numbers and slices, it joins them.

    A first item such as "0,2,1" gives the axis, the least rank, and where short arrays' axes go.
    """

    def __init__(self, *settings: int) -> None:
        self.settings = settings

    def __getitem__(self, key: Any) -> Tensor:
        items, settings = key if isinstance(key, tuple) else (key,), self.settings
        if isinstance(items[0], str):
            given = tuple(map(int, items[0].split(",")))
            items, settings = items[1:], given + settings[len(given) :]
        axis, rank, place = settings
        parts = []
        for node in promoted(*(_range(x) if isinstance(x, slice) else x for x in items)):
            x, own = f.array(node, ndmin=rank), range(max(node.ndim, 1))
            start = place if place >= 0 else place + x.ndim - len(own) + 1
            sources = [x.ndim - len(own) + i for i in own]
            parts.append(
                f.moveaxis(x, sources, [start + i for i in own]) if node.ndim < rank else x
            )
        return f.concatenate(parts, axis)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
