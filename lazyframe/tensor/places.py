"""Resolving an index into the elements that it picks: a layout, and offsets that depend on data."""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyframe.devices import Cuda
from lazyframe.dtypes import BOOL, INT64, INTEGER, UINT64
from lazyframe.errors import ShapeError
from lazyframe.graph import Node, topological
from lazyframe.primitives import reductions, views
from lazyframe.primitives.arithmetic import floor_divide, less, minimum, remainder
from lazyframe.primitives.elementwise import Term, add, cast, multiply, subtract
from lazyframe.primitives.sorting import SearchSorted
from lazyframe.primitives.sources import Iota, literal
from lazyframe.shapes import Layout, Shape, broadcast_shapes, contiguous
from lazyframe.tensor.frames import RuntimeNumber, current
from lazyframe.tensor.operands import as_node, concrete, from_array, is_known
from lazyframe.tensor.placing import placed
from lazyframe.tensor.tensor import Tensor

_PLAIN_BOUNDS = frozenset({int, type(None)})
_ARRAYS = (Tensor, bool, RuntimeNumber)  # which index as arrays do, whatever else they claim to be
_LINEAR = (add, subtract, multiply)


class Lookup(NamedTuple):
    """An array of positions along one axis."""

    indices: Node
    size: int
    stride: int


class Window(NamedTuple):
    """A slice whose start is traced, and whose extent is known."""

    start: Node
    extent: int
    step: int
    numbers: slice | None = None  # the slice, if its bounds are Python numbers that may change

    def on_axis(self, size: int) -> Window | slice:
        """Return the slice itself if it has to be clamped, which fixes its bounds."""
        part = self.numbers
        return part if part and not (part.start >= 0 and 0 <= part.stop <= size) else self


class Place(NamedTuple):
    """What an index picks: the layout `window`, moved to each of `offsets` if there are any."""

    window: Layout
    offsets: Node | None = None
    position: int = 0  # how many axes of the window come before those of the offsets
    is_scalar: bool = False

    @property
    def order(self) -> list[int]:
        """The axes of a gather from this place, in the order that NumPy gives them."""
        assert self.offsets
        own = range(self.offsets.ndim, self.offsets.ndim + len(self.window.shape))
        return [*own[: self.position], *range(self.offsets.ndim), *own[self.position :]]

    @property
    def shape(self) -> Shape:
        picked, own = self.offsets.shape if self.offsets else (), self.window.shape
        return own[: self.position] + picked + own[self.position :]


def leading_offset(layout: Layout, key: tuple[Any, ...]) -> int | None:
    """Return where an element or a row starts, if the index is ints. Loops do little else."""
    sizes, strides, offset = layout
    if len(key) > len(sizes):
        return None
    for index, size, stride in zip(key, sizes, strides):  # noqa: B905
        if type(index) is not int or not -size <= index < size:
            return None
        offset += index % size * stride
    return offset


def basic_place(layout: Layout, key: tuple[Any, ...]) -> Place | None:
    """Return what an index picks, if it holds only ints, slices of ints, None and `...`."""
    items = []
    for item in key:
        if type(item) is slice:  # which cannot be hashed
            item = start, stop, step = item.start, item.stop, item.step
            if not _PLAIN_BOUNDS.issuperset((type(start), type(stop), type(step))):
                return None
        elif type(item) not in _PLAIN_BOUNDS and item is not ...:
            return None
        items.append(item)
    return _basic_place(layout, *items)


@functools.lru_cache(maxsize=4096)
def _basic_place(layout: Layout, *items: Any) -> Place:
    return locate(layout, [slice(*item) if type(item) is tuple else item for item in items])


def index_items(key: Any) -> list[Any]:
    """Return the parts of an index as numbers, slices, windows, None, Ellipsis and nodes."""
    return [
        item if type(item) is int or item is None or item is ... else _item(item)
        for item in (key if isinstance(key, tuple) else (key,))
    ]


