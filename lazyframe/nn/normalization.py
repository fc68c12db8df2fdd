"""Normalisation. Half precision is computed in float32, and rounded once."""

import math
from collections.abc import Sequence
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import (
    Family,
    Shape,
    Sizes,
    delivered,
    filled,
    flat_at_zero,
    refuse,
    require_rank,
    require_shape,
    widened,
)
from lazyframe.nn.module import Module


def _moments(x: lf.Tensor, axes: Shape) -> tuple[lf.Tensor, lf.Tensor]:
    mean = lf.mean(x, axes, keepdims=True)
    return mean, lf.mean(lf.square(x - mean), axes, keepdims=True)


def _standardised(x: lf.Tensor, mean: lf.Tensor, variance: lf.Tensor, eps: float) -> lf.Tensor:
    return (x - mean) * (1 / lf.sqrt(variance + eps))


def _aligned(x: lf.Tensor, values: Any, axes: Shape, name: str) -> lf.Tensor:
    """Return values for some neighbouring axes of `x`, in a shape that broadcasts to it."""
    require_shape(values, shape := tuple(x.shape[i] for i in axes), f"for {x.shape}, {name}")
    return widened(values).reshape(shape + (1,) * (x.ndim - 1 - axes[-1]))


def _affine(x: lf.Tensor, weight: Any, bias: Any, axes: Shape) -> lf.Tensor:
    x = x if weight is None else x * _aligned(x, weight, axes, "the weight")
    return x if bias is None else x + _aligned(x, bias, axes, "the bias")


def _as_shape(sizes: Sizes) -> Shape:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)


def _last_axes(x: lf.Tensor, normalized_shape: Sizes) -> Shape:
    shape = _as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise lf.ShapeError(f"an input of {x.shape} does not end in normalized_shape={shape}")
    return tuple(range(x.ndim - len(shape), x.ndim))


def _channels(x: lf.Tensor) -> int:
    if x.ndim < 2:
        raise lf.ShapeError(f"an input of {x.shape} is not (batch, channels, ...)")
    return x.shape[1]


def layer_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> lf.Tensor:
    """Give the last axes a mean of 0 and a variance of 1, then scale and shift each element."""
    axes = _last_axes(x := widened(input), normalized_shape)
    return delivered(_affine(_standardised(x, *_moments(x, axes), eps), weight, bias, axes), input)


