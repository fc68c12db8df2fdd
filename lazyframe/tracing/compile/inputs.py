"""NumPy arrays and tensors as inputs of an executable, which takes C-ordered, aligned memory."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lazyframe import runtime
from lazyframe.backends import memory
from lazyframe.devices import CPU
from lazyframe.dtypes import Array, as_dtype
from lazyframe.graph import Node
from lazyframe.primitives.views import strided
from lazyframe.shapes import Layout, contiguous
from lazyframe.tensor.linked import Shared
from lazyframe.tensor.sharing import flat_memory
from lazyframe.tensor.storage import exclusive_array, read
from lazyframe.tensor.tensor import Tensor


class Placement(NamedTuple):
    """Which of some spans an array lies in, and where."""

    span: int
    layout: Layout


def is_direct(array: Array) -> bool:
    """Whether an executable can read an array as it is."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def readable(array: Array) -> Array:
    """Return an array that an executable can read: this one, or a copy."""
    return array if is_direct(array) else memory.copy(array, as_dtype(array.dtype))


def same_content(array: Array, snapshot: Array) -> bool:
    """Whether two arrays have the same shape, dtype and bits."""
    if (array.shape, array.dtype) != (snapshot.shape, snapshot.dtype):
        return False
    if type(array).__name__ == "MaskedConstant":  # np.ma.masked, whose `tobytes` raises
        array = np.asarray(array)
    if array.nbytes < memory.SMALLEST_POOLED or array.dtype.hasobject:
        return array.tobytes() == snapshot.tobytes()
    bits = f"u{array.itemsize}" if array.itemsize in (1, 2, 4, 8) else f"V{array.itemsize}"
    return np.array_equal(array.view(bits), snapshot.view(bits))


def arranged(arrays: Sequence[Array]) -> tuple[list[Array], list[Placement]]:
    """Return C-ordered spans of memory that hold the arrays. Those that overlap share a span."""
    spans: list[Array] = []
    placements: dict[int, Placement] = {}
    for group in sorted(_overlapping(arrays), key=min):
        members = [arrays[number] for number in group]
        span, layouts = _span(members)
        placements |= {n: Placement(len(spans), x) for n, x in zip(group, layouts, strict=True)}
        spans.append(span)
    return spans, [placements[number] for number in range(len(arrays))]


def require_writable(
    arrays: Sequence[Array], placements: Sequence[Placement], spans: Sequence[int]
) -> None:
    """Raise unless each of some spans can be written through one of its arrays."""
    pairs = zip(arrays, placements, strict=True)
    if not {span for array, (span, _) in pairs if array.flags.writeable}.issuperset(spans):
        raise ValueError("the function writes to a NumPy argument that is read-only")


def store(arrays: Sequence[Array], placements: Sequence[Placement], new: dict[int, Array]) -> None:
    """Copy the new contents of some spans into the arrays that lie in them."""
    for array, (span, layout) in zip(arrays, placements, strict=True):
        if span in new and array.flags.writeable:
            array[...] = strided(new[span], layout)


def is_entangled(inputs: Sequence[Sequence[Array | Tensor]], written: int) -> bool:
    """Whether one of the first `written` inputs may lie in the foreign memory of another.

    An input is some arrays that one span holds, or a tensor that is no view.
    """
    bounds = []
    for number, members in enumerate(inputs):
        for x in members:
            array = x.array if isinstance(x, Shared) else x
            if isinstance(array, np.ndarray) and array.size:
                bounds.append((*byte_bounds(array), number))
            elif isinstance(x, Shared) and x.size:  # a GPU's addresses are in the same space
                bounds.append((x.array.address, x.array.address + x.array.nbytes, number))
    reaching: list[tuple[int, int]] = []
    for low, high, number in sorted(bounds):
        reaching = [(end, other) for end, other in reaching if end > low]
        if any(other != number and min(other, number) < written for _, other in reaching):
            return True
        reaching.append((high, number))
    return False


def is_spannable(array: Array) -> bool:
    """Whether a layout can describe an array where it lies."""
    fits = not any(stride % array.itemsize for stride in array.strides)
    return fits and array.size > 0 and array.flags.aligned and array.dtype.isnative


def _overlapping(arrays: Sequence[Array]) -> list[list[int]]:
    groups: list[list[int]] = [[n] for n, array in enumerate(arrays) if not is_spannable(array)]
    bounds = {n: byte_bounds(array) for n, array in enumerate(arrays) if is_spannable(array)}
    end, dtype = 0, None
    for number in sorted(bounds, key=bounds.__getitem__):
        low, high = bounds[number]
        if low >= end or arrays[number].dtype != dtype:
            groups.append([])
        groups[-1].append(number)
        end, dtype = max(end, high), arrays[number].dtype
    return groups


def _span(members: Sequence[Array]) -> tuple[Array, list[Layout]]:
    """Return the memory from the first element of some arrays to the last. The first is lowest."""
    first, width = members[0], members[0].itemsize
    if len(members) == 1 and (is_direct(first) or not is_spannable(first)):
        return readable(first), [contiguous(first.shape)]
    low, high = byte_bounds(first)[0], max(byte_bounds(array)[1] for array in members)
    return flat_memory(first, (high - low) // width), [
        Layout(x.shape, tuple(s // width for s in x.strides), (x.ctypes.data - low) // width)
        for x in members
    ]


class Tensors:
    """Tensors that are no views: those whose types alone count, the read ones, the written ones.

    `take(*tensors)` returns what `prepare` does, or None if that has work to do or the types
    differ. `put(taken, results)` gives the written ones the results from `first_result` on. Python
    would spend longer on a tensor than a kernel on a small one, so both are native, in `slots.ll`.
    """

    def __init__(
        self, bases: Sequence[Tensor], first_read: int, first_written: int, first_result: int
    ) -> None:
        from lazyframe.backends.cpu import driver  # which `import lazyframe` can do without

        self._types = [(x.shape, x.dtype, x.device) for x in bases]
        self._first_read, self._first_written = first_read, first_written
        words = [len(bases), first_read, first_written, first_result]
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
