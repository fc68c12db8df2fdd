"""A node is an operation on earlier nodes, with a shape and a dtype."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lazyframe.devices import mixed
from lazyframe.dtypes import Array, DType
from lazyframe.errors import LazyframeError
from lazyframe.shapes import Shape

# The dtype of a node that has several results, each of which a `Pick` takes out.
BUNDLE: DType = np.dtype(object)


class ArrayType(NamedTuple):
    """All that is known of a value before it is computed."""

    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return "bundle" if self.dtype is BUNDLE else f"{self.dtype}{list(self.shape)}"


class Scope:
    """One run of a transform. A node knows the scopes whose variables it depends on.

    The variables of an abstract scope (`compile`) have no values; those of `grad` do.
    """

    __slots__ = ("is_abstract", "is_open", "name")

    def __init__(self, name: str, *, is_abstract: bool) -> None:
        self.name = name
        self.is_abstract = is_abstract
        self.is_open = True


NO_SCOPES: frozenset[Scope] = frozenset()


class Op:
    """What a node does. Calling an op checks its operands and records a node."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def attributes(self) -> str:
        """Return the fields as text, which tells apart any two ops of one name."""
        fields: tuple[str, ...] = getattr(self, "__match_args__", ())
        return ", ".join(f"{name}={getattr(self, name)}" for name in fields)

    def infer(self, *inputs: Any, **_: Any) -> ArrayType:
        """Return the result's type from the input nodes', or say what is wrong with them."""
        raise NotImplementedError

    def __call__(self, *inputs: Node) -> Node:
        scopes, device = NO_SCOPES, None
        try:
            shape, dtype = self.infer(*inputs)
            for x in inputs:
                if x.scopes and x.scopes is not scopes:
                    scopes = _union(scopes, x.scopes) if scopes else x.scopes
                if x.device is not device and x.device:
                    if device:
                        raise mixed(device, x.device)
                    device = x.device
        except LazyframeError as error:
            error.call = f"{self.name}({', '.join(str(x.type) for x in inputs)})"
            raise
        return Node(self, inputs, shape, dtype, scopes, device)


def _union(a: frozenset[Scope], b: frozenset[Scope]) -> frozenset[Scope]:
    # A closed abstract scope stays, because it marks a value that can never be computed.
    return a if b <= a else frozenset(s for s in a | b if s.is_open or s.is_abstract)


class Node:
    """One value of a program.

    Its meaning never changes. Evaluation only fills in `value`, a C-ordered array, and may
    then `settle` the node so that its history can be freed. `age` is the runtime's.

    A node without a `device`, such as a number, goes with any other, and alone is on the CPU.
    """

    __slots__ = (
        "__weakref__", "age", "device", "dtype", "inputs", "op", "scopes", "shape", "size", "value"
    )  # fmt: skip
    __match_args__ = ("op", "inputs")

    def __init__(
        self,
        op: Op,
        inputs: Nodes,
        shape: Shape,
        dtype: DType,
        scopes: frozenset[Scope] = NO_SCOPES,
        device: str | None = None,
        value: Array | None = None,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.shape = shape
        self.size = math.prod(shape)
        self.dtype = dtype
        self.scopes = scopes
        self.device = device
        self.value = value
        self.age = 0

    @property
    def type(self) -> ArrayType:
        return ArrayType(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def settle(self, value: Array) -> None:
        """Keep the computed value, and forget the history unless a transform still needs it."""
        self.value = value
        if not self.scopes or not any(scope.is_open for scope in self.scopes):
            self.op, self.inputs, self.scopes = DATA, (), NO_SCOPES

    def with_inputs(self, inputs: Nodes) -> Node:
        """Return the same operation on other inputs."""
        return self if inputs == self.inputs else self.op(*inputs)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.type}>"


Nodes: TypeAlias = tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Parameter(Op):
    """An input of a graph."""


@dataclass(frozen=True, slots=True)
class Data(Op):
    """An array that is known already, and is the node's `value`."""


DATA = Data()


def parameter(
    shape: Shape, dtype: DType, scope: Scope | None = None, device: str | None = None
) -> Node:
    """Return a new input for a graph."""
    return Node(Parameter(), (), shape, dtype, frozenset({scope}) if scope else NO_SCOPES, device)


def constant(array: Array, dtype: DType, device: str | None = None) -> Node:
    """Return a node that takes over `array`, which is C-ordered, aligned and of `dtype`."""
    return Node(DATA, (), array.shape, dtype, NO_SCOPES, device, array)
