"""What the compiler promises of the programs that it plans, and its large-scale rewrites."""

import numpy as np
import programs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
import optim
from lazyframe.backends import disk_cache
from lazyframe.backends.cpu import native
from lazyframe.compiler import fusion
from lazyframe.shapes import Layout

RNG = np.random.default_rng(0)


def whole_numbers(*shape, dtype=np.float64):
    return RNG.integers(-4, 5, shape).astype(dtype)


@pytest.fixture
def built(monkeypatch):
    """The LLVM module and the image of each native program that the test compiles."""
    found, generate = [], native.generate
    monkeypatch.setattr(disk_cache, "cached", lambda key, build: build())
    monkeypatch.setattr(native, "generate", lambda *x: found.append(generate(*x)) or found[-1])
    return found


def calls(image):
    return [call for step in image.steps for call in step]


def softmax(xp, x):
    e = xp.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def smoothed(xp, x):
    for _ in range(4):
        x = (x[:-2] + x[2:]) / 4 + x[1:-1] / 2
    return x


ONE_KERNEL = {
    "rows": (softmax, [(301, 1001)]),
    "epilogue": (lambda xp, x, w, b: xp.maximum(x @ w + b, 0), [(301, 77), (77, 45), (45,)]),
    "attention": (lambda xp, q, k, v: softmax(xp, q @ k.mT) @ v, [(5, 200, 24)] * 3),
    "stack": (lambda xp, x: xp.stack([x[:, 1], -x[:, 0], x[:, 2] * 2], axis=1), [(50_001, 3)]),
    "running_total": (lambda xp, x: xp.cumsum(x, axis=1).min(axis=1), [(1001, 99)]),
    "stencils": (smoothed, [(1003, 301)]),
    "stencils_in_a_line": (smoothed, [(300_007,)]),
}


@pytest.mark.parametrize("fn, shapes", ONE_KERNEL.values(), ids=ONE_KERNEL)
def test_fuses_into_one_vector_kernel_without_temporaries(built, fn, shapes):
    arrays = [whole_numbers(*shape) for shape in shapes]
    assert_allclose(lf.compile(lambda *x: fn(lf, *x))(*arrays), fn(np, *arrays), 1e-12, 1e-12)
    ((text, image),) = built
    assert (len(calls(image)), image.arena_bytes) == (1, 0)
    assert " x double>" in text


def test_a_write_costs_its_elements_and_not_a_copy(built):
    @lf.compile
    def swap(x):
        x[5], x[7] = x[7] * 1, x[5] * 1

    x = lf.arange(1e6)
    swap(x)
    assert x[4:9].tolist() == [4, 7, 6, 5, 8]
    image = built[-1][1]
    assert (image.new_outputs, {call.tiles for call in calls(image)}) == ([], {1})


def test_the_code_of_an_update_does_not_grow_with_the_list(built):
    def compiled_for(count):
        params, grads = (
            [lf.asarray(whole_numbers(20 + 97 * i)) for i in range(count)] for _ in "pg"
        )
        optim.FusedSGD(params, lr=0.5, momentum=0.5).step(grads)
        text, image = built[-1]
        assert image.new_outputs == []
        assert max(map(len, image.steps)) >= count  # all the tensors are in one parallel region
        return text.count("define ")

    assert compiled_for(5) == compiled_for(60)


def test_slices_that_shrink_in_a_loop_share_their_code(built):
    def eliminate(a):
        for k in range(len(a) - 1):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]

    matrix = whole_numbers(70, 70) + 400 * np.eye(70)
    tensor = lf.asarray(matrix)
    lf.compile(eliminate)(tensor)
    eliminate(matrix)
    assert_array_equal(tensor, matrix)
    assert built[-1][0].count("define ") < 30


@pytest.mark.parametrize("narrow", [np.uint8, np.int16, np.int32])
@pytest.mark.parametrize("size", [9, 17, 33, 41])
def test_a_narrowed_tail_of_one_element_leaves_its_neighbours_alone(narrow, size):
    def add(x, wide):
        x[:size] += wide

    x, wide = (
        lf.ones(size + 8, narrow),
        np.arange(size, dtype=np.uint64 if narrow is np.uint8 else int),
    )
    lf.compile(add)(x, wide)
    assert x.tolist() == [*range(1, size + 1), *[1] * 8]


def test_a_write_of_one_element_a_tile_reads_its_overlapping_source_first(monkeypatch):
    programs.shrink_thresholds(monkeypatch)

    def step(index, rows):
        picked = rows[index]
        index *= index[::-1]
        return picked

    index, rows = np.array([2, 3, 5, 7]), whole_numbers(9, 100)
    tensor = lf.asarray(index)
    assert_array_equal(lf.compile(step)(tensor, rows), step(index, rows))
    assert_array_equal(tensor, index)


def test_a_deep_product():
    a, b = whole_numbers(260, 3001, dtype=np.float32), whole_numbers(3001, 257, dtype=np.float32)
    assert_array_equal(lf.compile(lambda a, b: a @ b)(a, b), a @ b)


@pytest.mark.parametrize("scale", [1, 2.0**-128], ids=["normal", "subnormal"])
@pytest.mark.parametrize("rows, depth, columns", [(64, 64, 64), (70, 129, 101), (300, 1700, 257)])
def test_a_bfloat16_product_is_summed_in_float32(rows, depth, columns, scale):
    a, b = whole_numbers(rows, depth) * scale, whole_numbers(columns, depth) * 2.0**30
    found = lf.compile(lambda a, b: a @ b.T)(*(lf.asarray(x, dtype=lf.bfloat16) for x in (a, b)))
    assert_array_equal(found.astype(float), (a @ b.T).astype(lf.bfloat16).astype(float))


