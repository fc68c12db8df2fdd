"""The part of a script that finds a call's values, and checks that they suit the trace."""

from __future__ import annotations

import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lazyframe import tree
from lazyframe.tensor.linked import Derived
from lazyframe.tensor.storage import located
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.inputs import same_content
from lazyframe.tracing.compile.numbers import Number, is_math, is_number
from lazyframe.tracing.compile.places import (
    ARGS,
    CONTAINERS,
    KWARGS,
    MISSING,
    PARTS,
    Place,
    Source,
    has_items,
    is_plain,
    is_same,
)
from lazyframe.tracing.compile.reads import Need, is_library
from lazyframe.tracing.compile.script import Code, Script
from lazyframe.tracing.compile.stand_ins import is_partial
from lazyframe.tracing.compile.trace import Taken, Trace


class Guards:
    """Guards for each place of a trace.

    What is captured is *pinned*, compared by identity, until it is seen to change. From then on it
    is *loose*, as arguments are: any tensor of its type will do, or any module of its structure.
    """

    def __init__(self, trace: Trace, script: Script) -> None:
        self.trace, self.script = trace, script
        self.names: dict[Place, Code] = {}
        self.objects: dict[int, Code] = {}  # the name of each object that the function was given
        self.bases: dict[int, Code] = {}
        self.tensors: list[Tensor] = []  # the bases, whose types are left to the body to check
        self.hopes: list[tuple[Source, Callable[[Any], bool]]] = []
        self.math: set[Source] = set()
        self.contents: list[tuple[Source, Any]] = []
        self._loose: set[Place] = set()
        self._pinned: set[Place] = set()
        self._constant: set[Place] = set()
        self._slides = {id(view) for view, _ in trace.stand_ins.slides}
        self._classify_arrays([x for versions in trace.taken.values() for x in versions])
        for place in trace.watch.places.values():
            if not place.is_unread:
                self._guard(place)
        self._replay_numbers()

    def base(self, base: Tensor) -> Code:
        """Return the name of the tensor that plays the part of `base` in a call."""
        return self.bases.get(id(base)) or self.script.name(base)

    def number(self, x: Any) -> Code:
        """Return the name of a `Number`'s value in a call, or of any other value."""
        if type(x) is Number and x.ledger is self.trace.ledger:
            return self.objects[id(x)]
        return self.script.name(x.value if type(x) is Number else x)

    def captured_arrays(self) -> list[Code]:
        """Return the names of the NumPy arrays whose content counts, and that are no arguments."""
        taken = (x.array for versions in self.trace.taken.values() for x in versions)
        names = [self.objects.get(id(x)) or self.script.name(x) for x in taken]
        return names + [self.names[x] for x in self._computed]

    def _classify_arrays(self, taken: list[Taken]) -> None:
        """Find the captured arrays that NumPy may have computed on, whose content counts."""
        computed = set()
        for place in self.trace.watch.arrays:
            sites = {site for x in taken if place in x.places for site in x.sites}
            if self.trace.stand_ins.tensor_for(place.value) is not None:
                sites |= self.trace.argument_sites
            sites = set(filter(self.trace.watch.always_took, sites))
            uses = (use for use in place.uses if use.need not in (Need.SIZE, Need.FORM))
            if any(use.site not in sites for use in uses):
                computed.add(place)
        self.frozen = {id(x) for x in taken if computed.intersection(x.places)}
        self._computed = computed.union(*(x.places for x in taken if id(x) in self.frozen))
        live = (x for x in taken if id(x) not in self.frozen)
        self._viewed = {place for x in live for place in x.places if place.value is not x.array}

    def _look_up(self, place: Place) -> Code:
        script, source = self.script, place.source
        if source in (ARGS, KWARGS):
            self._loose.add(place)
            return Code(source.key)
        is_closure = "__closure__" in (source.key, source.parent and source.parent.key)
        if place.parent is None or (is_closure and place.parent in self._pinned):
            self._constant.add(place)
            self._pinned.add(place)
            return script.name(place.value)
        changing = self.trace.changing or ()
        if place.parent in self._loose or source in changing or place in self.trace.stores:
            self._loose.add(place)
        step = script.code(source.access.template, self.names[place.parent], source.key, MISSING)
        return script.lookup(step, self.trace.stand_ins.original(place.value))

    def _guard(self, place: Place) -> None:
        trace, script = self.trace, self.script
        name = self.names[place] = self._look_up(place)
        value = trace.stand_ins.original(place.value)
        kind = type(value)
        if kind is Number or (kind is Tensor and trace.owns(value)):  # the trace put it there
            if kind is Number and value.ledger is not trace.ledger:
                script.miss_if("{} is not {}", name, value)
            return
        if type(place.value) is Number:
            script.miss_if("type({}) is not {}", name, kind)
            if id(place.value) in self.objects:  # a class's number, which an instance shows too
                script.miss_if("{} is not {}", name, self.objects[id(place.value)])
        elif is_plain(value):
            self._guard_value(name, value)
            if is_number(value) and _can_stand_in(place):
                self._hope_for(place, value)
            return
        elif id(value) in self.objects:
            if name != self.objects[id(value)]:
                script.miss_if("{} is not {}", name, self.objects[id(value)])
        elif kind is Tensor:
            self._guard_tensor(place, name, value)
        elif isinstance(value, np.ndarray):
            self._guard_array(place, name, value)
        elif place.source.parent and place not in self._constant:
            self._guard_object(place, name, value)
        if isinstance(value, CONTAINERS):
            self._guard_items(place, name)
        if id(place.value) in self._slides:  # the function also reached the view itself
            self._pin(place, name, value)
        if place in self._computed:
            self._guard_content(place, name)
        elif place.content is not None and not isinstance(value, np.ndarray):
            self._guard_content(place, script.call(np.asarray, name))
        if is_math(value) and _can_stand_in(place):
            self.math.add(place.source)
        self.objects.setdefault(id(place.value), name)
        if not is_plain(value):
            self.objects.setdefault(id(value), name)

    def _guard_value(self, name: Code, value: Any) -> None:
        self.script.miss_if("{0} is not {1} and not {2}({0}, {1})", name, value, is_same)

    def _pin(self, place: Place, name: Code, value: Any) -> None:
        if place in self._loose and type(value).__weakrefoffset__:  # let an argument die
            self.script.miss_if("{} is not {}()", name, weakref.ref(value))
            self.script.miss_if("{} is None", name)
        else:
            self._pinned.add(place)
            self.script.miss_if("{} is not {}", name, value)

    def _hope_for(self, place: Place, value: Any) -> None:
        self.hopes.append((place.source, lambda x: type(x) is not type(value) or is_same(x, value)))

    def _guard_object(self, place: Place, name: Code, value: Any) -> None:
        kind, script = type(value), self.script
        is_function = kind is types.FunctionType and not is_library(value)
        is_structure = is_function or tree.is_node_class(kind)
        is_holder = isinstance(value, CONTAINERS) or kind in (*PARTS, types.CellType)
        if is_holder or (is_structure and place in self._loose):
            script.miss_if("type({}) is not {}", name, kind)
            if is_function:
                script.miss_if("{}.__code__ is not {}", name, value.__code__)
                script.miss_if("{}.__globals__ is not {}", name, value.__globals__)
        elif kind is types.BuiltinMethodType:
            script.miss_if("{} != {}", name, value)
        else:
            self._pin(place, name, value)
            if is_structure:
                self._hope_for(place, value)

    def _guard_items(self, place: Place, name: Code) -> None:
        script = self.script
        if place.is_bulk:
            script.miss_if("not {}", script.call(has_items, name, place.items))
        elif place.items and isinstance(place.value, Mapping):
            script.miss_if("[*{}] != {}", name, list(place.items))
        elif place.length is not None:
            script.miss_if("len({}) != {}" if place.length else "{}", name, place.length)

    def _guard_array(self, place: Place, name: Code, array: Any) -> None:
        script = self.script
        if place in self._viewed:
            self._pin(place, name, array)
        script.miss_if("type({}) is not {}", name, type(array))
        script.miss_if("{}.shape != {}", name, array.shape)
        script.miss_if("{}.dtype != {}", name, array.dtype)

    def _guard_content(self, place: Place, array: Code) -> None:
        self.script.miss_if("not {}({}, {})", same_content, array, place.content)
        self.contents.append((place.source, place.content))

    def _guard_tensor(self, place: Place, name: Code, tensor: Tensor) -> None:
        script = self.script
        base, layout = located(tensor)
        if type(base) is Derived:  # it is read through its owner, which no source leads to
            self._pin(place, name, tensor)
            return
        if place not in self._loose:
            self._pin(place, name, tensor)
            self._hope_for(place, tensor)
        if tensor._view:
            script.miss_if("type({}._view.base) is {}", name, Derived)
            if id(tensor) in self._slides:
                script.miss_if("{}._view.layout.shape != {}", name, layout.shape)
                script.miss_if("{}.dtype is not {}", name, tensor.dtype)
                script.miss_if("{}.device is not {}", name, tensor.device)
                return
            script.miss_if("{}._view.layout != {}", name, layout)
            name = script.lookup(f"{name}._view.base", base)
            if is_partial(tensor) and _can_stand_in(place):
                self.hopes.append((place.source, lambda x: not _has_slid(x, layout)))
        if id(base) in self.bases:
            script.miss_if("{} is not {}", name, self.bases[id(base)])
        else:
            self.bases[id(base)] = name
            self.tensors.append(base)

    def _replay_numbers(self) -> None:
        script = self.script
        for function, operands, result in self.trace.ledger.steps:
            call = script.call(function, *map(self.number, operands))
            if type(result) is Number:
                name = self.objects[id(result)] = script.lookup(call, result.value)
                script.miss_if("type({}) is not {}", name, result.kind)
            else:
                self._guard_value(script.lookup(call, result), result)


def _can_stand_in(place: Place) -> bool:
    """Whether a trace can put something else in a place, if need be in a new tuple."""
    holder = place.parent
    while holder and isinstance(holder.value, tuple) and holder.parent:
        holder = holder.parent
    if holder is None or holder.source is ARGS:
        return holder is not None
    return type(holder.value) not in (*PARTS, tuple, types.MappingProxyType)


def _has_slid(x: Any, layout: Any) -> bool:
    return type(x) is Tensor and x.shape == layout.shape and located(x).layout != layout
