"""Noticing draws from outside random generators, which a trace would freeze into constants."""

from __future__ import annotations

import pickle
import sys
from types import ModuleType
from typing import Any

from lazyframe.errors import TraceError

_CLASSES = {"random": ("Random",), "numpy.random": ("Generator", "RandomState", "BitGenerator")}


class Generators:
    """The generators that traced code can reach, with the states that they had."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[Any, bytes]] = {}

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

    def require_unused(self) -> None:
        for generator, state in self._states.values():
            if pickle.dumps(generator) != state:
                raise TraceError(
                    f"the function drew from a {type(generator).__name__} of NumPy or Python, "
                    "and each call would repeat those numbers",
                    remedy="Draw from lf.random, or draw outside and pass the numbers in.",
                )
