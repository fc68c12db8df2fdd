"""Reading and writing by index."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lazyframe.callers import callee
from lazyframe.dtypes import INTEGER, DType
from lazyframe.errors import ShapeError, TraceError
from lazyframe.graph import Node, constant
from lazyframe.primitives import views
from lazyframe.primitives.elementwise import where
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.reductions import Reduction
from lazyframe.shapes import Layout, Shape, contiguous
from lazyframe.tensor.frames import RuntimeNumber
from lazyframe.tensor.operands import ArrayLike, as_node, is_known, new_array
from lazyframe.tensor.places import (
    Place,
    Window,
    basic_place,
    index_items,
    is_mask,
    leading_offset,
    locate,
)
from lazyframe.tensor.storage import (
    SMALL_READ,
    at_hand,
    computed,
    derived,
    exclusive_array,
    is_patched_at_once,
    located,
    patch,
    read,
    require_writable,
    view_of,
    wrap,
    write,
)
from lazyframe.tensor.tensor import Tensor

_LOOKUPS = Node | Window | RuntimeNumber


class Masked(NamedTuple):
    """What an index with one mask picks, in a form that needs no count of the mask."""

    view: Tensor  # with the mask's axes whole
    mask: Node  # broadcasts against the view
    axes: range  # the mask's axes in the view

    def spread(self, value: ArrayLike, dtype: DType | None) -> Node | None:
        """Return a value in the view's axes, if it is the same for all that the mask picks."""
        node, shape = as_node(value, dtype), self.view.shape
        after = shape[self.axes.stop :]
        if node.ndim <= len(after):
            return fitted(node, node.dtype, after)
        own = node.shape[: node.ndim - len(after) - 1]
        if node.shape[len(own)] != 1:
            return None
        stretched = own + (1,) * len(self.axes) + node.shape[len(own) + 1 :]
        return fitted(views.reshape(node, stretched), node.dtype, shape)

    def assign(self, value: Node) -> None:
        write(self.view, where(self.mask, value, read(self.view)))


class Selection(Tensor):
    """`x[mask]` for a traced mask. Its shape is unknown, so it serves `x[mask] += c` alone."""

    __slots__ = ("error", "masked", "whole")

    error: TraceError
    masked: Masked
    whole: Tensor  # the values as if the mask held everywhere

    def _refuse(self) -> NoReturn:
        raise self.error

    _node = _view = _frame = property(_refuse)


def get_item(tensor: Tensor, index: Any) -> Tensor:
    base, layout = tensor._view or (tensor, contiguous(tensor.shape))
    key = index if isinstance(index, tuple) else (index,)
    if (offset := leading_offset(layout, key)) is not None:
        if shape := layout.shape[len(key) :]:
            return view_of(base, Layout(shape, layout.strides[len(key) :], offset))
        return _element(base, offset)
    if (place := basic_place(layout, key)) is None:
        if (picked := _picked_at_once(base, layout, key)) is not None:
            return wrap(picked)
        items = index_items(key)
        has_traced_mask = any(is_mask(x) and not is_known(x) for x in items)
        if has_traced_mask and (masked := _masked(tensor, items)):
            return _selection(masked)
        place = locate(layout, items)
        if not place.is_scalar and any(map(_is_array, key)):
            # Even one without axes makes a copy, where a scalar would make a view.
            is_fixed = place.offsets is None
            return new_array(read(view_of(base, place.window)) if is_fixed else gather(base, place))
    if place.offsets is None:
        return (
            _element(base, place.window.offset) if place.is_scalar else view_of(base, place.window)
        )
    if place.is_scalar or place.offsets.shape:
        return wrap(gather(base, place))
    return derived(base, lambda: gather(base, place), lambda node: scatter(base, place, node))


def _is_array(item: Any) -> bool:
    return bool(item._view) if type(item) is Tensor else isinstance(item, np.ndarray)


def _element(base: Tensor, offset: int) -> Tensor:
    if node := at_hand(base):
        return wrap(constant(np.array(node.value.flat[offset]), node.dtype, node.device))  # type: ignore[union-attr]
    return wrap(read(view_of(base, Layout((), (), offset))))


def _picked_at_once(base: Tensor, layout: Layout, key: tuple[Any, ...]) -> Node | None:
    """Copy a few elements at computed positions, which costs less than only checking those."""
    node, rest = at_hand(base), layout.shape[len(key) :]
    arrays, count = [], math.prod(rest)
    for item in key:
        positions = at_hand(item)
        if not positions or positions.dtype not in INTEGER or (rest and not positions.shape):
            return None
        arrays.append(positions.value)
        count *= positions.size
    if not node or not 0 < count <= SMALL_READ:
        return None
    array: Any = node.value
    whole = array if layout is contiguous(node.shape) else views.strided(array, layout)
    return constant(np.asarray(whole[*arrays], order="C"), node.dtype, node.device)


def _selection(masked: Masked) -> Selection:
    selection = object.__new__(Selection)
    selection.masked, selection.whole = masked, wrap(read(masked.view))
    selection.error = TraceError(
        "the shape of x[mask] depends on values that are not known while tracing",
        remedy="Keep the shape with lf.where, or reduce with the keyword `where`.",
    )
    return selection


