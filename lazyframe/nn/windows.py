"""Margins and windows on the last axes, which convolution and pooling share."""

from collections.abc import Sequence
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import Shape, require_choice

PADDING_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}  # to NumPy's


def padded(
    x: lf.Tensor, margins: Sequence[tuple[int, int]], mode: str = "constant", value: Any = 0
) -> lf.Tensor:
    """Return `x` with margins before and after its last axes. A negative one cuts."""
    require_choice(mode, ["constant", *PADDING_MODES], "the mode of padding")
    pairs = [(0, 0)] * (x.ndim - len(margins)) + list(margins)
    for size, pair in zip(x.shape, pairs, strict=True):
        most = {"reflect": size - 1, "circular": size}.get(mode, max(pair))
        if size + sum(pair) < 0 or max(pair) > max(most, 0):
            raise lf.ShapeError(f"{mode} padding of {pair} does not suit an axis of {size}")
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode == "circular":  # as in PyTorch, what is cut off does not come round again
        return lf.pad(x[kept], widths, "wrap")
    options = {"constant_values": value} if mode == "constant" else {}
    is_padded = any(map(any, widths))
    return (lf.pad(x, widths, PADDING_MODES.get(mode, mode), **options) if is_padded else x)[kept]


def reach(kernel: Shape, dilation: Shape) -> Shape:
    """Return how much of each axis a window covers."""
    return tuple((size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True))


def windows(x: lf.Tensor, kernel: Shape, stride: Shape, dilation: Shape) -> lf.Tensor:
    """Return a view of the shape (..., *positions, *kernel)."""
    axes = tuple(range(-len(kernel), 0))
    every = lf.lib.stride_tricks.sliding_window_view(x, reach(kernel, dilation), axes)
    return every[..., *(slice(None, None, step) for step in stride + dilation)]
