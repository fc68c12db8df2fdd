"""Values whose derivatives follow rules that are given as functions.

A rule runs only when a derivative is taken, since it may well call the function that it is for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from lazyframe.errors import TraceError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.primitives.base import Nested, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import add
from lazyframe.primitives.views import zeros
from lazyframe.transforms.batch import mapped
from lazyframe.transforms.bodies import picks

Push: TypeAlias = Callable[[Nodes, Tangents], Sequence[Node]]
Pull: TypeAlias = Callable[[Nodes, Nodes], Sequence[Node]]


@dataclass(frozen=True)
class Custom(Nested):
    """The inputs after the first `count`, with `rule` of the first added to their tangents."""

    label: str
    count: int
    rule: Push = field(compare=False)  # ops are compared only to be run

    def attributes(self) -> str:
        return f"{self.label!r}, count={self.count}"

    def needs(self, bundle: Node, wanted: Sequence[int]) -> Iterable[int]:
        return [*range(self.count), *(self.count + number for number in wanted)]

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        return [inputs[self.count + number] for number in wanted]

    def tangents(self, bundle: Node, tangents: Tangents, wanted: Sequence[int]) -> Tangents:
        own = [tangents[self.count + number] for number in wanted]
        if not any(tangents[: self.count]):
            return own
        found = self.rule(bundle.inputs[: self.count], tangents[: self.count])
        return [add(found[i], t) if t else found[i] for i, t in zip(wanted, own, strict=True)]

    def cotangents(self, inputs: Nodes, given: dict[int, Node], linear: Sequence[bool]) -> Tangents:
        return [given.get(at - self.count) for at in range(len(inputs))]

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        operands, size = inputs[: self.count], inputs[0].size
        axes = [x.is_mapped for x in operands]

        def rule(primals: Nodes, tangents: Tangents) -> list[Node]:
            is_moving = list(map(bool, tangents))

            def for_one(*members: Node) -> Sequence[Node]:
                rest = iter(members[len(axes) :])
                return self.rule(
                    members[: len(axes)], [next(rest) if t else None for t in is_moving]
                )

            pairs = zip([*primals, *tangents], axes * 2, strict=True)
            batches = [Batch(x, size, is_mapped) for x, is_mapped in pairs if x]
            return [x.full() for x in mapped(for_one, batches, size)]

        results = [x.full() for x in inputs[self.count :]]
        found = custom(self.label, [x.node for x in operands], results, rule)
        return [found[number] for number in wanted]


def custom(label: str, operands: Sequence[Node], results: Sequence[Node], rule: Push) -> list[Node]:
    """Return `results`, with `rule(operands, their tangents)` added to their tangents."""
    bundle = Custom(label, len(operands), rule)(*operands, *results)
    return picks(bundle, (x.type for x in results))


@dataclass(frozen=True)
class Adjoint(Nested):
    """A linear function of the inputs after the first `count`, known by its transpose alone.

    That is `pull(first inputs, cotangents)`. `types` are the results'.
    """

    count: int
    types: tuple[ArrayType, ...]
    pull: Pull

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        raise refusal()

    def tangents(self, bundle: Node, tangents: Tangents, wanted: Sequence[int]) -> Tangents:
        raise refusal()

    def cotangents(self, inputs: Nodes, given: dict[int, Node], linear: Sequence[bool]) -> Tangents:
        cotangents = tuple(given.get(at) or zeros(*type) for at, type in enumerate(self.types))
        return [*[None] * self.count, *self.pull(inputs[: self.count], cotangents)]

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        count, size = self.count, inputs[0].size
        axes = [x.is_mapped for x in inputs[:count]] + [True] * len(self.types)

        def pull(kept: Nodes, cotangents: Nodes) -> list[Node]:
            pairs = zip(kept + cotangents, axes, strict=True)
            batches = [Batch(x, size, is_mapped) for x, is_mapped in pairs]
            found = mapped(lambda *xs: self.pull(xs[:count], xs[count:]), batches, size)
            return [x.full() for x in found]

        types = [ArrayType((size, *shape), dtype) for shape, dtype in self.types]
        kept, tangents = [x.node for x in inputs[:count]], [x.full() for x in inputs[count:]]
        found = adjoint(kept, tangents, types, pull)
        return [found[number] for number in wanted]


def adjoint(
    kept: Sequence[Node], tangents: Sequence[Node], types: Sequence[ArrayType], pull: Pull
) -> list[Node]:
    """Return tangents of `types`, whose cotangents give `pull(kept, cotangents)` to `tangents`."""
    return picks(Adjoint(len(kept), tuple(types), pull)(*kept, *tangents), types)


def refusal() -> TraceError:
    return TraceError(
        "forward mode cannot go through a custom_vjp function",
        remedy="Give it a rule with custom_jvp, which serves both modes.",
    )
