"""Every public function differentiates to second order in both modes, and maps as a loop does."""

import inspect
import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpy_table import ROWS
from test_namespace import arguments, assert_same, each_name, find

import lazyframe as lf

SPECIAL_ROWS = [
    (
        "special.erf special.erfc special.erfinv special.expit special.logit special.ndtr"
        " special.ndtri special.log_ndtr special.gammaln special.digamma special.entr",
        lambda f, m: f(m),
    ),
    ("special.betaln special.xlogy", lambda f, m: f(m, m[::-1])),
    ("special.gammainc special.gammaincc", lambda f, m: f(1.5, m)),
    ("special.betainc", lambda f, m: f(1.5, 2.5, m)),
    ("special.logsumexp special.softmax special.log_softmax", lambda f, m: (f(m), f(m, 0))),
    ("linalg.expm", lambda f, square: f(square)),
    ("linalg.solve_triangular", lambda f, definite, flag: f(definite[0], definite[1], lower=flag)),
    ("linalg.cho_solve", lambda f, definite, flag: f((definite[0], flag), definite[1])),
    ("linalg.svd", lambda f, m: (*f(m, False), *f(m.T, False))),
    ("linalg.svd", lambda f, wide: [abs(x) for x in f(lf.atleast_2d(wide), False)]),
    ("linalg.qr", lambda f, m: (*f(m), *f(m.T))),
]
REFUSALS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)
STEP = 1e-5


def test_each_special_function_has_a_row():
    covered = {name for names, _ in SPECIAL_ROWS for name in names.split()}
    assert {f"special.{name}" for name in lf.special.__all__} <= covered


def for_some_arguments(row, check, examples):
    """Run `check(drawn, rng)`, which says whether the arguments suited the function."""
    suited = []

    def run(count):
        @settings(max_examples=count, phases=[Phase.generate])
        @given(arguments(list(inspect.signature(row).parameters)[1:]), st.integers(0, 99))
        def each(drawn, seed):
            with warnings.catch_warnings(action="ignore"):
                suited.append(check(drawn, np.random.default_rng(seed)))

        each()
        return any(suited)

    assert run(examples) or run(30)


def on_tensors(name, row, drawn):
    """Return the row as a function from a dict of arrays to a list of tensors."""

    def function(arrays):
        results = row(find(lf, name), **drawn | {k: lf.asarray(x) for k, x in arrays.items()})
        numbers = lf.Tensor | np.ndarray | np.generic | bool | int | float | complex
        return [lf.asarray(x) for x in lf.tree.leaves(results) if isinstance(x, numbers)]

    return function


def another(key, x):
    """Return other values that suit the same parameter."""
    return x + 0.25 if key == "rising" else x[::-1] if key == "definite" else np.roll(x, 1)


