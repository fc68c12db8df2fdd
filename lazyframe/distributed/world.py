"""The ranks of this job, and how they agree on each exchange and on their end."""

from __future__ import annotations

import atexit
import functools
import hashlib
import itertools
import os
import sys
import threading
import time
from typing import Any

from lazyframe import launcher
from lazyframe.errors import DistributedError, ShapeError

_ENDED = "the end of its program"
_LONGEST_DESCRIPTION = 600

lock = threading.Lock()  # MPI cannot tell apart two threads' collectives


@functools.cache
def communicator() -> Any:
    """Return a communicator of all ranks that is ours alone, or None if there is only one."""
    try:
        from mpi4py import MPI
    except ImportError:
        if launcher.ranks() <= 1 and "PMIX_RANK" not in os.environ:
            return None
        remedy = "Install the extra `mpi`."
        raise DistributedError("several ranks need mpi4py", remedy=remedy) from None
    if MPI.COMM_WORLD.size < launcher.ranks():
        raise DistributedError(
            f"{launcher.ranks()} ranks were launched, but MPI sees {MPI.COMM_WORLD.size}",
            remedy="Use the mpiexec of the MPI library that mpi4py loads.",
        )
    if MPI.COMM_WORLD.size == 1:
        return None
    sys.excepthook = functools.partial(_report_and_abort, sys.excepthook)
    atexit.register(_leave, os.getpid())  # which runs before mpi4py finalizes
    return MPI.COMM_WORLD.Dup()


def rank() -> int:
    """Return this process's number, from 0."""
    return int(communicator().rank) if communicator() else 0


def size() -> int:
    """Return the number of processes: 1 without `mpiexec`."""
    return int(communicator().size) if communicator() else 1


def require_agreement(description: str) -> None:
    """Raise on all ranks unless they have all come to the exchange that this describes."""
    if not (descriptions := _disagreement(description)):
        return
    firsts = {text: descriptions.index(text) for text in descriptions}
    alike = itertools.takewhile(lambda x: len(set(x)) == 1, zip(*firsts, strict=False))
    start = max(0, len(list(alike)) - _LONGEST_DESCRIPTION // 2)
    places = "; ".join(
        f"rank {number} is at {'...' * bool(start)}{text[start:][:_LONGEST_DESCRIPTION]}"
        for text, number in firsts.items()
    )
    raise (DistributedError if _ENDED in firsts else ShapeError)(
        f"the ranks disagree: {places}",
        remedy="Call the same collectives on every rank, in one order, on like shapes and dtypes.",
    )


@functools.lru_cache(maxsize=256)
def _digest(description: str) -> bytes:
    return hashlib.blake2b(description.encode(errors="replace"), digest_size=8).digest()


def _disagreement(description: str) -> list[str]:
    """Return the descriptions of all ranks, unless they are the same."""
    own, world = _digest(description), communicator()
    every = bytearray(len(own) * world.size)
    request = world.Iallgather(own, every)
    # A blocking call would keep a core from the awaited rank, and would not hear Ctrl-C.
    start = time.monotonic()
    while not request.Test():
        if time.monotonic() - start > 0.1:
            time.sleep(0.001)
        else:
            os.sched_yield()
    return [] if every == own * world.size else list(world.allgather(description))


def _report_and_abort(report: Any, *error: Any) -> None:
    from mpi4py import MPI

    try:
        report(*error)
        print(f"rank {rank()} of {size()} has raised, and ends the job", file=sys.stderr)
        launcher.hand_over_output()
    finally:
        if not MPI.Is_finalized():
            MPI.COMM_WORLD.Abort(1)


def _leave(process: int) -> None:
    """Answer each collective that others still come to, so that they raise and do not wait."""
    from mpi4py import MPI

    while process == os.getpid() and not MPI.Is_finalized() and _disagreement(_ENDED):
        pass
