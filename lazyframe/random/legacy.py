"""The names of NumPy's older `RandomState`."""

from typing import Any

from lazyframe.random.generator import Generator
from lazyframe.random.stream import initial_state
from lazyframe.tensor.operands import ArrayLike
from lazyframe.tensor.tensor import Tensor


class RandomState(Generator):
    """A generator that also has the older names."""

    def seed(self, seed: Any = None) -> None:
        """Start again from a seed."""
        self.set_state(initial_state(seed))

    def get_state(self) -> Tensor:
        """Return a copy of the state."""
        return self.state.copy()

    def set_state(self, state: ArrayLike) -> None:
        """Go on from a state that `get_state` gave."""
        self.state[...] = state

    def rand(self, *shape: int) -> Tensor:
        """Return numbers that are uniform in [0, 1)."""
        return self.random(shape)

    def random_sample(self, size: Any = None) -> Tensor:
        """Return numbers that are uniform in [0, 1)."""
        return self.random(size)

    def randn(self, *shape: int) -> Tensor:
        """Return normal numbers of mean 0 and variance 1."""
        return self.standard_normal(shape)

    def randint(
        self, low: ArrayLike, high: ArrayLike = None, size: Any = None, dtype: Any = int
    ) -> Tensor:
        """Return integers from `low` up to `high`, or from 0 up to `low`."""
        return self.integers(low, high, size, dtype)
