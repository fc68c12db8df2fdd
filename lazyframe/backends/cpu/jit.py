"""LLVM IR to object code, and object code to addresses. Only this module touches llvmlite."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from lazyframe.backends.cpu.targets import Target

# A child that was forked in the middle of a call into LLVM could never make another.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Keep out other threads and forks, and put off Ctrl-C, which could strand llvmlite's lock."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        with _lock:
            yield
        return
    heard = []
    try:
        signal.signal(signal.SIGINT, lambda *interrupt: heard.append(interrupt))
        with _lock:
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            handler(*heard[0])


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@functools.cache
def _machine(target: Target) -> Any:
    family = _llvm().Target.from_triple(target.triple)
    # Without this hint, a gather on AVX2 becomes a branch for each lane.
    features = target.features + (",+fast-gather" if target.has("avx2") else "")
    return family.create_target_machine(target.cpu, features, opt=1, reloc="pic", codemodel="small")


@functools.cache
def host_features() -> frozenset[str]:
    """Return this processor's flags, such as "+avx2"."""
    with exclusive():
        return frozenset(_llvm().get_host_cpu_features().flatten().split(","))


def assemble(ir: str, target: Target) -> bytes:
    """Verify a module and return its position-independent object code. No IR pass runs."""
    with exclusive():
        machine = _machine(target)
        # The global context would keep every constant for good.
        with _llvm().create_context() as context, _llvm().parse_assembly(ir, context) as module:
            module.triple = target.triple
            with machine.target_data as layout:
                module.data_layout = str(layout)
            module.verify()
            return bytes(machine.emit_object(module))


class Library:
    """Loaded code, which stays in memory as long as this object lives."""

    def __init__(self, addresses: dict[str, int]) -> None:
        self._addresses = addresses

    def __getitem__(self, symbol: str) -> int:
        return self._addresses[symbol]


def load(code: bytes, symbols: Sequence[str]) -> Library:
    """Link object code against this process, and look up `symbols` in it."""
    with exclusive():
        # One engine for each object, since a shared one leaks. JITLink keeps the sections together,
        # where the default linker aborts if they land over 2 GiB apart.
        engine = _llvm().create_lljit_compiler(use_jit_link=True)
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        tracker = builder.link(engine, "kernels")
        library = Library({symbol: tracker[symbol] for symbol in symbols})
        weakref.finalize(library, _unload, tracker, engine).atexit = False
        return library


def _unload(tracker: Any, engine: Any) -> None:
    with exclusive():
        tracker.close()
        engine.close()
