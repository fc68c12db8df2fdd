"""A counter-based generator. Its state is a tensor, so compiled code advances it like any other."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

import lazyframe as lf
from lazyframe.dtypes import FLOATING, UINT64, as_dtype
from lazyframe.errors import DTypeError
from lazyframe.primitives.random import threefry
from lazyframe.shapes import Shape, as_shape
from lazyframe.tensor.operands import ArrayLike
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor


def initial_state(seed: Any) -> Tensor:
    """Return the key and the counter that a seed stands for. None takes fresh entropy."""
    if seed is None:
        return lf.asarray(np.frombuffer(os.urandom(16), UINT64))
    if not isinstance(seed, np.random.SeedSequence):
        seed = np.random.SeedSequence(np.asarray(seed, object).tolist())
    return lf.asarray(seed.generate_state(2, np.uint64))


def _shape(size: Any, *parameters: ArrayLike) -> Shape:
    shapes = [lf.shape(x) for x in parameters]
    if size is None:
        return lf.broadcast_shapes(*shapes)
    if lf.broadcast_shapes(as_shape(size), *shapes) != as_shape(size):
        raise lf.ShapeError(f"parameters of the shapes {shapes} do not broadcast to size {size}")
    return as_shape(size)


class Generator:
    """A stream of random numbers. `state` holds its key, and how far it has counted."""

    def __init__(self, seed: Any = None) -> None:
        self.state = initial_state(seed)

    def bits(self, size: Any = None) -> Tensor:
        """Return uint64 numbers whose bits are all random."""
        shape = _shape(size)
        count = math.prod(shape)
        counters = self.state[1] + lf.arange(count, dtype=UINT64).reshape(shape)
        bits = wrap(threefry(read(self.state[0]), read(counters)))
        self.state[1] += count
        return bits

    def random(self, size: Any = None, dtype: Any = float) -> Tensor:
        """Return numbers that are uniform in [0, 1)."""
        if (dtype := as_dtype(dtype)) not in FLOATING:
            raise DTypeError(f"random numbers in [0, 1) need a floating dtype, not {dtype}")
        digits = 1 - round(math.log2(lf.finfo(dtype).eps))
        whole = (self.bits(size) >> (64 - digits)).astype(lf.int32 if digits < 32 else lf.int64)
        return whole.astype(dtype) * 2.0**-digits

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return numbers that are uniform from `low` up to `high`."""
        return lf.add(low, lf.subtract(high, low) * self.random(_shape(size, low, high)))

    def standard_normal(self, size: Any = None, dtype: Any = float) -> Tensor:
        """Return normal numbers of mean 0 and variance 1."""
        wide = lf.promote_types(dtype, lf.float32)
        # Box and Muller's transform. Small fractions keep all their digits, for the tails' sake.
        fraction = ((self.bits(size) >> 1).astype(lf.int64).astype(wide) + 0.5) * 2.0**-63
        angle = self.random(size, dtype=wide) * math.tau
        return (lf.sqrt(-2 * lf.log(fraction)) * lf.cos(angle)).astype(dtype)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return normal numbers of mean `loc` and standard deviation `scale`."""
        lf.check(~lf.less(scale, 0), ValueError("scale must not be negative"))
        return lf.add(loc, self.standard_normal(_shape(size, loc, scale)) * scale)


def default_rng(seed: Any = None) -> Generator:
    """Return a new generator for a seed, or the generator that is given."""
    return seed if isinstance(seed, Generator) else Generator(seed)
