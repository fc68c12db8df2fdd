"""Following values to the places that traced code can read.

From a value a survey follows items, and the attributes that are among its `names`. It notes each
place that it comes to, with the value that was there.
"""

from __future__ import annotations

import array
import contextlib
import dataclasses
import enum
import functools
import gc
import inspect
import operator
import types
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, MappingView, Set
from typing import Any

import numpy as np

from lazyframe import tree
from lazyframe.tensor.frames import RuntimeNumber
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.generators import Generators
from lazyframe.tracing.compile.places import (
    ATTRIBUTE,
    CELL,
    CONTAINERS,
    ENTRY,
    ITEM,
    MISSING,
    PARTS,
    SEQUENCES,
    Access,
    Place,
    Source,
    access_to,
    fixed,
    is_plain,
    items_of,
    steps_into,
)
from lazyframe.tracing.compile.reads import (
    WHOLE,
    Need,
    Origin,
    Reads,
    Use,
    home_of,
    is_library,
    origin_of,
)

# A longer container of plain values is compared as a whole, and not by a line for each item.
MOST_PLAIN_ITEMS = 64

_EMPTY_CELL = types.CellType()
_HOLDERS: tuple[type, ...] = (*CONTAINERS, *PARTS, types.CellType, Iterator, MappingView)


