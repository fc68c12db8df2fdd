"""Factorising a matrix once, where several routines would each do so, as under `grad`."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lazyframe.compiler.simplify import simplify
from lazyframe.dtypes import BOOL, FLOAT64, INT32, INT64, Array, component, promote
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes, Op
from lazyframe.primitives.arithmetic import less
from lazyframe.primitives.base import Host
from lazyframe.primitives.elementary import exp
from lazyframe.primitives.elementwise import Term, cast
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.linalg import SVD, CheckedSolve, Eig, Eigh, Routine, SignedLogDeterminant
from lazyframe.primitives.matrices import (
    Adjugate,
    Determinant,
    Solve,
    adjugate,
    identity,
    offsets,
    solve_lower,
    transposed,
)
from lazyframe.primitives.sources import Pick, literal
from lazyframe.primitives.views import View
from lazyframe.shapes import contiguous

LEAST_SIZE = 64  # below which factorising costs less than loading SciPy is worth
LEAST_THREADED = 2000
MOST_COLUMNS = 32  # of a right side that one thread of LAPACK solves for
_WITH_VECTORS: dict[Op, Routine] = {
    Eig(False): Eig(True),
    SVD(None): SVD("thin"),
    Eigh(False, "L"): Eigh(True, "L"),
    Eigh(False, "U"): Eigh(True, "U"),
}

_lock = threading.RLock()  # the number of threads is a setting of the process
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass(frozen=True, slots=True)
class Factorise(Host):
    """A matrix's factors in double precision, its pivots, a flag, and its determinant's sign and
    logarithm."""

    def infer(self, a: Node) -> ArrayType:
        return ArrayType((), BUNDLE)

    def reference(self, a: Array) -> tuple[Any, ...]:
        wide = np.array(a, promote((a.dtype, FLOAT64)), order="F")
        factors, pivots, info = _lapack("getrf", wide, overwrite_a=True)
        sizes, swaps = abs(factors.diagonal()), np.count_nonzero(pivots != np.arange(len(a)))
        sign = np.sign(factors.diagonal()).prod() * (-1) ** swaps + 0
        return factors.T, pivots.astype(INT32), info == 0, sign, np.log(sizes).sum()


@dataclass(frozen=True, slots=True)
class Substitute(Host):
    """The solution, given the results of `Factorise`, or NaN."""

    is_transposed: bool

    def infer(self, factors: Node, pivots: Node, is_ok: Node, b: Node) -> ArrayType:
        return b.type

    def reference(self, factors: Array, pivots: Array, is_ok: Array, b: Array) -> Array:
        x, _ = _lapack("getrs", factors.T, pivots, b, trans=int(self.is_transposed))
        return np.asarray(x, b.dtype) if is_ok else np.full_like(b, np.nan)


@dataclass(frozen=True, slots=True)
class RowOrder(Host):
    """The order of rows that LAPACK's swaps make, or its inverse."""

    is_inverse: bool

    def infer(self, pivots: Node) -> ArrayType:
        return ArrayType(pivots.shape, INT64)

    def reference(self, pivots: Array) -> Array:
        order = list(range(len(pivots)))
        for row, other in enumerate(pivots.tolist()):
            order[row], order[other] = order[other], order[row]
        return np.argsort(order) if self.is_inverse else np.array(order)


@dataclass(frozen=True, slots=True)
class AdjugateFrom(Host):
    """The adjugate of a matrix, given its inverse and its determinant too."""

    def infer(self, a: Node, inverted: Node, determinant: Node) -> ArrayType:
        return a.type

    def reference(self, a: Array, inverted: Array, determinant: Array) -> Array:
        return adjugate(a, inverted, determinant)


