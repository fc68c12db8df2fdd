"""Compiled code does what plain code does when it reaches one foreign memory in two ways."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyframe as lf


def shared(array):
    return lf.asarray(array, copy=False)


def write_then_read(target, other):
    target += 10
    return other * 1


WAYS = {"array": lambda array: array, "tensor": shared}


@pytest.mark.parametrize(
    ("first", "second"), [("tensor", "tensor"), ("tensor", "array"), ("array", "tensor")]
)
def test_two_arguments_on_one_memory(first, second):
    compiled = lf.compile(write_then_read)
    for start in (2, 4, 2):  # overlapping, apart, and overlapping again
        memory, want = np.arange(8.0), np.arange(8.0)
        found = compiled(WAYS[first](memory[:4]), WAYS[second](memory[start : start + 4]))
        assert_array_equal(found, write_then_read(want[:4], want[start : start + 4]))
        assert_array_equal(memory, want)


def test_interleaved_tensors_keep_each_others_writes():
    @lf.compile
    def fill(even, odd):
        even[...], odd[...] = 1, 2

    memory = np.zeros(6)
    fill(shared(memory[::2]), shared(memory[1::2]))
    assert_array_equal(memory, [1, 2] * 3)


def test_views_of_two_dtypes():
    memory = np.zeros(2)
    bits = lf.compile(write_then_read)(memory, memory.view(np.int64))
    assert_array_equal(bits, np.full(2, 10.0).view(np.int64))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("use", [lambda tail: tail, np.sqrt], ids=["taken", "computed"])
def test_a_written_argument_and_a_captured_view_of_it(way, use):
    memory = np.zeros(4)
    tail = memory[2:]

    @lf.compile
    def step(x):
        x += 1
        return lf.zeros(2) + use(tail)

    for count in (1.0, 2.0):
        assert_array_equal(step(WAYS[way](memory)), use(np.full(2, count)))
    assert_array_equal(step(WAYS[way](np.zeros(4))), use(np.full(2, 2.0)))


def test_a_check_that_fails_on_constants_keeps_the_earlier_writes():
    before, after = lf.zeros(1), lf.zeros(1)

    @lf.compile
    def step(limit):
        before[...] += 1
        lf.check(limit > 0, ValueError("no room"))
        after[...] += 1

    for limit in (0, 0, -1, 1):
        if limit > 0:
            step(limit)
        else:
            with pytest.raises(ValueError, match="no room"):
                step(limit)
    assert (before.tolist(), after.tolist()) == ([4], [1])


def test_such_a_check_can_be_caught():
    @lf.compile
    def guarded(x):
        try:
            lf.check(False, ValueError)
        except ValueError:
            return -x

    assert guarded(lf.ones(())) == -1
