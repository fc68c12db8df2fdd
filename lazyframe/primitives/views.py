"""Strided reads and writes. Every slice, transpose, reshape and broadcast is one of these two."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lazyframe.dtypes import Array, DType
from lazyframe.errors import ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel.index import Index, NeedsCut, NotAffine, ravel
from lazyframe.primitives.base import Nest, Operand, Patch, Pointwise, Tangents
from lazyframe.primitives.sources import Literal, literal
from lazyframe.shapes import Layout, Shape, broadcast_shapes, contiguous

if TYPE_CHECKING:
    from lazyframe.primitives.batching import Batch

LEAST_FRAMED = 1 << 15  # elements


def strided(array: Array, layout: Layout) -> Array:
    """Return a NumPy view of a C-ordered array."""
    if not layout.size:
        return np.empty(layout.shape, array.dtype)
    width = array.itemsize
    strides = [stride * width for stride in layout.strides]
    return np.ndarray(layout.shape, array.dtype, array, layout.offset * width, strides)


def _check_inside(layout: Layout, shape: Shape) -> None:
    lowest, highest = layout.span
    if (lowest < 0 or highest >= math.prod(shape)) and layout.size:
        raise ShapeError(f"{layout} reaches outside the array")


def _describe(layout: Layout) -> str:
    return f"shape={layout.shape}, strides={layout.strides}, offset={layout.offset}"


@dataclass(frozen=True, slots=True)
class View(Pointwise):
    """The elements that a layout picks from the flattened input."""

    layout: Layout
    moves_elements: ClassVar[bool] = True

    def attributes(self) -> str:
        return _describe(self.layout)

    def infer(self, x: Node) -> ArrayType:
        _check_inside(self.layout, x.shape)
        return ArrayType(self.layout.shape, x.dtype)

    def reference(self, x: Array) -> Array:
        return strided(np.ascontiguousarray(x), self.layout)

    def lower(self, at: Index, result: Operand, x: Operand) -> Any:
        return x[at.through(self.layout)]

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and self(tangents[0])

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        from lazyframe.primitives.unviewing import unview  # its sums are built on views

        return (unview(cotangent, self.layout, inputs[0].shape),)

    def batch(self, result: Node, x: Batch) -> Node:
        return view(x.node, in_each(self.layout, x))


@dataclass(frozen=True, slots=True)
class Update(Patch):
    """The first input, with the second broadcast into the places of an injective layout."""

    layout: Layout
    moves_elements: ClassVar[bool] = True

    def attributes(self) -> str:
        return _describe(self.layout)

    def infer(self, x: Node, value: Node) -> ArrayType:
        _check_inside(self.layout, x.shape)
        shape = self.layout.shape
        if value.dtype != x.dtype or broadcast_shapes(value.shape, shape) != shape:
            raise ShapeError(f"{value.type} does not fit into {ArrayType(shape, x.dtype)}")
        return x.type

    def patch(self, x: Array, value: Array) -> None:
        strided(x, self.layout)[...] = value

    def build(self, nest: Nest, value: Operand) -> None:
        shape = self.layout.shape
        at = ravel(nest.loops(shape), shape)
        source = at.through(contiguous(value.shape).broadcast(shape))
        nest.store(at.through(self.layout), value[source])

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        base, value = tangents
        return self(base or zeros(*result.type), value or literal(0, result.dtype))

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        around = self(cotangent, literal(0, cotangent.dtype)) if linear[0] else None
        return around, view(cotangent, self.layout) if linear[1] else None

    def batch(self, result: Node, x: Batch, value: Batch) -> Node:
        return Update(in_each(self.layout, x))(x.full(), value.aligned(len(self.layout.shape)))


@dataclass(frozen=True, slots=True)
class Concatenate(Pointwise):
    """The inputs one after the other along an axis. `starts` ends with the total length."""

    axis: int
    starts: tuple[int, ...]
    moves_elements: ClassVar[bool] = True

    def infer(self, *parts: Node, **_: Any) -> ArrayType:
        return _joined_type(self.axis, self.starts, *[(x.shape, x.dtype) for x in parts])

    def reference(self, *parts: Array, **_: Any) -> Array:
        return np.concatenate(parts, self.axis)

    def lower(self, at: Index, result: Operand, *parts: Operand, **_: Any) -> Any:
        before, after = (
            math.prod(result.shape[: self.axis]),
            math.prod(result.shape[self.axis + 1 :]),
        )
        outer, along, inner = at.unravelled((before, self.starts[-1], after))
        first, last = (bisect.bisect(self.starts, end) - 1 for end in along.span)
        if first == last:
            start, end = self.starts[first : first + 2]
            return parts[first][
                ravel([outer, along.shifted(-start), inner], (before, end - start, after))
            ]
        if len(along.terms) > 1:
            raise NotAffine
        ((axis, stride),), border = along.terms, self.starts[(first + last + 1) // 2] - along.offset
        raise NeedsCut(axis, -(-border // stride) if stride > 0 else border // stride + 1)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        return self(*(t or zeros(*x.type) for x, t in zip(primals, tangents, strict=True)))

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        places = itertools.starmap(slice, itertools.pairwise(self.starts))
        pairs = zip(places, linear, strict=True)
        return [slice_axis(cotangent, self.axis, at) if wanted else None for at, wanted in pairs]

    def batch(self, result: Node, *parts: Batch, **_: Any) -> Node:
        return concatenate([part.full() for part in parts], self.axis + 1)


@functools.lru_cache(maxsize=256)
def _joined_type(axis: int, starts: tuple[int, ...], *parts: tuple[Shape, DType]) -> ArrayType:
    shape, dtype = parts[0]

    def sized(size: int) -> ArrayType:
        return ArrayType((*shape[:axis], size, *shape[axis + 1 :]), dtype)

    if list(parts) != [sized(end - start) for start, end in itertools.pairwise(starts)]:
        raise ShapeError(f"the parts must agree in dtype, and in all axes but {axis}")
    return sized(starts[-1])


def in_each(layout: Layout, x: Batch) -> Layout:
    """Return the layout that picks the same elements from each member of a batch."""
    return Layout((x.size, *layout.shape), (math.prod(x.shape), *layout.strides), layout.offset)


def view(x: Node, layout: Layout) -> Node:
    op = _viewer(layout, x.shape)
    return Node(op, (x,), layout.shape, x.dtype, x.scopes, x.device) if op else x


@functools.lru_cache(maxsize=4096)
def _viewer(layout: Layout, shape: Shape) -> View | None:
    _check_inside(layout, shape)
    return None if layout == contiguous(shape) else View(layout)


def reshape(x: Node, shape: Shape) -> Node:
    if math.prod(shape) != x.size:
        raise ShapeError(f"cannot reshape {x.type} into {shape}")
    if shape == x.shape:
        return x
    return Node(_reshaper(shape), (x,), shape, x.dtype, x.scopes, x.device)


@functools.lru_cache(maxsize=4096)
def _reshaper(shape: Shape) -> View:
    return View(contiguous(shape))


def permute(x: Node, order: Sequence[int]) -> Node:
    return view(x, contiguous(x.shape).permuted(order))


def slice_axis(x: Node, axis: int, part: slice) -> Node:
    return view(x, contiguous(x.shape).sliced(axis, part))


def flipped(x: Node, *axes: int) -> Node:
    for axis in axes:
        x = slice_axis(x, axis % x.ndim, slice(None, None, -1))
    return x


def broadcast_to(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else view(x, _stretched(x.shape, shape))


@functools.lru_cache(maxsize=4096)
def _stretched(own: Shape, shape: Shape) -> Layout:
    return contiguous(own).broadcast(shape)


def zeros(shape: Shape, dtype: DType) -> Node:
    return broadcast_to(literal(0, dtype), shape)


def repeated_literal(x: Node) -> Literal | None:
    """Return the number that all of a node's elements are, if it is one or a broadcast of one."""
    op = x.inputs[0].op if isinstance(x.op, View) else x.op
    return op if isinstance(op, Literal) else None


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    """Join nodes that agree in dtype and in all other axes."""
    sizes = [x.shape[axis] for x in parts]
    if 0 in sizes:
        parts = [x for x in parts if x.shape[axis]] or parts[:1]
    return _joiner(axis, *sizes)(*parts) if len(parts) > 1 else parts[0]


