"""Making tensors. All are C-ordered: `order` and `subok` are accepted, and do nothing."""

import itertools
import math
import numbers
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyframe import dtypes
from lazyframe import functions as f
from lazyframe.devices import Cuda, as_device
from lazyframe.dtypes import FLOAT64, INT64, INTEGER, DType, as_dtype
from lazyframe.errors import ShapeError
from lazyframe.functions.folding import inexact, require
from lazyframe.primitives import views
from lazyframe.primitives.sources import Iota
from lazyframe.shapes import Shape, as_shape
from lazyframe.tensor import sharing
from lazyframe.tensor.indexing import fitted
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, foreign_array, new_array
from lazyframe.tensor.placing import created, placed
from lazyframe.tensor.storage import claimed_device, located, wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "arange", "array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "copy",
    "empty", "empty_like", "from_dlpack", "fromiter", "full", "full_like", "geomspace", "linspace",
    "logspace", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def optional_dtype(spec: Any) -> DType | None:
    return None if spec is None else as_dtype(spec)


def _new_shape(spec: Any) -> Shape:
    shape = as_shape(spec)
    if min(shape, default=0) < 0:
        raise ShapeError(f"the shape {shape} has a negative size")
    return shape


def iota(size: int) -> Tensor:
    return wrap(Iota(*_new_shape(size))())


def asarray(
    a: ArrayLike,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: object = None,
    copy: bool | None = None,
) -> Tensor:
    """Return `a` as a tensor. A foreign array is copied, unless `copy=False` shares its memory."""
    dtype = optional_dtype(dtype)
    if isinstance(a, Tensor):
        if not copy and (dtype is None or dtype is a.dtype) and _stays(a, device):
            return a
        if copy is not False:
            node = as_node(a, dtype)
            return new_array(node if device is None else placed(node, as_device(device)))
    if isinstance(a, np.matrix):  # this is how NumPy code makes an array of one
        a = np.asarray(a)
    if copy is not False:
        return new_array(created(as_node(a, dtype), device))
    if not isinstance(a, Tensor | list | tuple | range | numbers.Number | np.generic):
        is_on_gpu = sharing.is_on_gpu(a)
        x = sharing.shared_gpu_tensor(a) if is_on_gpu else sharing.shared_tensor(foreign_array(a))
        if (dtype is None or dtype is x.dtype) and _stays(x, device):
            return x
    raise ValueError("this conversion needs a copy, which copy=False forbids")


def _stays(x: Tensor, device: object) -> bool:
    return device is None or as_device(device) is x.device


def from_dlpack(x: Any, /, *, device: object = None, copy: bool | None = None) -> Tensor:
    """Return a snapshot of another library's array, or with `copy=False` share its memory."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"a {type(x).__name__} has no method __dlpack__")
    return asarray(x, device=device, copy=copy is not False)


def fromiter(iter: Iterable[ArrayLike], dtype: Any, count: int = -1) -> Tensor:
    """Return the first `count` items of an iterable, by default all."""
    items = list(itertools.islice(iter, None if count < 0 else count))
    if len(items) < count:
        raise ValueError(f"the iterable has only {len(items)} of {count} items")
    return array(items, dtype)


def ascontiguousarray(a: ArrayLike, dtype: Any = None) -> Tensor:
    """Return `a` with at least one axis, copied if its elements are not in C order."""
    x = array(a, dtype, copy=None, ndmin=1)
    return x if located(x).layout.is_contiguous else copy(x)


def asfortranarray(a: ArrayLike, dtype: Any = None) -> Tensor:
    """Return `a` with at least one axis, copied if its elements are not in Fortran order."""
    return ascontiguousarray(asarray(a, dtype).T).T


def array(
    object: ArrayLike,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
) -> Tensor:
    """Return a new tensor with the values of `object`."""
    x = asarray(object, dtype, device=device, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Tensor:
    """Return a tensor with the same values that shares no memory."""
    return new_array(as_node(a))


def full(
    shape: Any,
    fill_value: ArrayLike,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: object = None,
) -> Tensor:
    """Return a tensor filled with a value."""
    shape, dtype = _new_shape(shape), optional_dtype(dtype)
    return new_array(created(views.broadcast_to(fitted(fill_value, dtype, shape), shape), device))


def zeros(
    shape: Any, dtype: Any = None, order: str | None = None, *, device: object = None
) -> Tensor:
    """Return a tensor of zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(
    shape: Any, dtype: Any = None, order: str | None = None, *, device: object = None
) -> Tensor:
    """Return a tensor of ones."""
    return full(shape, 1.0, dtype, device=device)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: Any = None,
    order: str | None = None,
    subok: bool = True,
    shape: Any = None,
    *,
    device: object = None,
) -> Tensor:
    """Return a tensor of the shape and dtype of `a`, filled with a value."""
    a = as_tensor(a)
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    if device is None and type(own := claimed_device(a)) is Cuda:
        device = own
    return full(shape, fill_value, dtype, device=device)


