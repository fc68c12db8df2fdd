"""Pickling a compiled function. Only the function travels, to be compiled where it arrives."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any


def recipe(compiled: Any, options: tuple[Any, ...]) -> Any:
    """Return the value of `__reduce__`.

    `pickle` looks a function up by its name, which a decorator has given to the compiled one.
    """
    found: Any = sys.modules.get(compiled.__module__)
    for name in getattr(compiled, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    if found is not compiled:
        return type(compiled), (compiled.__wrapped__, *options)
    if compiled.__module__ != "__main__" or not isinstance(
        compiled.__wrapped__, types.FunctionType
    ):
        return compiled.__qualname__
    # Dask's workers have another `__main__`, so `cloudpickle` must meet a function to copy.
    return type(compiled), (compiled._original, *options)


def renamed(fn: Any, attribute: str) -> types.FunctionType:
    """Return a copy of a function, which `pickle` looks for in an attribute of its namesake."""
    copy = types.FunctionType(fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__)
    copy.__kwdefaults__ = fn.__kwdefaults__
    functools.update_wrapper(copy, fn)
    del copy.__wrapped__  # type: ignore[attr-defined]
    copy.__qualname__ += f".{attribute}"
    return copy
