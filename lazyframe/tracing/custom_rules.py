"""`custom_jvp` and `custom_vjp`: functions with derivatives of the user's own."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence, Set
from typing import Any

from lazyframe import tree
from lazyframe.dtypes import INEXACT
from lazyframe.errors import TraceError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.primitives.base import Tangents
from lazyframe.primitives.elementwise import multiply, where
from lazyframe.primitives.sources import StopGradient, literal
from lazyframe.primitives.views import zeros
from lazyframe.tensor.frames import Frame
from lazyframe.tensor.operands import as_node, is_known
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.capture import Pattern
from lazyframe.tracing.frames import PRINTED, Differentiation, Transform, all_of
from lazyframe.tracing.gradients import chosen_arguments, direction, is_pair
from lazyframe.tracing.vmap import spread
from lazyframe.transforms.custom import adjoint, custom, refusal
from lazyframe.transforms.jvp import dense_jvp, linear_scopes


class _Noting(Transform):
    """A frame that notes its effects, and what each outer tensor held when it was first read."""

    def __init__(self, name: str) -> None:
        super().__init__(name, is_abstract=False)
        self.bases: list[Tensor] = []
        self.contents: dict[int, Node] = {}
        self.effects: set[int | str] = set()  # the ids of written tensors, and printed templates

    def read_outer(self, base: Tensor) -> Node:
        node = super().read_outer(base)
        if id(base) not in self.contents and base is not PRINTED:
            self.bases.append(base)
            self.contents[id(base)] = node
        return node

    def write_outer(self, base: Tensor, node: Node) -> None:
        if base is not PRINTED:
            self.effects.add(id(base))
        super().write_outer(base, node)

    def prints(self, template: str) -> bool:
        self.effects.add(template)
        return super().prints(template)


class _Rule(Transform):
    """The frame of a rule, in which the tensors that its function read are as they were then.

    A rule that stands in for its function leaves out the effects that the function has `had`. One
    that is at work on the body of a loop or the like `is_apart`: no frame knows when it runs.
    """

    def __init__(
        self, bases: Sequence[Tensor], nodes: Sequence[Node], had: Set[int | str] | None = None
    ) -> None:
        """`nodes` are the contents of `bases`, and then all else that the rule is given."""
        super().__init__("a custom rule", is_abstract=False)
        traced = {scope for node in nodes for scope in node.scopes if scope.is_abstract}
        self.is_tracing |= bool(traced)
        self.strange = traced - {frame.scope for frame in self.around()}
        self.is_apart = bool(self.strange.difference(linear_scopes(nodes)))
        self.is_muted |= had is not None or bool(self.strange)
        self.had = had or set()
        self.passed: Node | None = None  # the checks that no frame could take
        nodes = list(map(self.plain, nodes))
        self.contents = {id(base): (base, node) for base, node in zip(bases, nodes, strict=False)}
        self.given = nodes[len(bases) :]

    def plain(self, node: Node) -> Node:
        """Return a node without its tie to the derivative that is being taken."""
        parent = self.parent
        is_asking = isinstance(parent, Differentiation) and parent.is_finished
        return parent.detached(node) if is_asking else node  # type: ignore[attr-defined]

    def read_outer(self, base: Tensor) -> Node:
        return self.contents[id(base)][1] if id(base) in self.contents else self.parent.read(base)

    def write_outer(self, base: Tensor, node: Node) -> None:
        if self._can_show(node) and id(base) not in self.had:
            super().write_outer(base, node)
        if base is not PRINTED:
            self.contents[id(base)] = base, node

    def prints(self, template: str) -> bool:
        return not self.is_apart and template not in self.had and super().prints(template)

    def check(self, ok: Node, error: BaseException) -> None:
        if self._can_show(ok):
            super().check(ok, error)
        elif is_known(ok):
            Frame.check(self, ok, error)
        elif not linear_scopes([ok]):
            self.passed = all_of(self.passed, ok)

    def checked(self, results: Sequence[Node]) -> list[Node]:
        """Return derivatives that are NaN if a check has failed which cannot raise."""
        if not (ok := self.passed):
            return list(results)
        return [
            multiply(x, where(ok, literal(1, x.dtype), literal(math.nan, x.dtype)))
            if x.dtype in INEXACT
            else x
            for x in results
        ]

    def _can_show(self, node: Node) -> bool:
        return not self.is_apart and self.strange.isdisjoint(node.scopes)


class _Call:
    """What a rule has to know of the call that it is for."""

    def __init__(self, args: Sequence[Any], nondiff_argnums: Sequence[int]) -> None:
        static = sorted(chosen_arguments(nondiff_argnums, len(args)))
        self.static = {at: args[at] for at in static}
        self.arguments = Pattern(tuple(x for at, x in enumerate(args) if at not in static))
        self.bases: list[Tensor] = []
        self.effects: set[int | str] = set()
        self.types: list[ArrayType] = []
        self.results = tree.structure(None)
        self.was_reversed = False

    def all_arguments(self, nodes: Sequence[Node]) -> list[Any]:
        args = list(self.arguments.holding(nodes))
        for at, value in self.static.items():
            args.insert(at, value)
        return args

    def outputs(self, values: Any, name: str) -> list[Node]:
        """Return the nodes of a tree that must be like the function's result."""
        leaves, structure = tree.flatten(values)
        if structure != self.results:
            raise TypeError(
                f"the rule's {name} is a {structure}, and the function's {self.results}"
            )
        pairs = zip(leaves, self.types, strict=True)
        return [direction(x, t, name) if t.dtype in INEXACT else zeros(*t) for x, t in pairs]


