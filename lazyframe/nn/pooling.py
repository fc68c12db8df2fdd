"""The largest or the mean of each window."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import lazyframe as lf
from lazyframe.nn.common import Shape, Sizes, delivered, each_axis, refuse, require_rank, widened
from lazyframe.nn.module import Module
from lazyframe.nn.windows import padded, reach, windows

OutputSize: TypeAlias = int | Sequence[int | None]


class _Pooling:
    """Where the windows of a pooling lie."""

    def __init__(
        self,
        rank: int,
        x: lf.Tensor,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
        dilation: Sizes,
        ceil_mode: bool,
    ) -> None:
        require_rank(x, [rank + 1, rank + 2], f"{rank}-d pooling")
        self.space, self.axes = x.shape[-rank:], tuple(range(-rank, 0))
        self.kernel = each_axis(kernel_size, rank, "kernel_size")
        self.stride = self.kernel if stride in (None, (), []) else each_axis(stride, rank, "stride")
        self.dilation = each_axis(dilation, rank, "dilation")
        self.margins = []
        pads, covered = each_axis(padding, rank, "padding", 0), reach(self.kernel, self.dilation)
        axes = zip(self.space, pads, self.kernel, covered, self.stride, strict=True)
        for size, pad, count, width, step in axes:
            if 2 * pad > count:
                raise ValueError(f"padding={padding} is more than half of kernel_size")
            extra = -(size + 2 * pad - width) % step if ceil_mode else 0
            starts_inside = pad + extra < width  # or else that last window is left out
            self.margins.append((pad, pad + extra * starts_inside))

    def windows(self, x: lf.Tensor, margin_value: float) -> lf.Tensor:
        x = padded(x, self.margins, value=margin_value)
        return windows(x, self.kernel, self.stride, self.dilation)


def _first_peak(patches: lf.Tensor, places: lf.Tensor, axes: Shape) -> lf.Tensor:
    """Return the least of `places` at which each window is largest, keeping the window's axes."""
    is_peak = (patches == lf.max(patches, axes, keepdims=True)) | (patches != patches)
    return lf.min(lf.where(is_peak, places, lf.iinfo(places.dtype).max), axes, keepdims=True)


def _largest(patches: lf.Tensor, axes: Shape) -> lf.Tensor:
    """Return the maximum over the last axes. Of equal elements, the first gets the gradient."""

    def jvp(primals: Any, tangents: Any) -> tuple[lf.Tensor, lf.Tensor]:
        (x,), window = primals, patches.shape[axes[0] :]
        places = lf.arange(math.prod(window), dtype=lf.int32, device=x.device).reshape(window)
        is_first = places == _first_peak(x, places, axes)
        return largest(x), lf.sum(lf.where(is_first, tangents[0], 0), axes)

    largest = lf.custom_jvp(lambda x: lf.max(x, axes))
    largest.defjvp(jvp)
    result: lf.Tensor = largest(patches)
    return result


