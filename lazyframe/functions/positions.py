"""Reading and writing at positions that arrays give."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lazyframe import functions as f
from lazyframe.dtypes import BOOL, INT64
from lazyframe.errors import ShapeError
from lazyframe.functions.creation import iota
from lazyframe.functions.folding import require, require_choice
from lazyframe.functions.shaping import along
from lazyframe.shapes import as_axes, as_axis, as_shape, contiguous
from lazyframe.tensor.operands import ArrayLike, as_tensor, deliver, require_castable, writable
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "apply_along_axis", "apply_over_axes", "choose", "fill_diagonal", "place", "put",
    "put_along_axis", "putmask", "ravel_multi_index", "take", "take_along_axis", "unravel_index",
]  # fmt: skip


def as_indices(indices: ArrayLike, size: int = 0, mode: str = "raise") -> Tensor:
    """Return int64 positions, with those outside an axis of `size` wrapped or clipped by `mode`."""
    x = as_tensor(indices)
    if x.size:
        require_castable(x.dtype, INT64)
    x = x.astype(INT64)
    require_choice(mode, ["raise", "wrap", "clip"], "mode")
    return x % size if mode == "wrap" else f.clip(x, 0, size - 1) if mode == "clip" else x


def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: str = "raise",
) -> Tensor:
    """Return the slices at positions along an axis, or the elements at flat positions."""
    x = as_tensor(a)
    x, axis = (f.ravel(x), 0) if axis is None or not x.ndim else (x, as_axis(axis, x.ndim))
    return deliver(read(along(x, axis, as_indices(indices, x.shape[axis], mode))), out)


def _index_along(x: Tensor, indices: ArrayLike, axis: int) -> tuple[Tensor, ...]:
    chosen, axis = as_tensor(indices), as_axis(axis, x.ndim)
    if chosen.ndim != x.ndim or chosen.dtype is BOOL:
        raise ShapeError(f"the indices must be integers with {x.ndim} axes, as the array has")
    return tuple(
        chosen if i == axis else iota(n)[(..., *[None] * (x.ndim - i - 1))]
        for i, n in enumerate(x.shape)
    )


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """Return from each row along an axis the elements that its row of `indices` names."""
    x = f.ravel(arr) if axis is None else as_tensor(arr)
    return x[_index_along(x, indices, axis or 0)]


def put_along_axis(arr: Tensor, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write to the elements that `take_along_axis` reads."""
    x = writable(arr).flat if axis is None else writable(arr)
    x[_index_along(x, indices, axis or 0)] = values


def put(a: Tensor, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write values, repeated as needed, at flat positions."""
    x, places = writable(a), f.ravel(ind)
    if as_tensor(v).size:
        x.flat[as_indices(places, x.size, mode)] = f.resize(v, places.size)


def putmask(a: Tensor, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where a mask holds, write what `values`, repeated to the size of `a`, has there."""
    x = writable(a)
    if as_tensor(values).size:
        f.copyto(x, f.resize(values, x.shape), "unsafe", f.reshape(mask, x.shape))


def place(arr: Tensor, mask: ArrayLike, vals: ArrayLike) -> None:
    """Where a mask holds, write the values one after the other, repeated as needed."""
    x, chosen = writable(arr), f.ravel(mask).astype(BOOL)
    if as_tensor(vals).size:
        putmask(x, chosen, take(vals, f.maximum(chosen.cumsum() - 1, 0), mode="wrap"))
    else:
        require(~chosen, ValueError("there are no values to place"))


def fill_diagonal(a: Tensor, val: ArrayLike, wrap: bool = False) -> None:
    """Write to the main diagonal. With `wrap` it starts again below the square of a tall matrix."""
    x = writable(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ShapeError(f"a tensor of shape {x.shape} has no main diagonal")
    step = sum(contiguous(x.shape).strides)
    line = x.flat[: None if wrap else min(x.shape) * step : step]
    if as_tensor(val).size:
        line[...] = f.resize(val, line.size)


def choose(
    a: ArrayLike, choices: Sequence[ArrayLike], out: Tensor | None = None, mode: str = "raise"
) -> Tensor:
    """Return for each element the one of the array that `a` numbers."""
    which, *options = f.broadcast_arrays(as_indices(a, len(choices), mode), *choices)
    require((which >= 0) & (which < len(options)), ValueError("there is no choice of this number"))
    return deliver(read(take_along_axis(f.stack(options), which[None], 0)[0]), out)


def unravel_index(indices: ArrayLike, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """Return flat positions as one tensor of positions for each axis."""
    flat, sizes = as_indices(indices), as_shape(shape)
    if order == "F":
        return unravel_index(flat, sizes[::-1])[::-1]
    error = ValueError(f"an index is out of bounds for the shape {sizes}")
    require((flat >= 0) & (flat < math.prod(sizes)), error)
    return tuple(flat // stride % size for size, stride in contiguous(sizes).axes())


def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Any, mode: Any = "raise", order: str = "C"
) -> Tensor:
    """Return the flat positions for one tensor of positions for each axis."""
    sizes = as_shape(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, sizes, modes, strict=True))
    flat = as_tensor(0)
    for positions, size, own in axes[:: -1 if order == "F" else 1]:
        index = as_indices(positions, size, own)
        require((index >= 0) & (index < size), ValueError(f"an index is outside the shape {sizes}"))
        flat = flat * size + index
    return flat


def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Tensor:
    """Call a function on each row along an axis. The axes of its result take that axis's place."""
    x = f.moveaxis(arr, axis, -1)
    outer, axis = x.shape[:-1], as_axis(axis, x.ndim)
    rows = f.reshape(x, (math.prod(outer), x.shape[-1]))
    results = f.stack([func1d(row, *args, **kwargs) for row in rows])
    own = range(results.ndim - 1)
    joined = f.reshape(results, outer + results.shape[1:])
    return f.moveaxis(joined, [len(outer) + i for i in own], [axis + i for i in own])


def apply_over_axes(func: Callable[[Tensor, int], Tensor], a: ArrayLike, axes: Any) -> Tensor:
    """Call a reduction on one axis after the other, keeping each with size 1."""
    x = as_tensor(a)
    for axis in as_axes(axes, x.ndim):
        result = func(x, axis)
        x = result if result.ndim == x.ndim else f.expand_dims(result, axis)
    return x