class Survey:
    """The places that have been reached, each after its parent."""

    def __init__(self, *, copies_arrays: bool) -> None:
        self.places: dict[Source, Place] = {}
        self.arrays: list[Place] = []
        self.names: dict[str, set[Use]] = defaultdict(set, __wrapped__={WHOLE}, __call__={WHOLE})
        self.generators = Generators()
        self._array_sites: set[Hashable] = set()  # the operations that arrays are handed to
        self._copies_arrays = copies_arrays
        self._opaque: set[int] = set()
        self._first: dict[int, Place] = {}
        self._holders: dict[Place, dict[str, Any]] = {}  # each with what its classes have
        self._functions: dict[int, list[Place]] = defaultdict(list)  # by their code
        self._codes: dict[int, tuple[types.CodeType, Reads | None]] = {}
        self._growing: dict[int, dict[Any, Any]] = {}  # the first items of what is appended to
        self._probes: set[str] = set()
        # By its holder and its key, the first value of what may be changed and only then be read.
        self._before: dict[int, dict[Any, Any]] = defaultdict(dict)
        self._stored: dict[Source, Place] = {}  # what code assigns, where no read may lead
        self._stored_attributes: set[str] = set()
        self._is_reflective = False
        self._waiting: deque[tuple[Place, Use]] = deque()

    def read_settings(self) -> None:
        """Follow all attributes of modules and dataclasses, which a copy of one may have kept."""
        for holder in self._holders:
            if tree.is_node_class(type(holder.value)):
                for name in _attributes(holder.value):
                    self._read_attribute(holder, name, [WHOLE])
        self._follow()

    def _start_at(self, value: Any) -> None:
        self._want(self._place(fixed(value), value, None), [WHOLE])

    def _note_stores(self, holder: Place, access: Access, keys: Iterable[Hashable]) -> None:
        holder = holder.same_as or holder
        for source in (holder.source.step(access, key) for key in keys):
            self._stored.setdefault(source, Place(source, source.own(holder.value), holder))

    def _earlier(self, holder: Place) -> dict[Any, Any]:
        is_module = isinstance(holder.value, types.ModuleType)  # whose code sees them as globals
        return self._before[id(vars(holder.value) if is_module else holder.value)]

    def _note_before(self, holder: Place, names: Set[str]) -> None:
        own = _attributes(holder.value)
        for name in names & own.keys():
            self._earlier(holder).setdefault(name, own[name])

    def _read_closure(self, function: Place, reads: Reads) -> None:
        fn = function.value
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(fn, name):
                self._visit(function, ATTRIBUTE, name, [WHOLE])
        for number, name in enumerate(fn.__code__.co_freevars):
            if name in reads.cells or name in reads.stored_cells:
                holder = self._child(self._child(function, ATTRIBUTE, "__closure__"), ITEM, number)
                if name in reads.stored_cells:
                    self._note_stores(holder, CELL, ["cell_contents"])
                if name in reads.cells and holder.value != _EMPTY_CELL:
                    self._visit(holder, CELL, "cell_contents", reads.cells[name], name)

    def _read_attributes(self, holder: Place, names: Iterable[str]) -> None:
        own, inherited = _attributes(holder.value), self._holders[holder]
        if self._is_reflective and _is_record(holder.value):
            for name in (*own, *inherited):
                if isinstance(name, str) and not name.startswith("__"):
                    self._read_attribute(holder, name, [WHOLE])
        for name in names:
            if name in own or name in inherited or name in self._probes:
                self._read_attribute(holder, name, self.names[name])

    def _read_attribute(self, holder: Place, name: str, uses: Iterable[Use]) -> None:
        own, inherited = _attributes(holder.value), self._holders[holder]
        found: Any = inherited.get(name)
        if isinstance(found, property | functools.cached_property):  # reading it would run code
            getter = found.fget if isinstance(found, property) else found.func
            self._start_at(getter)
            if not isinstance(found, property):
                self._visit(self._child(holder, ATTRIBUTE, "__dict__"), ENTRY, name, uses)
        elif name in own or isinstance(found, types.MemberDescriptorType):
            self._visit(holder, ATTRIBUTE, name, uses)
        elif isinstance(found, types.FunctionType | classmethod | staticmethod):
            function: Any = found if isinstance(found, types.FunctionType) else found.__func__
            if not is_library(inspect.unwrap(function)):
                self._visit(holder, ATTRIBUTE, name, uses)
        elif not hasattr(type(found), "__get__") and (
            name in inherited or "__getattr__" not in {*own, *inherited}
        ):
            self._visit(holder, ATTRIBUTE, name, uses)

    def _place(self, source: Source, value: Any, parent: Place | None) -> Place:
        if source not in self.places:
            place = self.places[source] = Place(source, value, parent)
            place.name = str(source.key) if source.access is ATTRIBUTE else None
            if not is_plain(value) and not (type(value) is tuple and not value):
                first = self._first.setdefault(id(value), place)
                place.same_as = None if first is place else first
        return self.places[source]

    def _child(self, parent: Place, access: Access, key: Any) -> Place:
        parent = parent.same_as or parent
        source = parent.source.step(access, key)
        if source in self.places:
            return self.places[source]
        value = self._earlier(parent).get(key, access.get(parent.value, key))
        return self._place(source, value, parent)

    def _visit(
        self, parent: Place, access: Access, key: Any, uses: Iterable[Use], name: str | None = None
    ) -> None:
        value = access.get(parent.value, key)
        is_growing = Use(need=Need.WRITE) in uses and isinstance(value, CONTAINERS)
        if is_growing and id(value) not in self._growing:
            self._growing[id(value)] = items_of(value)
            if (first := self._first.get(id(value))) and any(x.keys for x in first.uses):
                self._want(first, [WHOLE])
        if matter := [use for use in uses if _matters(value, use)]:
            place = self._child(parent, access, key)
            place.name = name or place.name
            self._want(place, matter)
        elif Use(need=Need.COUNT) in uses:
            self._earlier(parent).setdefault(key, value)

    def _want(self, place: Place, uses: Iterable[Use]) -> None:
        place = place.same_as or place
        self._waiting.extend((place, use) for use in uses)

    def _follow(self) -> None:
        while self._waiting:
            place, use = self._waiting.popleft()
            if use in place.uses or is_plain(place.value) or id(place.value) in self._opaque:
                continue
            if not place.uses:
                self._open(place)
            place.uses.add(use)
            if isinstance(place.value, CONTAINERS):
                self._read_items(place, use)
            elif isinstance(place.value, np.ndarray):
                self._array_sites.add(use.site)
            elif use.need is Need.ALL and place.content is None and _is_foreign(place.value):
                with contextlib.suppress(Exception):  # then the trace cannot read it either
                    place.content = np.asarray(place.value).copy()

    def _open(self, place: Place) -> None:
        value, kind = place.value, type(place.value)
        self.generators.note(value)
        for access, key in steps_into(kind):
            self._visit(place, access, key, [WHOLE])
        if isinstance(value, np.ndarray):
            place.content = np.array(value) if self._copies_arrays else None
            self.arrays.append(place)
            for index, item in np.ndenumerate(value) if value.dtype == object else ():
                if not is_plain(item):
                    self._visit(place, ITEM, index, [WHOLE])
        elif kind is operator.attrgetter:
            self._is_reflective = True
            for holder in self._holders:
                self._read_attributes(holder, ())
        elif kind is types.BuiltinMethodType:
            self._start_at(value.__self__)
        elif isinstance(value, types.FunctionType):
            self._open_function(place)
        elif isinstance(value, types.ModuleType | type):
            if not is_library(value):
                self._hold(place, value.__mro__ if isinstance(value, type) else ())
        elif not issubclass(kind, Tensor | RuntimeNumber) and kind not in (*CONTAINERS, *PARTS):
            self._hold(place, kind.__mro__)
            if tree.is_node_class(kind):
                self._open_node(place)

    def _open_function(self, place: Place) -> None:
        fn = place.value
        if origin_of(fn.__code__.co_filename) is Origin.TRUSTED:
            if wrapped := fn.__dict__.get("__wrapped__"):
                self._start_at(wrapped)
            return
        self._hold(place, ())
        self._functions[id(fn.__code__)].append(place)
        if reads := self._codes.get(id(fn.__code__), (None, None))[1]:
            self._read_closure(place, reads)

    def _open_node(self, place: Place) -> None:
        """Follow what `tree.flatten` would find, since no name leads there."""
        if dataclasses.is_dataclass(place.value):
            names = [entry.name for entry in dataclasses.fields(place.value)]
        else:
            attributes = self._child(place, ATTRIBUTE, "__dict__")
            if attributes.value is MISSING:
                return
            names, attributes.length = list(attributes.value), len(attributes.value)
        is_argument = dataclasses.is_dataclass(place.value) and place.source.path()[0].root is None
        for name in names:
            self._visit(place, ATTRIBUTE, name, [WHOLE if is_argument else Use(need=Need.TREE)])

    def _hold(self, place: Place, classes: Iterable[type]) -> None:
        inherited = {k: v for cls in reversed([*classes][:-1]) for k, v in vars(cls).items()}
        self._holders[place] = inherited
        self._note_stores(place, ATTRIBUTE, self._stored_attributes)
        self._read_attributes(place, list(self.names))

    def _read_items(self, place: Place, use: Use) -> None:
        container = place.value
        is_sequence, access = isinstance(container, SEQUENCES), access_to(container)
        key = use.keys[0] if use.keys else None
        # What is appended moves the other items, and one from the end has two keys.
        is_moving = id(container) in self._growing and use.keys
        is_from_end = is_sequence and isinstance(key, int) and key < 0
        if is_moving or (is_from_end and (use.need is Need.COUNT or self._earlier(place))):
            use, key = WHOLE, None
        if use.need is Need.STORE and len(use.keys) == 1:
            self._note_stores(place, access, use.keys)
        elif (use.keys and isinstance(container, Mapping) and key in container) or (
            is_sequence and isinstance(key, int) and -len(container) <= key < len(container)
        ):
            self._visit(place, access, key, [use._replace(keys=use.keys[1:])])
        elif use.need is Need.SIZE and not use.keys:
            place.length = len(container)
        elif use.need is not Need.WRITE or use.keys:
            if place.items is None:
                place.items, place.length = items_of(container), len(container)
                is_long = len(container) > MOST_PLAIN_ITEMS or isinstance(container, set)
                is_flat = all(map(is_plain, place.items.values()))
                place.is_bulk = is_long and is_flat and not self._earlier(place)
            inner = Use(need=Need.TREE) if use.need is Need.TREE else WHOLE
            for key in () if place.is_bulk else items_of(container):
                self._visit(place, access, key, [inner])


