"""Random bits, and the numbers that follow from them directly.

The state is a tensor, so compiled code and loops advance it like any other. How far a draw moves
it depends on the draw's size alone.
"""

import math
import os
from typing import Any, Self

import numpy as np

import lazyframe as lf
from lazyframe.dtypes import FLOAT32, FLOAT64, FLOATING, INT32, INT64, UINT64, DType, as_dtype
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.primitives.random import multiply_high, threefry
from lazyframe.random.recurring import recurring
from lazyframe.runtime.tiers import lock
from lazyframe.shapes import Shape, as_shape
from lazyframe.tensor.frames import RuntimeNumber, current
from lazyframe.tensor.operands import ArrayLike, as_node, deliver
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor


def require(holds: ArrayLike, message: str) -> None:
    """Raise `ValueError` unless a condition holds everywhere."""
    lf.check(holds, ValueError(message))


def draw_shape(size: Any, *parameters: ArrayLike) -> Shape:
    """Return the shape of a draw: `size`, or without one that of the parameters."""
    shapes = [() if isinstance(x, int) else lf.shape(x) for x in parameters]
    if size is None:
        return lf.broadcast_shapes(*shapes)
    if min(as_shape(size), default=0) < 0:
        raise ShapeError(f"size must not be negative, and is {size}")
    if lf.broadcast_shapes(as_shape(size), *shapes) != as_shape(size):
        raise ShapeError(f"parameters of the shapes {shapes} do not broadcast to size {size}")
    return as_shape(size)


def filled_shape(size: Any, out: Tensor | None, *parameters: ArrayLike) -> Shape:
    """Return the shape of a draw that may go into `out`."""
    if out is not None and size is not None and as_shape(size) != out.shape:
        raise ShapeError(f"size is {size}, but out has the shape {out.shape}")
    return draw_shape(size if out is None else out.shape, *parameters)


def floating(dtype: Any) -> DType:
    if (found := as_dtype(dtype)) not in FLOATING:
        raise DTypeError(f"these random numbers need a floating dtype, not {found}")
    return found


def initial_state(seed: Any) -> Tensor:
    """Return the key and the counter that a seed stands for. None takes fresh entropy."""
    if seed is None:
        if current.get().is_tracing:  # where the system's bytes would become a constant
            return _ENTROPY.bits(2)
        return lf.asarray(np.frombuffer(os.urandom(16), UINT64))
    if isinstance(seed, Tensor | RuntimeNumber | np.integer) and not lf.ndim(seed):
        word = lf.asarray(seed)
    elif isinstance(seed, int) and 0 <= seed < 1 << 64:
        word = lf.asarray(seed, UINT64)
    elif isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        return lf.asarray(np.random.default_rng(seed).integers(1 << 64, size=2, dtype=np.uint64))
    else:
        if not isinstance(seed, np.random.SeedSequence):
            seed = np.random.SeedSequence(np.asarray(seed, object).tolist())
        return lf.asarray(seed.generate_state(2, np.uint64))
    if word.dtype.kind not in "iu":
        raise DTypeError(f"a seed must be an integer, not {word.dtype}")
    require(word >= 0, "a seed must not be negative")
    return wrap(threefry(as_node(word, UINT64), as_node([0, 1], UINT64)))


