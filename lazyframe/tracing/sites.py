"""Sites: the operations in the source that captured NumPy arrays are handed to.

One site may be a tensor's operation in one run and NumPy's in the next, as `w @ z` is in a helper.
An array may stay an input only if no run of its sites was NumPy's.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from types import FrameType
from typing import Any

from lazyframe.callers import LIBRARY_FOLDERS
from lazyframe.tracing.reads import site_at


class Sites:
    """How often each site has run, and in which of those runs the trace took an array."""

    def __init__(self) -> None:
        self.wanted: set[Hashable] = set()
        self._runs: Counter[Hashable] = Counter()
        self._takes: dict[Hashable, set[int]] = defaultdict(set)

    def tracer(self, frame: FrameType, sites: Mapping[int, Hashable], other: Any) -> Any:
        """Return a frame's trace function, given its sites by their offsets and another tool's."""
        if self.wanted.isdisjoint(sites.values()):
            return other

        def on_step(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal other
            if event != "opcode":
                other = other and (other(frame, event, arg) or other)
            elif frame.f_lasti in sites:
                self._runs[sites[frame.f_lasti]] += 1
            return frame.f_trace

        frame.f_trace, frame.f_trace_opcodes = on_step, True
        return on_step

    def note_take(self) -> Hashable:
        """Return the user's site that is running, whose operation has taken an array."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
            frame = frame.f_back
        site = frame and site_at(frame.f_code, frame.f_lasti)
        self._takes[site].add(self._runs[site])
        return site

    def always_took(self, site: Hashable) -> bool:
        """Whether each run of a site was counted, and took an array."""
        return self._takes[site] == set(range(1, self._runs[site] + 1))
