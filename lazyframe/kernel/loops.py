"""Loop nests over expressions, and kernels made of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from lazyframe.kernel.expr import Buffer, Expr, Fold, Load, Position, instructions, reindexed, walk
from lazyframe.kernel.index import Axis, Index


@dataclass(frozen=True, slots=True)
class Store:
    """Write `value` at `index`, plus `shift` if the position depends on data."""

    buffer: Buffer
    index: Index
    value: Expr
    shift: Expr | None = None

    @property
    def axes(self) -> frozenset[Axis]:
        """The loops that the position varies with."""
        return self.index.axes.union(*(shift.axes for shift in self.parts[1:]))

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.value,) if self.shift is None else (self.value, self.shift)


@dataclass(frozen=True, eq=False)
class Pass:
    """Loops over `axes`, each step of which computes all its values and then stores them.

    All the folds of a pass are over the same axes. The steps may run in any order, except along
    the `ordered` axes. The order of `axes` is the one in which they may be cut into tiles.
    """

    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]
    ordered: frozenset[Axis] = frozenset()

    @cached_property
    def exprs(self) -> list[Expr]:
        return walk(part for store in self.stores for part in store.parts)

    @cached_property
    def instructions(self) -> int:
        return sum(map(instructions, self.exprs))

    @cached_property
    def loads(self) -> list[Load]:
        return [expr for expr in self.exprs if isinstance(expr, Load)]

    @cached_property
    def folds(self) -> list[Fold]:
        return [expr for expr in self.exprs if isinstance(expr, Fold)]

    @cached_property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys(load.buffer for load in self.loads))

    @cached_property
    def writes(self) -> list[Buffer]:
        return list(dict.fromkeys(store.buffer for store in self.stores))

    @cached_property
    def indices(self) -> list[Index]:
        used = (expr.index for expr in self.exprs if isinstance(expr, Load | Position))
        return [*used, *(store.index for store in self.stores)]

    @property
    def accesses(self) -> list[Load | Store]:
        return [*self.loads, *self.stores]

    @property
    def reduced(self) -> frozenset[Axis]:
        return self.folds[0].over if self.folds else frozenset()

    @property
    def parallel(self) -> list[Axis]:
        return [axis for axis in self.axes if axis not in self.reduced]

    @property
    def size(self) -> int:
        return volume(self.axes)

    def changed(self, change: Callable[[Expr], Expr]) -> Pass:
        """Return the pass with each expression replaced by what `change` makes of it."""
        new: dict[Expr, Expr] = {}
        for expr in self.exprs:
            new[expr] = change(expr.with_args(tuple([new[arg] for arg in expr.args])))
        stores = (Store(x.buffer, x.index, *(new[part] for part in x.parts)) for x in self.stores)
        return Pass(self.axes, tuple(stores), self.ordered)

    def reindexed(self, values: Mapping[Axis, Index], axes: Sequence[Axis]) -> Pass:
        """Return the pass over new axes, given the old ones in terms of them."""
        if all(index == axis.index for axis, index in values.items()):
            return Pass(tuple(axes), self.stores, self.ordered)
        stores = self.changed(lambda expr: reindexed(expr, values)).stores
        moved = (replace(store, index=store.index.substituted(values)) for store in stores)
        ordered = (new for old in self.ordered for new in values.get(old, old.index).axes)
        return Pass(tuple(axes), tuple(moved), frozenset(ordered))

    def moved(self, place: Callable[[Buffer, Index], tuple[Buffer, Index]]) -> Pass:
        """Return the pass with each load and store at the place that `place` gives for it."""

        def move(x: Expr) -> Expr:
            return Load(x.dtype, x.args, *place(x.buffer, x.index)) if isinstance(x, Load) else x

        stores = (
            Store(*place(x.buffer, x.index), x.value, x.shift) for x in self.changed(move).stores
        )
        return Pass(self.axes, tuple(stores), self.ordered)


@dataclass(frozen=True, eq=False, kw_only=True)
class Repeat(Pass):
    """Runs a program while the first `carried` buffer holds true. It has no loops of its own.

    The program's slots are `carried`, which it updates, then `fixed`, then `arena`.
    """

    body: Program
    carried: tuple[Buffer, ...]
    fixed: tuple[Buffer, ...]
    arena: Buffer
    count: int | None = None  # of its turns, if that is known

    @cached_property
    def reads(self) -> list[Buffer]:
        return list(self.fixed)

    @cached_property
    def writes(self) -> list[Buffer]:
        return [*self.carried, self.arena]


@dataclass(eq=False)
class Kernel:
    """Independent tiles, one for each step of the `grid`, each of which runs the passes in order.

    If there is a grid, its last axis cuts `length` rows into runs of `run`, and the last run may
    be short. `rows` has the passes' loops over a run, each with its number of steps for a row.
    A `scratch` buffer is one tile's own.
    """

    passes: list[Pass]
    grid: tuple[Axis, ...] = ()
    length: int = 1
    run: int = 1
    rows: dict[Axis, int] = field(default_factory=dict)
    scratch: list[Buffer] = field(default_factory=list)
    turns: int = 1  # the whole body of a loop may take up to this many of its turns in one call
    cost: float = 0  # an estimate, in nanoseconds of one core

    @property
    def repeat(self) -> Repeat | None:
        """The loop that this kernel stands for, which the driver runs."""
        return self.passes[0] if isinstance(self.passes[0], Repeat) else None

    @property
    def tiles(self) -> int:
        return volume(self.grid)

    @property
    def reads(self) -> list[Buffer]:
        return [x for each in self.passes for x in each.reads if x not in self.scratch]

    @property
    def writes(self) -> list[Buffer]:
        return [x for each in self.passes for x in each.writes if x not in self.scratch]


class Place(NamedTuple):
    """A byte in one of a call's arrays: its inputs, then its new outputs, then its arena."""

    slot: int
    offset: int = 0


@dataclass
class Program:
    """Steps to run in order. The kernels of one step are independent."""

    steps: list[list[Kernel]]
    places: dict[Buffer, Place]
    new_outputs: list[int]  # those of the graph's outputs that need an array of their own
    results: list[int]  # each output's slot
    arena_bytes: int

    def kernels(self) -> Iterator[Kernel]:
        """Yield all the kernels that have code, those in loops too."""
        for kernel in (kernel for step in self.steps for kernel in step):
            yield from kernel.repeat.body.kernels() if kernel.repeat else [kernel]


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def is_plain_loop(each: Pass) -> bool:
    """Whether a pass is one loop of independent steps, which is the same code at any length."""
    return len(each.axes) == 1 and not each.folds and not each.ordered


def bytes_apart(access: Load | Store, axis: Axis) -> int:
    return abs(access.index.stride(axis)) * access.buffer.dtype.itemsize


def shifts(access: Load | Store) -> tuple[Expr, ...]:
    return access.args if isinstance(access, Load) else access.parts[1:]


def is_shifted(access: Load | Store) -> bool:
    """Whether the position depends on data."""
    return bool(shifts(access))