def _item(item: Any) -> int | slice | Window | Node | RuntimeNumber:
    if type(item) is slice:
        is_plain = type(item.start) in _PLAIN_BOUNDS or type(item.stop) in _PLAIN_BOUNDS
        return item if is_plain else _window(item) or item
    if not isinstance(item, _ARRAYS):
        if isinstance(item, str | float):
            raise IndexError(f"{item!r} is no index: use integers, slices, ..., None or arrays")
        is_array = isinstance(item, Sequence) or hasattr(item, "shape")
        if isinstance(item, np.integer) or not is_array:
            return operator.index(item) if hasattr(item, "__index__") else _item(str(item))
    node = as_node(item)
    if not node.size and isinstance(item, Sequence):
        return cast(node, INT64)
    if node.dtype is not BOOL and node.dtype not in INTEGER:
        raise IndexError(f"an array that indexes must hold integers or bools, not {node.dtype}")
    if is_known(node) and not node.shape and not is_mask(node):
        return int(concrete(node))
    return item if isinstance(item, RuntimeNumber) else node


def _window(part: Any) -> Window | None:
    """Return a slice such as `i : i + 4` as a window, if `i` is traced."""
    step = 1 if part.step is None else operator.index(part.step)
    start, stop = as_node(part.start), as_node(part.stop)
    if step < 1 or is_known(start) or start.shape or not {start.dtype, stop.dtype} <= INTEGER:
        return None
    if all(isinstance(bound, RuntimeNumber) for bound in (part.start, part.stop)):
        return Window(
            cast(start, INT64), max(operator.index(part.stop - part.start), 0), step, part
        )
    difference = _linear_form(stop)
    difference.subtract(_linear_form(start))
    extent = difference.pop(None, 0)
    return None if any(difference.values()) else Window(cast(start, INT64), max(extent, 0), step)


def _linear_form(node: Node) -> Counter[Node | None]:
    """Return a 0-d integer as multiples of the traced nodes that it sums, and of 1 (None)."""
    factors: Counter[Node | None] = Counter({node: 1})
    for x in reversed(topological([node], lambda x: is_known(x) or x.op not in _LINEAR)):
        known = [int(concrete(y)) for y in x.inputs if x.op is multiply and is_known(y)]
        if is_known(x):
            factors[None] += factors.pop(x, 0) * int(concrete(x))
        elif x.op in _LINEAR and (known or x.op is not multiply):
            factor = factors.pop(x, 0)
            for y, sign in zip(x.inputs, (1, -1 if x.op is subtract else 1), strict=True):
                if not (known and is_known(y)):
                    factors[y] += factor * sign * math.prod(known)
    return factors


def is_mask(item: Any) -> bool:
    return type(item) is Node and item.dtype is BOOL


def axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if is_mask(item) else 1


def locate(layout: Layout, items: Sequence[Any]) -> Place:
    """Return what `items` pick from the elements of `layout`."""
    sizes, steps, offset = layout
    spare = len(sizes) - sum(map(axes_taken, items))
    if spare < 0:
        raise IndexError(f"too many indices for an array of shape {sizes}")
    shape: list[int] = []
    strides: list[int] = []
    lookups: list[Lookup] = []
    picks: list[int] = []  # which items are integers or arrays
    axis, position, has_ellipsis = 0, 0, False
    for number, given in enumerate(items):
        item: Any = given.on_axis(sizes[axis]) if type(given) is Window else given
        if type(item) is slice:
            chosen = range(sizes[axis])[item]
            shape.append(len(chosen))
            strides.append(steps[axis] * (chosen.step if len(chosen) > 1 else 1))
            offset += chosen.start * steps[axis] if chosen else 0
            axis += 1
        elif type(item) is Window:
            shape.append(len(range(0, item.extent, item.step)))
            strides.append(steps[axis] * item.step)
            lookups.append(_window_lookup(item, sizes[axis], steps[axis]))
            axis += 1
        elif item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            if has_ellipsis:
                raise IndexError("an index can have only one ellipsis")
            shape += sizes[axis : axis + spare]
            strides += steps[axis : axis + spare]
            axis, has_ellipsis = axis + spare, True
        else:
            picks.append(number)
            position, end = len(shape), axis + axes_taken(item)
            if type(item) is int:
                offset += _wrapped(item, sizes[axis]) * steps[axis]
            elif is_mask(item):
                lookups += _mask_lookups(item, sizes[axis:end], steps[axis:end])
            else:
                if isinstance(item, RuntimeNumber):  # a guard, so that `except` sees the error
                    _wrapped(item, sizes[axis])  # type: ignore[arg-type]
                lookups.append(Lookup(as_node(item), sizes[axis], steps[axis]))
            axis = end
    window = Layout((*shape, *sizes[axis:]), (*strides, *steps[axis:]), 0 if lookups else offset)
    is_scalar = not window.shape and not has_ellipsis
    if not lookups:
        return Place(window, is_scalar=is_scalar)
    are_adjacent = not picks or picks[-1] - picks[0] < len(picks)
    return Place(window, offsets_of(lookups, offset), position if are_adjacent else 0, is_scalar)


