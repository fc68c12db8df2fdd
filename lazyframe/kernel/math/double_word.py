"""Numbers of twice the precision, as the unevaluated sum of two floats."""

from __future__ import annotations

from typing import NamedTuple

from lazyframe.kernel.expr import Expr, Operand, fma


class Pair(NamedTuple):
    high: Expr
    low: Expr

    def times(self, other: Pair) -> Pair:
        high, low = exact_product(self.high, other.high)
        return Pair(high, fma(self.high, other.low, fma(self.low, other.high, low)))

    def plus(self, smaller: Pair) -> Pair:
        high, low = ordered_sum(self.high, smaller.high)
        return Pair(high, low + (self.low + smaller.low))


def exact_product(a: Expr, b: Operand) -> Pair:
    high = a * b
    return Pair(high, fma(a, b, -high))


def ordered_sum(larger: Expr, smaller: Expr) -> Pair:
    """Add exactly, if the first is zero or at least as large in magnitude."""
    high = larger + smaller
    return Pair(high, smaller - (high - larger))


def exact_sum(a: Expr, b: Expr) -> Pair:
    high = a + b
    from_b = high - a
    return Pair(high, (a - (high - from_b)) + (b - from_b))
