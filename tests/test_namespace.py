"""Every public function gives NumPy's answer, uncompiled and compiled."""

import functools
import inspect
import operator
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy_table import ROWS, UNCOMPILED_ROWS

import lazyframe as lf

REAL = ["float64", "float32", "int64", "int32", "int8", "uint8", "uint64", "float16"]
ALL = [*REAL, "complex128", "complex64", "bool"]
SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 1e-310, 1e-42, 6e4]
SETTINGS = {
    "flag": st.booleans(),
    "n": st.sampled_from([2, 1, 3, 0]),
    "k": st.sampled_from([1, 0, -1, 2, -2]),
    "axis3": st.integers(-3, 2),
    "number": st.sampled_from([2, -1.5, True, 3j, 0]),
    "dtype": st.sampled_from(ALL),
    "norm": st.sampled_from([None, "ortho", "forward"]),
    "extent": st.sampled_from(["same", "full", "valid"]),
    "order": st.sampled_from(["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]),
    "method": st.sampled_from(["linear", "lower", "higher", "nearest", "midpoint"]),
    "mode": st.sampled_from(
        ["reflect", "constant", "edge", "wrap", "symmetric", "linear_ramp", "maximum", "median"]
    ),
}


@st.composite
def arguments(draw, names):
    """Draw a row's arguments. The arrays of no fixed rank share one shape."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.sampled_from([(3, 4), (5,), (2, 1, 3), (), (17,), (0,), (2, 0), (1,)]))

    def array(dtypes, shape=shape, special=()):
        dtype = np.dtype(draw(st.sampled_from(dtypes)))
        values = rng.integers(-8, 9, (*shape, 2)) / 4
        if dtype.kind in "biu":
            return np.array(
                values[..., 0] * 2 if dtype.kind == "i" else abs(values[..., 0]) // 0.75, dtype
            )
        if special and dtype.kind == "f":
            values = np.where(
                rng.random(values.shape) < 0.3, rng.choice(special, values.shape), values
            )
        return np.array(values @ [1, 1j] if dtype.kind == "c" else values[..., 0], dtype)

    def sides(count):
        return draw(hnp.array_shapes(min_dims=count, max_dims=count, min_side=2, max_side=4))[::-1]

    def definite():
        a = array(["float64", "complex128", "float32"], (2, *sides(1) * 2))
        return a @ a.conj().mT + 4 * np.eye(a.shape[-1], dtype=a.dtype)

    rank = max(len(shape), 1)
    kinds = {
        **dict.fromkeys(["x", "y"], lambda: array(ALL)),
        **dict.fromkeys(["odd", "odd2"], lambda: array(ALL, special=SPECIAL)),
        **dict.fromkeys(["v", "w"], lambda: array(["float64", "int64", "float32"], sides(1))),
        "real": lambda: array(REAL),
        "gaps": lambda: array(["float64", "float32", "int64"], special=[np.nan]),
        "wide": lambda: array(["float64", "complex128"]) + 0.125,
        "whole": lambda: array(["int64", "int8"]),
        "mask": lambda: array(["bool"]),
        "counts": lambda: rng.integers(0, 4, shape),
        "places": lambda: rng.integers(-2, 2, 3),
        "rising": lambda: np.cumsum(rng.integers(1, 4, 5)) / 2 - 2,
        "m": lambda: rng.standard_normal(sides(2)),
        "square": lambda: rng.standard_normal(sides(1) * 2),
        "cube": lambda: array(["float64", "complex128", "int64", "float32"], sides(3)),
        "definite": definite,
        "axis": lambda: draw(st.integers(0, 2 * rank - 1)) - rank,
        "axes": lambda: draw(st.sampled_from([-1, None, 0, tuple(range(0, len(shape), 2))])),
    }
    with np.errstate(all="ignore"):
        drawn = {name: kinds[name]() if name in kinds else draw(SETTINGS[name]) for name in names}
    return {name: np.asarray(x) if isinstance(x, np.generic) else x for name, x in drawn.items()}


def find(module, name):
    if name.startswith("."):
        return lambda x, *args, **options: getattr(x, name[1:])(*args, **options)
    return operator.attrgetter(name)(module)


def assert_same(got, want, tolerance):
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(want, np.ndarray | np.generic):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind in "fc":
            tolerance = max(tolerance, 8 * float(np.finfo(want.dtype).eps))
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want


def compare(name, row, drawn, mode):
    """Return whether NumPy accepts the arguments, having checked that we then give its result."""
    arrays = {key: x for key, x in drawn.items() if isinstance(x, np.ndarray)}
    try:
        with warnings.catch_warnings(action="ignore"):
            want = row(find(np, name), **drawn | {key: x.copy() for key, x in arrays.items()})
    except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
        return False
    tensors = {key: lf.asarray(x) for key, x in arrays.items()}
    got = mode(lambda tensors: row(find(lf, name), **drawn | tensors))(tensors)
    precisions = [float(np.finfo(x.dtype).eps) for x in arrays.values() if x.dtype.kind in "fc"]
    assert_same(got, want, min(256 * max(precisions, default=0), 0.01))
    for key, x in arrays.items():
        np.testing.assert_array_equal(np.asarray(tensors[key]), x, "an argument was changed")
    return True


def check_row(name, row, mode, examples):
    accepted = []

    @settings(max_examples=examples)
    @given(arguments(list(inspect.signature(row).parameters)[1:]))
    def check(drawn):
        accepted.append(compare(name, row, drawn, mode))

    check()
    return any(accepted)


def each_name(rows):
    cases = [(name, row) for names, row in rows for name in names.split()]
    return pytest.mark.parametrize(("name", "row"), cases, ids=[name for name, _ in cases])


@each_name(ROWS + UNCOMPILED_ROWS)
def test_uncompiled(name, row):
    assert check_row(name, row, lambda function: function, settings().max_examples // 4)


@each_name(ROWS)
def test_compiled(name, row):
    few = max(settings().max_examples // 60, 1)
    assert check_row(name, row, lf.compile, few) or check_row(name, row, lf.compile, 15)


@pytest.mark.parametrize("path", ["", "linalg.", "fft.", "lib.stride_tricks."])
def test_each_function_that_numpy_has_too_has_a_row(path):
    ours, theirs = (functools.reduce(getattr, path.split(".")[:-1], top) for top in (lf, np))
    names = {name for name in ours.__all__ if hasattr(theirs, name)}
    public = {path + name for name in names if not inspect.ismodule(getattr(ours, name))}
    no_functions = {"e", "inf", "nan", "pi", "newaxis", "ufunc", "linalg.LinAlgError"}
    covered = {name for names, _ in ROWS + UNCOMPILED_ROWS for name in names.split()}
    covered |= {"save", "load"}  # by test_io.py
    covered |= {"row_stack"}  # which is vstack, and which later releases of NumPy lack
    assert public
    assert public - no_functions - covered == set()
