"""Recording a function of the namespace by repeating the nodes that it recorded before.

Promotion, axes and checks of shapes depend only on the operands' types and on the settings, so a
loop need not work them out at each turn.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from lazyframe.graph import Node, Nodes, Scope, parameter, topological
from lazyframe.graph.node import NO_SCOPES
from lazyframe.primitives.elementwise import Elementwise
from lazyframe.primitives.sources import Literal
from lazyframe.shapes import Layout
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.storage import located, read, view_of, wrap
from lazyframe.tensor.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")

CALLS_TO_LEARN = 8  # after which they have cost about as much as learning does
MOST_OPERANDS = 32
_SETTINGS = frozenset({bool, int, float, str, type, type(None), Elementwise})
_fields = operator.attrgetter("op", "shape", "size", "dtype", "device")


def memoised(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function that uses nothing but its arguments quicker to record in plain code."""

    @functools.wraps(function)
    def record(*args: P.args, **options: P.kwargs) -> Any:
        key: list[Any] = [function, *options]
        operands: list[Node] = []
        given = (*args, *options.values()) if options else args
        if current.get() is PLAIN and _describe(given, key, operands):
            recipe = _recipe(*key)
            if recipe.steps:
                return recipe.follow(operands)
            recipe.calls += 1
            if recipe.calls == CALLS_TO_LEARN:
                with contextlib.suppress(Exception):  # such as needing a value
                    recipe.learn(function, args, options)
        operands.clear()  # or a write to `out` would have to copy what they keep
        return function(*args, **options)

    return record


def _describe(items: Iterable[Any], key: list[Any], operands: list[Node]) -> bool:
    """Add the arguments to a key and their nodes to a list, and return whether that can be done."""
    for x in items:
        kind = type(x)
        if kind is Tensor:
            operands.append(node := x._node or read(x))
            if node.scopes:
                return False
            key += node.shape, node.dtype, node.device
        elif kind in _SETTINGS or isinstance(x, np.dtype):
            key += kind, x if x or kind is not float else repr(x)  # the two zeros are equal
        elif (kind is tuple or kind is list) and len(x) <= MOST_OPERANDS:
            key += kind, len(x)
            if not _describe(x, key, operands):
                return False
        else:
            return False
    return True


class _Recipe:
    """The steps from the literals and the operands of one kind of call to its result."""

    def __init__(self) -> None:
        self.calls = 0
        self.literals: Nodes = ()
        self.steps: list[tuple[Any, ...]] = []
        self.layout: Layout | None = None  # of a result that is a view of the last step

    def learn(self, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> None:
        """Call a function without values, and keep its steps if all it did was make a tensor."""
        scope, given = Scope(function.__name__, is_abstract=True), dict[Node, Tensor]()

        def stand_in(x: Any) -> Any:
            if type(x) is not Tensor:
                return type(x)(map(stand_in, x)) if type(x) in (tuple, list) else x
            variable = parameter(x.shape, x.dtype, scope, read(x).device)
            return given.setdefault(variable, wrap(variable))

        result = function(*stand_in(args), **{name: stand_in(x) for name, x in options.items()})
        nodes = [x for x in topological([read(located(result).base)]) if x not in given]
        literals = tuple(x for x in nodes if type(x.op) is Literal)
        steps = [x for x in nodes if type(x.op) is not Literal]
        is_written = any(tensor._node is not variable for variable, tensor in given.items())
        if is_written or any(x.value is not None for x in steps):
            return
        number = {node: i for i, node in enumerate([*literals, *given, *steps])}
        self.literals, self.layout = literals, result._view and result._view.layout
        self.steps = [(_picker([number[y] for y in x.inputs]), _fields(x)) for x in steps]

    def follow(self, operands: list[Node]) -> Tensor:
        nodes = (*self.literals, *operands)
        for inputs_from, fields in self.steps:
            x = object.__new__(Node)  # the constructor would take twice as long
            x.op, x.shape, x.size, x.dtype, x.device = fields
            x.inputs, x.scopes, x.value, x.age = inputs_from(nodes), NO_SCOPES, None, 0
            nodes += (x,)
        return view_of(wrap(nodes[-1]), self.layout) if self.layout else wrap(nodes[-1])


@functools.lru_cache(maxsize=2048)
def _recipe(*key: Hashable) -> _Recipe:
    return _Recipe()


def _picker(numbers: list[int]) -> Callable[[Nodes], Nodes]:
    """Return what takes some items of a tuple, as a tuple however few they are."""
    if len(numbers) > 1:
        return operator.itemgetter(*numbers)
    return operator.itemgetter(slice(numbers[0], numbers[0] + 1) if numbers else slice(0))
