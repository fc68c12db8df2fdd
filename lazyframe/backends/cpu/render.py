"""Kernels as LLVM functions.

A function is `void (ptr slots, ptr row, i64 first, i64 end, ptr scratch)`, and runs the tiles from
`first` up to `end`. `row` holds the kernel's length, then a slot and a byte offset for each pointer.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from lazyframe.backends.cpu.function import Function, Integer
from lazyframe.backends.cpu.loops import Loops, Rows
from lazyframe.backends.cpu.schedule import Schedule, schedule
from lazyframe.backends.cpu.targets import Target
from lazyframe.backends.cpu.values import Values
from lazyframe.compiler.placement import pack
from lazyframe.kernel.expr import Buffer, unfolded
from lazyframe.kernel.identity import streams
from lazyframe.kernel.index import Axis, Index
from lazyframe.kernel.loops import Kernel


class Rendered(NamedTuple):
    text: str
    scratch_bytes: int
    has_setup: bool  # each call repeats some work, so a call should run many tiles


def render(kernel: Kernel, name: str, target: Target, definitions: dict[str, None]) -> Rendered:
    """Return a kernel's function, and add what it needs from its module to `definitions`."""
    code = Function(target, definitions)
    plans, scratch = schedule(kernel, target)
    lasting = [x for plan in plans if plan.is_lasting for x in plan.each.writes]
    uses = (
        [x for x in (*lasting, *plan.each.reads, *plan.each.writes) if x in scratch]
        for plan in plans
    )
    offsets, scratch_bytes = pack(uses)
    local = {x: code.emit(f"getelementptr i8, ptr %scratch, i64 {at}") for x, at in offsets.items()}
    outer = {
        stream: (_argument(code, number), start)
        for number, (stream, start) in enumerate(streams(kernel).items())
    }

    def pointers(buffer: Buffer, index: Index) -> tuple[str, int]:
        return (local[buffer], 0) if buffer in local else outer[buffer, index.terms]

    def write_pass(
        plan: Schedule, grid: dict[Axis, Integer], rows: Rows | None, *_: object
    ) -> list[str]:
        plan = dataclasses.replace(plan, each=plan.each.changed(unfolded))
        Loops(Values(code, plan, grid, pointers), rows).write()
        return []

    def write_tile(tile: Integer, _: Sequence[str]) -> list[str]:
        grid = _coordinates(code, tile, kernel.grid)
        rows = _rows(code, kernel, grid)
        for plan in plans:
            if plan.is_lasting:
                is_first = code.emit(f"icmp eq i64 {tile}, %first")
                run = code.choose(is_first, 0, grid[kernel.grid[-1]])
                code.loop(run, 1, 1, functools.partial(write_pass, plan, grid, rows))
            else:
                write_pass(plan, grid, rows)
        return []

    code.loop("%first" if kernel.grid else 0, "%end" if kernel.grid else 1, 1, write_tile)
    head = f"define void @{name}(ptr %slots, ptr %row, i64 %first, i64 %end, ptr %scratch)"
    text = "\n".join([f"{head} {target.attributes} {{", *code.lines, "ret void", "}"])
    return Rendered(text, scratch_bytes, bool(lasting))


def _word(code: Function, number: int) -> str:
    return code.emit(f"load i64, ptr {code.emit(f'getelementptr i64, ptr %row, i64 {number}')}")


def _argument(code: Function, number: int) -> str:
    slot = code.emit(f"getelementptr ptr, ptr %slots, i64 {_word(code, 1 + 2 * number)}")
    array = code.emit(f"load ptr, ptr {slot}")
    return code.emit(f"getelementptr i8, ptr {array}, i64 {_word(code, 2 + 2 * number)}")


def _coordinates(code: Function, tile: Integer, grid: Sequence[Axis]) -> dict[Axis, Integer]:
    found: dict[Axis, Integer] = {}
    for axis in reversed(grid[1:]):
        found[axis] = code.emit(f"urem i64 {tile}, {axis.extent}")
        tile = code.emit(f"udiv i64 {tile}, {axis.extent}")
    return found | dict.fromkeys(grid[:1], tile)


def _rows(code: Function, kernel: Kernel, grid: dict[Axis, Integer]) -> Rows | None:
    full = kernel.rows.extent
    if not kernel.is_flexible and kernel.length % full == 0:
        return None
    left = code.add(_word(code, 0), code.multiply(grid[kernel.grid[-1]], -full))
    possible = None if kernel.is_flexible else (full, kernel.length % full)
    return Rows(kernel.rows, code.least(left, full), possible)