class _Custom:
    """A function whose derivative in its arguments comes from `_tangents`."""

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self.fun = fun
        self.nondiff_argnums = tuple(nondiff_argnums)
        self.rules: tuple[Callable[..., Any], ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = type(self).__name__
        if kwargs:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"a {name} function takes no keyword-only arguments")
            args = bound.args
        with _Noting(name) as frame:
            for leaf in tree.leaves([args[at] for at in self.nondiff_argnums]):
                if isinstance(leaf, Tensor):
                    read(leaf)
        call = _Call(args, self.nondiff_argnums)
        nodes, call.arguments.nodes = call.arguments.nodes, []
        with frame:
            result = self.fun(*call.all_arguments([StopGradient()(x) for x in nodes]))
            leaves, call.results = tree.flatten(result)
            results = list(map(as_node, leaves))
        call.bases, call.effects, call.types = frame.bases, frame.effects, [x.type for x in results]

        def rule(primals: Nodes, tangents: Tangents) -> Sequence[Node]:
            if not any(tangents[len(call.bases) :]):
                return [zeros(*type) for type in call.types]
            if not self.rules:
                raise TraceError(f"this {name} function has no rule", remedy=f"Use def{name[-3:]}.")
            return self._tangents(call, primals, tangents[len(call.bases) :])

        if any(x.scopes for x in nodes):
            smooth = custom(name, [*frame.contents.values(), *nodes], results, rule)
            results = [y if x.dtype in INEXACT else x for x, y in zip(results, smooth, strict=True)]
        return call.results.unflatten(map(wrap, results))

    def _tangents(self, call: _Call, primals: Nodes, tangents: Tangents) -> Sequence[Node]:
        """`primals` are the contents of `call.bases`, and then those that `tangents` are for."""
        raise NotImplementedError


