"""Random programs of the whole namespace and of control flow, and programs on extreme values.

A value that may be inexact has a name with `w`. It is compared within a tolerance, and later
statements see it only rounded, where NumPy's is far enough from a tie.
"""

import inspect
import operator
import types

import numpy as np
from numpy_table import ROWS
from programs import Program, Unsure

ALL_DTYPES = ["float32", "float64"] * 5 + ["float16", "complex64", "complex128", "bool"]
ALL_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

# Their results depend on layouts, or on the last bit of something that is computed on the way.
UNSURE = """
    shares_memory may_share_memory lib.stride_tricks.as_strided from_dlpack fromiter unwrap polyfit
    geomspace histogram histogram2d histogramdd corrcoef angle isclose allclose linalg.eig
    linalg.eigvals linalg.eigh linalg.svd linalg.qr linalg.pinv linalg.matrix_rank linalg.cond
    linalg.lstsq linalg.eigvalsh
"""
SETTINGS = {
    "flag": [False, True],
    "n": [0, 1, 2, 3],
    "k": [-2, -1, 0, 1, 2],
    "axis3": [-3, -2, -1, 0, 1, 2],
    "number": [2, -1.5, True, 3j, 0],
    "dtype": ALL_DTYPES,
    "norm": [None, "ortho", "forward"],
    "extent": ["same", "full", "valid"],
    "order": ["fro", 1, -1],
    "method": ["linear", "lower", "higher", "midpoint"],
    "mode": ["reflect", "constant", "edge", "wrap", "symmetric", "maximum"],
}
RANKS = {"v": 1, "w": 1, "m": 2, "cube": 3}
KINDS = {"real": "fiu", "gaps": "fi", "wide": "fc", "whole": "i", "mask": "b", "m": "f"}
KINDS |= {"v": "fi", "w": "fi", "cube": "fic"}
CALLS = [
    (number, name, parameters)
    for number, (names, row) in enumerate(ROWS)
    for name in names.split()
    if name not in UNSURE.split()
    and {*(parameters := list(inspect.signature(row).parameters)[1:])} - {*SETTINGS}
]


def call(xp, row, name, part, **arguments):
    """Return one of the arrays that a row of the table gives."""

    def method(x, *args, **options):
        return getattr(x, name[1:])(*args, **options)

    if name == "nanquantile" and "m" in arguments and not arguments["m"].size:
        raise Unsure("NumPy loses the axis of the quantiles")
    result = row(method if name[0] == "." else operator.attrgetter(name)(xp), **arguments)
    while isinstance(result, tuple | list):
        result = result[part % len(result)]
    if not hasattr(result, "__array_namespace__"):
        raise TypeError("no array")
    return xp.array(result)


def tolerance(x):
    """Return the error that an inexact array may have."""
    largest = np.abs(x[np.isfinite(x)]).max(initial=1)
    return min(256 * float(np.finfo(x.dtype).eps), 0.01) * float(largest)


def rounded(xp, x):
    if xp is np and np.any(abs(x.real * 1.37 % 1 - 0.5) < 2 * tolerance(np.asarray(x))):
        raise Unsure("near a tie")
    return xp.round(xp.real(x) * 1.37)


def _fori_loop(start, stop, body, carry):
    for i in range(start, stop):
        carry = body(np.int64(i), carry)
    return carry


def _scan(step, carry, rows, reverse=False):
    stack = []
    for row in rows[::-1] if reverse else rows:
        carry, result = step(carry, row)
        stack.append(result)
    return carry, np.stack(stack[::-1] if reverse else stack)


def _while_loop(holds, body, carry, max_steps):
    while holds(carry):
        carry = body(carry)
    return carry


def _cond(holds, first, second, x):
    return (first if holds else second)(x)


NUMPY_FLOW = types.SimpleNamespace(
    fori_loop=_fori_loop, scan=_scan, while_loop=_while_loop, cond=_cond
)


def stored(x, key, value):
    x = x.copy()
    x[key] = value
    return x


HELPERS = {"call": call, "rounded": rounded, "stored": stored}
HELPERS |= {f"row{number}": row for number, (_, row) in enumerate(ROWS)}


