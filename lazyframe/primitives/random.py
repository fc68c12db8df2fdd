"""Random bits as a pure function of a key and a counter, so that they fuse like any other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe.dtypes import UINT32, UINT64, Array, DType
from lazyframe.kernel.expr import Expr, routine
from lazyframe.primitives.elementwise import Elementwise

# The parameters that define Threefry-2x32 (Salmon, Moraes, Dror and Shaw, 2011).
ROUNDS = 20
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
PARITY = 0x1BD11BDA

LOW_HALF = 0xFFFFFFFF
MOST_ONE_BY_ONE = 8  # words, which Python's integers encrypt sooner than NumPy's calls return


def _encrypt(key: Any, counter: Any, to: Callable[[Any, DType], Any]) -> Any:
    """Run the cipher on 64-bit words: Python integers, NumPy arrays or kernel expressions."""
    keys = [to(key, UINT32), to(key >> 32, UINT32)]
    keys.append(keys[0] ^ keys[1] ^ PARITY)
    low, high = to(counter, UINT32) + keys[0], to(counter >> 32, UINT32) + keys[1]
    for number in range(ROUNDS):
        turn = ROTATIONS[number % len(ROTATIONS)]
        low = low + high
        high = ((high << turn) | (to(high, UINT32) >> (32 - turn))) ^ low
        if number % 4 == 3:
            step = number // 4 + 1
            low, high = low + keys[step % 3], high + (keys[(step + 1) % 3] + step)
    return to(to(low, UINT32), UINT64) | (to(to(high, UINT32), UINT64) << 32)


def _reference(key: Array, counter: Array) -> Any:
    pairs = np.broadcast(key, counter)
    if pairs.size > MOST_ONE_BY_ONE:
        return _encrypt(key, counter, lambda x, dtype: np.asarray(x).astype(dtype, copy=False))
    words = [_encrypt(int(a), int(b), lambda x, _: x & LOW_HALF) for a, b in pairs]
    return np.array(words, UINT64).reshape(pairs.shape)


@routine
def _threefry(key: Expr, counter: Expr) -> Expr:
    bits: Expr = _encrypt(key, counter, Expr.to)
    return bits


def _multiply_high(a: Any, b: Any) -> Any:
    """Return the upper word of a product of two words."""
    (a0, a1), (b0, b1) = ((x & LOW_HALF, x >> 32) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + ((middle & LOW_HALF) + a0 * b1 >> 32)


threefry = Elementwise("threefry", frozenset({UINT64}), _reference, emit=_threefry)
multiply_high = Elementwise(
    "multiply_high", frozenset({UINT64}), _multiply_high, emit=routine(_multiply_high)
)
