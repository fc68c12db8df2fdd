"""Limits, long runs, and machines that are short of something."""

import functools
import gc
import os
import signal
import subprocess
import sys
import textwrap
import weakref

import numpy as np
import pytest

import lazyframe as lf
from lazyframe import config
from lazyframe.backends.cpu import jit, targets
from lazyframe.tracing import compile as compiling
from lazyframe.tracing.compile import entry

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

HEAD = """
import os, resource, signal
import numpy as np
import lazyframe as lf

fn = lf.compile(lambda x: lf.sum(x * x + 1))

def work(size=200_003):
    return float(fn(np.full(size, 3.0))) / size
"""


@pytest.fixture
def child(tmp_path):
    def run(source, status=0, **settings):
        (script := tmp_path / "program.py").write_text(HEAD + textwrap.dedent(source))
        settings |= {"LAZYFRAME_CACHE_DIR": str(tmp_path / "cache")}
        settings |= {"PYTHONDONTWRITEBYTECODE": "1"}  # a limit on sizes would cut it short
        done = subprocess.run(
            [sys.executable, script], env=os.environ | settings, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout.split()

    return run


def files(folder):
    return {path: path.read_bytes() for path in (folder / "cache").rglob("*") if path.is_file()}


def test_a_full_disk_costs_only_time_and_is_left_no_litter(child, tmp_path):
    assert child("resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); print(work())") == ["10.0"]
    assert not files(tmp_path)


def test_a_process_that_is_killed_while_it_writes_leaves_no_entry(child, tmp_path):
    killed = """
        # The kernel cuts the first write short, and the second is where the process dies.
        signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
        work()
    """
    child(killed, -signal.SIGKILL)
    ((draft, part),) = files(tmp_path).items()
    assert len(part) == 99
    assert child("print(work())") == ["10.0"]
    assert files(tmp_path)[draft] == part  # it had no entry's name, so nothing read or replaced it


def test_code_for_another_processor_is_not_loaded(child, tmp_path):
    best, *others = targets.supported()
    if not others:
        pytest.skip("this processor has one instruction set")
    child("work()", LAZYFRAME_CPU=best)
    before = files(tmp_path)
    assert child("print(work())", LAZYFRAME_CPU=others[-1]) == ["10.0"]
    assert len(files(tmp_path)) == 2 * len(before)


def test_many_more_threads_than_cores(child):
    source = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    source += "print(*{work() for _ in range(200)})"
    assert child(source, LAZYFRAME_NUM_THREADS="64") == ["10.0"]


@pytest.mark.parametrize(
    ("groups", "limits", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("2:cpu:/pod", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("2:cpuacct,cpu:/a", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_a_quota_bounds_the_threads(groups, limits, cores, tmp_path, monkeypatch):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (texts | {"proc/self/cgroup": f"3:memory:/x\n{groups}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.delenv("LAZYFRAME_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(config, "_quota", functools.partial(config._quota, tmp_path))
    assert config.num_threads() == cores


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_of_processes_takes_compiled_functions_and_tensors(child, method):
    source = f"""
        import multiprocessing
        @lf.compile
        def total(x):
            return lf.sum(x * 2)
        if __name__ == "__main__":
            inputs = [lf.full(200_003, k) + 0 for k in range(3)]
            total(inputs[0])
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(*(x // 200_003 for x in pool.map(total, inputs)))
    """
    assert child(source, LAZYFRAME_NUM_THREADS="2") == ["0", "2", "4"]


def test_a_lack_of_memory_loses_nothing_and_empties_the_pool(child):
    source = """
        def add(state, size):
            state += 1
            return lf.arange(size, dtype=lf.uint8) + lf.astype(state[0], lf.uint8)
        add, state = lf.compile(add), lf.zeros(1)
        add(state, 400 << 20)  # which the pool keeps
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), -1))
        add(state, 300 << 20)
        try:
            add(state, 900 << 20)
        except MemoryError:
            print(state)
    """
    assert child(source, LAZYFRAME_NUM_THREADS="1") == ["[2.]"]


def test_the_code_of_old_shapes_is_unloaded(monkeypatch):
    loaded = weakref.WeakSet()
    monkeypatch.setattr(compiling, "MOST_ENTRIES", 4)
    monkeypatch.setattr(jit, "load", lambda *x, f=jit.load: loaded.add(y := f(*x)) or y)
    fn = lf.compile(lambda x: x * 2)
    gc.disable()
    try:
        for size in range(1, 20):
            fn(np.ones(size))
        assert len(loaded) in (4, 5)  # one may be the pool's
    finally:
        gc.enable()


def test_a_graph_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(entry, "MOST_NODES", 100)
    with pytest.raises(lf.TraceError, match="fori_loop"):
        lf.compile(lambda x: functools.reduce(lambda y, _: lf.sin(y), range(200), x))(
            1.0 + lf.ones(2)
        )


def nested(depth):
    def around(inner):
        return lambda x: lf.fori_loop(0, 1, lambda _, y: lf.cond(y > 0, inner, lf.negative, y), x)

    return functools.reduce(lambda inner, _: around(inner), range(depth), lambda x: x + 1)


def test_deep_nesting_compiles_and_deeper_is_refused():
    assert float(lf.compile(nested(20))(lf.ones(()))) == 2
    with pytest.raises(RecursionError):
        lf.compile(nested(1000))(lf.ones(()))
    assert float(lf.compile(nested(1))(lf.ones(()))) == 2


def test_the_highest_rank(mode):
    fn = mode(lambda x: lf.sum(x.T * 2 + x))
    assert float(fn(lf.ones((2, *[1] * 62, 2)))) == 12
    with pytest.raises(ValueError, match="64"):
        float(fn(lf.ones((1,) * 65)))
