"""The native runner calls each tile once, in step order, whatever threads and processes do."""

import functools
import gc
import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lazyframe.backends.cpu import driver, jit, targets
from lazyframe.backends.cpu.pool import Launch, Step

# With row = (source, target, offset): target[offset + i] += source[offset + tiles - 1 - i] + 1,
# by way of the scratch. So a tile that is run twice, early or with shared scratch shows.
KERNEL = """
define void @kernel(ptr %slots, ptr %row, i64 %first, i64 %end, ptr %scratch) {
entry:
  %words = load [4 x i64], ptr %row
  %from = extractvalue [4 x i64] %words, 0
  %to = extractvalue [4 x i64] %words, 1
  %offset = extractvalue [4 x i64] %words, 2
  %last = extractvalue [4 x i64] %words, 3
  %source_slot = getelementptr ptr, ptr %slots, i64 %from
  %target_slot = getelementptr ptr, ptr %slots, i64 %to
  %source = load ptr, ptr %source_slot
  %target = load ptr, ptr %target_slot
  %address = ptrtoint ptr %scratch to i64
  %misalignment = and i64 %address, 63
  br label %loop
loop:
  %i = phi i64 [%first, %entry], [%next, %loop]
  %mirror = sub i64 %last, %i
  %place = add i64 %offset, %i
  %in = getelementptr i64, ptr %source, i64 %mirror
  %out = getelementptr i64, ptr %target, i64 %place
  %x = load i64, ptr %in
  store volatile i64 %x, ptr %scratch
  %old = load volatile i64, ptr %out
  %y = load volatile i64, ptr %scratch
  %sum = add i64 %old, %y
  %marked = add i64 %sum, %misalignment
  %new = add i64 %marked, 1
  store i64 %new, ptr %out
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""


@functools.cache
def library():
    return jit.load(jit.assemble(KERNEL, targets.host()), ["kernel"])


def bind(steps=(), **settings):
    defaults = {"inputs": 1, "makers": [], "constants": [], "arena_bytes": 0, "scratch_bytes": 8}
    defaults |= {"results": [], "release_gil": True, "keep": None}
    return driver.bind(steps, **(defaults | settings))


def relay(sizes, grain, parallel, **settings):
    """Return a check of a program that passes a constant to an output, an input and back."""
    starts, total = np.cumsum([0, *sizes])[:-1].tolist(), sum(sizes)
    parts = list(zip(starts, sizes, strict=True))

    def step(source, target):
        rows = [((source, target, at, at + n - 1), n) for at, n in parts]
        return Step(tuple(Launch(library()["kernel"], *row, grain) for row in rows), parallel)

    constant = np.arange(total) ** 2
    makers = [lambda: np.zeros(total, np.int64)]
    steps = [step(2, 1), step(1, 0), step(0, 1)]
    run = bind(steps, makers=makers, constants=[constant], results=[1, 0], **settings)
    mirror = np.array([at + n - 1 - i for at, n in parts for i in range(n)], int)

    def check(start=5):
        x = np.full(total, start)
        made, same = run(x)
        assert same is x
        assert np.array_equal(x, start + constant + 2)
        assert np.array_equal(made, 2 * constant[mirror] + start + 4)

    return check


@given(
    st.lists(st.integers(0, 3000), max_size=9),
    st.integers(1, 200),
    st.booleans(),
    st.sampled_from([8, 1000, 100_000]),
    st.booleans(),
)
def test_each_tile_runs_once_and_steps_run_in_order(sizes, grain, parallel, scratch, release):
    relay(sizes, grain, parallel, scratch_bytes=scratch, release_gil=release)()


def test_a_step_may_have_thousands_of_launches():
    relay([n % 7 for n in range(5000)], 2, True)()


@pytest.mark.parametrize("arena", [64, 1 << 20])
def test_the_arena_is_the_last_slot(arena):
    # The kernel adds the word that it reads to its target, so the second read shows the growth.
    def launch(source, target):
        return Step((Launch(library()["kernel"], (source, target, 0, 0), 1, 1),), False)

    steps = [launch(3, 0), launch(2, 3), launch(3, 1)]
    run = bind(steps, inputs=2, constants=[np.array([40])], arena_bytes=arena, results=[0, 1])
    before, after = run(np.array([0]), np.array([0]))
    assert after - before == 41


def stress():
    check = relay([4000, 1, 3000], 50, True)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(400)))
    for _ in range(3):
        if not (child := os.fork()):
            signal.alarm(30)
            for start in range(50):
                check(start)
            os._exit(0)
        check()
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_python_threads_and_forked_children_share_a_program(threads):
    environment = os.environ | {"LAZYFRAME_NUM_THREADS": str(threads)}
    command = [sys.executable, "-c", "import test_pool; test_pool.stress()"]
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True, timeout=120)


def test_a_maker_that_raises_leaks_nothing():
    made = []

    def make():
        made.append(weakref.ref(array := np.zeros(1)))
        return array

    def fail():
        raise MemoryError

    with pytest.raises(MemoryError):
        bind(makers=[make, make, fail])(np.zeros(1))
    (kept,) = bind(makers=[make, make], results=[2])(np.zeros(1))
    assert [reference() is None for reference in made] == [True, True, True, False]
    del kept
    assert made[-1]() is None


def test_the_wrong_number_of_arrays_is_refused():
    with pytest.raises(TypeError, match="takes 1 arrays"):
        bind()()


def test_what_is_kept_lives_exactly_as_long_as_the_function():
    kept = jit.load(jit.assemble(KERNEL, targets.host()), ["kernel"])
    run, reference = bind(keep=kept), weakref.ref(kept)
    del kept
    gc.collect()
    assert reference() is not None
    del run
    assert reference() is None


def test_an_interrupt_waits_until_llvm_is_left():
    reached = []
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), jit.exclusive():
            signal.raise_signal(signal.SIGINT)
            reached.append(True)
        assert reached and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


def test_bad_code_raises():
    with pytest.raises(RuntimeError):
        jit.assemble("define i8 @f() { ret i16 0 }", targets.host())
    with pytest.raises(RuntimeError):
        jit.load(jit.assemble(KERNEL, targets.host()), ["missing"])


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on where Linux puts mappings")
def test_code_finds_its_constants_where_free_addresses_are_far_apart():
    code = """
import mmap, lazyframe as lf
x, held = lf.arange(9.0), []
lf.compile(lf.exp)(x)
for turn in range(12):
    held += [mmap.mmap(-1, 4096, prot=0) for _ in range(500)]  # fills the gaps that there are
    gaps = []
    for _ in range(4):
        gaps.append(mmap.mmap(-1, 4096, prot=0))
        held.append(mmap.mmap(-1, (3 << 30) + 4096, mmap.MAP_PRIVATE, prot=0))
    for gap in gaps:
        gap.close()
    held.append(f := lf.compile(lambda x: x * (turn + 2.5)))
    assert f(x)[2] == 2 * turn + 5
"""
    subprocess.run([sys.executable, "-c", code], check=True)
