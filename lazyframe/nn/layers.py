"""Layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import lazyframe as lf
from lazyframe.nn.module import Module


def _uniform(shape: tuple[int, ...], bound: float, dtype: Any) -> lf.Tensor:
    return ((lf.random.random(shape) * 2 - 1) * bound).astype(dtype or lf.float32)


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
        bound = 1 / math.sqrt(in_features) if in_features else 0
        self.weight = _uniform((out_features, in_features), bound, dtype).to_device(device)
        self.bias = _uniform((out_features,), bound, dtype).to_device(device) if bias else None

    def forward(self, x: Any) -> lf.Tensor:
        product = lf.matmul(x, self.weight.mT)
        return product if self.bias is None else product + self.bias

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class ReLU(Module):
    """`max(x, 0)`, with a slope of 0 at 0."""

    def forward(self, x: Any) -> lf.Tensor:
        return lf.where(lf.less_equal(x, 0), 0, x)  # a NaN passes


class Dropout(Module):
    """In training, zero each element with probability `p`, and scale the rest by `1 / (1 - p)`."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"the probability of dropout must be from 0 to 1, not {p}")
        self.p = p

    def forward(self, x: Any) -> lf.Tensor:
        if not self.training or self.p == 0:
            return lf.asarray(x)
        is_kept = lf.random.global_generator.random(lf.shape(x), lf.float32) >= self.p
        return lf.where(is_kept, lf.multiply(x, 1 / (1 - self.p) if self.p < 1 else 0), 0)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Sequential(Module):
    """Modules or functions, each applied to the result of the one before."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for layer in layers:
            self.append(layer)

    def append(self, layer: Callable[[Any], Any]) -> Sequential:
        """Add a layer at the end."""
        if not callable(layer):
            raise TypeError(f"a layer is a module or a function, not a {type(layer).__name__}")
        setattr(self, str(len(self)), layer)
        return self

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x

    def __iter__(self) -> Iterator[Any]:
        return (layer for name, layer in vars(self).items() if name.isdecimal())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def __setitem__(self, index: int, layer: Callable[[Any], Any]) -> None:
        setattr(self, str(range(len(self))[index]), layer)
