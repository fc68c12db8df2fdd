"""Random array programs that run on NumPy and on lazyframe alike.

A program is Python source over the namespace `xp`. Each statement is tried on NumPy as it is
drawn, and kept only if all values stay small whole numbers. Sums are then exact in any order, so
results must be equal and not just close.
"""

import copy
import functools
import math
import random
import re
import warnings

import numpy as np

SMALL = [0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 13, 16, 17, 33]
LARGE = [1, 2, 3, 3, 6, 13, 16, 37, 64, 100, 129, 256, 301, 1000, 4099, 20_011]
DTYPES = ["float32", "float64"] * 4 + [
    "int64",
    "int32",
    "int16",
    "int8",
    "uint8",
    "bool",
    "float16",
]
DTYPES += ["complex64"]


class Unsure(ValueError):
    """A result may depend on the order of sums, or on how something is rounded."""


REFUSALS = (
    ValueError, TypeError, IndexError, ArithmeticError, MemoryError, np.exceptions.ComplexWarning
)  # fmt: skip


class Program:
    def __init__(self, random, sizes=SMALL, statements=8, dtypes=DTYPES, most_elements=400_000):
        self.random, self.dtypes, self.most_elements = random, dtypes, most_elements
        self.sizes = [random.choice(sizes) for _ in range(3)]
        self.dtype = random.choice(dtypes)
        self.rng = np.random.default_rng(random.randrange(1000))
        self.arguments, self.values, self.lines = {}, {}, []
        self.argument(self.shape())
        for _ in range(4 * statements):
            if len(self.lines) < statements:
                self.attempt()
        names = list(self.values)
        last = [x for x in names if x[0] != "a"][-1:] or names[-1:]
        self.results = [*last, *random.sample(names, min(len(names), random.randrange(3)))]

    def __repr__(self):
        types = ", ".join(f"{x.dtype}{list(x.shape)}" for x in self.arguments.values())
        head = f"def program(xp, {', '.join(self.arguments)}):  # {types}"
        return "\n    ".join([head, *self.lines, f"return {', '.join(self.results)},"])

    def function(self, xp):
        scope = self.scope(xp)
        exec(repr(self), scope)
        return functools.partial(scope["program"], xp)

    def shape(self):
        while True:
            shape = tuple(self.size() for _ in range(self.random.choice([0, 1, 2, 2, 2, 3, 3, 4])))
            if math.prod(shape) <= self.most_elements:
                return shape
            self.sizes.append(2)

    def size(self):
        return self.random.choice(self.sizes)

    def argument(self, shape, dtype=None, low=-3, high=4):
        name = f"a{len(self.arguments)}"
        if math.prod(shape) > self.most_elements:
            raise ValueError("too large")
        self.arguments[name] = np.array(self.rng.integers(low, high, shape)).astype(
            dtype or self.dtype
        )
        self.values[name] = self.arguments[name].copy()
        return name

    def pick(self, suits=lambda x: True):
        names = [name for name, x in self.values.items() if name[0] != "w" and suits(x)]
        return self.random.choice(names + names[-2:] * 3) if names else None

    def partner(self, shape):
        """An operand that broadcasts to `shape`."""
        kind = self.random.randrange(5)
        if kind == 0:
            return str(self.random.randrange(1, 4))
        fits = self.pick(lambda x: _broadcasts(x.shape, shape))
        if fits and kind > 1:
            return fits
        own = shape[self.random.randrange(len(shape) + 1) :] if self.random.randrange(2) else shape
        return self.argument(tuple(self.random.choice([n, n, n, 1]) for n in own))

    def key(self, shape):
        def part(n):
            cuts = [":", ":", "1:", ":-1", "1:-1", "::2", "::-1", "1::3", "::-2", f":{n // 2}"]
            return self.random.choice([*cuts, str(self.random.randrange(-n, n)) if n else ":"])

        return ", ".join([*map(part, shape), "..."])

    def indices(self, shape):
        axis = self.random.randrange(len(shape))
        own = self.random.choice([(self.size(),), (self.size(),), (2, 3)])
        return ":, " * axis + self.argument(own, "int64", -shape[axis], shape[axis])

    def kinds(self):
        common = [self.binary, self.binary, self.binary, self.view, self.view, self.reduce]
        rare = [self.write, self.join, self.stencil, self.gather, self.accumulate, self.convolve]
        return [self.unary, *common, self.reduce, self.product, *rare]

    def attempt(self):
        name, line = self.pick(), ""
        try:
            line = self.random.choice(self.kinds())(name, self.values[name].shape)
            line = line.replace("@@", f"v{len(self.lines)}").replace("@~", f"w{len(self.lines)}")
            self.values = self.after(line, self.values)
            self.lines.append(line)
        except REFUSALS:
            if _is_write(line):
                self.values = self.replay({key: x.copy() for key, x in self.arguments.items()})

    def after(self, line, values):
        """Run a statement on NumPy. Return all the values, or raise if one is not sure."""
        scope = self.scope(np) | values
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            exec(line, scope)
        new = {key: x for key, x in scope.items() if isinstance(x, np.ndarray | np.generic)}
        for key, x in new.items():
            is_fresh = key not in values or _is_write(line)
            if is_fresh and (x.size > self.most_elements or not self.is_sure(key, x)):
                raise Unsure(line)
        return new

    def replay(self, values):
        for line in self.lines:
            values = self.after(line, values)
        return values

    def scope(self, xp):
        return {"xp": xp}

    def is_sure(self, name, x):
        """Whether a value is the same however the work is arranged."""
        return x.dtype.kind in "biu" or bool(np.all((np.abs(x) <= 1024) & (x == np.round(x))))

    def unary(self, x, shape):
        forms = [
            "-{}",
            "{} * 2",
            "({} + 0) ** 2",
            "{} % 5",
            "xp.floor({} / 3)",
            "{} // 2",
            "{} > 0",
        ]
        forms += [
            "xp.floor(xp.sqrt(xp.abs(xp.real({}))))",
            "xp.clip({}, -2, 3)",
            "xp.zeros_like({})",
        ]
        forms += [
            "xp.astype(xp.abs(xp.real({})) % 100, xp." + self.random.choice(self.dtypes) + ")"
        ]
        return "@@ = " + self.random.choice(forms).format(x)

    def binary(self, x, shape):
        forms = ["{0} + {1}", "{0} - {1}", "{0} * {1}", "xp.maximum({0}, {1})", "{0} <= {1}"]
        forms += ["xp.where({0} > 1, {1}, {0})", "({0} * {1}) % 7"]
        if len(shape) == 2 and self.random.randrange(4) == 0 and shape[0] * math.prod(shape) < 1e6:
            return f"@@ = {x}[:, None] - {x}[None]"
        return "@@ = " + self.random.choice(forms).format(x, self.partner(shape))

    def view(self, x, shape):
        if not isinstance(self.values[x], np.ndarray):
            return f"@@ = xp.reshape({x}, (1,), copy=True)"  # NumPy's scalars have no views
        order = tuple(self.random.sample(range(len(shape)), len(shape)))
        forms = [
            f"{x}[{self.key(shape)}]",
            f"{x}[{self.key(shape)}]",
            f"xp.permute_dims({x}, {order})",
        ]
        # Whether a reshape is a view depends on the layout that NumPy chose for a result.
        forms += [f"xp.reshape({x}, {tuple(shape[i] for i in order)}, copy=True)"]
        forms += [f"xp.reshape({x}, ({self.size()}, -1), copy=True)", f"{x}[..., None]"]
        forms += [f"xp.broadcast_to({x}, {(self.random.choice([1, 2, 5]), *shape)})"]
        return "@@ = " + self.random.choice(forms)

    def reduce(self, x, shape):
        axes = tuple(axis for axis in range(len(shape)) if self.random.randrange(2)) or None
        name = self.random.choice(["sum", "sum", "sum", "max", "min", "any", "all", "argmax"])
        if name == "argmax":
            axes = axes and axes[0]
        keeps = self.random.choice([True, False])
        return f"@@ = xp.{name}({x}, axis={axes}, keepdims={keeps})" + self.tamed(x, name == "sum")

    def accumulate(self, x, shape):
        return (
            f"@@ = xp.cumulative_sum({x}, axis={self.random.randrange(len(shape))})" + self.tamed(x)
        )

    def product(self, x, shape):
        depth, columns = shape[-1], self.size()
        self.require_product(x, math.prod(shape) * columns)
        form = self.random.randrange(5)
        if form == 0:
            return f"@@ = ({x} @ {self.argument((depth,))})" + self.tamed(x)
        if form == 1:
            return f"@@ = ({x} @ {self.argument((columns, depth))}.T)" + self.tamed(x)
        if form == 2 and len(shape) > 1:
            return f"@@ = ({x}.mT @ {self.argument((*shape[:-1], columns))})" + self.tamed(x)
        stack = shape[:-2] if form == 3 else ()
        return f"@@ = ({x} @ {self.argument((*stack, depth, columns))})" + self.tamed(x)

    def convolve(self, x, shape):
        axes = sorted(self.random.sample(range(len(shape)), self.random.choice([1, 2])))
        taps = [min(shape[axis], self.random.choice([2, 3, 5])) for axis in axes]
        key = ", ".join("::2" if self.random.randrange(4) == 0 else ":" for _ in shape)
        windows = f"xp.lib.stride_tricks.sliding_window_view({x}, {taps}, {axes})[{key}]"
        lengths = eval(windows, {"xp": np} | self.values).shape
        sizes = dict(zip("abcdefgh", lengths, strict=False))
        # Summing over the taps is a convolution, and over the positions its weights' gradient.
        summed = self.random.sample(list(sizes), self.random.randrange(1, len(sizes)))
        kept, count = [label for label in sizes if label not in summed], self.size()
        self.require_product(x, math.prod(sizes.values()) * count)
        kept.insert(self.random.randrange(len(kept) + 1), "z")
        weights = self.argument((count, *map(sizes.get, summed)), low=-1, high=2)
        labels = f"{''.join(sizes)},z{''.join(summed)}->{''.join(kept)}"
        return f"@@ = xp.einsum({labels!r}, {windows}, {weights})" + self.tamed(x)

    def require_product(self, x, terms):
        """Refuse a product with a new argument if it is slow, or if its partial sums may round."""
        dtype = np.result_type(self.values[x], self.dtype)
        has_huge_terms = dtype.kind in "fc" and np.dtype(self.dtype).kind == "u"  # -1 has wrapped
        if terms > 100 * self.most_elements or dtype == np.float16 or has_huge_terms:
            raise ValueError("too slow, or not sure")

    def tamed(self, x, grows=True):
        value = self.values[x]
        if grows and (value.dtype == np.float16 or np.abs(value).sum(dtype=float) > 2**22):
            raise ValueError("partial sums might round")
        return self.random.choice(["", " % 11"]) if grows else ""

    def write(self, x, shape):
        if not isinstance(self.values[x], np.ndarray):
            raise TypeError("a scalar")
        key = self.indices(shape) if shape and self.random.randrange(4) == 0 else self.key(shape)
        target = eval(f"{x}[{key}]", dict(self.values))
        source = self.partner(target.shape)
        if shape and self.random.randrange(4) == 0:
            key, source = self.random.choice([("1:", f"{x}[:-1]"), ("...", f"{x}[::-1]")])
        if (
            "a" in key
            and source in self.values
            and np.may_share_memory(self.values[source], self.values[x])
        ):
            raise ValueError("NumPy leaves this overlap undefined")
        return f"{x}[{key}] {self.random.choice(['=', '+=', '*='])} {source}"

    def join(self, x, shape):
        other = self.pick(lambda y: y.shape == shape)
        name, axis = (
            self.random.choice(["stack", "concat", "roll", "pad"]),
            self.random.randrange(len(shape)),
        )
        if name == "roll":
            return f"@@ = {x} + xp.roll({other}, {self.random.randrange(-2, 3)}, axis={axis})"
        if name == "pad":
            return f"@@ = xp.pad({x}, {self.random.choice([1, (0, 2)])})"
        return f"@@ = xp.{name}([{x}, {other} * 2], axis={axis})"

    def stencil(self, x, shape):
        before = ":, " * self.random.choice([0, 0, self.random.randrange(len(shape))])
        return f"@@ = ({x}[{before}2:] - {x}[{before}:-2] + {x}[{before}1:-1]) % 5"

    def gather(self, x, shape):
        return f"@@ = {x}[{self.indices(shape)}]"


