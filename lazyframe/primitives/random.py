"""Random bits as a pure function of a key and a counter, so that they fuse like any other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe.dtypes import UINT32, UINT64, DType
from lazyframe.kernel.expr import Expr, routine
from lazyframe.primitives.elementwise import Elementwise

# The parameters that define Threefry-2x32 (Salmon, Moraes, Dror and Shaw, 2011).
ROUNDS = 20
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
PARITY = 0x1BD11BDA


def _encrypt(key: Any, counter: Any, to: Callable[[Any, DType], Any]) -> Any:
    """Run the cipher on 64-bit words, which are NumPy arrays or kernel expressions."""
    keys = [to(key, UINT32), to(key >> 32, UINT32)]
    keys.append(keys[0] ^ keys[1] ^ PARITY)
    low, high = to(counter, UINT32) + keys[0], to(counter >> 32, UINT32) + keys[1]
    for number in range(ROUNDS):
        turn = ROTATIONS[number % len(ROTATIONS)]
        low = low + high
        high = ((high << turn) | (high >> (32 - turn))) ^ low
        if number % 4 == 3:
            step = number // 4 + 1
            low, high = low + keys[step % 3], high + (keys[(step + 1) % 3] + step)
    return to(low, UINT64) | (to(high, UINT64) << 32)


@routine
def _threefry(key: Expr, counter: Expr) -> Expr:
    bits: Expr = _encrypt(key, counter, Expr.to)
    return bits


threefry = Elementwise(
    "threefry",
    frozenset({UINT64}),
    lambda key, counter: _encrypt(key, counter, lambda x, dtype: np.asarray(x).astype(dtype)),
    emit=_threefry,
)
