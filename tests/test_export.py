"""An exported function does what the compiled one does, in a program without Python."""

import ctypes
import os
import subprocess
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from exported import STRICT, Library, State, documented, native_only, need
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyframe as lf
import optim
from lazyframe import nn

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def export(tmp_path):
    return lambda fn, *examples: State(Library(tmp_path, fn, *examples))


def training(width):
    lf.random.seed(0)
    model = nn.Sequential(nn.Linear(32, width), nn.ReLU(), nn.Dropout(0.2), nn.Linear(width, 5))
    sgd = optim.FusedSGD(model.parameters(), lr=0.05, momentum=0.9, dampening=0.1)

    def step(x, y):
        loss, grads = lf.value_and_grad(lambda m: nn.CrossEntropyLoss()(m(x), y))(model)
        sgd.step(grads)
        return loss

    rng = np.random.default_rng(0)
    return step, rng.normal(size=(width, 32)).astype(np.float32), rng.integers(5, size=width)


@pytest.mark.parametrize("width", [7, 300])
@pytest.mark.parametrize("threads", ["1", "3", "300"])
def test_training_gives_the_bits_of_the_compiled_step(tmp_path, monkeypatch, width, threads):
    step, x, y = training(width)
    library = Library(tmp_path, step, x, y)
    with monkeypatch.context() as patch:
        patch.setenv("LAZYFRAME_NUM_THREADS", threads)
        state = State(library)
        losses = [state(x, y)[0] for _ in range(8)]
    compiled = lf.compile(step)  # which starts where the export did, since that changed nothing
    assert_array_equal(losses, [float(compiled(x, y)) for _ in range(8)])


def test_states_are_independent_on_any_thread(tmp_path):
    step, x, y = training(300)
    library = Library(tmp_path, step, x, y)

    def train(_):
        state = State(library)
        return [float(state(x, y)[0]) for _ in range(10)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(train, range(30))) == [train(0)] * 30


@given(st.builds(programs.Program, st.randoms(), st.just(programs.SMALL), st.integers(1, 10)))
def test_random_programs_on_arguments_and_on_state(tmp_path_factory, program):
    arrays = [x.copy() for x in program.arguments.values()]
    captured = [lf.asarray(x) for x in arrays[1::2]]

    def mixed(*given):
        merged = list(arrays)
        merged[::2], merged[1::2] = given, captured
        return *program.function(lf)(*merged), *captured

    with native_only():
        state = State(Library(tmp_path_factory.getbasetemp(), mixed, *arrays[::2]))
    inputs = [x.copy() for x in arrays[::2]]
    found = *state(*inputs), *inputs
    with np.errstate(all="ignore"):
        expected = *program.function(np)(*arrays), *arrays[1::2], *arrays[::2]
    for got, want in zip(found, expected, strict=True):
        assert_array_equal(got, want, strict=True, err_msg=repr(program))


def test_state_that_changes_places_is_kept_apart(export):
    u, v, w = lf.arange(50.0), lf.arange(50.0) ** 2, lf.ones(50)

    def step(x):
        old = u.copy(), x.copy()
        u[...], v[...], w[...], x[...] = v.copy(), u.copy(), lf.roll(w, 1) + x, w.copy()
        return old

    state, compiled = export(step, np.zeros(50)), lf.compile(step)
    ours, theirs = np.arange(50.0), np.arange(50.0)
    for _ in range(4):
        assert_array_equal(state(ours), [np.asarray(x) for x in compiled(theirs)])
        assert_array_equal(ours, theirs)


def test_a_variable_that_is_bound_anew_is_state(export):
    params, cell = {"a": lf.ones(3), "b": lf.arange(3.0)}, types.SimpleNamespace(h=lf.zeros(3))

    def step(x):
        nonlocal params
        params = {"a": params["b"] + x, "b": params["a"]}
        cell.h = cell.h + params["a"]
        cell.last = x
        return cell.h

    cell.last = None
    state, compiled = export(step, np.ones(3)), lf.compile(step)
    assert cell.last is None
    for _ in range(3):
        assert_array_equal(state(np.ones(3))[0], compiled(np.ones(3)))