def zeros_like(
    a: ArrayLike,
    dtype: Any = None,
    order: Any = None,
    subok: bool = True,
    shape: Any = None,
    *,
    device: object = None,
) -> Tensor:
    """Return zeros of the shape and dtype of `a`."""
    return full_like(a, 0, dtype, shape=shape, device=device)


def ones_like(
    a: ArrayLike,
    dtype: Any = None,
    order: Any = None,
    subok: bool = True,
    shape: Any = None,
    *,
    device: object = None,
) -> Tensor:
    """Return ones of the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape=shape, device=device)


def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: object = None
) -> Tensor:
    """Return the numbers from `start` up to but without `stop`, `step` apart."""
    if stop is None:
        start, stop = 0, start
    bounds = [np.asarray(x).item() if type(x) is not int else x for x in (start, stop, step or 0)]
    start, stop, step = bounds[0], bounds[1], 1 if step is None else bounds[2]
    is_whole = all(isinstance(x, int) for x in bounds)
    size = max(-((start - stop) // step) if is_whole else math.ceil((stop - start) / step), 0)
    dtype = optional_dtype(dtype) or (INT64 if is_whole else FLOAT64)
    if dtype in INTEGER or dtype is dtypes.BOOL:
        first = int(start)
        delta = int(start + step) - first
        wrapped = [(n + 2**63) % 2**64 - 2**63 for n in (delta, first)]
        return wrap(created(as_node(_affine(iota(size), *wrapped), dtype), device))
    # As NumPy does, take the step from the first two elements as they are rounded.
    first, second = dtype.type(start), dtype.type(start + step)
    wide = dtypes.widened(dtype)
    if size < 2:
        return full(size, first, device=device)
    points = _affine(iota(size).astype(wide), wide.type(second) - wide.type(first), first)
    return wrap(created(as_node(points, dtype), device))


def _affine(x: Tensor, slope: Any, intercept: Any) -> Tensor:
    x = x if slope == 1 else x * slope
    return x if intercept == 0 and slope > 0 else x + intercept


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: object = None,
) -> Any:
    """Return `num` evenly spaced numbers, with the spacing too if `retstep`."""
    (first, last), num = inexact(start, stop), operator.index(num)
    span, gaps = last - first, num - 1 if endpoint else num
    counts = iota(num).astype(span.dtype)[(..., *[None] * span.ndim)]
    step = span / gaps if gaps > 0 else full_like(span, math.nan)
    if gaps > 0:  # a step may underflow where the points do not
        points = f.where(step == 0, counts / gaps * span, counts * step) + first
        points = f.where(iota(num).reshape(counts.shape) == gaps, last, points)
    else:
        points = counts * span + first
    if dtype is not None:
        points = (f.floor(points) if as_dtype(dtype) in INTEGER else points).astype(dtype)
    points = wrap(created(as_node(f.moveaxis(points, 0, axis) if axis else points), device))
    return (points, step) if retstep else points


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """Return `base` to the powers of `linspace`."""
    exponents = linspace(start, stop, num, endpoint)
    missing = max(as_tensor(base).ndim + 1 - exponents.ndim, 0)
    return asarray(f.moveaxis(base ** exponents[:, *[None] * missing], 0, axis), dtype)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """Return a geometric progression."""
    first, last, _ = inexact(start, stop, zeros((), dtype))
    require((first != 0) & (last != 0), ValueError("a geometric progression cannot include zero"))
    turn = f.sign(first)
    points = logspace(f.log10(first / turn), f.log10(last / turn), num, endpoint) * turn
    points[:1] = first
    if endpoint and num > 1:
        points[-1] = last
    return asarray(f.moveaxis(points, 0, axis), dtype)


asanyarray, empty, empty_like = asarray, zeros, zeros_like
