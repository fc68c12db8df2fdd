"""Solving with and factorising small matrices on native primitives.

Leaving an executable for LAPACK costs more than such work does. As in NumPy, it is done in double
precision whatever the dtype, and elimination takes the largest pivot of each column.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

from lazyframe.dtypes import FLOAT64, component, promote
from lazyframe.graph import Node, Nodes, Op
from lazyframe.primitives.arithmetic import absolute, less_equal, nonzero, not_equal
from lazyframe.primitives.elementary import exp, log
from lazyframe.primitives.elementwise import Term, logical_not
from lazyframe.primitives.linalg import CheckedSolve, Cholesky, SignedLogDeterminant
from lazyframe.primitives.matrices import Adjugate, Determinant, Solve, as_column, identity
from lazyframe.primitives.sources import literal
from lazyframe.primitives.views import broadcast_to
from lazyframe.shapes import broadcast_shapes
from lazyframe.transforms.small_matrices import looped, unrolled

LARGEST = 16
LARGEST_UNROLLED = 4
# Each step of a loop sweeps the whole stack. Past the cache, that beats LAPACK only for few steps.
MOST_CACHED = 1 << 16  # elements
MOST_UNCACHED_STEPS = 6
_OPS = (Solve, CheckedSolve, Cholesky, Determinant, SignedLogDeterminant, Adjugate)


def expand(op: Op, inputs: Nodes) -> Node | Nodes | None:
    """Return the results of an op on small matrices, or None for any other."""
    if not isinstance(op, _OPS) or not all(x.size for x in inputs):
        return None
    size, dtype = inputs[0].shape[-1], inputs[0].dtype
    stack = broadcast_shapes(*(x.shape[:-2] for x in inputs))
    elements = math.prod(stack) * size * sum(x.shape[-1] for x in inputs)
    if size > (LARGEST if elements <= MOST_CACHED else MOST_UNCACHED_STEPS):
        return None
    wide = promote((dtype, FLOAT64))
    a, *rest = (Term(broadcast_to(x, stack + x.shape[-2:])).to(wide) for x in inputs)
    method: Any = unrolled if size <= LARGEST_UNROLLED else looped
    match op:
        case Solve() | CheckedSolve():
            is_upper = isinstance(op, Solve) and op.is_upper
            pivots, x = method.solve(a, *rest, is_upper=is_upper)
            results = _checked(x.to(dtype), (not_equal.of(pivot, 0) for pivot in pivots))
            return results[0] if isinstance(op, Solve) else results
        case Cholesky():
            squares, lower = method.cholesky(a)
            return _checked(lower.to(dtype), (logical_not.of(less_equal.of(x, 0)) for x in squares))
        case Adjugate():
            adjugate: Term = method.adjugate(a, Term(broadcast_to(identity(a).node, a.node.shape)))
            return adjugate.to(dtype).node
    sign, pivots = method.pivots(a)
    sizes = [absolute.of(pivot) for pivot in pivots]
    is_regular = _product(not_equal.of(size, 0) for size in sizes)
    phases = (pivot / nonzero(size).to(wide) for pivot, size in zip(pivots, sizes, strict=True))
    if dtype.kind != "c":  # an infinite pivot has a sign too
        phases = (less_equal.of(pivot, 0).choose(-1, pivot.like(1)) for pivot in pivots)
    sign = is_regular.choose(sign * _product(phases), 0)
    logarithm = functools.reduce(operator.add, map(log.of, sizes))
    if isinstance(op, Determinant):  # a running product could overflow where the whole does not
        return (sign * exp.of(logarithm).to(wide)).to(dtype).node
    is_ok = broadcast_to(literal(True, is_regular.dtype), stack)
    return sign.to(dtype).node, logarithm.to(component(dtype)).node, is_ok


def _product(factors: Iterable[Term]) -> Term:
    return functools.reduce(operator.mul, factors)


def _checked(matrices: Term, conditions: Iterable[Term]) -> Nodes:
    """Return the matrices, with NaN in those that miss a condition, and which meet them all."""
    is_ok = _product(conditions)
    result = as_column(as_column(is_ok)).choose(matrices, math.nan)
    return result.node, is_ok.node
