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


SUBCLASSES = {
    "masked": np.ma.masked_array(np.eye(2), np.eye(2) > 0),
    "matrix": np.eye(2).view(np.matrix),
}


def after_a_plain_array(x):
    fn = lf.compile(lambda x: x * x, backend="interpreter")
    fn(np.eye(2))
    return fn(x)


@pytest.mark.parametrize("name", SUBCLASSES)
@pytest.mark.parametrize(
    "use",
    [
        lf.sum,
        lf.mean,
        lf.exp,
        lf.transpose,
        lambda x: lf.ones((2, 2)) * x,
        lambda x: lf.stack([x, x]),
        lambda x: lf.add(lf.ones((2, 2)), 1, out=x),
        lambda x: lf.compile(lambda y: y * x)(lf.ones((2, 2))),
        lf.grad(lambda x: (x * x).sum()),
        after_a_plain_array,
    ],
)
def test_a_subclass_with_other_rules_is_refused_by_name(use, name):
    with pytest.raises(TypeError, match=name):
        use(SUBCLASSES[name])


@pytest.mark.parametrize("convert", [lf.asarray, lf.array])
def test_a_matrix_can_be_converted_but_a_mask_is_never_dropped(convert):
    assert convert(SUBCLASSES["matrix"]).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError, match="masked"):
        convert(SUBCLASSES["masked"])
