"""What a traced function is given in place of NumPy arrays, changing numbers and sliding views."""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter
from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from lazyframe.dtypes import Array, as_dtype
from lazyframe.graph import Scope, constant, parameter
from lazyframe.shapes import contiguous
from lazyframe.tensor.linked import Derived
from lazyframe.tensor.operands import ordinary
from lazyframe.tensor.sharing import is_on_gpu, shared_gpu_tensor, shared_tensor
from lazyframe.tensor.storage import located, read, view_of, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile import inputs
from lazyframe.tracing.compile.numbers import Ledger, Number, is_math, is_number, lifted
from lazyframe.tracing.compile.places import ARGS, ATTRIBUTE, KWARGS, Source, access_to, items_of


def is_partial(tensor: Tensor) -> bool:
    """Whether a tensor is a view of only a part of its base."""
    base = located(tensor).base
    return tensor.size < base.size and type(base) is not Derived


class StandIns:
    """The arguments that a trace gets, and the captured values that are replaced meanwhile.

    Containers among the arguments are copied to take a stand-in. Captured ones are changed in
    place until `restore`, and their stand-ins give other threads the true values.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.call: dict[Source, Any] = {ARGS: args, KWARGS: kwargs}
        self.leaves: dict[Source, Any] = {}
        # Each view that may be anywhere in its base, with the tensor that it is traced as.
        self.slides: list[tuple[Tensor, Tensor]] = []
        self.arrays: list[Array] = []
        self.spans: list[Tensor] = []
        self.placements: list[inputs.Placement] = []
        self._arguments = dict([*_walk(ARGS, args), *_walk(KWARGS, kwargs)])
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._tensors: dict[int, Tensor] = {}  # by what they stand for
        self._changed: list[tuple[Any, Source, Any]] = []
        self._copies: list[Any] = []

    def original(self, value: Any) -> Any:
        """Return what a value stands for, or else the value."""
        return self._originals.get(id(value), (None, value))[1]

    def tensor_for(self, value: Any) -> Tensor | None:
        """Return the tensor that stands for an argument."""
        return self._tensors.get(id(value))

    def add_arrays(self) -> None:
        found = {s: x for s, x in self._arguments.items() if issubclass(type(x), np.ndarray)}
        self.arrays = list({id(array): array for array in found.values()}.values())
        for array in self.arrays:
            as_dtype(ordinary(array).dtype)
        spans, self.placements = inputs.arranged(self.arrays)
        self.spans = [wrap(constant(span, as_dtype(span.dtype))) for span in spans]
        for array, (span, layout) in zip(self.arrays, self.placements, strict=True):
            self._tensors[id(array)] = view_of(self.spans[span], layout)
        for source, array in found.items():
            self._put(source, self._tensors[id(array)])

    def share_arrays(self) -> None:
        """Replace the NumPy arguments with tensors on their memory, for a call without a trace."""
        for source, x in self._arguments.items():
            if isinstance(x, np.ndarray):
                self._put(source, shared_tensor(x) if inputs.is_spannable(x) else x)

    def share_gpu_arrays(self) -> bool:
        """Do the same for other libraries' arrays on GPUs, and return whether there are any."""
        for source, x in self._arguments.items():
            if is_on_gpu(x):
                self._put(source, shared_gpu_tensor(x))
        return bool(self.leaves)

    def add_variables(self, changing: Set[Source], ledger: Ledger) -> None:
        """Replace what has changed between calls, and the slices that batches are made of."""
        tensors = {s: x for s, x in self._arguments.items() if type(x) is Tensor}
        users = Counter(id(located(x).base) for x in tensors.values())
        for source, x in tensors.items():
            base, layout = located(x)
            if is_partial(x) and layout.is_contiguous and users[id(base)] == 1:
                self._slide(source, x)
        for source in changing:
            value = source.get(self.call)
            if is_number(value):
                self._put(source, Number(value, ledger))
            elif is_math(value):
                self._put(source, lifted(value))
            elif type(value) is Tensor and is_partial(value) and id(value) not in self._originals:
                self._slide(source, value)

    def add_aliases(self) -> None:
        """Give the function views of its tensors, which `expire` can tell from the caller's."""
        for source, x in self._arguments.items():
            is_array = type(x) is Tensor and (x.shape or x._view)  # and no scalar
            if is_array and source.parent in (ARGS, KWARGS) and source not in self.leaves:
                self._put(source, self._tensors.setdefault(id(x), view_of(*located(x))))

    def restore(self) -> None:
        """Put back the captured values."""
        for holder, source, stand_in in reversed(self._changed):
            if source.access.get(holder, source.key) is stand_in:
                source.assign(holder, self.original(stand_in))

    def copy_back(self) -> None:
        """Give the caller's containers what the function has left in their copies."""
        for holder in self._copies:
            given = self.original(holder)
            if isinstance(holder, list):
                given[:] = map(self.original, holder)
            elif isinstance(holder, dict):
                given.clear()
                for key, item in holder.items():
                    given[key] = self.original(item)
            else:
                for name in (entry.name for entry in dataclasses.fields(holder)):
                    ATTRIBUTE.set(given, name, self.original(getattr(holder, name)))

    def expire(self, scope: Scope, kept: Set[int]) -> None:
        """Make any later use of a stand-in an error, unless its `id` is to be kept."""
        for tensor in self._tensors.values():
            if id(tensor) not in kept:
                tensor._node, tensor._view = parameter(tensor.shape, tensor.dtype, scope), None

    def _slide(self, source: Source, view: Tensor) -> None:
        if id(view) not in self._tensors:
            self.slides.append((view, base := wrap(read(view))))
            self._tensors[id(view)] = view_of(base, contiguous(view.shape))
        for each in {source, *(s for s, x in self._arguments.items() if x is view)}:
            self._put(each, self._tensors[id(view)])

    def _put(self, source: Source, new: Any) -> None:
        self.leaves[source] = new
        self._replace(source, new)

    def _replace(self, source: Source, new: Any) -> None:
        self._originals[id(new)] = new, self.original(source.get(self.call))
        if source.parent is None:
            self.call[source] = new
            return
        holder = source.parent.get(self.call)
        if isinstance(holder, tuple):
            items: Any = list(holder)
            items[source.key] = new
            self._replace(source.parent, tuple.__new__(type(holder), items))
            return
        if source not in self._arguments:
            self._changed.append((holder := source.home(holder), source, new))
        elif id(holder) not in self._originals:
            self._replace(source.parent, holder := copy.copy(holder))
            self._copies.append(holder)
        source.assign(holder, new)


def _walk(source: Source, value: Any) -> Iterator[tuple[Source, Any]]:
    """Yield all that an argument holds in containers and dataclasses."""
    yield source, value
    if isinstance(value, list | tuple | dict):
        access = access_to(value)
        for key, item in items_of(value).items():
            yield from _walk(source.step(access, key), item)
    elif dataclasses.is_dataclass(type(value)):
        for entry in dataclasses.fields(value):
            child = ATTRIBUTE.get(value, entry.name)
            yield from _walk(source.step(ATTRIBUTE, entry.name), child)
