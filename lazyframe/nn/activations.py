"""Activations. At a kink each has PyTorch's slope, and a NaN passes."""

import math
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import Family, delivered, filled, floating, require_choice, widened
from lazyframe.nn.module import Module

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def relu(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return `max(x, 0)`, with a slope of 0 at 0."""
    y = lf.where(lf.less_equal(input, 0), 0, input)
    return delivered(y, input, True) if inplace else y


def hardtanh(
    input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> lf.Tensor:
    """Return `x`, kept between two bounds."""
    if min_val > max_val:
        raise ValueError(f"min_val={min_val} is above max_val={max_val}")
    x = floating(input)
    y = lf.where(x <= min_val, min_val, lf.where(x >= max_val, max_val, x))
    return delivered(y, input, inplace)


def relu6(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return `x`, kept between 0 and 6."""
    return hardtanh(input, 0, 6, inplace)


def leaky_relu(input: Any, negative_slope: Any = 0.01, inplace: bool = False) -> lf.Tensor:
    """Return `x` above 0, and else `negative_slope * x`."""
    x = widened(input)
    return delivered(lf.where(x > 0, x, x * negative_slope), input, inplace)


def prelu(input: Any, weight: Any) -> lf.Tensor:
    """Return a leaky ReLU with one slope, or with one for each channel on axis 1."""
    shape = () if lf.size(weight) == 1 else (-1,) + (1,) * (lf.ndim(input) - 2)
    return leaky_relu(input, lf.reshape(weight, shape))


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> lf.Tensor:
    """Return `x` above 0, and else `alpha * (exp(x) - 1)`."""
    x = widened(input)
    return delivered(lf.where(x > 0, x, alpha * lf.expm1(x)), input, inplace)


def selu(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return the scaled `elu` that keeps a mean of 0 and a variance of 1."""
    return delivered(_SELU_SCALE * elu(widened(input), _SELU_ALPHA), input, inplace)


def gelu(input: Any, approximate: str = "none") -> lf.Tensor:
    """Return `x` times the normal distribution function of `x`, or its form with "tanh"."""
    require_choice(approximate, ["none", "tanh"], "approximate")
    x = widened(input)
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is expit(2 u), which cancels no digits
        share = lf.special.expit(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    else:
        share = 0.5 * (1 + lf.special.erf(x * math.sqrt(0.5)))
    return delivered(x * share, input)


def sigmoid(input: Any) -> lf.Tensor:
    """Return `1 / (1 + exp(-x))`."""
    return lf.special.expit(floating(input))


def tanh(input: Any) -> lf.Tensor:
    """Return the hyperbolic tangent."""
    return lf.tanh(floating(input))


def silu(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return `x * sigmoid(x)`."""
    x = widened(input)
    return delivered(x * sigmoid(x), input, inplace)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> lf.Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    x = widened(input)
    return delivered(lf.where(x * beta > threshold, x, lf.logaddexp(x * beta, 0) / beta), input)


def logsigmoid(input: Any) -> lf.Tensor:
    """Return `log(sigmoid(x))`, without its underflow."""
    return -lf.logaddexp(-floating(input), 0)


def mish(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return `x * tanh(softplus(x))`."""
    x = widened(input)
    return delivered(x * lf.tanh(softplus(x)), input, inplace)


def hardsigmoid(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return `relu6(x + 3) / 6`."""
    return delivered(relu6(widened(input) + 3) / 6, input, inplace)


def hardswish(input: Any, inplace: bool = False) -> lf.Tensor:
    """Return `x * hardsigmoid(x)`."""
    x = widened(input)
    return delivered(x * hardsigmoid(x), input, inplace)


def softsign(input: Any) -> lf.Tensor:
    """Return `x / (1 + |x|)`."""
    x = widened(input)
    return delivered(x / (1 + abs(x)), input)


def glu(input: Any, dim: int = -1) -> lf.Tensor:
    """Return the first half of an axis, times the sigmoid of the second."""
    value, gate = lf.split(widened(input), 2, dim)
    return delivered(value * sigmoid(gate), input)


def softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> lf.Tensor:
    """Return `exp(x)`, normalised to sum to 1 along an axis."""
    x = lf.asarray(input, dtype)
    return delivered(lf.special.softmax(widened(x), _class_axis(x, dim)), x)


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> lf.Tensor:
    """Return the logarithm of `softmax`, without its underflow."""
    x = lf.asarray(input, dtype)
    return delivered(lf.special.log_softmax(widened(x), _class_axis(x, dim)), x)


def _class_axis(x: lf.Tensor, dim: int | None) -> int:
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim  # PyTorch's default


class _Plain(Family):
    def forward(self, input: Any) -> lf.Tensor:
        return self._function(input)


class _InPlace(Family):
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Any) -> lf.Tensor:
        return self._function(input, self.inplace)


class _OverClasses(Family):
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Any) -> lf.Tensor:
        return self._function(input, self.dim)


class ReLU(_InPlace, function=relu):
    """`max(x, 0)`, with a slope of 0 at 0."""


class ReLU6(_InPlace, function=relu6):
    """`x`, kept between 0 and 6."""


class Hardtanh(Module):
    """`x`, kept between two bounds."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Any) -> lf.Tensor:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)


class LeakyReLU(Module):
    """`x` above 0, and else `negative_slope * x`."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Any) -> lf.Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)


class PReLU(Module):
    """A leaky ReLU that learns its slopes."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: object = None, dtype: Any = None
    ) -> None:
        self.num_parameters = num_parameters
        self.weight = filled(num_parameters, init, device, dtype)

    def forward(self, input: Any) -> lf.Tensor:
        return prelu(input, self.weight)


class ELU(Module):
    """`x` above 0, and else `alpha * (exp(x) - 1)`."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Any) -> lf.Tensor:
        return elu(input, self.alpha, self.inplace)


class SELU(_InPlace, function=selu):
    """The scaled `ELU` that keeps a mean of 0 and a variance of 1."""


class GELU(Module):
    """`x` times the normal distribution function of `x`, or its form with "tanh"."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Any) -> lf.Tensor:
        return gelu(input, self.approximate)


class Sigmoid(_Plain, function=sigmoid):
    """`1 / (1 + exp(-x))`."""


class Tanh(_Plain, function=tanh):
    """The hyperbolic tangent."""


class SiLU(_InPlace, function=silu):
    """`x * sigmoid(x)`."""


class Softplus(Module):
    """`log(1 + exp(beta * x)) / beta`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Any) -> lf.Tensor:
        return softplus(input, self.beta, self.threshold)


class LogSigmoid(_Plain, function=logsigmoid):
    """`log(sigmoid(x))`."""


class Mish(_InPlace, function=mish):
    """`x * tanh(softplus(x))`."""


class Hardsigmoid(_InPlace, function=hardsigmoid):
    """`relu6(x + 3) / 6`."""


class Hardswish(_InPlace, function=hardswish):
    """`x * relu6(x + 3) / 6`."""


class Softsign(_Plain, function=softsign):
    """`x / (1 + |x|)`."""


class GLU(Module):
    """The first half of an axis, times the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: Any) -> lf.Tensor:
        return glu(input, self.dim)


class Softmax(_OverClasses, function=softmax):
    """`exp(x)`, normalised to sum to 1 along an axis."""


class LogSoftmax(_OverClasses, function=log_softmax):
    """The logarithm of `Softmax`."""
