"""Products with a function's Jacobian, and whole Jacobians and Hessians."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lazyframe import transforms, tree
from lazyframe.dtypes import COMPLEX, FLOATING, INEXACT
from lazyframe.errors import ShapeError, TraceError
from lazyframe.graph import ArrayType, Node
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import cast, equal
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.views import permute, reshape, zeros
from lazyframe.tensor.operands import ArrayLike, as_node, operand, require_castable
from lazyframe.tensor.storage import beside, wrap
from lazyframe.tracing.gradients import Differentiation, chosen_arguments, split_aux
from lazyframe.transforms.batch import mapped


class _Run(Differentiation):
    """One call of a function, on fresh variables for the leaves of its arguments."""

    def call(self, fun: Callable[..., Any], args: Sequence[Any], has_aux: bool) -> None:
        leaves, self.arguments = tree.flatten(tuple(args))
        self.variables = list(map(self.variable, leaves))
        fresh: Any = self.arguments.unflatten(map(wrap, self.variables))
        value, aux = split_aux(fun(*fresh), has_aux)
        leaves, self.results = tree.flatten(value)
        self.outputs = list(map(as_node, leaves))
        self.aux = self.exported(aux)
        self.is_finished = True

    def pushed(self, tangents: dict[Node, Node]) -> list[Node]:
        found = transforms.jvp(self.outputs, tangents, self.scope)
        return [beside(t or zeros(*x.type), x) for x, t in zip(self.outputs, found, strict=True)]

    def tensors(self, nodes: Sequence[Node]) -> list[Any]:
        return [wrap(self.detached(node)) for node in nodes]


def direction(value: ArrayLike, type: ArrayType, name: str) -> Node:
    """Return a tangent or a cotangent as a node of its value's type."""
    given = operand(value)
    if isinstance(given, Node) and type.dtype in INEXACT:
        require_castable(given.dtype, type.dtype)
    node = as_node(given, type.dtype)
    if node.shape != type.shape:
        raise ShapeError(f"the {name} of a {type} cannot have the shape {node.shape}")
    return node


def directions(values: Any, structure: Any, like: Sequence[Node], name: str) -> list[Node]:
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
    given = directions(tuple(tangents), structure, nodes, "tangent")
    with _Run("jvp") as run:
        run.call(fun, structure.unflatten(nodes), has_aux)  # type: ignore[arg-type]
        found = run.pushed(dict(zip(run.variables, given, strict=True)))
    pair = tuple(run.results.unflatten(run.tensors(nodes)) for nodes in (run.outputs, found))
    return (*pair, run.aux()) if has_aux else pair


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fun(*primals)`, and a function from its cotangent to a tuple of the arguments'."""
    with _Run("vjp") as run:
        run.call(fun, primals, has_aux)
        transposed = transforms.linearized(run.outputs, run.variables, run.scope)

    def pull_back(cotangent: Any) -> Any:
        given = directions(cotangent, run.results, run.outputs, "cotangent")
        return run.arguments.unflatten(
            run.tensors([*map(beside, transposed(given), run.variables)])
        )

    pair = run.results.unflatten(run.tensors(run.outputs)), pull_back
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
    transposed = transforms.linearized(run.outputs, run.variables, run.scope)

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
        positions = chosen_arguments(argnums, len(args))

        def partial(*chosen: Any) -> Any:
            fresh = dict(zip(positions, chosen, strict=True))
            return fun(*(fresh.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        with _Run("jacobian") as run:
            run.call(partial, [args[i] for i in positions], has_aux)
            _require_basis(run.variables if blocks_of is _by_columns else run.outputs, holomorphic)
            blocks = blocks_of(run)
        rows: list[Any] = []
        for y, row in zip(run.outputs, blocks, strict=True):
            shaped = map(reshape, row, (y.shape + x.shape for x in run.variables))
            rows.append(run.arguments.unflatten(run.tensors([*map(beside, shaped, run.variables)])))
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
