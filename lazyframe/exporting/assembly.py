"""The object file: the kernels, the pool, the state's functions, and the tables that join them."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Any, TypeAlias

import numpy as np

from lazyframe.backends.cpu import jit, native, pool
from lazyframe.backends.cpu.targets import Target
from lazyframe.compiler.partition import partition
from lazyframe.compiler.simplify import simplify
from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.exporting import formats, processors
from lazyframe.exporting.interface import Interface
from lazyframe.graph import DATA, Graph
from lazyframe.primitives.base import Primitive
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.sources import Pick
from lazyframe.transforms.operations import with_kernels

POOL_SIZES = [1 << power for power in range(9)]
MOST_BYTES = (2 << 30) - (64 << 20)  # that code can reach, less room for the program's own
SWAP = -1

Word: TypeAlias = int | str  # a number, or a symbol whose address the linker fills in


class _Data:
    """The constants of a module, as IR. It takes records as a `pool.Table` does."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.nbytes = 0
        self._records: dict[tuple[Word, ...], str] = {}

    def add(self, words: Iterable[Word]) -> str:
        """Return the symbol of a record, which is kept once however often it is added."""
        if (record := tuple(words)) not in self._records:
            self._records[record] = f"record{len(self.lines)}"
            self.array(self._records[record], [record])
        return self._records[record]

    def array(self, name: str, rows: Sequence[Sequence[Word]]) -> int:
        """Define an array of rows of words, and return how many rows it has."""
        words = [
            f"i64 ptrtoint (ptr @{x} to i64)" if isinstance(x, str) else f"i64 {int(x)}"
            for row in rows
            for x in row
        ]
        self.lines.append(f"@{name} = private constant [{len(words)} x i64] [{', '.join(words)}]")
        return len(rows)

    def bytes(self, content: bytes, name: str = "", alignment: int = 1) -> str:
        name = name or f"data{len(self.lines)}"
        text = "\\" + content.hex("\\") if content else ""
        self.nbytes += len(content)
        self.lines.append(
            f'@{name} = private constant [{len(content)} x i8] c"{text}", align {alignment}'
        )
        return name

    def string(self, text: str) -> str:
        return self.bytes(text.encode(errors="replace") + b"\0")


class _Slots:
    """What each slot of a state holds, and the moves that put a call's results in their places.

    The kernels' slots are the graph's inputs, its new outputs and the arena. More follow.
    """

    def __init__(self, interface: Interface, graph: Graph, image: native.Image) -> None:
        first_new = len(graph.inputs)
        self.arena = first_new + len(image.new_outputs)
        self.count = self.arena + 1
        self.scratch, self.program = self._fresh(), self._fresh()
        self.own = {self.arena: image.arena_bytes, self.scratch: image.scratch_bytes}  # bytes
        state = range(len(interface.inputs), len(interface.graph.inputs))
        self.own |= {slot: graph.inputs[slot].nbytes for slot in state}

        # A result may lie in an input that is to be overwritten, so those are set aside first.
        homes, lent = dict(interface.graph.overwrites), []
        set_aside, put_back = [], []
        for number, (node, slot) in enumerate(zip(graph.outputs, image.results, strict=True)):
            home = homes.get(number)
            if slot < first_new and slot != home:
                set_aside.append((spare := self._fresh(), slot, node.nbytes))
                slot = spare
            if home is None:
                lent.append(slot)
            elif slot != home:
                self.own[slot] = node.nbytes
                put_back.append((home, slot, SWAP if home in state else node.nbytes))
        self.moves = [move for move in set_aside + put_back if move[2]]
        self.status = lent.pop() if interface.errors else self._fresh()
        self.arguments = [*range(len(interface.inputs)), *lent]

    def _fresh(self) -> int:
        self.count += 1
        return self.count - 1


def assemble(interface: Interface, name: str, target: Target) -> bytes:
    """Return the object code of an exported function."""
    whole = simplify(with_kernels(interface.graph, "cpu"))
    if calls := dict.fromkeys(_host_steps(whole)):
        raise TraceError(
            f"this cannot be exported, since it needs Python to run: {'; '.join(calls)}",
            remedy="Do that outside the exported function, and pass its result in.",
        )
    (part,) = partition(whole)
    kernels, image = native.generate(part.graph, target)
    slots, data = _Slots(interface, part.graph, image), _Data()
    constants = {at: np.asarray(x.value) for at, x in enumerate(part.takes) if x.op is DATA}
    values = {
        "name": name,
        **formats.CODES,
        **_add_areas(data, interface, slots, constants),
        **_add_calls(data, interface, slots, image),
        **_add_file(data, interface.state, len(interface.inputs)),
    }
    if data.nbytes > MOST_BYTES:
        raise ValueError(f"an object file cannot hold the {data.nbytes} bytes of these tensors")
    files = resources.files(__package__)
    own = "".join((files / x).read_text() for x in ("state.ll", "json.ll", "files.ll"))
    shared = _private(f"{kernels}\n{pool.source(target)}")
    if re.search(rf"^declare .* @{name}_create\(", shared, re.M):
        raise ValueError(f"the C library has a {name}_create of its own: choose another name")
    own = string.Template(own).substitute(values)
    entry, recogniser = _entry(name, len(slots.arguments)), processors.recogniser(target)
    return jit.assemble("\n".join([shared, own, entry, recogniser, *data.lines]), target)


