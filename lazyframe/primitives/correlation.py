"""Sliding one vector along another.

A product with a view of the windows gives the same values. But its gradient would first hold a
cotangent for each element of each window, where this one's is another correlation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lazyframe.dtypes import Array
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel import values
from lazyframe.kernel.expr import fold, position, select
from lazyframe.kernel.index import combine
from lazyframe.primitives.arithmetic import less
from lazyframe.primitives.base import Nest, Operand, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Term, multiply
from lazyframe.primitives.products import Bilinear, sum_of_products
from lazyframe.primitives.reductions import SUM
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.views import (
    concatenate,
    flipped,
    in_each,
    reshape,
    slice_axis,
    view,
    zeros,
)
from lazyframe.shapes import Layout


@dataclass(frozen=True, slots=True)
class Correlate(Bilinear):
    """`result[i] = sum(long[i + k] * short[k])`, for one dtype that is not half precision.

    The first `margin` elements of `long` are padding. Their terms are left out, since an infinity
    in `short` would make them NaN.
    """

    margin: int = 0

    def infer(self, long: Node, short: Node) -> ArrayType:
        return ArrayType((long.size - short.size + 1,), long.dtype)

    def reference(self, long: Array, short: Array) -> Array:
        if not self.margin:
            return np.convolve(long, short[::-1], "valid")
        full = np.convolve(long[self.margin :], short[::-1])
        return np.pad(full, (self.margin, 0))[short.size - 1 : long.size]

    def build(self, nest: Nest, long: Operand, short: Operand) -> None:
        (at,), (inner,) = nest.loops(nest.result.shape), nest.loops(short.shape, folded=True)
        place, tap = combine([(at, 1), (inner, 1)]), short[inner]
        if self.margin:
            tap = values.each(lambda part: select(position(place) < self.margin, 0, part), tap)
        term = multiply.element(long.dtype, long[place], tap)
        nest.store(at, values.each(lambda part: fold(SUM, inner.axes, part), term))

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        if linear[1]:
            return None, self(inputs[0], cotangent)
        shorter, longer = sorted((cotangent, inputs[1]), key=lambda x: x.size)
        return correlate(longer, flipped(shorter, 0), shorter.size - 1, shorter.size - 1), None

    def batch(self, result: Node, long: Batch, short: Batch) -> Node:
        layout = Layout(result.shape + short.shape, (1, 1))
        windows = view(long.node, in_each(layout, long) if long.is_mapped else layout)
        taps = Term(short.aligned(2))
        if self.margin:
            places = Term(view(Iota(long.shape[0])(), layout))
            taps = less.of(places, self.margin).choose(0, taps)
        a, b = (reshape(x, (1,) * (3 - x.ndim) + x.shape) for x in (windows, taps.node))
        return sum_of_products(a, b, [2])


def correlate(long: Node, short: Node, before: int, after: int) -> Node:
    """Slide `short` along `long`, over whose ends it may reach by fewer elements than it has."""

    def entering(long: Node, short: Node, reach: int) -> Node:
        if not reach:
            return zeros((0,), long.dtype)
        parts = zeros((reach,), long.dtype), slice_axis(long, 0, slice(short.size - 1))
        return Correlate(reach)(concatenate(parts, 0), short)

    leaving = flipped(entering(flipped(long, 0), flipped(short, 0), after), 0)
    return concatenate([entering(long, short, before), Correlate()(long, short), leaving], 0)
