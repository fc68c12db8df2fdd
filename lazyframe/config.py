"""Settings, read from the environment."""

import contextlib
import functools
import itertools
import math
import os
from pathlib import Path

from lazyframe import launcher


def cache_dir() -> Path:
    """Return the folder for compiled code: `LAZYFRAME_CACHE_DIR`, or the user's cache."""
    import platformdirs

    return Path(os.environ.get("LAZYFRAME_CACHE_DIR") or platformdirs.user_cache_dir("lazyframe"))


def num_threads() -> int:
    """Return `LAZYFRAME_NUM_THREADS`, or this process's share of the cores that it may use."""
    if text := os.environ.get("LAZYFRAME_NUM_THREADS"):
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"LAZYFRAME_NUM_THREADS must be a positive integer, not {text!r}")
        return int(text)
    ranks = launcher.ranks_on_this_host()
    # The launcher has the cores that its ranks share, of which it may have bound each to some.
    shared = min(_cores(os.getppid() if ranks > 1 else 0), _quota())
    return max(1, int(min(_cores(0), shared // max(ranks, 1))))


def _cores(process: int) -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


@functools.cache
def _quota(root: Path = Path("/")) -> float:
    """Return how many cores' time Linux's control groups allow, as they do in a container."""
    limits = [math.inf]
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            # A group above may set the limit, and a container sees its own group at the top.
            # The mount of "cpuacct,cpu" may have another name, but "cpu" is then a link to it.
            mounts = {controllers, *controllers.split(",")}
            own = Path(group.lstrip("/"))
            for mount, each in itertools.product(mounts, (own, *own.parents)):
                folder = root / "sys/fs/cgroup" / mount / each
                with contextlib.suppress(OSError, ValueError):  # "max" and -1 mean no limit
                    text = " ".join((folder / name).read_text() for name in names)
                    time, period = map(int, text.split())
                    limits += [math.ceil(time / period)] * (time > 0)
    return min(limits)


def tier() -> str:
    """Return what runs uncompiled code: `LAZYFRAME_TIER`, which names a back end, or "auto"."""
    return os.environ.get("LAZYFRAME_TIER") or "auto"


def cpu() -> str | None:
    """Return `LAZYFRAME_CPU`, the instruction set to use in place of the best, such as "avx2"."""
    return os.environ.get("LAZYFRAME_CPU") or None
