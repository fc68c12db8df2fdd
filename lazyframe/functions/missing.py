"""Reductions that ignore NaN. With nothing left they give NaN, and warn of nothing."""

import math
from typing import Any

from lazyframe import functions as f
from lazyframe.dtypes import INEXACT
from lazyframe.functions.folding import require
from lazyframe.tensor.operands import ArrayLike, as_tensor, deliver
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _filled(a: ArrayLike, value: float) -> Tensor:
    x = as_tensor(a)
    return f.where(f.isnan(x), value, x) if x.dtype in INEXACT else x


def _counted(a: ArrayLike, where: ArrayLike) -> Tensor:
    return f.logical_and(~f.isnan(a), where)


def _unless_all_nan(extreme: Tensor, a: ArrayLike, axis: Any, initial: Any, out: Any) -> Tensor:
    if extreme.dtype in INEXACT and initial is None:
        extreme = f.where(f.isnan(a).all(axis).reshape(extreme.shape), math.nan, extreme)
    return deliver(read(extreme), out, "unsafe")


def _require_numbers(a: ArrayLike, axis: int | None) -> None:
    require(~f.isnan(a).all(axis), ValueError("a slice holds nothing but NaN"))


def nansum(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Add up along axes, with 0 for NaN."""
    return f.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Return running sums, with 0 for NaN."""
    return f.cumsum(_filled(a, 0), axis, dtype, out)


def nanprod(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Multiply along axes, with 1 for NaN."""
    return f.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Return running products, with 1 for NaN."""
    return f.cumprod(_filled(a, 1), axis, dtype, out)


def nanmax(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return the largest number along axes."""
    extreme = f.max(_filled(a, -math.inf), axis, None, keepdims, initial, where)
    return _unless_all_nan(extreme, a, axis, initial, out)


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the position of the first largest number."""
    _require_numbers(a, axis)
    return f.argmax(_filled(a, -math.inf), axis, out, keepdims=keepdims)


def nanmin(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return the smallest number along axes."""
    extreme = f.min(_filled(a, math.inf), axis, None, keepdims, initial, where)
    return _unless_all_nan(extreme, a, axis, initial, out)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the position of the first smallest number."""
    _require_numbers(a, axis)
    return f.argmin(_filled(a, math.inf), axis, out, keepdims=keepdims)


def nanmean(
    a: ArrayLike,
    axis: Any = None,
    dtype: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Return the mean of the numbers along axes."""
    return f.mean(a, axis, dtype, out, keepdims, where=_counted(a, where))


def nanvar(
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
    """Return the variance of the numbers along axes."""
    counted, ddof = _counted(a, where), ddof or correction
    result = f.var(_filled(a, 0), axis, dtype, None, ddof, keepdims, where=counted, mean=mean)
    if as_tensor(a).dtype in INEXACT:
        result = f.where(counted.sum(axis, keepdims=keepdims) > ddof, result, math.nan)
    return deliver(read(result), out, "unsafe")


def nanstd(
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
    """Return the square root of `nanvar`."""
    variance = nanvar(a, axis, dtype, None, ddof or correction, keepdims, where=where, mean=mean)
    return f.sqrt(variance, out)
