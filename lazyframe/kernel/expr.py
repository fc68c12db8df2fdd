"""Scalar expressions. Equal ones are one object, so common work is found by identity.

An expression is a bool, an integer, a float32 or a float64. Half precision and complex numbers
are built from those in `values`. Each float operation rounds once, as IEEE 754 says.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from lazyframe.dtypes import BOOL, INT64, DType
from lazyframe.graph.traversal import post_order
from lazyframe.kernel.index import Axis, Index

# The operands of an instruction have one dtype, except the condition of `select`.
Opcode: TypeAlias = Literal[
    "add", "sub", "mul", "neg",  # integers wrap
    "div", "abs", "sqrt", "fma", "floor", "ceil", "trunc", "rint", "copysign",  # floats only
    "quot", "rem",  # integers, towards zero; never by 0, nor the lowest integer by -1
    "and", "or", "xor",  # integers and bools
    "shl", "shr",  # by less than the width; `shr` keeps the sign of a signed dtype
    "min", "max",  # the second operand if either is NaN
    "lt", "le", "eq", "ne",  # only `ne` holds for NaN
    "select", "convert", "bitcast",
    "dot_pairs",  # of two uint32s that each hold two bfloat16s; only as the term of a float32 sum
    "scale", "mantissa", "exponent", "from_float16", "to_float16",  # defined in `math.portable`
]  # fmt: skip

T = TypeVar("T")
Operand: TypeAlias = "Expr | float"


_instances: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


class _Interned(type):
    def __call__(cls: type[T], *fields: Any) -> T:
        key = (cls, *fields)
        found: T | None = _instances.get(key)
        if found is None:
            found = _instances[key] = type.__call__(cls, *fields)
        return found


@dataclass(eq=False, repr=False)
class Expr(metaclass=_Interned):
    """A value at each step of some loops. Python numbers in its operators take its dtype."""

    dtype: DType
    args: tuple[Expr, ...]
    axes: frozenset[Axis] = field(init=False)  # the loops that it varies with

    def __post_init__(self) -> None:
        self.axes = self._free_axes(frozenset().union(*(arg.axes for arg in self.args)))

    def _free_axes(self, of_args: frozenset[Axis]) -> frozenset[Axis]:
        return of_args

    def details(self) -> tuple[Any, ...]:
        """Return the fields that follow `dtype` and `args`."""
        names: tuple[str, ...] = self.__match_args__
        return tuple(getattr(self, name) for name in names[2:])

    def with_args(self, args: tuple[Expr, ...]) -> Expr:
        return self if args == self.args else type(self)(self.dtype, args, *self.details())

    def like(self, value: Operand) -> Expr:
        """Return `value`, as a constant of this dtype if it is a number."""
        return value if isinstance(value, Expr) else const(value, self.dtype)

    def to(self, dtype: DType) -> Expr:
        """Convert as C does. A float that is out of an integer's range gives some integer."""
        if dtype == self.dtype:
            return self
        return self.ne(0) if dtype == BOOL else Apply(dtype, (self,), "convert")

    def bitcast(self, dtype: DType) -> Expr:
        return self if dtype == self.dtype else Apply(dtype, (self,), "bitcast")

    def eq(self, other: Operand) -> Expr:
        return apply("eq", self, other)

    def ne(self, other: Operand) -> Expr:
        return apply("ne", self, other)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use select")

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return apply("div", other, self)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return apply("xor", self, other)

    def __invert__(self) -> Expr:
        return apply("xor", self, (~np.zeros((), self.dtype)).item())

    def __lshift__(self, other: Operand) -> Expr:
        return apply("shl", self, other)

    def __rshift__(self, other: Operand) -> Expr:
        return apply("shr", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return apply("le", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(eq=False, repr=False)
class Const(Expr):
    """A number, held as bytes so that NaN equals itself and the two zeros differ."""

    bits: bytes

    @property
    def value(self) -> Any:
        return np.frombuffer(self.bits, self.dtype)[0].item()


@dataclass(eq=False, repr=False)
class Apply(Expr):
    """One instruction."""

    opcode: Opcode


@dataclass(eq=False, repr=False)
class Call(Expr):
    """A function written in this IR. It stays folded until code is generated."""

    function: Callable[..., Expr]

    @functools.cached_property
    def body(self) -> Expr:
        return self.function(*self.args)


@dataclass(eq=False, repr=False)
class Fallback(Expr):
    """`args[1]`, or where `args[0]` holds, which is rare, the C math library on `args[2:]`."""

    symbol: str  # of the double-precision function


@dataclass(eq=False, repr=False)
class Position(Expr):
    """An index as an int64."""

    index: Index

    def _free_axes(self, of_args: frozenset[Axis]) -> frozenset[Axis]:
        return self.index.axes


@dataclass(eq=False)
class Buffer:
    """A flat array that loops read and write."""

    dtype: DType
    size: int

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(eq=False, repr=False)
class Load(Expr):
    """The element at `index`, plus `args[0]` if the position depends on data."""

    buffer: Buffer
    index: Index

    def _free_axes(self, of_args: frozenset[Axis]) -> frozenset[Axis]:
        return of_args | self.index.axes


@dataclass(frozen=True, eq=False)
class Monoid:
    """An associative operation with an identity."""

    name: str
    combine: Callable[[Expr, Expr], Expr]
    identity: Callable[[DType], float]

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Fold(Expr):
    """`args[0]` combined over the loops `over`: the total, or if `running` the part so far."""

    monoid: Monoid
    over: frozenset[Axis]
    running: bool

    def _free_axes(self, of_args: frozenset[Axis]) -> frozenset[Axis]:
        return of_args | self.over if self.running else of_args - self.over


def const(value: float, dtype: DType) -> Expr:
    return Const(dtype, (), np.array(value, dtype).tobytes())


def apply(opcode: Opcode, *operands: Operand) -> Expr:
    """Return an instruction on operands of one dtype, of which some may be Python numbers."""
    model = next(x for x in operands if isinstance(x, Expr))
    args = tuple(map(model.like, operands))
    assert all(arg.dtype == model.dtype for arg in args), f"{opcode} mixes dtypes"
    return Apply(BOOL if opcode in ("lt", "le", "eq", "ne") else model.dtype, args, opcode)


def select(condition: Expr, chosen: Operand, other: Operand) -> Expr:
    model = chosen if isinstance(chosen, Expr) else other
    assert isinstance(model, Expr), "select needs one branch that has a dtype"
    return Apply(model.dtype, (condition, model.like(chosen), model.like(other)), "select")


def fma(a: Operand, b: Operand, c: Operand) -> Expr:
    """Return `a * b + c`, rounded once."""
    return apply("fma", a, b, c)


def fallback(rare: Expr, usual: Expr, symbol: str, *args: Expr) -> Expr:
    return Fallback(usual.dtype, (rare, usual, *args), symbol)


def position(index: Index) -> Expr:
    return Position(INT64, (), index) if index.terms else const(index.offset, INT64)


def load(buffer: Buffer, index: Index, shift: Expr | None = None) -> Expr:
    return Load(buffer.dtype, () if shift is None else (shift,), buffer, index)


def fold(monoid: Monoid, over: Iterable[Axis], x: Expr, *, running: bool = False) -> Expr:
    axes = frozenset(over)
    return Fold(x.dtype, (x,), monoid, axes, running) if axes else x


def routine(function: Callable[..., Expr]) -> Callable[..., Expr]:
    """Make calls of a long function single expressions, which keeps the compiler's work small."""

    @functools.wraps(function)
    def call(*args: Expr) -> Expr:
        return Call(signature(function, tuple(x.dtype for x in args))[0], args, function)

    return call


@functools.cache
def signature(function: Callable[..., Expr], dtypes: tuple[DType, ...]) -> tuple[DType, int]:
    """Return a routine's dtype and its number of instructions."""
    body = function(*(load(Buffer(dtype, 1), Index()) for dtype in dtypes))
    return body.dtype, count_instructions([body])


def instructions(expr: Expr) -> int:
    """Return roughly how many instructions `expr` adds to those of its arguments."""
    match expr:
        case Call(_, args, function):
            return signature(function, tuple(x.dtype for x in args))[1]
        case Apply(dtype, (x,), "convert" | "bitcast") if dtype.kind + x.dtype.kind in ("iu", "ui"):
            return int(dtype.itemsize != x.dtype.itemsize)
        case Apply(opcode="div" | "sqrt"):
            return 8
        case Apply(opcode="quot" | "rem"):
            return 30
    return 0 if isinstance(expr, Const | Load) else 1


def count_instructions(roots: Iterable[Expr]) -> int:
    return sum(map(instructions, walk(roots)))


def walk(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Return the roots and all their parts, arguments first. What meets `stop` is a leaf."""
    return post_order(roots, lambda x: () if stop and stop(x) else x.args)


def unfolded(expr: Expr) -> Expr:
    """Return a call as the instructions that it stands for, given arguments without calls."""
    if not isinstance(expr, Call):
        return expr
    new = {arg: arg for arg in expr.args}
    for part in walk([expr.body], new.__contains__):
        if part not in new:
            new[part] = unfolded(part.with_args(tuple(new[arg] for arg in part.args)))
    return new[expr.body]


def reindexed(expr: Expr, values: Mapping[Axis, Index]) -> Expr:
    """Return `expr` with other indices for some axes, in its own fields and not its arguments'."""
    match expr:
        case Load(dtype, args, buffer, index):
            return Load(dtype, args, buffer, index.substituted(values))
        case Position(index=index):
            return position(index.substituted(values))
        case Fold(_, (x,), monoid, over, running):
            axes = (new for old in over for new in values.get(old, old.index).axes)
            return fold(monoid, axes, x, running=running)
    return expr
