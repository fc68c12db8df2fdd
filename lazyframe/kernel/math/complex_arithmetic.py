"""Complex numbers as pairs of expressions."""

from __future__ import annotations

from typing import NamedTuple

from lazyframe.kernel.expr import Expr, select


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