# A member of a vector is a scalar, as an element is.
@each_name([row for row in ROWS + SPECIAL_ROWS if row[0] != "isscalar"])
def test_vmap_is_a_loop(name, row):
    def check(drawn, rng):
        arrays = {key: x for key, x in drawn.items() if isinstance(x, np.ndarray)}
        mapped = rng.permutation(list(arrays))[: 1 + rng.integers(2)].tolist()
        members = [arrays, arrays | {key: another(key, arrays[key]) for key in mapped}, arrays]
        function = on_tensors(name, row, drawn)
        try:
            want = [list(map(np.asarray, function(member))) for member in members]
        except REFUSALS:
            return False
        batches = arrays | {key: np.stack([x[key] for x in members], -1) for key in mapped}
        axes = {key: -1 if key in mapped else None for key in arrays}
        got = lf.vmap(function, (axes,), axis_size=3)(batches)
        precisions = [np.finfo(x.dtype).eps for x in arrays.values() if x.dtype.kind in "fc"]
        tolerance = min(256 * float(max(precisions, default=0)), 0.01)
        assert_same(got, [np.stack(column) for column in zip(*want, strict=True)], tolerance)
        return True

    for_some_arguments(row, check, settings().max_examples // 20 or 1)


def noise(name, key, x, rng):
    """Return a direction in which `x` stays what its parameter needs."""
    parts = rng.uniform(-1, 1, (*x.shape, 2))
    change = parts @ [1, 1j] if x.dtype.kind == "c" else parts[..., 0]
    is_hermitian = key == "definite" or name in ("linalg.eigh", "linalg.eigvalsh")
    return np.asarray(change + change.conj().mT if is_hermitian else change)


def inner(a, b):
    return sum(lf.sum(lf.real(x * y)) for x, y in zip(*map(lf.tree.leaves, (a, b)), strict=True))


def check_derivatives(function, point, direction):
    def forward(f):
        return lambda x: lf.jvp(f, (x,), (direction,))[1]

    def reverse(f):
        return lambda x: inner(lf.grad(f)(x), direction)

    def by_differences(f):
        ahead, behind = (
            float(f({key: x + step * direction[key] for key, x in point.items()}))
            for step in (STEP, -STEP)
        )
        return (ahead - behind) / (2 * STEP), 1e-5 * (1 + abs(ahead))

    slope, error = by_differences(function)
    assert_allclose([mode(function)(point) for mode in (forward, reverse)], slope, 1e-4, error)
    curvature, error = by_differences(forward(function))
    seconds = [a(b(function))(point) for a in (forward, reverse) for b in (forward, reverse)]
    assert_allclose(seconds, curvature, 1e-4, error)


SMOOTH = {"x", "y", "odd", "odd2", "v", "w", "real", "gaps", "wide", "rising", "m", "square"}
SMOOTH |= {"cube", "definite"}
# Full factors have no derivative, and complex singular vectors no fixed phase. See SPECIAL_ROWS.
FULL = {("linalg.svd", "m"), ("linalg.svd", "cube"), ("linalg.qr", "cube")}
# A step in single precision is lost, or the result jumps so often that a difference sees it.
COARSE = {"float16", "float32", "half", "single", "complex64", "csingle", "spacing"}
COARSE |= {"round", "around", ".round"}
WHOLE = {"invert", "bitwise_invert", "bitwise_not", "bitwise_or", "iinfo"}
DIFFERENTIABLE = [
    (name, row)
    for names, row in ROWS
    for name in names.split()
    if SMOOTH.intersection(keys := list(inspect.signature(row).parameters)[1:])
    and (name, keys[0]) not in FULL
    and name not in COARSE | WHOLE
]


@each_name(DIFFERENTIABLE + SPECIAL_ROWS)
def test_derivatives_agree_with_differences(name, row):
    def check(drawn, rng):
        arrays = {key: x for key, x in drawn.items() if isinstance(x, np.ndarray)}
        function = on_tensors(name, row, drawn | {key: lf.asarray(x) for key, x in arrays.items()})
        point = {}
        for key, x in arrays.items():
            if key in SMOOTH:  # away from ties, kinks and special values
                wide = np.nan_to_num(x.astype(np.result_type(x, float)))
                point[key] = np.where(abs(wide) < 99, wide, 1) + 0.1 * noise(name, key, x, rng)
        for domain in (lambda x: x, lambda x: 0.2 + abs(x) / 9, lambda x: 1.2 + abs(x)):
            point = {key: np.asarray(domain(x)) for key, x in point.items()}
            try:
                results = list(map(np.asarray, function(point)))
            except REFUSALS:
                return False
            if all(np.isfinite(x).all() for x in results):
                break
        else:
            return False
        if name.endswith(("std", "norm")) and not all(map(np.all, results)):  # a root at zero
            return False
        smooth = {at: x for at, x in enumerate(results) if x.dtype in (float, complex)}
        weights = [noise("", "", x, rng) for x in smooth.values()]

        def scalar(arrays):
            results = function(arrays)
            return inner([results[at] for at in smooth], weights) + lf.zeros(())

        check_derivatives(scalar, point, {k: noise(name, k, x, rng) for k, x in point.items()})
        return True

    for_some_arguments(row, check, settings().max_examples // 30 or 1)


@pytest.mark.parametrize("factorise", [lf.linalg.svd, lambda x: lf.linalg.qr(x, "complete")])
def test_full_factors_refuse_a_derivative(factorise):
    with pytest.raises(lf.TraceError, match="full factors"):
        lf.grad(lambda x: factorise(x)[0].sum())(np.eye(3, 2))


def test_products_at_an_index_have_derivatives_at_zeros():
    def product(x):
        out = x[:1].copy()
        lf.multiply.at(out, [0, 0], x[1:])
        return out[0]

    for x in ([0.0, 2.0, 3.0], [2.0, 0.0, 0.0], [0.0, 0.0, 0.0]):
        for derivative in (lf.grad, lf.hessian):
            assert_allclose(derivative(product)(np.array(x)), derivative(lf.prod)(np.array(x)))
