"""Bases that hold no node of their own: shared memory, and views that no layout describes.

Their `_node` is a property, so they are read and written as any other base is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe import runtime
from lazyframe.devices import CPU
from lazyframe.dtypes import DType, as_dtype
from lazyframe.graph import ArrayType, Node, constant
from lazyframe.shapes import Shape
from lazyframe.tensor.frames import PLAIN, Frame, current
from lazyframe.tensor.tensor import Tensor


class Shared(Tensor):
    """Memory that another library can see. A read takes a snapshot, and a write lands at once."""

    __slots__ = ()

    # A tensor changes class when it is exported, so the array has to live in a slot of its own.
    array: Any = vars(Tensor)["_node"]

    @property
    def _node(self) -> Node:
        if self.device is CPU:
            return PLAIN.take(self.array, self.dtype)
        return constant(self.array.copy(), self.dtype, self.device)

    @_node.setter
    def _node(self, node: Any) -> None:
        if self.device is CPU:
            self.array[...] = runtime.value_of(node)
        else:
            self.array.assign(runtime.value_of(node))

    @property
    def device(self) -> str:
        return CPU if isinstance(self.array, np.ndarray) else self.array.gpu.device

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> DType:
        return as_dtype(self.array.dtype)


class Derived(Tensor):
    """A function of the tensor `owner` that can be written back, such as its real part."""

    __slots__ = ("load", "owner", "store", "type")

    load: Callable[[], Node]
    store: Callable[[Node], None]
    owner: Tensor
    type: ArrayType

    @property
    def _node(self) -> Node:
        return self.load()

    @_node.setter
    def _node(self, node: Any) -> None:
        self.store(node)

    @property
    def _frame(self) -> Frame:  # type: ignore[override]
        return current.get()  # it is the owner that belongs to a frame

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype
