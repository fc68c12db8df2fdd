"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from lazyframe.errors import ShapeError
from lazyframe.functions.ufuncs import ufunc
from lazyframe.primitives import products, views
from lazyframe.tensor.operands import ArrayLike, promoted
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = ["matmul"]


@ufunc
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Multiply stacks of matrices. A vector is a row on the left, and a column on the right."""
    a, b = promoted(x1, x2)
    if not a.shape or not b.shape:
        raise ShapeError("matmul does not take 0-d operands", remedy="Multiply with *.")
    if a.ndim > 1 and b.ndim > 1:
        return wrap(products.matmul(a, b))
    left = a if a.ndim > 1 else views.reshape(a, (1, a.size))
    right = b if b.ndim > 1 else views.reshape(b, (b.size, 1))
    result = products.matmul(left, right)
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return wrap(views.reshape(result, result.shape[:-2] + a.shape[-2:-1] + columns))
