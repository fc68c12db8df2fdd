"""Complex numbers as pairs of expressions."""

from __future__ import annotations

import math
from typing import NamedTuple

from lazyframe.kernel.expr import Expr, select
from lazyframe.kernel.math.formats import copysign, is_inf, is_nan
from lazyframe.kernel.math.powers import hypot


class Complex(NamedTuple):
    real: Expr
    imag: Expr


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Complex, b: Complex) -> Complex:
    """Divide by Smith's method, which scales by the larger part so that no square overflows."""
    wide = abs(b.real) >= abs(b.imag)
    large, small = select(wide, b.real, b.imag), select(wide, b.imag, b.real)
    first, second = select(wide, a.real, a.imag), select(wide, a.imag, a.real)
    ratio = select(large.eq(0) & small.eq(0), 0, small / large)
    scale = 1 / select(large.eq(0), 0, large + small * ratio)
    imag = select(wide, second - first * ratio, first * ratio - second)
    return Complex((first + second * ratio) * scale, imag * scale)


def choose(condition: Expr, chosen: Complex, other: Complex) -> Complex:
    return Complex(*(select(condition, a, b) for a, b in zip(chosen, other, strict=True)))


def has_nan(z: Complex) -> Expr:
    return is_nan(z.real) | is_nan(z.imag)


def less(a: Complex, b: Complex) -> Expr:
    """Order by the real parts and then by the imaginary ones, as NumPy does."""
    by_real = (a.real < b.real) & ~has_nan(a) & ~has_nan(b)
    return by_real | (a.real.eq(b.real) & (a.imag < b.imag))


def less_equal(a: Complex, b: Complex) -> Expr:
    return less(a, b) | (a.real.eq(b.real) & a.imag.eq(b.imag))


def maximum(a: Complex, b: Complex) -> Complex:
    return choose(has_nan(a) | less_equal(b, a), a, b)


def minimum(a: Complex, b: Complex) -> Complex:
    return choose(has_nan(a) | less_equal(a, b), a, b)


def absolute(z: Complex) -> Expr:
    return hypot(*z)


def sign(z: Complex) -> Complex:
    """Return `z / |z|`, or 0. One infinite part decides the direction, and two give NaN."""
    z = choose(is_inf(absolute(z)), Complex(z.real * 0.5, z.imag * 0.5), z)
    size = absolute(z)
    is_lost = has_nan(z) | (is_inf(z.real) & is_inf(z.imag))
    units = (select(is_inf(x), copysign(1, x), select(size.eq(0), 0, x / size)) for x in z)
    return Complex(*(select(is_lost, math.nan, x) for x in units))