def _lapack(name: str, factors: Array, *others: Array, **options: int) -> Any:
    """Call SciPy's LAPACK. Its threads and NumPy's can stall each other for a tenth of a second,
    so work that takes less than that is done on one."""
    from scipy.linalg import get_lapack_funcs

    routine = get_lapack_funcs(name, [factors])
    with _lock, _libraries().limit(limits=1 if len(factors) < LEAST_THREADED else None):
        return routine(factors, *others, **options)


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def share_factors(graph: Graph) -> Graph:
    """Return a simplified graph in which the routines on one matrix have one factorisation."""
    users = {node: _matrix(node.inputs[0]) for node in graph.nodes if _uses_factors(node)}
    counts = Counter(matrix for matrix, _ in users.values())
    routines = {(node.op, node.inputs) for node in graph.nodes if isinstance(node.op, Routine)}
    wishes: dict[tuple[Op, Nodes], Routine | None] = {
        (op, x): _WITH_VECTORS.get(op) for op, x in routines
    }
    fuller = {(op, x): other for (op, x), other in wishes.items() if (other, x) in routines}
    if len(counts) == len(users) and not fuller:
        return graph
    new: dict[Node, Node] = {}
    results: dict[Node, Sequence[Node]] = {}
    for node in graph.nodes:
        op, inputs = node.op, tuple(new[x] for x in node.inputs)
        if isinstance(op, Pick) and node.inputs[0] in results:
            new[node] = results[node.inputs[0]][op.number]
            continue
        new[node] = node.with_inputs(inputs)
        if node in users and counts[users[node][0]] > 1:
            results[node] = _from_factors(op, new[users[node][0]], users[node][1], *inputs)
            new[node] = results[node][0]
        elif routine := fuller.get((op, node.inputs)):
            values, *_, is_ok = routine.picked(routine(*inputs))
            results[node] = values, is_ok
    return simplify(replace(graph, outputs=tuple(new[x] for x in graph.outputs)))


def _uses_factors(node: Node) -> bool:
    if node.op not in (Solve(), CheckedSolve(), Determinant(), SignedLogDeterminant(), Adjugate()):
        return False
    is_single = all(x.ndim == 2 and x.size for x in node.inputs)
    return is_single and node.inputs[0].shape[0] >= LEAST_SIZE


def _matrix(a: Node) -> tuple[Node, bool]:
    """Return the matrix that `a` is, or is the transpose of, and which."""
    is_transposed = a.op == View(contiguous(a.shape).permuted((1, 0)))
    return (a.inputs[0], True) if is_transposed and a.inputs[0].type == a.type else (a, False)


def _from_factors(op: Op, matrix: Node, is_transposed: bool, a: Node, *b: Node) -> Nodes:
    """Return an op's results. Equal nodes are merged afterwards."""
    bundle, wide = Factorise()(matrix), promote((a.dtype, FLOAT64))
    types = [(a.shape, wide), (a.shape[:1], INT32), ((), BOOL), ((), wide), ((), FLOAT64)]
    *factors, sign, logarithm = (Pick(i, ArrayType(*own))(bundle) for i, own in enumerate(types))
    determinant = (Term(sign) * exp.of(Term(logarithm)).to(wide)).to(a.dtype).node
    match op:
        case SignedLogDeterminant():
            return cast(sign, a.dtype), cast(logarithm, component(a.dtype)), literal(True, BOOL)
        case Determinant():
            return (determinant,)
        case Adjugate():
            inverse = _solved(factors, identity(Term(a)).node, is_transposed)
            return (AdjugateFrom()(a, inverse, determinant),)
    return _solved(factors, b[0], is_transposed), factors[-1]


def _solved(factored: Sequence[Node], b: Node, is_transposed: bool) -> Node:
    factors, pivots, is_ok = factored
    if b.shape[1] <= MOST_COLUMNS or b.dtype.kind == "c":
        return Substitute(is_transposed)(factors, pivots, is_ok, b)

    def reordered(x: Term) -> Term:
        starts = Term(RowOrder(is_transposed)(pivots)) * b.shape[1]
        return Term(Gather(contiguous(b.shape[1:]))(x.node, starts.node))

    both, x = transposed(Term(factors)), Term(b).to(factors.dtype)
    is_below = less.of(offsets(both), 0)
    lower, upper = is_below.choose(both, identity(both)), is_below.choose(0, both)
    if is_transposed:
        lower, upper = transposed(upper), transposed(lower)
    x = Term(Solve(True)(upper.node, solve_lower(lower, x if is_transposed else reordered(x)).node))
    return Term(is_ok).choose(reordered(x) if is_transposed else x, math.nan).to(b.dtype).node
