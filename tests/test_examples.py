"""The examples run, from any folder."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_digits_are_learnt_with_one_compilation(tmp_path):
    command = [sys.executable, EXAMPLES / "train_digits.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    losses = [float(x) for x in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0] / 10
    assert float(re.search(r"images: (\S+)%", output)[1]) >= 96
    assert "compilations: 1\n" in output


def test_hamiltonian_monte_carlo_finds_the_moments(tmp_path):
    can_plot = importlib.util.find_spec("matplotlib") is not None
    command = [sys.executable, EXAMPLES / "hamiltonian_monte_carlo.py"]
    output = subprocess.check_output(command + ["--plot=x.png"] * can_plot, cwd=tmp_path, text=True)
    moments = [float(x) for x in re.findall(r"(?:mean|deviation) ([-.\d]+)", output)]
    assert moments == pytest.approx([0, 1, 1, 1.5], abs=0.06)
    assert (tmp_path / "x.png").exists() == can_plot


def test_the_custom_op_gives_one_answer_from_its_body_and_its_kernel(tmp_path):
    command = [sys.executable, EXAMPLES / "custom_op.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    has_kernel = shutil.which("cc") is not None
    assert output.count(": 40.0 [ 0.  8. 24.]") == 1 + has_kernel
    assert ("host step 1:" in output) == has_kernel


def test_the_rates_of_the_differential_equation_are_recovered(tmp_path):
    command = [sys.executable, EXAMPLES / "fit_ode.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    rates = [float(x) for x in re.findall(r"fitted ([.\d]+)", output)]
    assert rates == pytest.approx([0.42, 0.11], rel=0.02)


def test_scipy_hangs_the_chain_as_a_catenary(tmp_path):
    command = [sys.executable, EXAMPLES / "minimize_with_scipy.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    # A rigid chain of this length and span sags by 0.503, and this one stretches a little.
    sags = [float(x) for x in re.findall(r"sag ([.\d]+)", output)]
    assert sags == pytest.approx([0.503, 0.503], abs=0.01)
    assert "compilations: 1\n" in output
