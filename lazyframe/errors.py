"""The library's exceptions, which point at the user's line and say what to do."""

from __future__ import annotations

import linecache
import os
from typing import NoReturn

from lazyframe.callers import package_of, user_frames


def user_line() -> str:
    """Return `file:line: source` for the innermost caller outside us, NumPy and SciPy."""
    own = (x for x in user_frames() if package_of(x) not in ("numpy", "scipy"))
    if not (frame := next(own, None)):
        return ""
    path, number = frame.f_code.co_filename, frame.f_lineno
    return f"{os.path.basename(path)}:{number}: {linecache.getline(path, number).strip()}"


class Absent:
    """In place of an attribute that other libraries have, an error that says what to do."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __get__(self, *_: object) -> NoReturn:
        raise AttributeError(self.message)

    __set__ = __get__


class LazyframeError(Exception):
    """A problem, the call that had it, the user's line and a remedy."""

    def __init__(self, problem: str, *, remedy: str = "", call: str = "") -> None:
        super().__init__(problem)
        self.call = call
        self.line = user_line()
        self.remedy = remedy

    def __str__(self) -> str:
        head = f"{self.call}: {self.args[0]}" if self.call else self.args[0]
        return "\n  ".join(part for part in (head, self.line, self.remedy) if part)


class ShapeError(LazyframeError, ValueError):
    """The operands' shapes do not suit the operation."""


class DTypeError(LazyframeError, TypeError):
    """The operands' dtypes do not suit the operation."""


class TraceError(LazyframeError, TypeError):
    """Traced code did something that a graph cannot record, such as asking for a value."""


class DeviceError(LazyframeError, RuntimeError):
    """A device is missing, or an operation mixes two."""


class DeviceMemoryError(DeviceError, MemoryError):
    """A GPU has no room for an array."""


class DistributedError(LazyframeError, RuntimeError):
    """The ranks of a job cannot work together."""


class GraphError(LazyframeError, ValueError):
    """A graph is not well formed."""
