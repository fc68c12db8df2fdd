"""Compiled code on half precision rounds as the interpreter does, for every bit pattern."""

import ml_dtypes
import numpy as np
import pytest

import lazyframe as lf


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_arithmetic_on_every_value(dtype):
    def function(xp, a, b):
        return (a + b) * a, a / b, xp.sqrt(a), a % b, xp.nextafter(a, b), xp.copysign(a, b)

    a = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    b = np.random.default_rng(0).permutation(a)
    got = lf.compile(lambda a, b: function(lf, a, b))(a, b)
    for ours, theirs in zip(got, function(np, a, b), strict=True):
        assert ours.dtype == dtype
        np.testing.assert_array_equal(np.asarray(ours).astype("f4"), theirs.astype("f4"))


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def test_a_wide_number_beside_a_tie_is_rounded_once(wrap):
    narrow = wrap(lambda x: x.astype(lf.bfloat16).astype(x.dtype))
    tie = 1 + 2.0**-8
    assert narrow(lf.asarray([tie - 2**-40, tie, tie + 2**-40])).tolist() == [1, 1, 1 + 2**-7]
    assert narrow(lf.asarray([2**40 + 2**32 + 1])).tolist() == [2**40 + 2**33]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [3, 67])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_products_in_each_layout(orders, rows, dtype):
    a, b = (np.random.default_rng(0).integers(-2, 3, shape) for shape in ((rows, 71), (71, 65)))
    operands = (x.astype(dtype, order=order) for x, order in zip((a, b), orders, strict=True))
    np.testing.assert_array_equal(lf.compile(lf.matmul)(*operands), (a @ b).astype(dtype))