class Stream:
    """A stream of random numbers. `state` holds its key, and how far it has counted."""

    def __init__(self, seed: Any = None) -> None:
        self.state = initial_state(seed)

    # As a tree without leaves, it passes through transforms, and any other can take its place in
    # a compiled call.
    def __tree_flatten__(self) -> tuple[tuple[()], Self]:
        return (), self

    @classmethod
    def __tree_unflatten__(cls, stream: Self, children: Any) -> Self:
        return stream

    @classmethod
    def from_state(cls, state: ArrayLike) -> Self:
        """Return a generator that goes on from a copy of another's `state`."""
        stream = object.__new__(cls)
        stream.state = lf.array(state, UINT64).reshape(2)
        return stream

    def bits(self, size: Any = None) -> Tensor:
        """Return uint64 numbers whose bits are all random."""
        shape = draw_shape(size)
        count = math.prod(shape)
        state = current.get().random_state(self.state)
        with lock:  # or two threads could start from one state
            key, counter = state
            state[1] = counter + count
        counters = counter + lf.arange(count, dtype=UINT64).reshape(shape) if shape else counter
        return wrap(threefry(read(key), read(counters)))

    def bytes(self, length: int) -> bytes:
        """Return random bytes."""
        return np.asarray(self.bits(-(-length // 8))).astype("<u8").tobytes()[:length]

    @recurring
    def random(self, size: Any = None, dtype: Any = float, out: Tensor | None = None) -> Tensor:
        """Return numbers that are uniform in [0, 1)."""
        return deliver(read(_leading(self.bits(filled_shape(size, out)), floating(dtype))), out)

    @recurring
    def standard_exponential(
        self, size: Any = None, dtype: Any = float, method: str = "inv", out: Tensor | None = None
    ) -> Tensor:
        """Return exponential numbers of mean 1. `method` makes no difference."""
        shape, wide = filled_shape(size, out), lf.promote_types(floating(dtype), FLOAT32)
        return deliver(as_node(-lf.log(self._open(shape, wide)), floating(dtype)), out)

    @recurring
    def standard_normal(
        self, size: Any = None, dtype: Any = float, out: Tensor | None = None
    ) -> Tensor:
        """Return normal numbers of mean 0 and variance 1."""
        shape, wide = filled_shape(size, out), lf.promote_types(floating(dtype), FLOAT32)
        # Box and Muller's transform. In single precision, the two ends of a word serve for both.
        bits = self.bits(shape)
        angle = _leading(bits << 40 if wide == FLOAT32 else self.bits(shape), wide) * math.tau
        normal = lf.sqrt(-2 * lf.log(_inside(bits, wide))) * lf.cos(angle)
        return deliver(as_node(normal, floating(dtype)), out)

    @recurring
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Any = None,
        dtype: Any = int,
        endpoint: bool = False,
    ) -> Tensor:
        """Return integers from `low` up to `high`, or from 0 up to `low`."""
        if (dtype := as_dtype(dtype)).kind not in "biu":
            raise DTypeError(f"random integers need an integer dtype, not {dtype}")
        low, high = (0, low) if high is None else (low, high)
        low, high = (x if isinstance(x, int) else _whole(x) for x in (low, high))
        shape = draw_shape(size, low, high)
        if not math.prod(shape):
            return lf.zeros(shape, dtype)
        require(low <= high if endpoint else low < high, "low must be below high")
        last = high if endpoint else high - 1
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        require((low >= least) & (last <= most), f"low or high is out of bounds for {dtype}")
        start, count = _word(low), _word(last) - _word(low) + 1
        # A fraction of 128 bits times the count. No value is favoured by more than 2**-64.
        upper, lower = self.bits(shape), self.bits(shape)
        rest = upper * count
        carry = rest + _high_word(lower, count) < rest
        return (start + lf.where(count == 0, upper, _high_word(upper, count) + carry)).astype(dtype)

    def _open(self, shape: Shape, dtype: DType = FLOAT64) -> Tensor:
        """Return numbers that are uniform in (0, 1)."""
        return _inside(self.bits(shape), dtype)


_ENTROPY = Stream()


def _leading(bits: Tensor, dtype: DType) -> Tensor:
    """Return as many of the leading bits as a dtype has digits, as a fraction."""
    digits = 1 - round(math.log2(lf.finfo(dtype).eps))
    whole = (bits >> (64 - digits)).astype(INT32 if digits < 32 else INT64)
    return whole.astype(dtype) * 2.0**-digits


def _inside(bits: Tensor, dtype: DType) -> Tensor:
    """Return a fraction that is neither 0 nor 1. A small one keeps its digits, for the tails."""
    fraction = ((bits >> 1).astype(INT64).astype(dtype) + 0.5) * 2.0**-63
    return lf.minimum(fraction, 1 - float(lf.finfo(dtype).eps) / 2)


def _whole(x: ArrayLike) -> Tensor:
    whole = lf.asarray(x)
    return whole if whole.dtype.kind in "iu" else whole.astype(INT64)


def _word(x: int | Tensor) -> Tensor:
    return x.astype(UINT64) if isinstance(x, Tensor) else lf.asarray(x % (1 << 64), UINT64)


def _high_word(a: Tensor, b: Tensor) -> Tensor:
    return wrap(multiply_high(read(a), read(b)))
