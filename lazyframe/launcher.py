"""What `mpiexec` tells a process, which is known without starting MPI."""

import atexit
import os
import signal
import sys
import time

SECONDS_TO_FORWARD = 0.3  # a launcher that ends a job drops the output that it has not yet read


def _count(*names: str) -> int:
    """Read a number that MPICH's launcher and Open MPI's give different names."""
    return max(int(os.environ.get(name) or 0) for name in names)


def ranks() -> int:
    """Return how many processes were launched, or 0 without a launcher."""
    return _count("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")


def ranks_on_this_host() -> int:
    """Return how many of them share this machine."""
    return _count("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def hand_over_output() -> None:
    """Let all that was printed reach the user, before the job is ended."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(SECONDS_TO_FORWARD)


def _die_if_raised() -> None:
    """Until a rank has started MPI, MPICH's launcher ends the others only if a signal kills it."""
    if hasattr(sys, "last_value"):
        hand_over_output()
        signal.raise_signal(signal.SIGKILL)


if "MPI_LOCALNRANKS" in os.environ and ranks() > 1:
    atexit.register(_die_if_raised)
