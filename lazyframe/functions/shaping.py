"""Views: other shapes and orders of the same elements."""

import functools
import math
from typing import Any

from lazyframe import shapes
from lazyframe.errors import ShapeError
from lazyframe.functions.folding import folded_axes, require_choice
from lazyframe.primitives import views
from lazyframe.shapes import Layout, Shape, as_axes, as_axis, as_shape
from lazyframe.tensor.operands import ArrayLike, as_tensor, new_array
from lazyframe.tensor.storage import located, read, view_of
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "diagonal", "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose",
    "moveaxis", "ndim", "permute_dims", "ravel", "reshape", "rollaxis", "rot90", "shape", "size",
    "squeeze", "swapaxes", "transpose",
]  # fmt: skip


def shape(a: ArrayLike) -> Shape:
    """Return the sizes of the axes."""
    return as_tensor(a).shape


def ndim(a: ArrayLike) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Any = None) -> int:
    """Return the number of elements, in all or along axes."""
    sizes = shape(a)
    return math.prod(sizes[i] for i in as_axes(axis, len(sizes)))


def reshape(a: ArrayLike, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """Return the elements in another shape, as a view if strides allow. One size may be -1."""
    x, wanted = as_tensor(a), as_shape(shape)
    if order == "F":
        return reshape(x.T, wanted[::-1], copy=copy).T
    require_choice(order, ("C", "F", "A", "K", None), "order")
    base, layout = located(x)
    shape, reshaped = _reshaped(layout, wanted)
    if reshaped and not copy:
        return view_of(base, reshaped)
    if copy is False:
        raise ValueError("this reshape needs a copy, which copy=False forbids")
    return new_array(views.reshape(read(x), shape))


@functools.lru_cache(maxsize=4096)
def _reshaped(layout: Layout, wanted: Shape) -> tuple[Shape, Layout | None]:
    rest = math.prod(n for n in wanted if n != -1)
    shape = tuple(layout.size // rest if n == -1 and rest else n for n in wanted)
    if math.prod(shape) != layout.size or min(shape, default=0) < 0 or wanted.count(-1) > 1:
        raise ShapeError(f"cannot reshape a tensor of shape {layout.shape} into {wanted}")
    return shape, layout.reshaped(shape)


def ravel(a: ArrayLike, order: str = "C") -> Tensor:
    """Return the elements along one axis, as a view if they are contiguous."""
    x = transpose(a) if order == "F" else as_tensor(a)
    return reshape(x, x.size, copy=not located(x).layout.is_contiguous)


def transpose(a: ArrayLike, axes: Any = None) -> Tensor:
    """Return a view with the axes in another order, by default reversed."""
    base, layout = located(as_tensor(a))
    rank = len(layout.shape)
    order = range(rank)[::-1] if axes is None else as_axes(axes, rank)
    if len(order) != rank:
        raise ShapeError(f"the axes {axes} are no order of the {rank} axes")
    return view_of(base, layout.permuted(order))


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """Return a view with two axes exchanged."""
    x = as_tensor(a)
    order, i, j = list(range(x.ndim)), as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return transpose(x, order)


def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """Return a view with the last two axes exchanged."""
    return swapaxes(x, -1, -2)


def moveaxis(a: ArrayLike, source: Any, destination: Any) -> Tensor:
    """Return a view with some axes moved, and the others in their order."""
    x = as_tensor(a)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ShapeError("source and destination must name as many axes")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


def expand_dims(a: ArrayLike, axis: Any = 0) -> Tensor:
    """Return a view with new axes of size 1."""
    x = as_tensor(a)
    rank = x.ndim + len(as_shape(axis))
    new, sizes = as_axes(axis, rank), iter(x.shape)
    return reshape(x, [1 if i in new else next(sizes) for i in range(rank)])


def squeeze(a: ArrayLike, axis: Any = None) -> Tensor:
    """Return a view without some axes of size 1, by default all."""
    x = as_tensor(a)
    gone = [i for i in folded_axes(x, axis) if axis is not None or x.shape[i] == 1]
    if any(x.shape[i] != 1 for i in gone):
        raise ShapeError(f"axis {axis} of the shape {x.shape} is not of size 1")
    return reshape(x, [n for i, n in enumerate(x.shape) if i not in gone])


def flip(m: ArrayLike, axis: Any = None) -> Tensor:
    """Return a view in reverse order along some axes, by default all."""
    base, layout = located(as_tensor(m))
    for i in as_axes(axis, len(layout.shape)):
        layout = layout.sliced(i, slice(None, None, -1))
    return view_of(base, layout)


def along(x: Tensor, axis: int, part: Any) -> Tensor:
    """Return `x` indexed on one axis."""
    return x[(slice(None),) * as_axis(axis, x.ndim) + (part,)]


def broadcast_shapes(*args: Any) -> Shape:
    """Return the shape that all of the shapes stretch to."""
    return shapes.broadcast_shapes(*map(as_shape, args))


def broadcast_to(array: ArrayLike, shape: Any, subok: bool = False) -> Tensor:
    """Return a view that is stretched to a shape."""
    base, layout = located(as_tensor(array))
    return view_of(base, layout.broadcast(as_shape(shape)))


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Tensor, ...]:
    """Return views that are stretched to one shape."""
    tensors = [as_tensor(x) for x in args]
    common = shapes.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, common) for x in tensors)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Return views that have at least one axis."""
    return _one_or_all([x if x.ndim else x[None] for x in map(as_tensor, arys)])


def atleast_2d(*arys: ArrayLike) -> Any:
    """Return views that have at least two axes. A vector becomes a row."""
    return _one_or_all([x if x.ndim > 1 else x[None] for x in map(atleast_1d, arys)])


def atleast_3d(*arys: ArrayLike) -> Any:
    """Return views that have at least three axes. A matrix gets a last one."""
    return _one_or_all([x if x.ndim > 2 else x[..., None] for x in map(atleast_2d, arys)])


def _one_or_all(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def fliplr(m: ArrayLike) -> Tensor:
    """Return a view in reverse order along the second axis."""
    return flip(m, 1)


def flipud(m: ArrayLike) -> Tensor:
    """Return a view in reverse order along the first axis."""
    return flip(m, 0)


def rot90(m: ArrayLike, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    """Return a view that is turned `k` times from the first axis towards the second."""
    x = as_tensor(m)[...]
    first, second = as_axes(axes, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tensor:
    """Return a view with an axis moved in front of the axis `start`."""
    x = as_tensor(a)
    axis, start = as_axis(axis, x.ndim), start + x.ndim if start < 0 else start
    return moveaxis(x, axis, start - (axis < start))


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return a view of a diagonal of two axes, which becomes the last axis."""
    x = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    base, (sizes, strides, start) = located(x)
    sizes, strides = (*sizes[:-2], min(sizes[-2:])), (*strides[:-2], sum(strides[-2:]))
    return view_of(base, Layout(sizes, strides, start))


permute_dims = transpose
