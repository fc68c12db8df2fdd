"""Grouping passes into kernels.

A pass merges into a loop of a recent group if it can. Failing that, it joins a group whose data
it can take up row by row, while those rows are in the cache. Only a window of groups is open, so
the time is linear in the number of passes.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from lazyframe.compiler.costs import Profile, bytes_of_a_row, profile
from lazyframe.compiler.lowering import Lowered
from lazyframe.compiler.merging import merged
from lazyframe.compiler.nests import cuts, factors
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Pass, Repeat, is_shifted

WINDOW = 24
MOST_PASSES = 12
MOST_STORES = 32  # of a loop that takes more, since each merge goes over all of it
LEAST_SHARED_BYTES = 32 << 10  # smaller data stays in the cache from one kernel to the next
LARGEST_ROW_BYTES = 192 << 10
LEAST_ROWS = 16  # of a long kernel, so that threads can share it
LONGEST_ROW = 10_000  # nanoseconds, of a kernel that has fewer rows


@dataclass(eq=False)
class Group:
    """The passes of one kernel, whose steps can all be cut into `rows` independent rows."""

    profiles: list[Profile]
    rows: int
    is_closed: bool = False
    after: set[Group] = field(default_factory=set)
    patched: set[Buffer] = field(default_factory=set)  # written in part, so not to be read here


def fuse(passes: Sequence[Pass], lowered: Lowered, wishes: Mapping[Buffer, Buffer]) -> list[Group]:
    """Return groups in an order in which they can run, with the readers of a buffer that another
    `wishes` to take over still before it."""
    groups: list[Group] = []
    writers: dict[Buffer, list[Group]] = defaultdict(list)
    readers: dict[Buffer, list[Group]] = defaultdict(list)
    # How many passes load each buffer or may yet, and one for a use from outside.
    needs = Counter([*lowered.outputs, *lowered.initial.values()])
    needs.update(buffer for each in passes for buffer in each.reads)
    for each in passes:
        new = profile(each)
        bases = [lowered.initial[buffer] for buffer in each.writes if buffer in lowered.initial]
        producers = {group for buffer in (*each.reads, *bases) for group in writers[buffer]}
        after = producers.union(*(readers[wishes[b]] for b in each.writes if b in wishes))
        siblings = {group for buffer in each.reads for group in readers[buffer][-4:]}
        siblings.update(group for buffer in each.writes for group in writers[buffer][-4:])
        # A patch runs alone, since its buffer may be another's memory, unless nothing reads that.
        is_alone = bool(bases) and (
            isinstance(each, Repeat)
            or bool(each.ordered)
            or not set(each.reads).isdisjoint(each.writes)
            or any(writers[base] or needs[base] > 1 for base in bases)
        )
        recent = [] if is_alone else groups[: -WINDOW - 1 : -1]
        recent = [g for g in recent if g.patched.isdisjoint(each.reads)]
        candidates = [g for g in recent if g in producers] + [g for g in recent if g in siblings]
        group = next((g for g in candidates if _join(groups, g, new, after, needs)), None)
        if group is None:
            groups.append(group := Group([new], new.most_rows, is_closed=is_alone, after=after))
        group.patched.update(buffer for buffer in each.writes if buffer in lowered.initial)
        for buffer in each.writes:
            writers[buffer].append(group)
        for buffer in (*each.reads, *bases):
            readers[buffer].append(group)
    return groups


def _join(
    groups: list[Group], group: Group, new: Profile, after: set[Group], needs: Counter[Buffer]
) -> bool:
    """Put a pass that must not precede the groups `after` into `group`, if that can be done."""
    if group.is_closed:
        return False
    start = groups.index(group, max(0, len(groups) - WINDOW))
    dependent = [group]
    for other in groups[start + 1 :]:
        if not other.after.isdisjoint(dependent):
            dependent.append(other)
    if not after.isdisjoint(dependent[1:]):
        return False
    for profiles, handed in _arrangements(group.profiles, new, needs):
        if rows := _rows(profiles):
            needs.subtract(handed)
            group.profiles, group.rows = profiles, rows
            group.after |= after - {group}
            if not after.isdisjoint(groups[start + 1 :]):
                groups[start:] = [g for g in groups[start:] if g not in dependent] + dependent
            return True
    return False


def _arrangements(
    profiles: list[Profile], new: Profile, needs: Counter[Buffer]
) -> Iterable[tuple[list[Profile], set[Buffer]]]:
    """Yield the ways to add a pass to a group, the best first, with what it then does not load."""
    for number, old in reversed(list(enumerate(profiles))):
        handed = set(old.each.writes).intersection(new.each.reads)
        is_near = not old.traffic.keys().isdisjoint(new.traffic)
        if is_near and len(old.each.stores) < MOST_STORES and (both := merged(old, new)):
            live = tuple(x for x in both.stores if needs[x.buffer] > (x.buffer in handed))
            both = Pass(both.axes, live or both.stores, both.ordered)
            yield [*profiles[:number], profile(both), *profiles[number + 1 :]], handed
        if handed:
            break
    if len(profiles) < MOST_PASSES and _shared_rows(profiles, new):
        yield [*profiles, new], set()


def _shared_rows(profiles: Sequence[Profile], new: Profile) -> bool:
    """Whether a pass touches, row by row, enough of what a group has at hand."""
    shared = [
        buffer
        for old in profiles
        for buffer in new.traffic
        if buffer in old.traffic and min(old.aligned_rows[buffer], new.aligned_rows[buffer]) > 1
    ]
    is_large = max(x.cost for x in (*profiles, new)) > LONGEST_ROW
    if is_large and any(map(is_shifted, new.each.stores)):
        return True  # it stacks what the group's threads wrote in a loop's last turn
    return any(is_large or buffer.nbytes >= LEAST_SHARED_BYTES for buffer in shared)


def _rows(profiles: Sequence[Profile]) -> int | None:
    """Return how many independent rows passes have in common, if they are enough for a kernel."""
    if len(profiles) == 1:
        return profiles[0].most_rows
    limits = [x.most_rows for x in profiles]
    for buffer in {buffer for x in profiles for buffer in x.traffic}:
        users = [x for x in profiles if buffer in x.traffic]
        aligned = [x.aligned_rows[buffer] for x in users]
        if len(users) > 1 and (any(buffer in x.each.writes for x in users) or min(aligned) > 1):
            limits += aligned
    rows = math.gcd(*limits)
    all_cuts = [cut for x in profiles for cut in cuts(x.each.axes) if cut < rows]
    if factors([rows, *all_cuts]) is None or any(_cuts_badly(x, rows) for x in profiles):
        return None
    is_serial = rows < LEAST_ROWS and sum(x.cost for x in profiles) > LONGEST_ROW * rows
    return None if is_serial or bytes_of_a_row(profiles, rows) > LARGEST_ROW_BYTES else rows


def _cuts_badly(of: Profile, rows: int) -> bool:
    """Whether rows would end in the middle of a step of one of the pass's loops."""
    return next((cut for cut in cuts(of.each.axes) if cut >= rows), rows) % rows != 0
