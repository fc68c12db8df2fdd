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
from lazyframe.kernel.expr import fold
from lazyframe.kernel.index import combine
from lazyframe.primitives.base import Nest, Operand, Primitive, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import add, multiply
from lazyframe.primitives.products import matmul
from lazyframe.primitives.reductions import SUM
from lazyframe.primitives.views import concatenate, in_each, reshape, slice_axis, view, zeros
from lazyframe.shapes import Layout


@dataclass(frozen=True, slots=True)
class Correlate(Primitive):
    """`result[i] = sum(long[i + k] * short[k])`, for one dtype that is not half precision."""

    def infer(self, long: Node, short: Node) -> ArrayType:
        return ArrayType((long.size - short.size + 1,), long.dtype)

    def reference(self, long: Array, short: Array) -> Array:
        return np.convolve(long, short[::-1], "valid")

    def build(self, nest: Nest, long: Operand, short: Operand) -> None:
        (at,), (inner,) = nest.loops(nest.result.shape), nest.loops(short.shape, folded=True)
        term = multiply.element(long.dtype, long[combine([(at, 1), (inner, 1)], 0)], short[inner])
        nest.store(at, values.each(lambda part: fold(SUM, inner.axes, part), term))

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        left = tangents[0] and self(tangents[0], primals[1])
        right = tangents[1] and self(primals[0], tangents[1])
        return add(left, right) if left and right else left or right

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        if linear[1]:
            return None, self(inputs[0], cotangent)
        shorter, longer = sorted((cotangent, inputs[1]), key=lambda x: x.size)
        margin = zeros((shorter.size - 1,), shorter.dtype)
        backwards = slice_axis(shorter, 0, slice(None, None, -1))
        return self(concatenate([margin, longer, margin], 0), backwards), None

    def batch(self, result: Node, long: Batch, short: Batch) -> Node:
        layout = Layout(result.shape + short.shape, (1, 1))
        windows = view(long.node, in_each(layout, long) if long.is_mapped else layout)
        columns = reshape(short.node, (*short.node.shape, 1))
        return reshape(matmul(windows, columns), (long.size, *result.shape))
