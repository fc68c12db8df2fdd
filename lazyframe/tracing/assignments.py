"""What traced code assigns and may never read, so that no read would lead there."""

from __future__ import annotations

import types
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from lazyframe.tracing.places import Place
from lazyframe.tracing.sources import ATTRIBUTE, MISSING, Access


class Assignments:
    """What each attribute, variable and item that the code assigns held before that code ran."""

    def __init__(self) -> None:
        self.names: set[str] = set()  # of the attributes
        self._before: dict[tuple[Place, Access, Hashable], Any] = {}

    def note(self, holder: Place, access: Access, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._before.setdefault((holder, access, key), _own(holder.value, access, key))

    def places(self) -> Iterator[Place]:
        """Yield a new place, with its first value, for each that was or is there."""
        for (holder, access, key), before in self._before.items():
            if before is not MISSING or _own(holder.value, access, key) is not MISSING:
                yield Place(holder.source.step(access, key), before, holder)


def _own(holder: Any, access: Access, key: Any) -> Any:
    """Return what an object itself holds, without running a property."""
    if access is not ATTRIBUTE:
        return access.find(holder, key)
    if isinstance(getattr(type(holder), key, None), types.MemberDescriptorType):
        return getattr(holder, key, MISSING)
    return getattr(holder, "__dict__", {}).get(key, MISSING)
