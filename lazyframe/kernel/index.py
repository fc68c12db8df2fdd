"""Loop axes, and positions in flat arrays as affine functions of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lazyframe.shapes import Layout, Shape, contiguous

_serials = itertools.count()
_coalesced = functools.lru_cache(maxsize=4096)(Layout.coalesced)


class Axis:
    """A loop variable that runs from 0 up to `extent`."""

    __slots__ = ("extent", "serial")

    def __init__(self, extent: int) -> None:
        self.extent = extent
        self.serial = next(_serials)

    @property
    def index(self) -> Index:
        return Index(((self, 1),))

    def __repr__(self) -> str:
        return f"i{self.serial}<{self.extent}"


class NotAffine(Exception):
    """An element's place is no affine function of the loops, as they are."""


class NeedsRuns(NotAffine):
    """It might be, if `axis` were two loops, the inner of which has `run` steps."""

    def __init__(self, axis: Axis, run: int) -> None:
        self.axis, self.run = axis, run


class NeedsCut(NotAffine):
    """It might be, in one loop over the first `steps` of `axis` and another over the rest."""

    def __init__(self, axis: Axis, steps: int) -> None:
        self.axis, self.steps = axis, steps


class Index(NamedTuple):
    """`offset + sum(stride * axis)`, with the terms in the order that their axes were made."""

    terms: tuple[tuple[Axis, int], ...] = ()
    offset: int = 0

    @property
    def axes(self) -> frozenset[Axis]:
        return frozenset(axis for axis, _ in self.terms)

    @property
    def layout(self) -> Layout:
        shape = tuple(axis.extent for axis, _ in self.terms)
        return Layout(shape, tuple(stride for _, stride in self.terms), self.offset)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest and the highest value."""
        return self.layout.span

    def stride(self, axis: Axis | None) -> int:
        for other, stride in self.terms:
            if other is axis:
                return stride
        return 0

    def shifted(self, by: int) -> Index:
        return Index(self.terms, self.offset + by)

    def without(self, axes: Iterable[Axis]) -> Index:
        """Return the index where `axes` are zero."""
        dropped = set(axes)
        return Index(tuple(term for term in self.terms if term[0] not in dropped), self.offset)

    def substituted(self, values: Mapping[Axis, Index]) -> Index:
        parts = ((values.get(axis) or axis.index, s) for axis, s in self.terms)
        return combine(parts, self.offset)

    def through(self, layout: Layout) -> Index:
        """Return the position of the element of `layout` that is at this place in C order."""
        layout = _coalesced(layout)
        if layout.strides == (1,):
            return self.shifted(layout.offset)
        digits = self.unravelled(layout.shape)
        return combine(zip(digits, layout.strides, strict=True), layout.offset)

    def unravelled(self, shape: Shape) -> list[Index]:
        """Return the coordinates of this position in a C-ordered array."""
        digits, rest = [], self
        for size in reversed(shape[1:]):
            rest, digit = rest._divided(size)
            digits.append(digit)
        return [rest, *reversed(digits)] if shape else []

    def _divided(self, size: int) -> tuple[Index, Index]:
        # The quotient takes the nearest multiple, so that a diagonal or a reversal divides too.
        for nearest in (False, True):
            high, low = [], []
            for axis, stride in self.terms:
                whole = (abs(stride) + (size // 2 if nearest else 0)) // size
                whole = whole if stride > 0 else -whole
                high.append((axis.index, whole))
                low.append((axis.index, stride - whole * size))
            remainder = combine(low, self.offset % size)
            least, most = remainder.span
            if least >= 0 and most < size:
                return combine(high, self.offset // size), remainder
        for axis, stride in self.terms:
            run, rest = divmod(size, abs(stride))
            if not rest and 1 < run < axis.extent and axis.extent % run == 0:
                raise NeedsRuns(axis, run)
        raise NotAffine


def combine(parts: Iterable[tuple[Index, int]], offset: int = 0) -> Index:
    """Return `offset + sum(factor * index)`."""
    strides: dict[Axis, int] = {}
    for index, factor in parts:
        offset += factor * index.offset
        for axis, stride in index.terms:
            strides[axis] = strides.get(axis, 0) + factor * stride
    terms = (term for term in strides.items() if term[1])
    return Index(tuple(sorted(terms, key=lambda term: term[0].serial)), offset)


def ravel(coordinates: Sequence[Index], shape: Shape) -> Index:
    """Return the position of `coordinates` in a C-ordered array."""
    return combine(zip(coordinates, contiguous(shape).strides, strict=True))


def flat(axes: Sequence[Axis]) -> Index:
    """Return the number of a step of the nested loops over `axes`."""
    return ravel([axis.index for axis in axes], tuple(axis.extent for axis in axes))
