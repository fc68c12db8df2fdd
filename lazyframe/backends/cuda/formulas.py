"""Elementwise work that only this back end's rewrites need."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lazyframe.dtypes import DType
from lazyframe.graph import ArrayType, Node
from lazyframe.kernel import values
from lazyframe.kernel.index import Index
from lazyframe.primitives.base import Operand, Pointwise
from lazyframe.shapes import broadcast_shapes, contiguous


@dataclass(frozen=True, slots=True)
class Formula(Pointwise):
    """`function(*settings, *elements)` in the kernel IR, converted to `dtype`."""

    dtype: DType
    function: Callable[..., values.Value]
    settings: tuple[Any, ...] = ()

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        return ArrayType(broadcast_shapes(*(x.shape for x in inputs)), self.dtype)

    def lower(self, at: Index, result: Operand, *operands: Operand, **_: Any) -> values.Value:
        elements = (x[at.through(contiguous(x.shape).broadcast(result.shape))] for x in operands)
        return values.convert(self.function(*self.settings, *elements), self.dtype)
