"""Solving with and factorising stacks of matrices, which NumPy's LAPACK does.

No reference raises. A routine that can fail gives, last, a flag for each matrix, for a check.
Derivatives of routines on Hermitian matrices symmetrise the tangent, as JAX's do.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lazyframe.dtypes import BOOL, COMPLEX64, Array, component, promote
from lazyframe.errors import TraceError
from lazyframe.graph import BUNDLE, ArrayType, Node, Nodes
from lazyframe.primitives.arithmetic import absolute, less, nonzero
from lazyframe.primitives.base import Tangents
from lazyframe.primitives.batching import Batch, Stacked
from lazyframe.primitives.elementwise import Term, equal
from lazyframe.primitives.matrices import (
    Solve,
    adjoint,
    as_column,
    as_row,
    at_largest,
    diagonal,
    hermitian,
    inverse,
    offsets,
    or_nan,
    product,
    quotient,
    require_square,
    solve_lower,
    stack_of,
    trace,
)
from lazyframe.primitives.sources import Pick
from lazyframe.primitives.views import slice_axis

BLOCK_ROWS = 1024


class Routine(Stacked):
    """A LAPACK routine with several results, and a last one that says where it succeeded."""

    __slots__ = ()

    def types(self, *inputs: Any, **_: Any) -> list[ArrayType]:
        """Return the results' types, without the flag's. Arrays serve as well as nodes."""
        raise NotImplementedError

    def compute(self, *arrays: Any, **_: Any) -> Sequence[Array]:
        """Return the results, or raise `LinAlgError`."""
        raise NotImplementedError

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> Sequence[Term]:
        """Return the results' tangents, for a routine of one input."""
        raise NotImplementedError

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        self.types(*inputs)
        return ArrayType((), BUNDLE)

    def reference(self, *arrays: Array, **_: Any) -> list[Array]:
        return or_nan(self.compute, arrays, self.types(*arrays))

    def picked(self, bundle: Node) -> list[Node]:
        """Return the results and the flag."""
        types = [*self.types(*bundle.inputs), ArrayType(stack_of(bundle.inputs), BOOL)]
        return [Pick(number, own)(bundle) for number, own in enumerate(types)]

    def of(self, a: Term) -> list[Term]:
        """Apply the routine inside a rule, where a failure shows as NaN."""
        return [Term(x) for x in self.picked(self(a.node))[:-1]]

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> list[Node | None]:
        assert tangents[0]
        results = [Term(x) for x in self.picked(result)[:-1]]
        found = self.tangents(results, Term(primals[0]), Term(tangents[0]))
        return [*(t.to(x.dtype).node for t, x in zip(found, results, strict=True)), None]

    def batch(self, result: Node, *inputs: Batch, **_: Any) -> list[Node]:
        return self.picked(Stacked.batch(self, result, *inputs))


@dataclass(frozen=True, slots=True)
class CheckedSolve(Routine):
    """`Solve`, with the flag."""

    def types(self, a: Node, b: Node) -> list[ArrayType]:
        return [Solve().infer(a, b)]

    def compute(self, a: Array, b: Array) -> list[Array]:
        return [np.linalg.solve(a, b)]

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> list[Node | None]:
        return [Solve().jvp(self.picked(result)[0], primals, tangents), None]


@dataclass(frozen=True, slots=True)
class Cholesky(Routine):
    """The lower triangular `L` with `L @ L.H == a`."""

    def types(self, a: Node) -> list[ArrayType]:
        require_square(a)
        return [ArrayType(a.shape, a.dtype)]

    def compute(self, a: Array) -> list[Array]:
        return [np.linalg.cholesky(a)]

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        (lower,) = results
        inner = solve_lower(lower, adjoint(solve_lower(lower, hermitian(da))))
        half = less.of(offsets(a), 0).choose(inner, equal.of(offsets(a), 0).choose(inner * 0.5, 0))
        return [product(lower, half)]