def test_a_long_running_sum_is_accurate_and_never_decreases():
    x = (RNG.random(400_003) ** 30).astype(np.float32)
    found, exact = np.asarray(lf.compile(lf.cumsum)(x)), np.cumsum(x, dtype=np.float64)
    assert np.diff(found).min() >= 0
    assert np.abs(found - exact).max() <= np.abs(np.cumsum(x) - exact).max()


@pytest.mark.parametrize(
    "shape, axis", [((4_000_037,), 0), ((700_001, 3), 0), ((17, 35, 3363), (0, 2))]
)
def test_float32_sums_are_as_accurate_as_pairwise_ones(shape, axis):
    x = np.full(shape, 0.3, np.float32)
    assert_allclose(lf.compile(lambda x: x.sum(axis))(x), x.sum(axis, np.float64), rtol=5e-7)


def test_planning_many_like_results_takes_linear_work(built, monkeypatch):
    stores, profile = [], fusion.profile
    monkeypatch.setattr(fusion, "profile", lambda x: stores.append(len(x.stores)) or profile(x))

    def work(count):
        stores.clear()
        x = whole_numbers(count)
        assert_array_equal(lf.compile(lambda x: lf.stack([item * 3 for item in x]))(x), x * 3)
        return sum(stores)

    assert work(400) < 6 * work(100)


@pytest.mark.parametrize("form", [lambda a: a @ a.T, lambda a: a.T @ a, lambda a: a.T @ a[::-1]])
def test_large_symmetric_and_transposed_products(form):
    a = np.random.default_rng(0).integers(-9, 9, (701, 1003)).astype(np.float32)
    np.testing.assert_array_equal(lf.compile(form)(a), form(a), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-2, -1.5, -1, -0.5, 0.5, 1.5])
def test_powers_that_become_roots_keep_their_accuracy_and_special_cases(dtype, exponent):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    spread = np.exp2(rng.uniform(np.log2(limits.smallest_subnormal), limits.maxexp - 1, 100_000))
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2, *spread], dtype)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.longdouble), np.full(x.shape, exponent)).astype(dtype)
    found = np.asarray(lf.compile(lambda x: x**exponent)(x))
    np.testing.assert_array_equal(found[:6], expected[:6])
    np.testing.assert_array_equal(np.signbit(found[:4]), np.signbit(expected[:4]))
    np.testing.assert_array_max_ulp(found[6:], expected[6:], 2)


LAYOUTS = st.builds(
    lambda axes, offset: Layout(*zip(*axes, strict=True), offset),
    st.lists(st.tuples(st.integers(1, 4), st.integers(-12, 12)), min_size=1, max_size=3),
    st.integers(0, 12),
)


@settings(max_examples=1000)
@given(LAYOUTS, LAYOUTS)
def test_layouts_that_are_taken_to_be_apart_are(a, b):
    own, other = ({x.offset + np.dot(at, x.strides) for at in np.ndindex(x.shape)} for x in (a, b))
    assert a.may_meet(b) or own.isdisjoint(other)


def test_an_update_of_some_columns_from_another_needs_no_temporary():
    def update(a):
        a[1:, 1:] -= a[1:, :1] * a[:1, 1:]

    assert "an arena of 0 B" in lf.compile(update).explain(lf.ones((300, 300)))


@pytest.mark.parametrize("dtype", ["float64", "int16", "complex64"])
@pytest.mark.parametrize("total", ["sum", "max", "any"])
def test_a_total_reads_the_parts_of_a_concatenation_where_they_are(built, total, dtype):
    def energy(xp, x):
        bonds = xp.pad(x * xp.roll(x, 1, 1), ((1, 0), (0, 0)), constant_values=-1)
        return getattr(xp, total)(bonds.real if total == "max" else bonds)

    x = whole_numbers(301, 203, dtype=dtype)
    assert lf.compile(lambda x: energy(lf, x))(x) == energy(np, x)
    assert built[-1][1].arena_bytes < x.nbytes / 10


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_unrolled_steps_that_differ_in_their_numbers_share_their_code(built, dtype):
    def forced(xp, u, steps):
        for step in range(2, steps):
            u = (xp.roll(u, 1) + xp.where(xp.arange(u.size) > step, u, -step)) % (step + 40)
        return u

    x, sizes = whole_numbers(1001, dtype=dtype), []
    for steps in (50, 200):
        assert_array_equal(lf.compile(lambda x, n=steps: forced(lf, x, n))(x), forced(np, x, steps))
        sizes.append(len(built[-1][0]))
    assert dtype == "int16" or sizes[1] < 1.5 * sizes[0]  # a known integer divisor is kept


SHORT_FIRST_AXES = {
    "channels_first": (lambda xp, x: x.transpose(2, 0, 1) - 1, [(300, 401, 3)]),
    "weights": (lambda xp, x, w: x * w.T[:, :, None], [(8, 501, 64), (501, 8)]),
    "softmax": (lambda xp, x: xp.exp(x) / xp.exp(x).sum(axis=0), [(8, 30_011)]),
}


@pytest.mark.parametrize("fn, shapes", SHORT_FIRST_AXES.values(), ids=SHORT_FIRST_AXES)
def test_a_short_first_axis_leaves_tiles_for_the_threads(built, fn, shapes):
    inputs = [whole_numbers(*shape) for shape in shapes]
    assert_allclose(lf.compile(lambda *xs: fn(lf, *xs))(*inputs), fn(np, *inputs), 1e-14)
    assert min(call.tiles for call in calls(built[-1][1])) >= 8
