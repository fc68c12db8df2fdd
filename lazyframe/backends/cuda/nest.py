"""One pass as the statements that each thread of a block runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lazyframe.backends.cuda.scatter import Atomic
from lazyframe.backends.cuda.schedule import THREADS, Digits, Schedule, count, is_vector
from lazyframe.backends.cuda.syntax import Module, c_type, literal, unsigned
from lazyframe.kernel.expr import Apply, Buffer, Const, Expr, Fold, Load, Position, const, fma
from lazyframe.kernel.index import Axis, Index
from lazyframe.kernel.loops import Pass, Store, shifts
from lazyframe.primitives.reductions import MAX, SUM


@dataclass
class Code:
    """A function that is being written. Each buffer has a pointer to the element at some offset."""

    module: Module
    bits: int  # of its indices
    pointers: dict[Buffer, tuple[str, int]] = field(default_factory=dict)
    ends: dict[Axis, str] = field(default_factory=dict)  # of axes that stop short at run time
    lines: list[str] = field(default_factory=list)

    def let(self, kind: str, text: str) -> str:
        self.lines.append(f"{kind} x{len(self.lines)} = {text};")
        return f"x{len(self.lines) - 1}"


@dataclass
class Point:
    """One position of a thread: its axes, whether it exists, and the values of its lanes."""

    axes: dict[Axis, str] = field(default_factory=dict)
    ok: str = "true"
    values: dict[tuple[Expr, int], str] = field(default_factory=dict)


def located(
    code: Code, parent: Point, digits: Digits, at: str, tests: list[str], plan: Schedule
) -> Point:
    """Return the point at a position among some digits. It exists if all `tests` hold."""
    terms: dict[Axis, list[str]] = {}
    reach = {axis: plan.width if axis is plan.lane else 1 for axis, _ in digits}
    divisor = 1
    for number, (axis, base) in reversed(list(enumerate(digits))):
        digit = f"{at} / {divisor}u" + (f" % {base}u" if number else "")
        terms.setdefault(axis, []).append(f"{digit} * {reach[axis]}u")
        reach[axis], divisor = reach[axis] * base, divisor * base
    axes = {axis: code.let(f"i{code.bits}", " + ".join(parts)) for axis, parts in terms.items()}
    tests = tests + [f"{axes[x]} < {x.extent}" for x in axes if reach[x] > x.extent]
    tests += [f"{axes[x]} < {code.ends[x]}" for x in axes if x in code.ends]
    ok = code.let("bool", " && ".join([parent.ok, *tests])) if tests else parent.ok
    return Point(parent.axes | axes, ok, dict(parent.values))


class Nest:
    """Writes a pass. Loads and stores are predicated, so that all threads reach each barrier."""

    def __init__(self, code: Code, each: Pass, plan: Schedule) -> None:
        self.code, self.each, self.plan = code, each, plan
        self.inner = frozenset(axis for axis, _ in plan.inner)
        self.accumulators: dict[tuple[Fold, int], str] = {}
        self.late: set[Expr] = set()  # what needs a total
        for expr in each.exprs:
            if (isinstance(expr, Fold) and not expr.running) or not self.late.isdisjoint(expr.args):
                self.late.add(expr)
        teams = THREADS // plan.team
        self.slot, self.member = f"threadIdx.x % {teams}u", f"threadIdx.x / {teams}u"
        if plan.is_along_rows:
            self.slot, self.member = f"threadIdx.x / {plan.team}u", f"threadIdx.x % {plan.team}u"

    def write(self, tile: Point, part: str | None, positions: str | None = None) -> None:
        """Write one block's `part` of the outer positions, or a loop over all of them.

        `positions` names their number, if that is known only at run time.
        """
        code, plan, kind = self.code, self.plan, f"u{self.code.bits}"
        is_exact = not positions and count(plan.outer) % plan.span == 0
        end = positions or f"{count(plan.outer)}u"
        start = code.let(kind, f"({kind}){part} * {plan.span}u" if part else "0")
        # A thread that shares no totals can leave as soon as it has no work.
        has_work = f"{start} + {self.slot if plan.team == 1 else 0} < {end}"
        is_once = part or plan.blocks == 1
        self._open(f"if ({has_work})" if is_once else f"for (; {has_work}; {start} += {plan.span})")
        points = []
        for number in range(1 if plan.inner else plan.unroll):
            at = code.let(kind, f"{start} + {number * THREADS} + {self.slot}")
            tests = [] if is_exact or (plan.team == 1 and not number) else [f"{at} < {end}"]
            points.append(located(code, tile, plan.outer, at, tests, plan))
        early = [x for x in self.each.exprs if x not in self.late]
        self._compute([x for x in early if not x.axes & self.inner], points)
        if plan.inner:
            (point,) = points
            self._fold([x for x in early if x.axes & self.inner], point)
            if plan.team > 1:
                point.ok = code.let("bool", f"{point.ok} && {self.member} == 0")
            rest = (x for x in self.each.exprs if x in self.late and not isinstance(x, Fold))
            self._compute(rest, points)
        self._store([x for x in self.each.stores if not x.axes & self.inner], points)
        code.lines.append("}")

    def _open(self, head: str) -> None:
        self.code.lines += ["#pragma unroll 1"] * head.startswith("for") + [f"{head} {{"]

    def _fold(self, exprs: Sequence[Expr], outer: Point) -> None:
        code, plan, kind = self.code, self.plan, f"u{self.code.bits}"
        for x in self.each.folds:
            is_one = x.running and plan.is_along_rows
            for lane in range(1 if is_one else plan.width):
                self.accumulators[x, lane] = code.let(c_type(x.dtype), self._identity(x))
        end, step, start = count(plan.inner), plan.team * plan.unroll, code.let(kind, "0")
        self._open(f"for (; {start} < {end}u; {start} += {step})")
        points = []
        for number in range(plan.unroll):
            member = self.member if plan.team > 1 else 0
            at = code.let(kind, f"{start} + {number * plan.team} + {member}")
            tests = [f"{at} < {end}u"] if end % step else []
            points.append(located(code, outer, plan.inner, at, tests, plan))
        self._compute(exprs, points)
        totals = [x for x in self.each.folds if not x.running]
        for x, point, lane in (
            (x, p, n) for x in totals for p in points for n in range(plan.width)
        ):
            self._accumulate(x, self.accumulators[x, lane], point, lane)
        self._store([x for x in self.each.stores if x.axes & self.inner], points)
        code.lines.append("}")
        for x in totals:
            self._join(x, outer)

    def _identity(self, x: Fold) -> str:
        is_signed = x.running and x.monoid is SUM and x.dtype.kind == "f"  # keeps a first -0.0
        value: Any = const(-0.0 if is_signed else x.monoid.identity(x.dtype), x.dtype)
        return literal(value)

    def _combiner(self, x: Fold | Atomic) -> str:
        return self.code.module.routine(x.monoid.combine, x.dtype, x.dtype)

    def _lambda(self, x: Fold | Atomic) -> str:
        kind = c_type(x.dtype)
        return f"[]({kind} a, {kind} b) {{ return {self._combiner(x)}(a, b); }}"

    def _accumulate(self, x: Fold, name: str, point: Point, lane: int) -> None:
        (term,) = x.args
        is_product = isinstance(term, Apply) and term.opcode == "mul" and x.dtype.kind == "f"
        if is_product and x.monoid is SUM and not x.running:
            routine = self.code.module.routine(fma, x.dtype, x.dtype, x.dtype)
            operands = ", ".join([*(self._value(y, point, lane) for y in term.args), name])
        else:
            routine, operands = self._combiner(x), f"{name}, {self._value(term, point, lane)}"
        self.code.lines.append(f"if ({point.ok}) {name} = {routine}({operands});")

    def _join(self, x: Fold, point: Point) -> None:
        """Combine the accumulators of a team, and of the lanes if those share a total."""
        plan, kind = self.plan, c_type(x.dtype)
        names = [self.accumulators[x, lane] for lane in range(plan.width)]
        while plan.is_along_rows and len(names) > 1:
            pairs = zip(names[::2], names[1::2], strict=True)
            names = [self.code.let(kind, f"{self._combiner(x)}({a}, {b})") for a, b in pairs]
        low = 1 if plan.is_along_rows else THREADS // plan.team
        for lane in self._lanes(x):
            text = f"total<{low}, {low * plan.team}>({names[lane]}, {self._lambda(x)}, shared)"
            point.values[x, lane] = self.code.let(kind, text) if plan.team > 1 else names[lane]

    def _scan(self, x: Fold, point: Point) -> None:
        code, plan, kind = self.code, self.plan, c_type(x.dtype)
        own = code.let(kind, self._identity(x)) if plan.team > 1 else None
        for lane in self._lanes(x):
            name = own or self.accumulators[x, 0 if plan.is_along_rows else lane]
            self._accumulate(x, name, point, lane)
            point.values[x, lane] = code.let(kind, name)
        if own:
            operands = f"{own}, {self._lambda(x)}, {self.accumulators[x, 0]}"
            before = code.let(kind, f"prefix<{plan.team}>({operands})")
            for lane in self._lanes(x):
                text = f"{self._combiner(x)}({before}, {point.values[x, lane]})"
                point.values[x, lane] = code.let(kind, text)

    def _lanes(self, x: Expr | Store) -> range:
        return range(self.plan.width if self.plan.lane in x.axes else 1)

    def _value(self, x: Expr, point: Point, lane: int) -> str:
        if isinstance(x, Const):
            return literal(x)
        return point.values[x, lane if self.plan.lane in x.axes else 0]

    def _compute(self, exprs: Iterable[Expr], points: Sequence[Point]) -> None:
        """Give the points their values. Loads come first, so that they overlap."""
        code, plan = self.code, self.plan
        for x in sorted(exprs, key=lambda x: not isinstance(x, Load) or bool(x.args)):
            kind = c_type(x.dtype)
            for point in () if isinstance(x, Const | Atomic) else points:
                if isinstance(x, Fold):
                    self._scan(x, point)
                elif isinstance(x, Load) and is_vector(x, plan.lane, plan.width):
                    name = code.let(pack := f"Pack<{kind}, {plan.width}>", "{}")
                    code.lines.append(
                        f"if ({point.ok}) {name} = *({pack}*){self._at(x, point, 0)};"
                    )
                    point.values |= {(x, lane): f"{name}.at[{lane}]" for lane in self._lanes(x)}
                else:
                    for lane in self._lanes(x):
                        point.values[x, lane] = code.let(kind, self._text(x, point, lane))

    def _text(self, x: Expr, point: Point, lane: int) -> str:
        if isinstance(x, Load):
            return f"{point.ok} ? *{self._at(x, point, lane)} : ({c_type(x.dtype)})0"
        if isinstance(x, Position):
            return self._affine(x.index, {a: f"(i64){n}" for a, n in point.axes.items()}, lane)
        return self.code.module.expression(x, [self._value(arg, point, lane) for arg in x.args])

    def _affine(self, index: Index, axes: Mapping[Axis, str], lane: int) -> str:
        offset = index.offset + (lane * index.stride(self.plan.lane) if self.plan.lane else 0)
        return " + ".join(
            [*(f"{axes[axis]} * {stride}" for axis, stride in index.terms), str(offset)]
        )

    def _at(self, access: Load | Store, point: Point, lane: int) -> str:
        pointer, offset = self.code.pointers[access.buffer]
        parts = [self._affine(access.index.shifted(-offset), point.axes, lane)]
        parts += (self._value(shift, point, lane) for shift in shifts(access))
        return f"({pointer} + ({' + '.join(parts)}))"

    def _store(self, stores: Sequence[Store], points: Sequence[Point]) -> None:
        plan = self.plan
        for point, store in ((point, store) for point in points for store in stores):
            value, lanes = store.value, self._lanes(store)
            places = [self._at(store, point, lane) for lane in lanes]
            source = value.args[0] if isinstance(value, Atomic) else value
            names = [self._value(source, point, lane) for lane in lanes]
            pairs = zip(places, names, strict=True)
            if isinstance(value, Atomic):
                statements = [self._atomic(value, *pair) for pair in pairs]
            elif is_vector(store, plan.lane, plan.width):
                pack = f"Pack<{c_type(value.dtype)}, {plan.width}>"
                statements = [f"*({pack}*){places[0]} = {pack}{{{{{', '.join(names)}}}}}"]
            else:
                statements = [f"*{place} = {name}" for place, name in pairs]
            self.code.lines += (f"if ({point.ok}) {statement};" for statement in statements)

    def _atomic(self, x: Atomic, place: str, value: str) -> str:
        if x.dtype.kind != "f" and x.monoid in (SUM, MAX):
            return f"atomic_{x.monoid.name}({place}, {value})"
        return f"atomic<{unsigned(x.dtype)}>({place}, {value}, {self._lambda(x)})"
