"""A graph is a pure function from parameters to outputs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from lazyframe.errors import GraphError
from lazyframe.graph.node import DATA, Node, Nodes, Parameter
from lazyframe.graph.traversal import substitute, topological


@dataclass(frozen=True, eq=False)
class Graph:
    """A recorded computation.

    `overwrites` holds pairs of an output's and an input's number, of one type. The caller gives
    up that input's array, so a back end may compute the output into it.
    """

    inputs: Nodes
    outputs: Nodes
    overwrites: tuple[tuple[int, int], ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        """The inputs, then each node that an output needs, after the nodes that it needs."""
        return topological([*self.inputs, *self.outputs])

    def inline(self, *inputs: Node) -> Nodes:
        """Record the graph's operations on other nodes."""
        return substitute(self.outputs, dict(zip(self.inputs, inputs, strict=True)))

    def verify(self) -> None:
        """Raise `GraphError` unless the graph is closed and each node's type is right."""
        names, declared = self._names(), set(self.inputs)
        if len(declared) < len(self.inputs):
            raise GraphError("a parameter is listed twice among the inputs")
        if any(self.outputs[out].type != self.inputs[at].type for out, at in self.overwrites):
            raise GraphError("an output overwrites an input of another type")
        for node in self.nodes:
            label = f"{names[node]} ({node.op.name})"
            if isinstance(node.op, Parameter) != (node in declared):
                raise GraphError(f"{label} must be both a parameter and an input, or neither")
            if node in declared:
                continue
            if node.op is DATA:
                found = None if node.value is None else (node.value.shape, node.value.dtype)
            else:
                found = node.op.infer(*node.inputs)
            if found != node.type:
                raise GraphError(f"{label} is declared as {node.type}, but gives {found}")

    def to_dot(self) -> str:
        """Return a drawing of the graph in Graphviz's language."""
        names = self._names()
        lines = ["digraph {", "  node [shape=box, fontname=monospace]"]
        for node in self.nodes:
            parts = filter(None, (node.op.name, node.op.attributes(), str(node.type)))
            label = r"\n".join(p.replace("\\", r"\\").replace('"', r"\"") for p in parts)
            outline = ", peripheries=2" if node in self.outputs else ""
            lines.append(f'  {names[node]} [label="{label}"{outline}]')
            lines += (f"  {names[x]} -> {names[node]}" for x in node.inputs)
        return "\n".join([*lines, "}"])

    def __str__(self) -> str:
        names = self._names()
        lines = [f"graph({', '.join(f'{names[x]}: {x.type}' for x in self.inputs)}):"]
        for node in self.nodes[len(self.inputs) :]:
            parts = filter(None, [*(names[x] for x in node.inputs), node.op.attributes()])
            lines.append(f"    {names[node]}: {node.type} = {node.op.name}({', '.join(parts)})")
        return "\n".join([*lines, f"    return {', '.join(names[x] for x in self.outputs)}"])

    def _names(self) -> dict[Node, str]:
        return {node: f"v{number}" for number, node in enumerate(self.nodes)}
