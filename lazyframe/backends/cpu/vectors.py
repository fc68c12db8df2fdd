"""Moving vectors: loads and stores at any stride, and the shuffles that those need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lazyframe.backends.cpu.function import Function, Integer, llvm_type
from lazyframe.backends.cpu.schedule import LONGEST_SHUFFLED_STRIDE
from lazyframe.dtypes import BOOL, FLOAT32, UINT8, UINT32, DType
from lazyframe.shapes import power_of_two


def live_mask(width: int, live: int) -> str:
    return f"<{', '.join(f'i1 {int(lane < live)}' for lane in range(width))}>"


@dataclass
class Vectors:
    """Vectors of one dtype. Of their `width` lanes the first `live` hold data."""

    code: Function
    dtype: DType

    @property
    def element(self) -> str:
        return llvm_type(self.dtype, 1)

    def type(self, width: int) -> str:
        return llvm_type(self.dtype, width)

    def shuffle(self, width: int, picks: Iterable[int], a: str, b: str = "zeroinitializer") -> str:
        mask = [f"i32 {pick}" for pick in picks]
        kind = f"<{width} x {self.element}>"
        text = f"shufflevector {kind} {a}, {kind} {b}, <{len(mask)} x i32> <{', '.join(mask)}>"
        return self.code.emit(text)

    def splat(self, scalar: str, width: int) -> str:
        if width == 1:
            return scalar
        kind = self.type(width)
        first = self.code.emit(f"insertelement {kind} poison, {self.element} {scalar}, i32 0")
        mask = f"<{width} x i32> zeroinitializer"
        return self.code.emit(f"shufflevector {kind} {first}, {kind} poison, {mask}")

    def ramp(self, width: int, stride: Integer) -> str:
        """Return each lane's number times `stride`."""
        if isinstance(stride, int):
            return f"<{', '.join(f'{self.element} {lane * stride}' for lane in range(width))}>"
        return self.code.emit(
            f"mul {self.type(width)} {self.splat(stride, width)}, {self.ramp(width, 1)}"
        )

    def extract(self, vector: str, width: int, lane: int) -> str:
        return self.code.emit(f"extractelement {self.type(width)} {vector}, i32 {lane}")

    def halves(self, vector: str, width: int) -> list[str]:
        if width == 2:
            return [self.extract(vector, 2, lane) for lane in (0, 1)]
        half = width // 2
        return [self.shuffle(width, range(start, start + half), vector) for start in (0, half)]

    def concatenate(self, parts: Sequence[str], width: int) -> str:
        """Join a power of two of vectors."""
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts, width = [self.shuffle(width, range(2 * width), *x) for x in pairs], 2 * width
        return parts[0]

    def unzip(self, parts: Sequence[str], width: int) -> list[str]:
        """Deal the elements of a power of two of vectors out to as many vectors, in turn."""
        if len(parts) == 1:
            return list(parts)
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        even, odd = (
            self.unzip([self.shuffle(width, range(i, 2 * width, 2), *x) for x in pairs], width)
            for i in (0, 1)
        )
        return [part for pair in zip(even, odd, strict=True) for part in pair]

    def zip(self, parts: Sequence[str], width: int) -> list[str]:
        """Undo `unzip`."""
        if len(parts) == 1:
            return list(parts)
        picks = [lane // 2 + lane % 2 * width for lane in range(2 * width)]
        pairs = zip(self.zip(parts[::2], width), self.zip(parts[1::2], width), strict=True)
        return [
            self.shuffle(width, x, *pair) for pair in pairs for x in (picks[:width], picks[width:])
        ]


def add_dot_pairs(code: Function, total: str, pairs: Sequence[str], width: int) -> str:
    """Return float32 totals plus the dot products of two uint32s' halves, which are bfloat16s."""
    floats, words = Vectors(code, FLOAT32), Vectors(code, UINT32)
    if width == 1:
        wide = add_dot_pairs(code, floats.splat(total, 16), [words.splat(x, 16) for x in pairs], 16)
        return floats.extract(wide, 16, 0)
    parts, kind, halves = [], floats.type(16), "<32 x bfloat>"
    for start in range(0, width, 16):
        picks = [(start + lane) % width for lane in range(16)]
        args = [(kind, floats.shuffle(width, picks, total))]
        for x in (words.shuffle(width, picks, x) for x in pairs):
            args.append((halves, code.emit(f"bitcast <16 x i32> {x} to {halves}")))
        parts.append(code.call(kind, "llvm.x86.avx512bf16.dpbf16ps.512", args))
    return floats.shuffle(max(width, 16), range(width), floats.concatenate(parts, 16))


class Memory(Vectors):
    """Accesses to a buffer. None touches memory outside the span of its live elements."""

    def __init__(self, code: Function, dtype: DType) -> None:
        super().__init__(code, UINT8 if dtype == BOOL else dtype)
        self.is_bool = dtype == BOOL

    def decoded(self, value: str, width: int) -> str:
        if not self.is_bool:
            return value
        return self.code.emit(f"icmp ne {self.type(width)} {value}, zeroinitializer")

    def encoded(self, value: str, width: int) -> str:
        if not self.is_bool:
            return value
        return self.code.emit(f"zext {llvm_type(BOOL, width)} {value} to {self.type(width)}")

    def at(self, pointer: str, offset: Integer) -> str:
        if offset == 0:
            return pointer
        return self.code.emit(f"getelementptr {self.element}, ptr {pointer}, i64 {offset}")

    def load(self, pointer: str, width: int = 1, live: int = 1, stride: Integer = 1) -> str:
        if stride == 1 or live == 1:
            return self._load_run(pointer, width, live)
        return self.load_lanes(pointer, (self.code.multiply(stride, i) for i in range(live)), width)

    def load_lanes(self, pointer: str, offsets: Iterable[Integer], width: int) -> str:
        vector, kind = "zeroinitializer", self.type(width)
        for lane, offset in enumerate(offsets):
            element = f"{self.element} {self.load(self.at(pointer, offset))}"
            vector = self.code.emit(f"insertelement {kind} {vector}, {element}, i32 {lane}")
        return vector

    def load_block(self, pointer: str, width: int, live: int, stride: int, count: int) -> list[str]:
        """Return `count` strided vectors that start at neighbouring elements."""
        run = power_of_two(count)
        if stride == count == run:
            whole = self._load_run(pointer, width * run, live * run)
            parts = [
                self.shuffle(width * run, range(i * width, i * width + width), whole)
                for i in range(run)
            ]
            return self.unzip(parts, width)
        if abs(stride) <= LONGEST_SHUFFLED_STRIDE:
            lowest, span = min(0, (live - 1) * stride), (live - 1) * abs(stride) + count
            whole = self._load_run(self.at(pointer, lowest), size := power_of_two(span), span)
            picks = [min(lane, live - 1) * stride - lowest for lane in range(width)]
            return [self.shuffle(size, (pick + i for pick in picks), whole) for i in range(count)]
        rows = [self._load_run(self.at(pointer, lane * stride), run, count) for lane in range(live)]
        rows += ["zeroinitializer"] * (width - live)
        each = width // run
        parts = [self.concatenate(rows[i : i + each], run) for i in range(0, width, each)]
        return self.unzip(parts, width)[:count]

    def prefetch(self, pointer: str) -> None:
        """Ask for a cache line. The address need not be valid."""
        hints = ("i32", "0"), ("i32", "3"), ("i32", "1")  # to read, into every cache, as data
        self.code.call("void", "llvm.prefetch.p0", [("ptr", pointer), *hints])

    def masked(
        self, pointer: str, offsets: str | None, width: int, mask: str, value: str = ""
    ) -> str:
        """Read, or given a value write, some lanes: neighbours, or those at a vector of offsets."""
        kind, place, many = self.type(width), "ptr", ""
        if offsets:
            text = f"getelementptr {self.element}, ptr {pointer}, <{width} x i64> {offsets}"
            pointer, place, many = self.code.emit(text), f"<{width} x ptr>", f"v{width}"
        element = f"{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"
        suffix = f"v{width}{element}.{many}p0"
        args = (place, f"{self._aligned} {pointer}"), (f"<{width} x i1>", mask)
        if value:
            name = f"llvm.masked.{'scatter' if offsets else 'store'}.{suffix}"
            return self.code.call("void", name, [(kind, value), *args])
        name = f"llvm.masked.{'gather' if offsets else 'load'}.{suffix}"
        return self.code.call(kind, name, [*args, (kind, "zeroinitializer")])

    def store(
        self, pointer: str, value: str, width: int = 1, live: int = 1, stride: Integer = 1
    ) -> None:
        if stride == 1 or live == 1:
            self._store_run(pointer, value, width, live)
        elif stride == -1:
            backwards = self.shuffle(width, ((live - 1 - i) % width for i in range(width)), value)
            self._store_run(self.at(pointer, 1 - live), backwards, width, live)
        else:
            for lane in range(live):
                place = self.at(pointer, self.code.multiply(stride, lane))
                self.store(place, self.extract(value, width, lane))

    def store_block(
        self, pointer: str, values: Sequence[str], width: int, live: int, stride: int
    ) -> None:
        """Store strided vectors that start at neighbouring elements."""
        count, run = len(values), power_of_two(len(values))
        padded = [*values, *["zeroinitializer"] * (run - count)]
        if stride == count and count < run:
            picks = (i % count * width + i // count % width for i in range(run * width))
            dense = self.shuffle(run * width, picks, self.concatenate(padded, width))
            self._store_run(pointer, dense, run * width, count * live)
        elif stride == count:
            dense = self.concatenate(self.zip(padded, width), width)
            self._store_run(pointer, dense, run * width, count * live)
        else:
            parts = self.zip(padded, width)
            for lane in range(live):
                number, start = divmod(lane * run, width)
                row = self.shuffle(width, range(start, start + run), parts[number])
                self._store_run(self.at(pointer, lane * stride), row, run, count)

    @property
    def _aligned(self) -> str:
        return f"align {self.dtype.itemsize}"

    # A known mask is one instruction with AVX-512. Elsewhere a shorter vector is faster.
    def _load_run(self, pointer: str, width: int, live: int) -> str:
        if live == width:
            return self.code.emit(f"load {self.type(width)}, ptr {pointer}, {self._aligned}")
        if self.code.target.has("avx512bw"):
            return self.masked(pointer, None, width, live_mask(width, live))
        short = self.code.emit(f"load <{live} x {self.element}>, ptr {pointer}, {self._aligned}")
        return self.shuffle(live, (min(lane, live) for lane in range(width)), short)

    def _store_run(self, pointer: str, value: str, width: int, live: int) -> None:
        kind = self.type(width)
        # Not for integers: LLVM 22 turns a truncation and a store with one known lane into a
        # store of the whole untruncated element.
        if live < width and self.code.target.has("avx512bw") and self.dtype.kind == "f":
            self.masked(pointer, None, width, live_mask(width, live), value)
            return
        if live < width:
            kind, value = f"<{live} x {self.element}>", self.shuffle(width, range(live), value)
        self.code.line(f"store {kind} {value}, ptr {pointer}, {self._aligned}")
