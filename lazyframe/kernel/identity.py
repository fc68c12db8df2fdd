"""Telling when two kernels can share their code."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeAlias

from lazyframe.kernel.expr import Buffer, Expr, Fold, Load, Position
from lazyframe.kernel.index import Axis, Index
from lazyframe.kernel.loops import Kernel

# The accesses to one buffer that differ only by a constant, and so share a pointer.
Stream: TypeAlias = tuple[Buffer, tuple[tuple[Axis, int], ...]]


def streams(kernel: Kernel) -> dict[Stream, int]:
    """Return a kernel's pointer arguments, each with the position in its buffer that it has."""
    found: dict[Stream, int] = {}
    for each in kernel.passes:
        for access in each.accesses:
            if access.buffer not in kernel.scratch:
                found.setdefault((access.buffer, access.index.terms), access.index.offset)
    return found


def structure(kernel: Kernel, *, with_sizes: bool = True) -> Hashable:
    """Return all that decides a kernel's code: everything but its buffers and their offsets."""
    axes = dict.fromkeys([*kernel.grid, *(axis for each in kernel.passes for axis in each.axes)])
    names: dict[Axis | Expr, int] = {axis: number for number, axis in enumerate(axes)}
    pointers = {stream: (i, offset) for i, (stream, offset) in enumerate(streams(kernel).items())}

    def index_key(index: Index, start: int = 0) -> Hashable:
        return frozenset(
            (names[axis], stride) for axis, stride in index.terms
        ), index.offset - start

    def place(buffer: Buffer, index: Index) -> Hashable:
        if buffer in kernel.scratch:
            return "scratch", kernel.scratch.index(buffer), buffer.size, index_key(index)
        number, start = pointers[buffer, index.terms]
        return number, index_key(index, start)

    parts: list[Any] = []
    for each in kernel.passes:
        parts.append(tuple((names[x], x in each.reduced, x in each.ordered) for x in each.axes))
        for expr in each.exprs:
            names.setdefault(expr, len(names))
            match expr:
                case Load():
                    detail = place(expr.buffer, expr.index)
                case Position():
                    detail = index_key(expr.index)
                case Fold():
                    detail = expr.monoid, expr.running
                case _:
                    detail = expr.details()
            parts.append((names[expr], expr.dtype, detail, *(names[arg] for arg in expr.args)))
        parts += ((place(x.buffer, x.index), *map(names.get, x.parts)) for x in each.stores)
    if kernel.is_flexible:
        parts.append(("flexible", kernel.rows.extent))
    elif with_sizes:
        parts.append((kernel.length, len(kernel.grid), *(axis.extent for axis in axes)))
    return tuple(parts)
