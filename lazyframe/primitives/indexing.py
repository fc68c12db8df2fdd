"""Reads and writes at positions that depend on data.

Both take int64 `offsets` into the flattened array, and at each one a window of elements. The
caller has made the offsets safe: nothing here checks them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe.dtypes import COMPLEX, INT64, Array
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel.expr import count_instructions
from lazyframe.kernel.index import Index, ravel
from lazyframe.primitives.base import Nest, Operand, Patch, Pointwise, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Term, equal, where
from lazyframe.primitives.reductions import PRODUCT, SUM, Reduction, multiply_duals
from lazyframe.primitives.sources import Iota, literal
from lazyframe.primitives.trees import Parts, tree_running
from lazyframe.primitives.views import broadcast_to, in_each, permute, reshape, zeros
from lazyframe.shapes import Layout, Shape, broadcast_shapes, contiguous

MOST_OFFSET_INSTRUCTIONS = 8


def _windows(x: Array, window: Layout) -> Array:
    """Return a view of C-ordered `x` with the window at each offset. Only some lie inside `x`."""
    strides = [stride * x.itemsize for stride in (1, *window.strides)]
    bits = x.reshape(-1).view(f"V{x.itemsize}")  # `as_strided` knows only NumPy's own dtypes
    return np.lib.stride_tricks.as_strided(bits, (x.size, *window.shape), strides).view(x.dtype)


def _picked_shape(window: Layout, offsets: Node) -> Shape:
    if offsets.dtype != INT64 or window.offset:
        raise DTypeError("it needs int64 offsets, and a window that starts at them")
    return offsets.shape + window.shape


def _offsets_in_each(offsets: Batch, x: Batch) -> Node:
    """Return each member's offsets as offsets into the whole batch of `x`."""
    members = reshape(Iota(x.size)(), (x.size, *(1,) * len(offsets.shape)))
    return (Term(members) * math.prod(x.shape) + Term(offsets.node)).node


@dataclass(frozen=True, slots=True)
class Gather(Pointwise):
    """The window at each offset: `result[i, j] = x.flat[offsets[i] + window[j]]`."""

    window: Layout

    def infer(self, x: Node, offsets: Node) -> ArrayType:
        return ArrayType(_picked_shape(self.window, offsets), x.dtype)

    def reference(self, x: Array, offsets: Array) -> Array:
        if not self.window.size:
            return np.empty(offsets.shape + self.window.shape, x.dtype)
        return np.asarray(_windows(np.ascontiguousarray(x), self.window)[np.asarray(offsets)])

    def lower(self, at: Index, result: Operand, x: Operand, offsets: Operand) -> Any:
        which, inside = at.unravelled((math.prod(offsets.shape), self.window.size))
        return x.gather(inside.through(self.window), offsets[which])

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and self(tangents[0], primals[1])

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        x, offsets = inputs
        return Scatter(self.window, SUM)(zeros(*x.type), offsets, cotangent), None

    def batch(self, result: Node, x: Batch, offsets: Batch) -> Node:
        if offsets.is_mapped:
            return self(x.node, _offsets_in_each(offsets, x) if x.is_mapped else offsets.node)
        picked, at = Gather(in_each(self.window, x))(x.node, offsets.node), offsets.node.ndim
        return permute(picked, [at, *range(at), *range(at + 1, picked.ndim)])


