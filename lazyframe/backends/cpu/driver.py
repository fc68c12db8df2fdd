"""Steps as one Python builtin, so that a whole executable is one native call."""

from __future__ import annotations

import ctypes
import functools
import os
import string
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

import numpy as np

from lazyframe import config
from lazyframe.backends import disk_cache, memory
from lazyframe.backends.cpu import jit, pool, targets
from lazyframe.backends.cpu.pool import Repetition, Step
from lazyframe.dtypes import UINT8, Array

_STACK_BYTES = 32 << 10
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _Call(np.ndarray[Any, Any]):
    """A `%Call` of `driver.ll`, which owns all that it points at."""

    owned: object


def source(target: targets.Target) -> str:
    """Return the IR of the pool and of the builtins. An array's address follows its header."""
    text = "".join(
        (resources.files(__package__) / x).read_text() for x in ("driver.ll", "slots.ll")
    )
    offsets = {"class": object.__basicsize__ - 8, "data": object.__basicsize__}
    return pool.source(target) + string.Template(text).substitute(offsets)


@functools.cache
def _runtime() -> jit.Library:
    target = targets.host()
    ir = source(target)
    code = disk_cache.cached(f"{target}{ir}", lambda: jit.assemble(ir, target))
    library = jit.load(code, ["method", "take_method", "put_method", *pool.STATE])
    # The workers run this code until the process ends, so it must outlive the interpreter.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))

    def forget_workers() -> None:
        for name in pool.STATE:
            ctypes.c_int64.from_address(library[name]).value = 0

    os.register_at_fork(after_in_child=forget_workers)
    return library


def builtin(name: str, words: Sequence[int], keep: object) -> Callable[..., Any]:
    """Return a function of `slots.ll` for one table. `keep` lives as long as the function does."""
    table = np.array(words, np.int64).view(_Call)
    table.owned = keep
    return _bound(f"{name}_method", table)


def _bound(symbol: str, table: _Call) -> Callable[..., Any]:
    with jit.exclusive():  # two threads must not each make a pool
        function: Callable[..., Any] = _new_builtin(_runtime()[symbol], table, None)
    return function


def bind(
    steps: Sequence[Step | Repetition],
    *,
    inputs: int,
    makers: Sequence[Callable[[], Array]],
    constants: Sequence[Array],
    arena_bytes: int,
    scratch_bytes: int,
    results: Sequence[int],
    release_gil: bool,
    keep: object,
) -> Callable[..., tuple[Array, ...]]:
    """Return a function that runs the steps on `inputs` C-contiguous arrays, from any thread.

    The kernels' slots are the inputs, an array from each maker, the constants, and the arena.
    `results` are slots of the first two kinds. `keep` lives as long as the function does.
    """
    first_constant = inputs + len(makers)
    assert all(0 <= slot < first_constant for slot in results)
    scratch_bytes += -scratch_bytes % 128
    workspace = 64 + scratch_bytes + arena_bytes  # with room to align it
    is_small = workspace <= _STACK_BYTES
    makers = (*makers,) if is_small else (*makers, memory.allocator((workspace,), UINT8))
    table = pool.Table()
    start = table.add([
        pool.add_program(table, steps, scratch_bytes, config.num_threads()), inputs,
        table.add(map(id, makers)), len(makers),
        table.add(array.ctypes.data for array in constants), len(constants), first_constant,
        table.add(results), len(results),
        workspace if is_small else 0, scratch_bytes,
        release_gil,
    ])  # fmt: skip
    call = table.finish()[start:].view(_Call)
    call.owned = makers, tuple(constants), keep
    return _bound("method", call)
