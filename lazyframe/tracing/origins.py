"""Whose code is running, which decides how much of what it reads is guarded."""

from __future__ import annotations

import enum
import functools
import os
import sys
import sysconfig
import types
from typing import Any

from lazyframe.callers import LIBRARY_FOLDERS


class Origin(enum.Enum):
    """Whose code a file holds, which decides what of it is watched."""

    USER = enum.auto()  # everything
    PACKAGE = enum.auto()  # attributes and cells, but of its globals only settings and arrays
    CLIENT = enum.auto()  # `nn` and `optim`: attributes and cells
    TRUSTED = enum.auto()  # nothing


_CLIENTS = (os.path.join(LIBRARY_FOLDERS[0], "nn", ""), LIBRARY_FOLDERS[1])
_TRUSTED = (*LIBRARY_FOLDERS, "<frozen ")
_DEPENDENCIES = [
    f"-packages{os.sep}{name}{os.sep}"
    for name in ("llvmlite", "ml_dtypes", "numpy", "optree", "platformdirs")
]


@functools.lru_cache(maxsize=4096)
def origin_of(file: str) -> Origin:
    if file.startswith(_CLIENTS):
        return Origin.CLIENT
    if file.startswith(_TRUSTED) or any(folder in file for folder in _DEPENDENCIES):
        return Origin.TRUSTED
    if "site-packages" in file or "dist-packages" in file:
        return Origin.PACKAGE
    return Origin.TRUSTED if file.startswith(sysconfig.get_path("stdlib")) else Origin.USER


def home_of(value: Any) -> Origin:
    """Return whose a module, a class or a function is."""
    if isinstance(value, types.FunctionType):
        return origin_of(value.__code__.co_filename)
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__)
    if file := getattr(module, "__dict__", {}).get("__file__"):
        return origin_of(file)
    is_built_in = module is not None and module.__name__ in sys.builtin_module_names
    return Origin.TRUSTED if is_built_in else Origin.USER


def is_library(value: Any) -> bool:
    """Whether a module, a class or a function is part of Python, NumPy or this library."""
    return home_of(value) in (Origin.TRUSTED, Origin.CLIENT)


def is_importing(frame: types.FrameType | None, start: types.FrameType) -> bool:
    """Whether a frame is part of an import that began after `start`."""
    while frame and frame is not start:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