def _wrapped(index: int, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for an axis of size {size}")
    return index % size


def _window_lookup(window: Window, size: int, stride: int) -> Lookup:
    """A window is never clamped, as that would change its shape: it must lie inside the axis."""
    start = Term(window.start)
    start = less.of(start + window.extent, 0).choose(start + size, start)
    return Lookup(less.of(start, 0).choose(size + 1, start).node, size - window.extent + 1, stride)


def require_mask_fits(mask: Node, sizes: Shape) -> None:
    if any(own not in (0, size) for own, size in zip(mask.shape, sizes, strict=True)):
        raise IndexError(f"a mask of shape {mask.shape} does not match axes of sizes {sizes}")


def _mask_lookups(mask: Node, sizes: Shape, strides: Shape) -> list[Lookup]:
    require_mask_fits(mask, sizes)
    flat = Layout(sizes, strides).coalesced()
    sizes, strides = flat.shape or (1,), flat.strides or (0,)
    found = true_positions(views.reshape(mask, sizes if mask.size else (0,) * len(sizes)))
    return list(map(Lookup, found, sizes, strides))


def true_positions(mask: Node) -> list[Node]:
    """Return where a mask holds, along each axis. A GPU hands only their number to the host."""
    if type(mask.device) is not Cuda or not mask.size or not mask.shape:
        remedy = "It decides a shape here. Keep the shape, as lf.where(mask, a, b) does."
        found = np.nonzero(concrete(mask, remedy=remedy))
        return [placed(from_array(x), mask.device) for x in found]
    counts = reductions.Accumulate(reductions.SUM, 0)(
        cast(views.reshape(mask, (mask.size,)), INT64)
    )
    total = int(concrete(views.view(counts, Layout((), (), mask.size - 1))))
    flat = Term(SearchSorted("right")(counts, Iota(total)()))
    steps = contiguous(mask.shape).axes()
    return [remainder.of(floor_divide.of(flat, stride), size).node for size, stride in steps]


def offsets_of(lookups: Sequence[Lookup], start: int) -> Node:
    """Return the flat positions of the broadcast lookups, all of which are safe to touch."""
    try:
        shape = broadcast_shapes(*(lookup.indices.shape for lookup in lookups))
    except ShapeError as error:
        raise IndexError(f"the arrays in this index do not match: {error.args[0]}") from None
    if not math.prod(shape):
        return views.zeros(shape, INT64)
    known: Any = start
    traced = []
    for indices, size, stride in lookups:
        if is_known(indices) and type(indices.device) is not Cuda:
            values = concrete(indices).astype(INT64, copy=False)
            lowest = 0
            unsigned = values.view(UINT64)  # so that a negative position is a large one
            if unsigned.item(unsigned.argmax()) >= size:  # `max` takes longer to start
                _wrapped(lowest := int(values.min()), size), _wrapped(int(values.max()), size)
            if lowest >= 0 and stride == 1 and len(lookups) == 1 and indices.shape:
                traced.append(cast(indices, INT64))  # they are the offsets, and need no copy
            else:
                known = known + (values % size if lowest < 0 else values) * stride
        else:
            index = Term(cast(indices, INT64))
            index = less.of(index, 0).choose(index + size, index)
            traced.append(checked(index, size).scaled(stride).node)
    if getattr(known, "ndim", 0):
        traced.append(from_array(known))
    elif known or not traced:
        traced.append(literal(known, INT64))
    return functools.reduce(add, traced)


def checked(index: Term, size: int) -> Term:
    """Check that int64 positions are in `range(size)`, and return them clamped to it."""
    error = IndexError(f"an index is out of bounds for an axis of size {size}")
    if size <= 0:
        raise error
    unsigned = index.to(UINT64)  # so that a negative position is a large one
    highest = reductions.reduce(reductions.MAX, unsigned.node, range(index.node.ndim))
    current.get().check(less.of(Term(highest), size).node, error)
    return minimum.of(unsigned, size - 1).to(INT64)
