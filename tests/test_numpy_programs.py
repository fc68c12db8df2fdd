"""Whole NumPy programs give NumPy's results with only the import changed."""

import functools
import inspect

import numpy as np
import pytest
from numpy_programs import COMPILABLE, DECIDED_BY_VALUES

import lazyframe as lf

SHAPES = {"grid": (9, 7), "series": (32,), "points": (19, 3)}


def check(program, run):
    _, name = inspect.signature(program).parameters
    for seed in range(2):
        data = np.random.default_rng(seed).standard_normal(SHAPES[name])
        got, want = (lf.tree.leaves(x) for x in (run(lf.asarray(data)), program(np, data)))
        for ours, theirs in zip(got, want, strict=True):
            assert isinstance(ours, lf.Tensor)
            np.testing.assert_allclose(np.asarray(ours), theirs, 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize("program", COMPILABLE + DECIDED_BY_VALUES)
def test_uncompiled(program):
    check(program, functools.partial(program, lf))


@pytest.mark.parametrize("program", COMPILABLE)
def test_compiled(program):
    compiled = lf.compile(functools.partial(program, lf))
    check(program, compiled)
    assert compiled.cache_info().misses == 1
