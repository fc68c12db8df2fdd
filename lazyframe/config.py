"""Settings, read from the environment."""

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
    return _cores(0) if ranks <= 1 else max(1, min(_cores(0), _cores(os.getppid()) // ranks))


def _cores(process: int) -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def tier() -> str:
    """Return what runs uncompiled code: `LAZYFRAME_TIER`, which names a back end, or "auto"."""
    return os.environ.get("LAZYFRAME_TIER") or "auto"


def cpu() -> str | None:
    """Return `LAZYFRAME_CPU`, the instruction set to use in place of the best, such as "avx2"."""
    return os.environ.get("LAZYFRAME_CPU") or None
