"""Views whose elements may overlap."""

from typing import Any

from lazyframe.errors import ShapeError
from lazyframe.shapes import Layout, as_axis, as_shape
from lazyframe.tensor.operands import ArrayLike, as_tensor
from lazyframe.tensor.storage import located, view_of
from lazyframe.tensor.tensor import Tensor

__all__ = ["as_strided", "sliding_window_view"]


def sliding_window_view(
    x: ArrayLike,
    window_shape: Any,
    axis: Any = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Tensor:
    """Return a view of each window along some axes. A window's own axes come last."""
    base, layout = located(as_tensor(x))
    widths, rank = as_shape(window_shape), len(layout.shape)
    axes = range(rank) if axis is None else [as_axis(i, rank) for i in as_shape(axis)]
    if len(widths) != len(axes):
        raise ShapeError(f"a window of shape {widths} does not suit {len(axes)} axes")
    sizes = list(layout.shape)
    for i, width in zip(axes, widths, strict=True):
        if not 0 <= width <= sizes[i]:
            raise ShapeError(f"a window of shape {widths} does not fit into {layout.shape}")
        sizes[i] -= width - 1
    strides = (*layout.strides, *(layout.strides[i] for i in axes))
    return view_of(base, Layout((*sizes, *widths), strides, layout.offset))


def as_strided(
    x: ArrayLike,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
) -> Tensor:
    """Return a view with strides in bytes, which must stay on whole elements of the base."""
    x = as_tensor(x)
    base, layout = located(x)
    shape, steps = as_shape(x.shape if shape is None else shape), as_shape(strides or x.strides)
    layout = Layout(shape, tuple(step // x.itemsize for step in steps), layout.offset)
    lowest, highest = layout.span
    is_inside = not layout.size or 0 <= lowest <= highest < base.size
    if not is_inside or any(step % x.itemsize for step in steps):
        raise ShapeError(f"at the shape {shape}, the strides {steps} leave the base's elements")
    return view_of(base, layout)
