"""The family of elementwise primitives, and the members that all derivative rules need."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lazyframe import dtypes
from lazyframe.dtypes import ALL, BOOL, COMPLEX, HALF, INEXACT, NUMERIC, Array, DType
from lazyframe.errors import DTypeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel import values
from lazyframe.kernel.expr import Expr, select
from lazyframe.kernel.index import Index
from lazyframe.kernel.math import complex_arithmetic
from lazyframe.kernel.math.complex_arithmetic import Complex
from lazyframe.kernel.values import Value
from lazyframe.primitives.base import Operand, Pointwise, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.sources import literal
from lazyframe.shapes import Shape, broadcast_shapes, contiguous

TermLike: TypeAlias = "Term | complex"


class Broadcasting(Pointwise):
    """A primitive that maps the elements of inputs that broadcast together."""

    __slots__ = ()

    def element(self, dtype: DType, *elements: Any, **_: Any) -> Value:
        """Return the value of one element of `dtype` from the inputs' elements."""
        raise NotImplementedError

    def lower(self, at: Index, result: Operand, *operands: Operand, **_: Any) -> Value:
        elements = (x[at.through(contiguous(x.shape).broadcast(result.shape))] for x in operands)
        return self.element(result.dtype, *elements)

    def batch(self, result: Node, *inputs: Batch, **_: Any) -> Node:
        return self(*(x.aligned(result.ndim) for x in inputs))


def _common_shape(inputs: Nodes) -> Shape:
    shape = inputs[0].shape
    for x in inputs:
        if x.shape != shape and x.shape:
            return broadcast_shapes(*(x.shape for x in inputs))
    return shape


@dataclass(frozen=True, slots=True, eq=False)
class Elementwise(Broadcasting):
    """A function of numbers of one dtype. Half precision is computed in float32, then rounded.

    A derivative is given as `partials(result, *inputs)`, a factor for each input's tangent, or in
    general as `tangent(result, *inputs, *tangents)`.
    With neither it is zero. A linear member has `adjoint(cotangent, *inputs)`.
    """

    label: str
    accepts: frozenset[DType]
    numpy: Callable[..., Any]
    emit: Callable[..., Value] | None  # None leaves it to `numpy`, as a host step
    emit_complex: Callable[..., Value] | None = None
    gives: Callable[[DType], DType] | None = None  # the result's dtype, if not the inputs'
    partials: Callable[..., Sequence[TermLike]] | None = None
    tangent: Callable[..., Term | None] | None = None
    adjoint: Callable[..., Sequence[Term | None]] | None = None

    @property
    def name(self) -> str:
        return self.label

    def attributes(self) -> str:
        return ""

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        dtype = inputs[0].dtype
        if dtype not in self.accepts or inputs[-1].dtype != dtype:
            raise DTypeError("it is not defined for this dtype", remedy="Convert with astype.")
        return ArrayType(_common_shape(inputs), self.gives(dtype) if self.gives else dtype)

    def reference(self, *arrays: Array, **_: Any) -> Any:
        dtype = arrays[0].dtype
        if dtype not in HALF:
            return self.numpy(*arrays)
        wide = self.numpy(*(array.astype(np.float32) for array in arrays))
        return wide.astype(self.gives(dtype) if self.gives else dtype)

    def is_native(self, node: Node) -> bool:
        return (self.emit_complex if node.inputs[0].dtype in COMPLEX else self.emit) is not None

    def element(self, dtype: DType, *elements: Value, **_: Any) -> Value:
        emit = self.emit_complex if isinstance(elements[0], Complex) else self.emit
        assert emit is not None
        return values.convert(emit(*elements), dtype)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        terms = [Term(node) for node in (result, *primals)]
        if self.tangent:
            dots = (Term(t or literal(0, x.dtype)) for x, t in zip(primals, tangents, strict=True))
            term = self.tangent(*terms, *dots)
            return term.node if term else None
        if self.partials is None:
            return None
        pairs = zip(tangents, self.partials(*terms), strict=True)
        parts = (Term(t).scaled(factor).node for t, factor in pairs if t)
        return functools.reduce(add, parts)

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        assert self.adjoint, f"{self.name} is not linear"
        terms = self.adjoint(Term(cotangent), *map(Term, inputs))
        return [t.node if t and wanted else None for t, wanted in zip(terms, linear, strict=True)]

    def of(self, *operands: TermLike) -> Term:
        """Apply the function inside a rule, where Python numbers take the terms' dtype."""
        model = next(x for x in operands if isinstance(x, Term))
        return Term(self(*(model.like(x).node for x in operands)))


