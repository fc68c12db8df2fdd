"""The nodes of custom operations, and putting a back end's kernels in their place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes, Op
from lazyframe.primitives.base import Host, Nested, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.sources import Identity
from lazyframe.transforms.batch import mapped
from lazyframe.transforms.bodies import Body, picks, variable
from lazyframe.transforms.expansion import expanded
from lazyframe.transforms.jvp import jvp
from lazyframe.transforms.scan import record
from lazyframe.transforms.steps import Result, Steps
from lazyframe.transforms.transpose import pulled_back

# From the arguments' arrays, the attributes and the results' types to new arrays.
Kernel: TypeAlias = Callable[[Sequence[Array], dict[str, Any], Sequence[ArrayType]], list[Array]]


@dataclass(eq=False)
class Definition:
    """What all calls of one custom operation share."""

    name: str
    kernels: dict[str, Kernel] = field(default_factory=dict)


@dataclass(frozen=True)
class Operation(Nested):
    """A call with `count` arguments and results of `types`.

    The body may take further inputs (what it captured) and give further results (its effects).
    """

    definition: Definition
    settings: tuple[tuple[str, Any], ...]
    count: int
    types: tuple[ArrayType, ...]
    body: Body | None
    text: str  # of the settings, which tells apart those that are equal, as 0.0 and -0.0 are

    @property
    def name(self) -> str:
        return self.definition.name

    def attributes(self) -> str:
        return self.text

    def results(self, *inputs: Node) -> list[Node]:
        """Record the call."""
        types = [x.type for x in self.body.outputs] if self.body else self.types
        return picks(self(*inputs), types)

    def bodies(self) -> Sequence[tuple[Graph, float]]:
        return [(self.body, 1)] if self.body else []

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        return self._rule_body().applied(inputs, wanted)

    def tangents(self, bundle: Node, tangents: Tangents, wanted: Sequence[int]) -> Tangents:
        marks = list(map(Identity(), bundle.inputs))  # distinct, though two inputs be one
        given: Any = dict(zip(marks, tangents, strict=True))
        return jvp(self._rule_body().applied(marks, wanted), given)

    def cotangents(self, inputs: Nodes, given: dict[int, Node], linear: Sequence[bool]) -> Tangents:
        found = iter(pulled_back(self._rule_body(), inputs, linear, given))
        return [next(found) if is_linear else None for is_linear in linear]

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        size = inputs[0].size
        if body := self.body:
            return [x.node for x in mapped(lambda *xs: body.applied(xs, wanted), inputs, size)]
        steps, members = Steps(size), [variable(ArrayType(x.shape, x.node.dtype)) for x in inputs]
        for member, x in zip(members, inputs, strict=True):
            (steps.slices if x.is_mapped else steps.fixed)[member] = x.node
        results = self.results(*members)
        return record(steps, [Result(results[number], False) for number in wanted])

    def _rule_body(self) -> Body:
        if self.body is None:
            raise TraceError(
                f"{self.name} has no body, and so no derivative",
                remedy="Call it from a function that has a custom_jvp or custom_vjp rule.",
            )
        return self.body


@dataclass(frozen=True)
class KernelCall(Host):
    """A registered kernel, called on an operation's arguments."""

    operation: Operation
    kernel: Kernel

    @property
    def name(self) -> str:
        return self.operation.name

    def attributes(self) -> str:
        return self.operation.attributes()

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        return ArrayType((), BUNDLE)

    def reference(self, *arrays: Array, **_: Any) -> list[Array]:
        return self.kernel(arrays, dict(self.operation.settings), self.operation.types)


def with_kernels(graph: Graph, backend: str) -> Graph:
    """Return a graph in which each custom operation is its kernel on a back end, or its body."""

    def kernel_call(op: Op, inputs: Nodes) -> Nodes | None:
        if not isinstance(op, Operation):
            return None
        if kernel := op.definition.kernels.get(backend):
            effects: Iterable[int] = range(len(op.types), len(op.body.outputs) if op.body else 0)
            results = picks(KernelCall(op, kernel)(*inputs[: op.count]), op.types)
            return *results, *(op.body.applied(inputs, effects) if op.body else ())
        if op.body is None:
            raise NotImplementedError(
                f"the op {op.name} has no body, and no kernel on the back end {backend!r}: "
                f"give it one with register_kernel({backend!r}, kernel)"
            )
        return None

    is_plain = not any(isinstance(node.op, Nested) for node in graph.nodes)
    return graph if is_plain else expanded(graph, kernel_call)
