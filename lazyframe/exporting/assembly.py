"""The object file: the kernels, the pool, the state's functions, and the tables that join them."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Sequence
from importlib import resources

import numpy as np

from lazyframe.backends.cpu import jit, native, pool
from lazyframe.backends.cpu.targets import Target
from lazyframe.compiler.partition import partition
from lazyframe.compiler.simplify import simplify
from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.exporting import formats, processors
from lazyframe.exporting.interface import Interface
from lazyframe.graph import DATA, Graph, Node
from lazyframe.primitives.base import Primitive
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.sources import Pick
from lazyframe.transforms.operations import with_kernels

POOL_SIZES = [1 << power for power in range(9)]
MOST_BYTES = (2 << 30) - (64 << 20)  # that code can reach, less room for the program's own
SWAP = -1


class _Symbol(int):
    """A word that the linker fills in. The number tells it from other symbols."""

    name: str

    def __new__(cls, number: int, name: str) -> _Symbol:
        symbol = super().__new__(cls, number)
        symbol.name = name
        return symbol


class _Data(pool.Table):
    """The constants of a module, as IR. A record is kept once, however often it is added."""

    def __init__(self) -> None:
        super().__init__()
        self._records: dict[tuple[tuple[type, int], ...], pool.Table.Place] = {}
        self._lines: list[str] = []
        self.nbytes = 0

    def add(self, words: Iterable[int]) -> pool.Table.Place:
        key = tuple((type(word), word) for word in words)
        if key not in self._records:
            self._records[key] = super().add(word for _, word in key)
        return self._records[key]

    def bytes(self, content: bytes, name: str = "", alignment: int = 1) -> _Symbol:
        name = name or f"data{len(self._lines)}"
        text = "\\" + content.hex("\\") if content else ""
        self.nbytes += len(content)
        self._lines.append(
            f'@{name} = internal constant [{len(content)} x i8] c"{text}", align {alignment}'
        )
        return _Symbol(-len(self._lines), name)

    def string(self, text: str) -> _Symbol:
        return self.bytes(text.encode(errors="replace") + b"\0")

    def name(self, name: str, rows: Iterable[Sequence[int]]) -> int:
        """Define an array of rows of words, and return how many rows it has."""
        rows = list(rows)
        self._lines.append(self._array(name, [word for row in rows for word in row]))
        return len(rows)

    def text(self) -> str:
        return "\n".join([*self._lines, self._array("table", self._words)])

    def _array(self, name: str, words: Sequence[int]) -> str:
        def text(word: int) -> str:
            if isinstance(word, pool.Table.Place):
                return f"i64 ptrtoint (ptr getelementptr (i64, ptr @table, i64 {word}) to i64)"
            if isinstance(word, _Symbol):
                return f"i64 ptrtoint (ptr @{word.name} to i64)"
            return f"i64 {int(word)}"

        return f"@{name} = internal constant [{len(words)} x i64] [{', '.join(map(text, words))}]"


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
    _require_native(whole)
    (part,) = partition(whole)
    kernels, image = native.generate(part.graph, target)
    slots, data = _Slots(interface, part.graph, image), _Data()
    constants = {at: np.asarray(x.value) for at, x in enumerate(part.takes) if x.op is DATA}
    values = {
        "name": name,
        **formats.CODES,
        **_add_areas(data, interface, slots, constants),
        **_add_calls(data, interface, slots, image),
        **_add_file(data, interface),
    }
    if data.nbytes > MOST_BYTES:
        raise ValueError(f"an object file cannot hold the {data.nbytes} bytes of these tensors")
    files = resources.files(__package__)
    own = "".join((files / x).read_text() for x in ("state.ll", "json.ll", "files.ll"))
    shared = _private(f"{kernels}\n{pool.source(target)}")
    if re.search(rf"^declare .* @{name}_create\(", shared, re.M):
        raise ValueError(f"the C library has a {name}_create of its own: choose another name")
    texts = (
        shared,
        string.Template(own).substitute(values),
        _entry(name, len(slots.arguments)),
        processors.recogniser(target),
        data.text(),
    )
    return jit.assemble("\n".join(texts), target)


def _require_native(graph: Graph) -> None:
    def host_steps(graph: Graph) -> Iterable[Node]:
        for node in graph.nodes:
            if isinstance(node.op, Loop):
                yield from host_steps(node.op.body)
            elif isinstance(node.op, Primitive) and not node.op.is_native(node):
                yield from () if isinstance(node.op, Pick) else (node,)

    def call(node: Node) -> str:
        operands = *(str(x.type) for x in node.inputs), node.op.attributes()
        return f"{node.op.name}({', '.join(filter(None, operands))})"

    if calls := dict.fromkeys(map(call, host_steps(graph))):
        raise TraceError(
            f"this cannot be exported, since it needs Python to run: {'; '.join(calls)}",
            remedy="Do that outside the exported function, and pass its result in.",
        )


def _private(ir: str) -> str:
    """Hide a module's symbols, so that several exports link into one program."""
    return re.sub(r"^(define |@\w+ = )(?!internal|private)", r"\1internal ", ir, flags=re.M)


