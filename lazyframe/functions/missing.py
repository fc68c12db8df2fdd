"""Reductions that ignore NaN. With nothing left they give NaN, and warn of nothing."""

from __future__ import annotations

import math
from typing import Any

from lazyframe.dtypes import INEXACT
from lazyframe.functions import reductions
from lazyframe.functions.choosing import where as choose
from lazyframe.functions.folding import require
from lazyframe.functions.logic import isnan, logical_and
from lazyframe.functions.transcendental import sqrt
from lazyframe.tensor.operands import ArrayLike, as_tensor, deliver
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _filled(a: ArrayLike, value: float) -> Tensor:
    x = as_tensor(a)
    return choose(isnan(x), value, x) if x.dtype in INEXACT else x


def _counted(a: ArrayLike, where: ArrayLike) -> Tensor:
    return logical_and(~isnan(a), where)


def _extreme(
    reduce: Any,
    worst: float,
    a: ArrayLike,
    axis: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Tensor:
    result = reduce(_filled(a, worst), axis, None, keepdims, initial, where)
    if result.dtype in INEXACT and initial is None:
        result = choose(isnan(a).all(axis, keepdims=keepdims), math.nan, result)
    return deliver(read(result), out)


def _require_numbers(a: ArrayLike, axis: int | None) -> None:
    require(~isnan(a).all(axis), ValueError("a slice holds nothing but NaN"))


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
    return reductions.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Return running sums, with 0 for NaN."""
    return reductions.cumsum(_filled(a, 0), axis, dtype, out)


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
    return reductions.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Return running products, with 1 for NaN."""
    return reductions.cumprod(_filled(a, 1), axis, dtype, out)


def nanmax(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return the largest number along axes."""
    return _extreme(reductions.max, -math.inf, a, axis, out, keepdims, initial, where)


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the position of the first largest number."""
    _require_numbers(a, axis)
    return reductions.argmax(_filled(a, -math.inf), axis, out, keepdims=keepdims)


def nanmin(
    a: ArrayLike,
    axis: Any = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return the smallest number along axes."""
    return _extreme(reductions.min, math.inf, a, axis, out, keepdims, initial, where)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the position of the first smallest number."""
    _require_numbers(a, axis)
    return reductions.argmin(_filled(a, math.inf), axis, out, keepdims=keepdims)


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
    return reductions.mean(a, axis, dtype, out, keepdims, where=_counted(a, where))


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
    result = reductions.var(
        _filled(a, 0), axis, dtype, None, ddof, keepdims, where=counted, mean=mean
    )
    return deliver(read(choose(counted.sum(axis, keepdims=keepdims) > ddof, result, math.nan)), out)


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
    return sqrt(
        nanvar(a, axis, dtype, None, ddof or correction, keepdims, where=where, mean=mean), out
    )
