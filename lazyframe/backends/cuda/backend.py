"""The CUDA back end: native parts, with CuPy between them where a primitive needs a library."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from lazyframe.backends import Executable
from lazyframe.backends.cuda import library, native
from lazyframe.backends.cuda.driver import Gpu, open_gpu
from lazyframe.backends.cuda.launches import HostLoop, Item, Launch
from lazyframe.backends.cuda.rules import RULES
from lazyframe.backends.parts import in_turn, without_collection
from lazyframe.compiler.partition import Part, partition
from lazyframe.compiler.simplify import simplify
from lazyframe.devices import Cuda
from lazyframe.graph import DATA, Graph, Node, parameter, substitute
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.sources import Transfer
from lazyframe.primitives.views import repeated_literal
from lazyframe.transforms.expansion import expanded
from lazyframe.transforms.operations import with_kernels


@without_collection()
def compile(graph: Graph, device: Cuda) -> Executable:
    """Return a function that takes arrays from any device, and gives arrays on this one."""
    gpu = open_gpu(device)
    graph, values = _prepared(graph)
    with gpu:
        constants = list(map(gpu.own, values))
    run = _compile(graph, gpu)
    return (lambda *arrays: run(*arrays, *constants)) if constants else run


def _prepared(graph: Graph) -> tuple[Graph, list[Any]]:
    """Return a simplified graph without devices, and the constants that are its last inputs."""
    constants = [node for node in graph.nodes if node.op is DATA]
    new = {node: parameter(*node.type) for node in (*graph.inputs, *constants)}
    graph = Graph(tuple(new.values()), substitute(graph.outputs, new), graph.overwrites)
    graph = with_kernels(graph, "cuda")
    graph = expanded(graph, lambda op, inputs: inputs[0] if isinstance(op, Transfer) else None)
    return simplify(graph, RULES), [node.value for node in constants]


def _compile(graph: Graph, gpu: Gpu) -> Executable:
    def compile_part(part: Part) -> Executable:
        return native.Executable(part.graph, gpu) if part.is_native else _host(part.graph, gpu)

    parts = partition(graph)
    if len(parts) == 1:
        return compile_part(parts[0])
    return in_turn(parts, compile_part, graph.inputs, {})


def _host(graph: Graph, gpu: Gpu) -> Executable:
    """Return what runs some host steps, which have all their operands on the GPU."""
    steps = [x for x in graph.nodes[len(graph.inputs) :] if not repeated_literal(x)]
    numbers = tuple(dict.fromkeys(x for step in steps for x in step.inputs if repeated_literal(x)))
    fill = native.Executable(Graph((), numbers), gpu) if numbers else list
    bodies = {x: _compile(x.op.in_place, gpu) for x in steps if isinstance(x.op, Loop)}

    def executable(*arrays: Any) -> Sequence[Any]:
        with gpu:
            given = *map(gpu.own, arrays), *fill()
            values: dict[Node, Any] = dict(zip(graph.inputs + numbers, given, strict=True))
            for node in steps:
                operands = [values[x] for x in node.inputs]
                if isinstance(node.op, Loop):
                    count = len(node.op.body.outputs)
                    values[node] = [x.copy() for x in operands[:count]]
                    while values[node][0]:
                        values[node] = bodies[node](*values[node], *operands[count:])
                else:
                    values[node] = library.run(node, operands, gpu)
        return [values[node] for node in graph.outputs]

    return executable


def explain(graph: Graph) -> str:
    """Return a text of the launches, the host steps and the memory of a graph."""
    lines: list[str] = []
    for part in partition(_prepared(graph)[0]):
        if part.is_native:
            program, _, items = native.generate(part.graph)
            lines += *_described(items, ""), f"temporaries: {program.arena_bytes:,} bytes"
        else:
            lines += (f"host step: {x.op.name}" for x in part.graph.nodes if x.inputs)
    return "\n".join(lines)


def _described(items: Sequence[Item], indent: str) -> Iterator[str]:
    for item in items:
        if isinstance(item, Launch):
            yield f"{indent}{item.kernel}: {item.jobs} fused loop nests on {item.blocks:,} blocks"
        elif isinstance(item, HostLoop):
            yield f"{indent}loop of the host's, {item.turns or 'any number of'} turns:"
            yield from _described(item.body, f"{indent}  ")
        else:
            yield "{}cuBLAS: m={}, n={}, k={}, count={}".format(indent, *item.gemm.sizes)