def test_a_model_may_be_an_argument_that_its_optimizer_updates(export):
    model = nn.Linear(4, 1, bias=False)
    sgd = optim.FusedSGD(model, lr=0.1, momentum=0.5)

    def step(model, x):
        sgd.step(lf.grad(lambda m: lf.sum(m(x) ** 2))(model))

    state, weight = export(step, model, X), np.array(model.weight)
    assert [x[0] for x in documented(state.library.header)] == ["inout_model_weight", "in_x"]
    for _ in range(3):
        state(weight, X)
        lf.compile(step)(model, X)
    assert_array_equal(weight, model.weight)


def test_examples_give_only_shapes_and_dtypes(export):
    w = lf.arange(4.0)
    state = export(lambda a, b, c, scale, unused: (a - b) * w + c * scale, w, w, w[::-1], 2, X.T)
    a, b, c = np.random.default_rng(0).normal(size=(3, 4))
    assert_array_equal(state(a, b, c, X)[0], (a - b) * np.arange(4) + c * 2)


def test_loops_branches_constants_and_custom_ops(export):
    table = np.arange(100.0) ** 2

    @lf.custom_op("exported_halving")
    def halved(x):
        return x // 2

    def collatz(n):
        def step(pair):
            n, count = pair
            return lf.cond(n % 2 == 0, halved, lambda n: 3 * n + 1, n), count + 1

        count = lf.while_loop(lambda pair: pair[0] != 1, step, (n, 0))[1]
        return {"count": count, "square": lf.take(table, n), "version": 3}

    assert export(lf.compile(collatz), np.int64(0))(27) == [111, 729, 3]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "bfloat16", "complex128"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 19)])
def test_any_dtype_and_shape(export, dtype, shape):
    x = (np.arange(np.prod(shape, dtype=int)) + 1).reshape(shape).astype(dtype)
    found = export(lambda x: (x, x + x, x), x)(x)
    for got, want in zip(found, (x, x + x, x), strict=True):
        assert_array_equal(got, want, strict=True)


