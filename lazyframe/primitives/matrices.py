"""Functions of stacks of square matrices, and the algebra that derivative rules are written in."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe.dtypes import FLOAT64, Array, promote
from lazyframe.errors import ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.primitives import products, views
from lazyframe.primitives.arithmetic import conj
from lazyframe.primitives.base import Tangents
from lazyframe.primitives.batching import Batch, Stacked
from lazyframe.primitives.elementwise import Term, equal
from lazyframe.primitives.reductions import MAX, reduce, total
from lazyframe.primitives.sources import Iota
from lazyframe.shapes import Layout, Shape, broadcast_shapes, contiguous

LARGEST_UNDIVIDED_TRIANGLE = 32
WORST_INVERTED = 100  # the condition beyond which an adjugate comes from singular values


def require_square(a: Node) -> None:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ShapeError("it needs square matrices")


def stack_of(operands: Sequence[Node | Array]) -> Shape:
    """Return the shape that the axes before the matrices broadcast to."""
    return broadcast_shapes(*(x.shape[:-2] for x in operands))


def or_nan(
    compute: Callable[..., Sequence[Array]],
    arrays: Sequence[Array],
    types: Sequence[ArrayType],
    xp: Any = np,
) -> list[Array]:
    """Return a routine's results, with NaN where it fails, and whether each matrix succeeded.

    Here and below, `xp` is the arrays' library: NumPy or CuPy.
    """
    stack = stack_of(arrays)
    is_ok = xp.ones(stack, bool)
    try:
        results = compute(*arrays)
    except np.linalg.LinAlgError:  # NumPy does not say which, and the others may yet be wanted
        results = [xp.full(shape, np.nan, dtype) for shape, dtype in types]
        arrays = [xp.broadcast_to(x, stack + x.shape[-2:]) for x in arrays]
        for at in np.ndindex(stack):
            try:
                for whole, part in zip(results, compute(*(x[at] for x in arrays)), strict=True):
                    whole[at] = part
            except np.linalg.LinAlgError:
                is_ok[at] = False
    pairs = zip(results, types, strict=True)
    return [*(xp.asarray(x, dtype, order="C") for x, (_, dtype) in pairs), is_ok]


def product(*factors: Term) -> Term:
    return Term(functools.reduce(products.matmul, (x.node for x in factors)))


def transposed(x: Term) -> Term:
    return Term(products.transposed(x.node))


def conjugate(x: Term) -> Term:
    return conj.of(x) if x.dtype.kind == "c" else x


def adjoint(x: Term) -> Term:
    return transposed(conjugate(x))


def hermitian(x: Term) -> Term:
    return (x + adjoint(x)) * 0.5


def as_row(x: Term) -> Term:
    return Term(views.reshape(x.node, (*x.node.shape[:-1], 1, x.node.shape[-1])))


def as_column(x: Term) -> Term:
    return Term(views.reshape(x.node, (*x.node.shape, 1)))


def diagonal(x: Term) -> Term:
    shape, strides, _ = contiguous(x.node.shape)
    return Term(views.view(x.node, Layout(shape[:-1], (*strides[:-2], shape[-1] + 1))))


def offsets(x: Term) -> Term:
    """Return the number of the diagonal that each element of square matrices is on."""
    places = Term(Iota(x.node.shape[-1])())
    return places - as_column(places)


def trace(a: Term, b: Term) -> Term:
    """Return the trace of `a @ b`."""
    terms = (transposed(a) * b).node
    return Term(total(terms, (terms.ndim - 2, terms.ndim - 1)))


def at_largest(sizes: Term, x: Term) -> Term:
    """Return from each column of `x` the element where `sizes` is largest."""
    rows = (x.node.ndim - 2,)
    wins = equal.of(sizes, as_row(Term(reduce(MAX, sizes.node, rows))))
    return Term(total(wins.choose(x, 0).node, rows)) / Term(total(wins.to(x.dtype).node, rows))


def quotient(a: Term, b: Term) -> Term:
    return Term(Solve()(a.node, b.node))


def identity(a: Term) -> Term:
    return equal.of(offsets(a), 0).to(a.dtype)


def inverse(a: Term) -> Term:
    return quotient(a, identity(a))


def solve_lower(a: Term, b: Term) -> Term:
    """Solve with a lower triangle, which is an upper one with all in reverse order."""
    x = Solve(True)(views.flipped(a.node, -2, -1), views.flipped(b.node, -2))
    return Term(views.flipped(x, -2))


@dataclass(frozen=True, slots=True)
class Solve(Stacked):
    """The `x` with `a @ x == b`, or NaN. If `is_upper`, `a` is zero below its diagonal."""

    is_upper: bool = False

    def infer(self, a: Node, b: Node) -> ArrayType:
        require_square(a)
        if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
            raise ShapeError(f"the right side must have {a.shape[-1]} rows")
        return ArrayType(stack_of([a, b]) + b.shape[-2:], a.dtype)

    def reference(self, a: Array, b: Array) -> Array:
        if self.is_upper and a.shape[-1] > LARGEST_UNDIVIDED_TRIANGLE:
            half = a.shape[-1] // 2
            late = self.reference(a[..., half:, half:], b[..., half:, :])
            rest = b[..., :half, :] - a[..., :half, half:] @ late
            return np.concatenate([self.reference(a[..., :half, :half], rest), late], -2)
        # An upper triangle needs no pivoting, so that this is plain substitution.
        type = ArrayType(stack_of([a, b]) + b.shape[-2:], a.dtype)
        return or_nan(lambda a, b: [np.linalg.solve(a, b)], [a, b], [type])[0]

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        da, db = tangents
        if da:
            moved = product(Term(da), Term(result))
            db = (Term(db) - moved if db else -moved).node
        assert db
        return self(primals[0], db)

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        solve = solve_lower if self.is_upper else quotient
        return None, solve(transposed(Term(inputs[0])), Term(cotangent)).node


@dataclass(frozen=True, slots=True)
class Determinant(Stacked):
    """The determinant."""

    def infer(self, a: Node) -> ArrayType:
        require_square(a)
        return ArrayType(a.shape[:-2], a.dtype)

    def reference(self, a: Array) -> Array:
        return np.asarray(np.linalg.det(a))

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and trace(Term(Adjugate()(*primals)), Term(tangents[0])).node


def adjugate(a: Array, inverted: Array, determinant: Array) -> Array:
    """Return the product of the other two where that is accurate, or else use singular values."""
    condition = np.abs(a).max(initial=0) * np.abs(inverted).max(initial=0)
    is_in_range = np.isfinite(determinant) & (abs(determinant) >= np.finfo(a.dtype).tiny)
    if condition < WORST_INVERTED and is_in_range.all():
        return np.asarray(determinant * inverted)
    return np.asarray(adjugate_by_svd(a))


@dataclass(frozen=True, slots=True)
class Adjugate(Stacked):
    """The determinant times the inverse, which a singular matrix has too."""

    def infer(self, a: Node) -> ArrayType:
        return a.type

    def reference(self, a: Array) -> Array:
        inverted = Solve().reference(a, np.eye(a.shape[-1], dtype=a.dtype))
        return adjugate(a, inverted, np.linalg.det(a)[..., None, None])

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        assert tangents[0]
        inverted, da = inverse(Term(primals[0])), Term(tangents[0])
        growth = as_column(as_column(trace(inverted, da)))
        return (growth * Term(result) - product(inverted, da, Term(result))).node


def adjugate_by_svd(a: Array, xp: Any = np) -> Any:
    is_finite = xp.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = xp.linalg.svd(xp.where(is_finite, a, 0))
    others = xp.where(xp.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    sign = xp.linalg.det(u @ vh)[..., None, None]
    return xp.where(is_finite, sign * ((u * others[..., None, :]) @ vh).conj().mT, np.nan)


def exponential(*series: Array, xp: Any = np) -> Array:
    """Return the exponential of the first array or, given a second, its derivative along that.

    It halves until a Padé approximant is exact to double precision, then squares as often. Each
    value has its derivative beside it, along a first axis.
    """

    def times(x: Array, y: Array) -> Array:
        z: Array = x[0] @ y
        z[1:] += x[1:] @ y[0]
        return z

    def half(first: int) -> Any:
        """Return the terms of every other order, as a polynomial in the square."""
        weights = [math.comb(13, k) / math.perm(26, k) for k in range(first, 14, 2)]
        low, high = (xp.tensordot(xp.asarray(weights[at : at + 3]), powers, 1) for at in (1, 4))
        low[0] += weights[0] * xp.eye(x.shape[-1])
        return low + times(powers[2], high)

    if not series[0].size:
        return series[0]
    x = xp.stack(xp.broadcast_arrays(*series)).astype(promote((series[0].dtype, FLOAT64)))
    norms = xp.abs(x[0]).sum(-2, keepdims=True).max(-1, keepdims=True)
    halvings = xp.maximum(xp.frexp(norms / 4)[1], 0)
    x = xp.where(xp.isfinite(norms), x, 0) * 0.5**halvings
    fourth = times(square := times(x, x), square)
    powers = xp.stack([square, fourth, times(square, fourth)])
    even, odd = half(0), times(x, half(1))
    result, below = even + odd, even - odd
    result[0] = xp.linalg.solve(below[0], result[0])
    if len(series) > 1:
        result[1] = xp.linalg.solve(below[0], result[1] - below[1] @ result[0])
    for step in range(int(halvings.max())):
        xp.copyto(result, times(result, result), where=step < halvings)
    found: Array = xp.where(xp.isfinite(norms), result[-1], np.nan)
    return found.astype(series[0].dtype)


@dataclass(frozen=True, slots=True)
class Exponential(Stacked):
    """The matrix exponential."""

    def infer(self, a: Node) -> ArrayType:
        require_square(a)
        return a.type

    def reference(self, a: Array) -> Array:
        return exponential(a)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and ExponentialSlope()(primals[0], tangents[0])


@dataclass(frozen=True, slots=True)
class ExponentialSlope(Stacked):
    """The derivative of the exponential at `a` along `e`, a block of that of `[[a, e], [0, a]]`."""

    def infer(self, a: Node, e: Node) -> ArrayType:
        return a.type

    def reference(self, a: Array, e: Array) -> Array:
        return exponential(a, e)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        zero, rank, size = views.zeros(*result.type), result.ndim, result.shape[-1]

        def blocks(a: Node, e: Node) -> Node:
            rows = [views.concatenate(row, rank - 1) for row in ([a, e], [zero, a])]
            return views.concatenate(rows, rank - 2)

        whole = self(blocks(*primals), blocks(*(tangent or zero for tangent in tangents)))
        top = views.slice_axis(whole, rank - 2, slice(size))
        return views.slice_axis(top, rank - 1, slice(size, None))

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return None, self(products.transposed(inputs[0]), cotangent)

    def batch(self, result: Node, *inputs: Batch, **_: Any) -> Node:
        return self(*(x.full() for x in inputs))
