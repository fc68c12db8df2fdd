"""Turning passes over a few elements into straight-line code, whose values stay in registers."""

from __future__ import annotations

from lazyframe.compiler.lowering import Lowered
from lazyframe.compiler.nests import unrolled
from lazyframe.kernel.expr import Buffer, Expr, Load, load
from lazyframe.kernel.index import Index
from lazyframe.kernel.loops import Pass, Repeat, Store, is_shifted

MOST_ELEMENTS = 9
MOST_STEPS = 27  # of one pass
MOST_INSTRUCTIONS = 128  # of one pass
MOST_IN_A_BLOCK = 1500


def scalarised(lowered: Lowered) -> Lowered:
    """Return the same program, with each run of tiny passes as one pass without loops."""
    block = _Block(Lowered(lowered.inputs, lowered.outputs, [], dict(lowered.initial)))
    for each in lowered.passes:
        block.add(each)
    block.end()
    return block.result


class _Block:
    """The pass that is being gathered: the elements of tiny buffers, and patches to others."""

    def __init__(self, result: Lowered) -> None:
        self.result = result
        self.known: dict[Buffer, dict[int, Expr]] = {}
        self.patches: list[Store] = []
        self.cost = 0

    def end(self) -> None:
        known = self.known
        stores = [Store(x, Index((), at), value) for x in known for at, value in known[x].items()]
        if stores or self.patches:
            self.result.passes.append(Pass((), (*stores, *self.patches)))
        self.known, self.patches, self.cost = {}, [], 0

    def add(self, each: Pass) -> None:
        initial = self.result.initial
        bases = {x: initial[x] for x in each.writes if x in initial}
        needed = {*each.reads, *bases.values()}
        cost = each.size * (1 + each.instructions)
        is_whole = all(x.size <= MOST_ELEMENTS for x in each.writes) and not any(
            map(is_shifted, each.stores)
        )
        is_patch = bool(bases) and each.size <= MOST_ELEMENTS
        if any(store.buffer in needed for store in self.patches):
            self.end()
        if not _is_short(each, cost) or not (is_whole or is_patch):
            if not needed.isdisjoint(self.known):
                self.end()
            self.result.passes.append(each)
            return
        in_memory = [x.buffer for x in each.loads if x.args] + [
            *([] if is_whole else bases.values())
        ]
        if self.cost > MOST_IN_A_BLOCK or not self.known.keys().isdisjoint(in_memory):
            self.end()
        for axis in sorted(each.axes, key=each.parallel.__contains__):
            each = unrolled(each, axis)
        stores = each.changed(self._forward).stores
        self.cost += cost
        if not is_whole:
            self.patches += stores
            return
        for buffer, base in bases.items():
            self.known[buffer] = {at: self._element(base, at) for at in range(buffer.size)}
            del initial[buffer]
        for store in stores:
            self.known.setdefault(store.buffer, {})[store.index.offset] = store.value

    def _element(self, buffer: Buffer, at: int) -> Expr:
        return self.known.get(buffer, {}).get(at, load(buffer, Index((), at)))

    def _forward(self, expr: Expr) -> Expr:
        if isinstance(expr, Load) and not expr.args:
            return self._element(expr.buffer, expr.index.offset)
        return expr


def _is_short(each: Pass, cost: int) -> bool:
    if isinstance(each, Repeat) or each.ordered:
        return False
    return not each.axes or (each.size <= MOST_STEPS and cost <= MOST_INSTRUCTIONS)
