"""The fuzzer passes on a sample of seeds, and its guard pages catch a stray access."""

import signal
import subprocess
import sys
from pathlib import Path

import fuzz
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyframe as lf


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_a_sample_of_seeds(first):
    for case in map(fuzz.Case, range(first, first + 20)):
        assert case.failure() is None, str(case)


STRAY = """
import guard_pages, numpy as np, pytest, lazyframe as lf
from lazyframe.backends.cpu import native

def moved(step, *rest, linked=native.linked):
    rows = [[(slot, at + {by} * (slot == {slot})) for slot, at in x.pointers] for x in step]
    return linked([x._replace(pointers=row) for x, row in zip(step, rows)], *rest)

patch = pytest.MonkeyPatch()
guard_pages.fence_buffers(patch, {side!r})
patch.setattr(native, "linked", moved)
lf.compile(lambda x: lf.cumsum(x)[::-1] * 2)(np.ones(37))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(  # the slots are the input, the output and the temporaries
    ("slot", "side", "by"), [(0, "start", -8), (1, "end", 8), (2, "end", 8), (2, "end", 0)]
)
def test_one_element_beyond_a_buffer_ends_the_process(slot, side, by):
    source = STRAY.format(slot=slot, side=side, by=by)
    done = subprocess.run([sys.executable, "-c", source], cwd=Path(__file__).parent)
    assert done.returncode == (-signal.SIGSEGV if by else 0)


class TestFindings:
    """Each fault that the fuzzer has found, as a small program."""

    @pytest.mark.parametrize("name", ["hypot", "gcd", "lcm", "fmax", "subtract"])
    def test_a_reduction_of_one_element_starts_from_the_identity(self, name):
        x = np.array([[-3], [4]])
        assert_array_equal(getattr(lf, name).reduce(x, 1), getattr(np, name).reduce(x, 1))

    @pytest.mark.filterwarnings("ignore::RuntimeWarning")
    def test_the_spacing_of_every_float16(self, mode):
        x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
        assert_array_equal(mode(lf.spacing)(x), np.spacing(x))

    @pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
    def test_an_empty_range_stores_nothing(self):
        source = (
            "import guard_pages, pytest, lazyframe as lf\n"
            "guard_pages.fence_buffers(pytest.MonkeyPatch(), 'end')\n"
            "assert lf.compile(lambda: lf.arange(0))().shape == (0,)"
        )
        subprocess.run([sys.executable, "-c", source], cwd=Path(__file__).parent, check=True)
