"""Logarithms and the inverse hyperbolic functions. Each writes its argument as `2**e * (1 + f)`."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT32
from lazyframe.kernel.expr import Expr, Operand, apply, fma, routine, select
from lazyframe.kernel.math.coefficients import ATANH, FINE_ATANH, LOG
from lazyframe.kernel.math.double_word import Pair, exact_product, ordered_sum
from lazyframe.kernel.math.exact import maximum
from lazyframe.kernel.math.exponential import LOG_2, exp, scale
from lazyframe.kernel.math.formats import at_least, copysign, is_finite, pieces, polynomial, sqrt

_LOG10_2 = "0.301029995663981195213738894724493026768189881462"
_LOG10_E = "0.434294481903251827651128918916605082294397005804"
_HUGE = 2.0**30  # from here on, 1 is lost beside a square


def _near_one(f: Expr, head: Operand) -> Expr:
    """Return `log(1 + f) - f + head`."""
    if f.dtype == FLOAT32:
        return fma(f * f, polynomial(f, LOG[f.dtype]), head)
    s = f / (2 + f)  # the logarithm is 2 * atanh(s), and 2 * s is f - s * f
    return fma(s, fma(s * s, polynomial(s * s, [2 * c for c in ATANH[f.dtype]]), -f), head)


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """Zeros, infinities and negative numbers show in `e`, so nothing needs to test for them."""
    return apply("exponent", x), apply("mantissa", x) - 1


@routine
def log(x: Expr) -> Expr:
    e, f = _reduce(x)
    return fma(e, math.log(2), _near_one(f, f))


@routine
def log2(x: Expr) -> Expr:
    e, f = _reduce(x)
    return fma(f, 1 / math.log(2), _near_one(f, 0) * (1 / math.log(2))) + e


@routine
def log10(x: Expr) -> Expr:
    """The constants are split so that powers of ten come out whole."""
    e, f = _reduce(x)
    two, one = pieces(_LOG10_2, x.dtype, 2), pieces(_LOG10_E, x.dtype, 2)
    small = fma(e, two[1], fma(f, one[1], _near_one(f, 0) * one[0]))
    return fma(e, two[0], fma(f, one[0], small))


def log_as_pair(x: Expr) -> Pair:
    """Return the logarithm of a float64 to about 64 bits."""
    e, f = _reduce(x)
    inverse = 1 / (2 + f)
    s = f * inverse
    square = exact_product(s, s)
    s_low = fma(-s, f, fma(s, -2, f)) * inverse * polynomial(square.high, (1, 1, 1))
    third = pieces("1/3", x.dtype, 2)
    series = ordered_sum(
        s.like(third[0]), square.high * polynomial(square.high, FINE_ATANH[x.dtype])
    )
    cube = exact_product(square.high, s)
    tail = Pair(cube.high, fma(square.low, s, cube.low)).times(
        Pair(series.high, series.low + third[1])
    )
    high, low = pieces(LOG_2, x.dtype, 2, spare_bits=11)
    half = Pair(e * (high / 2), e * (low / 2)).plus(Pair(s, s_low).plus(tail))
    return Pair(select(is_finite(e), half.high * 2, e), half.low * 2)


def _log1p(x: Expr, is_doubled: Expr | None = None) -> Expr:
    """Return `log(1 + x)`, plus `log(2)` where `is_doubled`. `f` keeps the low bits of `x`."""
    e = apply("exponent", 1 + x)
    shrink = scale(x.like(1), -e)
    f = apply("max", fma(x, shrink, shrink - 1), -0.5)  # drops the NaN that an infinite `e` makes
    return fma(
        e if is_doubled is None else select(is_doubled, e + 1, e), math.log(2), _near_one(f, f)
    )


@routine
def log1p(x: Expr) -> Expr:
    return copysign(_log1p(x), x)


@routine
def logaddexp(a: Expr, b: Expr) -> Expr:
    return maximum(a, b) + _log1p(exp(select(a.eq(b), 0, -abs(a - b))))


@routine
def asinh(x: Expr) -> Expr:
    size = abs(x)
    usual = fma(size, size / (1 + sqrt(fma(x, x, 1))), size)
    return copysign(_log1p(select(size > _HUGE, size - 1, usual), size > _HUGE), x)


@routine
def acosh(x: Expr) -> Expr:
    excess = at_least(x, 0) - 1
    usual = excess + sqrt(fma(excess, excess, excess + excess))
    return _log1p(select(x > _HUGE, excess, usual), x > _HUGE)


@routine
def atanh(x: Expr) -> Expr:
    twice = abs(x) * 2
    ratio = twice / (1 - abs(x))
    return copysign(_log1p(select(twice < 0.5, fma(ratio, abs(x), twice), ratio)) * 0.5, x)
