"""Rewrites of a graph into what a GPU does well."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from lazyframe.backends.cuda.scatter import Formula, scatter_at_once
from lazyframe.backends.cuda.schedule import LEAST_SERIAL_SCANS
from lazyframe.compiler.blocking import block_long_prefix
from lazyframe.dtypes import COMPLEX, FLOAT32, FLOAT64, FLOATING, HALF, INT32, INT64, UINT8
from lazyframe.graph import ArrayType, Node, Rule, parameter
from lazyframe.kernel.expr import Expr, select
from lazyframe.kernel.math.complex_arithmetic import Complex
from lazyframe.kernel.math.formats import bits, is_nan
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.fft import Fourier
from lazyframe.primitives.products import MatMul, before_widening
from lazyframe.primitives.reductions import Accumulate, Reduce
from lazyframe.primitives.sorting import ArgPartition, ArgSort, Partition, SearchSorted, Sort, taken
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.trees import tree_running, tree_total
from lazyframe.primitives.views import permute, reshape, zeros

LEAST_TURNED_SCAN = 1 << 15  # steps


@dataclass(frozen=True, slots=True)
class HalfMatMul(MatMul):
    """The float32 product of half-precision matrices, which tensor cores read as they are."""

    def infer(self, a: Node, b: Node) -> ArrayType:
        return MatMul.infer(self, *(parameter(x.shape, FLOAT32) for x in (a, b)))

    def term(self, dtype: object, a: Expr, b: Expr) -> Expr:  # type: ignore[override]
        return a * b


def multiply_halves(node: Node) -> Node | None:
    for dtype in HALF if type(node.op) is MatMul else ():
        a, b = (before_widening(x, dtype) for x in node.inputs)
        if a and b:
            return HalfMatMul()(a, b)
    return None


def scan_along_rows(node: Node) -> Node | None:
    """Turn a few long columns into rows, which can be cut into blocks."""
    if not isinstance(op := node.op, Accumulate) or max(node.shape[op.axis + 1 :], default=1) == 1:
        return None
    length = node.shape[op.axis]
    if length < LEAST_TURNED_SCAN or node.size >= length * LEAST_SERIAL_SCANS:
        return None
    order = [*(axis for axis in range(node.ndim) if axis != op.axis), op.axis]
    turned = Accumulate(op.kind, node.ndim - 1)(permute(node.inputs[0], order))
    return permute(turned, [*map(order.index, range(node.ndim))])


def fold_by_trees(node: Node) -> Node | None:
    """Write as elementwise steps the folds that have no loops, such as complex products."""
    if not isinstance(op := node.op, Reduce | Accumulate) or op.is_native(node):
        return None
    (x,), kind = node.inputs, op.kind
    if isinstance(op, Accumulate):
        return tree_running(lambda a, b: [kind.op(*a, *b)], [x], op.axis)[0]
    x = permute(x, [*op.axes, *(axis for axis in range(x.ndim) if axis not in op.axes)])
    rows = reshape(x, (x.size // node.size, *node.shape))
    return reshape(tree_total(lambda a, b: [kind.op(*a, *b)], [rows])[0], node.shape)


def sort_integers(node: Node) -> Node | None:
    """Leave CuPy only stable sorts of integers, so that NaN, zeros and subnormals are ours."""
    match node:
        case Node(Partition(), [x]):
            return Sort()(x)
        case Node(ArgPartition(), [x]):
            return ArgSort()(x)
        case Node(Sort(), [x]) if x.dtype.kind not in "iu":
            return taken(x, ArgSort()(x))
        case Node(ArgSort(), [x]) if x.dtype in FLOATING:
            return ArgSort()(Formula(INT64 if x.dtype == FLOAT64 else INT32, _key)(x))
        case Node(ArgSort(), [x]) if x.dtype.kind == "b":
            return ArgSort()(cast(x, UINT8))
        case Node(SearchSorted(), [ordered, _]) if not ordered.size:
            return zeros(*node.type)
    return None


def _key(x: Expr) -> Expr:
    size = bits(abs(x))
    return select(is_nan(x), (1 << (8 * x.dtype.itemsize - 1)) - 1, select(x < 0, -size, size))


def symmetrise_spectrum(node: Node) -> Node | None:
    """Zero the imaginary parts that NumPy's inverse real transform ignores, and cuFFT may not."""
    match node:
        case Node(Fourier("irfft", size, axis) as op, [x]) if x.dtype in COMPLEX:
            if isinstance(x.op, Formula):
                return None
            count = x.shape[axis]
            frequencies = reshape(Iota(count)(), (count,) + (1,) * (x.ndim - axis - 1))
            return op(Formula(x.dtype, _real_at_ends, (size,))(x, frequencies))
    return None


def _real_at_ends(size: int, z: Complex, frequency: Expr) -> Complex:
    return Complex(z.real, select(frequency.eq(0) | (frequency * 2).eq(size), 0, z.imag))


RULES: tuple[Rule, ...] = (
    multiply_halves,
    fold_by_trees,
    scan_along_rows,
    functools.partial(block_long_prefix, enough_rows=LEAST_SERIAL_SCANS),
    scatter_at_once,
    sort_integers,
    symmetrise_spectrum,
)
