"""What a code object may read, how it uses each value, and whose code it is.

This looks at bytecode, and errs towards reading more. What it does not understand is `WHOLE`.
"""

from __future__ import annotations

import dis
import enum
import functools
import itertools
import os
import sys
import sysconfig
import types
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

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


class Need(enum.Enum):
    """How much of a value some code depends on."""

    ALL = enum.auto()
    SIZE = enum.auto()  # `len(x)`
    FORM = enum.auto()  # `x.shape`, `x.dtype`
    COUNT = enum.auto()  # `x += 1`, which only counts if `x` is a number
    WRITE = enum.auto()  # `x.append(y)`
    STORE = enum.auto()  # `x[0] = y`, with a constant key
    TREE = enum.auto()  # which tensors, modules and functions it holds


class Use(NamedTuple):
    """One use of a value: the constant keys that lead on from it, and the need of what is there.

    `site` is the place in the source of the operation that the value is handed to.
    """

    keys: tuple[Hashable, ...] = ()
    need: Need = Need.ALL
    site: Hashable = None


WHOLE = Use()

_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_PADDING = {"CACHE", "EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "PUSH_NULL", "RESUME"}
_WRITERS = {"add", "append", "appendleft", "extend"}
_SETTERS = {"__setattr__", "setattr"}
_REFLECTORS = {"__dict__", "asdict", "astuple", "attrgetter", "delattr", "vars", *_SETTERS}
_METADATA = {"dtype", "ndim", "shape", "size"}


class Reads:
    """The uses of each name by a code object, and by those that are defined in it."""

    def __init__(self) -> None:
        self.globals: dict[str, set[Use]] = defaultdict(set)
        self.cells: dict[str, set[Use]] = defaultdict(set)
        self.attributes: dict[str, set[Use]] = defaultdict(set)
        self.imports: set[str] = set()
        self.assigned: set[str] = set()
        self.stored_attributes: set[str] = set()  # those of `assigned` that do more than count
        self.stored_cells: set[str] = set()
        self.stored_globals: set[str] = set()
        self.codes: list[types.CodeType] = []
        self.sites: dict[int, Hashable] = {}  # of the first code alone, by their offsets
        self.probes: set[str] = set()  # attributes whose absence counts
        self.asks_type = False  # whether it may test `type(x) is float`
        self.is_reflective = False  # whether it reads attributes that it does not name
        self.assigns_any = False  # whether it may assign to what it does not name


@functools.lru_cache(maxsize=4096)
def reads_of(code: types.CodeType, file: str) -> Reads:
    """Return what a code object reads. Equal ones may be in different files."""
    reads, waiting = Reads(), [code]
    while waiting:
        reads.codes.append(code := waiting.pop())
        waiting += (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
        steps = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
        for at in range(len(steps)):
            _note(reads, steps, at, file)
    names = {*reads.globals, *reads.attributes}
    reads.is_reflective |= not names.isdisjoint(_REFLECTORS)
    reads.assigns_any = not names.isdisjoint({"globals", *_SETTERS})
    return reads


def site_of(frame: types.FrameType) -> Hashable:
    """Return the site of the instruction that a frame is running."""
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    return frame.f_code.co_filename, next(positions)


def _note(reads: Reads, steps: list[dis.Instruction], at: int, file: str) -> None:
    kind, name = steps[at].opname, steps[at].argval
    if kind in ("LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL"):
        reads.globals[name].add(_use(reads, steps, at, file))
        if name in ("getattr", "hasattr"):
            _note_probe(reads, steps, at)
        if name == "type":
            near = {step.argval for step in steps[at : at + 9] if step.opname == kind}
            reads.asks_type |= not near.isdisjoint(("int", "float"))
        if name == "globals":
            for text in (step.argval for step in steps if step.opname == "LOAD_CONST"):
                reads.globals[str(text)].add(WHOLE)
    elif kind in ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF", "DELETE_DEREF"):
        reads.cells[name].add(_use(reads, steps, at, file))
    elif kind in _ATTRIBUTES or kind == "DELETE_ATTR":
        reads.attributes[name].add(_use(reads, steps, at, file))
    elif kind in ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL"):
        reads.assigned.add(name)
        if kind == "STORE_ATTR" and not _is_count(steps[max(at - 3, 0) : at]):
            reads.stored_attributes.add(name)
        elif kind != "STORE_ATTR" and not _is_count(steps[max(at - 2, 0) : at]):
            (reads.stored_cells if kind == "STORE_DEREF" else reads.stored_globals).add(name)
    elif kind == "MATCH_CLASS":
        reads.is_reflective = True
    elif kind == "IMPORT_NAME":
        reads.imports.add(name)


def _note_probe(reads: Reads, steps: list[dis.Instruction], at: int) -> None:
    """Note the name in `getattr(x.y, "name")`, whose first instruction is `at`."""
    name = next((i for i in range(at + 2, len(steps)) if steps[i].opname != "LOAD_ATTR"), at)
    if steps[name].opname == "LOAD_CONST" and isinstance(text := steps[name].argval, str):
        taker = _taker(steps, name + 1)
        if taker and "CALL" in taker.opname and _start(taker) == _start(steps[at]):
            reads.attributes[text].add(WHOLE)
            reads.probes.add(text)
            return
    reads.is_reflective = True


def _start(step: dis.Instruction) -> Hashable:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname == "BINARY_OP" and step.argrepr == "[]")


def _is_count(steps: Sequence[dis.Instruction]) -> bool:
    """Whether the steps start by adding 1 in place. Any other step is state, such as a time."""
    is_one = len(steps) > 1 and steps[0].opname in _CONSTANTS and repr(steps[0].argval) == "1"
    return is_one and steps[1].argrepr == "+="


def _use(reads: Reads, steps: list[dis.Instruction], at: int, file: str) -> Use:
    """Follow the value that one instruction loads to the one that takes it."""
    keys: list[Hashable] = []
    before, at = steps[at - 1], at + 1
    while steps[at].opname in _CONSTANTS and _is_subscript(steps[at + 1]):
        keys.append(steps[at].argval)
        at += 2
    first, ahead = steps[at], steps[at : at + 6]
    if _is_count(ahead):
        return Use(tuple(keys), Need.COUNT)
    if first.opname in _CONSTANTS and ahead[1].opname == "COPY" and _is_count(ahead[4:]):
        return Use((*keys, first.argval), Need.COUNT)
    if first.opname in _CONSTANTS and ahead[1].opname == "STORE_SUBSCR":
        return Use((*keys, first.argval), Need.STORE)
    if first.opname in _ATTRIBUTES and first.argval in _WRITERS:
        return Use(tuple(keys), Need.WRITE)
    if first.opname in _ATTRIBUTES and first.argval in _METADATA:
        return Use(tuple(keys), Need.FORM)
    if before.opname == "LOAD_GLOBAL" and before.argval == "len" and "CALL" in first.opname:
        return Use(tuple(keys), Need.SIZE)
    if first.opname == "LOAD_ATTR" and first.argval in ("T", "mT"):
        at += 1
    taker = _taker(steps, at)
    site = taker and (file, taker.positions)
    if taker and len(reads.codes) == 1:
        reads.sites[taker.offset] = site
    return Use(tuple(keys), Need.ALL, site)


def _taker(steps: list[dis.Instruction], at: int) -> dis.Instruction | None:
    """Return the instruction that takes what is on top of the stack, if that is easy to see."""
    above = 0
    for step in map(steps.__getitem__, range(at, len(steps))):
        if step.opcode in dis.hasjrel or step.opname in ("COPY", "SWAP", "UNPACK_SEQUENCE"):
            break
        if step.opname in _ATTRIBUTES and not above:
            break
        above += dis.stack_effect(step.opcode, step.arg)
        if above <= 0:
            return step
    return None
