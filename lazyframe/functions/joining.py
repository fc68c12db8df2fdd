"""Joining, splitting and repeating tensors."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyframe import functions as f
from lazyframe.dtypes import Array, as_dtype
from lazyframe.errors import ShapeError
from lazyframe.functions.creation import iota
from lazyframe.functions.shaping import along
from lazyframe.functions.ufuncs import converted
from lazyframe.primitives import views
from lazyframe.shapes import as_axis, as_shape
from lazyframe.tensor import operands
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, deliver, from_array
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "delete", "dsplit",
    "dstack", "hsplit", "hstack", "insert", "repeat", "resize", "roll", "row_stack", "split",
    "stack", "tile", "unstack", "vsplit", "vstack",
]  # fmt: skip

# Up to this many runs of neighbours are joined as slices, which needs no table of positions.
MOST_RUNS = 8


@memoised
def concatenate(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join along an existing axis. With `axis=None` the arrays are flattened first."""
    parts = [as_node(f.ravel(x) if axis is None else x) for x in arrays]
    if not parts:
        raise ShapeError("there is nothing to join")
    shapes, axis = dict.fromkeys(x.shape for x in parts), as_axis(axis or 0, parts[0].ndim)
    if len({(len(x), x[:axis], x[axis + 1 :]) for x in shapes}) > 1:
        listed = " and ".join(map(str, shapes))
        raise ShapeError(f"the shapes {listed} cannot be joined along axis {axis}")
    dtype = operands.common_dtype(parts) if dtype is None else as_dtype(dtype)
    parts = [x if x.dtype is dtype else converted(x, dtype, casting) for x in parts]
    return deliver(views.concatenate(parts, axis), out, casting)