def rms_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, eps: float | None = None
) -> lf.Tensor:
    """Give the last axes a mean square of 1, then scale each element."""
    axes = _last_axes(x := widened(input), normalized_shape)
    least = float(lf.finfo(x.dtype).eps) if eps is None else eps
    y = x * (1 / lf.sqrt(lf.mean(lf.square(x), axes, keepdims=True) + least))
    return delivered(_affine(y, weight, None, axes), input)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> lf.Tensor:
    """Standardise each group of channels of each example, then scale and shift each channel."""
    if _channels(x := widened(input)) % num_groups:
        raise lf.ShapeError(f"the channels of {x.shape} do not make {num_groups} groups")
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    y = _standardised(groups, *_moments(groups, (2,)), eps).reshape(x.shape)
    return delivered(_affine(y, weight, bias, (1,)), input)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> lf.Tensor:
    """Standardise each channel. Training uses the batch, and moves the running values in place."""
    channels, running = _channels(x := widened(input)), (running_mean, running_var)
    old = [_aligned(x, each, (1,), "a running statistic") for each in running if each is not None]
    if len(old) != 2 and (old or not training):
        raise ValueError("batch_norm needs running_mean and running_var, or in training neither")
    if not training:
        return delivered(_affine(_standardised(x, old[0], old[1], eps), weight, bias, (1,)), input)
    if (count := x.size // channels) == 1:
        raise lf.ShapeError(f"training needs more than one value a channel, and has {x.shape}")
    mean, variance = _moments(x, (0, *range(2, x.ndim)))
    y = _affine(_standardised(x, mean, variance, eps), weight, bias, (1,))
    if old and count:
        new = lf.stop_gradient((mean, variance * (count / (count - 1))))
        for state, before, now in zip(running, old, new, strict=True):
            state[...] = ((1 - momentum) * before + momentum * now).reshape(channels)
    return delivered(y, input)


def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> lf.Tensor:
    """Divide the vectors along an axis by their lengths, or by `eps` if that is more."""
    x = widened(input)
    length = lf.linalg.vector_norm(flat_at_zero(x), axis=dim, keepdims=True, ord=p)
    return delivered(x / lf.maximum(length, eps), input)


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> lf.Tensor:
    """Return the cosines between vectors along an axis."""
    a, b = (normalize(x, 2, dim, eps) for x in lf.broadcast_arrays(widened(x1), widened(x2)))
    return delivered(lf.sum(a * b, dim), x1)


class _Norm(Family):
    def _make(self, shape: Sizes, weight: bool, bias: bool, device: object, dtype: Any) -> None:
        self.weight = filled(shape, 1, device, dtype) if weight else None
        self.bias = filled(shape, 0, device, dtype) if weight and bias else None


class LayerNorm(_Norm):
    """Standardisation of the last axes, with a learnt scale and shift."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self._make(normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Any) -> lf.Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Division by the root mean square of the last axes, with a learnt scale."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.weight = filled(normalized_shape, 1, device, dtype) if elementwise_affine else None

    def forward(self, input: Any) -> lf.Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardisation of groups of channels, with a learnt scale and shift for each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: object = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}")
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self._make(num_channels, affine, bias, device, dtype)

    def forward(self, input: Any) -> lf.Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    running_mean: lf.Tensor | None
    running_var: lf.Tensor | None
    num_batches_tracked: lf.Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: object = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.track_running_stats = track_running_stats
        self._make(num_features, affine, bias, device, dtype)
        for name, start in (
            ("running_mean", filled(num_features, 0, device, dtype)),
            ("running_var", filled(num_features, 1, device, dtype)),
            ("num_batches_tracked", lf.zeros((), lf.int64, device=device)),
        ):
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, input: Any) -> lf.Tensor:
        ranks = [2, 3] if self._rank == 1 else [self._rank + 2]
        require_rank(x := lf.asarray(input), ranks, type(self).__name__)
        running, seen = (self.running_mean, self.running_var), self.num_batches_tracked
        momentum: Any = self.momentum
        if self.training and not self.track_running_stats:
            running, seen = (None, None), None
        if seen is not None and momentum is None:  # the mean of all batches
            momentum = 1 / (seen + 1).astype(widened(x).dtype)
        uses_batch = self.training or self.running_mean is None
        y = batch_norm(x, *running, self.weight, self.bias, uses_batch, momentum, self.eps)
        if seen is not None and self.training:
            seen[...] = seen + 1
        return y


class BatchNorm1d(_BatchNorm, rank=1):
    """Standardisation of each channel over a batch of vectors or sequences."""


class BatchNorm2d(_BatchNorm, rank=2):
    """Standardisation of each channel over a batch of images."""


class BatchNorm3d(_BatchNorm, rank=3):
    """Standardisation of each channel over a batch of volumes."""


class _InstanceNorm(GroupNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: object = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        refuse(track_running_stats=track_running_stats)
        super().__init__(num_features, num_features, eps, affine, device, dtype, bias=bias)

    def forward(self, input: Any) -> lf.Tensor:
        require_rank(x := lf.asarray(input), [self._rank + 1, self._rank + 2], type(self).__name__)
        batch = x if x.ndim == self._rank + 2 else x[None]
        return group_norm(batch, batch.shape[1], self.weight, self.bias, self.eps).reshape(x.shape)


class InstanceNorm1d(_InstanceNorm, rank=1):
    """Standardisation of each channel of each sequence."""


class InstanceNorm2d(_InstanceNorm, rank=2):
    """Standardisation of each channel of each image."""
