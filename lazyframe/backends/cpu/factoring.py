"""Factorising a matrix once, where it or its transpose is solved with several times."""

from __future__ import annotations

import functools
import os
import threading
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lazyframe.dtypes import BOOL, FLOAT64, INT32, Array, promote
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes
from lazyframe.primitives.base import Host
from lazyframe.primitives.linalg import CheckedSolve
from lazyframe.primitives.matrices import Solve
from lazyframe.primitives.sources import Pick
from lazyframe.primitives.views import View
from lazyframe.shapes import contiguous

LEAST_SIZE = 64  # below which factorising costs less than loading SciPy is worth
LEAST_THREADED = 2000

_lock = threading.RLock()  # the number of threads is a setting of the process
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass(frozen=True, slots=True)
class Factorise(Host):
    """LAPACK's factors of a matrix, in double precision as in NumPy, its pivots and a flag."""

    def infer(self, a: Node) -> ArrayType:
        return ArrayType((), BUNDLE)

    def reference(self, a: Array) -> tuple[Array, Array, bool]:
        wide = np.array(a, promote((a.dtype, FLOAT64)), order="F")
        factors, pivots, info = _lapack("getrf", wide, overwrite_a=True)
        return factors.T, pivots.astype(INT32), info == 0


@dataclass(frozen=True, slots=True)
class Substitute(Host):
    """The solution, given the results of `Factorise`, or NaN."""

    is_transposed: bool

    def infer(self, factors: Node, pivots: Node, is_ok: Node, b: Node) -> ArrayType:
        return b.type

    def reference(self, factors: Array, pivots: Array, is_ok: Array, b: Array) -> Array:
        x, _ = _lapack("getrs", factors.T, pivots, b, trans=int(self.is_transposed))
        return np.asarray(x, b.dtype) if is_ok else np.full_like(b, np.nan)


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
    """Return a simplified graph with the solves that have a matrix in common on its factors."""
    solves = {node: _matrix(node.inputs[0]) for node in graph.nodes if _is_large_solve(node)}
    counts = Counter(matrix for matrix, _ in solves.values())
    if len(counts) == len(solves):
        return graph
    new: dict[Node, Node] = {}
    factored: dict[Node, list[Node]] = {}
    results: dict[Node, Nodes] = {}
    for node in graph.nodes:
        if node in solves and counts[solves[node][0]] > 1:
            matrix, is_transposed = solves[node]
            if matrix not in factored:
                factored[matrix] = _factored(new[matrix])
            new[node] = Substitute(is_transposed)(*factored[matrix], new[node.inputs[1]])
            results[node] = new[node], factored[matrix][-1]
        elif isinstance(node.op, Pick) and node.inputs[0] in results:
            new[node] = results[node.inputs[0]][node.op.number]
        else:
            new[node] = node.with_inputs(tuple(new[x] for x in node.inputs))
    return replace(graph, outputs=tuple(new[x] for x in graph.outputs))


def _is_large_solve(node: Node) -> bool:
    if node.op not in (Solve(), CheckedSolve()):
        return False
    a, b = node.inputs
    return a.ndim == b.ndim == 2 and a.shape[0] >= LEAST_SIZE and b.size > 0


def _matrix(a: Node) -> tuple[Node, bool]:
    """Return the matrix that `a` is, or is the transpose of, and which."""
    is_transposed = a.op == View(contiguous(a.shape).permuted((1, 0)))
    return (a.inputs[0], True) if is_transposed and a.inputs[0].type == a.type else (a, False)


def _factored(a: Node) -> list[Node]:
    bundle, wide = Factorise()(a), promote((a.dtype, FLOAT64))
    types = ArrayType(a.shape, wide), ArrayType(a.shape[:1], INT32), ArrayType((), BOOL)
    return [Pick(number, own)(bundle) for number, own in enumerate(types)]
