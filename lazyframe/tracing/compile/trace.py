"""One run of a function under `compile`."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazyframe import tree
from lazyframe.backends import memory
from lazyframe.callers import user_frames
from lazyframe.devices import Cuda
from lazyframe.dtypes import BOOL, Array, DType
from lazyframe.errors import TraceError
from lazyframe.graph import ArrayType, Node
from lazyframe.primitives.sources import literal
from lazyframe.tensor.indexing import Selection
from lazyframe.tensor.operands import is_known
from lazyframe.tensor.storage import claimed_device, located, read
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.inputs import readable, same_content
from lazyframe.tracing.compile.numbers import Ledger, Number
from lazyframe.tracing.compile.places import ARGS, KWARGS, Place, Source, fixed, is_plain
from lazyframe.tracing.compile.stand_ins import StandIns
from lazyframe.tracing.compile.survey import parts_of
from lazyframe.tracing.compile.watch import Watch
from lazyframe.tracing.frames import Recording

MOST_DEPTH = 200  # of a result


class TooGeneral(Exception):
    """The function needs the very values or views that were given stand-ins."""


@dataclass
class Taken:
    """A captured NumPy array, or a view of one, that became an input."""

    array: Array
    snapshot: Array
    parameter: Node
    places: list[Place]
    sites: set[Hashable] = field(default_factory=set)


class Trace(Recording):
    """The frame of `compile`, and all that it learns of a function.

    With `changing` it keeps numbers, views and captured arrays variable. With None it is exact.

    The function may have changed places that it read, as by `self.h = cell(self.h, x)`. If it
    only put trees there, those are the `stores` that each call repeats. Otherwise, as when it made
    its state on first use, returned tensors in an object or raised, the trace `is_spent` after one
    call, which fills in its `survivors`.
    """

    def __init__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        changing: Set[Source] | None,
        device: str | None = None,
    ) -> None:
        super().__init__("compile")
        self.device = device
        self.changing = changing
        self.ledger = Ledger(self)
        self.stand_ins = StandIns(args, kwargs)
        self.taken: dict[Hashable, list[Taken]] = {}
        self.argument_sites: set[Hashable] = set()  # where one was taken that is an argument too
        self.result: Any = None
        self.stores: dict[Place, Any] = {}
        self.survivors: list[Tensor] = []
        self.error: Exception | None = None  # that ended the function, after its earlier writes
        self.needs_values = False  # whether only the plain function can do what this one does
        self.is_spent = False
        self.kept: set[int] = set()
        self._failure: BaseException | None = None

    @property
    def has_variables(self) -> bool:
        """Whether an exact trace could go another way."""
        numbers = any(type(leaf) is Number for leaf in self.stand_ins.leaves.values())
        return numbers or bool(self.taken or self.stand_ins.slides)

    def variable_for(self, base: Tensor) -> Node:
        variable = super().variable_for(base)
        variable.device = self.device if type(self.device) is Cuda else claimed_device(base)
        return variable

    def run(self, fn: Callable[..., Any], *, is_call: bool = False) -> None:
        """Trace a function. If that `is_call`, its writes before an exception are to be kept."""
        stand_ins = self.stand_ins
        self.watch = Watch(fn)
        try:
            stand_ins.add_arrays()
            if self.changing is not None:
                stand_ins.add_variables(self.changing, self.ledger)
            stand_ins.add_aliases()
            self.watch.start({**stand_ins.call, fixed(fn): fn}, stand_ins.leaves)
            with self, self.watch.running(sys._getframe()):
                try:
                    self.result = fn(*stand_ins.call[ARGS], **stand_ins.call[KWARGS])
                except Exception as error:
                    if error is self._failure:
                        self.defer(literal(False, BOOL), error)
                    elif isinstance(error, TraceError) or self.has_variables or not is_call:
                        raise
                    else:
                        self.error = error
            if self.needs_values:  # and the function has caught the error
                raise TraceError("a NumPy array was written with a tensor")
            self.watch.generators.require_unused()
            if self.watch.asks_type and Number in map(type, stand_ins.leaves.values()):
                raise TooGeneral
            self._require_separate_slides()
            self._note_changes()
        finally:
            if not self.is_spent:
                for place in self.watch.changed():
                    place.assign(place.value)
            stand_ins.restore()

    def close(self) -> None:
        """Let go of the caller's data, since any tensor that was made here refers to this frame."""
        self.stand_ins.expire(self.scope, self.kept)
        self.__dict__ = {"parent": self.parent, "scope": self.scope}

    def check(self, ok: Node, error: BaseException) -> None:
        """One that is known to fail raises now. Unless it is caught, the trace ends with it."""
        # Only where a handler is waiting is it worth each call's time to find out in Python.
        has_handler = any(x.f_code.co_exceptiontable for x in user_frames(Trace.run.__code__))
        holds = self.ledger.outcome(ok) if self.ledger.inputs and has_handler else None
        try:
            super().check(ok if holds is None else literal(holds, BOOL), error)
        except BaseException as raised:
            self._failure = error if raised is error else None
            raise

    def take(self, array: Array, dtype: DType) -> Node:
        site = self.watch.note_take()
        if (argument := self.stand_ins.tensor_for(array)) is not None:
            self.argument_sites.add(site)
            return read(argument)
        places = [p for p in self.watch.arrays if np.may_share_memory(p.value, array)]
        if self.changing is None or not places:
            return super().take(array, dtype)
        versions = self.taken.setdefault((array.ctypes.data, array.shape, array.strides, dtype), [])
        if not versions or not same_content(readable(array), versions[-1].snapshot):
            variable = self.variable(ArrayType(array.shape, dtype))
            versions.append(Taken(array, memory.copy(array, dtype), variable, places))
        versions[-1].sites.add(site)
        return versions[-1].parameter

    def borrow(self, array: Array, base: Tensor) -> None:
        """Guards tell if a captured array is also read. One that was made here has no guards."""
        if not any(np.may_share_memory(place.value, array) for place in self.watch.arrays):
            self.needs_values = True
            super().borrow(array, base)

    def _require_separate_slides(self) -> None:
        """A slide is a copy, which is wrong if something else writes or reads the same base."""
        real = {id(base): located(view).base for view, base in self.stand_ins.slides}
        if not real:
            return
        used = [(real.get(key, outer.base), outer) for key, outer in self.outers.items()]
        written = [base for base, outer in used if outer.is_written]
        if bases_overlap(written, [base for base, outer in used if not outer.is_written]):
            raise TooGeneral
        for view, base in self.stand_ins.slides:
            if not located(view).layout.is_injective and self.outer(base).is_written:
                raise TooGeneral
        for leaf in tree.leaves((self.result, [place.now() for place in self.watch.changed()])):
            is_new_view = type(leaf) is Tensor and self.stand_ins.original(leaf) is leaf
            if is_new_view and id(located(leaf).base) in real:
                raise TooGeneral

    def _note_changes(self) -> None:
        stores = {place: place.now() for place in self.watch.changed()}
        given = {id(place.value) for place in self.watch.places.values()}
        made = contents([self.result, *stores.values()], lambda x: id(x) in given)
        for selection in (x for x in made if type(x) is Selection):
            raise selection.error
        if any(tree.is_node_class(type(x)) and id(x) not in given for x in made):
            self.watch.read_settings()
            given = {id(place.value) for place in self.watch.places.values()}
        leaves = tree.leaves(list(stores.values()))
        stored = {id(located(leaf).base) for leaf in leaves if type(leaf) is Tensor}
        after = self.watch.again()
        hidden = _enclosed([x for x in made if id(x) not in given and not split(x)[1]], given)
        left = [*(place.value for place in after), *hidden]
        bases = (located(x).base for x in left if type(x) is Tensor)
        traced = {id(x): x for x in bases if self.owns(x) and not is_known(self.read(x))}
        if (
            self.error is None
            and not hidden
            and traced.keys() <= stored
            and all(is_plain(leaf) or type(leaf) in (Tensor, Number) for leaf in leaves)
            and not any(place.is_reshaped() for place in self.watch.places.values())
            and not any(place.is_inherited() for place in stores)
            and self.watch.is_repeatable()
        ):
            self.stores = stores
            return
        self.is_spent, self.survivors = True, list(traced.values())
        self.kept = set(map(id, left))
        for place in after:
            is_assignable = place.parent and not isinstance(place.parent.value, tuple)
            if type(place.value) is Number and is_assignable:
                place.assign(place.value.value)
        self.stand_ins.copy_back()


