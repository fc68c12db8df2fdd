"""Evaluating the nodes that uncompiled code records."""

from lazyframe.runtime.evaluation import compute, gpu_of, moved, require_concrete, value_of, wait
from lazyframe.runtime.pending import note_array, note_node
from lazyframe.runtime.tiers import forget_executables, run_if_tiny

__all__ = [
    "compute",
    "forget_executables",
    "gpu_of",
    "moved",
    "note_array",
    "note_node",
    "require_concrete",
    "run_if_tiny",
    "value_of",
    "wait",
]