@memoised
def stack(
    arrays: Iterable[ArrayLike],
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join arrays of one shape along a new axis."""
    parts = [f.expand_dims(x, axis) for x in arrays]
    return concatenate(parts, axis, out, dtype=dtype, casting=casting)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Return the slices along an axis."""
    return tuple(f.moveaxis(x, axis, 0))


@memoised
def vstack(tup: Iterable[ArrayLike], *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return concatenate(map(f.atleast_2d, tup), dtype=dtype, casting=casting)


@memoised
def hstack(tup: Iterable[ArrayLike], *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    """Join along the second axis, or vectors end to end."""
    parts = [f.atleast_1d(x) for x in tup]
    return concatenate(parts, int(any(x.ndim > 1 for x in parts)), dtype=dtype, casting=casting)


def dstack(tup: Iterable[ArrayLike]) -> Tensor:
    """Join along the third axis."""
    return concatenate(map(f.atleast_3d, tup), 2)


def column_stack(tup: Iterable[ArrayLike]) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return concatenate([x if x.ndim > 1 else x[:, None] for x in map(f.atleast_1d, tup)], 1)


def block(arrays: Any) -> Tensor:
    """Assemble nested lists of blocks. The innermost lists are joined along the last axis."""

    def depth(item: Any) -> int:
        depths = {depth(x) + 1 for x in item} if isinstance(item, list) else {0}
        if len(depths) != 1:
            raise ShapeError("the lists of blocks must be nested equally deep, and not be empty")
        return depths.pop()

    def joined(item: Any) -> Tensor:
        if not isinstance(item, list):
            return f.array(item)
        parts = [joined(x) for x in item]
        rank = max(depth(item), *(x.ndim for x in parts))
        return concatenate([f.array(x, ndmin=rank) for x in parts], -depth(item))

    return joined(arrays)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    """Join two arrays along an axis, or flattened."""
    return concatenate([arr, values], axis)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Return views between positions, or a number of views of nearly one size."""
    x = as_tensor(ary)
    if np.ndim(indices_or_sections):
        cuts = [0, *indices_or_sections, None]
    elif (count := int(indices_or_sections)) > 0:
        size, longer = divmod(x.shape[as_axis(axis, x.ndim)], count)
        cuts = [i * size + min(i, longer) for i in range(count + 1)]
    else:
        raise ShapeError(f"cannot split into {count} parts")
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise(cuts)]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Return views between positions, or a number of views of one size."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ShapeError(f"axis {axis} does not divide into {indices_or_sections} equal parts")
    return parts


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
    """Split along the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
    """Split along the second axis, or a vector along its only one."""
    return split(ary, indices_or_sections, int(as_tensor(ary).ndim > 1))


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
    """Split along the third axis."""
    return split(ary, indices_or_sections, 2)


def tile(A: ArrayLike, reps: Any) -> Tensor:
    """Repeat the whole array along each axis."""
    counts = as_shape(reps)
    x = f.array(A, ndmin=len(counts))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    spaced = f.reshape(x, [n for size in x.shape for n in (1, size)])
    stretched = f.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return f.reshape(stretched, [count * size for count, size in pairs], copy=True)


def _flat_or_along(a: ArrayLike, axis: int | None) -> tuple[Tensor, int]:
    x = f.ravel(a) if axis is None else f.atleast_1d(a)
    return x, as_axis(axis or 0, x.ndim)


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    """Repeat each element along an axis: all equally often, or each by its own count."""
    x, axis = _flat_or_along(a, axis)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if np.size(repeats) != 1:
        return along(x, axis, from_array(np.arange(size).repeat(_integers(repeats))))
    count = operator.index(f.ravel(repeats)[0] if np.ndim(repeats) else repeats)
    stretched = f.broadcast_to(f.expand_dims(x, axis + 1), (*before, size, count, *after))
    return f.reshape(stretched, (*before, size * count, *after), copy=True)


def _integers(values: ArrayLike) -> Any:
    """Return numbers that decide a shape."""
    found = np.asarray(values)
    return found.astype(np.intp) if found.dtype.kind == "u" or not found.size else found


def resize(a: ArrayLike, new_shape: Any) -> Tensor:
    """Return a shape filled with the elements of `a`, repeated as needed."""
    x, size = f.ravel(a), math.prod(as_shape(new_shape))
    if not x.size:
        return f.zeros(new_shape, x.dtype)
    return f.reshape(tile(x, -(-size // x.size))[:size], new_shape)


@memoised
def roll(a: ArrayLike, shift: Any, axis: Any = None) -> Tensor:
    """Shift the elements along axes. Those that leave at one end come in at the other."""
    x = f.array(a)
    if axis is None:
        return f.reshape(roll(f.ravel(x), shift, 0), x.shape)
    shifts, axes = list(shift) if np.ndim(shift) else [shift], as_shape(axis)
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    for by, i in zip(shifts, axes * len(shifts) if len(axes) == 1 else axes, strict=True):
        size = x.shape[as_axis(i, x.ndim)]
        if not operands.is_known(as_node(by)):
            x = along(x, i, (iota(size) - by) % size)
        elif size and (cut := -int(by) % size):
            x = concatenate([along(x, i, slice(cut, None)), along(x, i, slice(cut))], i)
    return x


def picked(x: Tensor, axis: int, places: Array) -> Tensor:
    """Return the slices at known positions along an axis, as a new tensor."""
    cuts = np.flatnonzero(np.diff(places) != 1) + 1
    if not places.size or cuts.size >= MOST_RUNS:
        return along(x, axis, from_array(places))
    runs = np.split(places, cuts)
    return concatenate([along(x, axis, slice(run[0], run[-1] + 1)) for run in runs], axis)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
    """Return the array without some slices along an axis."""
    x, axis = _flat_or_along(arr, axis)
    kept = np.delete(np.arange(x.shape[axis]), obj if isinstance(obj, slice) else _integers(obj))
    return picked(x, axis, kept)


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    """Return the array with values put in before positions along an axis."""
    x, axis = _flat_or_along(arr, axis)
    size, new = x.shape[axis], f.array(values, x.dtype, ndmin=x.ndim)
    places = np.arange(size)[obj] if isinstance(obj, slice) else _integers(obj)
    places = np.flatnonzero(places) if places.dtype == bool else places
    new = new if places.ndim else f.moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = f.broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(size), places, np.arange(size, size + count))
    return picked(concatenate([x, new], axis), axis, order)


concat, row_stack = concatenate, vstack
