"""Reverse-mode gradients of Python functions and of graphs."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, overload

from lazyframe import transforms, tree
from lazyframe.dtypes import FLOATING, INEXACT, Array
from lazyframe.errors import TraceError
from lazyframe.graph import Graph, Node
from lazyframe.primitives.sources import Identity, StopGradient, literal
from lazyframe.tensor.operands import as_node
from lazyframe.tensor.storage import beside, read, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.capture import transformed
from lazyframe.tracing.frames import Transform

_UNUSED = (
    "all gradients are zero, since the result does not depend on the function's argument: "
    "compute with the model or parameters that it is given, not with those from outside"
)


class Differentiation(Transform):
    """A frame whose variables keep their values, so that Python can branch on them."""

    def __init__(self, name: str) -> None:
        super().__init__(name, is_abstract=False)
        self.is_finished = False  # whether the function has returned, and only rules still run
        self._borrowed: Tensor | None = None

    def variable(self, leaf: Any) -> Node:
        """Return a new variable with the value of a leaf."""
        node = as_node(leaf)
        if node.dtype not in INEXACT:
            raise TraceError(
                f"{self.scope.name} cannot differentiate with respect to {node.type}",
                remedy="Make it floating point, or pass it as an argument that is not in argnums.",
            )
        scopes = node.scopes | {self.scope}
        return Node(Identity(), (node,), *node.type, scopes, node.device, node.value)

    def detached(self, node: Node) -> Node:
        """Return the same value, as a constant to this transform but not to those around it."""
        if self.scope not in node.scopes:
            return node
        result = Node(Identity(), (node,), *node.type, node.scopes - {self.scope}, node.device)
        if node.value is not None:
            result.settle(node.value)
        return result

    def borrow(self, array: Array, base: Tensor) -> None:
        self._borrowed = base
        super().borrow(array, base)

    def write_outer(self, base: Tensor, node: Node) -> None:
        if base is self._borrowed and self.scope in node.scopes and node.dtype in INEXACT:
            raise TraceError(
                f"the gradient of this {node.type} would be lost in a NumPy array",
                remedy="Make the array with lazyframe, or write lf.stop_gradient of the value.",
            )
        self.parent.write(base, self.detached(node))

    def exported(self, results: Any) -> Callable[[], Any]:
        """Read a tree inside this frame, and return what builds it again outside."""
        leaves, structure = tree.flatten(results)
        nodes = [self.detached(read(x)) if isinstance(x, Tensor) else None for x in leaves]
        pairs = zip(leaves, nodes, strict=True)
        return lambda: structure.unflatten(wrap(node) if node else leaf for leaf, node in pairs)


def chosen_arguments(argnums: int | Sequence[int], count: int) -> list[int]:
    """Return the positions that `argnums` names among `count` arguments."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-count <= number < count for number in numbers):
        raise TypeError(f"argnums={argnums} needs more than the {count} positional arguments given")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")
    return positions


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    """Return a function's value, and what it returned beside that."""
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("with has_aux=True the function must return a pair (value, aux)")
    return result[0], result[1]


def _scalar(value: Any) -> Node:
    node = None if isinstance(value, tuple | list | dict | None) else as_node(value)
    if node is None or node.shape or node.dtype not in FLOATING:
        raise TraceError(
            f"grad needs a real floating-point scalar, not {node.type if node else type(value)}",
            remedy="Reduce the result with lf.sum, or return other values with has_aux=True.",
        )
    return node


@overload
def value_and_grad(
    fun: Graph, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Graph: ...
@overload
def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]: ...
def value_and_grad(fun: Any, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Any:
    """Return a function (or graph) that gives a scalar function's value and its gradient."""
    if isinstance(fun, Graph):
        return transformed(fun, lambda function: value_and_grad(function, argnums, has_aux))
    if not callable(fun):
        raise TypeError(f"grad takes a function, not a {type(fun).__name__}: write grad(f)(x)")

    @functools.wraps(fun, updated=())
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        positions = chosen_arguments(argnums, len(args))
        leaves, structure = tree.flatten(tuple(args[i] for i in positions))
        with Differentiation("grad") as frame:
            variables = list(map(frame.variable, leaves))
            fresh = dict(zip(positions, structure.unflatten(map(wrap, variables)), strict=True))
            result = fun(*(fresh.get(i, arg) for i, arg in enumerate(args)), **kwargs)
            value, aux = split_aux(result, has_aux)
            output, build_aux = _scalar(value), frame.exported(aux)
            frame.is_finished = True
            if frame.scope not in output.scopes and len(leaves) > len(positions):
                warnings.warn(_UNUSED, stacklevel=2)
            nodes = transforms.vjp([output], variables, [literal(1, output.dtype)], frame.scope)
        value = wrap(frame.detached(output))
        nodes = list(map(beside, nodes, variables))
        gradients: Any = structure.unflatten(wrap(frame.detached(node)) for node in nodes)
        if isinstance(argnums, int):
            gradients = gradients[0]
        return (value, build_aux()) if has_aux else value, gradients

    return with_gradient


@overload
def grad(fun: Graph, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Graph: ...
@overload
def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]: ...
def grad(fun: Any, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Any:
    """Return a function (or graph) that gives the gradient of a scalar function."""
    if isinstance(fun, Graph):
        return transformed(fun, lambda function: grad(function, argnums, has_aux))
    both = value_and_grad(fun, argnums, has_aux)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def stop_gradient(x: Any) -> Any:
    """Return the same tensor or tree, as a constant to every derivative."""
    return tree.map(lambda leaf: wrap(StopGradient()(as_node(leaf))), x)
