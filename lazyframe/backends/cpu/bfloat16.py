"""Products of bfloat16 matrices, on the instruction that multiplies and adds two pairs at once.

That instruction treats subnormal numbers as zeros. So where an operand has an element small
enough for one to arise, the product is computed again in float32.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lazyframe.dtypes import BFLOAT16, BOOL, FLOAT32, UINT16, UINT32, DType
from lazyframe.graph import ArrayType, Graph, Node, parameter, rewrite
from lazyframe.kernel.expr import Apply, Expr
from lazyframe.primitives.arithmetic import Bitcast, bitwise_and, less, minimum
from lazyframe.primitives.elementwise import Term, cast
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.products import MatMul, before_widening, transposed
from lazyframe.primitives.reductions import MIN, reduce
from lazyframe.primitives.sources import literal
from lazyframe.primitives.views import View, concatenate, slice_axis, zeros

LEAST_SIDE = 64  # below which pairing the elements costs more than it saves
# From 2**-56 up, every product is a multiple of the smallest normal number.
SMALLEST_SAFE_BITS = (127 - 56) << 7


@dataclass(frozen=True, slots=True)
class PairedMatMul(MatMul):
    """The float32 product of matrices whose uint32 elements each hold two terms."""

    def infer(self, a: Node, b: Node) -> ArrayType:
        return ArrayType(MatMul.infer(self, a, b).shape, FLOAT32)

    def term(self, dtype: DType, a: Any, b: Any) -> Expr:
        return Apply(FLOAT32, (a, b), "dot_pairs")


def with_paired_products(graph: Graph) -> Graph:
    """Rewrite the large bfloat16 products of a simplified graph, outside its loops."""
    if all(node.dtype != BFLOAT16 for node in graph.nodes):
        return graph
    return Graph(graph.inputs, rewrite(graph.outputs, [_pair_product]), graph.overwrites)


def _pair_product(node: Node) -> Node | None:
    if type(node.op) is not MatMul or min(*node.shape[-2:], node.inputs[0].shape[-1]) < LEAST_SIDE:
        return None
    a, b = (before_widening(x, BFLOAT16) for x in node.inputs)
    if not a or not b:
        return None
    fast = PairedMatMul()(_paired(a, a.ndim - 1), _paired(b, b.ndim - 2))
    is_unsafe = less.of(minimum.of(_smallest(a), _smallest(b)), SMALLEST_SAFE_BITS - 1).node
    inputs = is_unsafe, fast, a, b
    parameters = tuple(parameter(*x.type) for x in inputs)
    exact = MatMul()(*(cast(x, FLOAT32) for x in parameters[2:]))
    return Loop(Graph(parameters, (literal(False, BOOL), exact))).results(*inputs)[1]


def _is_transposed(x: Node) -> bool:
    return isinstance(x.op, View) and x.op.layout.strides[-2] == 1


def _paired(x: Node, axis: int) -> Node:
    """Return the pairs along one of the last two axes, laid out as the elements are."""
    if _is_transposed(x):
        return transposed(_pairs(transposed(x), 2 * x.ndim - 3 - axis))
    return _pairs(x, axis)


def _pairs(x: Node, axis: int) -> Node:
    bits = cast(Bitcast(UINT16)(x), UINT32)
    if x.shape[axis] % 2:
        bits = concatenate([bits, zeros(slice_axis(x, axis, slice(1)).shape, UINT32)], axis)
    low, high = (Term(slice_axis(bits, axis, slice(start, None, 2))) for start in (0, 1))
    return (low + high * (1 << 16)).node


def _smallest(x: Node) -> Term:
    """Return one less than the bits of the smallest magnitude, where zero wraps to the top."""
    x = transposed(x) if _is_transposed(x) else x
    below = bitwise_and.of(Term(Bitcast(UINT16)(x)), 0x7FFF) - 1
    return Term(reduce(MIN, below.node, range(x.ndim)))
