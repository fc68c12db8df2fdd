"""Random numbers. The functions here, initialisation and `Dropout` share one global generator."""

from __future__ import annotations

from typing import Any

from lazyframe.random.generator import Generator, default_rng, initial_state
from lazyframe.tensor.operands import ArrayLike
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "Generator", "default_rng", "get_state", "global_generator", "normal", "rand", "randn",
    "random", "seed", "set_state", "standard_normal", "uniform",
]  # fmt: skip

global_generator = Generator()


def seed(seed: Any = None) -> None:
    """Start the global generator again from a seed."""
    set_state(initial_state(seed))


def get_state() -> Tensor:
    """Return a copy of the global generator's state."""
    return global_generator.state.copy()


def set_state(state: ArrayLike) -> None:
    """Go on from a state that `get_state` gave."""
    global_generator.state[...] = state


def random(size: Any = None) -> Tensor:
    """Return numbers that are uniform in [0, 1)."""
    return global_generator.random(size)


def rand(*shape: int) -> Tensor:
    """Return numbers that are uniform in [0, 1)."""
    return global_generator.random(shape)


def uniform(low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Tensor:
    """Return numbers that are uniform from `low` up to `high`."""
    return global_generator.uniform(low, high, size)


def standard_normal(size: Any = None) -> Tensor:
    """Return normal numbers of mean 0 and variance 1."""
    return global_generator.standard_normal(size)


def randn(*shape: int) -> Tensor:
    """Return normal numbers of mean 0 and variance 1."""
    return global_generator.standard_normal(shape)


def normal(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
    """Return normal numbers of mean `loc` and standard deviation `scale`."""
    return global_generator.normal(loc, scale, size)
