"""Rare arguments give what they give in NumPy, SciPy and PyTorch."""

import numpy as np
import pytest
import scipy.special
import torch
from numpy.testing import assert_allclose

import lazyframe as lf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def written(function, target, *args):
    function(target, *args)
    return target


CALLS = {
    "a wider out widens a sum": lambda xp: xp.sum(xp.array([2**24, 1, 1], "f4"), out=xp.zeros(())),
    "and a running sum": lambda xp: xp.cumsum(xp.array([2**24, 1], "f4"), out=xp.zeros(2)),
    "and a mean": lambda xp: xp.mean(xp.array([2**24, 1, 1], "f4"), out=xp.zeros(())),
    "and a range": lambda xp: xp.ptp(xp.array([90, -90], "i1"), out=xp.zeros(())),
    "and a difference": lambda xp: xp.subtract.reduce(xp.array([0, 1], "u8"), out=xp.zeros(())),
    "and a start": lambda xp: xp.min(xp.array([3]), initial=2.5, out=xp.zeros(())),
    "a sum into integers": lambda xp: xp.sum(xp.array([0.75, 0.75]), out=xp.zeros((), int)),
    "one element and an identity": lambda xp: xp.hypot.reduce(xp.array([-2.0])),
    "a negative base": lambda xp: xp.power.accumulate(xp.array([-3, 2])),
    "a clip to bytes": lambda xp: xp.clip([-1.5, 9.5], 0, 5, xp.ones(2, "u1"), casting="unsafe"),
    "clipping some": lambda xp: xp.clip([-1, 9], 0, 5, xp.ones(2), where=[True, False]),
    "clipping as floats": lambda xp: xp.clip([-1, 9], 0, 5, dtype="f4"),
    "a first out alone": lambda xp: written(lambda out: xp.modf([1.5, 2.25], out), xp.ones(2)),
    "some of a pair": lambda xp: xp.stack(
        xp.divmod([7, 8], 3, out=(xp.ones(2), xp.ones(2)), where=[True, False])
    ),
    "a vector needs no axis": lambda xp: xp.add.accumulate(xp.arange(3), None),
    "one axis in a tuple": lambda xp: xp.cumulative_sum(xp.ones((2, 2)), axis=(0,)),
    "a power of bools": lambda xp: xp.power(xp.array([True]), xp.array([True])),
    "a bool exponent": lambda xp: xp.ldexp(xp.array([3.0]), xp.array([True])),
    "NumPy's integer as decimals": lambda xp: xp.round(xp.array([1.26], "f4"), np.int64(1)),
    "and as a count": lambda xp: xp.linspace(xp.float32(0), xp.float32(1), np.int64(3)),
    "a progression through the plane": lambda xp: xp.geomspace(-1, 1, 3, dtype=complex),
    "no values for a diagonal": lambda xp: written(xp.fill_diagonal, xp.ones((2, 2)), []),
    "none for a mask": lambda xp: written(xp.putmask, xp.ones(2), [True, False], []),
    "none for no places": lambda xp: written(xp.place, xp.ones(2), [False, False], []),
    "the mean of bools": lambda xp: xp.pad(xp.array([False, False, True]), 1, "mean"),
    "integers without freedom": lambda xp: xp.nanvar(xp.array([1, 2]), ddof=2),
    "keys of one element": lambda xp: xp.lexsort(xp.array([3, 1])),
    "squeezing no axes": lambda xp: xp.squeeze(xp.array(2.0), 0),
    "compressing no axes": lambda xp: xp.compress([True], xp.array(2.0), 0),
    "no differences of no axes": lambda xp: xp.diff(xp.array(2.0), 0),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_numpys_result(name, mode):
    got = mode(lambda: CALLS[name](lf))()
    assert_allclose(np.asarray(got), CALLS[name](np), rtol=1e-12, atol=1e-15, strict=True)


def test_values_must_be_there_to_be_placed():
    with pytest.raises(ValueError, match="no values"):
        lf.place(lf.ones(2), [True, False], [])


def test_a_special_function_takes_a_negative_number_beside_unsigned_ones():
    counts = np.array([3], np.uint64)
    assert_allclose(lf.special.xlogy(-2, counts), scipy.special.xlogy(-2, counts))


ROW = np.arange(5.0).reshape(1, 1, 5) ** 2
LAYERS = {
    "a factor that keeps the size": ("interpolate", [ROW], {"scale_factor": 1.1, "mode": "linear"}),
    "a cut and a wrap": ("pad", [ROW], {"pad": (-1, 3), "mode": "circular"}),
    "no keys": ("scaled_dot_product_attention", [ROW, ROW[:, :0], ROW[:, :0]], {}),
    "no features": ("scaled_dot_product_attention", [ROW[..., :0], ROW[..., :0], ROW], {}),
}


@pytest.mark.parametrize("case", LAYERS)
def test_a_layer_gives_pytorchs_result(case, mode):
    name, arrays, options = LAYERS[case]
    got = mode(lambda *x: getattr(lf.nn.functional, name)(*x, **options))(*arrays)
    want = getattr(torch.nn.functional, name)(*map(torch.tensor, arrays), **options)
    assert_allclose(np.asarray(got), want.numpy(), strict=True)


def test_compiled_code_follows_the_settings_of_layers():
    pool, softmax = lf.nn.MaxPool1d(2), lf.nn.Softmax(-1)
    run = lf.compile(lambda x: lf.nn.functional.avg_pool1d(softmax(pool(x)), 1))
    assert run(ROW).shape == run(ROW).shape == (1, 1, 2) and run.cache_info().misses == 1
    pool.stride, softmax.dim = 1, 0
    assert run(ROW).tolist() == [[[1, 1, 1, 1]]]


def test_instance_norm_may_learn_a_scale_alone():
    assert list(lf.nn.InstanceNorm1d(3, affine=True, bias=False).state_dict()) == ["weight"]
