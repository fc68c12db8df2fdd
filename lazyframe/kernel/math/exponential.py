"""Exponentials and the hyperbolic functions. Each writes its argument as `k * log(2) + r`."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT32, FLOAT64
from lazyframe.kernel.expr import Expr, apply, fma, routine, select
from lazyframe.kernel.math.coefficients import COTH, EXP
from lazyframe.kernel.math.double_word import Pair, ordered_sum
from lazyframe.kernel.math.formats import (
    FORMATS,
    at_least,
    at_most,
    bits,
    copysign,
    pieces,
    polynomial,
    rint,
)

LOG_2 = "0.693147180559945309417232121458176568075500134360255254120680"
# Far past overflow and underflow, yet within the reach of `scale`.
LIMIT = {FLOAT32: 170.0, FLOAT64: 1400.0}


def scale(x: Expr, power: Expr) -> Expr:
    return apply("scale", x, power)


def _bounded(x: Expr) -> Expr:
    return at_most(at_least(x, -LIMIT[x.dtype]), LIMIT[x.dtype])


def _nearest_power(x: Expr) -> Expr:
    shifter = FORMATS[x.dtype].shifter
    return fma(x, 1 / math.log(2), shifter) - shifter


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    k = _nearest_power(x)
    high, low = pieces(LOG_2, x.dtype, 2)
    return k, fma(k, -low, fma(k, -high, x))


def _near_zero(r: Expr) -> Expr:
    return polynomial(r, (1, 1, *EXP[r.dtype]))


def exp_parts(x: Expr) -> tuple[Expr, Expr]:
    """Return a factor near 1 and a power of two whose product is `exp(x)`, even out of range."""
    k, r = _reduce(_bounded(x))
    return _near_zero(r), k


@routine
def exp(x: Expr) -> Expr:
    return scale(*exp_parts(x))


@routine
def exp2(x: Expr) -> Expr:
    x = _bounded(x)
    return scale(_near_zero((x - rint(x)) * math.log(2)), rint(x))


def exp_of_pair(x: Pair) -> Expr:
    """Return the exponential of a double word, with little more error than its last rounding."""
    bounded = _bounded(x.high)
    k = _nearest_power(bounded)
    high, low = pieces(LOG_2, k.dtype, 2)
    r = ordered_sum(fma(k, -high, bounded), fma(k, -low, select(bounded.eq(x.high), x.low, 0)))
    head, lost = ordered_sum(k.like(1), r.high)
    tail = fma(r.high * r.high, polynomial(r.high, EXP[k.dtype]), fma(r.low, head, lost))
    return scale(head + tail, k)


@routine
def expm1(x: Expr) -> Expr:
    k, r = _reduce(at_most(at_least(x, -40), LIMIT[x.dtype]))
    head = (1 - scale(x.like(1), -k)) + r
    return copysign(scale(fma(r * r, polynomial(r, EXP[x.dtype]), head), k), x)


def hyperbolic_parts(x: Expr, sign: int) -> tuple[Expr, Expr]:
    """Return `(exp(|x|) + sign * exp(-|x|)) / 2` in two parts, as `exp_parts` does."""
    k, r = _reduce(at_most(abs(x), LIMIT[x.dtype]))
    square, ratio = r * r, scale(x.like(sign), at_most(k, 30) * -2)
    even = (1 + ratio) * polynomial(square, EXP[x.dtype][::2])
    both = fma((1 - ratio) * r, polynomial(square, EXP[x.dtype][1::2]), even)
    return fma(square, both, fma(1 - ratio, r, 1 + ratio)), k - 1


@routine
def sinh(x: Expr) -> Expr:
    return copysign(scale(*hyperbolic_parts(x, -1)), x)


@routine
def cosh(x: Expr) -> Expr:
    return scale(*hyperbolic_parts(x, 1))


@routine
def tanh(x: Expr) -> Expr:
    """With `c = r * coth(r)`, `exp(2 * r)` is `(c + r) / (c - r)`: one division does for both."""
    form = FORMATS[x.dtype]
    size = at_most(abs(x), 20)
    shifter = form.shifter + form.bias - 1  # the low bits become the exponent of 2 ** (k - 1)
    shifted = fma(size, 2 / math.log(2), shifter)
    r = fma(shifted - shifter, -math.log(2) / 2, size)
    h = (bits(shifted) << form.fraction).bitcast(x.dtype) - 0.5
    if x.dtype == FLOAT32:
        c = polynomial(r * r, (1, *COTH[x.dtype]))
        return copysign(fma(h, c + r, r) / fma(h, c + r, c), x)
    # In float64 log(2) rounds less kindly, and that form passes 3 ulp. Here errors partly cancel.
    p = polynomial(r * r, COTH[x.dtype])
    top = h + fma(h, fma(r * r, p, r), r)
    return copysign(top / (top + (1 + fma(r * r, p, -r))), x)
