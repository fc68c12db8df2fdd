"""The text of an LLVM function while it is being written, with counted loops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from lazyframe.backends.cpu.targets import Target
from lazyframe.dtypes import BOOL, FLOAT32, DType

# An i64: a number if it is known, and otherwise the name of a value.
Integer: TypeAlias = int | str


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


@functools.cache
def llvm_type(dtype: DType, lanes: int) -> str:
    """Return the type of a value in registers. One lane is a scalar."""
    if dtype.kind == "f":
        return vector_of("float" if dtype == FLOAT32 else "double", lanes)
    return vector_of("i1" if dtype == BOOL else f"i{8 * dtype.itemsize}", lanes)


class Function:
    """Instructions go to `lines`, which a caller may point at any list that is still open."""

    def __init__(self, target: Target, definitions: dict[str, None]) -> None:
        self.target = target
        self.definitions = definitions
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def fresh(self) -> str:
        return f"%v{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.lines.append(text)

    def emit(self, text: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def enter(self, block: str) -> None:
        """Start a block, whose name is from `fresh`, straight after the last."""
        self.lines += f"br label {block}", f"{block[1:]}:"

    def branch(self, condition: str, yes: str, no: str, *, then: str) -> None:
        """End a block with a choice, and start the block that comes `then` in the text."""
        self.lines += f"br i1 {condition}, label {yes}, label {no}", f"{then[1:]}:"

    def call(self, result: str, name: str, args: Sequence[tuple[str, str]]) -> str:
        """Declare a function and call it. Each argument is a type and a value."""
        self.define(f"declare {result} @{name}({', '.join(kind for kind, _ in args)})")
        text = f"call {result} @{name}({', '.join(map(' '.join, args))})"
        if result != "void":
            return self.emit(text)
        self.line(text)
        return ""

    def define(self, text: str) -> None:
        self.definitions[text] = None

    @contextmanager
    def into(self, lines: list[str]) -> Iterator[None]:
        outer, self.lines = self.lines, lines
        yield
        self.lines = outer

    def add(self, a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.emit(f"add nsw i64 {a}, {b}")

    def multiply(self, a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return 0 if 0 in (a, b) else a if b == 1 else self.emit(f"mul nsw i64 {a}, {b}")

    def less(self, a: Integer, b: Integer) -> str:
        return self.emit(f"icmp slt i64 {a}, {b}")

    def least(self, a: Integer, b: Integer) -> str:
        return self.choose(self.less(a, b), a, b)

    def choose(self, condition: str, a: Integer, b: Integer) -> str:
        return self.emit(f"select i1 {condition}, i64 {a}, i64 {b}")

    def loop(
        self,
        start: Integer,
        end: Integer,
        step: int,
        body: Callable[[Integer, list[str]], list[str]],
        types: Sequence[str] = (),
        carried: Sequence[str] = (),
    ) -> list[str]:
        """Run `body(counter, values)` over a range, and return what it gave last.

        What the body adds to an outer list of lines comes before the loop.
        """
        lines: list[str] = []
        is_known = isinstance(start, int) and isinstance(end, int)
        if isinstance(start, int) and isinstance(end, int) and end - start <= step:
            with self.into(lines):
                results = body(start, list(carried))
            self.lines += lines
            return results
        before, head, latch, after, counter, following = (self.fresh() for _ in range(6))
        values = [self.fresh() for _ in carried]
        with self.into(lines):
            results = body(counter, values)
        joins = [
            f"phi {kind} [{first}, {before}], [{last}, {latch}]"
            for kind, first, last in zip(types, carried, results, strict=True)
        ]
        self.enter(before)
        if is_known:
            self.enter(head)
        else:
            self.branch(self.less(start, end), head, after, then=head)
        self.line(f"{counter} = phi i64 [{start}, {before}], [{following}, {latch}]")
        self.lines += (f"{value} = {join}" for value, join in zip(values, joins, strict=True))
        self.lines += lines
        self.enter(latch)
        self.line(f"{following} = add nsw i64 {counter}, {step}")
        self.branch(self.less(following, end), head, after, then=after)
        return results if is_known else [self.emit(join) for join in joins]
