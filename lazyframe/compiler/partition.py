"""Cutting a graph into native parts, and the host steps between them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from lazyframe.graph import Graph, Node, Nodes, parameter
from lazyframe.primitives.base import Primitive
from lazyframe.primitives.views import repeated_literal


class Part(NamedTuple):
    """A graph without constants, and the nodes of the whole that it takes and gives."""

    graph: Graph
    takes: Nodes
    gives: Nodes
    is_native: bool


def partition(graph: Graph) -> list[Part]:
    """Return parts to run in order. The last is native, and gives the graph's outputs."""
    stage: dict[Node, int] = {}  # native stages are even, and host stages odd
    members: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        # Each part makes its own numbers.
        if isinstance(node.op, Primitive) and not repeated_literal(node):
            latest = max((stage.get(x, 0) for x in node.inputs), default=0)
            stage[node] = latest + (latest % 2 == node.op.is_native(node))
            members[stage[node]].append(node)
    last = max(stage.values(), default=0)
    last += last % 2
    crossing = {x for node in stage for x in node.inputs if stage.get(x) != stage[node]}
    crossing.update(graph.outputs)
    parts = [
        _part(nodes, tuple(x for x in nodes if x in crossing), is_native=number % 2 == 0)
        for number, nodes in sorted(members.items())
        if number < last
    ]
    final = _part(members[last], graph.outputs, graph.inputs)
    # What an earlier part made for an output needs no copy.
    made = {x: number for number, x in enumerate(final.takes) if x in stage}
    handed = tuple((number, made.pop(x)) for number, x in enumerate(graph.outputs) if x in made)
    return [
        *parts,
        final._replace(graph=replace(final.graph, overwrites=graph.overwrites + handed)),
    ]


def _part(nodes: list[Node], gives: Nodes, first: Nodes = (), is_native: bool = True) -> Part:
    own = set(nodes)
    needed = [*first, *(x for node in nodes for x in node.inputs), *gives]
    takes = tuple(dict.fromkeys(x for x in needed if x not in own and not repeated_literal(x)))
    new = {node: parameter(*node.type) for node in takes}
    for node in nodes:
        new[node] = node.op(*(new.get(x, x) for x in node.inputs))
    inputs, outputs = (tuple(new.get(x, x) for x in side) for side in (takes, gives))
    return Part(Graph(inputs, outputs), takes, gives, is_native)