def _add_areas(
    data: _Data, interface: Interface, slots: _Slots, constants: dict[int, Array]
) -> dict[str, int]:
    def aligned(nbytes: int) -> int:
        return nbytes + -nbytes % 128

    initial = dict(enumerate(interface.state.values(), len(interface.inputs)))
    contents = {slot: array.tobytes() for slot, array in initial.items()}
    rows, end = [], aligned(8 * slots.count)
    for slot, nbytes in slots.own.items():
        is_zero = not np.frombuffer(content := contents.get(slot, b""), np.uint8).any()
        rows.append((slot, 0 if is_zero else data.bytes(content), nbytes, end))
        end += aligned(nbytes)
    for slot, array in constants.items():
        rows.append((slot, data.bytes(array.tobytes(), alignment=64), array.nbytes, 0))
    return {"areas": data.name("areas", rows), "state_bytes": end}


def _add_calls(
    data: _Data, interface: Interface, slots: _Slots, image: native.Image
) -> dict[str, int]:
    symbols = dict.fromkeys(native.symbols(image.steps))
    library = jit.Library({x: _Symbol(number, x) for number, x in enumerate(symbols)})
    scratch_bytes = image.scratch_bytes + -image.scratch_bytes % 128

    def program(threads: int) -> list[int]:
        steps = [native.linked(x, library, range(slots.count), threads) for x in image.steps]
        return [pool.add_program(data, steps, scratch_bytes, 0)]

    arguments = (
        (slot, int(np.prod(x.type.shape)) * x.type.dtype.itemsize, x.is_written)
        for slot, x in zip(slots.arguments, interface.inputs + interface.outputs, strict=True)
    )
    failures = *reversed(formats.FAILURES.values()), "success"
    messages = *failures, *map(formats.described, interface.errors), "unknown code"
    return {
        "last_program": data.name("programs", map(program, POOL_SIZES)) - 1,
        "arguments": data.name("arguments", arguments),
        "moves": data.name("moves", slots.moves),
        "last_message": data.name("messages", ([data.string(x)] for x in messages)) - 1,
        "lowest_code": min(formats.CODES.values()),
        "program_slot": slots.program,
        "scratch_slot": slots.scratch,
        "status_slot": slots.status,
    }


def _add_file(data: _Data, interface: Interface) -> dict[str, int]:
    state = interface.state
    slots = {name: slot for slot, name in enumerate(state, len(interface.inputs))}

    def row(name: str) -> tuple[int, ...]:
        dtype = data.string(formats.DTYPES[state[name].dtype.name].safetensors)
        shape = data.add([*formats.stored_shape(state[name]), -1])
        return data.string(name), dtype, shape, slots[name], state[name].nbytes

    data.bytes(header := formats.file_header(state), "file_header")
    return {
        "tensors": data.name("tensors", map(row, formats.file_order(state))),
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
