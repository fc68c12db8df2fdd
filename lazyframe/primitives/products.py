"""The matrix product, and other sums of products in terms of it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lazyframe.dtypes import COMPLEX, FLOAT32, HALF, Array, DType
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel import values
from lazyframe.kernel.expr import fold
from lazyframe.kernel.index import Axis, Index, NotAffine, flat, ravel
from lazyframe.primitives.base import Nest, Operand, Primitive, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Cast, add, cast, multiply
from lazyframe.primitives.reductions import SUM, total
from lazyframe.primitives.views import View, broadcast_to, permute, reshape, view
from lazyframe.shapes import Layout, Shape, broadcast_shapes, contiguous

WIDEST_NATIVE_COMPLEX = 4  # with all three sides longer, a complex product is left to BLAS


class Bilinear(Primitive):
    """A primitive that is linear in each of its two inputs."""

    __slots__ = ()

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        left = tangents[0] and self(tangents[0], primals[1])
        right = tangents[1] and self(primals[0], tangents[1])
        return add(left, right) if left and right else left or right


@dataclass(frozen=True, slots=True)
class MatMul(Bilinear):
    """The products of two stacks of matrices, whose leading axes broadcast."""

    def infer(self, a: Node, b: Node) -> ArrayType:
        if a.dtype != b.dtype or a.dtype in HALF:
            raise DTypeError("it needs one dtype, of single precision or more")
        if a.shape[-1] != b.shape[-2]:
            swapped = a.shape[-1] == b.shape[-1]
            remedy = "Transpose the second with .mT." if swapped else "Make them equal."
            raise ShapeError(
                f"{a.shape[-1]} columns do not match {b.shape[-2]} rows", remedy=remedy
            )
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return ArrayType((*stack, a.shape[-2], b.shape[-1]), a.dtype)

    def reference(self, a: Array, b: Array) -> Array:
        product: Array = np.matmul(a, b)
        return product

    def is_native(self, node: Node) -> bool:
        least = min(*node.shape[-2:], node.inputs[0].shape[-1])
        return node.dtype not in COMPLEX or least <= WIDEST_NATIVE_COMPLEX

    def build(self, nest: Nest, a: Operand, b: Operand) -> None:
        shape = nest.result.shape
        *stack, row, column = nest.loops(shape)
        (inner,) = nest.loops(a.shape[-1:], folded=True)

        def element(x: Operand, *at: Index) -> values.Value:
            layout = contiguous(x.shape).broadcast(shape[:-2] + x.shape[-2:])
            value: values.Value = x[ravel([*stack, *at], layout.shape).through(layout)]
            return value

        term = self.term(a.dtype, element(a, row, inner), element(b, inner, column))
        result = values.each(lambda part: fold(SUM, inner.axes, part), term)
        nest.store(ravel([*stack, row, column], shape), result)

    def term(self, dtype: DType, a: values.Value, b: values.Value) -> values.Value:
        return multiply.element(dtype, a, b)

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        a, b = inputs
        if linear[0]:
            return self(cotangent, transposed(b)), None
        return None, self(transposed(a), cotangent)

    def batch(self, result: Node, a: Batch, b: Batch) -> Node:
        if not a.is_mapped and result.ndim == 2 and result.shape[1] == 1:
            return transposed(matmul(transposed(b.node), transposed(a.node)))  # one tall product
        return matmul(a.aligned(result.ndim), b.aligned(result.ndim))


_MATMUL = MatMul()


def transposed(x: Node) -> Node:
    return permute(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def before_widening(x: Node, half: DType) -> Node | None:
    """Return a float32 operand in half precision, if that is what it was converted from."""
    if isinstance(x.op, View) and (narrow := before_widening(x.inputs[0], half)):
        return x.op(narrow)
    return x.inputs[0] if x.op == Cast(FLOAT32) and x.inputs[0].dtype == half else None


def _widened(x: Node) -> Node:
    """Convert under a transpose or a broadcast, which the product can then read in place."""
    if isinstance(x.op, View) and x.size >= x.inputs[0].size:
        return x.op(cast(x.inputs[0], FLOAT32))
    return cast(x, FLOAT32)


def matmul(a: Node, b: Node) -> Node:
    """Multiply matrices of one dtype. Half precision is summed in float32, and rounded once."""
    if a.dtype in HALF:
        return cast(matmul(_widened(a), _widened(b)), a.dtype)
    if a.ndim > 2 and b.ndim == 2 and a.shape[-1] == b.shape[0]:
        # As one tall product, the gradient of `b` needs no matrix for each member of the stack.
        rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return reshape(_MATMUL(rows, b), (*a.shape[:-1], b.shape[1]))
    return _MATMUL(a, b)


def sum_of_products(a: Node, b: Node, axes: Sequence[int]) -> Node:
    """Return `a * b` summed over some axes, for nodes of one rank, as a product of matrices."""
    shape = broadcast_shapes(a.shape, b.shape)
    kept = [i for i in range(a.ndim) if i not in axes]
    rows = [i for i in kept if a.shape[i] != 1 == b.shape[i]]
    columns = [i for i in kept if b.shape[i] != 1 == a.shape[i]]
    if not axes or not (rows or columns or a.dtype in HALF):
        return total(multiply(a, b), axes)
    stack = [i for i in kept if i not in rows + columns]

    def matrices(x: Node, *sides: Sequence[int]) -> Node:
        x = broadcast_to(x, tuple(shape[i] if i in axes else n for i, n in enumerate(x.shape)))
        groups = [*([i] for i in stack), *sides]
        order = [i for group in groups for i in group]
        return reshape(permute(x, order), tuple(math.prod(shape[i] for i in g) for g in groups))

    order = stack + rows + columns
    product = matmul(matrices(a, rows, axes), matrices(b, axes, columns))
    return permute(reshape(product, tuple(shape[i] for i in order)), [*map(order.index, kept)])


def factors_of(x: Node) -> list[Node]:
    """Return nodes whose product, summed over any axis that they have past `x`'s, is `x`."""
    axes = [Axis(size) for size in x.shape]
    source, at = _under_views(x, flat([axis for axis in axes if axis.extent > 1]))
    places = [(source, at)]
    with contextlib.suppress(NotAffine):
        if source.op is multiply:
            places = [_stretched(y, source.shape, at) for y in source.inputs]
        elif type(source.op) is MatMul and source.inputs[0].size:
            *stack, row, column = at.unravelled(source.shape)
            inner = Axis(source.inputs[0].shape[-1])
            pairs = zip(source.inputs, ([row, inner.index], [inner.index, column]), strict=True)
            places = [
                _stretched(y, whole := source.shape[:-2] + y.shape[-2:], ravel(stack + own, whole))
                for y, own in pairs
            ]
            axes.append(inner)
    factors = []
    for y, at in places:
        sizes = [axis.extent if at.stride(axis) else 1 for axis in axes]
        sizes[x.ndim :] = (axis.extent for axis in axes[x.ndim :])
        factors.append(view(y, Layout(tuple(sizes), tuple(map(at.stride, axes)), at.offset)))
    return factors


def _stretched(x: Node, shape: Shape, at: Index) -> tuple[Node, Index]:
    return _under_views(x, at.through(contiguous(x.shape).broadcast(shape)))


def _under_views(x: Node, at: Index) -> tuple[Node, Index]:
    with contextlib.suppress(NotAffine):
        while isinstance(op := x.op, View):
            x, at = x.inputs[0], at.through(op.layout)
    return x, at
