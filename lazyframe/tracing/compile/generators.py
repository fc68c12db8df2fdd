"""Noticing draws from outside random generators, which a trace would freeze into constants."""

from __future__ import annotations

import pickle
import sys
from types import CodeType, ModuleType
from typing import Any

from lazyframe.errors import TraceError

_CLASSES = {"random": ("Random",), "numpy.random": ("Generator", "RandomState", "BitGenerator")}


class Generators:
    """The generators that traced code can reach, with the states that they had."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[Any, bytes]] = {}
        self._has_entropy = self._makes_generators = False

    def note(self, value: Any) -> None:
        """Keep the state of a value, if it is a generator or the module `random`."""
        if isinstance(value, ModuleType) and value.__name__ == "random":
            value = value.random.__self__
        for module, names in _CLASSES.items():
            classes = tuple(getattr(sys.modules.get(module), name, ()) for name in names)
            if isinstance(value, classes) and type(value).__name__ != "SystemRandom":
                self._states.setdefault(id(value), (value, pickle.dumps(value)))

    def note_numpy(self) -> None:
        """Keep the state of NumPy's global generator."""
        import numpy.random

        self.note(numpy.random.get_bit_generator())  # type: ignore[attr-defined]

    def note_names(self, names: set[str]) -> None:
        """Notice code that may keep entropy. `RandomState(0)` takes some too, and drops it."""
        self._makes_generators |= not names.isdisjoint(("default_rng", "SystemRandom"))

    def note_code(self, code: CodeType) -> None:
        """Notice the system's generator, from which NumPy's are seeded by default."""
        self._has_entropy |= code.co_qualname.startswith("SystemRandom.")

    def require_unused(self) -> None:
        used = [type(x).__name__ for x, state in self._states.values() if pickle.dumps(x) != state]
        for name in used + ["generator"] * (self._has_entropy and self._makes_generators):
            raise TraceError(
                f"the function drew from a {name} of NumPy or Python, "
                "and each call would repeat those numbers",
                remedy="Draw from lf.random, or draw outside and pass the numbers in.",
            )
