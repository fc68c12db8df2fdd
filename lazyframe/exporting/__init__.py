"""`export`: a function and its state as an object file, for a program that has no Python."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lazyframe.exporting import processors
from lazyframe.exporting.assembly import assemble
from lazyframe.exporting.header import header
from lazyframe.exporting.interface import traced
from lazyframe.graph import Graph
from lazyframe.tracing.capture import as_function

_KEYWORDS = re.compile(
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|"
    "inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|"
    "union|unsigned|void|volatile|while"
)
_PROJECT = """\
# Written by lazyframe. After add_subdirectory, link a program to a library that is named here.
cmake_minimum_required(VERSION 3.13)
project(exported LANGUAGES NONE)
"""
_LIBRARY = """
add_library({name} INTERFACE)
target_include_directories({name} INTERFACE "${{CMAKE_CURRENT_LIST_DIR}}")
target_link_libraries({name} INTERFACE "${{CMAKE_CURRENT_LIST_DIR}}/{name}.o" -lm -lpthread)
"""


def export(
    fn: Callable[..., Any] | Graph,
    *example_args: Any,
    path: str | os.PathLike[str],
    name: str = "step",
    target: str | None = None,
) -> None:
    """Write `name.h`, `name.o` and a `CMakeLists.txt` into the folder `path`. `fn` does not run.

    The arrays among the examples give the inputs' shapes and dtypes, and captured tensors become
    the state. `target` names a processor other than this one, such as "avx2" or "aarch64".
    """
    is_word = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not is_word or _KEYWORDS.fullmatch(name):
        raise ValueError(f"name must be a C identifier, and {name!r} is not")
    function = as_function(fn) if isinstance(fn, Graph) else fn
    if not callable(function):
        raise TypeError(f"export needs a function or a graph, not a {type(fn).__name__}")
    folder, processor = Path(path), processors.find(target)
    interface = traced(function, example_args)
    code = assemble(interface, name, processor)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.o").write_bytes(code)
    (folder / f"{name}.h").write_text(header(interface, name, processor), encoding="utf-8")
    _add_library(folder / "CMakeLists.txt", _LIBRARY.format(name=name))


def _add_library(file: Path, library: str) -> None:
    """Add to the libraries of earlier exports, and leave alone a file that is the user's."""
    text = file.read_text(errors="replace") if file.exists() else _PROJECT
    if not text.startswith(_PROJECT):
        warnings.warn(f"{file} is not lazyframe's, and is left as it is", stacklevel=3)
    elif library not in text:
        file.write_text(text + library)