def parts_of(value: Any) -> list[Any]:
    """Return all that a container, a closure or an object of the user's refers to, but no class."""
    if type(value) is types.FunctionType:
        return [value.__closure__, value.__defaults__]
    is_holder = isinstance(value, _HOLDERS) or _is_record(value)
    if not is_holder or isinstance(value, type | types.ModuleType | enum.Enum):
        return []
    return [x for x in gc.get_referents(value) if not isinstance(x, type | types.ModuleType)]


def _attributes(value: Any) -> Mapping[str, Any]:
    """Return what an object has of its own. Those of a class count as inherited."""
    return {} if isinstance(value, type) else getattr(value, "__dict__", {})


def _is_record(value: Any) -> bool:
    """Whether an object is the user's own, so that reading all its attributes does not lead far."""
    kind = value if isinstance(value, type | types.ModuleType) else type(value)
    is_bare = kind.__name__.endswith("Namespace") or dataclasses.is_dataclass(kind)
    return is_bare or home_of(kind) in (Origin.USER, Origin.CLIENT)


def _is_foreign(value: Any) -> bool:
    """Whether a value is an array of another library, or of Python."""
    kind = type(value)
    if issubclass(kind, Tensor | RuntimeNumber | np.ndarray):
        return False
    is_installed = hasattr(kind, "__array__") and home_of(kind) is not Origin.USER
    return is_installed or kind in (array.array, bytearray, memoryview)


def _matters(value: Any, use: Use) -> bool:
    """Whether a use of a value can change what is traced."""
    if use.need is Need.TREE:
        return _holds_tensors(value) or callable(value)
    if use.keys:
        return True
    if use.need is Need.COUNT:
        return not is_plain(value)
    return use.need is not Need.WRITE or type(value) not in CONTAINERS


def _holds_tensors(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(_holds_tensors, value.values() if type(value) is dict else value))
    return isinstance(value, Tensor) or tree.is_node_class(type(value))
