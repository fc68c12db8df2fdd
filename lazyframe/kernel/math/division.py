"""Floored quotients and remainders, with NumPy's results. An integer over zero is zero."""

from __future__ import annotations

from lazyframe.dtypes import FLOATING, SIGNED
from lazyframe.kernel.expr import Const, Expr, apply, fallback, fma, routine, select
from lazyframe.kernel.math.formats import FORMATS, copysign, flip_sign, floor, is_finite, trunc


def _is_power_of_two(b: Expr) -> bool:
    return isinstance(b, Const) and b.value > 0 and b.value.bit_count() == 1


def _divide(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Return the quotient of integers towards zero and the remainder, without ever trapping."""
    if isinstance(b, Const) and b.value not in (0, -1):
        quotient = apply("quot", a, b)
        return quotient, a - quotient * b
    traps = b.eq(0) | b.eq(-1) if b.dtype in SIGNED else b.eq(0)
    quotient = select(traps, a * b, apply("quot", a, select(traps, 1, b)))
    return quotient, select(traps, 0, a - quotient * b)


@routine
def _float_fmod(a: Expr, b: Expr) -> Expr:
    """While the quotient fits the significand, it is at most 1 too large and one `fma` is exact."""
    size, step = abs(a), abs(b)
    quotient = trunc(size / step)
    rest = fma(-quotient, step, size)
    usual = copysign(select(size < step, size, select(rest < 0, rest + step, rest)), a)
    return fallback((quotient > 2.0 ** FORMATS[a.dtype].fraction) & (step > 0), usual, "fmod", a, b)


def fmod(a: Expr, b: Expr) -> Expr:
    """Return the remainder that has the sign of `a`."""
    return _float_fmod(a, b) if a.dtype in FLOATING else _divide(a, b)[1]


def _overshoots(rest: Expr, b: Expr) -> Expr:
    """Whether the quotient towards zero is above the floored one."""
    return rest.ne(0) & ((rest < 0) ^ (b < 0))


def remainder(a: Expr, b: Expr) -> Expr:
    """Return the remainder that has the sign of `b`."""
    if a.dtype not in FLOATING and _is_power_of_two(b):
        return a & (b - 1)
    rest = fmod(a, b)
    rest = select(_overshoots(rest, b), rest + b, rest)
    return copysign(rest, b) if a.dtype in FLOATING else rest


def floor_divide(a: Expr, b: Expr) -> Expr:
    if a.dtype in FLOATING:
        rest = fmod(a, b)
        near = (a - rest) / b
        near = select(_overshoots(rest, b), near - 1, near)
        whole = select(near - floor(near) > 0.5, floor(near) + 1, floor(near))
        return select(
            is_finite(a) & is_finite(b) & b.ne(0), flip_sign(copysign(whole, a), b), a / b
        )
    if isinstance(b, Const) and _is_power_of_two(b):
        return a >> (int(b.value).bit_length() - 1)
    quotient, rest = _divide(a, b)
    return select(_overshoots(rest, b), quotient - 1, quotient)