class WideProgram(Program):
    """The statements of `Program`, and the rows of the table, loops and branches."""

    def __init__(self, *args):
        super().__init__(*args)
        self.results += [name for name in self.values if name[0] == "w"][-2:]

    def scope(self, xp):
        flow = NUMPY_FLOW if xp is np else xp
        return HELPERS | {"xp": xp, "flow": flow}

    def kinds(self):
        return super().kinds() + [self.row] * 8 + [self.settle, self.control, self.scatter] * 2

    def is_sure(self, name, x):
        if name[0] != "w" or x.dtype.kind in "biu":
            return super().is_sure(name, x)
        return bool(np.all(np.abs(x) < 1e4))

    def row(self, x, shape):
        number, name, parameters = self.random.choice(CALLS)
        if self.values[x].size > 5000 and name.strip(".") in ("outer", "kron", "dot", "inner"):
            raise ValueError("too large")
        if name == ".view" and shape:
            raise TypeError("a view of another width is refused inside a transform")
        given = "".join(f", {key}={self.operand(key, x, shape)}" for key in parameters)
        line = f"call(xp, row{number}, {name!r}, {self.random.randrange(12)}{given})"
        result = self.after(f"w = {line}", self.values)["w"]
        return f"{'@@' if result.dtype.kind in 'biu' else '@~'} = {line}"

    def operand(self, key, x, shape):
        if key in SETTINGS:
            return repr(self.random.choice(SETTINGS[key]))
        if key in ("axis", "axes"):
            others = [None, tuple(range(0, len(shape), 2))] if key == "axes" else []
            return self.random.choice([*range(-len(shape), len(shape)), *others])
        if key in ("places", "counts"):
            own, low, high = ((3,), -2, 2) if key == "places" else (shape, 0, 4)
            return self.argument(own, "int64", low, high)
        if key == "rising":
            return f"xp.cumsum({self.argument((min(self.size(), 40) + 2,), 'float64', 1, 3)}) - 4"
        if key in ("square", "definite"):
            side = min(self.size(), 20) + 1
            a = self.argument((2, side, side), "float64")
            return f"{a}[0]" if key == "square" else f"{a} @ {a}.mT + 40 * xp.eye({side})"
        kinds, rank = KINDS.get(key, "biufc"), RANKS.get(key)

        def suits(y):
            fits = y.shape == shape if rank is None else y.ndim == rank and y.size <= 20_000
            is_array = isinstance(y, np.ndarray)  # a write to a scalar of NumPy's does nothing
            return fits and is_array and y.dtype.kind in kinds and y.dtype != np.float16

        # On the way to a result in float16, NumPy rounds more often than we do.
        dtypes = [x for x in ALL_DTYPES if np.dtype(x).kind in kinds and x != "float16"]
        own = shape if rank is None else tuple(min(self.size(), 40) + 2 for _ in range(rank))
        return self.pick(suits) or self.argument(own, self.random.choice(dtypes))

    def settle(self, x, shape):
        inexact = [name for name in self.values if name[0] == "w"]
        return f"@@ = rounded(xp, {inexact[-1]})"

    def scatter(self, x, shape):
        index = self.argument((self.size(),), "int64", -shape[0], shape[0])
        source = self.partner((*self.values[index].shape, *shape[1:]))
        if self.values[x].dtype == np.float16 or self.values[index].size > 1000:
            raise Unsure("partial sums might round")
        name = self.random.choice(["add", "add", "maximum", "minimum"])
        source = f"xp.astype(xp.asarray({source}), {x}.dtype)"
        return f"@@ = {x}.copy(); xp.{name}.at(@@, {index}, {source})"

    def control(self, x, shape):
        dtype = self.values[x].dtype
        if dtype.kind in "bc" or not shape or not 0 < shape[0] <= 300:
            raise TypeError("no remainder, or no rows")
        y = f"xp.astype(xp.real(xp.asarray({self.partner(shape)})), {x}.dtype)"
        turns, rows = self.random.randrange(4), shape[0]
        step = self.random.choice(
            ["c * 2 + {}", "c[::-1] + c + {}", "xp.roll(c, 1, 0) - {}", "c - xp.max(c, 0) + {}"]
        )
        step = f"({step.format(y)}) % 7"
        step, scanned = f"(lambda c: {step})", "lambda c, r: ((c * 2 + r) % 5, c - r)"
        forms = [
            f"flow.fori_loop(0, {turns}, lambda i, c: {step}(c), {x})",
            f"flow.fori_loop(0, {turns}, lambda i, p: (p[1], {step}(p[0])), ({x}, -{x}))[0]",
            f"flow.fori_loop(1, {rows}, lambda i, c: stored(c, i, (c[i - 1] + c[i]) % 9), {x})",
            f"flow.while_loop(lambda p: p[0] < {turns}, lambda p: (p[0] + 1, {step}(p[1])),"
            f" (xp.asarray(0), {x}), max_steps=4)[1]",
            f"flow.cond(xp.sum({x} > 0) % 2 == 0, {step}, lambda c: c[::-1], {x})",
            f"flow.scan({scanned}, {x}[0], {x}, reverse={turns > 1})[{self.random.randrange(2)}]",
        ]
        return f"@@ = xp.array({self.random.choice(forms)})"


