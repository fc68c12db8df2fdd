"""The part of a script that builds a call's results from the executable's outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyframe.graph import DATA, Node
from lazyframe.graph.node import NO_SCOPES
from lazyframe.tensor.frames import PLAIN
from lazyframe.tensor.linked import Derived
from lazyframe.tensor.storage import located, read, view_of
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.guards import Guards
from lazyframe.tracing.compile.numbers import Number
from lazyframe.tracing.compile.script import Code, listed
from lazyframe.tracing.compile.trace import contents, split


class Results:
    """What a trace returned and stored. `nodes` are the outputs that it takes to build that."""

    def __init__(self, guards: Guards) -> None:
        self.guards, self.trace, self.script = guards, guards.trace, guards.script
        self._spans = set(map(id, self.trace.stand_ins.spans))
        self._built: dict[int, Code] = {}
        users: dict[int, dict[int, Tensor]] = defaultdict(dict)
        roots = self.trace.result, *self.trace.stores.values()
        for leaf in (*self.trace.survivors, *contents(roots, self._is_given)):
            if type(leaf) is Tensor and self._is_new(base := located(leaf).base):
                users[id(base)][id(leaf)] = leaf
        self._computed: list[Tensor] = []
        for first, *others in (group.values() for group in users.values()):
            # A view needs its base only to share it. One that is 0-d would become a scalar.
            self._computed.append(located(first).base if others or not first.shape else first)
        with self.trace:
            self.nodes = list(map(read, self._computed))

    def adopt(self, devices: Sequence[str | None]) -> None:
        """Make a tensor of each output's array. Calling the constructors would take too long."""
        script, survivors = self.script, set(map(id, self.trace.survivors))

        def filled(name: Code, **slots: Any) -> Code:
            script.do(*(script.code(f"{name}.{slot} = {{}}", x) for slot, x in slots.items()))
            return name

        for number, (tensor, device) in enumerate(zip(self._computed, devices, strict=True)):
            node = script.let(script.call(object.__new__, Node))
            filled(node, op=DATA, inputs=(), value=Code(f"results[{number}]"), age=0, device=device)
            filled(node, shape=tensor.shape, dtype=tensor.dtype, size=tensor.size, scopes=NO_SCOPES)
            new = tensor if id(tensor) in survivors else script.call(object.__new__, Tensor)
            name = script.let(script.name(new))
            self._built[id(tensor)] = filled(name, _node=node, _view=None, _frame=PLAIN)

    def finish(self) -> None:
        """Repeat the trace's stores, and return its result."""
        for place, value in self.trace.stores.items():
            assert place.parent
            holder, source = self.guards.names[place.parent], place.source
            line = self.script.call(source.access.set, holder, source.key, self._name(value))
            self.script.do(line)
        self.script.do(f"return {self._name(self.trace.result)}")

    def _is_new(self, base: Tensor) -> bool:
        return self.trace.owns(base) or id(base) in self._spans or type(base) is Derived

    def _is_given(self, value: Any) -> bool:
        return id(value) in self.guards.objects

    def _name(self, value: Any) -> Code:
        if id(value) not in self._built:
            self._built[id(value)] = self.script.let(self._expression(value))
        return self._built[id(value)]

    def _expression(self, value: Any) -> str:
        script, kind = self.script, type(value)
        if kind is Tensor:
            return self._tensor(value)
        if kind is Number:
            return self.guards.number(value)
        if self._is_given(value):
            return self.guards.objects[id(value)]
        if kind is list:
            return listed(map(self._name, value))
        if kind is tuple:
            return f"({''.join(f'{self._name(item)}, ' for item in value)})"
        if kind is dict:
            pairs = (f"{script.name(key)}: {self._name(x)}" for key, x in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is np.ndarray:
            return f"{script.name(value.copy())}.copy()"
        children, join = split(value)
        if join is None:
            return script.name(value)
        return script.call(join, listed(map(self._name, children)))

    def _tensor(self, tensor: Tensor) -> str:
        base, layout = located(tensor)
        if self._is_new(base):
            name = self._built[id(base)]
        elif self._is_given(tensor):
            return self.guards.objects[id(tensor)]
        else:
            name = self.guards.base(base)
        return self.script.call(view_of, name, layout) if tensor._view else name
