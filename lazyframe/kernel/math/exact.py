"""Comparisons, signs, shifts and the other operations that never round."""

from __future__ import annotations

from typing import Literal

from lazyframe.dtypes import BOOL, FLOATING, SIGNED
from lazyframe.kernel.expr import Const, Expr, apply, const, select
from lazyframe.kernel.math.formats import at_most, copysign, is_nan


def _extreme(opcode: Literal["min", "max"], a: Expr, b: Expr) -> Expr:
    if a.dtype not in FLOATING:
        return apply(opcode, a, b)
    # The instruction passes on a NaN in its second operand, so a known number goes first.
    for known, other in ((a, b), (b, a)):
        if isinstance(known, Const) and known.value == known.value:
            return apply(opcode, known, other)
    return select(is_nan(a), a, apply(opcode, a, b))


def maximum(a: Expr, b: Expr) -> Expr:
    """Return the larger, or NaN if there is one."""
    return a | b if a.dtype == BOOL else _extreme("max", a, b)


def minimum(a: Expr, b: Expr) -> Expr:
    """Return the smaller, or NaN if there is one."""
    return a & b if a.dtype == BOOL else _extreme("min", a, b)


def absolute(x: Expr) -> Expr:
    if x.dtype in FLOATING:
        return abs(x)
    return apply("max", x, -x) if x.dtype in SIGNED else x


def sign(x: Expr) -> Expr:
    if x.dtype in FLOATING:
        return select(abs(x) > 0, copysign(1, x), abs(x))
    return at_most(apply("max", x, -1) if x.dtype in SIGNED else x, 1)


def _is_short(count: Expr) -> Expr:
    """Whether a shift leaves some bits. As in NumPy, a negative count is a huge one."""
    return (count & ~const(8 * count.dtype.itemsize - 1, count.dtype)).eq(0)


def left_shift(x: Expr, count: Expr) -> Expr:
    return select(_is_short(count), x << (count & (8 * x.dtype.itemsize - 1)), 0)


def right_shift(x: Expr, count: Expr) -> Expr:
    last = 8 * x.dtype.itemsize - 1
    if x.dtype in SIGNED:
        return x >> select(_is_short(count), count, last)
    return select(_is_short(count), x >> (count & last), 0)


def next_bits(x: Expr, towards: Expr, bits: Expr) -> Expr:
    """Return the unsigned bits of the neighbour of `x`, from its own, if `towards` differs."""
    least = select(towards < 0, bits.like((1 << (8 * bits.dtype.itemsize - 1)) + 1), 1)
    return select(x.eq(0), least, select((x < towards) ^ (x < 0), bits + 1, bits - 1))