def _host_steps(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        if isinstance(op := node.op, Loop):
            yield from _host_steps(op.body)
        elif isinstance(op, Primitive) and not isinstance(op, Pick) and not op.is_native(node):
            operands = *(str(x.type) for x in node.inputs), op.attributes()
            yield f"{op.name}({', '.join(filter(None, operands))})"


def _private(ir: str) -> str:
    """Hide a module's symbols, so that several exports link into one program."""
    return re.sub(r"^(define |@\w+ = )(?!internal|private)", r"\1internal ", ir, flags=re.M)


def _aligned(nbytes: int) -> int:
    return nbytes + -nbytes % 128


def _add_areas(
    data: _Data, interface: Interface, slots: _Slots, constants: dict[int, Array]
) -> dict[str, int]:
    initial = dict(enumerate(interface.state.values(), len(interface.inputs)))
    rows, end = [], _aligned(8 * slots.count)
    for slot, nbytes in slots.own.items():
        content = initial[slot].tobytes() if slot in initial else b""
        is_zero = content.count(0) == len(content)
        rows.append((slot, 0 if is_zero else data.bytes(content), nbytes, end))
        end += _aligned(nbytes)
    for slot, array in constants.items():
        rows.append((slot, data.bytes(array.tobytes(), alignment=64), array.nbytes, 0))
    return {"areas": data.array("areas", rows), "state_bytes": end}


def _add_calls(
    data: _Data, interface: Interface, slots: _Slots, image: native.Image
) -> dict[str, int]:
    # Both have symbols where those of a running process have addresses.
    table: Any = data
    library: Any = {symbol: symbol for symbol in native.symbols(image.steps)}
    programs = []
    for threads in POOL_SIZES:
        steps = [native.linked(x, library, range(slots.count), threads) for x in image.steps]
        programs.append([pool.add_program(table, steps, _aligned(image.scratch_bytes), 0)])
    pairs = zip(slots.arguments, interface.inputs + interface.outputs, strict=True)
    arguments = [(slot, x.node.nbytes, x.is_written) for slot, x in pairs]
    failures = *reversed(formats.FAILURES.values()), "success"
    messages = *failures, *map(formats.described, interface.errors), "unknown code"
    return {
        "last_program": data.array("programs", programs) - 1,
        "arguments": data.array("arguments", arguments),
        "moves": data.array("moves", slots.moves),
        "last_message": data.array("messages", [[data.string(x)] for x in messages]) - 1,
        "lowest_code": min(formats.CODES.values()),
        "program_slot": slots.program,
        "scratch_slot": slots.scratch,
        "status_slot": slots.status,
    }


def _add_file(data: _Data, state: dict[str, Array], first_slot: int) -> dict[str, int]:
    slots = {name: slot for slot, name in enumerate(state, first_slot)}
    entries, header = formats.file_header(state)
    rows = []
    for name, entry in entries.items():
        dtype, shape = data.string(entry["dtype"]), data.add([*entry["shape"], -1])
        rows.append((data.string(name), dtype, shape, slots[name], state[name].nbytes))
    data.bytes(header, "file_header")
    return {
        "tensors": data.array("tensors", rows),
        "file_header_bytes": len(header),
        "data_bytes": sum(array.nbytes for array in state.values()),
    }


def _entry(name: str, count: int) -> str:
    """Return the function that has a parameter for each array."""
    parameters = "".join(f", ptr %array{i}" for i in range(count))
    lines = [f"define i32 @{name}_run(ptr %state{parameters}) #0 {{"]
    lines.append(f"%given = alloca [{count} x ptr]")
    for i in range(count):
        lines.append(f"%at{i} = getelementptr ptr, ptr %given, i64 {i}")
        lines.append(f"store ptr %array{i}, ptr %at{i}")
    return "\n".join([*lines, "%code = call i32 @call(ptr %state, ptr %given)", "ret i32 %code }"])
