"""Turning passes over a few elements into straight-line code, whose values stay in registers."""

from __future__ import annotations

from lazyframe.compiler.lowering import Lowered
from lazyframe.compiler.nests import unrolled
from lazyframe.kernel.expr import Buffer, Expr, Load, instructions, load
from lazyframe.kernel.index import Index
from lazyframe.kernel.loops import Pass, Repeat, Store, is_shifted

MOST_ELEMENTS = 9
MOST_INSTRUCTIONS = 128  # of one pass
MOST_IN_A_BLOCK = 1500


def scalarised(lowered: Lowered) -> Lowered:
    """Return the same program, with each run of tiny passes as one pass without loops."""
    result = Lowered(lowered.inputs, lowered.outputs, [], dict(lowered.initial))
    known: dict[Buffer, dict[int, Expr]] = {}
    size = 0

    def flush() -> None:
        nonlocal size
        stores = [Store(x, Index((), at), value) for x in known for at, value in known[x].items()]
        result.passes += [Pass((), tuple(stores))] if stores else []
        known.clear()
        size = 0

    def element(buffer: Buffer, at: int) -> Expr:
        return known.get(buffer, {}).get(at, load(buffer, Index((), at)))

    def forward(expr: Expr) -> Expr:
        if isinstance(expr, Load) and not expr.args:
            return element(expr.buffer, expr.index.offset)
        return expr

    for each in lowered.passes:
        bases = {x: lowered.initial[x] for x in each.writes if x in lowered.initial}
        cost = each.size * (1 + sum(map(instructions, each.exprs)))
        if not _is_tiny(each, cost):
            if not known.keys().isdisjoint([*each.reads, *bases.values()]):
                flush()
            result.passes.append(each)
            continue
        if size > MOST_IN_A_BLOCK or any(x.args and x.buffer in known for x in each.loads):
            flush()
        for axis in sorted(each.axes, key=each.parallel.__contains__):
            each = unrolled(each, axis)
        stores = each.changed(forward).stores
        for buffer, base in bases.items():
            known[buffer] = {at: element(base, at) for at in range(buffer.size)}
            del result.initial[buffer]
        for store in stores:
            known.setdefault(store.buffer, {})[store.index.offset] = store.value
        size += cost
    flush()
    return result


def _is_tiny(each: Pass, cost: int) -> bool:
    if isinstance(each, Repeat) or each.ordered or any(map(is_shifted, each.stores)):
        return False
    is_few = all(buffer.size <= MOST_ELEMENTS for buffer in each.writes)
    return is_few and (cost <= MOST_INSTRUCTIONS or not each.axes)
