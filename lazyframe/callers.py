"""Looking at the code that has called the library."""

from __future__ import annotations

import dis
import functools
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

_ROOT = os.path.dirname(os.path.dirname(__file__))
LIBRARY_FOLDERS = tuple(os.path.join(_ROOT, name, "") for name in ("lazyframe", "optim"))


def user_frames(until: CodeType | None = None) -> Iterator[FrameType]:
    """Yield the running frames outside the library, from the innermost to one that runs `until`."""
    frame = sys._getframe().f_back
    while frame and frame.f_code is not until:
        if not frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
            yield frame
        frame = frame.f_back


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def callee(frame: FrameType | None) -> str:
    """Return the name of the function that a frame is calling. One written in C has no frame."""
    if not frame or not (step := _callee_step(frame.f_code, frame.f_lasti)):
        return ""
    name = str(step.argval)
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return name
    return getattr(frame.f_locals.get(name, frame.f_globals.get(name)), "__name__", name)


@functools.lru_cache(maxsize=256)
def _callee_step(code: CodeType, offset: int) -> dis.Instruction | None:
    """Return the last load of a name that starts at the line and the column where a call does."""
    *before, call = (x for x in dis.get_instructions(code) if x.offset <= offset)
    if "CALL" not in call.opname or not call.positions:
        return None
    names = (x for x in reversed(before) if "LOAD" in x.opname and isinstance(x.argval, str))
    return next((x for x in names if x.positions and x.positions[::2] == call.positions[::2]), None)
