"""The back ends' one form of control flow, on the cases that its memory plan must get right."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyframe as lf
from lazyframe.backends import find_backend
from lazyframe.graph import Graph, Scope, parameter
from lazyframe.primitives.loop import Loop
from lazyframe.tensor.storage import read, wrap


def traced(fn, *examples):
    scope = Scope("a test", is_abstract=True)
    inputs = tuple(parameter(x.shape, x.dtype, scope) for x in examples)
    return Graph(inputs, tuple(map(read, fn(*map(wrap, inputs)))))


def repeat(turns, step, *carried, fixed=()):
    def body(go, turn, *values):
        return turn + 1 < turns, turn + 1, *step(*values)

    inputs = lf.asarray(turns > 0), lf.asarray(0), *carried, *fixed
    return [*map(wrap, Loop(traced(body, *inputs)).results(*map(read, inputs))[2:])]


def patched(a, b, c):
    a = a.copy()
    a[1:] = a[:-1] + c[1:]
    return a, b + a[::-1]


STEPS = {
    "in_place": lambda a, b, c: (a + c, b * 2 - a),
    "swap": lambda a, b, c: (b, a),
    "one_value_twice": lambda a, b, c: (a + b, a + b),
    "reversal": lambda a, b, c: (a[::-1] + 1, c),
    "patch": patched,
    "total": lambda a, b, c: (a + b.sum() % 7, (b + c) % 5),
    "host_step": lambda a, b, c: (a.argsort(stable=True)[::-1] + c, b),
}


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
@pytest.mark.parametrize("size, turns", [(3, 0), (3, 5), (50_001, 3)])
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_loop_is_its_body_repeated(backend, size, turns, step):
    arrays = list(np.random.default_rng(0).integers(0, 9, (3, size)).astype(float))
    graph = traced(lambda a, b, c: repeat(turns, step, a, b, fixed=[c]), *arrays)
    given = [x.copy() for x in arrays]
    found = find_backend(backend).compile(graph)(*given)
    assert_array_equal(given, arrays)
    for _ in range(turns):
        arrays[:2] = step(*arrays)
    assert_array_equal(found, arrays[:2])


def test_loops_nest_and_may_start_from_what_they_read():
    def outer(x):
        return repeat(3, lambda y: repeat(4, lambda z, w: [z + w[::-1]], y, fixed=[y]), x)

    x = np.arange(20.0)
    (found,) = find_backend("cpu").compile(traced(outer, x))(x)
    for _ in range(3):
        x = x + 4 * x[::-1]
    assert_array_equal(found, x)
