"""The bits of float32 and float64, and the small tools that all float functions use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from lazyframe.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType
from lazyframe.kernel.expr import Expr, Operand, apply, fma


class Format(NamedTuple):
    """An IEEE 754 format, and the integers of its width."""

    signed: DType
    unsigned: DType
    fraction: int  # the number of bits after the point
    bias: int

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return math.ldexp(1, 1 - self.bias)

    @property
    def epsilon(self) -> float:
        return math.ldexp(1, -self.fraction)

    @property
    def shifter(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the low bits."""
        return math.ldexp(1.5, self.fraction)


FORMATS = {FLOAT32: Format(INT32, UINT32, 23, 127), FLOAT64: Format(INT64, UINT64, 52, 1023)}


def bits(x: Expr) -> Expr:
    """Return the bits of a float as a signed integer."""
    return x.bitcast(FORMATS[x.dtype].signed)


def signbit(x: Expr) -> Expr:
    return bits(x) < 0


def is_nan(x: Expr) -> Expr:
    return x.ne(x)


def is_inf(x: Expr) -> Expr:
    return abs(x).eq(math.inf)


def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf


def copysign(size: Operand, sign: Expr) -> Expr:
    return apply("copysign", size, sign)


def flip_sign(x: Expr, by: Expr) -> Expr:
    """Return `x`, negated where the top bit of `by` is set."""
    top = -(1 << (8 * x.dtype.itemsize - 1))
    return (bits(x) ^ (by.bitcast(FORMATS[x.dtype].signed) & top)).bitcast(x.dtype)


def sqrt(x: Expr) -> Expr:
    return apply("sqrt", x)


def floor(x: Expr) -> Expr:
    return apply("floor", x)


def ceil(x: Expr) -> Expr:
    return apply("ceil", x)


def trunc(x: Expr) -> Expr:
    return apply("trunc", x)


def rint(x: Expr) -> Expr:
    return apply("rint", x)


def at_most(x: Expr, limit: Operand) -> Expr:
    """Return the smaller of the two, or `x` if either is NaN."""
    return apply("min", limit, x)


def at_least(x: Expr, limit: Operand) -> Expr:
    """Return the larger of the two, or `x` if either is NaN."""
    return apply("max", limit, x)


def polynomial(x: Expr, coefficients: Sequence[Operand]) -> Expr:
    """Evaluate by Horner's rule. The constant term comes first."""
    if len(coefficients) > 16:  # a processor cannot see past one long chain, so make it two
        low, high = coefficients[:2], coefficients[2:]
        even, odd = (polynomial(x * x, high[start::2]) for start in (0, 1))
        return polynomial(x, (*low, fma(odd, x, even)))
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def pieces(number: str, dtype: DType, count: int, spare_bits: int = 0) -> list[float]:
    """Return positive floats that add up to a constant. The first ends in `spare_bits` zeros."""
    rest, parts = Fraction(number), []
    for _ in range(count):
        unit = Fraction(2) ** (math.frexp(rest)[1] - 1 - FORMATS[dtype].fraction + spare_bits)
        parts.append(float(rest - rest % unit))
        rest, spare_bits = rest % unit, 0
    return parts
