"""Algorithms on tiny matrices, with a node for each element.

All is elementwise over the stack, so that one matrix stays in registers and many fill vectors.
"""

from __future__ import annotations

from typing import TypeAlias

from lazyframe.dtypes import component
from lazyframe.primitives.arithmetic import absolute, less, nonzero
from lazyframe.primitives.elementary import sqrt
from lazyframe.primitives.elementwise import Term
from lazyframe.primitives.matrices import conjugate
from lazyframe.primitives.views import broadcast_to, concatenate, reshape, slice_axis

MOST_COLUMNS = 4  # the rows of a wider matrix stay whole

# Each item is a stack of matrices with one row and, unless it is a whole row, one column.
Rows: TypeAlias = list[list[Term]]


def solve(a: Term, b: Term, *, is_upper: bool) -> tuple[list[Term], Term]:
    """Return the pivots and the solution."""
    rows = _rows(a, b)
    if not is_upper:
        _eliminate(rows)
    size = len(rows)
    for k in reversed(range(size)):
        rows[k][size:] = [x / rows[k][k] for x in rows[k][size:]]
        for row in rows[:k]:
            row[size:] = _reduced(row[size:], row[k], rows[k][size:])
    return _diagonal(rows), _joined([row[size:] for row in rows])


def pivots(a: Term) -> tuple[Term, list[Term]]:
    """Return the sign of the rows' permutation, and the pivots."""
    rows = _rows(a)
    return _number(_eliminate(rows)), _diagonal(rows)


def adjugate(a: Term, b: Term) -> Term:
    """Return the solution times the determinant, by a substitution that never divides."""
    rows = _rows(a, b)
    sign, size = _eliminate(rows), len(rows)
    for k in reversed(range(size)):
        for row in rows[:k] + rows[k + 1 :]:
            row[size:] = [x * rows[k][k] for x in row[size:]]
        for row in rows[:k]:
            row[size:] = _reduced(row[size:], row[k], rows[k][size:])
    return sign * _joined([row[size:] for row in rows])


def cholesky(a: Term) -> tuple[list[Term], Term]:
    """Return what the diagonal is the root of, and the lower factor."""
    rows, squares = _rows(a), []
    for k, top in enumerate(rows):
        squares.append(top[k].to(component(a.dtype)))
        top[k:] = [sqrt.of(squares[-1]).to(a.dtype), *[_filled(top[k], 0)] * (len(rows) - k - 1)]
        for i, row in enumerate(rows[k + 1 :], k + 1):
            row[k] = row[k] / top[k]
            column = [conjugate(above[k]) for above in rows[k + 1 : i + 1]]
            row[k + 1 : i + 1] = _reduced(row[k + 1 : i + 1], row[k], column)
    return list(map(_number, squares)), _joined(rows)


def _eliminate(rows: Rows) -> Term:
    """Make the rows an upper triangle, with stale values below it. Return the swaps' sign."""
    sign = _filled(rows[0][0], 1)
    for k, top in enumerate(rows):
        for row in rows[k + 1 :]:
            swaps = less.of(absolute.of(top[k]), absolute.of(row[k]))
            for j in range(k, len(row)):
                top[j], row[j] = swaps.choose(row[j], top[j]), swaps.choose(top[j], row[j])
            sign = swaps.choose(-sign, sign)
        for row in rows[k + 1 :]:
            row[k + 1 :] = _reduced(row[k + 1 :], row[k] / nonzero(top[k]), top[k + 1 :])
    return sign


def _reduced(row: list[Term], factor: Term, other: list[Term]) -> list[Term]:
    return [x - factor * y for x, y in zip(row, other, strict=True)]


def _rows(*matrices: Term) -> Rows:
    """Return the rows of matrices that stand side by side."""

    def items(x: Term, number: int) -> list[Term]:
        row, width = (
            slice_axis(x.node, x.node.ndim - 2, slice(number, number + 1)),
            x.node.shape[-1],
        )
        if width > MOST_COLUMNS:
            return [Term(row)]
        return [Term(slice_axis(row, row.ndim - 1, slice(j, j + 1))) for j in range(width)]

    numbers = range(matrices[0].node.shape[-2])
    return [[item for x in matrices for item in items(x, number)] for number in numbers]


def _joined(rows: Rows) -> Term:
    *stack, _, _ = rows[0][0].node.shape
    flat = concatenate([x.node for row in rows for x in row], len(stack) + 1)
    return Term(reshape(flat, (*stack, len(rows), flat.shape[-1] // len(rows))))


def _diagonal(rows: Rows) -> list[Term]:
    return [_number(row[k]) for k, row in enumerate(rows)]


def _number(x: Term) -> Term:
    return Term(reshape(x.node, x.node.shape[:-2]))


def _filled(model: Term, value: float) -> Term:
    return Term(broadcast_to(model.like(value).node, model.node.shape))
