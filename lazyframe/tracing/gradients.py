"""Derivatives of Python functions and of graphs: gradients, Jacobians and products with them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

from lazyframe import tree
from lazyframe.dtypes import COMPLEX, FLOATING, INEXACT
from lazyframe.errors import ShapeError, TraceError
from lazyframe.graph import ArrayType, Graph, Node
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import cast, equal
from lazyframe.primitives.sources import Iota, StopGradient, literal
from lazyframe.primitives.views import permute, reshape
from lazyframe.tensor.operands import ArrayLike, as_node, operand, require_castable
from lazyframe.tensor.storage import beside, read, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.capture import transformed
from lazyframe.tracing.frames import Differentiation
from lazyframe.transforms.batch import mapped
from lazyframe.transforms.jvp import dense_jvp
from lazyframe.transforms.transpose import linearized

_UNUSED = (
    "all gradients are zero, since the result does not depend on the function's argument: "
    "compute with the model or parameters that it is given, not with those from outside"
)


class _Run(Differentiation):
    """One call of a function, on fresh variables for the leaves of some of its arguments."""

    def call(
        self,
        fun: Callable[..., Any],
        args: Sequence[Any],
        has_aux: bool,
        argnums: int | Sequence[int] | None = None,
    ) -> None:
        every = range(len(args))
        positions = every if argnums is None else chosen_arguments(argnums, len(args))
        leaves, self.arguments = tree.flatten(tuple(args[i] for i in positions))
        self.variables = list(map(self.variable, leaves))
        chosen: Any = self.arguments.unflatten(map(wrap, self.variables))
        fresh = dict(zip(positions, chosen, strict=True))
        result = fun(*map(fresh.get, every, args))
        if has_aux and not is_pair(result):
            raise TypeError("with has_aux=True the function must return a pair (value, aux)")
        value, aux = result if has_aux else (result, None)
        leaves, self.results = tree.flatten(_scalar(value) if self.scope.name == "grad" else value)
        self.outputs = list(map(as_node, leaves))
        # It is read here, and its tensors are made outside this frame.
        self._aux = tree.map(lambda x: read(x) if isinstance(x, Tensor) else x, aux)
        self.is_finished = True

    def pushed(self, tangents: Mapping[Node, Node]) -> list[Node]:
        return list(map(beside, dense_jvp(self.outputs, tangents, self.scope), self.outputs))

    def like_results(self, nodes: Iterable[Node]) -> Any:
        return self.results.unflatten(map(self._exported, nodes))

    def like_arguments(self, nodes: Iterable[Node]) -> Any:
        return self.arguments.unflatten(map(self._exported, map(beside, nodes, self.variables)))

    def aux(self) -> Any:
        return tree.map(self._exported, self._aux)

    def _exported(self, leaf: Any) -> Any:
        return wrap(self.detached(leaf)) if isinstance(leaf, Node) else leaf


def chosen_arguments(argnums: int | Sequence[int], count: int) -> list[int]:
    """Return the positions that `argnums` names among `count` arguments."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-count <= number < count for number in numbers):
        raise TypeError(f"argnums={argnums} needs more than the {count} positional arguments given")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")
    return positions


def is_pair(result: Any) -> bool:
    return isinstance(result, tuple | list) and len(result) == 2