def set_item(tensor: Tensor, index: Any, value: ArrayLike) -> None:
    base, layout = tensor._view or (tensor, contiguous(tensor.shape))
    key = index if isinstance(index, tuple) else (index,)
    if (offset := leading_offset(layout, key)) is not None:
        if shape := layout.shape[len(key) :]:
            return _assign(view_of(base, Layout(shape, layout.strides[len(key) :], offset)), value)
        return _set_element(base, offset, fitted(value, base.dtype, ()))
    if (place := basic_place(layout, key)) is None:
        items = index_items(key)
        masked = _masked(tensor, items) if any(map(is_mask, items)) else None
        if masked and (node := _spread(masked, value, tensor.dtype)):
            return masked.assign(node)
        place = locate(layout, items)
    if place.offsets:
        scatter(base, place, fitted(value, tensor.dtype, place.shape))
    else:
        _assign(view_of(base, place.window), value)


def _set_element(base: Tensor, offset: int, value: Node) -> None:
    if is_patched_at_once(base, value):
        number = computed(value)
        exclusive_array(base).flat[offset] = number
    else:
        write(view_of(base, Layout((), (), offset)), value)


def _assign(view: Tensor, value: ArrayLike) -> None:
    base, layout = located(view)
    source = value._view if type(value) is Tensor and value.base is base else None
    if source and source.layout == layout:  # `x[i] += y` ends by assigning a view to itself
        return
    if not source or callee(sys._getframe(2).f_back) != "shuffle":
        write(view, fitted(value, base.dtype, layout.shape))
    elif source.layout.offset < layout.offset:
        # NumPy's `shuffle` runs `x[i], x[j] = x[j], x[i]`, which would lose a row to its view.
        # So one of its two assignments swaps the rows, and the other does nothing.
        old = read(view)
        write(view, read(value))
        write(value, old)


def _spread(masked: Masked, value: ArrayLike, dtype: DType) -> Node | None:
    if type(value) is not Selection:
        return masked.spread(value, dtype)
    is_same = value.masked.axes == masked.axes and _are_same(value.masked.mask, masked.mask)
    return fitted(value.whole if is_same else value, dtype, masked.view.shape)


def _are_same(a: Node, b: Node) -> bool:
    """Whether two nodes are reads of one mask."""
    while a is not b and type(a.op) is views.View and a.op == b.op:
        (a,), (b,) = a.inputs, b.inputs
    return a is b


def _masked(tensor: Tensor, items: Sequence[Any]) -> Masked | None:
    """Return what an index picks, if it is one mask with ints, slices and the like."""
    arrays = [i for i, item in enumerate(items) if isinstance(item, _LOOKUPS)]
    if len(arrays) > 1 or not items[arrays[0]].shape:
        return None
    at, (base, layout) = arrays[0], located(tensor)
    mask = items[at]
    opened = [*items[:at], *[slice(None)] * mask.ndim, *items[at + 1 :]]
    window = locate(layout, opened).window
    spare = len(window.shape) - sum(type(item) is slice or item is None for item in opened)
    start = sum(spare if item is ... else type(item) is not int for item in items[:at])
    axes = range(start, start + mask.ndim)
    if mask.shape != window.shape[start : axes.stop]:
        return None
    picks = [i for i, item in enumerate(items) if type(item) in (int, Node)]
    if picks[-1] - picks[0] >= len(picks):  # NumPy then puts the picked axis first
        window = window.permuted([*axes, *(i for i in range(len(window.shape)) if i not in axes)])
        axes = range(mask.ndim)
    mask = views.reshape(mask, mask.shape + (1,) * (len(window.shape) - axes.stop))
    return Masked(view_of(base, window), mask, axes)


def fitted(value: ArrayLike, dtype: DType, shape: Shape) -> Node:
    """Return a value that is to be assigned, as a node that broadcasts to `shape`."""
    node = as_node(value, dtype)
    if not node.shape or node.shape == shape:
        return node
    extra = max(node.ndim - len(shape), 0)
    wanted = ((1,) * extra + shape)[-node.ndim :]
    if any(size not in (1, goal) for size, goal in zip(node.shape, wanted, strict=True)):
        raise ShapeError(f"a value of shape {node.shape} does not broadcast into shape {shape}")
    return views.reshape(node, node.shape[extra:])


def gather(base: Tensor, place: Place) -> Node:
    assert place.offsets
    if 0 in place.shape:
        return views.zeros(place.shape, base.dtype)
    picked = Gather(place.window)(read(base), place.offsets)
    return views.permute(picked, place.order) if place.position else picked


def scatter(base: Tensor, place: Place, value: Node, kind: Reduction | None = None) -> None:
    assert place.offsets
    if 0 in place.shape:
        return
    require_writable(place.window)
    if place.position and value.shape:
        inverse = np.argsort(place.order).tolist()
        value = views.permute(views.broadcast_to(value, place.shape), inverse)
    patch(base, Scatter(place.window, kind), place.offsets, value)


def combine_at(tensor: Tensor, key: Any, value: ArrayLike, kind: Reduction) -> None:
    """Combine values into the indexed elements, once for each time that an element is named."""
    base, layout = located(tensor)
    place = locate(layout, index_items(key))
    node = fitted(value, tensor.dtype, place.shape)
    if place.offsets:
        scatter(base, place, node, kind)
    else:
        view = view_of(base, place.window)
        write(view, kind.op(read(view), node))
