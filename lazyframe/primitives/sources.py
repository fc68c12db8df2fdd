"""Primitives that make values from nothing, or hand on one that exists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyframe.dtypes import INT64, Array, DType, array_of
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel import values
from lazyframe.kernel.expr import Expr, position
from lazyframe.kernel.index import Index
from lazyframe.primitives.base import Nest, Operand, Pointwise, Primitive, Tangents

if TYPE_CHECKING:
    from lazyframe.primitives.batching import Batch


@dataclass(frozen=True, slots=True)
class Literal(Pointwise):
    """A number that is part of the program. Its bytes keep the two zeros and the NaNs apart."""

    bits: bytes
    dtype: DType

    def attributes(self) -> str:
        value = self.reference()
        return f"{value.item()!r}" if value == value else f"nan 0x{self.bits.hex()}"

    def infer(self) -> ArrayType:
        return ArrayType((), self.dtype)

    def reference(self) -> Array:
        return np.ndarray((), self.dtype, self.bits)

    def lower(self, at: Index, result: Operand) -> values.Value:
        return values.number(self.reference().item(), self.dtype)


def literal(value: Any, dtype: DType) -> Node:
    """Return a number as a 0-d node. An integer that does not fit raises `OverflowError`."""
    return Node(Literal(array_of(value, dtype).tobytes(), dtype), (), (), dtype)


@dataclass(frozen=True, slots=True)
class Iota(Pointwise):
    """The integers from 0 up to `size`."""

    size: int

    def infer(self) -> ArrayType:
        return ArrayType((self.size,), INT64)

    def reference(self) -> Array:
        return np.arange(self.size, dtype=INT64)

    def lower(self, at: Index, result: Operand) -> Expr:
        return position(at)


@dataclass(frozen=True, slots=True)
class Blank(Primitive):
    """An array whose elements are all going to be overwritten, so that none needs a value."""

    type: ArrayType

    def attributes(self) -> str:
        return ""  # so that two are never merged, which would make one a copy of the other

    def infer(self) -> ArrayType:
        return self.type

    def reference(self) -> Array:
        return np.empty(*self.type)

    def build(self, nest: Nest) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Identity(Pointwise):
    """The same value as another node, which a transform can tell from the original."""

    def infer(self, x: Node) -> ArrayType:
        return x.type

    def reference(self, x: Array) -> Array:
        return x

    def lower(self, at: Index, result: Operand, x: Operand) -> Any:
        return x[at]

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0]

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return (cotangent,)

    def batch(self, result: Node, x: Batch) -> Node:
        return self(x.node)


@dataclass(frozen=True, slots=True)
class StopGradient(Identity):
    """The same value, as a constant to every derivative."""

    def __call__(self, *inputs: Node) -> Node:
        node = Identity.__call__(self, *inputs)
        node.scopes = frozenset(scope for scope in node.scopes if scope.is_abstract)
        return node

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> None:
        return None


@dataclass(frozen=True, slots=True)
class Transfer(Identity):
    """The same value on another device."""

    source: str | None
    target: str | None

    def __call__(self, *inputs: Node) -> Node:
        node = Identity.__call__(self, *inputs)
        node.device = self.target
        return node

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and self(tangents[0])

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return (Transfer(self.target, self.source)(cotangent),)


@dataclass(frozen=True, slots=True)
class Pick(Primitive):
    """One result of a primitive that has several."""

    number: int
    type: ArrayType

    def infer(self, bundle: Node) -> ArrayType:
        return self.type

    def reference(self, bundle: Sequence[Array]) -> Array:
        return bundle[self.number]

    def is_native(self, node: Node) -> bool:
        (bundle,) = node.inputs
        return isinstance(bundle.op, Primitive) and bundle.op.is_native(bundle)

    def jvp(self, result: Node, primals: Nodes, tangents: Sequence[Any]) -> Any:
        return tangents[0][self.number]