def _scalar(value: Any) -> Node:
    node = None if isinstance(value, tuple | list | dict | None) else as_node(value)
    if node is None or node.shape or node.dtype not in FLOATING:
        raise TraceError(
            f"grad needs a real floating-point scalar, not {node.type if node else type(value)}",
            remedy="Reduce it with lf.sum, use lf.jacobian, or return the rest with has_aux=True.",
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
        with _Run("grad") as run:
            run.call(functools.partial(fun, **kwargs), args, has_aux, argnums)
            (output,), has_trees = run.outputs, len(run.variables) > run.arguments.num_children
            if run.scope not in output.scopes and has_trees:
                warnings.warn(_UNUSED, stacklevel=2)
            nodes = linearized([output], run.variables, run.scope)([literal(1, output.dtype)])
        value, gradients = run.like_results([output]), run.like_arguments(nodes)
        gradients = gradients[0] if isinstance(argnums, int) else gradients
        return (value, run.aux()) if has_aux else value, gradients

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


def direction(value: ArrayLike, type: ArrayType, name: str) -> Node:
    """Return a tangent or a cotangent as a node of its value's type."""
    given = operand(value)
    if isinstance(given, Node) and type.dtype in INEXACT:
        require_castable(given.dtype, type.dtype)
    node = as_node(given, type.dtype)
    if node.shape != type.shape:
        raise ShapeError(f"the {name} of a {type} cannot have the shape {node.shape}")
    return node


def _directions(values: Any, structure: Any, like: Sequence[Node], name: str) -> list[Node]:
    """Return the nodes of a tree of tangents or cotangents."""
    leaves, own = tree.flatten(values)
    if own != structure:
        raise TypeError(f"the {name}s have the structure {own}, and their values {structure}")
    return [direction(leaf, x.type, name) for leaf, x in zip(leaves, like, strict=True)]


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `fun(*primals)`, and its derivative along `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp needs a tuple of arguments, and a tuple of their tangents")
    leaves, structure = tree.flatten(tuple(primals))
    nodes = list(map(as_node, leaves))
    given = _directions(tuple(tangents), structure, nodes, "tangent")
    with _Run("jvp") as run:
        run.call(fun, structure.unflatten(nodes), has_aux)  # type: ignore[arg-type]
        found = run.pushed(dict(zip(run.variables, given, strict=True)))
    pair = run.like_results(run.outputs), run.like_results(found)
    return (*pair, run.aux()) if has_aux else pair


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fun(*primals)`, and a function from its cotangent to a tuple of the arguments'."""
    with _Run("vjp") as run:
        run.call(fun, primals, has_aux)
        transposed = linearized(run.outputs, run.variables, run.scope)

    def pull_back(cotangent: Any) -> Any:
        given = _directions(cotangent, run.results, run.outputs, "cotangent")
        return run.like_arguments(transposed(given))

    pair = run.like_results(run.outputs), pull_back
    return (*pair, run.aux()) if has_aux else pair


def _along_basis(x: Node, fn: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """Return a linear function of each unit array like `x`, along a first axis."""
    places = Iota(x.size)()
    basis = reshape(cast(equal(reshape(places, (x.size, 1)), places), x.dtype), (x.size, *x.shape))
    return [found.full() for found in mapped(fn, [Batch(basis, x.size, True)], x.size)]


def _by_columns(run: _Run) -> list[list[Node]]:
    columns = [_along_basis(x, lambda t, x=x: run.pushed({x: t})) for x in run.variables]  # type: ignore[misc]
    return [
        [permute(column[at], [*range(1, y.ndim + 1), 0]) for column in columns]
        for at, y in enumerate(run.outputs)
    ]


def _by_rows(run: _Run) -> list[list[Node]]:
    transposed = linearized(run.outputs, run.variables, run.scope)

    def pulled(at: int, cotangent: Node) -> list[Node]:
        return transposed([cotangent if i == at else None for i in range(len(run.outputs))])

    return [_along_basis(y, functools.partial(pulled, at)) for at, y in enumerate(run.outputs)]


def _jacobian(
    blocks_of: Callable[[_Run], list[list[Node]]],
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
) -> Callable[..., Any]:
    @functools.wraps(fun, updated=())
    def with_jacobian(*args: Any, **kwargs: Any) -> Any:
        with _Run("jacobian") as run:
            run.call(functools.partial(fun, **kwargs), args, has_aux, argnums)
            _require_basis(run.variables if blocks_of is _by_columns else run.outputs, holomorphic)
            blocks = blocks_of(run)
        rows = (
            run.like_arguments(map(reshape, row, (y.shape + x.shape for x in run.variables)))
            for y, row in zip(run.outputs, blocks, strict=True)
        )
        result = run.results.unflatten(row[0] if isinstance(argnums, int) else row for row in rows)
        return (result, run.aux()) if has_aux else result

    return with_jacobian


def _require_basis(nodes: Sequence[Node], holomorphic: bool) -> None:
    for node in nodes:
        if node.dtype not in (COMPLEX if holomorphic else FLOATING):
            raise TraceError(
                f"with holomorphic={holomorphic}, this Jacobian cannot be taken along {node.type}",
                remedy="Use floating point, or complex numbers with holomorphic=True.",
            )


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian by forward mode, which suits few inputs."""
    return _jacobian(_by_columns, fun, argnums, has_aux, holomorphic)


def jacobian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian by reverse mode, with the result's axes first."""
    return _jacobian(_by_rows, fun, argnums, has_aux, holomorphic)


jacrev = jacobian


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the second derivatives, by forward mode over reverse mode."""
    return jacfwd(jacobian(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