def test_a_failed_check_is_a_code_and_stops_later_writes(export):
    before, counts = lf.zeros(1), lf.zeros(3)

    def count(i):
        before[...] += 1
        lf.check(i != 1, ValueError("not */ one /* \\\n??/"))
        counts[i] += 1
        return before, counts

    state, outputs = export(count, np.int64(0)), (np.empty(1), np.empty(3))
    codes = [state.code(np.array(i), *outputs) for i in (1, 3, -4, 1 << 62)]
    messages = [state.c.step_message(code).decode() for code in codes]
    assert messages[0].startswith("ValueError: not */ one")
    assert all(x.startswith("IndexError") for x in messages[1:])
    assert [x.tolist() for x in state(-1)] == [[5], [0, 0, 1]]
    assert state.c.step_message(99) == state.c.step_message(-99) == b"unknown code"
    for compiler in (["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]):
        subprocess.run([*compiler, *STRICT, "-fsyntax-only", state.library.header], check=True)


def test_null_and_overlapping_arrays_are_refused(export):
    state, memory = export(lambda a, b: a + b[::-1], np.ones(4), np.ones(4)), np.ones(12)
    a, pointer = memory[4:8], ctypes.c_void_p(memory.ctypes.data)
    assert [state.code(a, a, memory[at : at + 4]) for at in (1, 4, 7, 0, 8)] == [-1, -1, -1, 0, 0]
    assert state.c.step_run(state.pointer, pointer, pointer, None) == -1
    assert state.c.step_run(None, pointer, pointer, pointer) == -1
    assert state.c.step_save(state.pointer, None) == state.c.step_load(None, b"x") == -1
    state.c.step_destroy(None)


PROGRAM = r"""
#include <dirent.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include "one.h"
#include "One.h"
static float x[1 << 20];
static int threads(void) {
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}
int main(void) {
    float a, b;
    int status;
    one_state *first = one_create();
    One_state *second = One_create();
    if (one_run(first, x, &a) || One_run(second, x, &b)) return 1;
    if (!fork()) {
        int failed = one_run(first, x, &b) || a != b || threads() != 3;
        one_destroy(first);
        _exit(failed);
    }
    wait(&status);
    printf("%.0f %.0f %d %d", a, b, status, threads());
    one_destroy(first);
    One_destroy(second);
    for (int i = 0; i < 5000 && threads() > 1; i++) usleep(1000);
    printf(" %d", threads());
    return 0;
}
"""


def test_two_exports_link_by_cmake_survive_a_fork_and_end_their_threads(tmp_path):
    need("cmake", "cc")
    x, folder = np.zeros(1 << 20, np.float32), tmp_path / "with space"
    for name, fn in [("one", lf.sin), ("One", lf.exp2), ("one", lambda x: lf.cos(x) * 2)]:
        lf.export(lambda x, fn=fn: lf.sum(fn(x)), x, path=folder, name=name)
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(
        'cmake_minimum_required(VERSION 3.13)\nproject(both C)\nadd_subdirectory("with space")\n'
        "add_executable(main main.c)\ntarget_link_libraries(main one One)\n"
    )
    subprocess.run("cmake -B build && cmake --build build", shell=True, cwd=tmp_path, check=True)
    environment = os.environ | {"LAZYFRAME_NUM_THREADS": "3"}
    output = subprocess.check_output([tmp_path / "build/main"], env=environment, text=True)
    assert output == f"{2 << 20} {1 << 20} 0 5 1"


def test_a_users_cmake_file_is_kept(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    with pytest.warns(UserWarning, match="CMakeLists"):
        lf.export(lf.sin, X, path=tmp_path)
    assert (tmp_path / "CMakeLists.txt").read_text() == "mine"


@lf.custom_op("exported_python_kernel", infer=lambda x: (x.shape, x.dtype))
def in_python(x): ...


in_python.register_kernel("cpu", np.negative)


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (lf.linalg.svdvals, "svd"),
        (lf.fft.fft, "fft"),
        (lf.debug_print, "print"),
        (lambda x: lf.fori_loop(0, 50, lambda _, x: in_python(x), x), "exported_python_kernel"),
    ],
)
def test_what_needs_python_is_refused_by_name(tmp_path, fn, name):
    with pytest.raises(lf.TraceError, match=f"needs Python.*{name}"):
        lf.export(fn, X, path=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_state_that_lives_in_python_is_refused_and_unchanged(tmp_path):
    state, rng = types.SimpleNamespace(steps=1, mean=None), np.random.default_rng(0)

    def counts(x):
        state.steps += 1
        return x / state.steps

    def starts_late(x):
        state.mean = x if state.mean is None else (state.mean + x) / 2

    for fn, cause in [
        (counts, "state.steps"),
        (starts_late, "state.mean"),
        (lambda x: x + rng.random(), "Generator"),
    ]:
        with pytest.raises(lf.TraceError, match=cause):
            lf.export(fn, X, path=tmp_path)
    assert vars(state) == {"steps": 1, "mean": None}


@pytest.mark.parametrize("name", ["", "1st", "a-b", "../a", "a\n", "é", "int", "pthread", None])
def test_a_name_that_c_cannot_take_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="name"):
        lf.export(lf.sin, X, path=tmp_path, name=name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spellings", "meaning"),
    [
        (["AVX2", "x86-64-v3", "x86_64_avx2", "x86-64+avx2"], "x86_64 with avx2."),
        (["avx512", "AVX-512", "x86-64-v4", "x86_64-avx512"], "x86_64 with avx512."),
        (["aarch64", "arm64", "neon", "aarch64-unknown-linux-gnu"], "aarch64 with neon."),
    ],
)
def test_targets_have_natural_names(tmp_path, spellings, meaning):
    for target in spellings:
        lf.export(lf.negative, X, path=tmp_path, target=target)
        assert meaning in (tmp_path / "step.h").read_text()
    with pytest.raises(ValueError, match=f"abacus.*{spellings[0].lower()}"):
        lf.export(lf.negative, X, path=tmp_path, target="abacus")
