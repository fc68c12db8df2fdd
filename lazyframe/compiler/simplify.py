"""Rewrites of a graph. Each is a law that holds for NaN, infinity and signed zero too."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyframe.compiler.blocking import (
    block_deep_product,
    block_long_prefix,
    block_scatter,
    block_symmetric_product,
)
from lazyframe.compiler.triangles import block_triangle
from lazyframe.dtypes import FLOAT32, FLOAT64, FLOATING, INEXACT, INTEGER, REAL
from lazyframe.graph import BUNDLE, Graph, Node, Nodes, Rule, rewrite, topological
from lazyframe.kernel.index import Axis, NotAffine, flat
from lazyframe.primitives.arithmetic import absolute, bitwise_and
from lazyframe.primitives.base import Patch, Pointwise
from lazyframe.primitives.elementary import power, sqrt
from lazyframe.primitives.elementwise import Broadcasting, Term, Where, divide, equal, multiply
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.products import MatMul, factors_of, sum_of_products
from lazyframe.primitives.reductions import Reduce
from lazyframe.primitives.sources import Blank, Identity, literal
from lazyframe.primitives.views import (
    Update,
    View,
    broadcast_to,
    framed,
    repeated_literal,
    reshape,
    view,
    zeros,
)
from lazyframe.shapes import Layout, contiguous
from lazyframe.transforms import small_matrices
from lazyframe.transforms.expansion import expanded

STEPS_LOOKED_BACK = 8
MOST_FORWARDED = 64  # elements
BLOCKING = (
    block_symmetric_product,
    block_deep_product,
    block_triangle,
    block_long_prefix,
    block_scatter,
)


def simplify(graph: Graph, own_rules: Sequence[Rule] = BLOCKING) -> Graph:
    """Return the graph on native and host primitives. A back end adds rules of its own."""
    rules: tuple[Rule, ...] = (
        drop_empty,
        merge_views,
        skip_updates,
        frame_updates,
        fold_constants,
        multiply_outer_products,
        cheapen_arithmetic,
    )
    rules += tuple(own_rules)
    simple: set[Graph] = set()

    def simplify_body(node: Node) -> Node | None:
        if not isinstance(node.op, Loop) or node.op.body in simple:
            return None
        simple.add(body := simplify(node.op.body, own_rules))
        return Loop(body)(*node.inputs)

    outputs = rewrite(expanded(graph, small_matrices.expand).outputs, [*rules, simplify_body])
    if (narrowed := narrow_products(outputs)) != outputs:
        outputs = rewrite(narrowed, [*rules, simplify_body])
    return Graph(graph.inputs, outputs, graph.overwrites)


def narrow_products(outputs: Nodes) -> Nodes:
    """Compute only the part of a product that its one reader, a view, takes."""
    nodes = topological(outputs)
    uses = Counter([*outputs, *(x for node in nodes for x in node.inputs)])
    new: dict[Node, Node] = {}
    for old in nodes:
        node = new[old] = old.with_inputs(tuple([new[x] for x in old.inputs]))
        match old:
            case Node(View(), [Node(MatMul()) as x]) if uses[x] == 1 and old.size < x.size:
                a, *b = factors_of(node)
                if a.ndim > old.ndim:
                    new[old] = broadcast_to(sum_of_products(a, b[0], [old.ndim]), old.shape)
    return tuple(new[x] for x in outputs)


def drop_empty(node: Node) -> Node | None:
    """Remove all work on no elements, so that every loop has a step."""
    if not node.size:
        is_work = node.inputs or isinstance(node.op, Pointwise)
        return Blank(node.type)() if is_work and node.dtype is not BUNDLE else None
    match node:
        case Node(Reduce(kind), [x]) if not x.size:
            return broadcast_to(literal(kind.identity(x.dtype), x.dtype), node.shape)
        case Node(MatMul(), [a, _]) if not a.size:
            return zeros(*node.type)
        case Node(Update(layout), [x, _]) if not layout.size:
            return x
        case Node(Patch(), [x, *operands]) if not all(operand.size for operand in operands):
            return x
    return None


def merge_views(node: Node) -> Node | None:
    """Return a shorter form of a view, if there is one."""
    match node:
        case Node(Identity(), [x]):
            return x
        case Node(View(layout), [x]) if layout.shape == x.shape and layout.is_contiguous:
            return x
        case Node(View(outer), [Node(View(inner), [x])]):
            axes = [Axis(size) for size in outer.shape]
            try:
                index = flat([x for x in axes if x.extent > 1]).through(outer).through(inner)
            except NotAffine:
                return None
            return view(x, Layout(outer.shape, tuple(map(index.stride, axes)), index.offset))
    return None


def skip_updates(node: Node) -> Node | None:
    """Take a value from where it was written, and not from the array that it was written to."""
    match node:
        case Node(View(layout), [Node(Update(written), [_, value])]) if layout == written:
            # A large one would then need a buffer of its own, besides its place in the array.
            is_free = value.size <= MOST_FORWARDED or not value.inputs
            return broadcast_to(value, layout.shape) if is_free else None
        case Node(Update(layout), [x, value]) if layout.size == x.size and layout.is_contiguous:
            return reshape(broadcast_to(value, layout.shape), x.shape)
        case Node(Update(layout), [x, Node(View(source), [y])]) if x is y and source == layout:
            return x  # `x[i] += y` ends by assigning the view to itself
    return None


def frame_updates(node: Node) -> Node | None:
    """Build a new array around a block, where writing it in place would take a second sweep."""
    if not isinstance(node.op, Update):
        return None
    (x, value), layout = node.inputs, node.op.layout
    result = framed(x, layout, value)
    return result if result and (repeated_literal(x) or _reads_beside(value, x, layout)) else None


def _reads_beside(value: Node, x: Node, layout: Layout) -> bool:
    """Whether the last few elementwise steps of `value` read other elements of `x` than these."""
    steps = {value}
    for _ in range(STEPS_LOOKED_BACK):
        views = (y.op.layout for y in steps if isinstance(y.op, View) and x in y.inputs)
        if any(other != layout and other.may_meet(layout) for other in views):
            return True
        steps = {y for step in steps if isinstance(step.op, Broadcasting) for y in step.inputs}
    return False


def fold_constants(node: Node) -> Node | None:
    """Compute elementwise work on numbers now, and do other such work before a broadcast."""
    if not isinstance(node.op, Broadcasting):
        return None
    numbers = [_number(x) for x in node.inputs]
    if all(number is not None for number in numbers):
        with np.errstate(all="ignore"):
            return broadcast_to(literal(node.op.reference(*numbers), node.dtype), node.shape)
    if isinstance(node.op, Where) and numbers[0] is not None:
        return broadcast_to(node.inputs[1 if numbers[0] else 2], node.shape)
    is_false = (number is not None and not number for number in numbers)
    if node.op in (multiply, bitwise_and) and node.dtype not in INEXACT and any(is_false):
        return zeros(*node.type)
    compact = tuple(map(_before_broadcast, node.inputs))
    return None if compact == node.inputs else broadcast_to(node.op(*compact), node.shape)


def multiply_outer_products(node: Node) -> Node | None:
    """Write a product of one term as elementwise work, which fuses. Its sum starts from zero."""
    match node:
        case Node(MatMul(), [a, b]) if a.shape[-1] == 1 and a.dtype in REAL:
            return (Term(a) * Term(b) + 0).node
    return None


def cheapen_arithmetic(node: Node) -> Node | None:
    """Replace an operation with a number by a faster one that is as accurate."""
    if node.op not in (multiply, divide, power) or node.dtype not in REAL:
        return None
    a, b = node.inputs
    if node.op is multiply and _number(a) == 1:
        return broadcast_to(b, node.shape)
    if (number := _number(b)) is None or a.shape != node.shape:
        return None
    value, x = number.item(), Term(a)
    if value == 1:
        return a
    if node.op is divide and a.dtype in (FLOAT32, FLOAT64) and 2**-100 < abs(value) < 2**100:
        return (x * (1 / value)).node if abs(math.frexp(value)[0]) == 0.5 else None
    if node.op in (multiply, divide):
        return None
    if (
        value == 2
        or (a.dtype in INTEGER and value > 2)
        or (value in (3, 4) and a.dtype.itemsize > 2)
    ):
        half = power.of(x, value // 2)
        return (half * half * x if value % 2 else half * half).node
    if a.dtype not in FLOATING or value not in (-2, -1.5, -1, -0.5, 0.5, 1.5):
        return None
    if a.dtype.itemsize == 2 and value not in (-1, 0.5):  # each step would round to half precision
        return None
    root, size = equal.of(x, -math.inf).choose(math.inf, sqrt.of(x) + 0.0), absolute.of(x)
    forms = {0.5: root, 1.5: size * root, -0.5: 1 / root, -1.5: 1 / size / root}
    return (forms | {-1: 1 / x, -2: 1 / x / x})[value].node


def _number(node: Node) -> Any:
    """Return the value of all of a node's elements as a 0-d array, if it is known."""
    number = repeated_literal(node)
    return number.reference() if number else None


def _before_broadcast(node: Node) -> Node:
    if not isinstance(node.op, View):
        return node
    (x,), layout = node.inputs, node.op.layout
    if not x.shape:
        return x
    shape = tuple(size if stride else 1 for size, stride in layout.axes())
    if shape == node.shape:
        return node
    compact = layout._replace(shape=shape)
    is_whole = compact.size == x.size and compact.is_contiguous
    return view(x, contiguous(shape) if is_whole else compact)
