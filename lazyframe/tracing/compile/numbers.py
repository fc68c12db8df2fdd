"""Python numbers that change from call to call, while a function is traced.

Python's own arithmetic on one is noted, and done again at each call. A comparison guards its
outcome, and whatever needs the value itself guards that.
"""

from __future__ import annotations

import functools
import math
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazyframe import tree
from lazyframe.backends import interpreter
from lazyframe.devices import Cuda
from lazyframe.dtypes import DType, array_of
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Parameter, topological
from lazyframe.primitives.sources import literal
from lazyframe.tensor.frames import RuntimeNumber, current
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import Recording, Transform
from lazyframe.transforms.bodies import copied


def is_number(value: Any) -> bool:
    """Whether a value could become a `Number`."""
    return type(value) in (int, float, complex) or issubclass(type(value), np.number)


class Step(NamedTuple):
    """A call to repeat. Its result is a `Number` of the same type, or is guarded."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]
    result: Any


class Ledger:
    """What one trace did with its numbers."""

    def __init__(self, frame: Recording) -> None:
        self.frame = frame
        self.steps: list[Step] = []
        self.inputs: dict[tuple[int, DType], tuple[Number, Node]] = {}

    @property
    def is_open(self) -> bool:
        """Whether the running code is this trace's. To any other a `Number` is only its value."""
        frame = current.get()
        while frame is not self.frame and isinstance(frame, Transform):
            frame = frame.parent
        return frame is self.frame

    def outcome(self, ok: Node) -> bool | None:
        """Return and guard the value of a bool, if it follows from the numbers and no tensor."""
        numbers = {node: number for number, node in self.inputs.values()}
        nodes = topological([ok], lambda x: x.value is not None)
        inputs = tuple(x for x in nodes if type(x.op) is Parameter)
        is_simple = not any(x.dtype is BUNDLE or type(x.device) is Cuda for x in nodes)
        if not inputs or not is_simple or not numbers.keys() >= set(inputs):
            return None
        leaves = {x: x for x in nodes if x in numbers or x.value is not None}
        run = interpreter.compile(Graph(inputs, tuple(copied([ok], leaves))))
        dtypes = [x.dtype for x in inputs]
        given = map(numbers.__getitem__, inputs)
        return bool(replayed(lambda *values: bool(*run(*map(array_of, values, dtypes))), *given))


def _value(x: Any) -> Any:
    return x.value if type(x) is Number else x


def pinned(x: Any) -> Any:
    """Return a `Number`'s value, which is guarded from now on. Anything else passes."""
    if type(x) is Number and x.ledger.is_open and not x.is_pinned:
        x.is_pinned = True
        x.ledger.steps.append(Step(operator.pos, (x,), x.value))
    return _value(x)


def replayed(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a pure function of numbers, now and at each call of the compiled function."""
    live = [x for x in operands if type(x) is Number and x.ledger.is_open and not x.is_pinned]
    if not live or not all(type(x) in (Number, bool) or is_number(x) for x in operands):
        return function(*map(pinned, operands))
    try:
        result = function(*map(_value, operands))
    except (ArithmeticError, ValueError):  # the caller may catch it, and go another way
        return function(*map(pinned, operands))
    if is_number(result):
        result = Number(result, live[0].ledger)
    elif not isinstance(result, bool | np.bool):
        return function(*map(pinned, operands))
    kept = tuple(x if any(x is y for y in live) else _value(x) for x in operands)
    live[0].ledger.steps.append(Step(function, kept, result))
    return result


def _binary(function: Callable[[Any, Any], Any], *, swap: bool = False) -> Callable[..., Any]:
    def method(self: Number, other: Any) -> Any:
        if isinstance(other, Tensor):
            return NotImplemented
        return replayed(function, other, self) if swap else replayed(function, self, other)

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: replayed(function, *operands)


def _of_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *rest, **options: function(pinned(self), *rest, **options)


class Number(RuntimeNumber):
    """A stand-in for a number. It is no subclass of `float`, whose value C code reads unseen."""

    def __init__(self, value: Any, ledger: Ledger) -> None:
        self.value = value
        self.kind = type(value)
        self.ledger = ledger
        self.is_pinned = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance(x, float)`
        return self.kind

    def node(self, dtype: DType) -> Node:
        try:
            fixed = literal(self.value, dtype)
        except (ArithmeticError, ValueError):  # the caller may catch it, and go another way
            pinned(self)
            raise
        if self.is_pinned or not self.ledger.is_open:
            return fixed
        inputs, key = self.ledger.inputs, (id(self), dtype)
        if key not in inputs:
            inputs[key] = self, self.ledger.frame.variable(ArrayType((), dtype))
        return inputs[key][1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.kind, name):
            raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return getattr(pinned(self), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Tensor) for x in inputs):
            return NotImplemented
        if method == "__call__" and not options:
            return replayed(ufunc, *inputs)
        return getattr(ufunc, method)(*map(pinned, inputs), **options)

    def __array_function__(self, function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        if Tensor in kinds:
            return NotImplemented
        return function(*tree.map(pinned, args), **tree.map(pinned, kwargs))

    def __reduce__(self) -> Any:
        return self.kind, (pinned(self),)

    def __deepcopy__(self, memo: Any = None) -> Number:
        return self

    __copy__ = __deepcopy__

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, swap=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, swap=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, swap=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, swap=True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, swap=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, swap=True)
    __divmod__, __rdivmod__ = _binary(divmod), _binary(divmod, swap=True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, swap=True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, swap=True)
    __and__, __rand__ = _binary(operator.and_), _binary(operator.and_, swap=True)
    __or__, __ror__ = _binary(operator.or_), _binary(operator.or_, swap=True)
    __xor__, __rxor__ = _binary(operator.xor), _binary(operator.xor, swap=True)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)

    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __invert__, __bool__, __round__ = _unary(operator.invert), _unary(bool), _unary(round)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)

    __index__, __int__, __float__ = _of_value(operator.index), _of_value(int), _of_value(float)
    __complex__, __hash__, __array__ = _of_value(complex), _of_value(hash), _of_value(np.array)
    __repr__, __str__, __format__ = _of_value(repr), _of_value(str), _of_value(format)


def is_math(value: Any) -> bool:
    """Whether a value is the module `math`, or one of its functions."""
    return value is math or (type(value) is types.BuiltinFunctionType and value.__self__ is math)


def lifted(value: Any) -> Any:
    """Return a stand-in for `math` or for one of its functions, which does not pin a `Number`."""
    if value is math:
        members = {name: lifted(x) if is_math(x) else x for name, x in vars(math).items()}
        return types.SimpleNamespace(**members)
    return lambda *args, **options: replayed(functools.partial(value, **options), *args)
