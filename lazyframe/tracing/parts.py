"""Taking apart what a trace returned, so that each call can build its like.

This goes further than `tree`: a module comes apart into all of its attributes, buffers included.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from lazyframe import tree
from lazyframe.errors import TraceError

MOST_DEPTH = 200


def split(value: Any) -> tuple[Sequence[Any], Callable[[list[Any]], Any] | None]:
    """Return a value's children, and what joins others into its like. A leaf has neither."""
    if type(value) in (list, tuple):
        return value, type(value)
    if tree.is_node_class(type(value)) and hasattr(value, "__dict__"):
        return list(vars(value).values()), functools.partial(_join, type(value), list(vars(value)))
    if not isinstance(value, tuple | dict | deque) and not tree.is_node_class(type(value)):
        return (), None
    children, structure = tree.flatten(value, lambda x: x is not value)
    return ((), None) if structure.is_leaf() else (children, structure.unflatten)


def contents(values: Sequence[Any], stop: Callable[[Any], bool] = lambda _: False) -> list[Any]:
    """Return the values and all that is in them, but nothing from inside one that meets `stop`."""
    found: list[Any] = []
    for _ in range(MOST_DEPTH):
        found += values
        values = [child for x in values if not stop(x) for child in split(x)[0]]
        if not values:
            return found
    raise TraceError("a result contains itself", remedy="Return its tensors in a list or a dict.")


def _join(cls: type, names: list[str], children: list[Any]) -> Any:
    value: Any = object.__new__(cls)
    vars(value).update(zip(names, children, strict=True))
    return value
