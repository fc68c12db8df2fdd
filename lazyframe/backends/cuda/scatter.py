"""Scatters in which all threads write at once, and the result still has the same bits each time.

Only operations whose order cannot matter are atomic. The last writer of a place is the one with
the highest number, and floats are added as integers, in units that suit each place's largest term.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lazyframe.dtypes import COMPLEX, FLOAT32, FLOAT64, FLOATING, INT32, INT64, DType, component
from lazyframe.graph import ArrayType, Node
from lazyframe.kernel.expr import Expr, Monoid, apply, select
from lazyframe.kernel.index import Index, ravel
from lazyframe.kernel.math.complex_arithmetic import Complex
from lazyframe.kernel.math.formats import bits, rint
from lazyframe.kernel.values import Value, convert
from lazyframe.primitives.base import Nest, Operand, Patch, Pointwise
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.reductions import MAX, PRODUCT, SUM, Reduction
from lazyframe.primitives.sources import Blank, Iota, literal
from lazyframe.primitives.views import broadcast_to, reshape, zeros
from lazyframe.shapes import Layout, broadcast_shapes, contiguous

MOST_IN_ORDER = 16  # elements, which one thread writes sooner than further kernels start
SPARSE = 8  # times more places than terms, from where sums get a table of their own
_SPECIAL = 0x7FF  # the exponent of infinity and NaN
_ELEMENT = contiguous(())
_PARTS = operator.attrgetter("real"), operator.attrgetter("imag")


@dataclass(frozen=True, slots=True)
class Formula(Pointwise):
    """`function(*settings, *elements)` in the kernel IR alone, converted to `dtype`."""

    dtype: DType
    function: Callable[..., Value]
    settings: tuple[Any, ...] = ()

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        return ArrayType(broadcast_shapes(*(x.shape for x in inputs)), self.dtype)

    def lower(self, at: Index, result: Operand, *operands: Operand, **_: Any) -> Value:
        elements = (x[at.through(contiguous(x.shape).broadcast(result.shape))] for x in operands)
        return convert(self.function(*self.settings, *elements), self.dtype)


@dataclass(eq=False, repr=False)
class Atomic(Expr):
    """As the value of a store: `args[0]`, combined with what is there."""

    monoid: Monoid


@dataclass(frozen=True, slots=True)
class Concurrent(Patch):
    """A `Scatter` in any order. Without a `kind`, all values for one place must be the same."""

    window: Layout
    kind: Reduction | None = None

    def infer(self, x: Node, offsets: Node, value: Node) -> ArrayType:
        return x.type

    def build(self, nest: Nest, offsets: Operand, value: Operand) -> None:
        which, inside = nest.loops(offsets.shape), nest.loops(self.window.shape)
        shape = offsets.shape + self.window.shape
        new = value[ravel(which + inside, shape).through(contiguous(value.shape).broadcast(shape))]
        at = ravel(inside, self.window.shape).through(self.window)
        new = Atomic(new.dtype, (new,), self.kind) if self.kind else new
        nest.store(at, new, offsets.gather(ravel(which, offsets.shape)))


class InOrder(Scatter):
    """A `Scatter` by one thread, for any dtype."""

    __slots__ = ()

    def is_native(self, node: Node) -> bool:
        return True


def scatter_at_once(node: Node) -> Node | None:
    if type(op := node.op) is not Scatter:
        return None
    x, offsets, value = node.inputs
    window, kind, dtype = op.window, op.kind, node.dtype
    is_few = offsets.size == 1 or offsets.size * window.size <= MOST_IN_ORDER
    if kind is None and not is_few:
        if value.size > 1:
            whole = broadcast_to(value, offsets.shape + window.shape)
            value = Gather(_ELEMENT)(whole, _last_writers(x, offsets, window))
        return Concurrent(window)(x, offsets, value)
    needs_order = kind is not SUM if dtype in COMPLEX else kind is PRODUCT and dtype in FLOATING
    if is_few or needs_order:
        return InOrder(window, kind)(*node.inputs)
    if dtype in COMPLEX:
        parts = (Formula(component(dtype), part) for part in _PARTS)
        return Formula(dtype, Complex)(*(op(part(x), offsets, part(value)) for part in parts))
    if kind is SUM and dtype in FLOATING:
        if x.size <= SPARSE * offsets.size * window.size:
            return _sums(x, offsets, value, window)
        slots = _last_writers(x, offsets, window)
        sums = _sums(Gather(window)(x, offsets), slots, value, _ELEMENT)
        return Concurrent(window)(x, offsets, Gather(_ELEMENT)(sums, slots))
    wide = dtype if dtype.itemsize >= 4 else FLOAT32 if dtype in FLOATING else INT32
    return cast(Concurrent(window, kind)(cast(x, wide), offsets, cast(value, wide)), dtype)


def _last_writers(x: Node, offsets: Node, window: Layout) -> Node:
    """Return for each value the number of the last one that goes to the same place."""
    size = offsets.size * window.size
    dtype = INT32 if size < 1 << 31 else INT64
    numbers = cast(reshape(Iota(size)(), offsets.shape + window.shape), dtype)
    table = Concurrent(window)(Blank(ArrayType(x.shape, dtype))(), offsets, literal(0, dtype))
    return cast(Gather(window)(Concurrent(window, MAX)(table, offsets, numbers), offsets), INT64)


def _sums(x: Node, offsets: Node, value: Node, window: Layout) -> Node:
    """Add floats in fixed point, with `digits` bits for a term in each of one or two words."""
    digits = 62 - offsets.size.bit_length()
    tops = Concurrent(window, MAX)(zeros(x.shape, INT32), offsets, Formula(INT32, _exponent)(value))
    top, add = Gather(window)(tops, offsets), Concurrent(window, SUM)
    words = (
        add(zeros(x.shape, INT64), offsets, Formula(INT64, _word, (digits, is_low))(value, top))
        for is_low in (False, True)[: 1 + (x.dtype == FLOAT64)]
    )
    return Formula(x.dtype, _added, (digits,))(x, tops, *words)


def _exponent(x: Expr) -> Expr:
    """Return a term's exponent as a float64 holds it, but 0 only for -0.0, which adds nothing."""
    pattern = bits(x.to(FLOAT64))
    return select(pattern.eq(-(1 << 63)), 0, apply("max", (pattern >> 52) & _SPECIAL, 1))


def _word(digits: int, is_low: bool, x: Expr, top: Expr) -> Expr:
    """Return a term's digits. Where one is not finite, count the infinities, and NaN as both."""
    x, is_special = x.to(FLOAT64), top.eq(_SPECIAL)
    scaled = apply("scale", select(is_special, 0, x), (digits + 1022 - top).to(FLOAT64))
    if is_low:
        return rint((scaled - rint(scaled)) * 2.0**digits)
    counts = (~(x < math.inf)).to(INT64) + ((~(x > -math.inf)).to(INT64) << 32)
    return select(is_special, counts, rint(scaled).to(INT64))


def _added(digits: int, x: Expr, top: Expr, high: Expr, low: Expr | None = None) -> Expr:
    x, units = x.to(FLOAT64), high.to(FLOAT64)
    units = units if low is None else units + low.to(FLOAT64) * 2.0**-digits
    finite = apply("scale", units, (top - (digits + 1022)).to(FLOAT64))
    rises, falls = (select(n.ne(0), x.like(math.inf), 0) for n in (high << 32, high >> 32))
    return select(top.eq(0), x, x + select(top.eq(_SPECIAL), rises - falls, finite))
