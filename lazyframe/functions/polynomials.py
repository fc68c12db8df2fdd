"""Polynomials, as vectors of coefficients from the highest power down."""

from typing import Any

import lazyframe as lf
from lazyframe.tensor.operands import ArrayLike, as_tensor
from lazyframe.tensor.tensor import Tensor

__all__ = ["polyadd", "polyder", "polyfit", "polyint", "polysub", "polyval"]


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """Evaluate a polynomial by Horner's rule."""
    at = as_tensor(x)
    value = lf.zeros_like(at)
    for coefficient in as_tensor(p):
        value = value * at + coefficient
    return value


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Tensor]:
    both = lf.atleast_1d(a1, a2)
    return [lf.pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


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
        result = result[:-1] * lf.arange(len(result) - 1, 0, -1)
    return result


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Tensor:
    """Return the integral of order `m`, with the constants `k`."""
    result, constants = as_tensor(p), lf.atleast_1d(0.0 if k is None else k)
    if m < 0 or 1 != len(constants) < m:
        raise ValueError(f"an integral of order {m} needs one constant, or one for each order")
    for i in range(m):
        result = lf.append(result / lf.arange(len(result), 0, -1), constants[i % len(constants)])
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
    powers = lf.vander(at, deg + 1)
    if w is not None:
        powers, heights = (powers.T * w).T, (heights.T * w).T
    rcond = len(at) * lf.finfo(at).eps if rcond is None else rcond
    scale = lf.linalg.norm(
        powers, axis=0
    )  # columns of one length make the problem better conditioned
    powers = powers / scale
    solution, residuals, rank, singular = lf.linalg.lstsq(powers, heights, rcond)
    coefficients = (solution.T / scale).T
    if full:
        return coefficients, residuals, rank, singular, rcond
    if not cov:
        return coefficients
    spread = lf.linalg.inv(powers.T @ powers) / (scale[:, None] * scale)
    spread = spread if heights.ndim == 1 else spread[..., None]
    return coefficients, spread if cov == "unscaled" else spread * residuals / (len(at) - deg - 1)
