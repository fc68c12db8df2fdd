"""The steps that native code runs, and the table in which `pool.ll` reads them."""

from __future__ import annotations

import string
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

from lazyframe.backends.cpu.targets import Target
from lazyframe.dtypes import Array

# Zeroing these globals of `pool.ll` in a forked child makes it start a pool of its own.
STATE = ("threads", "busy", "sleepers")
_PAUSE = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.isb(i32 15)"}
_MAX_TASKS = 1 << 30  # a share is two 32-bit numbers


class Launch(NamedTuple):
    """Calls of `void kernel(ptr slots, ptr row, i64 first_tile, i64 end_tile, ptr scratch)`."""

    address: int
    row: tuple[int, ...]
    tiles: int
    grain: int  # the tiles in a task


class Step(NamedTuple):
    """Independent launches. Unless they are parallel, each is one call on the calling thread."""

    launches: tuple[Launch, ...]
    parallel: bool


class Repetition(NamedTuple):
    """Steps that repeat while the first of their slots holds true."""

    steps: Sequence[Step | Repetition]
    places: tuple[int, ...]  # for each of their slots, one of the outer slots and a byte offset
    period: int  # the turns between two looks for an interrupt


def source(target: Target) -> str:
    """Return the IR of the pool and of `run_program(ptr program, ptr slots, ptr scratch)`."""
    text = resources.files(__package__).joinpath("pool.ll").read_text()
    return string.Template(text).substitute(pause=f"call void {_PAUSE[target.architecture]}")


class Table:
    """Records of 64-bit words that point at each other."""

    def __init__(self) -> None:
        self._words: list[int] = []
        self._pointers: list[int] = []

    class Place(int):
        """The position of a record. As a word of another record, it becomes an address."""

    def add(self, words: Iterable[int]) -> Place:
        start = len(self._words)
        self._words += words
        added = range(start, len(self._words))
        self._pointers += (at for at in added if isinstance(self._words[at], Table.Place))
        return Table.Place(start)

    def finish(self) -> Array:
        """Return the words, with addresses that hold for this very array."""
        array = np.array(self._words, np.int64)
        array[self._pointers] = array[self._pointers] * 8 + array.ctypes.data
        return array


def add_program(
    table: Table, steps: Sequence[Step | Repetition], scratch_bytes: int, threads: int
) -> Table.Place:
    """Add a `%Program`. Each thread's scratch is a multiple of 128 bytes."""
    records: list[int] = []
    for step in steps:
        if isinstance(step, Repetition):
            body, places = add_program(table, step.steps, scratch_bytes, threads), step.places
            records += table.add([body, table.add(places), len(places) // 2, step.period]), 0, -1
            continue
        launches = [launch for launch in step.launches if launch.tiles]
        words: list[int] = []
        tasks = 0
        for address, row, tiles, grain in launches:
            grain = max(grain, -(-tiles * len(launches) // _MAX_TASKS))
            words += address, table.add(row), tiles, grain, tasks
            tasks += -(-tiles // grain)
        if launches:
            records += table.add(words), len(launches), tasks if step.parallel and tasks > 1 else 0
    return table.add([table.add(records), len(records) // 3, scratch_bytes, threads])
