"""Polynomials, as vectors of coefficients from the highest power down."""

from __future__ import annotations

from typing import Any

from lazyframe.functions.creation import arange, zeros_like
from lazyframe.functions.data_types import finfo
from lazyframe.functions.decompositions import inv, lstsq
from lazyframe.functions.grids import vander
from lazyframe.functions.joining import append
from lazyframe.functions.norms import norm
from lazyframe.functions.padding import pad
from lazyframe.functions.shaping import atleast_1d
from lazyframe.tensor.operands import ArrayLike, as_tensor
from lazyframe.tensor.tensor import Tensor

__all__ = ["polyadd", "polyder", "polyfit", "polyint", "polysub", "polyval"]


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """Evaluate a polynomial by Horner's rule."""
    at = as_tensor(x)
    value = zeros_like(at)
    for coefficient in as_tensor(p):
        value = value * at + coefficient
    return value


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Tensor]:
    both = atleast_1d(a1, a2)
    return [pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """Return the sum of two polynomials."""
    a, b = _aligned(a1, a2)
    return a + b


def polysub(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """Return the difference of two polynomials."""
    a, b = _aligned(a1, a2)
    return a - b


def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    """Return the derivative of order `m`."""
    if m < 0:
        raise ValueError(f"there is no derivative of order {m}")
    result = as_tensor(p)
    for _ in range(m):
        result = result[:-1] * arange(len(result) - 1, 0, -1)
    return result


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Tensor:
    """Return the integral of order `m`, with the constants `k`."""
    result, constants = as_tensor(p), atleast_1d(0.0 if k is None else k)
    if m < 0 or 1 != len(constants) < m:
        raise ValueError(f"an integral of order {m} needs one constant, or one for each order")
    for i in range(m):
        result = append(result / arange(len(result), 0, -1), constants[i % len(constants)])
    return result


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: ArrayLike = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    """Fit a polynomial by least squares."""
    at, heights = as_tensor(x) + 0.0, as_tensor(y) + 0.0
    powers = vander(at, deg + 1)
    if w is not None:
        powers, heights = (powers.T * w).T, (heights.T * w).T
    rcond = len(at) * finfo(at).eps if rcond is None else rcond
    scale = norm(powers, axis=0)  # columns of one length make the problem better conditioned
    powers = powers / scale
    solution, residuals, rank, singular = lstsq(powers, heights, rcond)
    coefficients = (solution.T / scale).T
    if full:
        return coefficients, residuals, rank, singular, rcond
    if not cov:
        return coefficients
    spread = inv(powers.T @ powers) / (scale[:, None] * scale)
    spread = spread if heights.ndim == 1 else spread[..., None]
    return coefficients, spread if cov == "unscaled" else spread * residuals / (len(at) - deg - 1)
