"""Sources: the ways from a call's arguments, or from a fixed object, to a value."""

from __future__ import annotations

import collections
import contextvars
import functools
import operator
import types
import weakref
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


_ROOT = Access("{0}", lambda holder, _: holder, setattr)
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
    access: Access
    key: Any
    root: Any = field(default=None, compare=False)

    def step(self, access: Access, key: Hashable) -> Source:
        return Source(self, access, key)

    def home(self, holder: Any) -> Any:
        """Return the class that an attribute at this step is inherited from, or else the holder."""
        if self.access is not ATTRIBUTE or self.own(holder) is not MISSING:
            return holder
        classes = (holder if isinstance(holder, type) else type(holder)).__mro__
        home = next((cls for cls in classes if self.key in vars(cls)), None)
        return home if home and not hasattr(vars(home)[self.key], "__set__") else holder

    def assign(self, holder: Any, value: Any) -> None:
        """Put a value at this step from a holder. `MISSING` takes away the one that is there."""
        if value is not MISSING:
            self.access.set(holder, self.key, value)
        elif self.access in (ITEM, ENTRY):
            del holder[self.key]
        else:
            delattr(holder, self.key)

    def own(self, holder: Any) -> Any:
        """Return what a holder itself has at this step, without a class's help, or `MISSING`."""
        kind = self.access is ATTRIBUTE and type(getattr(type(holder), self.key, None))
        if not kind or kind is types.MemberDescriptorType:
            return self.access.find(holder, self.key)
        return getattr(holder, "__dict__", {}).get(self.key, MISSING)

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
            if (value := step.access.find(value, step.key)) is MISSING:
                break
        return value


ARGS = Source(None, _ROOT, "args")
KWARGS = Source(None, _ROOT, "kwargs")


def fixed(value: Any) -> Source:
    """Return the source that is always one object."""
    return Source(None, _ROOT, id(value), value)


# Objects of the standard library hold state that no code of the user's names.
# Any one of these is as good as another with the same parts.
PARTS = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
}

_REFERENT = Access("{0}()", lambda reference, _: reference(), setattr)
_SETTING = Access(
    "{0}.get({2})",
    lambda variable, _: variable.get(MISSING),
    lambda variable, _, value: variable.set(value),
)
_HELD: dict[tuple[type, ...], tuple[Access, Any]] = {
    (collections.UserDict, collections.UserList): (ATTRIBUTE, "data"),
    (collections.ChainMap,): (ATTRIBUTE, "maps"),
    (type({}.keys()), type({}.values()), type({}.items())): (VIEWED, None),
    (weakref.ref,): (_REFERENT, None),
    (contextvars.ContextVar,): (_SETTING, None),
}


def steps_into(kind: type) -> list[tuple[Access, Any]]:
    """Return the ways to what an object of some class holds."""
    steps: list[tuple[Access, Any]] = [(ATTRIBUTE, name) for name in PARTS.get(kind, ())]
    return steps + [step for classes, step in _HELD.items() if issubclass(kind, classes)]
