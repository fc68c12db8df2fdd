"""Memory for arrays. Large blocks are reused, since faulting in new pages can outlast a kernel."""

from __future__ import annotations

import functools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe.dtypes import UINT8, Array, DType
from lazyframe.shapes import Shape

ALIGNMENT = 64
SMALLEST_POOLED = 16 << 10
MOST_POOLED_BYTES = 1 << 30
MOST_BLOCKS_OF_A_SIZE = 64


class _Block(np.ndarray[Any, Any]):
    """Bytes of the pool. Being of another type, it is never the base of a view of its array."""

    start: int  # the first aligned byte


def references(items: Any, key: Any) -> int:
    """Return how many references there are to `items[key]`, besides that one."""
    return sys.getrefcount(items[key]) - 2


def reference_counts(items: list[Any]) -> list[int]:
    """Return `references` for each item of a list."""
    return [count - 2 for count in map(sys.getrefcount, items)]


class _Pool:
    """Blocks by size, in use or not. A block is free when no array refers to it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.blocks: dict[int, deque[_Block]] = {}
        self.nbytes = 0

    def take(self, shape: Shape, dtype: DType, nbytes: int) -> Array:
        with self.lock:
            blocks = self.blocks[nbytes] = self.blocks.pop(nbytes, deque())
            for number in range(len(blocks)):
                if not references(blocks, number):
                    block = blocks[number]
                    break
            else:
                block = self._grow(blocks, nbytes)
            return np.ndarray(shape, dtype, block, block.start)

    def _grow(self, blocks: deque[_Block], nbytes: int) -> _Block:
        try:
            block = _Block(nbytes + ALIGNMENT, UINT8)
        except MemoryError:  # the blocks that are not in use may be what is lacking
            self.blocks, self.nbytes = {nbytes: blocks}, nbytes * len(blocks)
            block = _Block(nbytes + ALIGNMENT, UINT8)
        block.start = -block.ctypes.data % ALIGNMENT
        blocks.append(block)
        self.nbytes += nbytes
        # A block that the pool forgets is freed with its array. Stale sizes go first.
        if len(blocks) > MOST_BLOCKS_OF_A_SIZE:
            blocks.popleft()
            self.nbytes -= nbytes
        while self.nbytes > MOST_POOLED_BYTES and self.blocks:
            size = next(iter(self.blocks))
            self.nbytes -= size * len(self.blocks.pop(size))
        return block


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


def allocator(shape: Shape, dtype: DType) -> Callable[[], Array]:
    """Return a function that makes new C-ordered arrays. Large ones are aligned to cache lines."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < SMALLEST_POOLED:
        return functools.partial(np.empty, shape, dtype)
    if nbytes >= 1 << 56:
        raise MemoryError(f"cannot allocate {nbytes} bytes for an array of shape {shape}")
    step = 1 << (nbytes.bit_length() - 4)  # near sizes share blocks, and waste an eighth at most
    return functools.partial(_pool.take, shape, dtype, -(-nbytes // step) * step)


def copy(array: Array, dtype: DType | None = None) -> Array:
    """Return a new C-ordered array with the same values."""
    if array.nbytes < SMALLEST_POOLED:
        return np.array(array, dtype, order="C")
    result = allocator(array.shape, dtype or array.dtype)()
    np.copyto(result, array, "unsafe")
    return result


def owns_memory(array: Array) -> bool:
    """Whether `array` is C-ordered, writable and no view of another."""
    flags = array.flags
    return flags.c_contiguous and flags.writeable and (flags.owndata or type(array.base) is _Block)


def is_spare(arrays: list[Array], number: int) -> bool:
    """Whether nothing but this list can reach an array's memory."""
    return not references(arrays, number) and owns_memory(arrays[number])
