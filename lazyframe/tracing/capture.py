"""Recording a function as a graph, and calling a graph as a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazyframe import tree
from lazyframe.errors import ShapeError
from lazyframe.graph import ArrayType, Graph, Node
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import as_node, writable
from lazyframe.tensor.storage import read, wrap, write
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import Recording, check_status, require_alive


class Pattern:
    """A tree, with a type in the place of each tensor."""

    def __init__(self, value: Any) -> None:
        leaves, self.structure = tree.flatten(value)
        self.nodes = [as_node(x) for x in leaves if isinstance(x, Tensor | np.ndarray)]
        types = (node.type for node in self.nodes)
        self.leaves = [next(types) if isinstance(x, Tensor | np.ndarray) else x for x in leaves]

    def filled(self, make: Callable[[ArrayType], Any]) -> Any:
        """Return the tree with `make(type)` for each tensor."""
        return self.structure.unflatten(
            make(leaf) if isinstance(leaf, ArrayType) else leaf for leaf in self.leaves
        )

    def holding(self, nodes: Iterable[Node]) -> Any:
        """Return the tree with a new tensor for each of the first `nodes`."""
        remaining = iter(nodes)
        return self.filled(lambda _: wrap(next(remaining)))

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.leaves))})"


@dataclass(frozen=True, eq=False, kw_only=True)
class Capture(Graph):
    """The graph of a function.

    Its inputs are the arguments' tensors, then the captured ones. Its outputs are the results'
    tensors, the new content of each written input, and the status if there are checks.
    """

    arguments: Pattern
    results: Pattern
    captured: list[Tensor] = field(repr=False)
    written: list[int]
    errors: list[BaseException]


def capture(fn: Callable[..., Any], *example_args: Any) -> Graph:
    """Return the graph of what `fn` does to tensors of the shapes and dtypes of the examples."""
    return _record(fn, Pattern(example_args))


def _record(fn: Callable[..., Any], arguments: Pattern) -> Capture:
    arguments.nodes = []
    frame, tensors = Recording("capture"), []

    def variable(type: ArrayType) -> Tensor:
        tensors.append(wrap(frame.variable(type)))  # made outside, so that writes are seen
        frame.outer(tensors[-1])
        return tensors[-1]

    args = arguments.filled(variable)
    with frame:
        results = Pattern(fn(*args))
        require_alive(results.nodes)
    outers = list(frame.outers.values())
    written = [number for number, outer in enumerate(outers) if outer.is_written]
    status = [frame.status] if frame.status else []
    return Capture(
        tuple(outer.parameter for outer in outers),
        (*results.nodes, *(outers[number].content for number in written), *status),
        arguments=arguments,
        results=results,
        captured=[outer.base for outer in outers[len(tensors) :]],
        written=written,
        errors=frame.errors,
    )


def _as_capture(graph: Graph) -> Capture:
    if isinstance(graph, Capture):
        return graph

    def function(*args: Tensor) -> Any:
        results = tuple(map(wrap, graph.inline(*map(read, args))))
        return results[0] if len(results) == 1 else results

    return _record(function, Pattern(tuple(map(wrap, graph.inputs))))


def _call(graph: Capture, *args: Any) -> Any:
    given, wanted = Pattern(args), graph.arguments
    if given.structure != wanted.structure:
        raise TypeError(f"the graph takes {wanted.structure}, not {given.structure}")
    if given.leaves != wanted.leaves:
        raise ShapeError(f"the graph takes {wanted}, not {given}", remedy="Capture it again.")
    outputs = graph.inline(*given.nodes, *map(read, graph.captured))
    count = len(graph.results.nodes)
    targets: list[Any] = [x for x in tree.leaves(args) if isinstance(x, Tensor | np.ndarray)]
    targets += graph.captured
    for number, node in zip(graph.written, outputs[count:], strict=False):
        write(writable(targets[number]), node)
    if graph.errors:
        check_status(current.get(), outputs[-1], graph.errors)
    return graph.results.holding(outputs)


def as_function(graph: Graph) -> Callable[..., Any]:
    """Return a function that does what a graph does, writes and checks included."""
    return functools.partial(_call, _as_capture(graph))


def transformed(graph: Graph, transform: Callable[[Any], Callable[..., Any]]) -> Graph:
    """Return the graph of a transform of a graph's function."""
    graph = _as_capture(graph)
    return _record(transform(as_function(graph)), graph.arguments)
