"""`explain` describes a call's kernels, loops and host steps, and changes nothing."""

import re

import numpy as np
import pytest

import lazyframe as lf


def test_it_names_what_was_fused():
    layer = lf.compile(lambda x, w: lf.tanh(x @ w).sum(1))
    text = layer.explain(np.ones((512, 32)), w=np.ones((32, 64)))
    assert "0 loops, 0 host steps" in text
    assert re.search(r"kernel 1: \d+\.\d+ [um]s", text)
    assert re.search(r"matrix product.*sum over 32", text) and "tanh" in text
    assert "memory: 1 new output (4.0 KiB)" in text


def test_it_changes_nothing(capsys):
    rng, total, array = lf.random.default_rng(0), lf.zeros(3), np.zeros(3)

    @lf.compile
    def step(x):
        x += 1
        total[...] += rng.random(3)
        lf.debug_print("{}", total)

    state = rng.state.tolist()
    assert "written over inputs" in step.explain(array)
    assert (rng.state.tolist(), total.tolist(), array.tolist()) == (state, [0] * 3, [0] * 3)
    assert step.cache_info() == (0, 0, 0) and not capsys.readouterr().out


def test_loops_and_host_steps():
    @lf.compile
    def both(rows):
        native = lf.scan(lambda c, row: (lf.sin(c + row).sum(), None), 0.0, rows)[0]
        return lf.scan(lambda c, row: (c + lf.linalg.eigvalsh(row)[0], None), native, rows)[0]

    text = both.explain(np.ones((5, 3, 3)))
    assert re.search(
        r"(?s)loop 1: [^\n]*native.*sin.*loop 2: [^\n]*by Python.*host step 1.*eigh", text
    )


def test_state_that_the_function_makes_survives():
    made = []

    @lf.compile
    def count(x):
        made.extend(() if made else [x * 0])
        made[0] += x

    count.explain(lf.ones(2))
    count(lf.ones(2))
    assert made[0].tolist() == [2, 2]


def test_it_is_refused_inside_a_transform():
    with pytest.raises(lf.TraceError, match="outside"):
        lf.compile(lf.compile(lf.sin).explain)(lf.ones(2))
