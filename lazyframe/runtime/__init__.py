"""Evaluating the nodes that uncompiled code records."""

from lazyframe.runtime.evaluation import compute as compute
from lazyframe.runtime.evaluation import gpu_of as gpu_of
from lazyframe.runtime.evaluation import moved as moved
from lazyframe.runtime.evaluation import require_concrete as require_concrete
from lazyframe.runtime.evaluation import value_of as value_of
from lazyframe.runtime.evaluation import wait as wait
from lazyframe.runtime.pending import note_array as note_array
from lazyframe.runtime.pending import note_node as note_node
from lazyframe.runtime.tiers import forget_executables as forget_executables
from lazyframe.runtime.tiers import run_if_tiny as run_if_tiny