class custom_jvp(_Custom):
    """A function with a forward-mode rule, from which reverse mode follows."""

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """Set the rule: `jvp(*nondiff, primals, tangents)` gives the result and its tangent."""
        self.rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Set a rule for each argument: `jvp(tangent, result, *primals)`, or None for zero."""

        def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            result = self(*primals)
            parts = [f(t, result, *primals) for f, t in zip(jvps, tangents, strict=True) if f]
            total = tree.map(lambda y, *ts: sum(ts, wrap(zeros(*read(y).type))), result, *parts)
            return result, total

        self.defjvp(jvp)

    def _tangents(self, call: _Call, primals: Nodes, tangents: Tangents) -> Sequence[Node]:
        with _Rule(call.bases, [*primals, *filter(None, tangents)], call.effects) as frame:
            args = call.arguments.holding(frame.given[: len(tangents)])
            moving = iter(tangents)
            given = (
                next(moving) if isinstance(x, ArrayType) else None for x in call.arguments.leaves
            )
            dots = call.arguments.structure.unflatten(
                wrap(frame.plain(t) if t else zeros(*as_node(x).type))
                for x, t in zip(tree.leaves(args), given, strict=True)
            )
            _, found = _pair(self.rules[0](*call.static.values(), args, dots), "tangent")
            return frame.checked(call.outputs(found, "tangent"))


class custom_vjp(_Custom):
    """A function with a reverse-mode rule. Forward mode cannot go through it."""

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Set the rules: `fwd(*args)` gives the result and residuals, and
        `bwd(*nondiff, residuals, cotangent)` a tuple of the arguments' cotangents."""
        self.rules = fwd, bwd

    def _tangents(self, call: _Call, primals: Nodes, tangents: Tangents) -> Sequence[Node]:
        (fwd, bwd), count = self.rules, len(call.bases)
        if not linear_scopes(tangents):
            if not call.was_reversed:
                raise refusal()
            # Forward over reverse mode, as in a Hessian, sees `fwd` in the function's place.
            with _Rule(call.bases, [*primals, *filter(None, tangents)], call.effects) as frame:
                frame.is_apart = True  # it has had its own effects too
                return self._tangents_of_fwd(call, frame.given[: len(tangents)], tangents)
        call.was_reversed = True
        with _Rule(call.bases, primals, call.effects) as frame:
            result = fwd(*call.all_arguments(frame.given))
            value, kept = _pair(result, "residuals")
            call.outputs(value, "result")
            residuals = Pattern(kept)
        types = [t.type if t else None for t in tangents]
        moving = frame.checked(list(filter(None, tangents)))

        def pull(kept: Nodes, cotangents: Nodes) -> list[Node]:
            with _Rule(call.bases, kept + cotangents) as frame:
                found = bwd(
                    *call.static.values(),
                    residuals.holding(frame.given),
                    call.results.unflatten(map(wrap, frame.given[len(kept) - count :])),
                )
                if not isinstance(found, tuple | list):
                    raise TypeError("bwd must return a tuple, with a cotangent for each argument")
                pattern = call.arguments
                leaves = spread(tuple(found), pattern.filled(str), "the result of bwd")
                pairs = zip(leaves, pattern.leaves, strict=True)
                parts = (x for x, leaf in pairs if isinstance(leaf, ArrayType))
                nodes = [
                    zeros(*type) if x is None else direction(x, type, "cotangent")
                    for x, type in zip(parts, types, strict=True)
                    if type
                ]
                return frame.checked(nodes)

        return adjoint([*primals[:count], *residuals.nodes], moving, call.types, pull)

    def _tangents_of_fwd(self, call: _Call, args: Sequence[Node], tangents: Tangents) -> list[Node]:
        with Differentiation("jvp") as frame:
            pairs = zip(args, tangents, strict=True)
            fresh = [frame.variable(x) if t else x for x, t in pairs]
            outputs = call.outputs(self.rules[0](*call.all_arguments(fresh))[0], "result")
            return dense_jvp(outputs, dict(zip(fresh, tangents, strict=True)), frame.scope)


def _pair(result: Any, second: str) -> tuple[Any, Any]:
    if not is_pair(result):
        raise TypeError(f"the rule must return a pair: the function's result, and its {second}")
    return result[0], result[1]
