"""The error function, the normal distribution and their inverses."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT32, FLOAT64
from lazyframe.kernel.expr import Expr, fma, routine, select
from lazyframe.kernel.math.coefficients import ERF, ERFCX, ERFINV, ERFINV_FAR, ERFINV_TAIL
from lazyframe.kernel.math.double_word import exact_product
from lazyframe.kernel.math.exponential import exp, exp_parts, expm1, scale
from lazyframe.kernel.math.formats import at_most, copysign, is_inf, polynomial, sqrt
from lazyframe.kernel.math.logarithm import log

_SATURATED = {FLOAT32: 4, FLOAT64: 6}


@routine
def erf(x: Expr) -> Expr:
    """The complement's logarithm is nearly a parabola, so one polynomial does for every size."""
    size = at_most(abs(x), _SATURATED[x.dtype])
    return copysign(expm1(-fma(size, polynomial(size, ERF[x.dtype]), size)), x)


@routine
def erfcx(x: Expr) -> Expr:
    """Return `exp(x**2) * erfc(x)` for `x >= 0`."""
    size = at_most(x, 1e30)
    return polynomial((size - 4) / (size + 4), ERFCX[x.dtype]) / (x + 0.5)


def _complement(x: Expr, rate: float, weight: float) -> Expr:
    """Return `weight * erfc(x * sqrt(rate))`. The exponent is exact, as errors in it grow."""
    size = at_most(abs(x), 40)
    high, low = exact_product(size * -rate, size)
    near_one, k = exp_parts(high)
    tail = scale(fma(near_one, low, near_one) * erfcx(size * math.sqrt(rate)) * weight, k)
    return select(x < 0, 2 * weight - tail, select(x.eq(0), weight, tail))


@routine
def erfc(x: Expr) -> Expr:
    return _complement(x, 1, 1)


@routine
def ndtr(x: Expr) -> Expr:
    return _complement(-x, 0.5, 0.5)


def _inverse(x: Expr, rest: Expr, *, reaches_far: bool) -> Expr:
    """Return `erfinv(x)`, given an accurate `1 - x**2`."""
    w = -log(rest)
    middle = polynomial(w - 3, ERFINV[x.dtype])
    tail = polynomial(log(w) - 3, ERFINV_TAIL[x.dtype])
    if reaches_far:
        tail = select(w < 37, tail, polynomial(log(w) - 5, ERFINV_FAR[x.dtype]))
    return x * select(w < 6, middle, select(is_inf(w), w, sqrt(w) * tail))


@routine
def erfinv(x: Expr) -> Expr:
    return _inverse(x, (1 - x) * (1 + x), reaches_far=False)


@routine
def ndtri(p: Expr) -> Expr:
    return _inverse(fma(p, 2, -1), p * 4 * (1 - p), reaches_far=True) * math.sqrt(2)


@routine
def expit(x: Expr) -> Expr:
    small = exp(-abs(x))
    return select(x < 0, small, 1) / (1 + small)
