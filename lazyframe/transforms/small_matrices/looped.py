"""Algorithms on small matrices as loops over the pivots, so that the code does not grow with them.

A step changes whole matrices under masks. The functions are those of `unrolled`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from lazyframe.dtypes import BOOL, INT64, component
from lazyframe.graph import Graph, parameter
from lazyframe.primitives.arithmetic import absolute, less, less_equal, nonzero
from lazyframe.primitives.elementary import sqrt
from lazyframe.primitives.elementwise import Term, equal
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.matrices import adjoint, as_column, diagonal, offsets
from lazyframe.primitives.reductions import MAX, MIN, reduce
from lazyframe.primitives.sources import Iota, literal
from lazyframe.primitives.views import broadcast_to, concatenate, reshape, slice_axis
from lazyframe.shapes import Layout, contiguous


def solve(a: Term, b: Term, *, is_upper: bool) -> tuple[list[Term], Term]:
    upper, b = (a, b) if is_upper else _eliminate(a, b)[1:]

    def step(done: Term, x: Term, upper: Term) -> list[Term]:
        k = upper.node.shape[-1] - 1 - done
        found = _row(x, k) / _element(upper, k)
        above = less.of(_row_numbers(x), k).choose(x - _column(upper, k) * found, x)
        return [equal.of(_row_numbers(x), k).choose(found, above)]

    return _diagonal(upper), repeat(step, [b], [upper])[0]


def pivots(a: Term) -> tuple[Term, list[Term]]:
    sign, upper, _ = _eliminate(a)
    return Term(reshape(sign.node, a.node.shape[:-2])), _diagonal(upper)


def adjugate(a: Term, b: Term) -> Term:
    sign, upper, b = _eliminate(a, b)

    def step(done: Term, x: Term, upper: Term) -> list[Term]:
        k = upper.node.shape[-1] - 1 - done
        taken = less.of(_row_numbers(x), k).choose(_column(upper, k) * _row(x, k), 0)
        return [equal.of(_row_numbers(x), k).choose(x, x * _element(upper, k) - taken)]

    return sign * repeat(step, [b], [upper])[0]


def cholesky(a: Term) -> tuple[list[Term], Term]:
    real, columns = component(a.dtype), Term(Iota(a.node.shape[-1])())

    def step(k: Term, x: Term) -> list[Term]:
        # Column `k` keeps its values, which are the factor's times the root of the diagonal.
        column = _column(x, k) / sqrt.of(_element(x, k).to(real)).to(x.dtype)
        return [less.of(k, columns).choose(x - column * adjoint(column), x)]

    (x,) = repeat(step, [a])
    roots = sqrt.of(diagonal(x).to(real)).to(a.dtype)
    roots = Term(reshape(roots.node, (*a.node.shape[:-2], 1, a.node.shape[-1])))
    lower = less.of(offsets(a), 0).choose(x / roots, equal.of(offsets(a), 0).choose(roots, 0))
    return _diagonal(x.to(real)), lower


def _eliminate(a: Term, *others: Term) -> tuple[Term, Term, Term]:
    """Return the swaps' sign, an upper triangle with stale values below, and the right side."""
    *stack, size = a.node.shape[:-1]
    axis = len(stack)

    def step(k: Term, x: Term, sign: Term) -> list[Term]:
        rows, column = _row_numbers(x), _column(x, k)
        sizes = less.of(rows, k).choose(-1, absolute.of(column))
        largest = as_column(Term(reduce(MAX, sizes.node, [axis])))
        candidates = (less.of(sizes, largest) + less.of(rows, k)).choose(size - 1, rows)
        chosen = as_column(Term(reduce(MIN, candidates.node, [axis])))
        top, pivot = _row(x, chosen), window(x, (1, 1), chosen, k)
        moves = equal.of(rows, chosen)
        factors = moves.choose(_element(x, k), column) / nonzero(pivot)
        below = moves.choose(_row(x, k), x) - factors * top
        x = less.of(rows, k).choose(x, equal.of(rows, k).choose(top, below))
        return [x, equal.of(chosen, k).choose(sign, -sign)]

    sign = Term(broadcast_to(literal(1, a.dtype), (*stack, 1, 1)))
    x, sign = repeat(step, [Term(concatenate([y.node for y in (a, *others)], axis + 1)), sign])
    left, right = (slice_axis(x.node, axis + 1, cut) for cut in (slice(size), slice(size, None)))
    return sign, Term(left), Term(right)


def repeat(
    step: Callable[..., list[Term]],
    carried: Sequence[Term],
    fixed: Sequence[Term] = (),
    turns: int = 0,
) -> list[Term]:
    """Apply `step(number, *carried, *fixed)`, by default once for each row of the first."""
    inputs = [literal(True, BOOL), literal(0, INT64), *(x.node for x in (*carried, *fixed))]
    variables = tuple(parameter(*x.type) for x in inputs)
    _, number, *operands = map(Term, variables)
    goes_on = less_equal.of(number + 2, turns or carried[0].node.shape[-2])
    outputs = tuple(x.node for x in (goes_on, number + 1, *step(number, *operands)))
    return list(map(Term, Loop(Graph(variables, outputs)).results(*inputs)[2:]))


def window(x: Term, shape: tuple[int, int], row: Term | int, column: Term | int) -> Term:
    """Return a block of each matrix. Its row may differ from one matrix to the next."""
    stack, (height, width) = x.node.shape[:-2], x.node.shape[-2:]
    start = row * width + column
    assert isinstance(start, Term)
    if not start.node.shape:
        window = Layout((*stack, *shape), contiguous(x.node.shape).strides)
        return Term(Gather(window)(x.node, start.node))
    matrices = Term(reshape(Iota(math.prod(stack))(), start.node.shape))
    starts = reshape((matrices * (height * width) + start).node, stack)
    return Term(Gather(Layout(shape, (width, 1)))(x.node, starts))


def _row(x: Term, k: Term) -> Term:
    return window(x, (1, x.node.shape[-1]), k, 0)


def _column(x: Term, k: Term) -> Term:
    return window(x, (x.node.shape[-2], 1), 0, k)


def _element(x: Term, k: Term) -> Term:
    return window(x, (1, 1), k, k)


def _row_numbers(x: Term) -> Term:
    return as_column(Term(Iota(x.node.shape[-2])()))


def _diagonal(x: Term) -> list[Term]:
    *stack, size = (whole := diagonal(x).node).shape
    cuts = (slice_axis(whole, len(stack), slice(k, k + 1)) for k in range(size))
    return [Term(reshape(cut, tuple(stack))) for cut in cuts]