def _max_pool(
    rank: int,
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    x = lf.asarray(input)
    pooling = _Pooling(rank, x, kernel_size, stride, padding, dilation, ceil_mode)
    patches = pooling.windows(x, lf.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf)
    y = _largest(patches, pooling.axes)
    if not return_indices:
        return y
    count = math.prod(pooling.space)
    places = pooling.windows(lf.arange(count, device=x.device).reshape(pooling.space), count)
    return y, _first_peak(patches, places, pooling.axes).reshape(y.shape)


def _avg_pool(
    rank: int,
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> lf.Tensor:
    if divisor_override == 0:
        raise ValueError("divisor_override must not be zero")
    x = widened(input)
    pooling = _Pooling(rank, x, kernel_size, stride, padding, 1, ceil_mode)
    divisor: Any = divisor_override or math.prod(pooling.kernel)
    if not divisor_override and (ceil_mode or not count_include_pad):
        counted = lf.ones(pooling.space, x.dtype, device=x.device)
        counted = padded(counted, [(p, p) for p, _ in pooling.margins], value=count_include_pad)
        counted = padded(counted, [(0, after - before) for before, after in pooling.margins])
        divisor = windows(counted, pooling.kernel, pooling.stride, (1,) * rank).sum(pooling.axes)
    return delivered(pooling.windows(x, 0).sum(pooling.axes) / divisor, input)


def _adaptive(
    rank: int, input: Any, output_size: OutputSize, reduce: Callable[[lf.Tensor, Shape], lf.Tensor]
) -> lf.Tensor:
    require_rank(x := widened(input), [rank + 1, rank + 2], f"{rank}-d pooling")
    space, axes = x.shape[-rank:], tuple(range(-rank, 0))
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [n if m is None else m for m, n in zip(output_size, space, strict=True)]
    counts = each_axis(output_size, rank, "output_size")  # type: ignore[arg-type]
    if not any(n % m for n, m in zip(space, counts, strict=True)):
        kernel = tuple(n // m for n, m in zip(space, counts, strict=True))
        return delivered(reduce(windows(x, kernel, kernel, (1,) * rank), axes), input)
    for n, m in zip(space[::-1], counts[::-1], strict=True):  # the windows differ in size
        parts = [reduce(x[..., i * n // m : -(-(i + 1) * n // m)], (-1,)) for i in range(m)]
        x = lf.stack(parts, -rank)
    return delivered(x, input)


def max_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest of each window of the last axis, and perhaps where it is."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest of each window of the last two axes, and perhaps where it is."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> lf.Tensor:
    """Return the mean of each window of the last axis."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> lf.Tensor:
    """Return the mean of each window of the last two axes."""
    settings = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return _avg_pool(2, input, *settings)


def adaptive_max_pool1d(input: Any, output_size: OutputSize) -> lf.Tensor:
    """Return the largest of each of a number of windows that cover the last axis."""
    return _adaptive(1, input, output_size, _largest)


def adaptive_max_pool2d(input: Any, output_size: OutputSize) -> lf.Tensor:
    """Return the largest of each of a number of windows that cover the last two axes."""
    return _adaptive(2, input, output_size, _largest)


def adaptive_avg_pool1d(input: Any, output_size: OutputSize) -> lf.Tensor:
    """Return the mean of each of a number of windows that cover the last axis."""
    return _adaptive(1, input, output_size, lf.mean)


def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> lf.Tensor:
    """Return the mean of each of a number of windows that cover the last two axes."""
    return _adaptive(2, input, output_size, lf.mean)


class _MaxPool(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Any) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return _max_pool(self._rank, input, *window, self.ceil_mode, self.return_indices)


class MaxPool1d(_MaxPool):
    """The largest of each window of the last axis."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest of each window of the last two axes."""

    _rank = 2


class MaxPool3d(_MaxPool):
    """The largest of each window of the last three axes."""

    _rank = 3


class _AvgPool(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Any) -> lf.Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return _avg_pool(self._rank, input, *window, self.count_include_pad, self.divisor_override)


class AvgPool1d(_AvgPool):
    """The mean of each window of the last axis."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of the last two axes."""

    _rank = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of the last three axes."""

    _rank = 3


class _Adaptive(Module):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        refuse(return_indices=return_indices)
        self.output_size = output_size


class AdaptiveMaxPool1d(_Adaptive):
    """The largest of each of a number of windows that cover the last axis."""

    def forward(self, input: Any) -> lf.Tensor:
        return adaptive_max_pool1d(input, self.output_size)


class AdaptiveMaxPool2d(_Adaptive):
    """The largest of each of a number of windows that cover the last two axes."""

    def forward(self, input: Any) -> lf.Tensor:
        return adaptive_max_pool2d(input, self.output_size)


class AdaptiveAvgPool1d(_Adaptive):
    """The mean of each of a number of windows that cover the last axis."""

    def forward(self, input: Any) -> lf.Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_Adaptive):
    """The mean of each of a number of windows that cover the last two axes."""

    def forward(self, input: Any) -> lf.Tensor:
        return adaptive_avg_pool2d(input, self.output_size)
