"""Convolution, as one product over windows, and its transpose."""

import math
from collections.abc import Sequence
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import (
    Family,
    Shape,
    Sizes,
    each_axis,
    require_choice,
    require_rank,
    require_shape,
    uniform,
)
from lazyframe.nn.windows import PADDING_MODES, padded, reach, windows


def _correlate(x: lf.Tensor, w: lf.Tensor, stride: Shape, dilation: Shape, groups: int) -> Any:
    """Return the convolution of (..., channels, *space), without margins or a bias."""
    rank = len(stride)
    batch, space = x.shape[: -rank - 1], x.shape[-rank:]
    patches = windows(x.reshape(*batch, groups, w.shape[1], *space), w.shape[2:], stride, dilation)
    filters = w.reshape(groups, len(w) // groups, *w.shape[1:])
    at, offset = "xyz"[:rank], "ijk"[:rank]
    y = lf.einsum(f"goc{offset},...gc{at}{offset}->...go{at}", filters, patches)
    return y.reshape(*batch, len(w), *y.shape[-rank:])


def _operands(
    rank: int, input: Any, weight: Any, groups: int, is_transposed: bool = False
) -> tuple[lf.Tensor, lf.Tensor]:
    x, w = lf.asarray(input), lf.asarray(weight)
    require_rank(x, [rank + 1, rank + 2], f"a {rank}-d convolution")
    if w.ndim != rank + 2 or groups < 1 or len(w) % groups:
        raise lf.ShapeError(f"{w.shape} is no shape of {rank}-d filters in {groups} groups")
    if x.shape[-rank - 1] != (channels := len(w) if is_transposed else w.shape[1] * groups):
        raise lf.ShapeError(
            f"the filters {w.shape} need {channels} channels, and the input is {x.shape}",
            remedy=f"Put the channels before the {rank} spatial axes.",
        )
    return x, w


def _biased(y: lf.Tensor, bias: Any, rank: int) -> lf.Tensor:
    if bias is None:
        return y.copy()
    require_shape(bias, (y.shape[-rank - 1],), "the bias")
    return y + lf.reshape(bias, (-1,) + (1,) * rank)


def _margins(padding: Sizes | str, covered: Shape, stride: Shape) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return [(size, size) for size in each_axis(padding, len(covered), "padding", 0)]
    require_choice(padding, ["valid", "same"], "padding")
    if padding == "same" and max(stride) > 1:
        raise ValueError('padding="same" needs a stride of 1')
    return [((size - 1) // 2, size // 2) if padding == "same" else (0, 0) for size in covered]


def _conv(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
    mode: str = "constant",
) -> lf.Tensor:
    x, w = _operands(rank, input, weight, groups)
    steps, gaps = each_axis(stride, rank, "stride"), each_axis(dilation, rank, "dilation")
    x = padded(x, _margins(padding, reach(w.shape[2:], gaps), steps), mode)
    return _biased(_correlate(x, w, steps, gaps, groups), bias, rank)


def _spread(space: Shape, kernel: Shape, stride: Shape, dilation: Shape) -> Shape:
    """Return the smallest sizes whose convolution has the sizes `space`."""
    axes = zip(space, stride, reach(kernel, dilation), strict=True)
    return tuple((size - 1) * step + covered for size, step, covered in axes)


def _transposed(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> lf.Tensor:
    x, w = _operands(rank, input, weight, groups, is_transposed=True)
    steps, gaps = each_axis(stride, rank, "stride"), each_axis(dilation, rank, "dilation")
    cuts = each_axis(padding, rank, "padding", 0)
    extras = each_axis(output_padding, rank, "output_padding", 0)
    if any(extra >= max(limits) for extra, *limits in zip(extras, steps, gaps, strict=True)):
        raise ValueError(f"output_padding={extras} must be below the stride or the dilation")
    space = _spread(x.shape[-rank:], w.shape[2:], steps, gaps)
    shape = (*x.shape[: -rank - 1], w.shape[1] * groups, *space)
    blank = lf.zeros(shape, lf.result_type(x, w), device=x.device)
    _, transpose = lf.vjp(lambda y: _correlate(y, w, steps, gaps, groups), blank)
    margins = [(-cut, extra - cut) for cut, extra in zip(cuts, extras, strict=True)]
    return _biased(padded(transpose(x.astype(blank.dtype))[0], margins), bias, rank)


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> lf.Tensor:
    """Slide filters (out, in / groups, width) along sequences (batch, in, length)."""
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> lf.Tensor:
    """Slide filters (out, in / groups, *window) over images (batch, in, height, width)."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> lf.Tensor:
    """Slide filters (out, in / groups, *window) through volumes (batch, in, *space)."""
    return _conv(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> lf.Tensor:
    """Apply the transpose of `conv1d`, with filters (in, out / groups, width)."""
    return _transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> lf.Tensor:
    """Apply the transpose of `conv2d`, with filters (in, out / groups, *window)."""
    return _transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


class _Filters(Family):
    def _set_window(self, kernel_size: Sizes, stride: Sizes, dilation: Sizes) -> None:
        self.kernel_size = each_axis(kernel_size, self._rank, "kernel_size")
        self.stride = each_axis(stride, self._rank, "stride")
        self.dilation = each_axis(dilation, self._rank, "dilation")

    def _make(self, channels: Shape, groups: int, bias: bool, device: object, dtype: Any) -> None:
        if groups < 1 or any(count % groups for count in channels):
            raise ValueError(f"groups={groups} must divide both counts of channels, {channels}")
        (self.in_channels, self.out_channels), self.groups = channels, groups
        first, second = channels if isinstance(self, _ConvTranspose) else channels[::-1]
        shape = (first, second // groups, *self.kernel_size)
        fan_in = math.prod(shape[1:])
        self.weight = uniform(shape, fan_in, device, dtype)
        self.bias = uniform((self.out_channels,), fan_in, device, dtype) if bias else None


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: object = None,
        dtype: Any = None,
    ) -> None:
        self._set_window(kernel_size, stride, dilation)
        self._make((in_channels, out_channels), groups, bias, device, dtype)
        require_choice(padding_mode, ["zeros", *PADDING_MODES], "padding_mode")
        margins = _margins(padding, self.kernel_size, self.stride)
        self.padding = padding if isinstance(padding, str) else tuple(x for x, _ in margins)
        self.padding_mode = padding_mode

    def forward(self, input: Any) -> lf.Tensor:
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        settings = self.stride, self.padding, self.dilation, self.groups, mode
        return _conv(self._rank, input, self.weight, self.bias, *settings)


class Conv1d(_Conv, rank=1):
    """Filters that slide along sequences (batch, channels, length)."""


class Conv2d(_Conv, rank=2):
    """Filters that slide over images (batch, channels, height, width)."""


class Conv3d(_Conv, rank=3):
    """Filters that slide through volumes (batch, channels, depth, height, width)."""


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: object = None,
        dtype: Any = None,
    ) -> None:
        require_choice(padding_mode, ["zeros"], "padding_mode")
        self._set_window(kernel_size, stride, dilation)
        self._make((in_channels, out_channels), groups, bias, device, dtype)
        self.padding = each_axis(padding, self._rank, "padding", 0)
        self.output_padding = each_axis(output_padding, self._rank, "output_padding", 0)

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> lf.Tensor:
        rank, extras = self._rank, self.output_padding
        if output_size is not None:
            full = _spread(lf.shape(input)[-rank:], self.kernel_size, self.stride, self.dilation)
            axes = zip(output_size[-rank:], full, self.padding, strict=True)
            extras = tuple(wanted - size + 2 * cut for wanted, size, cut in axes)
            if not all(0 <= extra < step for extra, step in zip(extras, self.stride, strict=True)):
                raise ValueError(f"an input of {lf.shape(input)} cannot give {output_size=}")
        settings = self.stride, self.padding, extras, self.groups, self.dilation
        return _transposed(rank, input, self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTranspose, rank=1):
    """The transpose of `Conv1d`, which a stride makes longer."""


class ConvTranspose2d(_ConvTranspose, rank=2):
    """The transpose of `Conv2d`, which a stride makes larger."""
