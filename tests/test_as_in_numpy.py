"""Programs that lean on NumPy's finer points: its shuffle, its errors and its views of bytes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyframe as lf


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, 1:], lambda x: x.T])
def test_numpy_shuffles_the_rows_of_a_tensor_as_it_does_an_array(generator, view):
    array = np.arange(54).reshape(6, 3, 3)
    tensor, mix = lf.asarray(array), generator(1).shuffle
    generator(0).shuffle(view(tensor))
    mix(view(tensor))
    for seed in range(2):
        generator(seed).shuffle(view(array))
    assert_array_equal(tensor, array)
    for x in tensor, array:  # Python's own swap goes through views, in both
        x[0], x[1] = x[1], x[0]
    assert_array_equal(tensor, array)


LOOKUPS = [
    lambda xp, x, k: xp.take(x, k),
    lambda xp, x, k: x[[0, k]],
    lambda xp, x, k: x[xp.arange(2) + k],
    lambda xp, x, k: xp.take_along_axis(x, xp.asarray([k // 2, k]), 0),
    lambda xp, x, k: xp.put(x, [k], 7.0),
]


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_a_handler_sees_a_bad_index_that_comes_from_a_number(mode, lookup):
    def attempt(xp, x, k):
        x += 1
        try:
            return lookup(xp, x, k)
        except IndexError:
            return -x

    array, tensor = np.arange(9.0), lf.arange(9.0)
    ours = mode(lambda x, k: attempt(lf, x, k))
    for k in (0, 1, 2, 9, 3, -10, 20, 4, -2, 5):
        assert_array_equal(ours(tensor, k), attempt(np, array, k))
        assert_array_equal(tensor, array)
    assert mode is not lf.compile or ours.cache_info().misses <= 3


def test_a_bad_index_that_no_handler_wants_keeps_the_earlier_writes():
    x = lf.zeros(3)

    @lf.compile
    def step(k):
        x[0] += 1
        try:
            x[[k]] = 5
        except KeyError:
            x[0] = -1

    step(1), step(2)
    with pytest.raises(IndexError):
        step(3)
    assert x.tolist() == [3, 5, 5]


def test_a_number_counts_calls_if_it_is_read():
    calls = 0

    @lf.compile
    def step(x):
        nonlocal calls
        calls = calls + 1
        return x + 1

    for _ in range(6):
        step(lf.ones(2))
    assert (calls, step.cache_info().misses) == (6, 2)


KINDS = ["uint8", "float16", "int32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize(("old", "new"), [*itertools.permutations(KINDS, 2), ("bool", "int16")])
def test_a_view_of_another_width_reads_and_writes_the_bytes_in_a_transform(old, new):
    def change(x):
        seen = x[1:].view(new)
        before = seen.copy()
        seen[0, -1] = seen[1, 0]
        return before

    array = np.random.default_rng(0).integers(0, 2 if old == "bool" else 100, (3, 32), np.uint8)
    array = array.view(old)
    tensor = lf.asarray(array)
    assert_array_equal(lf.compile(change)(tensor), change(array), strict=True)
    assert tensor.tobytes() == array.tobytes()


def test_a_view_of_another_width_is_checked_batched_and_differentiated():
    z = np.array([[1 + 2j, 3 - 4j], [5j, 6]])
    assert_array_equal(lf.vmap(lambda row: row.view("uint32"))(z), z.view("uint32"))
    slopes = lf.grad(lambda x: lf.sum(abs(x.view(complex)) ** 2))(z.view(float))
    np.testing.assert_allclose(slopes, 2 * z.view(float))
    assert lf.compile(lambda x: x.view(bool))(np.uint16([1, 256])).tolist() == [1, 0, 0, 1]
    for bad in (lambda x: x[:, ::2].view("int8"), lambda x: x[:, :3].view(complex)):
        with pytest.raises(ValueError, match="axis"):
            lf.compile(bad)(lf.ones((2, 4)))
