"""What would lose a write or a meaning in silence is an error."""

import numpy as np
import pytest

import lazyframe as lf


@pytest.mark.parametrize("flag", ["readwrite", "writeonly"])
@pytest.mark.parametrize(
    "iterate", [lf.nditer, lambda x, **options: lf.nested_iters(x, [[0], [1]], **options)]
)
def test_an_iterator_cannot_write_to_a_tensor(iterate, flag):
    with pytest.raises(ValueError, match="cannot write to a tensor"):
        iterate(lf.ones((2, 2)), op_flags=[flag])


def test_an_iterator_reads_a_tensor_and_writes_a_numpy_array():
    out = np.zeros(3)
    for x, y in lf.nditer([lf.arange(3.0), out], op_flags=[["readonly"], ["writeonly"]]):
        y[...] = 2 * x
    assert out.tolist() == [0, 2, 4]