@dataclass(frozen=True, slots=True)
class SignedLogDeterminant(Routine):
    """The determinant's sign, and the logarithm of its magnitude."""

    def types(self, a: Node) -> list[ArrayType]:
        require_square(a)
        return [ArrayType(a.shape[:-2], dtype) for dtype in (a.dtype, component(a.dtype))]

    def compute(self, a: Array) -> Sequence[Array]:
        return np.linalg.slogdet(a)

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        change = trace(inverse(a), da)
        return [results[0] * _imaginary(change), change]


def _imaginary(x: Term) -> Term:
    """Return `x` without its real part."""
    return x - x.to(component(x.dtype)).to(x.dtype)


def _gaps(values: Term) -> Term:
    """Return `1 / (values[j] - values[i])` at `[i, j]`, and zero on the diagonal."""
    differences = as_row(values) - as_column(values)
    return equal.of(offsets(differences), 0).choose(0, 1 / differences)


@dataclass(frozen=True, slots=True)
class Eigh(Routine):
    """The rising eigenvalues of Hermitian matrices, from their triangles "L" or "U"."""

    with_vectors: bool
    triangle: Literal["L", "U"]

    def types(self, a: Node) -> list[ArrayType]:
        require_square(a)
        values = ArrayType(a.shape[:-1], component(a.dtype))
        return [values, ArrayType(a.shape, a.dtype)] if self.with_vectors else [values]

    def compute(self, a: Array) -> Sequence[Array]:
        if self.with_vectors:
            return np.linalg.eigh(a, self.triangle)
        return [np.linalg.eigvalsh(a, self.triangle)]

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        values, vectors = results if self.with_vectors else Eigh(True, self.triangle).of(a)
        inner = product(adjoint(vectors), hermitian(da), vectors)
        moved = product(vectors, inner * _gaps(values).to(a.dtype))
        return [diagonal(inner), moved][: len(results)]


@dataclass(frozen=True, slots=True)
class Eig(Routine):
    """The complex eigenvalues of any matrices. A vector has length 1 and a real largest element."""

    with_vectors: bool

    def types(self, a: Node) -> list[ArrayType]:
        require_square(a)
        dtype = promote((a.dtype, COMPLEX64))
        return [ArrayType(shape, dtype) for shape in (a.shape[:-1], a.shape)][
            : 1 + self.with_vectors
        ]

    def compute(self, a: Array) -> Sequence[Array]:
        return np.linalg.eig(a) if self.with_vectors else [np.linalg.eigvals(a)]

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        values, v = results if self.with_vectors else Eig(True).of(a)
        inner = quotient(v, product(da.to(v.dtype), v))
        dv = product(v, inner * _gaps(values))
        stretch = diagonal(product(adjoint(v), dv))
        turn = at_largest(absolute.of(v), dv / nonzero(v))
        dv = dv - v * as_row(stretch - _imaginary(stretch) + _imaginary(turn))
        return [diagonal(inner), dv][: len(results)]


def _require_thin(is_full: bool, a: Term, remedy: str) -> None:
    if is_full:
        raise TraceError(f"the full factors of a {a.node.type} have no derivative", remedy=remedy)


@dataclass(frozen=True, slots=True)
class QR(Routine):
    """A factor with orthonormal columns, and an upper triangular one."""

    is_complete: bool

    def types(self, a: Node) -> list[ArrayType]:
        *stack, m, n = a.shape
        k = m if self.is_complete else min(m, n)
        return [ArrayType((*stack, m, k), a.dtype), ArrayType((*stack, k, n), a.dtype)]

    def compute(self, a: Array) -> Sequence[Array]:
        return np.linalg.qr(a, "complete" if self.is_complete else "reduced")

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        (q, r), (m, n) = results, a.node.shape[-2:]
        _require_thin(self.is_complete and m > n, a, 'Use mode="reduced".')
        square, moved = (Term(slice_axis(x.node, x.node.ndim - 1, slice(m))) for x in (r, da))
        divided = adjoint(solve_lower(adjoint(square), adjoint(moved)))
        inner = product(adjoint(q), divided)
        below = less.of(offsets(inner), 0).choose(inner, 0)
        turn = below - adjoint(below) + equal.of(offsets(inner), 0).choose(_imaginary(inner), 0)
        return [product(q, turn - inner) + divided, product(adjoint(q), da) - product(turn, r)]


