"""Kernel instructions as LLVM IR, on scalars or on vectors of any power of two of lanes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

from lazyframe.backends.cpu.function import Function, llvm_type, vector_of
from lazyframe.backends.cpu.vectors import Vectors
from lazyframe.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT64, DType
from lazyframe.kernel.expr import Apply, Buffer, Const, Expr, Fallback, load, select, walk
from lazyframe.kernel.index import Index
from lazyframe.kernel.math import portable


def constant(expr: Const, lanes: int) -> str:
    """Return a constant as an operand, without its type."""
    if expr.dtype.kind == "f":  # a float32 too is spelt as the bits of a double
        text = "0x" + struct.pack(">d", expr.value).hex()
    else:
        text = str(int(expr.value))
    return text if lanes == 1 else f"splat ({llvm_type(expr.dtype, 1)} {text})"


# Each for floats, for signed integers, and for unsigned ones and bools.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "", ""),
    "quot": ("", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}


def instruction(code: Function, expr: Apply | Fallback, args: Sequence[str], lanes: int) -> str:
    """Append what computes `expr` from the values of its arguments, and return its value."""
    if isinstance(expr, Fallback):
        return _fallback(code, expr, args, lanes)
    opcode, dtype = expr.opcode, expr.args[-1].dtype
    kind, column = llvm_type(dtype, lanes), _COLUMN[dtype.kind]
    suffix = f"{f'v{lanes}' if lanes > 1 else ''}f{8 * dtype.itemsize}"

    def defined_by(definition: Callable[..., Expr]) -> str:
        return expand(code, definition, dtype, args, lanes)

    match opcode:
        case "quot" | "rem" if dtype.itemsize < 8 and not isinstance(expr.args[1], Const):
            return defined_by(_quotient if opcode == "quot" else _remainder)
        case "quot" | "rem" if not isinstance(expr.args[1], Const):
            # A lane past the end of the data holds zero, which would trap
            zero = code.emit(f"icmp eq {kind} {args[1]}, zeroinitializer")
            one = code.emit(f"zext {llvm_type(BOOL, lanes)} {zero} to {kind}")
            divisor = code.emit(f"or {kind} {args[1]}, {one}")
            return code.emit(f"{_BINARY[opcode][column]} {kind} {args[0]}, {divisor}")
        case "div" if lanes > 1:
            # Without the fence, LLVM 22 may zero some lanes of a quotient by dividing 0 by 0 there.
            quotient = code.emit(f"fdiv {kind} {args[0]}, {args[1]}")
            return code.call(kind, f"llvm.arithmetic.fence.{suffix}", [(kind, quotient)])
        case _ if opcode in _BINARY:
            return code.emit(f"{_BINARY[opcode][column]} {kind} {args[0]}, {args[1]}")
        case "neg":
            start = f"sub {kind} zeroinitializer," if column else f"fneg {kind}"
            return code.emit(f"{start} {args[0]}")
        case "min" | "max":
            first, second = args if opcode == "min" else reversed(args)
            wins = code.emit(f"{_BINARY['lt'][column]} {kind} {first}, {second}")
            return choose(code, dtype, [wins, *args], lanes)
        case "select":
            return choose(code, dtype, args, lanes)
        case "bitcast":
            return code.emit(f"bitcast {kind} {args[0]} to {llvm_type(expr.dtype, lanes)}")
        case "convert":
            return _convert(code, args[0], dtype, expr.dtype, lanes)
        case "from_float16" | "to_float16" if code.target.has("f16c") or code.target.name == "neon":
            steps = ("bitcast", "fpext") if opcode == "from_float16" else ("fptrunc", "bitcast")
            half = vector_of("half", lanes)
            middle = code.emit(f"{steps[0]} {kind} {args[0]} to {half}")
            return code.emit(f"{steps[1]} {half} {middle} to {llvm_type(expr.dtype, lanes)}")
        case "scale" | "mantissa" | "exponent" if code.target.has("avx512f"):
            return _avx512(code, opcode, dtype, args, lanes)
        case _ if opcode in portable.DEFINITIONS:
            return defined_by(portable.DEFINITIONS[opcode])
    name = f"llvm.{'fabs' if opcode == 'abs' else opcode}.{suffix}"
    return code.call(kind, name, [(kind, arg) for arg in args])


def choose(code: Function, dtype: DType, args: Sequence[str], lanes: int) -> str:
    mask, kind = llvm_type(BOOL, lanes), llvm_type(dtype, lanes)
    return code.emit(f"select {mask} {args[0]}, {kind} {args[1]}, {kind} {args[2]}")


def expand(
    code: Function, definition: Callable[..., Expr], dtype: DType, args: Sequence[str], lanes: int
) -> str:
    """Append an instruction that is defined by others."""
    parameters = [load(Buffer(dtype, 1), Index()) for _ in args]
    names = dict(zip(parameters, args, strict=True))
    body = definition(*parameters)
    for part in walk([body]):
        if isinstance(part, Const):
            names[part] = constant(part, lanes)
        elif isinstance(part, Apply):
            names[part] = instruction(code, part, [names[arg] for arg in part.args], lanes)
    return names[body]


def _quotient(a: Expr, b: Expr) -> Expr:
    """No vector unit divides integers, but floats with a few more bits do it exactly."""
    wide = FLOAT64 if a.dtype.itemsize == 4 else FLOAT32
    return (a.to(wide) / b.to(wide)).to(a.dtype)


def _remainder(a: Expr, b: Expr) -> Expr:
    return a - _quotient(a, b) * b


def _to_uint64(x: Expr) -> Expr:
    return select(x < 2.0**63, x, x - 2.0**64).to(INT64).bitcast(UINT64)


def _convert(code: Function, x: str, source: DType, dtype: DType, lanes: int) -> str:
    before, after = llvm_type(source, lanes), llvm_type(dtype, lanes)
    if before == after:
        return x
    if source.kind == "f" and dtype.kind != "f":
        # Every lane count takes the same signed instruction, so that all agree out of range too.
        if dtype == UINT64:
            return expand(code, _to_uint64, source, [x], lanes)
        signed = INT32 if dtype.itemsize < 4 or dtype == INT32 else INT64
        kind = llvm_type(signed, lanes)
        whole = code.emit(f"freeze {kind} {code.emit(f'fptosi {before} {x} to {kind}')}")
        return _convert(code, whole, signed, dtype, lanes)
    if source.kind == "f":
        step = "fpext" if dtype == FLOAT64 else "fptrunc"
    elif dtype.kind == "f":
        step = "sitofp" if source.kind == "i" else "uitofp"
    elif dtype.itemsize < source.itemsize:
        step = "trunc"
    else:
        step = "sext" if source.kind == "i" else "zext"
    return code.emit(f"{step} {before} {x} to {after}")


def _avx512(code: Function, opcode: str, dtype: DType, args: Sequence[str], lanes: int) -> str:
    """Append an instruction of AVX-512. LLVM neither splits nor widens those, so this does."""
    size = min(max(lanes * dtype.itemsize, 16), 64)
    vectors, width = Vectors(code, dtype), size // dtype.itemsize
    kind = vectors.type(width)
    rest = [(kind, "zeroinitializer"), (f"i{max(width, 8)}", "-1")]
    rest += [("i32", "4")] if size == 64 else []  # the usual rounding
    suffix = f"p{'s' if dtype == FLOAT32 else 'd'}.{8 * size}"

    def call(name: str, *operands: tuple[str, str]) -> tuple[str, str]:
        return kind, code.call(kind, f"llvm.x86.avx512.mask.{name}.{suffix}", [*operands, *rest])

    def part(arg: str, start: int) -> tuple[str, str]:
        if lanes == 1:
            return kind, vectors.splat(arg, width)
        picks = (min(pick, lanes) for pick in range(start, start + width))
        return kind, arg if lanes == width else vectors.shuffle(lanes, picks, arg)

    results = []
    for start in range(0, lanes, width):
        parts = [part(arg, start) for arg in args]
        if opcode == "scale":
            results.append(call("scalef", *parts)[1])
            continue
        mantissa = call("getmant", *parts, ("i32", "15"))  # in [0.75, 1.5), NaN below zero
        if opcode == "mantissa":
            results.append(mantissa[1])
        else:
            whole, carry = call("getexp", *parts)[1], call("getexp", mantissa)[1]
            results.append(code.emit(f"fsub {kind} {whole}, {carry}"))
    whole = vectors.concatenate(results, width)
    if lanes == 1:
        return vectors.extract(whole, width, 0)
    return vectors.shuffle(width, range(lanes), whole) if lanes < width else whole


def _fallback(code: Function, expr: Fallback, args: Sequence[str], lanes: int) -> str:
    """Branch around the call, so that the usual path keeps its values in registers."""
    mask, kind = llvm_type(BOOL, lanes), llvm_type(expr.dtype, lanes)
    test, rare, join = code.fresh(), code.fresh(), code.fresh()
    code.enter(test)
    flags = code.emit(f"bitcast {mask} {args[0]} to i{lanes}")
    some = code.emit(f"icmp ne i{lanes} {flags}, 0")
    code.branch(some, rare, f'{join}, !prof !{{!"branch_weights", i32 1, i32 4000}}', then=rare)
    vector = f"<{lanes} x {llvm_type(expr.dtype, 1)}>"
    operands = (f"{vector} {code.emit(f'bitcast {kind} {arg} to {vector}')}" for arg in args[1:])
    helper = _define_lanewise(code, expr, lanes)
    mended = code.emit(f"call {vector} {helper}({mask} {args[0]}, {', '.join(operands)})")
    mended = code.emit(f"bitcast {vector} {mended} to {kind}")
    code.enter(join)
    return code.emit(f"phi {kind} [{args[1]}, {test}], [{mended}, {rare}]")


def _define_lanewise(code: Function, expr: Fallback, lanes: int) -> str:
    """Define a function that replaces the chosen lanes by the C library's results."""
    element, mask = llvm_type(expr.dtype, 1), llvm_type(BOOL, lanes)
    vector, name = f"<{lanes} x {element}>", f"@{expr.symbol}.{lanes}.{element}"
    up, down = ("fpext", "fptrunc") if expr.dtype == FLOAT32 else ("bitcast", "bitcast")
    operands = range(len(expr.args) - 2)
    fetch = (
        f"  %one{n} = extractelement {vector} %x{n}, i32 %lane\n"
        f"  %wide{n} = {up} {element} %one{n} to double\n"
        for n in operands
    )
    doubles = ", ".join(f"double %wide{n}" for n in operands)
    parameters = ", ".join(f"{vector} %x{n}" for n in operands)
    code.define(f"declare double @{expr.symbol}({', '.join('double' for _ in operands)})")
    code.define(f"""
define internal {vector} {name}({mask} %rare, {vector} %usual, {parameters})
    {code.target.attributes} {{
entry:
  %packed = bitcast {mask} %rare to <{lanes} x i1>
  %flags = sext <{lanes} x i1> %packed to <{lanes} x i8>
  br label %test
test:
  %lane = phi i32 [0, %entry], [%following, %next]
  %before = phi {vector} [%usual, %entry], [%after, %next]
  %flag = extractelement <{lanes} x i8> %flags, i32 %lane
  %chosen = icmp ne i8 %flag, 0
  br i1 %chosen, label %call, label %next
call:
{"".join(fetch)}  %exact = call double @{expr.symbol}({doubles})
  %rounded = {down} double %exact to {element}
  %mended = insertelement {vector} %before, {element} %rounded, i32 %lane
  br label %next
next:
  %after = phi {vector} [%before, %test], [%mended, %call]
  %following = add i32 %lane, 1
  %more = icmp ult i32 %following, {lanes}
  br i1 %more, label %test, label %done
done:
  ret {vector} %after
}}""")
    return name
