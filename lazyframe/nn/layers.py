"""Linear maps, embeddings, dropout and changes of shape."""

import math
from collections.abc import Sequence
from typing import Any, Self

import lazyframe as lf
from lazyframe.nn.common import Family, delivered, filled, refuse, require_rank, uniform, widened
from lazyframe.nn.init import normal_
from lazyframe.nn.module import Module, Parameter


def linear(input: Any, weight: Any, bias: Any = None) -> lf.Tensor:
    """Return `input @ weight.T + bias`."""
    product = lf.matmul(input, lf.transpose(weight))
    return product if bias is None else product + bias


class Linear(Module):
    """`x @ weight.T + bias`, with `weight` of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform((out_features, in_features), in_features, device, dtype)
        self.bias = uniform((out_features,), in_features, device, dtype) if bias else None

    def forward(self, input: Any) -> lf.Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


def _indices(input: Any, count: int, name: str) -> lf.Tensor:
    if (indices := lf.asarray(input)).dtype.kind not in "iu":
        raise lf.DTypeError(f"{name} needs integers, not {indices.dtype}")
    indices = indices.astype(lf.int64, copy=False)
    error = IndexError(f"an index of {name} is negative, or not below {count}")
    lf.check((indices >= 0) & (indices < count), error)
    return indices


def one_hot(tensor: Any, num_classes: int = -1) -> lf.Tensor:
    """Return int64 rows that are 1 at each index. Compiled code must give `num_classes`."""
    count = int(lf.max(tensor)) + 1 if num_classes == -1 else num_classes
    indices = _indices(tensor, count, "one_hot")
    return (indices[..., None] == lf.arange(count, device=indices.device)).astype(lf.int64)


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> lf.Tensor:
    """Return the row of `weight` for each index. That of `padding_idx` gets no gradient."""
    indices = _indices(input, len(weight), "embedding")
    rows = lf.take(weight, indices, axis=0)
    if padding_idx is None:
        return rows
    return lf.where(indices[..., None] == padding_idx % len(weight), lf.stop_gradient(rows), rows)


class Embedding(Module):
    """A table with a vector for each index."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        refuse(max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx={padding_idx} is not one of {num_embeddings} rows")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = normal_(filled((num_embeddings, embedding_dim), 0, device, dtype))
        if padding_idx is not None:
            self.weight[padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """Return a layer with a copy of a table."""
        require_rank(weight := Parameter(embeddings), [2], "Embedding.from_pretrained")
        layer = cls(weight.shape[0], weight.shape[1], padding_idx)
        layer.weight = weight
        return layer.requires_grad_(not freeze)

    def forward(self, input: Any) -> lf.Tensor:
        return embedding(input, self.weight, self.padding_idx)


def probability(p: float) -> float:
    """Return a probability of dropout, if it is one."""
    if not 0 <= p <= 1:
        raise ValueError(f"the probability of dropout must be from 0 to 1, not {p}")
    return p


def _dropped(
    input: Any, shape: Sequence[int], p: float, training: bool, inplace: bool
) -> lf.Tensor:
    x = lf.asarray(input)
    if probability(p) == 0 or not training:
        return x
    is_kept = lf.random.global_generator.random(shape, lf.float32).to_device(x.device) >= p
    return delivered(lf.where(is_kept, widened(x) * (1 / (1 - p) if p < 1 else 0), 0), x, inplace)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> lf.Tensor:
    """In training, zero each element with probability `p`, and scale the rest by `1 / (1 - p)`."""
    return _dropped(input, lf.shape(input), p, training, inplace)


def dropout1d(
    input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
) -> lf.Tensor:
    """Apply `dropout` to whole channels of sequences."""
    return _dropped(input, (*lf.shape(input)[:-1], 1), p, training, inplace)


def dropout2d(
    input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
) -> lf.Tensor:
    """Apply `dropout` to whole channels of a batch of images."""
    shape = lf.shape(input)
    return _dropped(input, shape[:2] + (1,) * len(shape[2:]), p, training, inplace)


class Dropout(Family, function=dropout):
    """In training, zero each element with probability `p`, and scale the rest by `1 / (1 - p)`."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = probability(p), inplace

    def forward(self, input: Any) -> lf.Tensor:
        return self._function(input, self.p, self.training, self.inplace)


class Dropout1d(Dropout, function=dropout1d):
    """Dropout of whole channels of sequences."""


class Dropout2d(Dropout, function=dropout2d):
    """Dropout of whole channels of images."""


class Identity(Module):
    """Its input. It takes any settings, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Join the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> lf.Tensor:
        shape = lf.shape(input) or (1,)
        start, end = _axis(self.start_dim, shape), _axis(self.end_dim, shape) + 1
        if start >= end:
            raise lf.ShapeError(f"start_dim={self.start_dim} comes after end_dim={self.end_dim}")
        return lf.reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


class Unflatten(Module):
    """Split an axis into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, input: Any) -> lf.Tensor:
        shape = lf.shape(input)
        axis = _axis(self.dim, shape)
        return lf.reshape(input, (*shape[:axis], *self.unflattened_size, *shape[axis + 1 :]))


def _axis(dim: int, shape: Sequence[int]) -> int:
    if not -len(shape) <= dim < len(shape):
        raise lf.ShapeError(f"the shape {shape} has no axis {dim}")
    return dim % len(shape)
