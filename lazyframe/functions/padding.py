"""Padding the edges of a tensor."""

import operator
from typing import Any

import numpy as np

from lazyframe import functions as f
from lazyframe.dtypes import INEXACT, INTEGER
from lazyframe.errors import ShapeError
from lazyframe.functions.bridge import Bridged
from lazyframe.functions.joining import picked
from lazyframe.functions.shaping import along
from lazyframe.tensor.operands import ArrayLike, as_tensor
from lazyframe.tensor.tensor import Tensor

__all__ = ["pad"]

_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
_KEYWORDS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    "empty": None,
    "edge": None,
    "wrap": None,
} | dict.fromkeys(_STATISTICS, "stat_length")


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Tensor:
    """Return a tensor with values added before and after each axis, as `mode` says."""
    x = as_tensor(array).copy()
    if callable(mode) or kwargs.get("reflect_type") == "odd":
        return as_tensor(Bridged(np.pad, "pad in this mode")(x, pad_width, mode, **kwargs))
    if mode not in _KEYWORDS or not set(kwargs) <= {_KEYWORDS[mode]}:
        raise ValueError(f"there is no mode {mode!r} with the keywords {list(kwargs)}")
    widths = _widths(pad_width, x.ndim)
    setting: Any = kwargs.get(_KEYWORDS[mode] or "")
    for axis, pair in enumerate(widths):
        if any(pair):
            parts = [_margin(x, axis, side, pair, mode, setting) for side in (0, 1)]
            x = f.concatenate([parts[0], x, parts[1]], axis)
    return x


def _widths(spec: Any, rank: int) -> list[list[int]]:
    pairs = np.zeros((rank, 2), int)
    for axis, pair in spec.items() if isinstance(spec, dict) else [(..., spec)]:
        pairs[axis] = np.asarray(pair).astype(int, casting="same_kind")
    if (pairs < 0).any():
        raise ShapeError(f"the widths {spec} must not be negative")
    widths: list[list[int]] = pairs.tolist()
    return widths


def _margin(x: Tensor, axis: int, side: int, widths: list[int], mode: str, setting: Any) -> Tensor:
    """Return what goes before an axis (side 0), or after it (side 1)."""
    size, width = x.shape[axis], widths[side]
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        sources = np.pad(np.arange(size), widths, mode)  # type: ignore[call-overload]
        return picked(x, axis, sources[widths[0] + size :] if side else sources[:width])
    own = None if setting is None else f.broadcast_to(setting, (x.ndim, 2))[axis, side]
    if mode == "linear_ramp":
        edge = along(x, axis, -side)
        end = 0 if own is None else own
        ramp: Tensor = f.linspace(end, edge, width, False, dtype=x.dtype, axis=axis)
        return along(ramp, axis, slice(None, None, -1)) if side else ramp
    if mode in _STATISTICS:
        length = size if own is None else min(operator.index(own), size)
        near = along(x, axis, slice(size - length, None) if side else slice(length))
        own = getattr(f, _STATISTICS[mode])(near, axis, keepdims=True)
        own = f.rint(own) if own.dtype in INEXACT and x.dtype in INTEGER else own
    return f.full(
        (*x.shape[:axis], width, *x.shape[axis + 1 :]), 0 if own is None else own, x.dtype
    )
