"""The generator: all the distributions, and choosing and shuffling."""

import math
import operator
from collections.abc import MutableSequence
from typing import Any, Self

import numpy as np

import lazyframe as lf
from lazyframe.dtypes import FLOATING, INT64, UINT64
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.random.continuous import Continuous, real
from lazyframe.random.discrete import Discrete
from lazyframe.random.stream import draw_shape, initial_state, require
from lazyframe.shapes import Shape, as_axis
from lazyframe.tensor.operands import ArrayLike, deliver, writable
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

MOST_BITS_OF_ONE_SORT = 12


class Generator(Continuous, Discrete):
    """A stream of random numbers, with the methods of NumPy's `Generator`."""

    def spawn(self, n_children: int) -> list[Self]:
        """Return new generators whose streams are unrelated to this one's and to each other."""
        return [self.from_state(state) for state in self.bits((n_children, 2))]

    def permutation(self, x: ArrayLike, axis: int = 0) -> Any:
        """Return a tensor's slices along an axis in random order, or the integers up to `x`."""
        if not (items := _items(x)).ndim:
            return self._orders((max(operator.index(x), 0),))
        return _taken(items, self._orders((items.shape[as_axis(axis, items.ndim)],)), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put a tensor's slices along an axis, or a list's items, in random order in place."""
        if isinstance(x, MutableSequence):
            for place, item in enumerate([x[i] for i in self.permutation(len(x)).tolist()]):
                x[place] = item
        elif isinstance(_items(x), np.ndarray):
            x[...] = self.permutation(x, axis)
        elif not (target := writable(x)).ndim:
            raise TypeError("a tensor without axes cannot be shuffled")
        else:
            target[...] = self.permutation(target, axis)

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Any = None) -> Tensor:
        """Return `x` with each line along an axis in an order of its own, or all its elements."""
        if axis is None:
            return deliver(read(self.permutation(lf.ravel(x)).reshape(lf.shape(x))), out)
        orders = lf.moveaxis(self._orders(lf.moveaxis(x, axis, -1).shape), -1, axis)
        return deliver(read(lf.take_along_axis(x, orders, axis)), out)

    def choice(
        self,
        a: ArrayLike,
        size: Any = None,
        replace: bool = True,
        p: ArrayLike = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Return slices of `a` along an axis, or integers below `a`, with probabilities `p`."""
        items = _items(a)
        total = items.shape[as_axis(axis, items.ndim)] if items.ndim else operator.index(a)
        shape = draw_shape(size)
        count = math.prod(shape)
        if count and total <= 0:
            raise ValueError("there is nothing to choose from")
        if not replace and count > total:
            raise ValueError(f"cannot choose {count} of {total} without replacement")
        if not count:
            places = lf.zeros(0, INT64)
        elif p is not None:
            places = self._weighted(_probabilities(p, total), count, replace)
        else:
            places = self.integers(total, size=count) if replace else self._distinct(total, count)
        places = places.reshape(shape).copy()
        return _taken(items, places, axis) if items.ndim else places

    def _orders(self, shape: Shape) -> Tensor:
        """Return a random permutation along the last axis."""
        width = shape[-1].bit_length()

        def order() -> Tensor:
            # Words that end in their own positions sort much faster than `argsort` would.
            words = self.bits(shape) << width | lf.arange(shape[-1], dtype=UINT64)
            return (lf.sort(words) & (1 << width) - 1).astype(INT64)

        # Ties keep their order. Where some could occur, a second permutation hides them.
        may_tie = width > MOST_BITS_OF_ONE_SORT
        return lf.take_along_axis(order(), order(), -1) if may_tie else order()

    def _weighted(self, p: Tensor, count: int, replace: bool) -> Tensor:
        if replace:
            ends = lf.cumsum(p)
            return lf.searchsorted(ends / ends[-1], self.random(count), side="right")
        require(lf.count_nonzero(p) >= count, "p has fewer entries above zero than are asked for")
        # Items that arrive after exponential waits, at the rates `p`, come in the order wanted.
        return lf.argsort(lf.log(self.standard_exponential(len(p))) - lf.log(p))[:count]

    def _distinct(self, total: int, count: int) -> Tensor:
        draws = 2 * count + 100
        if total < 4 * draws:
            return self._orders((total,))[:count]
        # Keep the first of each value. The chance that too few are left is below 1e-80.
        values = self.integers(total, size=draws)
        order = lf.argsort(values, stable=True)
        is_repeat = lf.zeros(draws, bool)
        is_repeat[order[1:]] = values[order[1:]] == values[order[:-1]]
        return values[lf.argsort(is_repeat, stable=True)[:count]]


class RandomState(Generator):
    """A generator that also has NumPy's older names."""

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


def _items(x: ArrayLike) -> Any:
    """Return a tensor, or a NumPy array of what no tensor holds, such as strings."""
    try:
        return lf.asarray(x)
    except DTypeError:
        return np.asarray(x)


def _taken(items: Any, places: Tensor, axis: int) -> Any:
    return items.take(places if isinstance(items, Tensor) else np.asarray(places), axis)


def _probabilities(given: ArrayLike, total: int) -> Tensor:
    p = lf.asarray(given)
    if p.shape != (total,):
        raise ShapeError(f"p must be a vector of {total} probabilities, not of shape {p.shape}")
    tolerance = math.sqrt(lf.finfo(p.dtype if p.dtype in FLOATING else float).eps)
    require(p >= 0, "p must not be negative or NaN")
    require(abs(real(p).sum() - 1) <= tolerance, "p must add up to 1")
    return real(p)


def default_rng(seed: Any = None) -> Generator:
    """Return a new generator for a seed, or the generator that is given."""
    return seed if isinstance(seed, Generator) else Generator(seed)
