"""Graphs that run at most once: the branches of `cond`, and checkpoints.

No derivative keeps anything from inside one. Its backward graph computes again what it needs.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from lazyframe.dtypes import BOOL, INEXACT
from lazyframe.graph import Graph, Node, Nodes, Scope
from lazyframe.primitives.base import Nested, Patch, Pointwise, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import logical_not, where
from lazyframe.primitives.sources import Blank, Identity, StopGradient, literal
from lazyframe.primitives.views import zeros
from lazyframe.transforms.batch import mapped
from lazyframe.transforms.bodies import INSIDE, Body, closed, leaves, live, picks, variable
from lazyframe.transforms.custom import custom
from lazyframe.transforms.jvp import dense_jvp, jvp, linear_scopes
from lazyframe.transforms.steps import loop
from lazyframe.transforms.transpose import pulled_back

# Branches that compute no more elements than this both run, which keeps their values in registers.
MOST_SPECULATED = 64


@dataclass(frozen=True)
class Call(Nested):
    """One of some bodies, which take the same inputs. Before those come `selectors` that choose."""

    branches: tuple[Body, ...]
    selectors: ClassVar[int] = 0

    def record(
        self,
        selectors: Sequence[Node],
        bound: Mapping[Node, Node],
        results: Sequence[Sequence[Node]],
        scope: Scope = INSIDE,
    ) -> list[Node]:
        """Record the like of this op, with the results of each branch as functions of `bound`."""
        taken = leaves([*itertools.chain(*results)], bound, scope)
        op = replace(self, branches=tuple(closed(taken, outputs) for outputs in results))
        bundle = op(*selectors, *(bound.get(x, x) for x in taken))
        return picks(bundle, (x.type for x in results[0]))

    def remade(
        self, inputs: Sequence[Node], fn: Callable[[Body, list[Node]], Sequence[Node]]
    ) -> list[Node]:
        """Record the like of this op on `inputs`, with `fn(branch, operands)` for each branch."""
        selectors, operands = inputs[: self.selectors], inputs[self.selectors :]
        variables = [variable(x.type, linear_scopes([x])) for x in operands]
        results = [fn(branch, variables) for branch in self.branches]
        return self.record(selectors, dict(zip(variables, operands, strict=True)), results)

    def attributes(self) -> str:
        return "".join(f"{branch}," for branch in self.branches)

    def bodies(self) -> Sequence[tuple[Graph, float]]:
        return [(branch, 1) for branch in self.branches]

    def needs(self, bundle: Node, wanted: Sequence[int]) -> Iterable[int]:
        yield from range(self.selectors)
        for branch in self.branches:
            needed = live(branch.outputs[number] for number in wanted)
            yield from (at for at, x in enumerate(branch.inputs, self.selectors) if x in needed)

    def tangents(self, bundle: Node, tangents: Tangents, wanted: Sequence[int]) -> Tangents:
        moving = {at: t for at, t in enumerate(tangents[self.selectors :]) if t}
        nonzero: set[int] = set()

        def pushed(branch: Body, operands: list[Node]) -> list[Node]:
            count = len(branch.inputs)
            outputs = branch.applied(operands[:count], wanted)
            pairs = zip(moving, operands[count:], strict=True)
            found = jvp(outputs, {operands[at]: tangent for at, tangent in pairs})
            nonzero.update(number for number, t in enumerate(found) if t)
            return [t or zeros(*x.type) for x, t in zip(outputs, found, strict=True)]

        results = self.remade([*bundle.inputs, *moving.values()], pushed)
        return [t if number in nonzero else None for number, t in enumerate(results)]

    def cotangents(self, inputs: Nodes, given: dict[int, Node], linear: Sequence[bool]) -> Tangents:
        def pulled(branch: Body, operands: list[Node]) -> list[Node]:
            cotangents = dict(zip(given, operands[len(branch.inputs) :], strict=True))
            return pulled_back(branch, operands, linear[self.selectors :], cotangents)

        results = iter(self.backward().remade([*inputs, *given.values()], pulled))
        return [next(results) if is_linear else None for is_linear in linear]

    def backward(self) -> Call:
        """Return the op whose like holds the transposed branches."""
        return self

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        operands = inputs[self.selectors :]
        members = [x._replace(node=variable(x.node.type)) for x in operands]
        found = [
            mapped(lambda *xs, body=body: body.applied(xs, wanted), members, inputs[0].size)
            for body in self.branches
        ]
        varies = [any(x.is_mapped for x in column) for column in zip(*found, strict=True)]
        results = [
            [x.full() if is_mapped else x.node for x, is_mapped in zip(row, varies, strict=True)]
            for row in found
        ]
        bound = {member.node: x.node for member, x in zip(members, operands, strict=True)}
        return self.record([x.node for x in inputs[: self.selectors]], bound, results)


@dataclass(frozen=True)
class Checkpoint(Call):
    """A body whose intermediate results are not kept for the backward pass."""

    is_backward: bool = False

    def attributes(self) -> str:
        return f"is_backward={self.is_backward},{Call.attributes(self)}"

    def backward(self) -> Call:
        return replace(self, is_backward=True)

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        (body,) = self.branches
        if not self.is_backward:
            return body.applied(inputs, wanted)
        # A loop is not merged with the forward pass, waits for its cotangents, and ends as a whole.
        blanks = [Blank(body.outputs[number].type)() for number in wanted]
        return _once(literal(True, BOOL), body, wanted, inputs, blanks, {})


@dataclass(frozen=True)
class Cond(Call):
    """The first body if a bool holds, and the second if it does not."""

    selectors: ClassVar[int] = 1

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        holds, *operands = inputs
        if all(_is_slight(branch, wanted) for branch in self.branches):
            return self._selected(holds, [operands, operands], wanted)
        # A result that is an operand with some changes starts as that operand, and stays in place.
        places: dict[int, int] = {}
        for branch in self.branches:
            for place, number in enumerate(wanted):
                if (origin := _origin(branch.outputs[number])) in branch.inputs:
                    places.setdefault(place, branch.inputs.index(origin))
        results = [
            operands[places[place]] if place in places else Blank(output.type)()
            for place, output in enumerate(self.branches[0].outputs[number] for number in wanted)
        ]
        for flag, branch in zip((holds, logical_not(holds)), self.branches, strict=True):
            results = _once(flag, branch, wanted, operands, results, places)
        return results

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        if not inputs[0].is_mapped:
            return Call.batched(self, inputs, wanted)

        def rule(primals: Nodes, tangents: Tangents) -> list[Node]:
            # Members that a branch is not for get no derivative from it, not even a NaN.
            holds, *operands = fresh = [Identity()(x) for x in primals]
            sides = [[_only_if(go, x) for x in operands] for go in (holds, logical_not(holds))]
            outputs = self._selected(holds, sides, wanted)
            return dense_jvp(outputs, dict(zip(fresh, tangents, strict=True)))

        def both(*members: Node) -> list[Node]:
            holds, *operands = (StopGradient()(x) if x.dtype in INEXACT else x for x in members)
            results = self._selected(holds, [operands, operands], wanted)
            smooth = iter(custom("cond", members, results, rule))
            return [y if x.dtype in INEXACT else x for x, y in zip(results, smooth, strict=True)]

        return [x.node for x in mapped(both, inputs, inputs[0].size)]

    def _selected(self, holds: Node, sides: list[list[Node]], wanted: Sequence[int]) -> list[Node]:
        yes, no = (body.applied(x, wanted) for body, x in zip(self.branches, sides, strict=True))
        return [a if a is b else where(holds, a, b) for a, b in zip(yes, no, strict=True)]


def _only_if(holds: Node, x: Node) -> Node:
    return where(holds, x, StopGradient()(x)) if x.dtype in INEXACT else x


def _is_slight(branch: Body, wanted: Sequence[int]) -> bool:
    outputs = [branch.outputs[number] for number in wanted]
    steps = [node for node in live(outputs) if node.inputs]
    is_pointwise = all(isinstance(x.op, Pointwise) and x.op.is_native(x) for x in steps)
    return is_pointwise and sum(node.size for node in {*steps, *outputs}) <= MOST_SPECULATED


def _origin(node: Node) -> Node:
    while isinstance(node.op, Patch):
        node = node.inputs[0]
    return node


def _once(
    flag: Node,
    body: Body,
    wanted: Sequence[int],
    operands: Sequence[Node],
    starts: list[Node],
    places: Mapping[int, int],
) -> list[Node]:
    """Return a body's results if `flag` holds, or else `starts`.

    `places` says which of the starts are operands, if the body runs, and which operands.
    """
    fixed = {variable(x.type): x for x in operands}
    carried = [variable(x.type) for x in starts]
    inputs = list(fixed)
    for place, at in places.items():
        inputs[at] = carried[place]
    results = body.applied(inputs, wanted)
    if results == carried:
        return starts
    carries = zip(carried, starts, results, strict=True)
    return loop([(variable(flag.type), flag, literal(False, BOOL)), *carries], fixed)[1:]
