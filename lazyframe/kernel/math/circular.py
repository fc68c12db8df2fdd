"""The circular functions and their inverses."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT32, FLOAT64
from lazyframe.kernel.expr import Expr, apply, fallback, fma, routine, select
from lazyframe.kernel.math.coefficients import ASIN, ATAN, COS, COT, SIN
from lazyframe.kernel.math.formats import (
    FORMATS,
    bits,
    copysign,
    flip_sign,
    pieces,
    polynomial,
    signbit,
    sqrt,
)

_RIGHT_ANGLE = "1.570796326794896619231321691639751442098584699687552910487472296153908"
# Three pieces of pi reduce angles up to here. Larger ones are left to the C library.
_LARGEST = {FLOAT32: 2.0**20, FLOAT64: 2.0**45}


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """Return an integer that ends in the nearest number of right angles, and the rest."""
    shifter = FORMATS[x.dtype].shifter
    shifted = fma(x, 2 / math.pi, shifter)
    for piece in pieces(_RIGHT_ANGLE, x.dtype, 3):
        x = fma(shifted - shifter, -piece, x)
    return bits(shifted), x


def _sine(quadrant: Expr, r: Expr) -> Expr:
    square = r * r
    sine = fma(r, polynomial(square, (0, *SIN[r.dtype])), r)  # adding 0 keeps the sign of -0
    cosine = polynomial(square, (1, *COS[r.dtype]))
    size = select((quadrant & 1).eq(0), sine, cosine)
    return flip_sign(size, quadrant << (8 * r.dtype.itemsize - 2))


@routine
def sin(x: Expr) -> Expr:
    return fallback(abs(x) > _LARGEST[x.dtype], _sine(*_reduce(x)), "sin", x)


@routine
def cos(x: Expr) -> Expr:
    quadrant, r = _reduce(x)
    return fallback(abs(x) > _LARGEST[x.dtype], _sine(quadrant + 1, r), "cos", x)


@routine
def tan(x: Expr) -> Expr:
    quadrant, r = _reduce(x)
    c, is_even = polynomial(r * r, (1, *COT[x.dtype])), (quadrant & 1).eq(0)
    usual = select(is_even, r, -c) / select(is_even, c, r)
    return fallback(abs(x) > _LARGEST[x.dtype], usual, "tan", x)


def _from_right_angles(count: int, x: Expr) -> Expr:
    """Return `count * pi / 2 - x`."""
    high, low = pieces(_RIGHT_ANGLE, x.dtype, 2)
    return count * high - (x - count * low)


def _small_arcsine(x: Expr) -> tuple[Expr, Expr]:
    """Return a head and a tail that add up to `asin(|x|)`, or beyond 0.5 to `acos(|x|) / 2`."""
    rest = fma(abs(x), -0.5, 0.5)
    square, head = apply("min", x * x, rest), apply("min", abs(x), sqrt(rest))
    return head, head * square * polynomial(square, ASIN[x.dtype])


@routine
def asin(x: Expr) -> Expr:
    head, tail = _small_arcsine(x)
    high, low = pieces(_RIGHT_ANGLE, x.dtype, 2)
    return copysign(select(abs(x) > 0.5, fma(head, -2, high) + fma(tail, -2, low), head + tail), x)


@routine
def acos(x: Expr) -> Expr:
    head, tail = _small_arcsine(x)
    angle = head + tail
    outer = select(x > 0, angle * 2, _from_right_angles(2, angle * 2))
    return select(abs(x) > 0.5, outer, _from_right_angles(1, copysign(angle, x)))


def _first_quadrant(slope: Expr, is_steep: Expr) -> Expr:
    """Return `atan(slope)` for a slope up to 1, or where `is_steep` its complement."""
    square = slope * slope
    angle = fma(slope * square, polynomial(square, ATAN[slope.dtype]), slope)
    return select(is_steep, _from_right_angles(1, angle), angle)


@routine
def atan(x: Expr) -> Expr:
    return copysign(_first_quadrant(apply("min", 1 / abs(x), abs(x)), abs(x) > 1), x)


@routine
def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    slope = apply("min", rise, run) / apply("max", run, rise)  # a NaN is in one or the other
    slope = select(rise.eq(run), select(run.eq(0), run, 1), slope)
    angle = _first_quadrant(slope, rise > run)
    return copysign(select(signbit(x), _from_right_angles(2, angle), angle), y)
