"""Runs one kernel expression over arrays, at a chosen number of lanes and for a chosen target."""

import ctypes

import numpy as np

from lazyframe.backends.cpu import jit, targets
from lazyframe.backends.cpu.function import Function, llvm_type
from lazyframe.backends.cpu.instructions import constant, instruction
from lazyframe.kernel.expr import Buffer, Call, Const, load, walk
from lazyframe.kernel.index import Index


def _render(code, root, names, lanes):
    for expr in walk([root], names.__contains__):
        if expr in names:
            continue
        if isinstance(expr, Const):
            names[expr] = constant(expr, lanes)
        elif isinstance(expr, Call):
            names[expr] = _render(code, expr.body, names, lanes)
        else:
            names[expr] = instruction(code, expr, [names[arg] for arg in expr.args], lanes)
    return names[root]


def assemble(function, dtypes, lanes, target):
    """Return the code of `void map(i64 count, ptr out, ptr inputs...)`, and the result's dtype."""
    code, names = Function(target, {}), {}
    parameters = [load(Buffer(np.dtype(dtype), 1), Index()) for dtype in dtypes]
    body = function(*parameters)
    for number, x in enumerate(parameters):
        at = code.emit(f"getelementptr {llvm_type(x.dtype, 1)}, ptr %x{number}, i64 %i")
        names[x] = code.emit(f"load {llvm_type(x.dtype, lanes)}, ptr {at}, align 1")
    value = _render(code, body, names, lanes)
    at = code.emit(f"getelementptr {llvm_type(body.dtype, 1)}, ptr %out, i64 %i")
    code.line(f"store {llvm_type(body.dtype, lanes)} {value}, ptr {at}, align 1")
    pointers = "".join(f", ptr %x{number}" for number in range(len(dtypes)))
    ir = [
        *code.definitions,
        f"define void @map(i64 %count, ptr %out{pointers}) {target.attributes} {{",
        "entry: br label %loop",
        "loop: %i = phi i64 [0, %entry], [%next, %latch]",
        *code.lines,
        "br label %latch",
        f"latch: %next = add i64 %i, {lanes}",
        "%more = icmp ult i64 %next, %count",
        "br i1 %more, label %loop, label %done",
        "done: ret void }",
    ]
    return jit.assemble("\n".join(ir), target), body.dtype


def evaluate(function, *arrays, lanes=32, target=None):
    """Return `function` of each element of some equally long arrays. None of them holds bools."""
    code, dtype = assemble(function, [a.dtype for a in arrays], lanes, target or targets.host())
    library = jit.load(code, ["map"])
    count = len(arrays[0])
    buffers = [np.zeros(count + lanes, dtype), *(np.pad(a, (0, lanes)) for a in arrays)]
    run = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(buffers))(library["map"])
    run(count, *(buffer.ctypes.data for buffer in buffers))
    return buffers[0][:count]
