"""`compile`: a function that keeps an executable for each signature it is called with.

A `trace` runs the function once, on `stand_ins` for what may change. Meanwhile a `watch` follows
the code's `reads` to the `places` of Python's state that it depends on. An `entry` is then a
`script`: `guards` on those places, the executable's call, and the building of its `results`.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextvars import copy_context
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

from lazyframe import runtime
from lazyframe.backends import Executable, compile_on, find_backend
from lazyframe.devices import CPU, as_device
from lazyframe.dtypes import Array
from lazyframe.errors import DeviceError, TraceError
from lazyframe.graph import Graph
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tracing.capture import as_function
from lazyframe.tracing.compile.entry import Build, Entry, Plain
from lazyframe.tracing.compile.places import ARGS, KWARGS, Source
from lazyframe.tracing.compile.script import MISS, Script
from lazyframe.tracing.compile.stand_ins import StandIns
from lazyframe.tracing.compile.trace import Trace
from lazyframe.transforms.operations import with_kernels

MOST_ENTRIES = 256
MOST_ENTRIES_TO_COMPARE = 8


class CacheInfo(NamedTuple):
    """How many calls found an executable, how many traced, and how many entries are kept."""

    hits: int
    misses: int
    currsize: int


class _Explained(Exception):
    """Ends a call that was made only to be explained, before it has changed anything."""


class _Uncompiled(Exception):
    """Ends the trace of a function that writes tensors into a NumPy array of its own."""


class Cache:
    """The entries of one function, from the last used to the least."""

    def __init__(self, fn: Callable[..., Any], device: str | None, backend: str | None) -> None:
        self.fn = fn
        self.device = device  # None leaves it to each call's tensors
        self.backend = backend
        self.hits = self.misses = 0
        self._changing: set[Source] = set()
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may copy a held one
        self.clear()
        _caches.add(self)

    def clear(self) -> None:
        self.latest: Callable[..., Any] = lambda args, kwargs: MISS
        self._entries: list[Entry] = []  # replaced and never changed, since threads search it

    def info(self) -> CacheInfo:
        """Return the counts of calls that hit and that missed. A miss is a tracing."""
        return CacheInfo(self.hits, self.misses, len(self._entries))

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        entries = self._entries
        if (result := self._search(entries, args, kwargs)) is not MISS:
            return result
        if (stand_ins := StandIns(args, kwargs)).share_gpu_arrays():
            try:
                return self.call(stand_ins.call[ARGS], stand_ins.call[KWARGS])
            finally:
                stand_ins.copy_back()
                runtime.wait()  # their owner may go on to use them on a stream of its own
        with self._lock():
            # Another thread may have traced meanwhile, with stand-ins that failed these guards.
            newer = self._entries if self._entries is not entries else []
            if (result := self._search(newer, args, kwargs)) is not MISS:
                return result
            self.misses += 1
            self._learn({ARGS: args, KWARGS: kwargs})
            # A method would tie the cache in a cycle.
            run = plain = functools.partial(_plain, self.fn)
            # In a context of its own, the trace's frame ends even if Ctrl-C strikes as it is left.
            with contextlib.suppress(_Uncompiled):
                entry, known = copy_context().run(self._trace, args, kwargs, self._build, plain)
                if not entry.is_spent:
                    self._put_first(entry)
                run = functools.partial(entry.run, known=known)
            if run is plain:
                self.latest = plain
        return run(args, kwargs)

    def explain(self, *args: Any, **kwargs: Any) -> str:
        """Return a text of a call's kernels, what each fused, its time and the memory plan.

        No tensor is changed, unless the function makes its state in this call.
        """
        from lazyframe.backends.cpu.explanation import explain  # which loads the compiler

        if current.get() is not PLAIN:
            raise TraceError("explain runs the function", remedy="Call it outside the transform.")
        if self.backend:
            raise NotImplementedError(f"explain does not know the back end {self.backend!r}")
        texts = []

        def build(graph: Graph, device: str) -> Executable:
            def run(*arrays: Array) -> Sequence[Array]:
                if device is CPU:
                    texts.append(explain(with_kernels(graph, device), arrays))
                else:
                    from lazyframe.backends.cuda import backend

                    texts.append(backend.explain(graph))
                if entry.is_spent:
                    return self._build(graph, device)(*arrays)
                raise _Explained

            return run

        def plain(*_: Any) -> None:
            texts.append("not compiled: the call writes to memory that it reaches in two ways")

        with self._lock():
            entry, known = copy_context().run(self._trace, args, kwargs, build, plain)
        with contextlib.suppress(_Explained):
            entry.run(args, kwargs, known)
        return texts[0]

    def _lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _build(self, graph: Graph, device: str) -> Executable:
        if self.backend is None:
            return compile_on(device, graph)
        return find_backend(self.backend).compile(with_kernels(graph, self.backend))

    def _search(self, entries: list[Entry], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for entry in entries:
            if (result := entry.run(args, kwargs)) is not MISS:
                self.hits += 1
                self._put_first(entry)
                return result
        return MISS

    def _put_first(self, entry: Entry) -> None:
        self.latest = entry.run
        self._entries = [entry, *(x for x in self._entries[: MOST_ENTRIES - 1] if x is not entry)]

    def _learn(self, call: dict[Source, Any]) -> None:
        """Note what has changed since the last traces, so that the next does not depend on it."""
        for entry in self._entries[:MOST_ENTRIES_TO_COMPARE]:
            self._changing |= entry.changes(call)
            if entry.has_stale_copy(call):
                self._entries = [x for x in self._entries if x is not entry]

    def _trace(
        self, args: Any, kwargs: Any, build: Build, plain: Plain, is_exact: bool = False
    ) -> tuple[Entry, list[Any]]:
        trace = Trace(args, kwargs, None if is_exact else self._changing, self.device)
        script = Script()
        with contextlib.closing(trace):
            try:
                trace.run(self.fn, is_call=build == self._build)
            except Exception:
                if trace.needs_values and build == self._build:
                    raise _Uncompiled from None
                if not trace.has_variables:
                    raise
            else:
                return Entry(trace, script, build, plain), list(script.known.values())
        return self._trace(args, kwargs, build, plain, is_exact=True)


def _plain(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    stand_ins = StandIns(args, kwargs)
    stand_ins.share_arrays()
    result = fn(*stand_ins.call[ARGS], **stand_ins.call[KWARGS])
    stand_ins.copy_back()
    return result


class Compiled:
    """What `compile` returns. It binds as a method, and pickles as the function that it wraps."""

    __slots__ = ("__cache", "__dict__", "__options", "__weakref__")
    __wrapped__: Callable[..., Any]

    def __init__(self, fn: Callable[..., Any], device: str | None, backend: str | None) -> None:
        # `as_device` gives the one object for a name that has been pickled.
        self.__cache = Cache(fn, device and as_device(device), backend)
        self.__options = device, backend
        functools.update_wrapper(self, fn, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        cache = self.__cache
        if _frame() is not PLAIN:
            return cache.fn(*args, **kwargs)
        result = cache.latest(args, kwargs)
        if result is MISS:
            return cache.call(args, kwargs)
        cache.hits += 1
        return result

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def cache_info(self) -> CacheInfo:
        """Return the counts of calls that hit and that missed. A miss is a tracing."""
        return self.__cache.info()

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Return a text of a call's kernels, what each fused, its time and the memory plan."""
        return self.__cache.explain(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<compiled {self.__wrapped__!r}>"

    def __deepcopy__(self, memo: object) -> Compiled:
        return self  # as for any function

    def __reduce__(self) -> Any:
        # `pickle` looks a function up by its name, which a decorator has given to this object.
        found: Any = sys.modules.get(self.__module__)
        for name in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        if found is not self:  # only the function travels, to be compiled where it arrives
            return Compiled, (self.__wrapped__, *self.__options)
        if self.__module__ != "__main__" or not isinstance(self.__wrapped__, FunctionType):
            return self.__qualname__
        # Dask's workers have another `__main__`, so `cloudpickle` must meet a function to copy.
        return Compiled, (self._original, *self.__options)

    @functools.cached_property
    def _original(self) -> Any:
        """A copy of the function, whose name leads `pickle` to this attribute."""
        fn: Any = self.__wrapped__
        copy: Any = FunctionType(fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__)
        functools.update_wrapper(copy, fn)
        del copy.__wrapped__
        copy.__kwdefaults__, copy.__qualname__ = fn.__kwdefaults__, f"{fn.__qualname__}._original"
        return copy


_frame = current.get
_caches: weakref.WeakSet[Cache] = weakref.WeakSet()


def forget_executables() -> None:
    """Make all compiled functions trace again, as when a custom operation has a new kernel."""
    for cache in list(_caches):
        cache.clear()


@overload
def compile(
    fn_or_graph: Callable[..., Any] | Graph, *, device: object = None, backend: str | None = None
) -> Compiled: ...
@overload
def compile(
    *, device: object = None, backend: str | None = None
) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(fn_or_graph: Any = None, *, device: object = None, backend: str | None = None) -> Any:
    """Return a function that does what a function or a graph does, in one native call."""
    if fn_or_graph is None:
        return functools.partial(compile, device=device, backend=backend)
    fn = as_function(fn_or_graph) if isinstance(fn_or_graph, Graph) else fn_or_graph
    if not callable(fn):
        raise TypeError(f"compile needs a function or a graph, not a {type(fn).__name__}")
    if backend in (CPU, "cuda"):  # a device's own
        device, backend = device or backend, None
    if backend and as_device(device) is not CPU:
        raise DeviceError(f"the back end {backend!r} runs on the CPU, and not on {device}")
    return Compiled(fn, as_device(device) if device or backend else None, backend)