def _broadcasts(shape, goal):
    return len(shape) <= len(goal) and all(
        n in (1, m) for n, m in zip(shape[::-1], goal[::-1], strict=False)
    )


def _is_write(line):
    return re.match(r"\w+\[", line) is not None


def check(program, lf, wrap):
    """Assert that `wrap(program)` gives NumPy's results, and leaves its arguments as NumPy does."""
    arrays = [x.copy() for x in program.arguments.values()]
    tensors = [lf.asarray(x) for x in arrays]
    with np.errstate(all="ignore"):
        expected = [*program.function(np)(*arrays), *arrays]
    found = [*lf.evaluate(wrap(program.function(lf))(*tensors)), *tensors]
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(got), want, strict=True, err_msg=repr(program))


def shrink_thresholds(patch):
    """Make the compiler treat small arrays as it does large ones, and check each pass's bounds."""
    from lazyframe.backends import disk_cache
    from lazyframe.backends.cpu import families, native
    from lazyframe.compiler import blocking, fusion, halos, lowering, placement, tiling
    from lazyframe.kernel.loops import is_shifted
    from lazyframe.primitives import views

    def checked_tile(profiles, *rest, tile=tiling.tile):
        for access in (x for of in profiles for x in of.each.accesses if not is_shifted(x)):
            lowest, highest = access.index.span
            assert 0 <= lowest <= highest < access.buffer.size
        return tile(profiles, *rest)

    patch.setattr(disk_cache, "cached", lambda key, build: build())
    # The kernels of a step may run in any order, and backwards is the likeliest to show a fault.
    patch.setattr(placement, "_steps", lambda *x, f=placement._steps: [s[::-1] for s in f(*x)])
    patch.setattr(tiling, "tile", checked_tile)
    patch.setattr(tiling, "SHORTEST_TILED", 0)
    patch.setattr(tiling, "TILE_BYTES", 200)
    patch.setattr(fusion, "LEAST_SHARED_BYTES", 0)
    patch.setattr(halos, "LEAST_BYTES", 0)
    patch.setattr(halos, "STAGE_BYTES", 4000)
    patch.setattr(halos, "ROWS_FOR_A_HALO_ROW", 0.5)
    patch.setattr(blocking, "PREFIX_BLOCK", 3)
    patch.setattr(blocking, "LEAST_PREFIX_BLOCKS", 2)
    patch.setattr(lowering, "LEAST_CUT", 0)
    patch.setattr(views, "LEAST_FRAMED", 2)
    patch.setattr(native, "SHORTEST_SHARED", 0)
    patch.setattr(native, "SHORTEST_TASK", 1e-3)
    patch.setattr(families, "MANY_SIZES", 2)
    patch.setattr(families, "MANY_PRODUCTS", 2)


