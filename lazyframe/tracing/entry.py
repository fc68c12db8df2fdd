"""An entry of a compiled function's cache: one executable, and the script that calls it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lazyframe import runtime
from lazyframe.backends import Executable, memory
from lazyframe.dtypes import Array
from lazyframe.graph import Graph, Node, constant
from lazyframe.primitives.views import strided
from lazyframe.tensor.storage import exclusive_array, located, read, write
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing import arrays
from lazyframe.tracing.frames import Outer, require_alive
from lazyframe.tracing.guards import Guards
from lazyframe.tracing.results import Results
from lazyframe.tracing.script import Script, listed
from lazyframe.tracing.sources import Source
from lazyframe.tracing.trace import Trace, bases_overlap

Build: TypeAlias = Callable[[Graph], Executable]
Plain: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Entry:
    """`run(args, kwargs)` does what a trace did, or returns `MISS` if the call does not suit it.

    A call that writes to foreign memory which it also reaches in another way goes to `plain`.
    """

    def __init__(self, trace: Trace, script: Script, build: Build, plain: Plain) -> None:
        guards = Guards(trace, script)
        self.graph = _Call(guards, plain).write(build)
        self.run, self.is_spent = script.function(), trace.is_spent
        self._hopes, self._math, self._contents = guards.hopes, guards.math, guards.contents

    def changes(self, call: dict[Source, Any]) -> set[Source]:
        """Return the sources that were taken to be fixed, and that differ in a call."""
        found = {source for source, holds in self._hopes if not holds(source.get(call))}
        return found | self._math if found else found

    def has_stale_copy(self, call: dict[Source, Any]) -> bool:
        """Whether it keeps a copy of a captured array that has since changed."""
        pairs = ((source.get(call), copy) for source, copy in self._contents)
        return any(
            isinstance(array, np.ndarray) and not arrays.same_content(array, copy)
            for array, copy in pairs
        )


class _Call:
    """Writes the body of a script: gather the inputs, run, commit the writes, build the results."""

    def __init__(self, guards: Guards, plain: Plain) -> None:
        self.plain = plain
        self.guards, self.trace, self.script = guards, guards.trace, guards.script
        self.inputs: dict[Node, str] = {}
        self.outputs: list[Node] = []
        self.overwrites: list[tuple[int, Node]] = []
        self.commits: list[str] = []
        self.late_commits: list[str] = []
        self.memories: list[tuple[bool, list[str]]] = []  # whether it is written, and its arrays

    def write(self, build: Build) -> Graph:
        trace, script = self.trace, self.script
        results = Results(self.guards)
        made = list(map(self._output, results.nodes))
        tensors = dict(trace.outers)
        self._bind_numbers()
        self._bind_captured_arrays()
        self._bind_arrays([tensors.pop(id(span), None) for span in trace.stand_ins.spans])
        slides = [(view, tensors.pop(id(base), None)) for view, base in trace.stand_ins.slides]
        self._bind_tensors(list(tensors.values()), [(view, x) for view, x in slides if x])
        status = trace.status and self._output(trace.status)

        require_alive(self.outputs, trace.scope)
        graph = self._graph()
        call = script.call(build(graph), *self.inputs.values())
        script.do(f"{listed(*(f'r{number}' for number in range(len(self.outputs))))} = {call}")
        # Python looks for Ctrl-C at calls and loops, so it cannot come between these commits.
        script.do(*self.commits, *self.late_commits)
        if (nbytes := sum(node.nbytes for node in results.nodes)) >= memory.SMALLEST_POOLED:
            script.do(script.call(runtime.note_array, script.constant(nbytes)))
        results.adopt(made)
        if status:
            errors = script.constant([None, *trace.errors])
            script.do(f"if {status}: raise {errors}[{status}].with_traceback(None)")
        results.finish()
        return graph

    def _output(self, node: Node) -> str:
        self.outputs.append(node)
        return f"r{len(self.outputs) - 1}"

    def _graph(self) -> Graph:
        number = {node: i for i, node in enumerate(self.inputs)}
        overwrites = tuple((output, number[node]) for output, node in self.overwrites)
        return Graph(tuple(self.inputs), tuple(self.outputs), overwrites)

    def _bind_numbers(self) -> None:
        script = self.script
        for number, node in self.trace.ledger.inputs.values():
            array = script.call(np.array, self.guards.number(number), script.constant(node.dtype))
            self.inputs[node] = script.lookup(array, np.array(number.value, node.dtype))

    def _bind_captured_arrays(self) -> None:
        script = self.script
        self.memories += ((False, [name]) for name in self.guards.captured_arrays())
        for taken in (x for versions in self.trace.taken.values() for x in versions):
            if id(taken) in self.guards.frozen:
                self.inputs[taken.parameter] = script.constant(taken.snapshot)
            else:
                name = self.guards.objects.get(id(taken.array)) or script.constant(taken.array)
                self.inputs[taken.parameter] = script.call(arrays.readable, name)

    def _bind_arrays(self, spans: Sequence[Outer | None]) -> None:
        """Bind the NumPy arguments. Those that are written get the new values by a copy."""
        script, given, placements = (
            self.script,
            self.trace.stand_ins.arrays,
            self.trace.stand_ins.placements,
        )
        names = [self.guards.objects[id(array)] for array in given]
        written = {number: x for number, x in enumerate(spans) if x and x.is_written}
        for number, outer in enumerate(spans):
            members = [x for x, at in zip(names, placements, strict=True) if at.span == number]
            self.memories += [(outer.is_written, members)] if outer else []
        if not written and len(spans) == len(given) and all(map(arrays.is_direct, given)):
            for name, array, outer in zip(names, given, spans, strict=True):
                script.miss_if(f"{name}.strides != {script.constant(array.strides)}")
                script.miss_if(f"not {name}.flags.aligned")
                if outer:
                    self.inputs[outer.parameter] = name
            return
        pair = script.lookup(script.call(arrays.arranged, listed(*names)), arrays.arranged(given))
        script.miss_if(f"{pair}[1] != {script.constant(placements)}")
        for number, outer in enumerate(spans):
            if outer:
                script.miss_if(f"{pair}[0][{number}].shape != {script.constant(outer.base.shape)}")
                self.inputs[outer.parameter] = f"{pair}[0][{number}]"
        if written:
            arguments = listed(*names), script.constant(placements)
            script.do(script.call(arrays.require_writable, *arguments, script.constant([*written])))
            new = ", ".join(f"{number}: {self._output(x.content)}" for number, x in written.items())
            self.late_commits.append(script.call(arrays.store, *arguments, f"{{{new}}}"))

    def _bind_tensors(self, outers: list[Outer], slides: list[tuple[Tensor, Outer]]) -> None:
        script, guards = self.script, self.guards
        bases = {id(x): guards.base(x.base) for x in outers}
        nodes = {id(x): guards.node(x.base) for x in outers}
        read_only = [x for x in outers if not x.is_written]
        values = [script.let(f"{nodes[id(x)]}.value") for x in read_only]
        self.inputs.update(zip((x.parameter for x in read_only), values, strict=True))
        if values:
            compute = script.call(_values, *(nodes[id(x)] for x in read_only))
            pending = " or ".join(f"{value} is None" for value in values)
            script.do(f"if {pending}: {listed(*values)} = {compute}")
        for view, outer in slides:
            name = guards.objects[id(view)]
            bases[id(outer)] = f"{name}._view.base"
            self.inputs[outer.parameter] = script.let(script.call(_elements, name))
            if outer.is_written:
                release = f"{self.inputs[outer.parameter]} = None"
                self.late_commits += release, script.call(_store, name, self._output(outer.content))

        everything = [*outers, *(outer for _, outer in slides)]
        groups = ([bases[id(x)] for x in everything if x.is_written is w] for w in (True, False))
        refuse = f"if {script.call(bases_overlap, *(listed(*x) for x in groups))}: return MISS"
        writes_arrays = any(is_written for is_written, _ in self.memories)
        self.memories += ((x.is_written, [bases[id(x)]]) for x in everything)
        refusals = [refuse, self._plain_if_entangled()]
        if writes_arrays or any(outer.is_written for _, outer in slides):
            script.do(*refusals)
        if written := [x for x in outers if x.is_written]:
            self._own([(x, bases[id(x)], nodes[id(x)]) for x in written], refusals)

    def _plain_if_entangled(self) -> str:
        script, memories = self.script, sorted(self.memories, reverse=True)
        inputs, count = (listed(*names) for _, names in memories), sum(x for x, _ in memories)
        test = script.call(arrays.is_entangled, listed(*inputs), str(count))
        return f"if {test}: return {script.call(self.plain, 'args', 'kwargs')}"

    def _own(self, written: list[tuple[Outer, str, str]], refusals: list[str]) -> None:
        """Bind the tensors that are written to arrays that nothing else can read.

        That is so if only the tensor and this script refer to the node, and only the node to the
        array. Two inputs that are one tensor fail the test too, so only then is that looked into.
        """
        script, count = self.script, self.script.constant(sys.getrefcount)
        shared = (f"{count}({b}._node) != 3 or {count}({n}.value) > 2" for _, b, n in written)
        nodes = [node for _, _, node in written]
        bases = [base for _, base, _ in written]
        script.do(
            f"if is_shared := {' or '.join(shared)}:",
            *(f"    {line}" for line in refusals),
            f"    {' = '.join(nodes)} = None",
            f"    {listed(*nodes)} = {script.call(_exclusive, *bases)}",
        )
        # Memory that another library shares gave a snapshot, and takes the result by assignment.
        assignments = (f"{base}._node = {node}" for _, base, node in written)
        self.late_commits.append(f"if is_shared: {'; '.join(assignments)}")
        for outer, _, node in written:
            self.inputs[outer.parameter] = f"{node}.value"
            self.overwrites.append((len(self.outputs), outer.parameter))
            self.commits.append(f"{node}.value = {self._output(outer.content)}")


def _values(*nodes: Node) -> list[Array | None]:
    runtime.compute(nodes)
    return [node.value for node in nodes]


def _exclusive(*bases: Tensor) -> list[Node]:
    runtime.compute(map(read, bases))
    for base in bases:
        exclusive_array(base)
    return list(map(read, bases))


def _elements(view: Tensor) -> Array:
    base, layout = located(view)
    if read(base).value is None:
        return runtime.value_of(read(view))
    return arrays.readable(strided(runtime.value_of(read(base)), layout))


def _store(view: Tensor, array: Array) -> None:
    write(view, constant(array, view.dtype))
