"""Uncompiled code: which tier runs it, what it keeps, and how much it leaves pending."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyframe as lf
from lazyframe.backends import memory
from lazyframe.backends.cpu import backend
from lazyframe.graph import topological
from lazyframe.runtime import tiers


@pytest.fixture
def compiled(monkeypatch):
    """The graphs that the CPU back end is given."""
    graphs, compile = [], backend.compile
    monkeypatch.setattr(tiers, "_structures", {})
    monkeypatch.setattr(backend, "compile", lambda graph: graphs.append(graph) or compile(graph))
    return graphs


def pending_nodes(tensor):
    return sum(node.value is None for node in topological([tensor._node]))


def test_small_work_is_interpreted_however_often_it_comes(compiled):
    x = lf.asarray(np.arange(10.0))
    assert [float(lf.sum(x * i)) for i in range(500)] == [45 * i for i in range(500)]
    assert compiled == []


def test_large_work_is_compiled_at_once(compiled):
    x = lf.asarray(np.arange(3000.0))
    assert float(lf.max(lf.abs(x[:, None] - x))) == 2999
    assert len(compiled) == 1


def test_recurring_work_is_compiled_once_whatever_its_numbers(compiled):
    array = np.arange(50_000.0)
    x = lf.asarray(array)
    for step in range(60):
        assert_array_equal(x * (step + 0.25) - 7, array * (step + 0.25) - 7)
        assert step > 0 or compiled == []
    assert len(compiled) == 1


def test_state_that_a_loop_holds_is_kept_when_something_else_is_asked_for():
    x = lf.asarray(np.zeros(5000))
    for step in range(1, 50):
        x = x + 1
        assert float(x.sum()) == 5000 * step
        assert pending_nodes(x) == 0


def test_a_large_intermediate_is_fused_away_though_it_has_a_name():
    x = lf.asarray(np.arange(3000.0))
    gaps = x[:, None] - x
    assert float(lf.sum(gaps)) == 0
    assert pending_nodes(gaps) > 0


def test_a_loop_that_never_asks_leaves_few_nodes_pending():
    x = lf.zeros(3)
    for _ in range(20_000):
        x = (x + x[::-1]) / 2 + 1
    assert pending_nodes(x) < 2000
    assert x.tolist() == [20_000] * 3


def test_a_loop_that_never_asks_holds_few_of_its_batches():
    total = lf.zeros(500_000)
    tracemalloc.start()
    for step in range(400):  # 1.6 GB in all
        total = total + np.full(500_000, float(step))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 << 20
    assert float(total[-1]) == sum(range(400))


@pytest.mark.parametrize("summary", [lf.mean, lambda x: x[:2].max() * 1])
def test_a_list_of_small_results_holds_few_of_their_batches(summary):
    tracemalloc.start()
    history = [summary(lf.asarray(np.full(500_000, float(step)))) for step in range(250)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 << 20
    assert list(map(float, history)) == list(range(250))


def test_the_pool_lends_a_block_again_only_when_no_view_of_it_is_left():
    make = memory.allocator((123_457,), np.dtype(np.float32))
    first = make()
    address, view = first.ctypes.data, first[5:][::2]
    assert address % memory.ALIGNMENT == 0
    del first
    assert not np.shares_memory(second := make(), view)
    del view
    assert address in [array.ctypes.data for array in [second, *(make() for _ in range(64))]]


def test_ctrl_c_stops_an_endless_native_loop():
    program = """if True:
        import os, signal, threading
        import lazyframe as lf
        spin = lf.compile(lambda n, end: lf.while_loop(lambda n: n != end, lambda n: n + 2, n))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        spin(lf.asarray(0), lf.asarray(2))
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            spin(lf.asarray(0), lf.asarray(1))
        except KeyboardInterrupt:
            print(int(spin(lf.asarray(0), lf.asarray(10))))
    """
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120) == "10\n"
    )
