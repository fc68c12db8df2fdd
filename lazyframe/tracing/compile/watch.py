"""Finding the Python state that a trace depends on.

A `Watch` is told of each code object before it first runs. It surveys the arguments, and the
globals and cells which that code reads, for the attributes that any such code names.

A *site* is an operation in the source that a captured NumPy array is handed to. It may be a
tensor's operation in one run and NumPy's in the next, as `w @ z` is in a helper. The array may stay
an input only if no run of its sites was NumPy's.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import sys
import types
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from lazyframe.backends.parts import without_collection
from lazyframe.callers import user_frames
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.inputs import same_content
from lazyframe.tracing.compile.places import (
    ATTRIBUTE,
    ENTRY,
    ITEM,
    MISSING,
    Place,
    Source,
    fixed,
    has_items,
    is_plain,
    is_same,
)
from lazyframe.tracing.compile.reads import WHOLE, Origin, Reads, origin_of, reads_of, site_of
from lazyframe.tracing.compile.survey import Survey

# What another thread reads is not recorded.
_DELEGATORS = ("Thread.start", "ThreadPoolExecutor.submit", "Pool._map_async", "Pool.apply_async")


class Watch(Survey):
    """The code that one trace ran, and the places that it depends on."""

    def __init__(self, fn: Any, *, copies_arrays: bool = True) -> None:
        super().__init__(copies_arrays=copies_arrays)
        self.asks_type = False  # whether the code could tell a number from its stand-in
        self._fn = fn
        self._roots: Mapping[Source, Any] = {}
        self._ran: list[tuple[types.CodeType, dict[str, Any]]] = []
        self._assigned: set[str | None] = {None}
        self._inner_codes: set[int] = set()
        self._runs: Counter[Hashable] = Counter()  # of each site
        self._takes: dict[Hashable, set[int]] = defaultdict(set)  # the runs that took an array
        self._assigns_any = self._calls_next = self._has_delegated = False

    def start(self, roots: Mapping[Source, Any], stand_ins: Mapping[Source, Any]) -> None:
        """Follow all of the roots. Each stand-in gets a place, though no code may be seen there."""
        self._roots = roots
        self._opaque = set(map(id, stand_ins.values()))
        for source, value in roots.items():
            self._want(self._place(source, value, None), [WHOLE])
        self._follow()
        for root, *steps in map(Source.path, stand_ins):
            place = self._place(root, root.root, None)
            for step in steps:
                place = self._child(place, step.access, step.key)

    def again(self) -> list[Place]:
        """Return the places that the same code would find now."""
        watch = Watch(self._fn, copies_arrays=False)
        watch.start(self._roots, {})
        for code, namespace in self._ran:
            watch._enter(code, namespace)
        for place in self.places.values():
            if place.is_unread and place.now() is not MISSING:
                assert place.parent
                holder = watch._place(fixed(place.parent.value), place.parent.value, None)
                watch._visit(holder, place.source.access, place.source.key, [WHOLE])
        watch._follow()
        return list(watch.places.values())

    def changed(self) -> list[Place]:
        """Return the places that the code, and not another thread, has given a new value."""
        assigns_any = self._assigns_any and not self._has_delegated
        named = (x for x in self.places.values() if assigns_any or x.name in self._assigned)
        pairs = ((x, x.now()) for x in named if x.is_unread or x.value is not MISSING)
        return [x for x, now in pairs if now is not MISSING and not is_same(now, x.value)]

    def is_repeatable(self) -> bool:
        """Whether the code used no thread, and changed no iterator, array or list that it read."""
        used = (x for x in self.places.values() if x.uses and (x.name or self._calls_next))
        is_advanced = any(
            issubclass(kind, Iterator) and not issubclass(kind, io.IOBase)
            for kind in {type(place.value) for place in used}
        )
        copied = (x for x in self.places.values() if x.content is not None)
        is_kept = all(same_content(np.asanyarray(x.value), x.content) for x in copied)
        grown = (x for x in self.places.values() if id(x.value) in self._growing and x.length)
        is_kept = is_kept and all(has_items(x.value, self._growing[id(x.value)]) for x in grown)
        return is_kept and not (is_advanced or self._has_delegated)

    def note_take(self) -> Hashable:
        """Return the user's site that is running, whose operation has taken an array."""
        site = next(map(site_of, user_frames()), None)
        self._takes[site].add(self._runs[site])
        return site

    def always_took(self, site: Hashable) -> bool:
        """Whether each run of a site was counted, and took an array."""
        return self._takes[site] == set(range(1, self._runs[site] + 1))

    @contextlib.contextmanager
    def running(self, start: types.FrameType) -> Iterator[None]:
        """Watch the code that a frame calls. A debugger or a coverage tool keeps working."""
        other = sys.gettrace()
        try:
            with without_collection():  # its callbacks and finalisers would pass for traced code
                sys._getframe().f_trace_opcodes = True  # or Python 3.12 would report none
                sys.settrace(functools.partial(self._on_call, start, other))
                try:
                    yield
                finally:
                    sys.settrace(other)
        finally:
            self._add_unread()

    def _on_call(
        self, start: types.FrameType, other: Any, frame: types.FrameType, event: str, arg: Any
    ) -> Any:
        codes, on_line = self._codes, None
        if id(frame.f_code) not in codes and not _is_importing(frame, start):
            self._enter(frame.f_code, frame.f_globals)
        if other is not None:
            own, on_line = sys.gettrace(), other(frame, event, arg)
            sys.settrace(own)
        reads = codes.get(id(frame.f_code), (None, None))[1] if self._array_sites else None
        if not reads or self._array_sites.isdisjoint(reads.sites.values()):
            return on_line
        frame.f_trace, frame.f_trace_opcodes = self._counter(reads.sites, on_line), True
        return frame.f_trace

    def _counter(self, sites: Mapping[int, Hashable], other: Any) -> Any:
        """Return a frame's trace function, given its sites by their offsets and another tool's."""

        def on_step(frame: types.FrameType, event: str, arg: Any) -> Any:
            nonlocal other
            if event != "opcode":
                other = other and (other(frame, event, arg) or other)
            elif frame.f_lasti in sites:
                self._runs[sites[frame.f_lasti]] += 1
            return frame.f_trace

        return on_step

    def _add_unread(self) -> None:
        """Give places to what was assigned and not read."""
        for source, place in self._stored.items():
            assert place.parent
            is_there = place.value is not MISSING or source.own(place.parent.value) is not MISSING
            if is_there and source not in self.places:
                place.is_unread = not is_same(place.now(), place.value)
                # One that looks unchanged may have been given the value that it had.
                if place.is_unread or is_plain(place.value) or id(place.value) in self._first:
                    self.places[source] = place

    def _enter(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        is_generated = code.co_filename == "<string>"  # as the methods of a dataclass are
        file = namespace.get("__file__") if is_generated else None
        origin = origin_of(file or code.co_filename)
        if origin is Origin.TRUSTED:
            self._codes[id(code)] = code, None
            self._has_delegated |= code.co_qualname in _DELEGATORS
            self.generators.note_code(code)
            return
        if origin is Origin.PACKAGE and _package(namespace.get("__name__")) == _package(
            getattr(self._fn, "__module__", None)
        ):
            origin = Origin.USER
        self._ran.append((code, namespace))
        reads = reads_of(code, code.co_filename)
        self._codes[id(code)] = code, reads
        if origin is not Origin.CLIENT:
            self._read_globals(reads, namespace, origin)
        for function in self._functions[id(code)]:
            self._read_closure(function, reads)
        # Its own name finds it if it is a property or a special method.
        names = {code.co_name: {WHOLE}} if code.co_argcount else {}
        names |= reads.attributes
        for name, uses in names.items():
            self.names[name] |= uses
        if origin is Origin.USER:
            if "random" in reads.attributes:
                self.generators.note_numpy()
            self.asks_type |= reads.asks_type
            self._assigns_any |= reads.assigns_any
            self._probes |= reads.probes
            self._is_reflective |= reads.is_reflective
            self.generators.note_names({*reads.globals, *reads.attributes})
            self._calls_next |= "next" in reads.globals
        for holder in self._holders:
            self._read_attributes(holder, names)
        self._follow()
        self._assigned |= reads.assigned
        attributes = () if origin is Origin.PACKAGE else reads.stored_attributes
        self._stored_attributes.update(attributes)
        for holder in self._holders if reads.assigned else ():
            self._note_before(holder, reads.assigned)
            self._note_stores(holder, ATTRIBUTE, attributes)
        self._inner_codes.update(map(id, reads.codes[1:]))
        is_lost = not (self._functions[id(code)] or id(code) in self._inner_codes or is_generated)
        cells = {*reads.cells, *reads.stored_cells}
        if is_lost and origin is Origin.USER and not cells.isdisjoint(code.co_freevars):
            # No path leads to this closure, which a cache may hold. Searching the heap is slow.
            for fn in gc.get_referrers(code):
                if type(fn) is types.FunctionType:
                    self._start_at(fn)
            self._follow()

    def _read_globals(self, reads: Reads, namespace: dict[str, Any], origin: Origin) -> None:
        for name, uses in reads.globals.items():
            value = namespace.get(name, MISSING)
            is_setting = isinstance(value, int | float | str | Tensor | np.ndarray)
            if is_setting or origin is Origin.USER:
                holder = self._place(fixed(namespace), namespace, None)
                access = ENTRY if value is MISSING else ITEM  # a global may come to hide a built-in
                self._visit(holder, access, name, uses, name)
        if origin is Origin.USER:
            if reads.stored_globals:
                holder = self._place(fixed(namespace), namespace, None)
                self._note_stores(holder, ITEM, reads.stored_globals)
            for module in filter(None, map(sys.modules.get, reads.imports)):
                self._start_at(module)


def _is_importing(frame: types.FrameType | None, start: types.FrameType) -> bool:
    """Whether a frame is part of an import that began after `start`."""
    while frame and frame is not start:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _package(module: object) -> str:
    return str(module).partition(".")[0]
