"""Jobs of several ranks on this machine."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from exported import need

ROOT = Path(__file__).parent.parent
MPIEXEC = Path(sys.executable).with_name("mpiexec")  # from the mpich wheel


def launch(ranks, *arguments, **options):
    launcher = [MPIEXEC, "-launcher", "fork", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, *arguments]
    # The limit only turns a hang into a failure.
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_the_laws_hold(ranks):
    done = launch(ranks, ROOT / "tests/on_each_rank.py")
    assert (done.returncode, done.stdout) == (0, f"{ranks} ranks passed\n"), done.stderr


def test_tensors_on_gpus_go_through_nccl():
    pytest.importorskip("gpu.double", reason="the double of a GPU needs CuPy")
    need("g++")  # for the double's kernels
    done = launch(2, ROOT / "tests/on_each_gpu.py")
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stderr


def test_ranks_train_to_the_weights_of_one_process(tmp_path):
    weights = []
    for ranks in (1, 2, 3):
        path = tmp_path / f"{ranks}.safetensors"
        done = launch(ranks, ROOT / "examples/train_on_many_ranks.py", "--save", path)
        assert done.returncode == 0, done.stderr
        assert float(re.search(r"images: (\S+)%", done.stdout)[1]) >= 94
        weights.append(safetensors.numpy.load_file(path))
    assert len(weights[0]) == 4
    for name, alone in weights[0].items():
        for together in weights[1:]:
            np.testing.assert_allclose(together[name], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("raise KeyError('lost')", "KeyError: 'lost'"),
        ("lf.compile(lambda i: all_reduce(lf.ones(2)[i]))(lf.asarray(5))", "IndexError"),
        ("sys.exit(0)", "rank 1 is at the end of its program"),
        ("sys.exit(3)", "rank 1 is at the end of its program"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("all_reduce(lf.ones(5))", "float64[5]"),
    ],
)
def test_a_rank_that_stops_ends_the_job_with_a_message(ending, message):
    script = (
        "import os, sys, lazyframe as lf\n"
        "from lazyframe.distributed import all_reduce, rank\n"
        f"if rank() == 1: {ending}\n"
        "lf.compile(all_reduce)(lf.ones(2))\n"
        "print('went on')"
    )
    done = launch(2, "-c", script)
    assert done.returncode != 0
    assert message in done.stdout + done.stderr
    assert "went on" not in done.stdout


def test_a_rank_that_raises_before_it_has_met_the_others_ends_the_job():
    script = "import os, lazyframe as lf; 1 / int(os.environ['PMI_RANK']); lf.distributed.rank()"
    done = launch(2, "-c", script)
    assert done.returncode != 0
    assert "ZeroDivisionError" in done.stderr


def test_ranks_share_the_cores():
    environment = {k: v for k, v in os.environ.items() if k != "LAZYFRAME_NUM_THREADS"}
    script = "from lazyframe import config; print(config.num_threads(), end=' ', flush=True)"
    cores = int(launch(1, "-c", script, env=environment).stdout)
    shares = launch(2, "-c", script, env=environment).stdout.split()
    assert shares == [str(max(1, cores // 2))] * 2


def test_only_several_ranks_need_mpi4py():
    script = (
        "import sys; sys.modules['mpi4py'] = None\n"
        "import lazyframe as lf; print(lf.distributed.all_gather(lf.distributed.size()).tolist())"
    )
    assert launch(1, "-c", script).stdout == "[1]\n"
    assert "several ranks need mpi4py" in launch(2, "-c", script).stderr
