"""Sources: the ways from a call's arguments, or from a fixed object, to a value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MISSING = object()  # the value of an attribute or a key that is not there


class Access(NamedTuple):
    """One step: its expression in a `Script`, and how to take it and to assign to it."""

    template: str
    get: Callable[[Any, Any], Any]
    set: Callable[[Any, Any, Any], None]

    def find(self, holder: Any, key: Any) -> Any:
        """Return the value, or `MISSING`."""
        try:
            return self.get(holder, key)
        except (AttributeError, LookupError, TypeError, ValueError):
            return MISSING


def _set_attribute(holder: Any, name: str, value: Any) -> None:
    """Assign without asking the object, which may be frozen or may have hooks."""
    if isinstance(holder, type):
        type.__setattr__(holder, name, value)
    elif hasattr(getattr(type(holder), name, None), "__set__"):
        object.__setattr__(holder, name, value)
    else:
        vars(holder)[name] = value


ITEM = Access("{0}[{1}]", operator.getitem, operator.setitem)
# For a key that may be absent, which `[]` would add to a `defaultdict`.
ENTRY = Access("{0}.get({1}, {2})", lambda holder, key: holder.get(key, MISSING), operator.setitem)
ATTRIBUTE = Access(
    "getattr({0}, {1}, {2})", lambda holder, name: getattr(holder, name, MISSING), _set_attribute
)
CELL = Access("{0}.cell_contents", getattr, setattr)
# The dict behind a view is always the same one, though it comes in a new proxy each time.
VIEWED = Access("{0}.mapping", lambda view, _: view.mapping, setattr)


@dataclass(frozen=True, slots=True)
class Source:
    """A root, which `key` identifies, or one step from another source."""

    parent: Source | None
    access: Access | None
    key: Hashable
    root: Any = field(default=None, compare=False)

    def step(self, access: Access, key: Hashable) -> Source:
        return Source(self, access, key)

    def path(self) -> list[Source]:
        """Return the sources from the root to this one."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path[::-1]

    def get(self, call: dict[Source, Any]) -> Any:
        """Return the value, given those of `ARGS` and `KWARGS`, or `MISSING`."""
        root, *steps = self.path()
        value = call.get(root, root.root)
        for step in steps:
            assert step.access
            if (value := step.access.find(value, step.key)) is MISSING:
                break
        return value


ARGS = Source(None, None, "args")
KWARGS = Source(None, None, "kwargs")


def fixed(value: Any) -> Source:
    """Return the source that is always one object."""
    return Source(None, None, id(value), value)
