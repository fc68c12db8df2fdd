"""The examples run, from any folder."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_digits_are_learnt_with_one_compilation(tmp_path):
    command = [sys.executable, EXAMPLES / "train_digits.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    losses = [float(x) for x in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0] / 10
    assert float(re.search(r"images: (\S+)%", output)[1]) >= 96
    assert "compilations: 1\n" in output
