"""Filling parameters in place, from the global generator. Each function returns its tensor."""

import math
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import require_choice

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4, "sigmoid": 1.0, "linear": 1.0} | {
    f"conv{kind}{rank}d": 1.0 for kind in ("", "_transpose") for rank in (1, 2, 3)
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that makes up for an activation. `param` is a leaky ReLU's slope."""
    require_choice(nonlinearity, [*_GAINS, "leaky_relu"], "nonlinearity")
    return _GAINS.get(nonlinearity) or math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))


def constant_(tensor: lf.Tensor, val: Any) -> lf.Tensor:
    """Fill with a value."""
    tensor[...] = lf.asarray(val, tensor.dtype).to_device(tensor.device)
    return tensor


def zeros_(tensor: lf.Tensor) -> lf.Tensor:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: lf.Tensor) -> lf.Tensor:
    """Fill with 1."""
    return constant_(tensor, 1)


def eye_(tensor: lf.Tensor) -> lf.Tensor:
    """Fill a matrix with the identity."""
    rows, columns = tensor.shape
    return constant_(tensor, lf.eye(rows, columns))


def uniform_(tensor: lf.Tensor, a: float = 0.0, b: float = 1.0) -> lf.Tensor:
    """Fill with numbers that are uniform from `a` to `b`."""
    return constant_(tensor, lf.random.uniform(a, b, tensor.shape))


def normal_(tensor: lf.Tensor, mean: float = 0.0, std: float = 1.0) -> lf.Tensor:
    """Fill with normal numbers."""
    return constant_(tensor, lf.random.normal(mean, std, tensor.shape))


def trunc_normal_(
    tensor: lf.Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> lf.Tensor:
    """Fill with normal numbers that lie between `a` and `b`."""
    scale = -std if a > mean else std  # the lower tail keeps its digits
    low, high = (lf.special.ndtr((end - mean) / scale) for end in (a, b))
    shares = low + (high - low) * lf.random.random(tensor.shape)
    return constant_(tensor, lf.clip(mean + scale * lf.special.ndtri(shares), a, b))


def xavier_uniform_(tensor: lf.Tensor, gain: float = 1.0) -> lf.Tensor:
    """Fill with uniform numbers of the variance `2 gain² / (fan_in + fan_out)`."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor).values()))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: lf.Tensor, gain: float = 1.0) -> lf.Tensor:
    """Fill with normal numbers of the variance `2 gain² / (fan_in + fan_out)`."""
    return normal_(tensor, 0, gain * math.sqrt(2 / sum(_fans(tensor).values())))


def kaiming_uniform_(
    tensor: lf.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> lf.Tensor:
    """Fill with uniform numbers of the variance `gain² / fan`."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: lf.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> lf.Tensor:
    """Fill with normal numbers of the variance `gain² / fan`."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: lf.Tensor, gain: float = 1) -> lf.Tensor:
    """Fill with a random matrix whose rows or columns are orthogonal, and `gain` long."""
    rows, columns = len(tensor), _fans(tensor)["fan_in"]
    q, r = lf.linalg.qr(lf.random.randn(max(rows, columns), min(rows, columns)))
    q = gain * q * lf.sign(lf.diagonal(r))
    return constant_(tensor, (q.T if rows < columns else q).reshape(tensor.shape))


def _fans(tensor: lf.Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise lf.ShapeError(f"a tensor of the shape {tensor.shape} has no fan in and fan out")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _kaiming_deviation(tensor: lf.Tensor, a: float, mode: str, nonlinearity: str) -> float:
    require_choice(mode, ["fan_in", "fan_out"], "mode")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode] or 1)