@dataclass(frozen=True, slots=True)
class Scatter(Patch):
    """The first input with values put into an injective window at each offset, in order.

    With a `kind`, each value is combined with what is there. Without, the last one stays.
    """

    window: Layout
    kind: Reduction | None = None

    def infer(self, x: Node, offsets: Node, value: Node) -> ArrayType:
        shape = _picked_shape(self.window, offsets)
        if value.dtype != x.dtype or broadcast_shapes(value.shape, shape) != shape:
            raise ShapeError(f"{value.type} does not fit into {ArrayType(shape, x.dtype)}")
        return x.type

    def patch(self, x: Array, offsets: Array, value: Array) -> None:
        if not self.window.size:
            return
        if self.kind is None:
            _windows(x, self.window)[np.asarray(offsets)] = value
            return
        inside = sum(np.ix_(*(np.arange(size) * stride for size, stride in self.window.axes())))
        places = np.add.outer(offsets, inside)
        flat_values = np.broadcast_to(value, np.shape(places)).reshape(-1)
        self.kind.ufunc.at(x.reshape(-1), places.reshape(-1), flat_values)

    def is_native(self, node: Node) -> bool:
        return node.dtype not in COMPLEX or self.kind in (None, SUM)

    def offset_loops(self, nest: Nest, shape: Shape) -> list[Index]:
        return nest.loops(shape, ordered=True)

    def build(self, nest: Nest, offsets: Operand, value: Operand) -> None:
        outer, size = 0, math.prod(nest.result.shape)
        for extent, stride in self.window.axes():  # that span the array: no offset can cross them
            if extent > 1 and extent * stride != size:
                break
            outer, size = outer + 1, size // extent
        inside = nest.loops(self.window.shape[:outer])
        which = self.offset_loops(nest, offsets.shape)
        inside += nest.loops(self.window.shape[outer:])
        shape = offsets.shape + self.window.shape
        new = value[ravel(which + inside, shape).through(contiguous(value.shape).broadcast(shape))]
        at = ravel(inside, self.window.shape).through(self.window)
        shift = offsets[place := ravel(which, offsets.shape)]
        # From memory if vectors would compute it sooner, or if a back end could take the place
        # for the same at each step, and read it only once.
        is_long = count_instructions([shift]) > MOST_OFFSET_INSTRUCTIONS
        if place.terms and (is_long or shift.axes != place.axes):
            shift = offsets.gather(place)
        if self.kind:
            new = self.kind.op.element(value.dtype, nest.result.gather(at, shift), new)
        nest.store(at, new, shift)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Any:
        base, offsets, value = primals
        moves = tangents[0] or zeros(*result.type), tangents[2] or literal(0, result.dtype)
        if self.kind in (None, SUM):
            return self(moves[0], offsets, moves[1])
        if self.kind is PRODUCT:
            factors = self._factors(base, offsets, value, moves[1])
            return multiply_duals([base, moves[0]], factors)[1]

        def summed(pair: Iterable[Term]) -> Term:
            first, second = pair
            return Term(Scatter(self.window, SUM)(first.node, offsets, second.node))

        def at_both(x: Term) -> list[Term]:
            return [x, Term(Gather(self.window)(x.node, offsets))]

        xs, dots, dtype = (Term(base), Term(value)), list(map(Term, moves)), result.dtype
        wins = list(map(equal.of, xs, at_both(Term(result))))  # which share the extreme
        shares = summed(map(Term.choose, wins, dots, (0, 0)))
        return (shares / summed(won.to(dtype) for won in wins)).node

    def _factors(self, base: Node, offsets: Node, value: Node, tangent: Node) -> list[Node]:
        """Return the product of the values for each element of `base`, and its tangent.

        The values are sorted by place and multiplied in a tree, as dividing fails at zeros.
        """
        from lazyframe.primitives.sorting import ArgSort  # which is built on gathers

        grid, point = Gather(self.window)(Iota(base.size)(), offsets), contiguous(())
        order = ArgSort()(reshape(grid, (grid.size,)))
        parts = [Gather(point)(broadcast_to(x, grid.shape), order) for x in (grid, value, tangent)]

        def within_a_place(a: Parts, b: Parts) -> Parts:
            is_same = equal(a[0], b[0])
            return [b[0], *map(where, [is_same] * 2, multiply_duals(a[1:], b[1:]), b[1:])]

        places, *running = tree_running(within_a_place, parts, 0)
        starts = (broadcast_to(literal(number, base.dtype), base.shape) for number in (1, 0))
        return [Scatter(point)(x, places, last) for x, last in zip(starts, running, strict=True)]

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        offsets = inputs[1]
        gather = Gather(self.window)
        picked = gather(cotangent, offsets)
        if self.kind:
            return cotangent if linear[0] else None, None, picked if linear[2] else None
        if offsets.size > 1:  # of the values for one place, only the last had an effect
            writers = reshape(Iota(picked.size)(), picked.shape)
            last = gather(self(zeros(cotangent.shape, INT64), offsets, writers), offsets)
            picked = Term(equal(last, writers)).choose(Term(picked), 0).node
        around = self(cotangent, offsets, literal(0, cotangent.dtype))
        return around if linear[0] else None, None, picked if linear[2] else None

    def batch(self, result: Node, x: Batch, offsets: Batch, value: Batch) -> Node:
        values = value.aligned(len(offsets.shape + self.window.shape))
        if offsets.node.shape:
            return self(x.full(), _offsets_in_each(offsets, x), values)
        return Scatter(in_each(self.window, x), self.kind)(x.full(), offsets.node, values)
