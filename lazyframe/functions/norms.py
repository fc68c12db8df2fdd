"""The part of `linalg` that measures vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from lazyframe.dtypes import FLOAT64, INEXACT, component, widened
from lazyframe.errors import ShapeError
from lazyframe.functions.choosing import where
from lazyframe.functions.decompositions import rank_tolerance, svdvals
from lazyframe.functions.folding import kept_shape
from lazyframe.functions.logic import isnan
from lazyframe.functions.reductions import squared_magnitude
from lazyframe.functions.shaping import moveaxis
from lazyframe.functions.transcendental import sqrt
from lazyframe.primitives.elementwise import Term
from lazyframe.primitives.matrices import inverse
from lazyframe.shapes import as_axes
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor


def _inexact(a: ArrayLike) -> Tensor:
    x = as_tensor(a)
    return x if x.dtype in INEXACT else x.astype(FLOAT64)


def vector_norm(
    x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Tensor:
    """Return the norm of order `ord` along axes, by default all."""
    given = _inexact(x)
    x = given.astype(widened(given.dtype))
    if isinstance(ord, str):
        raise ValueError(f"vectors have no norm {ord!r}")
    if ord in (2, None):
        norms = sqrt(squared_magnitude(x).sum(axis, keepdims=keepdims))
    elif ord == math.inf:
        norms = abs(x).max(axis, keepdims=keepdims, initial=None if x.size else 0)
    elif ord == -math.inf:
        norms = abs(x).min(axis, keepdims=keepdims)
    elif ord in (0, 1):
        norms = (abs(x) if ord else x != 0).sum(axis, keepdims=keepdims)
    else:
        norms = (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)
    return wrap(as_node(norms, component(given.dtype)))


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """Return the norm of each matrix of a stack."""
    if ord in ("fro", "f", None):
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        sizes = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = abs(_inexact(x)).sum(-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(f"matrices have no norm {ord!r}")
    norms = vector_norm(sizes, axis=-1, ord=1 if ord == "nuc" else ord * math.inf)
    return norms[..., None, None] if keepdims else norms


@memoised
def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Return the norm of vectors along one axis, or of matrices along two."""
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ShapeError(f"a norm takes one axis or two, not {len(axes)}")
    norms = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return norms.reshape(kept_shape(x.shape, axes)) if keepdims else norms


def cond(x: ArrayLike, p: Any = None) -> Tensor:
    """Return the condition number in a norm, which is infinite for a singular matrix."""
    x = _inexact(x)
    if p in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(inverse(Term(read(x))).node, ord=p)
    return where(isnan(ratio) & ~isnan(x).any((-2, -1)), math.inf, ratio)


def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Tensor:
    """Count the singular values above `tol`, or above `rtol` times the largest."""
    x = as_tensor(A)
    if x.ndim < 2:
        return x.any().astype(int)
    s = svdvals(x)
    if tol is not None:
        return (s > as_tensor(tol)[..., None]).sum(-1)
    share = rank_tolerance(x) if rtol is None else as_tensor(rtol)[..., None]
    return (s > s[..., :1] * share).sum(-1)
