"""Shapes, axes and strided layouts."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from numpy.lib.array_utils import normalize_axis_index

from lazyframe.errors import ShapeError

Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 32


def as_shape(spec: Any) -> Shape:
    """Return a shape given as one integer or several. A -1 passes, for `reshape` to resolve."""
    if isinstance(spec, (tuple, list, range)) or getattr(spec, "shape", None):
        return tuple(map(operator.index, spec))
    return (operator.index(spec),)


def as_axis(axis: SupportsIndex, rank: int) -> int:
    """Return an axis counted from the front."""
    return normalize_axis_index(axis, rank)  # type: ignore[arg-type]


def as_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """Return one axis, several or (for None) all of them, counted from the front."""
    if axes is None:
        return tuple(range(rank))
    if type(axes) is int:
        return (as_axis(axes, rank),)
    result = tuple(as_axis(axis, rank) for axis in as_shape(axes))
    if len(set(result)) < len(result):
        raise ShapeError(f"the axes {axes} name one axis twice")
    return result


@functools.lru_cache(maxsize=4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that all of `shapes` stretch to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(
                    f"the shapes {' and '.join(map(str, shapes))} do not broadcast together",
                    remedy="Sizes are matched from the last axis, and must be equal or 1.",
                )
    return tuple(result)


class Layout(NamedTuple):
    """Where a view's elements are in a flat array. Strides and offset count elements."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest and the highest position that a layout with elements reaches."""
        reach = [(size - 1) * stride for size, stride in self.axes()]
        below, above = sum(r for r in reach if r < 0), sum(r for r in reach if r > 0)
        return self.offset + below, self.offset + above

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie in C order without gaps."""
        if self.strides == contiguous(self.shape).strides:
            return True
        return self.size <= 1 or self.coalesced().strides == (1,)

    @property
    def is_injective(self) -> bool:
        """Whether no two elements are at one position. May say no for interleaved strides."""
        return _is_injective(self.shape, self.strides)

    def may_meet(self, other: Layout) -> bool:
        """Whether two layouts with elements may share a position, as two columns do not."""
        (low, high), (first, last) = self.span, other.span
        if low > last or first > high:
            return False
        for period in {abs(stride) for stride in self.strides + other.strides} - {0, 1}:
            (low, high), (first, last) = (
                x.permuted([i for i, stride in enumerate(x.strides) if stride % period]).span
                for x in (self, other)
            )
            if (high - first) // period * period < low - last:  # no multiple is their difference
                return False
        return True

    def axes(self) -> Iterable[tuple[int, int]]:
        """Return the size and the stride of each axis."""
        return zip(self.shape, self.strides, strict=True)

    def coalesced(self) -> Layout:
        """Return the same sequence of elements with the fewest axes."""
        shape: list[int] = []
        strides: list[int] = []
        for size, stride in self.axes():
            if shape and size != 1 and strides[-1] == size * stride:
                shape[-1] *= size
                strides[-1] = stride
            elif size != 1:
                shape.append(size)
                strides.append(stride)
        return Layout(tuple(shape), tuple(strides), self.offset)

    def permuted(self, order: Sequence[int]) -> Layout:
        """Return the axes in `order`. One that is left out stays at its first position."""
        shape, strides = map(self.shape.__getitem__, order), map(self.strides.__getitem__, order)
        return Layout(tuple(shape), tuple(strides), self.offset)

    def sliced(self, axis: int, part: slice) -> Layout:
        """Return the layout of `x[..., part, ...]`."""
        chosen = range(self.shape[axis])[part]
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + (chosen.start * strides[axis] if chosen else 0)
        shape[axis] = len(chosen)
        strides[axis] *= chosen.step if len(chosen) > 1 else 1
        return Layout(tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Shape) -> Layout:
        """Return the layout stretched to `shape`."""
        if min(shape, default=0) < 0 or broadcast_shapes(self.shape, shape) != shape:
            raise ShapeError(f"the shape {self.shape} does not broadcast to {shape}")
        strides = tuple(0 if size == 1 else stride for size, stride in self.axes())
        return Layout(shape, (0,) * (len(shape) - len(strides)) + strides, self.offset)

    def reshaped(self, shape: Shape) -> Layout | None:
        """Return the same elements in a shape of the same size, if strides can describe them."""
        if self.size <= 1:
            return contiguous(shape)._replace(offset=self.offset)
        runs = list(self.coalesced().axes())
        strides, left, stride = [], 1, 1
        for size in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return Layout(shape, tuple(reversed(strides)), self.offset)


@functools.lru_cache(maxsize=4096)
def contiguous(shape: Shape) -> Layout:
    """Return the C-ordered layout of `shape`."""
    return Layout(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


@functools.lru_cache(maxsize=4096)
def _is_injective(shape: Shape, strides: tuple[int, ...]) -> bool:
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 in shape
        reach += (size - 1) * stride
    return True


def power_of_two(least: float) -> int:
    """Return the smallest of 1, 2, 4 and so on that is no less than a number."""
    return 1 << max(math.ceil(least) - 1, 0).bit_length()