def together(programs):
    """Return one program that runs several, whose like kernels can then share their code."""
    whole = copy.copy(programs[0])
    whole.arguments, whole.lines, whole.results = {}, [], []
    for number, each in enumerate(programs):
        renamed = functools.partial(re.sub, r"\b([avw]\d+)\b", rf"\1_{number}")
        whole.arguments |= {renamed(name): x for name, x in each.arguments.items()}
        whole.lines += map(renamed, each.lines)
        whole.results += map(renamed, each.results)
    return whole


def at_two_sizes(seed, statements):
    """Return a program twice over, with like statements on arrays of different sizes."""
    sizes = [[5, 6, 7, 9, 18, 37, 40, 70], [6, 5, 11, 13, 21, 33, 67, 50]]
    return together([Program(random.Random(seed), each, statements) for each in sizes])


def in_a_loop(lf, count=1):
    """Return a wrapper that compiles a program as the body of a loop of `count` turns."""

    def wrap(fn):
        def looped(turns, *arguments):
            start = [lf.zeros_like(x) for x in fn(*[x.copy() for x in arguments])]
            return lf.fori_loop(0, turns, lambda _, last: list(fn(*arguments)), start)

        return functools.partial(lf.compile(looped), lf.asarray(count))

    return wrap


def in_a_scan(lf):
    """Return a wrapper that compiles a program as the second of two steps, stacking its results."""

    def wrap(fn):
        def step(is_live, slices):
            own = [lf.where(is_live, x, lf.zeros_like(x)) for x in slices]
            results = [*fn(*own), *own]
            # Each result feeds the carry, so that none of the work can leave the loop.
            return lf.all(lf.stack([lf.all((x == x) | (x != x)) for x in results])), results

        def scanned(*arguments):
            _, stacks = lf.scan(step, lf.asarray(False), [lf.stack([x, x]) for x in arguments])
            for x, stack in zip(arguments, stacks[-len(arguments) :], strict=True):
                x[...] = stack[1]
            return [stack[1] for stack in stacks[: -len(arguments)]]

        return lf.compile(scanned)

    return wrap
