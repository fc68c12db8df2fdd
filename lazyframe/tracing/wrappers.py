"""Objects of the standard library that hold state, which no code of the user's names."""

from __future__ import annotations

import collections
import contextvars
import functools
import types
import weakref
from typing import Any

from lazyframe.tracing.sources import ATTRIBUTE, MISSING, VIEWED, Access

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