@dataclass(frozen=True, slots=True)
class Term:
    """A node with arithmetic operators, so that derivative rules read as formulas."""

    node: Node

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    def like(self, value: TermLike) -> Term:
        return value if isinstance(value, Term) else Term(literal(value, self.dtype))

    def to(self, dtype: DType) -> Term:
        return Term(cast(self.node, dtype))

    def scaled(self, factor: TermLike) -> Term:
        return self if factor == 1 else -self if factor == -1 else self * factor

    def choose(self, chosen: TermLike, other: TermLike) -> Term:
        """Return `chosen` where this condition holds, and `other` elsewhere."""
        model = next(x for x in (chosen, other) if isinstance(x, Term))
        return Term(where(self.node, model.like(chosen).node, model.like(other).node))

    def __add__(self, other: TermLike) -> Term:
        return add.of(self, other)

    def __sub__(self, other: TermLike) -> Term:
        return subtract.of(self, other)

    def __rsub__(self, other: complex) -> Term:
        return subtract.of(other, self)

    def __mul__(self, other: TermLike) -> Term:
        return multiply.of(self, other)

    def __truediv__(self, other: TermLike) -> Term:
        return divide.of(self, other)

    def __rtruediv__(self, other: complex) -> Term:
        return divide.of(other, self)

    def __neg__(self) -> Term:
        return negative.of(self)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True, slots=True)
class Cast(Broadcasting):
    """Convert to another dtype. A real dtype takes the real part of a complex number."""

    dtype: DType

    def infer(self, x: Node) -> ArrayType:
        return ArrayType(x.shape, self.dtype)

    def reference(self, x: Array) -> Array:
        keeps_imaginary = self.dtype in COMPLEX or self.dtype == BOOL
        return dtypes.converted(x if keeps_imaginary else x.real, self.dtype)

    def element(self, dtype: DType, x: Value) -> Value:
        return values.convert(x, dtype)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and self(tangents[0])

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return (cast(cotangent, inputs[0].dtype),)


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype == dtype:
        return x
    return Node(_caster(dtype), (x,), x.shape, dtype, x.scopes, x.device)


_caster = functools.cache(Cast)


@dataclass(frozen=True, slots=True)
class Where(Broadcasting):
    """The second input where the first holds, and the third elsewhere."""

    def infer(self, condition: Node, chosen: Node, other: Node) -> ArrayType:
        if condition.dtype != BOOL or chosen.dtype != other.dtype:
            raise DTypeError("it needs a bool condition and branches of one dtype")
        return ArrayType(_common_shape((condition, chosen, other)), chosen.dtype)

    def reference(self, condition: Array, chosen: Array, other: Array) -> Array:
        return np.where(condition, chosen, other)

    def element(self, dtype: DType, condition: Expr, chosen: Value, other: Value) -> Value:
        return values.each(functools.partial(select, condition), chosen, other)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        return self(primals[0], *(t or literal(0, result.dtype) for t in tangents[1:]))


where = Where()

# On bools, as in NumPy, a sum is "or" and a product is "and".
add: Elementwise = Elementwise(
    "add",
    ALL,
    np.add,
    emit=lambda a, b: a | b if a.dtype == BOOL else a + b,
    emit_complex=lambda a, b: values.each(Expr.__add__, a, b),
    partials=lambda result, a, b: (1, 1),
    adjoint=lambda cotangent, a, b: (cotangent, cotangent),
)
subtract: Elementwise = Elementwise(
    "subtract",
    NUMERIC,
    np.subtract,
    emit=Expr.__sub__,
    emit_complex=lambda a, b: values.each(Expr.__sub__, a, b),
    partials=lambda result, a, b: (1, -1),
    adjoint=lambda cotangent, a, b: (cotangent, -cotangent),
)
negative: Elementwise = Elementwise(
    "negative",
    NUMERIC,
    np.negative,
    emit=Expr.__neg__,
    emit_complex=lambda x: values.each(Expr.__neg__, x),
    partials=lambda result, x: (-1,),
    adjoint=lambda cotangent, x: (-cotangent,),
)
multiply: Elementwise = Elementwise(
    "multiply",
    ALL,
    np.multiply,
    emit=lambda a, b: a & b if a.dtype == BOOL else a * b,
    emit_complex=complex_arithmetic.multiply,
    partials=lambda result, a, b: (b, a),
    adjoint=lambda cotangent, a, b: (cotangent * b, cotangent * a),
)
divide: Elementwise = Elementwise(
    "divide",
    INEXACT,
    np.divide,
    emit=Expr.__truediv__,
    emit_complex=complex_arithmetic.divide,
    partials=lambda result, a, b: (1 / b, -result / b),
    adjoint=lambda cotangent, a, b: (cotangent / b, None),
)
equal = Elementwise(
    "equal",
    ALL,
    np.equal,
    emit=Expr.eq,
    emit_complex=lambda a, b: a.real.eq(b.real) & a.imag.eq(b.imag),
    gives=lambda dtype: BOOL,
)
logical_not = Elementwise("logical_not", dtypes.BOOLEAN, np.logical_not, emit=Expr.__invert__)