def bases_overlap(written: list[Tensor], others: list[Tensor]) -> bool:
    """Whether a base that is written is listed twice."""
    ids = set(map(id, written))
    return len(ids) < len(written) or not ids.isdisjoint(map(id, others))


def split(value: Any) -> tuple[Sequence[Any], Callable[[list[Any]], Any] | None]:
    """Return a value's children, and what joins others into its like. A leaf has neither.

    This goes further than `tree`: a module comes apart into all its attributes, buffers included.
    """
    if type(value) in (list, tuple):
        return value, type(value)
    if tree.is_node_class(type(value)) and hasattr(value, "__dict__"):
        return list(vars(value).values()), functools.partial(_join, type(value), list(vars(value)))
    if not isinstance(value, tuple | dict | deque) and not tree.is_node_class(type(value)):
        return (), None
    children, structure = tree.flatten(value, lambda x: x is not value)
    return ((), None) if structure.is_leaf() else (children, structure.unflatten)


def contents(values: Sequence[Any], stop: Callable[[Any], bool]) -> list[Any]:
    """Return the values and all that is in them, but nothing from inside one that meets `stop`."""
    found: list[Any] = []
    for _ in range(MOST_DEPTH):
        found += values
        values = [child for x in values if not stop(x) for child in split(x)[0]]
        if not values:
            return found
    raise TraceError("a result contains itself", remedy="Return its tensors in a list or a dict.")


def _enclosed(values: list[Any], given: Set[int]) -> list[Any]:
    """Return what differs from call to call inside closures and objects that are no trees."""
    seen = {id(x): x for x in values}
    waiting, found = [x for x in values if type(x) is not Number], []
    while waiting:
        for x in parts_of(waiting.pop()):
            if type(x) in (Tensor, Number, np.ndarray) or (id(x) in given and not is_plain(x)):
                found.append(x)
            elif id(x) not in seen:
                waiting.append(seen.setdefault(id(x), x))
    return found


def _join(cls: type, names: list[str], children: list[Any]) -> Any:
    value: Any = object.__new__(cls)
    vars(value).update(zip(names, children, strict=True))
    return value