class WildProgram(Program):
    """Operations that must give NumPy's bits, on any numbers: NaN, subnormals and extremes too."""

    def __init__(self, random, sizes, statements):
        dtypes = [name for name in ALL_DTYPES if "complex" not in name]
        super().__init__(random, sizes, statements, dtypes)

    def argument(self, shape, dtype=None, low=-3, high=4):
        name = super().argument(shape, dtype, low, high)
        x = self.arguments[name]
        if dtype is None and x.dtype != bool:
            if x.dtype.kind == "f":
                info, usual = np.finfo(x.dtype), self.rng.standard_normal(shape).astype(x.dtype)
                odd = [np.nan, np.inf, -np.inf, -0.0, 0, info.max, info.smallest_subnormal, 1]
            else:
                info = np.iinfo(x.dtype)
                usual = self.rng.integers(info.min, info.max, shape, x.dtype)
                odd = [info.min, info.max, 0, 1, 2, info.bits, info.max // 2 + 1, max(info.min, -1)]
            is_odd = self.rng.random(shape) < self.random.choice([0, 0.002, 0.3])
            x[...] = np.where(is_odd, self.rng.choice(np.array(odd, x.dtype), shape), usual)
            self.values[name][...] = x
        return name

    def scope(self, xp):
        return {"xp": xp, "finite": lambda x: xp.where(xp.isinf(x), True, x)}

    def is_sure(self, name, x):
        return True

    def kinds(self):
        moves = [self.view, self.view, self.write, self.join, self.gather]
        return [self.unary, self.unary, *[self.binary] * 5, self.reduce, self.reduce, *moves]

    def unary(self, x, shape):
        forms = [
            "-{}",
            "abs({})",
            "~{}",
            "{} + 0",
            "0 - {}",
            "{} * 0",
            "{} * 1",
            "{} / 1",
            "{} / 7",
        ]
        forms += [
            "{} / 4",
            "finite({}) // 8",
            "{} % 8",
            "finite({}) // -3",
            "{} % -5",
            "{} >> 3",
            "{} * 37",
        ]
        names = ["sqrt", "floor", "ceil", "trunc", "rint", "sign", "square", "isnan", "isfinite"]
        forms += [f"xp.{name}({{}})" for name in names]
        kinds = "fb" if self.values[x].dtype.kind == "f" else "biuf"  # nothing out of range
        goals = [name for name in self.dtypes if np.dtype(name).kind in kinds]
        forms += [f"xp.astype({{}}, xp.{self.random.choice(goals)})"] * 5
        return "@@ = " + self.random.choice(forms).format(x)

    def binary(self, x, shape):
        signs = ["+", "-", "*"] * 3 + ["/", "/", "%", "<", "<=", "==", "!=", "&", "^", "<<", ">>"]
        forms = [f"{{0}} {sign} {{1}}" for sign in signs]
        forms += ["xp.where({0} > {1}, {1}, {0})", "{0} * {1} + {0}", "~({0} < {1})"]
        forms += ["finite({0}) // finite({1})"]  # for infinities NumPy departs from the standard
        # Which zero an extreme gives is not defined, and adding 0 makes them one.
        forms += [f"xp.{name}({{0}}, {{1}}) + 0" for name in ("maximum", "minimum", "fmax")]
        return "@@ = " + self.random.choice(forms).format(x, self.partner(shape))

    def reduce(self, x, shape):
        names = ["max", "min", "argmax", "argmin", "any", "all", "count_nonzero"]
        names += ["sum", "prod", "cumsum"] * (self.values[x].dtype.kind != "f")
        axis = self.random.choice([None, *range(len(shape))])
        return f"@@ = xp.{self.random.choice(names)}({x}, axis={axis}) + 0"
