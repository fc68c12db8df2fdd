"""The tensors of a call: checking their types, finding their arrays, and storing their results.

Python would spend longer on each tensor than a kernel does on a small one, so the usual case is
the native code of `slots.ll`.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from lazyframe import runtime
from lazyframe.devices import CPU
from lazyframe.graph import Node
from lazyframe.tensor.storage import exclusive_array, read
from lazyframe.tensor.tensor import Tensor


class Tensors:
    """Tensors that are no views: those whose types alone count, the read ones, the written ones.

    `take(*tensors)` returns what `prepare` does, or None if that has work to do or the types
    differ. `put(taken, results)` gives the written ones the results from `first_result` on.
    """

    def __init__(
        self,
        typed: Sequence[Tensor],
        read_only: Sequence[Tensor],
        written: Sequence[Tensor],
        first_result: int,
    ) -> None:
        from lazyframe.backends.cpu import driver  # which `import lazyframe` can do without

        self._types = [(x.shape, x.dtype, x.device) for x in (*typed, *read_only, *written)]
        self._first_read, self._first_written = len(typed), len(typed) + len(read_only)
        words = [len(self._types), self._first_read, self._first_written, first_result]
        words += id(Tensor), id(Node), _offset(Tensor, "_node")
        words += (_offset(Node, slot) for slot in ("shape", "dtype", "value", "device"))
        words += id(CPU), *(id(part) for each in self._types for part in each)
        self.take, self.put = (driver.builtin(x, words, self._types) for x in ("take", "put"))

    def suits(self, tensors: Sequence[Any]) -> bool:
        """Whether some values are tensors of the right types, and no views."""
        return all(
            isinstance(x, Tensor) and x._view is None and (x.shape, x.dtype, x.device) == wanted
            for x, wanted in zip(tensors, self._types, strict=True)
        )

    def prepare(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """Return the arrays and then the written nodes, which nothing else can read any more."""
        nodes = list(map(read, tensors[self._first_read : self._first_written]))
        written = tensors[self._first_written :]
        runtime.compute([*nodes, *map(read, written)])
        for base in written:
            exclusive_array(base)
        own = list(map(read, written))
        return *(node.value for node in nodes + own), *own

    def assign(self, tensors: Sequence[Tensor], taken: Sequence[Any]) -> None:
        """Finish after `prepare`. Memory that another library shares gave only a snapshot."""
        written = tensors[self._first_written :]
        for base, node in zip(written, taken[len(taken) - len(written) :], strict=True):
            base._node = node


@functools.cache
def _offset(cls: type, slot: str) -> int:
    """Return where in an instance a slot is."""
    instance: object = object.__new__(cls)
    setattr(instance, slot, mark := object())
    words = (ctypes.c_size_t * (cls.__basicsize__ // 8)).from_address(id(instance))
    return 8 * list(words).index(id(mark))
