"""Padding and resampling of the spatial axes."""

import math
from collections.abc import Sequence
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import Sizes, delivered, each_axis, refuse, require_choice, widened
from lazyframe.nn.module import Module
from lazyframe.nn.windows import padded

_LINEAR_MODES = ["linear", "bilinear", "trilinear"]


def pad(
    input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> lf.Tensor:
    """Add margins, which are listed in pairs from the last axis backwards. Negative ones cut."""
    x = lf.asarray(input)
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise lf.ShapeError(f"{tuple(pad)} are no pairs of margins for the shape {x.shape}")
    if value and mode != "constant":
        raise ValueError(f"{mode} padding takes no value")
    margins = list(zip(pad[::2], pad[1::2], strict=True))
    return padded(x, margins[::-1], mode, 0 if value is None else value).copy()


def interpolate(
    input: Any,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> lf.Tensor:
    """Resample all axes after the batch and the channels, by the nearest value or linearly."""
    refuse(antialias=antialias)
    x = lf.asarray(input)
    if not 3 <= x.ndim <= 5:
        raise lf.ShapeError(f"an input of {x.shape} is not (batch, channels, 1 to 3 more axes)")
    space = x.shape[2:]
    require_choice(mode, ["nearest", "nearest-exact", _LINEAR_MODES[len(space) - 1]], "mode")
    if align_corners is not None and mode not in _LINEAR_MODES:
        raise ValueError("align_corners is for the linear modes alone")
    if scale_factor is not None and size is None:
        factors = (
            scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(space)
        )
        size = [math.floor(n * factor) for n, factor in zip(space, factors, strict=True)]
    elif size is None or scale_factor is not None:
        raise ValueError("interpolate needs either size or scale_factor")
    for axis, count in enumerate(each_axis(size, len(space), "size"), 2):
        keeps_factor = scale_factor is not None and not recompute_scale_factor
        step = 1 / factors[axis - 2] if keeps_factor else x.shape[axis] / count
        if mode in _LINEAR_MODES:
            step = 1 if count == x.shape[axis] else step  # as in PyTorch, whatever the factor
            x = _blended(widened(x), axis, count, step, bool(align_corners))
        else:
            x = _nearest(x, axis, count, step, 0.5 if mode == "nearest-exact" else 0)
    return delivered(x, input) if mode in _LINEAR_MODES else x


def _nearest(x: lf.Tensor, axis: int, count: int, step: float, shift: float) -> lf.Tensor:
    size = x.shape[axis]
    if count % size == 0 and step == size / count:
        return lf.repeat(x, count // size, axis)
    places = (lf.arange(count, dtype=lf.float32, device=x.device) + shift) * step
    return lf.take(x, lf.minimum(places.astype(lf.int64), size - 1), axis)


def _blended(x: lf.Tensor, axis: int, count: int, step: float, align_corners: bool) -> lf.Tensor:
    last, outputs = x.shape[axis] - 1, lf.arange(count, dtype=x.dtype, device=x.device)
    places = outputs * (last / max(count - 1, 1)) if align_corners else (outputs + 0.5) * step - 0.5
    places = lf.clip(places, 0, last)
    below = places.astype(lf.int64)
    share = (places - lf.floor(places)).reshape((count,) + (1,) * (x.ndim - 1 - axis))
    above = lf.minimum(below + 1, last)
    return (1 - share) * lf.take(x, below, axis) + share * lf.take(x, above, axis)


class Upsample(Module):
    """`interpolate` as a layer."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Any) -> lf.Tensor:
        settings = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *settings)


class ZeroPad2d(Module):
    """Margins of zeros: one width, or (left, right, top, bottom)."""

    def __init__(self, padding: Sizes) -> None:
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * 4

    def forward(self, input: Any) -> lf.Tensor:
        return pad(input, self.padding)


class ReflectionPad2d(ZeroPad2d):
    """Margins that mirror the image: one width, or (left, right, top, bottom)."""

    def forward(self, input: Any) -> lf.Tensor:
        return pad(input, self.padding, "reflect")
