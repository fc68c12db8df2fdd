"""Totals and running totals of any associative function, as a few elementwise steps.

An element has several parts, such as a value and its tangent, which are nodes of one shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from lazyframe.graph import Node
from lazyframe.primitives.views import concatenate, reshape, slice_axis

Parts: TypeAlias = Sequence[Node]
Combine: TypeAlias = Callable[[Parts, Parts], Parts]


def _sliced(x: Parts, axis: int, *bounds: int | None) -> Parts:
    return [slice_axis(part, axis, slice(*bounds)) for part in x]


def _joined(axis: int, *xs: Parts) -> Parts:
    return [concatenate(parts, axis) for parts in zip(*xs, strict=True)]


def tree_total(combine: Combine, x: Parts) -> Parts:
    """Combine along a first axis that is not empty, in any order. The axis stays, with size 1."""
    while half := x[0].shape[0] // 2:
        pairs = combine(_sliced(x, 0, half), _sliced(x, 0, half, 2 * half))
        x = _joined(0, pairs, _sliced(x, 0, 2 * half, None))
    return x


def tree_running(combine: Combine, x: Parts, axis: int) -> Parts:
    """Return running totals: those of the pairs of neighbours, and then those between them."""
    before, (size, *after) = x[0].shape[:axis], x[0].shape[axis:]
    if size < 2:
        return x
    half = size // 2
    pairs = combine(_sliced(x, axis, 0, -1, 2), _sliced(x, axis, 1, None, 2))
    odd = tree_running(combine, pairs, axis)
    later = combine(_sliced(odd, axis, (size - 1) // 2), _sliced(x, axis, 2, None, 2))
    even = _joined(axis, _sliced(x, axis, 1), later)
    columns = (
        [reshape(part, (*before, half, 1, *after)) for part in each]
        for each in (_sliced(even, axis, half), odd)
    )
    woven = [reshape(part, (*before, 2 * half, *after)) for part in _joined(axis + 1, *columns)]
    return _joined(axis, woven, _sliced(even, axis, half, None))
