"""Powers and roots."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT32, FLOAT64, FLOATING, SIGNED
from lazyframe.kernel.expr import Const, Expr, apply, fma, routine, select
from lazyframe.kernel.math.coefficients import CBRT, COARSE_EXP2, COARSE_LOG2
from lazyframe.kernel.math.double_word import Pair, exact_product
from lazyframe.kernel.math.exponential import exp_of_pair, scale
from lazyframe.kernel.math.formats import (
    FORMATS,
    at_least,
    at_most,
    copysign,
    is_finite,
    is_inf,
    polynomial,
    rint,
    signbit,
    sqrt,
)
from lazyframe.kernel.math.logarithm import log_as_pair


def power(x: Expr, y: Expr) -> Expr:
    if x.dtype in FLOATING:
        return _float_power(x, y)
    if not isinstance(y, Const) or y.value < 0:
        return _integer_power(x, y)
    result = x.like(1)
    for digit in f"{y.value:b}":
        result = result * result * x if digit == "1" else result * result
    return result


@routine
def _integer_power(x: Expr, y: Expr) -> Expr:
    """A negative power, which NumPy refuses, is rounded towards zero."""
    width = 8 * x.dtype.itemsize
    # Once a square is 1 modulo 2 ** (width / 2), its further powers are linear in the exponent.
    steps = width // 2 - 1
    result, square = x.like(1), x
    for bit in range(steps):
        result = select((y & (1 << bit)).ne(0), result * square, result)
        square = square * square
    rest = y >> steps
    result = select((x & 1).eq(0) & rest.ne(0), 0, result * (rest * (square - 1) + 1))
    return select((y < 0) & x.ne(1) & x.ne(-1), 0, result) if x.dtype in SIGNED else result


def _single_power(x: Expr, y: Expr) -> Expr:
    """Float64 holds the extra bits that the logarithm needs, and short polynomials supply them."""
    mantissa = apply("mantissa", x).to(FLOAT64)
    s = (mantissa - 1) / (mantissa + 1)
    logarithm = fma(s, polynomial(s * s, COARSE_LOG2[FLOAT64]), apply("exponent", x).to(FLOAT64))
    t = at_most(at_least(logarithm * y.to(FLOAT64), -200), 200)
    return scale(polynomial(t - rint(t), COARSE_EXP2[FLOAT64]), rint(t)).to(FLOAT32)


@routine
def _float_power(x: Expr, y: Expr) -> Expr:
    if x.dtype == FLOAT32:
        size = _single_power(abs(x), y)
    else:
        logarithm = log_as_pair(abs(x))
        high, low = exact_product(y, logarithm.high)
        size = exp_of_pair(Pair(high, fma(y, logarithm.low, low)))
    size = select(y.eq(0) | x.eq(1) | (x.eq(-1) & is_inf(y)), 1, size)
    is_whole = rint(y).eq(y)
    is_odd = is_whole & rint(y * 0.5).ne(y * 0.5)
    signed = select(is_odd & signbit(x), -size, size)
    return select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, signed)


@routine
def cbrt(x: Expr) -> Expr:
    e = apply("exponent", abs(x))
    k = rint(e * (1 / 3))
    cube = scale(apply("mantissa", abs(x)), fma(k, -3, e))
    root = polynomial(cube, CBRT[x.dtype])
    guess = root * root * root
    root = root * (fma(cube, 2, guess) / fma(guess, 2, cube))  # Halley's step, and then Newton's
    square = exact_product(root, root)
    excess = fma(square.low, root, fma(square.high, root, -cube))
    root = root - excess / (3 * square.high)
    return select(is_finite(e), copysign(scale(root, k), x), x)


@routine
def hypot(a: Expr, b: Expr) -> Expr:
    """Far from 1, both are scaled by a power of two so that the squares stay in range."""
    bias = FORMATS[a.dtype].bias
    edge, step = 2.0 ** (bias // 3), 2.0 ** (bias * 3 // 4)
    larger = apply("max", abs(a), abs(b))
    down = select(larger > edge, 1 / step, select(larger < 1 / edge, step, a.like(1)))
    up = select(larger > edge, step, select(larger < 1 / edge, 1 / step, a.like(1)))
    x, y = larger * down, apply("min", abs(b), abs(a)) * down
    return select(is_inf(a) | is_inf(b), math.inf, sqrt(fma(x, x, y * y)) * up)
