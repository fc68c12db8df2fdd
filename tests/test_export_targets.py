"""Exports for other processors, run under qemu and valgrind."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import programs
import pytest
from accuracy import ulps, whole_range
from exported import FOREIGN, IS_X86, emulated, native_only, need, on_the_emulator
from hypothesis import given, settings
from hypothesis import strategies as st
from test_export import training

import lazyframe as lf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    ("target", "cpu"), [("aarch64", "cortex-a53"), ("avx2", "Haswell"), ("sse2", "qemu64")]
)
def test_training_gives_the_same_losses(target, cpu):
    step, x, y = training(130)
    losses = [arrays[-1] for arrays in emulated(step, x, y, target=target, cpu=cpu, calls=10)]
    compiled = lf.compile(step)
    np.testing.assert_allclose(losses, [float(compiled(x, y)) for _ in range(10)], rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "cpu"),
    [("avx2", "qemu64"), ("avx2", "IvyBridge"), ("avx2", "Haswell,-fma"), ("avx512", "Haswell")],
)
def test_creation_fails_on_a_processor_without_the_features(target, cpu):
    assert emulated(lf.exp, np.ones(99), target=target, cpu=cpu) is None


@settings(max_examples=settings().max_examples // 4)
@given(st.randoms(use_true_random=True), st.sampled_from([programs.SMALL, programs.LARGE]))
def test_random_programs_on_the_other_architecture(random, sizes):
    with native_only():
        programs.check(programs.Program(random, sizes, 10), lf, on_the_emulator)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math_on_the_other_architecture(dtype):
    names = "sqrt exp expm1 exp2 log log1p log2 sin cos tan tanh sinh asin atan asinh floor rint"
    functions = [getattr(np, name) for name in names.split()]
    x = whole_range(np.dtype(dtype), 1000)
    (found,) = emulated(lambda x: [f(x) for f in functions], x, target=FOREIGN)
    for f, got in zip(functions, found[1:], strict=True):
        assert ulps(got, f(x.astype(np.longdouble))).max() <= 3, f


def test_the_cpp_example_trains_wherever_it_is_and_is_clean_under_valgrind(tmp_path):
    need("cmake", "c++", "valgrind")
    example = Path(__file__).parent.parent / "examples/train_from_cpp"
    made = shutil.ignore_patterns("build", "exported")
    folder = shutil.copytree(example, tmp_path / "a copy", ignore=made)

    def run(*command):
        environment = os.environ | {"LAZYFRAME_NUM_THREADS": "2"}
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    run(sys.executable, "export.py", *["--target=avx2"] * IS_X86)  # valgrind lacks AVX-512
    run("cmake", "-B", "build", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    run("cmake", "--build", "build")
    losses = [float(x) for x in re.findall(r"loss (\S+)", run("build/train"))]
    assert losses[-1] < losses[0] / 10
    assert float(re.search(r"images: (\S+)%", run(sys.executable, "evaluate.py"))[1]) >= 96
    strictly = "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"
    run("valgrind", *strictly, "build/train", "1")
