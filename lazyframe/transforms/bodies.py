"""The closed graphs that loops and branches hold, and finding what of a graph is needed."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from lazyframe.graph import ArrayType, Graph, Node, Nodes, Parameter, Scope, topological
from lazyframe.primitives.base import Nested
from lazyframe.primitives.sources import Blank, Pick

# All that depends on a body's inputs is in this scope, and nothing outside a body is.
INSIDE = Scope("a loop or a branch", is_abstract=True)

# Nodes in order, each with the picks from it by number, if it is a bundle.
Live: TypeAlias = dict[Node, dict[int, Node]]


@dataclass(frozen=True, eq=False)
class Body(Graph):
    """A graph without constants, equal to any other that does the same steps."""

    @cached_property
    def _structure(self) -> Hashable:
        number = {node: i for i, node in enumerate(self.nodes)}.__getitem__
        steps = tuple((node.op, node.type, *map(number, node.inputs)) for node in self.nodes)
        return steps, tuple(map(number, self.outputs))

    @cached_property
    def _hash(self) -> int:
        return hash(self._structure)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self._structure == other._structure

    def __format__(self, spec: str) -> str:
        return "\n" + textwrap.indent(str(self), " " * 8)

    def applied(self, inputs: Sequence[Node], wanted: Iterable[int]) -> list[Node]:
        """Record on other nodes the operations that some of the outputs need."""
        replacements = dict(zip(self.inputs, inputs, strict=True))
        return copied([self.outputs[number] for number in wanted], replacements)


def variable(type: ArrayType, scopes: frozenset[Scope] = frozenset()) -> Node:
    """Return a new input for a body."""
    return Node(Parameter(), (), *type, scopes | {INSIDE})


def live(roots: Iterable[Node], is_leaf: Callable[[Node], bool] = lambda _: False) -> Live:
    """Return the nodes that the roots need. A loop needs only what its picked results do."""
    found: Live = {root: {} for root in roots}
    order = topological(list(found), is_leaf)
    for node in reversed(order):
        if node not in found or is_leaf(node):
            continue
        op, inputs = node.op, node.inputs
        if isinstance(op, Nested):
            inputs = tuple(inputs[number] for number in op.needs(node, list(found[node])))
        for x in inputs:
            found.setdefault(x, {})
        if isinstance(op, Pick):
            found[inputs[0]][op.number] = node
    return {node: found[node] for node in order if node in found}


def translated(inputs: Nodes, new: Mapping[Node, Node]) -> Nodes:
    """Return the new form of each input, or a blank for one that is not live."""
    return tuple(new.get(x) or Blank(x.type)() for x in inputs)


def copied(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Record the roots again, sharing no node, since evaluation would change one in a body."""
    new = dict(replacements)
    for node in live(roots, replacements.__contains__):
        if node not in new:
            new[node] = node.op(*translated(node.inputs, new))
    return [new[root] for root in roots]


def leaves(roots: Sequence[Node], bound: Mapping[Node, Node], scope: Scope) -> list[Node]:
    """Return the nodes that a body for the roots must take: bound ones, and those from outside."""

    def is_leaf(node: Node) -> bool:
        is_outside = scope not in node.scopes and (bool(node.scopes) or node.value is not None)
        return is_outside or node in bound

    return list(filter(is_leaf, live(roots, is_leaf)))


def closed(inputs: Sequence[Node], outputs: Sequence[Node]) -> Body:
    """Return the body that computes some nodes from others."""
    fresh = {node: variable(node.type) for node in inputs}
    return Body(tuple(fresh.values()), tuple(copied(outputs, fresh)))


def picks(bundle: Node, types: Iterable[ArrayType]) -> list[Node]:
    """Return the first results of a bundle."""
    return [Pick(number, type)(bundle) for number, type in enumerate(types)]
