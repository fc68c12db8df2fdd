"""All of NumPy's indexing, for reading and writing, with known and with traced indices."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import lazyframe as lf


@pytest.fixture(params=["plain", "compiled"])
def mode(request):
    return lf.compile if request.param == "compiled" else lambda function: function


def same(got, want):
    assert_array_equal(np.asarray(got), want, strict=True)


@st.composite
def indexed(draw, masks):
    """Draw an array, and an index that mixes every kind of item."""
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    picked, items, axis = draw(st.sampled_from([(2,), (2, 1), (0,)])), [], 0
    while axis < len(shape):
        size = shape[axis]
        kind = draw(st.sampled_from(["slice", "int", "array", "new", "rest", *["mask"] * masks]))
        if kind == "mask":
            rank = draw(st.integers(0, min(2, len(shape) - axis)))
            items.append(draw(hnp.arrays(bool, shape[axis : axis + rank])))
            axis += rank
        elif kind == "new":
            items.append(None)
        elif kind == "rest" and not any(item is ... for item in items):
            items.append(...)
            axis += draw(st.integers(0, len(shape) - axis))
        else:
            inside = st.integers(-size, size - 1) if size else None
            arrays = hnp.arrays(np.int8, picked[: draw(st.integers(0, 2))], elements=inside)
            items.append(draw({"int": inside, "array": arrays}.get(size and kind, st.slices(size))))
            axis += 1
    return np.arange(np.prod(shape), dtype=float).reshape(shape), tuple(items)


def check_read_and_write(mode, array, key):
    try:
        want = np.array(array[key])
    except IndexError:
        with pytest.raises(IndexError):
            lf.asarray(array)[key]
        return
    new = -np.arange(want.size).reshape(want.shape)

    def program(x, y, z, arrays):
        index = tuple(arrays.get(i, item) for i, item in enumerate(key))
        x, y, z = x.T[..., ::-1][..., ::-1].T if x.ndim else x, y, z
        before = x[index] + 0
        x[index], y[index] = new, 0.5
        z[index] += 100
        return before

    arrays = {i: item for i, item in enumerate(key) if isinstance(item, np.ndarray)}
    expected, tensors = [array.copy() for _ in range(3)], [lf.asarray(array) for _ in range(3)]
    program(*expected, arrays)
    same(mode(program)(*tensors, lf.tree.map(lf.asarray, arrays)), want)
    for pair in zip(tensors, expected, strict=True):
        same(*pair)


@settings(max_examples=settings().max_examples * 8)
@given(indexed(masks=True))
def test_any_index_reads_and_writes_as_numpys(case):
    check_read_and_write(lambda function: function, *case)


@given(indexed(masks=False))
def test_any_traced_index_reads_and_writes_as_numpys(case):
    check_read_and_write(lf.compile, *case)


@pytest.mark.parametrize(
    "index",
    [
        lambda x: x > 10,
        lambda x: x[:, 0, 0] > 5,
        lambda x: (slice(None), x[0] % 2 == 0),
        lambda x: (..., x[0, 0] > 1),
        lambda x: (1, slice(None), x[0, 0] > 1),
        lambda x: (x[:, :, 0] > 5, None, 2),
    ],
)
def test_a_mask_takes_a_value_that_is_the_same_for_all_it_picks(mode, index):
    def program(x, y):
        key = index(x)
        x[key] = -1
        y[key] += 0.5
        y[key] *= x.sum()

    want = [np.arange(24.0).reshape(2, 3, 4) for _ in range(2)]
    got = [lf.asarray(x) for x in want]
    program(*want), mode(program)(*got)
    for pair in zip(got, want, strict=True):
        same(*pair)


def test_a_mask_takes_a_row(mode):
    def program(x):
        x[x[:, 0] > 0] = x[0]
        x[:, x[0] > 0] -= x[:, :1]

    want = np.arange(12.0).reshape(3, 4) - [[0], [9], [0]]
    got = lf.asarray(want)
    program(want), mode(program)(got)
    same(got, want)


@pytest.mark.parametrize("use", [lambda s: s, lambda s: s + 1, len, lf.sum, lambda s: s[0]])
def test_what_a_traced_mask_picks_has_no_shape(use):
    with pytest.raises(lf.TraceError, match=r"(?s)x\[mask\].*test_indexing\.py"):
        lf.compile(lambda x: use(x[x > 0]))(lf.ones(3))


@pytest.mark.parametrize("number", [int, np.int64, lf.int64], ids=["int", "numpy", "tensor"])
def test_a_changing_position_gives_a_view_and_needs_no_new_trace(number):
    def program(x, i):
        row, window = x[i], x[2 * i : 2 * i + 3, ::-1]
        row[1:] += 10
        window *= 2
        return row + window.sum(0) + x[i, i]

    compiled, want = lf.compile(program), np.arange(45.0).reshape(9, 5)
    got = lf.asarray(want)
    for i in (0, 3, 1, 2, 0):
        same(compiled(got, number(i)), program(want, i))
        same(got, want)
    assert compiled.cache_info().misses <= 2


def test_a_window_of_python_numbers_is_clamped_as_any_slice():
    compiled, x = lf.compile(lambda x, i: x[i : i + 3] + 0), np.arange(6.0)
    for i in (0, 1, 2, 4, -2, -5, 9, 3):
        same(compiled(x, i), x[i : i + 3])


def test_a_traced_window_must_lie_inside_its_axis():
    compiled, x = lf.compile(lambda x, i: x[i : i + 3] + 0), np.arange(6.0)
    same(compiled(x, lf.int64(-5)), x[-5:-2])
    for i in (4, -2, -7):
        with pytest.raises(IndexError):
            compiled(x, lf.int64(i))


def test_scalars_serve_as_indices_bounds_and_limits():
    x = lf.arange(6)
    assert [list(range(x[2])), "abc"[x[1]], [0] * x[2]] == [[0, 1], "b", [0, 0]]
    same(x[x[1] : x[5] : x[2]], np.array([1, 3]))


@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_a_write_with_a_bad_index_changes_nothing(mode, bad):
    def program(x, i):
        x[i] = 7

    x = lf.zeros(3)
    with pytest.raises(IndexError):
        mode(program)(x, lf.asarray([0, bad]))
    same(x, np.zeros(3))


@pytest.mark.parametrize("key", [1.0, "a", (0, 0, 0), (..., ...), [0.5], [True], ([0, 1], [0] * 3)])
def test_a_malformed_index_is_refused(key):
    with pytest.raises(IndexError):
        lf.zeros((2, 2))[key]


def test_a_broadcast_is_read_only():
    for key in (..., 0, [0, 1]):
        with pytest.raises(ValueError, match="read-only"):
            lf.broadcast_to(lf.zeros((2, 1)), (2, 3))[key] = 1


def test_a_loop_of_small_writes_never_copies_the_tensor():
    x = lf.evaluate(lf.ones((1000, 1000)))
    tracemalloc.start()
    for i in range(1, 50):
        x[i, i] = x[i - 1, i - 1] * 2
        x[i + 100] += x[i + 99]
        x[[i, i + 1], -1] = 3
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 8
    assert (x[49, 49], x[149, 0]) == (2**49, 50)
