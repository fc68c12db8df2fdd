"""The stages of the compiler in order: lower, order, fuse, tile and place."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from lazyframe.compiler.costs import profile
from lazyframe.compiler.fusion import Group, fuse
from lazyframe.compiler.halos import MOST_STAGES, stencil_chain
from lazyframe.compiler.lowering import Lowered, lower
from lazyframe.compiler.nests import normalised
from lazyframe.compiler.ordering import readers_first
from lazyframe.compiler.placement import place
from lazyframe.compiler.scalars import scalarised
from lazyframe.compiler.tiling import tile
from lazyframe.graph import Graph
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Kernel, Pass, Program, Repeat

TURNS_OF_A_CALL = 256
LONGEST_TURN = 1000  # nanoseconds


Tiler: TypeAlias = Callable[[Sequence[Group], Lowered], Iterator[Kernel]]


def plan(graph: Graph, is_body: bool = False, tiler: Tiler | None = None) -> Program:
    """Return the program for a simplified graph of native primitives, which has no constants.

    A back end may give a `tiler` of its own, to make the kernels and feed the products.
    """
    lowered = lower(graph, functools.partial(plan, is_body=True, tiler=tiler), turns=not tiler)
    if is_body:  # elsewhere, a few kernels that are called many times compile sooner
        lowered = scalarised(lowered)
    wishes = {lowered.outputs[out]: lowered.inputs[at] for out, at in graph.overwrites}
    wishes |= lowered.initial
    passes = [normalised(each, is_repeated=is_body) for each in lowered.passes]
    passes = readers_first(passes, lowered.initial, wishes)
    groups = fuse(passes, lowered, wishes)
    kernels = (tiler or _kernels)(_without_dead_stores(groups, lowered), lowered)
    program = place(graph, lowered, list(kernels), is_body)
    match program.steps:
        case [[kernel]] if (
            is_body and kernel.tiles == 1 and kernel.cost < LONGEST_TURN and not kernel.repeat
        ):
            kernel.turns = TURNS_OF_A_CALL  # calling it would cost more than running it
    return program


def _without_dead_stores(groups: Sequence[Group], lowered: Lowered) -> list[Group]:
    """Drop the stores of values that merging has left in registers."""
    needed = {*lowered.outputs}
    for group in reversed(groups):
        live = []
        for old in reversed(group.profiles):
            each = old.each
            stores = tuple(store for store in each.stores if store.buffer in needed)
            if stores or isinstance(each, Repeat):
                new = (
                    old if stores == each.stores else profile(Pass(each.axes, stores, each.ordered))
                )
                live.append(new)
                needed.update(new.each.reads)
                needed.update(lowered.initial[x] for x in each.writes if x in lowered.initial)
        group.profiles = live[::-1]
    return [group for group in groups if group.profiles]


def count_users(groups: Sequence[Group], lowered: Lowered) -> Counter[Buffer]:
    """Return how many groups use each buffer, and one more for each use from outside."""
    users = Counter(x for group in groups for x in {b for of in group.profiles for b in of.traffic})
    users.update([*lowered.outputs, *lowered.initial, *lowered.initial.values()])
    return users


def _kernels(groups: Sequence[Group], lowered: Lowered) -> Iterator[Kernel]:
    users = count_users(groups, lowered)
    private = {buffer for buffer, count in users.items() if count == 1}
    done = 0
    while done < len(groups):
        group, count = groups[done], 1
        if isinstance(group.profiles[0].each, Repeat):
            yield Kernel([group.profiles[0].each])
        elif chain := stencil_chain(groups[done : done + MOST_STAGES], users):
            kernel, count = chain
            yield kernel
        else:
            yield from tile(group.profiles, group.rows, private)
        done += count
