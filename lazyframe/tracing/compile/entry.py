"""An entry of a compiled function's cache: one executable, and the script that calls it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lazyframe import runtime
from lazyframe.backends import Executable, memory
from lazyframe.devices import CPU, Cuda, in_use, mixed
from lazyframe.dtypes import BFLOAT16, Array, array_of
from lazyframe.errors import TraceError
from lazyframe.graph import Graph, Node, constant
from lazyframe.primitives.views import strided
from lazyframe.tensor.storage import claimed_device, located, read, write
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile import inputs
from lazyframe.tracing.compile.guards import Guards
from lazyframe.tracing.compile.places import Source
from lazyframe.tracing.compile.results import Results
from lazyframe.tracing.compile.script import Code, Script, listed
from lazyframe.tracing.compile.trace import Trace, bases_overlap
from lazyframe.tracing.frames import Outer, require_alive

MOST_NODES = 1_000_000  # which take minutes and gigabytes to compile

Build: TypeAlias = Callable[[Graph, str], Executable]
Plain: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Entry:
    """`run(args, kwargs)` does what a trace did, or returns `MISS` if the call does not suit it.

    A call that writes to foreign memory which it also reaches in another way goes to `plain`.
    """

    def __init__(self, trace: Trace, script: Script, build: Build, plain: Plain) -> None:
        guards = Guards(trace, script)
        _Call(guards, plain).write(build)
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
            isinstance(array, np.ndarray) and not inputs.same_content(array, copy)
            for array, copy in pairs
        )


class _Call:
    """Writes the body of a script: gather the inputs, run, commit the writes, build the results."""

    def __init__(self, guards: Guards, plain: Plain) -> None:
        self.plain = plain
        self.guards, self.trace, self.script = guards, guards.trace, guards.script
        self.inputs: dict[Node, Code] = {}
        self.last_inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.homes: dict[int, str | None] = {}  # the device of each output that is no result
        self.bases: dict[bool, list[str]] = {True: [], False: []}  # by whether they are written
        self.demands: list[str] = []  # lines that may raise, once the call is known to suit
        self.overwrites: list[tuple[int, Node]] = []
        self.commits: list[str] = []
        self.memories: list[tuple[bool, Sequence[str]]] = []  # if it is written, and its arrays

    def write(self, build: Build) -> None:
        trace, script = self.trace, self.script
        results = Results(self.guards)
        self.outputs += results.nodes
        tensors = dict(trace.outers)
        self._bind_numbers()
        self._bind_captured_arrays()
        self._bind_arrays([tensors.pop(id(span), None) for span in trace.stand_ins.spans])
        slides = [(view, tensors.pop(id(base), None)) for view, base in trace.stand_ins.slides]
        self._bind_slides([(view, x) for view, x in slides if x])
        taken = self._bind_tensors(list(tensors.values()))
        status = trace.status and self._output(trace.status)

        require_alive(self.outputs, trace.scope)
        number = {node: at for at, node in enumerate((*self.inputs, *self.last_inputs))}
        overwrites = tuple((output, number[node]) for output, node in self.overwrites)
        graph = Graph(tuple(number), tuple(self.outputs), overwrites)
        if len(graph.nodes) > MOST_NODES:
            raise TraceError(
                f"the function records {len(graph.nodes):,} operations, of at most {MOST_NODES:,}",
                remedy="Write its long loop with lf.fori_loop or lf.scan, or compile one step.",
            )
        device = self._device(graph)
        homes = [x.device or (None if device is CPU else device) for x in results.nodes]
        executable = build(graph, device)
        if device is not CPU:
            executable = _delivering(executable, device, dict(enumerate(homes)) | self.homes)
        script.do(*self.demands)
        script.do(f"results = {script.call(executable, *self.inputs.values(), *taken)}")
        script.do(*self.commits)
        if (nbytes := sum(node.nbytes for node in results.nodes)) >= memory.SMALLEST_POOLED:
            script.do(script.call(runtime.note_array, nbytes))
        results.adopt(homes)
        if status:
            errors = script.name([None, *trace.errors])
            script.do(f"if {status}: raise {errors}[{status}].with_traceback(None)")
        if trace.error:
            script.do(f"raise {script.name(trace.error)}")
        results.finish()

    def _device(self, graph: Graph) -> str:
        """Return where the graph runs: on a GPU, if one was asked for or holds a part of it."""
        found = {x.device for x in graph.nodes if type(x.device) is Cuda} if in_use else set()
        first, *others = found | {self.trace.device} - {None} or {CPU}
        if others:
            raise mixed(str(first), str(others[0]))
        return first or CPU

    def _output(self, node: Node, home: str | None = None) -> Code:
        self.homes[len(self.outputs)] = home
        self.outputs.append(node)
        return Code(f"results[{len(self.outputs) - 1}]")

    def _bind_numbers(self) -> None:
        script = self.script
        for number, node in self.trace.ledger.inputs.values():
            make: Any = array_of if node.dtype is BFLOAT16 else np.array  # which is quicker
            array = script.call(make, self.guards.number(number), node.dtype)
            self.inputs[node] = script.lookup(array, make(number.value, node.dtype))

    def _bind_captured_arrays(self) -> None:
        script = self.script
        self.memories += ((False, [name]) for name in self.guards.captured_arrays())
        for taken in (x for versions in self.trace.taken.values() for x in versions):
            if id(taken) in self.guards.frozen:
                self.inputs[taken.parameter] = script.name(taken.snapshot)
            else:
                name = self.guards.objects.get(id(taken.array), taken.array)
                self.inputs[taken.parameter] = script.call(inputs.readable, name)

    def _bind_arrays(self, spans: Sequence[Outer | None]) -> None:
        """Bind the NumPy arguments. Those that are written get the new values by a copy."""
        script, stand_ins = self.script, self.trace.stand_ins
        given, placements = stand_ins.arrays, stand_ins.placements
        names = [self.guards.objects[id(array)] for array in given]
        written = {number: x for number, x in enumerate(spans) if x and x.is_written}
        for number, outer in enumerate(spans):
            members = [x for x, at in zip(names, placements, strict=True) if at.span == number]
            self.memories += [(outer.is_written, members)] if outer else []
        if not written and len(spans) == len(given) and all(map(inputs.is_direct, given)):
            for name, array, outer in zip(names, given, spans, strict=True):
                script.miss_if("{}.strides != {}", name, array.strides)
                script.miss_if("not {}.flags.aligned", name)
                if outer:
                    self.inputs[outer.parameter] = name
            return
        pair = script.lookup(script.call(inputs.arranged, listed(names)), inputs.arranged(given))
        script.miss_if("{}[1] != {}", pair, placements)
        for number, outer in enumerate(spans):
            if outer:
                span = self.inputs[outer.parameter] = Code(f"{pair}[0][{number}]")
                script.miss_if("{}.shape != {}", span, outer.base.shape)
        if written:
            arguments = listed(names), placements
            self.demands.append(script.call(inputs.require_writable, *arguments, [*written]))
            new = ", ".join(f"{number}: {self._output(x.content)}" for number, x in written.items())
            self.commits.append(script.call(inputs.store, *arguments, Code(f"{{{new}}}")))

    def _bind_slides(self, slides: Sequence[tuple[Tensor, Outer]]) -> None:
        script = self.script
        for view, outer in slides:
            name = self.guards.objects[id(view)]
            self._note_base(outer, f"{name}._view.base")
            self.inputs[outer.parameter] = script.let(script.call(_elements, name))
            if outer.is_written:
                release = f"{self.inputs[outer.parameter]} = None"
                new = self._output(outer.content, view.device)
                self.commits += release, script.call(_store, name, new)

    def _bind_tensors(self, outers: Sequence[Outer]) -> list[Code]:
        """Bind the last inputs, and return the arguments for them. Written ones are overwritten."""
        script, guards = self.script, self.guards
        always_refuses = any(is_written for is_written, _ in self.memories)
        read_only, written = ([x for x in outers if x.is_written is w] for w in (False, True))
        used = {id(x.base) for x in outers}
        typed = [base for base in guards.tensors if id(base) not in used]
        bases = [*typed, *(x.base for x in read_only + written)]
        names = list(map(guards.base, bases))
        for outer in outers:
            self._note_base(outer, guards.base(outer.base))
        if not names:
            script.do(*self._refusals() if always_refuses else ())
            return []
        tensors = inputs.Tensors(bases, len(typed), len(bases) - len(written), len(self.outputs))
        # Two inputs that are one tensor make `take` fail too, so only then is that looked into.
        script.do(
            f"taken = {script.call(tensors.take, *names)}",
            "if is_unusual := taken is None:",
            f"    tensors = {listed(names)}",
            f"    if not {script.name(tensors.suits)}(tensors): return MISS",
            *(f"    {line}" for line in self._refusals() if written or always_refuses),
            f"    taken = {script.name(tensors.prepare)}(tensors)",
            *(["else:", *(f"    {line}" for line in self._refusals())] if always_refuses else ()),
        )
        self.last_inputs = [x.parameter for x in read_only + written]
        if not written:
            return [Code("*taken")]
        for outer in written:
            self.overwrites.append((len(self.outputs), outer.parameter))
            self._output(outer.content, claimed_device(outer.base))
        self.commits.append(script.code("{}(taken, results)", tensors.put))
        self.commits.append(script.code("if is_unusual: {}(tensors, taken)", tensors.assign))
        return [Code(f"*taken[:{len(outers)}]")]

    def _note_base(self, outer: Outer, name: str) -> None:
        self.bases[outer.is_written].append(name)
        self.memories.append((outer.is_written, [name]))

    def _refusals(self) -> list[str]:
        """Return the lines that give up if something that is written is also another input."""
        script, memories = self.script, sorted(self.memories, reverse=True)
        twice = script.call(bases_overlap, listed(self.bases[True]), listed(self.bases[False]))
        members, count = (listed(names) for _, names in memories), sum(x for x, _ in memories)
        entangled = script.call(inputs.is_entangled, listed(members), count)
        plain = script.code("{}(args, kwargs)", self.plain)
        return [f"if {twice}: return MISS", f"if {entangled}: return {plain}"]


def _elements(view: Tensor) -> Array:
    base, layout = located(view)
    if read(base).value is None or type(read(base).device) is Cuda:
        return runtime.value_of(read(view))
    return inputs.readable(strided(runtime.value_of(read(base)), layout))


def _store(view: Tensor, array: Array) -> None:
    write(view, constant(array, view.dtype, claimed_device(view)))


def _delivering(executable: Executable, device: str, homes: dict[int, str | None]) -> Executable:
    """Return an executable that also moves those outputs whose homes are elsewhere."""
    away = {number: home for number, home in homes.items() if home is not device}

    def run(*arrays: Array) -> list[Array]:
        results = list(executable(*arrays))
        for number, home in away.items():
            results[number] = runtime.moved(results[number], home)
        return results

    return run if away else executable