@functools.lru_cache(maxsize=256)
def _joiner(axis: int, *sizes: int) -> Concatenate:
    return Concatenate(axis, tuple(itertools.accumulate(filter(None, sizes), initial=0)))


def framed(x: Node, layout: Layout, value: Node) -> Node | None:
    """Return an `Update` as a concatenation, if it writes a block that is most of a large array.

    That fuses, where the update would first fill or copy the whole array.
    """
    if x.size < LEAST_FRAMED or 4 * layout.size < 3 * x.size:
        return None
    block = layout.coalesced()
    spans = list(itertools.pairwise((x.size, *block.strides)))
    if block.strides[-1] != 1 or any(inner <= 0 or outer % inner for outer, inner in spans):
        return None
    whole = contiguous(tuple(outer // inner for outer, inner in spans))
    starts = [layout.offset % outer // inner for outer, inner in spans]
    if any(at + n > most for at, n, most in zip(starts, block.shape, whole.shape, strict=True)):
        return None
    sides = []
    for axis, (start, size) in enumerate(zip(starts, block.shape, strict=True)):
        sides.append([whole.sliced(axis, cut) for cut in (slice(start), slice(start + size, None))])
        whole = whole.sliced(axis, slice(start, start + size))
    result = reshape(broadcast_to(value, layout.shape), block.shape)
    for axis, (before, after) in reversed(list(enumerate(sides))):
        result = concatenate([view(x, before), result, view(x, after)], axis)
    return reshape(result, x.shape)
