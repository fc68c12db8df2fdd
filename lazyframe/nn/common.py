"""What the layers share: their first weights, their precision and their checks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import lazyframe as lf
from lazyframe.nn.module import Module

Shape: TypeAlias = tuple[int, ...]
Sizes: TypeAlias = int | Sequence[int]  # one for all spatial axes, or one for each


class Family(Module):
    """A base of layers that differ only in their count of spatial axes, or in their function."""

    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., lf.Tensor]]

    def __init_subclass__(cls, rank: int = 0, function: Any = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if rank:
            cls._rank = rank
        if function:
            cls._function = staticmethod(function)


def uniform(shape: Shape, fan_in: float, device: object, dtype: Any) -> lf.Tensor:
    """Return a new parameter that is uniform within `1 / sqrt(fan_in)` of zero."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    return ((lf.random.random(shape) * 2 - 1) * bound).astype(dtype or lf.float32).to_device(device)


def filled(shape: Sizes, value: float, device: object, dtype: Any) -> lf.Tensor:
    """Return a new parameter or buffer that holds one value."""
    return lf.full(shape, value, dtype or lf.float32, device=device)


def floating(x: Any) -> lf.Tensor:
    """Return a tensor of the values, in float32 if they are integers."""
    tensor = lf.asarray(x)
    return tensor.astype(lf.float32) if tensor.dtype.kind in "biu" else tensor


def widened(x: Any) -> lf.Tensor:
    """Return the values in at least float32, so that half precision is rounded only once."""
    tensor = floating(x)
    return tensor.astype(lf.promote_types(tensor.dtype, lf.float32), copy=False)


def delivered(result: lf.Tensor, input: Any, inplace: bool = False) -> lf.Tensor:
    """Return a result in the dtype of the input, or written over it."""
    if inplace and isinstance(input, lf.Tensor):
        input[...] = result
        return input
    return result.astype(floating(input).dtype, copy=False)


def flat_at_zero(x: lf.Tensor) -> lf.Tensor:
    """Return `x` with no slope at 0, which is where PyTorch's `abs` differs from ours."""
    return lf.where(x == 0, 0, x)


def each_axis(sizes: Sizes, rank: int, name: str, least: int = 1) -> Shape:
    """Return a size for each spatial axis."""
    given = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    if len(given) not in (1, rank) or any(size < least or size % 1 for size in given):
        raise ValueError(f"{name} must be 1 or {rank} integers of at least {least}, not {sizes}")
    return tuple(map(int, given)) * (rank // len(given))


def require_rank(x: lf.Tensor, ranks: Sequence[int], name: str) -> None:
    if x.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise lf.ShapeError(f"{name} needs an input of {wanted} axes, not of the shape {x.shape}")


def require_shape(x: Any, shape: Shape, name: str) -> None:
    if lf.shape(x) != shape:
        raise lf.ShapeError(f"{name} must have the shape {shape}, not {lf.shape(x)}")


def require_choice(value: object, choices: Sequence[object], name: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")


def refuse(**options: object) -> None:
    """Raise if one of PyTorch's options that we lack is asked for."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{name}={value} is not supported")
