"""Solving with a large triangle natively, since NumPy has no routine for it.

A loop takes a block of rows at a time, so the code does not grow with the triangle.
"""

from __future__ import annotations

from dataclasses import dataclass

from lazyframe.dtypes import FLOATING
from lazyframe.graph import ArrayType, Node
from lazyframe.kernel.expr import Expr, fma
from lazyframe.kernel.index import Index, ravel
from lazyframe.primitives.base import Nest, Operand, Primitive
from lazyframe.primitives.elementwise import Term, subtract
from lazyframe.primitives.indexing import Scatter
from lazyframe.primitives.matrices import Solve, identity, product
from lazyframe.primitives.products import MatMul
from lazyframe.primitives.views import concatenate, slice_axis, zeros
from lazyframe.shapes import contiguous
from lazyframe.transforms.small_matrices.looped import repeat, window

BLOCK = 12  # rows
LARGEST_LOOPED = 256  # rows; a loop multiplies the zeros too


@dataclass(frozen=True, slots=True)
class Substitution(Primitive):
    """The solution for a small upper triangle, as straight-line code for each column."""

    def infer(self, upper: Node, b: Node) -> ArrayType:
        return b.type

    def build(self, nest: Nest, upper: Operand, b: Operand) -> None:
        (column,) = nest.loops(b.shape[1:])
        found: dict[Index, Expr] = {}
        for row in (Index((), number) for number in reversed(range(b.shape[0]))):
            rest = b[at := ravel([row, column], b.shape)]
            for later, x in found.items():
                rest = fma(-upper[ravel([row, later], upper.shape)], x, rest)
            found[row] = rest / upper[ravel([row, row], upper.shape)]
            nest.store(at, found[row])


def block_triangle(node: Node) -> Node | None:
    """Solve in parts of one size, which share their code, and do the rest by products."""
    if node.op != Solve(is_upper=True) or node.dtype not in FLOATING or node.ndim > 2:
        return None
    (a, b), (size, columns) = node.inputs, node.shape
    count = -(-size // LARGEST_LOOPED)
    part = -(-size // (count * BLOCK)) * BLOCK
    extra = count * part - size  # equations that say x = 0
    a = concatenate([a, zeros((size, extra), a.dtype)], 1)
    a = concatenate([a, slice_axis(identity(Term(a)).node, 0, slice(size, None))], 0)
    rest, found = concatenate([b, zeros((extra, columns), a.dtype)], 0), list[Node]()
    for start in reversed(range(0, count * part, part)):
        before, own = slice(start), slice(start, start + part)
        above, triangle = (slice_axis(slice_axis(a, 1, own), 0, cut) for cut in (before, own))
        found.append(_looped(Term(triangle), Term(slice_axis(rest, 0, own))))
        rest = subtract(slice_axis(rest, 0, before), MatMul()(above, found[-1]))
    return slice_axis(concatenate(found[::-1], 0), 0, slice(size))


def _looped(upper: Term, b: Term) -> Node:
    size, columns = b.node.shape

    def step(done: Term, x: Term, upper: Term, b: Term) -> list[Term]:
        k = size - BLOCK - done * BLOCK
        known = product(window(upper, (BLOCK, size), k, 0), x)  # the rest of `x` is still zero
        rest = window(b, (BLOCK, columns), k, 0) - known
        found = Substitution()(window(upper, (BLOCK, BLOCK), k, k).node, rest.node)
        return [Term(Scatter(contiguous(found.shape))(x.node, (k * columns).node, found))]

    return repeat(step, [Term(zeros(*b.node.type))], [upper, b], size // BLOCK)[0].node
