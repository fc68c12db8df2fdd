"""Kernel expressions as CUDA C."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from importlib import resources

from lazyframe.dtypes import BOOL, FLOAT32, INT32, UINT64, DType
from lazyframe.kernel.expr import Apply, Buffer, Call, Const, Expr, Fallback, load, walk
from lazyframe.kernel.index import Index
from lazyframe.kernel.math import portable

PRELUDE = (resources.files(__package__) / "prelude.cuh").read_text()

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "rem": "%",
    "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>",
    "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip


def c_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


def unsigned(dtype: DType) -> str:
    """Return the type in which a dtype's integers wrap, where C leaves overflow undefined."""
    return "u64" if dtype.itemsize == 8 else "u32"


def literal(value: Const) -> str:
    kind = c_type(value.dtype)
    if value.dtype.kind == "f" and math.isfinite(value.value):
        return f"({value.value.hex()}{'f' * (value.dtype == FLOAT32)})"
    bits = f"{int.from_bytes(value.bits, 'little')}u{'ll' * (value.dtype.itemsize == 8)}"
    return f"bitcast<{kind}>({bits})" if value.dtype.kind == "f" else f"(({kind}){bits})"


class Module:
    """The functions of one source file. Equal ones are written once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._routines: dict[tuple[object, ...], str] = {}

    @property
    def source(self) -> str:
        return "\n".join([PRELUDE, *(f"{a} {name}{b}\n" for (a, b), name in self._names.items())])

    def define(self, stem: str, head: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
        """Add a function, and return its name."""
        rest = "\n  ".join([f"({', '.join(parameters)}) {{", *lines]) + "\n}"
        return self._names.setdefault((head, rest), f"{stem}_{len(self._names)}")

    def routine(self, function: Callable[..., Expr], *dtypes: DType) -> str:
        """Return the name of a function that is written in the kernel IR."""
        if (function, *dtypes) not in self._routines:
            names = {load(Buffer(dtype, 1), Index()): f"a{n}" for n, dtype in enumerate(dtypes)}
            parameters = [f"{c_type(x.dtype)} {name}" for x, name in names.items()]
            result, lines = function(*names), []
            for expr in walk([result]):
                if isinstance(expr, Const):
                    names[expr] = literal(expr)
                elif expr not in names:
                    text = self.expression(expr, [names[arg] for arg in expr.args])
                    names[expr] = f"x{len(names)}"
                    lines.append(f"{c_type(expr.dtype)} {names[expr]} = {text};")
            lines.append(f"return {names[result]};")
            name = self.define("math", f"DEVICE {c_type(result.dtype)}", parameters, lines)
            self._routines[function, *dtypes] = name
        return self._routines[function, *dtypes]

    def expression(self, expr: Expr, args: Sequence[str]) -> str:
        """Return what computes an instruction or a call, if it is assigned to its own type."""
        dtypes = [arg.dtype for arg in expr.args]
        match expr:
            case Call(function=function):
                return f"{self.routine(function, *dtypes)}({', '.join(args)})"
            case Fallback(symbol=symbol):
                names = [f"a{number}" for number in range(len(args) - 2)]
                line = f"return {symbol}({', '.join(names)});"
                head = "static __device__ __noinline__ f64"
                rare = self.define(symbol, head, [f"f64 {x}" for x in names], [line])
                call = f"({c_type(expr.dtype)}){rare}({', '.join(args[2:])})"
                return f"{args[0]} ? {call} : {args[1]}"
            case Apply(opcode="scale" | "mantissa" | "exponent" as opcode):
                return f"{self.routine(portable.DEFINITIONS[opcode], *dtypes)}({', '.join(args)})"
        assert isinstance(expr, Apply)
        return _instruction(expr, *args)


def _instruction(expr: Apply, a: str, *others: str) -> str:
    opcode, dtype = expr.opcode, expr.args[-1].dtype
    b, wrapped = others[0] if others else "", "" if dtype.kind == "f" else f"({unsigned(dtype)})"
    match opcode:
        case "add" | "sub" | "mul" | "shl":
            return f"{wrapped}{a} {_OPERATORS[opcode]} {wrapped}{b}"
        case "quot" | "rem" if not isinstance(expr.args[1], Const):
            return f"{b} ? {a} {_OPERATORS[opcode]} {b} : 0"  # a thread without work holds zeros
        case _ if opcode in _OPERATORS:
            return f"{a} {_OPERATORS[opcode]} {b}"
        case "neg":
            return f"-{wrapped}{a}"
        case "min" | "max":
            return f"{a} {'<' if opcode == 'min' else '>'} {b} ? {a} : {b}"
        case "select":
            return f"{a} ? {b} : {others[1]}"
        case "bitcast":
            return f"bitcast<{c_type(expr.dtype)}>({a})"
        case "convert" if dtype.kind == "f" and expr.dtype.kind != "f":
            # Through a signed integer, so that a small negative number wraps as on the CPU.
            if expr.dtype == UINT64:
                return f"{a} < 0 ? (u64)(i64){a} : (u64){a}"
            return f"({'i32' if expr.dtype.itemsize < 4 or expr.dtype == INT32 else 'i64'}){a}"
        case "convert":
            return a
        case "from_float16" | "to_float16":
            return f"{opcode}({a})"
    name = "fabs" if opcode == "abs" else opcode
    return f"{name}{'f' * (dtype == FLOAT32)}({', '.join([a, *others])})"
