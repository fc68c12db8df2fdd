"""The largest or the mean of each window."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import lazyframe as lf
from lazyframe.nn.common import (
    Family,
    Shape,
    Sizes,
    delivered,
    each_axis,
    refuse,
    require_rank,
    widened,
)
from lazyframe.nn.windows import padded, reach, windows

OutputSize: TypeAlias = int | Sequence[int | None]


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
    return MaxPool1d(kernel_size, stride, padding, dilation, return_indices, ceil_mode)(input)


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
    return MaxPool2d(kernel_size, stride, padding, dilation, return_indices, ceil_mode)(input)


def avg_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> lf.Tensor:
    """Return the mean of each window of the last axis."""
    return AvgPool1d(kernel_size, stride, padding, ceil_mode, count_include_pad).forward(input)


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
    layer = AvgPool2d(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    return layer.forward(input)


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


class _Pool(Family):
    """Where the windows of a pooling lie."""

    dilation: Sizes = 1

    def __init__(self, kernel: Sizes, stride: Any, padding: Sizes, ceil_mode: bool) -> None:
        self.kernel_size, self.stride = kernel, kernel if stride in (None, (), []) else stride
        self.padding, self.ceil_mode = padding, ceil_mode

    def _window(self) -> tuple[Shape, Shape, Shape]:
        kernel = each_axis(self.kernel_size, self._rank, "kernel_size")
        stride = each_axis(self.stride, self._rank, "stride")
        return kernel, stride, each_axis(self.dilation, self._rank, "dilation")

    def _margins(self, x: lf.Tensor) -> list[tuple[int, int]]:
        require_rank(x, [self._rank + 1, self._rank + 2], f"{self._rank}-d pooling")
        (kernel, stride, dilation), margins = self._window(), []
        pads, space = each_axis(self.padding, self._rank, "padding", 0), x.shape[-self._rank :]
        axes = zip(space, pads, kernel, reach(kernel, dilation), stride, strict=True)
        for size, pad, count, width, step in axes:
            if 2 * pad > count:
                raise ValueError(f"padding={self.padding} is more than half of kernel_size")
            extra = -(size + 2 * pad - width) % step if self.ceil_mode else 0
            starts_inside = pad + extra < width  # or else that last window is left out
            margins.append((pad, pad + extra * starts_inside))
        return margins


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def forward(self, input: Any) -> Any:
        margins, axes = self._margins(x := lf.asarray(input)), tuple(range(-self._rank, 0))
        lowest = lf.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf
        patches = windows(padded(x, margins, value=lowest), *self._window())
        y = _largest(patches, axes)
        if not self.return_indices:
            return y
        count = math.prod(space := x.shape[-self._rank :])
        places = padded(lf.arange(count, device=x.device).reshape(space), margins, value=count)
        return y, _first_peak(patches, windows(places, *self._window()), axes).reshape(y.shape)


class MaxPool1d(_MaxPool, rank=1):
    """The largest of each window of the last axis."""


class MaxPool2d(_MaxPool, rank=2):
    """The largest of each window of the last two axes."""


class MaxPool3d(_MaxPool, rank=3):
    """The largest of each window of the last three axes."""


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Any) -> lf.Tensor:
        if self.divisor_override == 0:
            raise ValueError("divisor_override must not be zero")
        margins, axes = self._margins(x := widened(input)), tuple(range(-self._rank, 0))
        window = self._window()
        divisor: Any = self.divisor_override or math.prod(window[0])
        if not self.divisor_override and (self.ceil_mode or not self.count_include_pad):
            counted = lf.ones(x.shape[-self._rank :], x.dtype, device=x.device)
            counted = padded(counted, [(p, p) for p, _ in margins], value=self.count_include_pad)
            counted = padded(counted, [(0, after - before) for before, after in margins])
            divisor = windows(counted, *window).sum(axes)
        return delivered(windows(padded(x, margins), *window).sum(axes) / divisor, input)


class AvgPool1d(_AvgPool, rank=1):
    """The mean of each window of the last axis."""


class AvgPool2d(_AvgPool, rank=2):
    """The mean of each window of the last two axes."""


class AvgPool3d(_AvgPool, rank=3):
    """The mean of each window of the last three axes."""


class _Adaptive(Family):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        refuse(return_indices=return_indices)
        self.output_size = output_size

    def forward(self, input: Any) -> lf.Tensor:
        return self._function(input, self.output_size)


class AdaptiveMaxPool1d(_Adaptive, function=adaptive_max_pool1d):
    """The largest of each of a number of windows that cover the last axis."""


class AdaptiveMaxPool2d(_Adaptive, function=adaptive_max_pool2d):
    """The largest of each of a number of windows that cover the last two axes."""


class AdaptiveAvgPool1d(_Adaptive, function=adaptive_avg_pool1d):
    """The mean of each of a number of windows that cover the last axis."""


class AdaptiveAvgPool2d(_Adaptive, function=adaptive_avg_pool2d):
    """The mean of each of a number of windows that cover the last two axes."""
