"""Combining the elements along axes: totals and running totals."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lazyframe.dtypes import BOOL, COMPLEX, FLOAT32, FLOATING, HALF, Array, DType
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel import values
from lazyframe.kernel.expr import Expr, Monoid, fold
from lazyframe.kernel.index import Index, ravel
from lazyframe.primitives.arithmetic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    maximum,
    minimum,
    not_equal,
)
from lazyframe.primitives.base import Nest, Operand, Primitive, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Elementwise, Term, add, cast, equal, multiply
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.trees import tree_running, tree_total
from lazyframe.primitives.views import (
    broadcast_to,
    flipped,
    permute,
    reshape,
)
from lazyframe.shapes import Shape, contiguous


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Monoid):
    """A monoid, with the elementwise primitive that it repeats."""

    op: Elementwise

    @property
    def ufunc(self) -> np.ufunc:
        found: np.ufunc = getattr(np, self.op.name)
        return found


def _reduction(name: str, op: Elementwise, identity: Callable[[DType], float]) -> Reduction:
    def combine(a: Expr, b: Expr) -> Expr:
        result = op.element(a.dtype, a, b)
        assert isinstance(result, Expr)
        return result

    return Reduction(name, combine, identity, op)


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype in FLOATING:
        return -math.inf, math.inf
    return (False, True) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


# On bools, SUM is "any" and PRODUCT is "all".
SUM = _reduction("sum", add, lambda dtype: 0)
PRODUCT = _reduction("product", multiply, lambda dtype: 1)
MAX = _reduction("max", maximum, lambda dtype: _limits(dtype)[0])
MIN = _reduction("min", minimum, lambda dtype: _limits(dtype)[1])
AND = _reduction("and", bitwise_and, lambda dtype: (~np.zeros((), dtype)).item())
OR = _reduction("or", bitwise_or, lambda dtype: 0)
XOR = _reduction("xor", bitwise_xor, lambda dtype: 0)


def _check_dtype(kind: Reduction, dtype: DType) -> None:
    if dtype in HALF or dtype not in kind.op.accepts:
        raise DTypeError(f"there is no {kind} of this dtype", remedy="Convert with astype.")


@functools.lru_cache(maxsize=4096)
def _total_type(kind: Reduction, axes: tuple[int, ...], shape: Shape, dtype: DType) -> ArrayType:
    _check_dtype(kind, dtype)
    if kind in (MAX, MIN) and any(shape[axis] == 0 for axis in axes):
        raise ShapeError(f"an axis of size zero has no {kind}")
    return ArrayType(tuple(n for i, n in enumerate(shape) if i not in axes), dtype)


def _folded(kind: Reduction, over: Sequence[Index], x: values.Value, running: bool) -> values.Value:
    axes = [axis for index in over for axis in index.axes]
    return values.each(lambda part: fold(kind, axes, part, running=running), x)


@dataclass(frozen=True, slots=True)
class Reduce(Primitive):
    """Combine along sorted axes, which the result lacks. Half precision must be widened first."""

    kind: Reduction
    axes: tuple[int, ...]

    def infer(self, x: Node) -> ArrayType:
        return _total_type(self.kind, self.axes, x.shape, x.dtype)

    def reference(self, x: Array) -> Array:
        result: Array = self.kind.ufunc.reduce(x, self.axes, x.dtype)
        return result

    def is_native(self, node: Node) -> bool:
        return node.dtype not in COMPLEX or self.kind is SUM

    def build(self, nest: Nest, x: Operand) -> None:
        at = [nest.loops((n,), folded=i in self.axes)[0] for i, n in enumerate(x.shape)]
        kept = [index for axis, index in enumerate(at) if axis not in self.axes]
        total = _folded(self.kind, [at[axis] for axis in self.axes], x[ravel(at, x.shape)], False)
        nest.store(ravel(kept, nest.result.shape), total)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        (x,), (tangent,) = primals, tangents
        assert tangent
        if self.kind is SUM:
            return self(tangent)
        if self.kind is PRODUCT:
            return self._product_tangent(result, x, tangent)
        wins = equal(x, self._restored(result, x.shape))
        share = Term(total(Term(wins).choose(Term(tangent), 0).node, self.axes))
        return (share / Term(total(cast(wins, x.dtype), self.axes))).node

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return (broadcast_to(self._restored(cotangent, inputs[0].shape), inputs[0].shape),)

    def batch(self, result: Node, x: Batch) -> Node:
        return Reduce(self.kind, tuple(axis + 1 for axis in self.axes))(x.node)

    def _restored(self, result: Node, shape: Shape) -> Node:
        return reshape(result, tuple(1 if i in self.axes else n for i, n in enumerate(shape)))

    def _product_tangent(self, result: Node, x: Node, tangent: Node) -> Node | None:
        # A tree of multiplications, since dividing the product by each factor fails at zeros.
        if not x.size:
            return None
        order = [*self.axes, *(axis for axis in range(x.ndim) if axis not in self.axes)]
        shape = (x.size // result.size, *result.shape)
        dual = [reshape(permute(node, order), shape) for node in (x, tangent)]
        return reshape(tree_total(multiply_duals, dual)[1], result.shape)


@dataclass(frozen=True, slots=True)
class Accumulate(Primitive):
    """The running total along one axis, in NumPy's order."""

    kind: Reduction
    axis: int

    def infer(self, x: Node) -> ArrayType:
        _check_dtype(self.kind, x.dtype)
        return x.type

    def reference(self, x: Array) -> Array:
        return self.kind.ufunc.accumulate(x, self.axis, x.dtype)

    def is_native(self, node: Node) -> bool:
        return node.dtype not in COMPLEX or self.kind is SUM

    def build(self, nest: Nest, x: Operand) -> None:
        at = [nest.loops((n,), ordered=i == self.axis)[0] for i, n in enumerate(x.shape)]
        place = ravel(at, x.shape)
        nest.store(place, _folded(self.kind, [at[self.axis]], x[place], True))

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        (x,), (tangent,) = primals, tangents
        assert tangent
        if self.kind is SUM:
            return self(tangent)
        if self.kind is PRODUCT:
            return tree_running(multiply_duals, [x, tangent], self.axis)[1]
        from lazyframe.primitives.indexing import Gather  # its scatters are built on reductions

        # Each result is the latest element that was the extreme when it came.
        leads = Term(add(equal(x, result), not_equal(x, x)))
        places = leads.choose(Term(reshape(Iota(x.size)(), x.shape)), 0)
        return Gather(contiguous(()))(tangent, Accumulate(MAX, self.axis)(places.node))

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return (flipped(self(flipped(cotangent, self.axis)), self.axis),)

    def batch(self, result: Node, x: Batch) -> Node:
        return Accumulate(self.kind, self.axis + 1)(x.node)


def multiply_duals(a: Sequence[Node], b: Sequence[Node]) -> list[Node]:
    """Multiply two pairs of a value and its tangent."""
    return [multiply(a[0], b[0]), add(multiply(a[1], b[0]), multiply(b[1], a[0]))]


def reduce(kind: Reduction, x: Node, axes: Sequence[int]) -> Node:
    """Combine along axes. Half precision is combined in float32, and rounded once."""
    if not axes:
        return x
    op = _reducer(kind, *axes)
    return cast(op(cast(x, FLOAT32)), x.dtype) if x.dtype in HALF else op(x)


@functools.lru_cache(maxsize=1024)
def _reducer(kind: Reduction, *axes: int) -> Reduce:
    return Reduce(kind, tuple(sorted(axes)))


def total(x: Node, axes: Sequence[int]) -> Node:
    return reduce(SUM, x, axes)


def unbroadcast(x: Node, shape: Shape) -> Node:
    """Sum over the axes that broadcasting from `shape` added or stretched."""
    if x.shape == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(total(x, [i for i, n in enumerate(padded) if n != x.shape[i]]), shape)
