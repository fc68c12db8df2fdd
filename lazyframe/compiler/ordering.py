"""Ordering passes so that writes can happen in place."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Pass


def readers_first(
    passes: Sequence[Pass], initial: Mapping[Buffer, Buffer], wishes: Mapping[Buffer, Buffer]
) -> list[Pass]:
    """Return the passes in their order, except that one waits, if it can, for all the readers
    of the buffer whose memory it wishes to take over."""
    writers: dict[Buffer, list[int]] = defaultdict(list)
    reads = [{*x.reads, *(initial[b] for b in x.writes if b in initial)} for x in passes]
    readers: dict[Buffer, list[int]] = defaultdict(list)
    for number, buffers in enumerate(reads):
        for buffer in buffers:
            readers[buffer].append(number)
        for buffer in passes[number].writes:
            writers[buffer].append(number)
    needs = [{x for b in own for x in writers[b] if x < n} for n, own in enumerate(reads)]
    waits = [
        {other for b in each.writes if b in wishes for other in readers[wishes[b]]} - {n}
        for n, each in enumerate(passes)
    ]
    followers: dict[int, list[int]] = defaultdict(list)
    for number in range(len(passes)):
        for other in needs[number] | waits[number]:
            followers[other].append(number)

    ready = [(bool(waits[n]), n) for n in range(len(passes)) if not needs[n]]
    heapq.heapify(ready)
    done: dict[int, Pass] = {}
    while ready:
        _, number = heapq.heappop(ready)
        if number in done:
            continue
        done[number] = passes[number]
        for other in followers[number]:
            needs[other].discard(number)
            waits[other].discard(number)
            if not needs[other]:
                heapq.heappush(ready, (bool(waits[other]), other))
    return list(done.values())
