"""Compiled functions pickle, and are compiled again where they arrive."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import lazyframe as lf
from lazyframe import nn

X = np.arange(4, dtype=np.float32)


def plain(x, scale=2):
    return x * scale


@lf.compile
def decorated(x):
    return x + 1


class Holder:
    shift = 5

    @lf.compile
    def method(self, x):
        return x + self.shift


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_copy_does_what_the_original_does(pickler):
    model = nn.Linear(4, 2)
    for compiled in (lf.compile(plain), decorated, Holder().method, lf.compile(model)):
        want = compiled(X).tolist()
        assert pickle.loads(pickler.dumps(compiled))(X).tolist() == want
    assert pickle.loads(pickler.dumps(decorated)) is copy.deepcopy(decorated) is decorated


@pytest.mark.cpu_only
def test_a_closure_takes_its_tensors_and_its_back_end_along():
    total = lf.zeros(4)

    @lf.compile(backend="interpreter")
    def accumulate(x):
        total[...] += decorated(x)
        return total

    accumulate(X)
    other = pickle.loads(cloudpickle.dumps(accumulate))
    assert other(X).tolist() == (2 * X + 2).tolist()
    assert total.tolist() == (X + 1).tolist()
    with pytest.raises(NotImplementedError, match="interpreter"):
        other.explain(X)


SCRIPT = """
import multiprocessing, subprocess, sys
import cloudpickle, lazyframe as lf

@lf.compile
def power(x, n=3, *, base=1):
    return x * power(x, n - 1) if n else base

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*map(int, pool.map(power, [lf.asarray(2), lf.asarray(3)])), flush=True)
    stranger = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(4))"
    subprocess.run([sys.executable, "-c", stranger], input=cloudpickle.dumps(power), check=True)
"""


def test_a_function_of_the_main_script_reaches_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert output == "8 27\n64\n"


def test_dask_maps_a_compiled_function_in_processes():
    example = Path(__file__).parent.parent / "examples/map_with_dask.py"
    output = subprocess.check_output([sys.executable, example, "--rows=600000"], text=True)
    # The far Gaussian adds nothing, and the near one's entropy is known.
    expected = -4 * (1 + np.log(2 * np.pi)) - np.log(2)
    assert float(output.split()[-1]) == pytest.approx(expected, abs=0.02)
