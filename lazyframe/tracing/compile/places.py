"""Python's state as a trace sees it.

A source is the way to a value from a call's arguments, or from a fixed object. A place is a source
that traced code may have read, with the value that was there.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import operator
import os
import types
import weakref
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lazyframe.tracing.compile.reads import Use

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


PLAIN_VALUES = (int, float, complex, str, bytes, np.generic, np.dtype, range, slice, frozenset)
_METHODS = (types.MethodType, types.BuiltinMethodType)
SEQUENCES = (list, tuple, deque)
CONTAINERS = (*SEQUENCES, dict, set, types.MappingProxyType, type(os.environ))


def is_plain(value: Any) -> bool:
    """Whether a value has nothing inside that could change."""
    if issubclass(type(value), PLAIN_VALUES):
        return not issubclass(type(value), np.void)  # a record is a view of its array
    return value is None or value is MISSING


def is_same(a: Any, b: Any) -> bool:
    """Whether no code could tell two values apart: `1` is not `1.0`, nor `0.0` `-0.0`."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.generic) and is_plain(a):
        return a.dtype == b.dtype and bool(a.tobytes() == b.tobytes())
    if type(a) in (float, complex, slice):
        return repr(a) == repr(b)
    return (is_plain(a) or type(a) in _METHODS) and bool(a == b)


def access_to(container: Any) -> Access:
    """Return how a container's items are read."""
    return ITEM if isinstance(container, SEQUENCES) or type(container) is dict else ENTRY


def items_of(container: Any) -> dict[Any, Any]:
    """Return a container's items by their keys."""
    if isinstance(container, set):
        return dict.fromkeys(container)
    return dict(container.items() if isinstance(container, Mapping) else enumerate(container))


def has_items(container: Any, items: dict[Any, Any]) -> bool:
    """Whether a container still holds what `items_of` gave."""
    if isinstance(container, SEQUENCES):
        values: Collection[Any] = container
    elif list(container) == list(items):
        values = items_of(container).values()
    else:
        return False
    return len(values) == len(items) and (
        all(map(operator.is_, values, items.values())) or all(map(is_same, values, items.values()))
    )


@dataclass(eq=False)
class Place:
    """A source that traced code may have read, and the value that it had then."""

    source: Source
    value: Any
    parent: Place | None
    same_as: Place | None = None  # an earlier place with the same object
    uses: set[Use] = field(default_factory=set)
    length: int | None = None  # if the code depends on how many items there are
    items: dict[Any, Any] | None = None  # if it depends on them all
    is_bulk: bool = False  # whether those items have no places of their own
    content: Any = None  # a copy of an array
    name: str | None = None  # of a variable or an attribute
    is_unread: bool = False  # whether the code only replaced the value, which then needs no guard

    def now(self) -> Any:
        """Return the value that is there now."""
        if self.parent is None or self.source.access is VIEWED:
            return self.value
        return self.source.access.find(self.parent.value, self.source.key)

    def assign(self, value: Any) -> None:
        assert self.parent
        self.source.assign(self.source.home(self.parent.value), value)

    def is_inherited(self) -> bool:
        assert self.parent
        return self.source.home(self.parent.value) is not self.parent.value

    def is_reshaped(self) -> bool:
        """Whether something was added or taken away, which `assign` cannot undo or repeat."""
        if (self.now() is MISSING) != (self.value is MISSING):
            # A read of a missing item has a place of its own. One of an attribute may have none.
            is_new_item = self.value is MISSING and self.source.access in (ITEM, ENTRY)
            return not (self.is_unread and is_new_item)
        if self.items is not None and self.is_bulk:
            return not has_items(self.value, self.items)
        if self.items is not None and isinstance(self.value, Mapping):
            return list(self.value) != list(self.items)
        return self.length is not None and len(self.value) != self.length