def _tall_svd(a: Array) -> tuple[Array, Array, Array]:
    """Decompose blocks of rows that fit a cache, and then what is left of them all."""
    count, width = len(a) // BLOCK_ROWS, a.shape[1]
    whole = count * BLOCK_ROWS
    inner, sizes, bases = np.linalg.svd(a[:whole].reshape(count, BLOCK_ROWS, width), False)
    left = np.concatenate([(sizes[..., None] * bases).reshape(-1, width), a[whole:]])
    outer, s, vh = np.linalg.svd(left, False)
    u = inner @ outer[: count * width].reshape(count, width, width)
    return s, np.concatenate([u.reshape(whole, width), outer[count * width :]]), vh


@dataclass(frozen=True, slots=True)
class SVD(Routine):
    """The falling singular values, then `U` and `Vh` if `vectors` is "thin" or "full".

    If it is "any", they are thin, and their signs need not be NumPy's.
    """

    vectors: str | None

    def types(self, a: Node) -> list[ArrayType]:
        *stack, m, n = a.shape
        left, right = (m, n) if self.vectors == "full" else (min(m, n),) * 2
        factors = [ArrayType((*stack, *shape), a.dtype) for shape in ((m, left), (right, n))]
        return [
            ArrayType((*stack, min(m, n)), component(a.dtype)),
            *factors[: 2 * bool(self.vectors)],
        ]

    def compute(self, a: Array) -> Sequence[Array]:
        if np.isinf(a).any():  # on which LAPACK may never return
            raise np.linalg.LinAlgError
        if not self.vectors:
            return [np.linalg.svdvals(a)]
        if self.vectors == "any" and a.ndim == 2 and 0 < 8 * a.shape[1] <= BLOCK_ROWS < len(a):
            return _tall_svd(a)
        u, s, vh = np.linalg.svd(a, self.vectors == "full")
        return s, u, vh

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        m, n = a.node.shape[-2:]
        _require_thin(self.vectors == "full" and m != n, a, "Use full_matrices=False.")
        s, u, vh = results if self.vectors else SVD("thin").of(a)
        s, v = s.to(a.dtype), adjoint(vh)
        inner = product(adjoint(u), da, v)
        gaps, reciprocal = _gaps(s * s), as_row(1 / nonzero(s))
        phase = equal.of(offsets(inner), 0).choose(_imaginary(inner) * reciprocal, 0)
        du = product(u, hermitian(inner * as_row(s)) * 2 * gaps + phase)
        dv = product(v, hermitian(inner * as_column(s)) * 2 * gaps)
        if m > n:
            du = du + (product(da, v) - product(u, inner)) * reciprocal
        if n > m:
            dv = dv + (product(adjoint(da), u) - product(v, adjoint(inner))) * reciprocal
        return [diagonal(inner), du, adjoint(dv)][: len(results)]


@dataclass(frozen=True, slots=True)
class PseudoInverse(Routine):
    """The inverse on the singular values above a share of the largest, given as 1 by 1 matrices."""

    def types(self, a: Node, share: Node) -> list[ArrayType]:
        return [ArrayType((*stack_of([a, share]), a.shape[-1], a.shape[-2]), a.dtype)]

    def compute(self, a: Array, share: Array) -> list[Array]:
        if np.isinf(a).any():
            raise np.linalg.LinAlgError
        return [np.linalg.pinv(np.broadcast_arrays(a, share)[0], share[..., 0, 0])]

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> list[Node | None]:
        return Routine.jvp(self, result, primals, tangents) if tangents[0] else [None, None]

    def tangents(self, results: Sequence[Term], a: Term, da: Term) -> list[Term]:
        (p,) = results
        right = product(p, adjoint(p), adjoint(da))
        left = product(adjoint(da), adjoint(p), p)
        outside = right - product(right, a, p) + left - product(p, product(a, left))
        return [outside - product(p, da, p)]
