"""Attributes that traced code assigns and may never read, which no read would lead to."""

from __future__ import annotations

import types
from collections.abc import Iterable, Iterator
from typing import Any

from lazyframe.tracing.places import Place
from lazyframe.tracing.sources import ATTRIBUTE, MISSING


class Assignments:
    """What each object held, under each name that the code assigns, before that code ran."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._before: dict[tuple[Place, str], Any] = {}

    def note(self, holder: Place, names: Iterable[str]) -> None:
        for name in names:
            self._before.setdefault((holder, name), _own(holder.value, name))

    def places(self) -> Iterator[Place]:
        """Yield a new place, with its first value, for each attribute that was or is there."""
        for (holder, name), before in self._before.items():
            if before is not MISSING or _own(holder.value, name) is not MISSING:
                yield Place(holder.source.step(ATTRIBUTE, name), before, holder, name=name)


def _own(holder: Any, name: str) -> Any:
    """Return what an object itself holds under a name, without running a property."""
    if isinstance(getattr(type(holder), name, None), types.MemberDescriptorType):
        return getattr(holder, name, MISSING)
    return getattr(holder, "__dict__", {}).get(name, MISSING)
