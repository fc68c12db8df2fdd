"""The CPU back end: native parts, with host steps between them where a primitive needs NumPy."""

from __future__ import annotations

from lazyframe.backends import Executable, interpreter
from lazyframe.backends.cpu import native
from lazyframe.backends.cpu.factoring import share_factors
from lazyframe.backends.parts import in_turn, without_collection
from lazyframe.compiler.partition import Part, partition
from lazyframe.compiler.simplify import simplify
from lazyframe.graph import DATA, Graph


@without_collection()
def compile(graph: Graph) -> Executable:
    graph = share_factors(simplify(graph))
    parts = partition(graph)
    constants = {x: x.value for x in graph.nodes if x.op is DATA and x.value is not None}
    if len(parts) == 1:
        return native.compile(
            parts[0].graph, [constants[x] for x in parts[0].takes if x.op is DATA]
        )
    return in_turn(parts, _compile_part, graph.inputs, constants)


def _compile_part(part: Part) -> Executable:
    return (
        native.compile(part.graph) if part.is_native else interpreter.compile(part.graph, compile)
    )
