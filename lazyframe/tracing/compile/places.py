"""Places: the values that a trace may have read from Python's state, and comparing them."""

from __future__ import annotations

import operator
import os
import types
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazyframe.tracing.compile.reads import Use
from lazyframe.tracing.compile.sources import ENTRY, ITEM, MISSING, VIEWED, Access, Source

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
