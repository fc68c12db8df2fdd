"""Reading and writing tensors. All mutation is here: a write puts a new node into the base."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from lazyframe import runtime
from lazyframe.backends import memory
from lazyframe.devices import CPU, Cuda, in_use, mixed
from lazyframe.dtypes import Array
from lazyframe.graph import Node, constant
from lazyframe.primitives.base import Patch
from lazyframe.primitives.sources import Literal, Transfer
from lazyframe.primitives.views import Update, broadcast_to, reshape, strided, view
from lazyframe.shapes import Layout, contiguous
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.linked import Derived, Shared
from lazyframe.tensor.tensor import Tensor, ViewOf

# A read of up to this many elements copies them, so that it does not hold on to its base, which
# the next write would then have to copy.
SMALL_READ = 4096
# Reading a small part of a pending base computes all of it, as a loop will soon want the rest.
SMALL_SHARE = 16
MOST_BYTES_COMPUTED_FOR_A_PART = 1 << 30

# The classes' own constructors are written in Python, and take several times as long.
_new_tensor = functools.partial(object.__new__, Tensor)
_new_view = functools.partial(tuple.__new__, ViewOf)


def wrap(node: Node) -> Tensor:
    """Return a new tensor that holds `node`."""
    tensor = _new_tensor()
    tensor._node, tensor._view, tensor._frame = node, None, current.get()
    if node.value is not None or node.scopes:
        return tensor
    # Arithmetic on computed scalars costs less now than later.
    is_scalar = not node.shape and tensor._frame is PLAIN and type(node.device) is not Cuda
    if not is_scalar or runtime.run_if_tiny(node, is_new=True) is None:
        runtime.note_node(node)
    return tensor


def located(tensor: Tensor) -> ViewOf:
    """Return the base that holds a tensor's elements, and where they are in it."""
    return tensor._view or _new_view((tensor, contiguous(tensor.shape)))


def claimed_device(tensor: Tensor) -> str | None:
    """Return the `device` of a tensor's node, which this does not read."""
    base = tensor._view.base if tensor._view else tensor
    if type(base) is Derived:
        return claimed_device(base.owner)
    return base.device if type(base) is Shared else base._node.device  # type: ignore[union-attr]


def beside(node: Node, other: Node) -> Node:
    """Return a node that no device has claimed as one on the GPU of another, if that has one."""
    is_claimed = node.device or type(other.device) is not Cuda
    return node if is_claimed else Transfer(None, other.device)(node)


def view_of(base: Tensor, layout: Layout) -> Tensor:
    """Return a view of `base`, which is no view itself."""
    tensor = _new_tensor()
    tensor._node, tensor._view, tensor._frame = None, _new_view((base, layout)), base._frame
    return tensor


def derived(owner: Tensor, load: Callable[[], Node], store: Callable[[Node], None]) -> Tensor:
    """Return a view of `owner` that is read by `load` and written by `store`."""
    base = object.__new__(Derived)
    base._view, base.owner, base.load, base.store = None, owner, load, store
    base.type = load().type
    return view_of(base, contiguous(base.shape))


def read(tensor: Tensor) -> Node:
    """Return the node of a tensor's present content."""
    frame = current.get()
    if tensor._view is None:
        return tensor._node if tensor._frame is frame else frame.read(tensor)  # type: ignore[return-value]
    base, layout = tensor._view
    if type(base) is Shared and frame is PLAIN and base.device is CPU:
        return frame.take(strided(base.array, layout), base.dtype)
    node = read(base)
    if node.scopes:
        return view(node, layout)
    size = math.prod(layout.shape)
    if (
        node.value is None
        and frame is PLAIN
        and size * SMALL_SHARE <= node.size
        and node.nbytes <= MOST_BYTES_COMPUTED_FOR_A_PART
    ):
        runtime.compute([node])
    value: Any = node.value
    if value is not None and type(node.device) is Cuda:
        # A copy needs no kernel, where a view would need one for each place that a loop visits.
        if size <= node.size // 2 and layout.is_contiguous:
            return constant(value.copy(layout), node.dtype, node.device)
    elif value is not None and size <= SMALL_READ and size <= node.size // 2:
        return constant(strided(value, layout).copy(), node.dtype, node.device)
    return view(node, layout)


def replace(base: Tensor, node: Node) -> None:
    """Give a tensor that is no view a new content of its shape and dtype."""
    frame = current.get()
    if base._frame is frame:
        base._node = node
    else:
        frame.write(base, node)
    if node.value is None and not node.scopes:
        runtime.note_node(node)


def write(tensor: Tensor, value: Node) -> None:
    """Overwrite a tensor with a value of its dtype that broadcasts to its shape."""
    base, layout = located(tensor)
    size = layout.size
    if size == base.size and layout.is_contiguous:
        if in_use:  # the tensor stays where it is
            value = beside(value, old := read(base))
            if old.device and value.device and old.device is not value.device:
                raise mixed(old.device, value.device)
        replace(base, reshape(broadcast_to(value, layout.shape), base.shape))
    elif size:
        require_writable(layout)
        patch(base, Update(layout), value)


def require_writable(layout: Layout) -> None:
    if not layout.is_injective:
        raise ValueError("this view repeats elements, as a broadcast does, and is read-only")


def patch(base: Tensor, op: Patch, *operands: Node) -> None:
    """Change a part of a tensor that is no view. In plain code that happens now, and in place."""
    if is_patched_at_once(base, *operands):
        arrays = list(map(computed, operands))  # first, as that lets go of the base's old content
        op.patch(exclusive_array(base), *arrays)
    else:
        replace(base, op(read(base), *operands))


def is_patched_at_once(base: Tensor, *operands: Node) -> bool:
    """Whether NumPy can write some values into a tensor that is no view."""
    for x in operands:
        if x.scopes or type(x.device) is Cuda:
            return False
    return is_plain(base) and not (in_use and type(claimed_device(base)) is Cuda)


def computed(node: Node) -> Array:
    """Return the value of a node without scopes. A literal needs no evaluation."""
    return node.op.reference() if type(node.op) is Literal else runtime.value_of(node)


def is_plain(base: Tensor) -> bool:
    """Whether a tensor that is no view is used by plain code, and no transform has touched it."""
    if current.get() is not PLAIN:
        return False
    return type(base) is Shared or (type(base) is Tensor and not base._node.scopes)  # type: ignore[union-attr]


def at_hand(base: Tensor) -> Node | None:
    """Return the node of a tensor that is no view, if plain code can read its array at once."""
    node = base._node if type(base) is Tensor and current.get() is PLAIN else None
    is_ready = node and node.value is not None and not node.scopes and type(node.device) is not Cuda
    return node if is_ready else None


def exclusive_array(base: Tensor) -> Array:
    """Return the array of a tensor of plain code that is no view, for writing in place.

    If a pending result or an exported view can still read the array, the tensor gets a copy.
    """
    if type(base) is Shared:
        shared: Array = base.array
        return shared
    assert base._node
    held: list[Any] = [base._node, runtime.value_of(base._node)]
    if memory.references(held, 0) > 1 or memory.references(held, 1) > 1:
        node, array = held
        held[1] = array.copy() if type(node.device) is Cuda else memory.copy(array)
        base._node = constant(held[1], node.dtype, node.device)
    own: Array = held[1]
    return own
