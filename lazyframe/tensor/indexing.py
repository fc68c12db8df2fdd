"""Reading and writing by index."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyframe.dtypes import DType
from lazyframe.errors import ShapeError
from lazyframe.graph import Node
from lazyframe.primitives import views
from lazyframe.primitives.elementwise import where
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.reductions import Reduction
from lazyframe.shapes import Layout, Shape
from lazyframe.tensor.operands import ArrayLike, as_node
from lazyframe.tensor.places import Place, index_items, is_mask, locate, require_mask_fits
from lazyframe.tensor.storage import located, patch, read, view_of, wrap, write
from lazyframe.tensor.tensor import Tensor


def get_item(tensor: Tensor, key: Any) -> Tensor:
    base, layout = located(tensor)
    place = locate(layout, index_items(key))
    if place.offsets:
        return wrap(gather(base, place))
    view = view_of(base, place.window)
    return wrap(read(view)) if place.is_scalar else view


def set_item(tensor: Tensor, key: Any, value: ArrayLike) -> None:
    base, layout = located(tensor)
    items = index_items(key)
    if len(items) == 1 and is_mask(items[0]) and _set_masked(tensor, items[0], value):
        return
    place = locate(layout, items)
    if place.offsets:
        scatter(base, place, fitted(value, tensor.dtype, place.shape))
    elif not _is_view(value, base, place.window):  # `x[i] += y` ends by assigning a view to itself
        write(view_of(base, place.window), fitted(value, tensor.dtype, place.shape))


def _is_view(value: ArrayLike, base: Tensor, layout: Layout) -> bool:
    view = value._view if type(value) is Tensor else None
    return view is not None and view.base is base and view.layout == layout


def _set_masked(tensor: Tensor, mask: Node, value: ArrayLike) -> bool:
    """Write by selecting, which needs no count of the mask, if the value is one for all."""
    node, rest = as_node(value, tensor.dtype), tensor.shape[mask.ndim :]
    if mask.shape != tensor.shape[: mask.ndim] or any(
        n != 1 for n in node.shape[: -len(rest) or None]
    ):
        return False
    require_mask_fits(mask, tensor.shape[: mask.ndim])
    mask = views.reshape(mask, mask.shape + (1,) * len(rest))
    write(tensor, where(mask, fitted(node, node.dtype, rest), read(tensor)))
    return True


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
    return views.permute(Gather(place.window)(read(base), place.offsets), place.order)


def scatter(base: Tensor, place: Place, value: Node, kind: Reduction | None = None) -> None:
    assert place.offsets
    if not place.window.is_injective:
        raise ValueError("this view repeats elements, as a broadcast does, and is read-only")
    if place.position and value.shape:
        inverse = np.argsort(place.order).tolist()
        value = views.permute(views.broadcast_to(value, place.shape), inverse)
    if 0 not in place.shape:
        patch(base, Scatter(place.window, kind), place.offsets, value)
