"""Each instruction means the same on every target and at every number of lanes."""

import itertools

import numpy as np
import pytest
from expressions import evaluate

import lazyframe as lf
from lazyframe import dtypes
from lazyframe.backends.cpu import targets
from lazyframe.errors import DeviceError
from lazyframe.kernel.expr import apply, fallback
from lazyframe.kernel.math import half

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_target = pytest.mark.parametrize("target", targets.supported().values(), ids=lambda t: t.name)
each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def any_bits(dtype, count=20_000, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(want) | np.isnan(got))


@each_target
@each_float
@pytest.mark.parametrize("lanes", [1, 2, 8, 16, 64])
def test_floats_split_and_scale_exactly(target, dtype, lanes):
    def run(opcode, *arrays):
        return evaluate(lambda *args: apply(opcode, *args), *arrays, lanes=lanes, target=target)

    x = np.abs(any_bits(dtype))
    x = x[np.isfinite(x)]
    mantissa, exponent = run("mantissa", x), run("exponent", x)
    assert ((mantissa >= 0.75) & (mantissa < 1.5)).all()
    assert_same(np.ldexp(mantissa, exponent.astype(int)), x)
    assert_same(run("scale", mantissa, exponent - 9), np.ldexp(x, -9))
    odd = np.array([0, -0.0, np.inf, -np.inf, -1, np.nan], dtype)
    assert_same(run("mantissa", odd), np.array([1, 1, 1, *[np.nan] * 3], dtype))
    assert_same(run("exponent", odd), np.array([-np.inf, -np.inf, np.inf, *[np.nan] * 3], dtype))


@each_target
@pytest.mark.parametrize("dtype", [dtypes.FLOAT16, dtypes.BFLOAT16], ids=str)
def test_half_precision_converts_as_numpy_does(target, dtype):
    bits = np.arange(1 << 16, dtype=np.uint16)
    exact = bits.view(dtype).astype(np.float32)
    assert_same(evaluate(lambda x: half.widen(x, dtype), bits, target=target), exact)
    for wide in ("float32", "float64", "int32", "uint64"):
        x = any_bits(wide)
        if "float" in wide:
            ties = (exact[1:].astype(float) / 2 + exact[:-1] / 2).astype(wide)
            x = np.concatenate([x, exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
            x = np.append(x, np.array([65520, 65519.99], wide))
        else:
            ties = x >> 8 * x.itemsize - 9 << 8 * x.itemsize - 9
            x = np.concatenate([x, x >> 14, x % 70_000, ties - 1, ties, ties + 1])
        got = evaluate(lambda x: half.narrow(x, dtype), x, target=target)
        assert_same(
            got.view(dtype).astype(np.float32),
            dtypes.converted(x, np.dtype(dtype)).astype(np.float32),
        )


@each_target
def test_conversions_match_numpy_in_range_and_each_other_outside(target):
    kinds = [np.dtype(code) for code in ("i1", "u2", "i4", "u4", "i8", "u8", "f4", "f8")]
    for source, dtype in itertools.permutations(kinds, 2):
        x = any_bits(source, 5000)
        scalar, vector = (
            evaluate(lambda x, dtype=dtype: x.to(dtype), x, lanes=lanes, target=target)
            for lanes in (1, 16)
        )
        fits = np.full(len(x), True)
        if source.kind == "f" and dtype.kind != "f":
            fits = (x >= np.iinfo(dtype).min) & (x < np.iinfo(dtype).max)
        assert_same(vector[fits], x[fits].astype(dtype))
        if target.architecture == "x86_64":
            assert_same(scalar, vector)


@each_target
@each_float
@pytest.mark.parametrize("lanes", [1, 4, 64])
def test_a_fallback_changes_only_the_rare_lanes(target, dtype, lanes):
    a, b = np.random.default_rng(0).uniform(0, 100, (2, 999)).astype(dtype)
    got = evaluate(
        lambda a, b: fallback(a > 98, -a, "fmod", a, b), a, b, lanes=lanes, target=target
    )
    assert_same(got, np.where(a > 98, np.fmod(a, b), -a))


def test_the_target_can_be_chosen_among_those_that_run(monkeypatch):
    for name, target in targets.supported().items():
        monkeypatch.setenv("LAZYFRAME_CPU", name)
        assert targets.host() is target
    monkeypatch.setenv("LAZYFRAME_CPU", "abacus")
    with pytest.raises(DeviceError, match="abacus"):
        targets.host()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("target", targets.supported())
def test_a_sum_of_quotients_leaves_out_its_idle_lanes(monkeypatch, target, dtype):
    monkeypatch.setenv("LAZYFRAME_CPU", target)
    for size, step in itertools.product([5, 17, 18], [1, 7]):
        pair = [np.full(size * step, x, dtype)[::step] for x in (3, 2)]
        assert lf.compile(lambda a, b: (a / b).sum())(*pair) == 1.5 * size
        assert lf.compile(lambda a, b: (a / b + b).sum())(*pair) == 3.5 * size
