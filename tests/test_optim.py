"""Fused SGD follows its formula, and a call that is refused changes nothing."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
import optim
from lazyframe import nn


def formula(p, g, v, scale, *, lr, momentum, dampening, weight_decay, **flags):
    unscaled = g = g / (scale or 1)
    g = (-g if flags["maximize"] else g) + weight_decay * p
    if momentum:
        v = g if flags["is_first_step"] else momentum * v + (1 - dampening) * g
        g = g + momentum * v if flags["nesterov"] else v
    return p - lr * g, unscaled, v


rates = st.sampled_from([0, 0.25, 0.9])
settings = st.fixed_dictionaries(
    dict.fromkeys(["lr", "momentum", "dampening", "weight_decay"], rates)
    | dict.fromkeys(["nesterov", "maximize", "is_first_step"], st.booleans())
).map(lambda s: s | {"nesterov": s["nesterov"] and s["momentum"] > 0 and not s["dampening"]})


@given(
    settings,
    st.sampled_from([None, 3.0]),
    st.sampled_from([np.float64, np.float32, np.float16, ml_dtypes.bfloat16]),
)
def test_a_step_is_the_formula_rounded_once(settings, scale, dtype):
    rng, wide = np.random.default_rng(0), np.float64 if dtype is np.float64 else np.float32
    arrays = [[rng.normal(size=s).astype(dtype) for s in [(), (0, 2), (3, 7)]] for _ in "pgv"]
    params, grads, buffers = ([lf.asarray(a) for a in each] for each in arrays)
    optim.fused_sgd(params, grads, buffers if settings["momentum"] else None, scale, **settings)
    for tensors, old in zip(zip(params, grads, buffers), zip(*arrays), strict=True):  # noqa: B905
        new = formula(*(a.astype(wide) for a in old), scale, **settings)
        for tensor, want in zip(tensors, new, strict=True):
            assert_array_equal(np.asarray(tensor), np.asarray(want).astype(dtype), strict=True)


def test_views_of_one_buffer_are_updated_in_it():
    flat = lf.zeros(7)
    optim.fused_sgd([flat[:2], flat[6:2:-2]], [lf.ones(2), lf.full(2, 2.0)], lr=1)
    assert flat.tolist() == [-1, -1, 0, 0, -2, 0, -2]


def test_empty_lists_do_nothing_but_their_settings_are_checked():
    optim.fused_sgd([], [], [], momentum=0.5)
    with pytest.raises(ValueError, match="lr"):
        optim.fused_sgd([], [], lr=-1)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda p: {"dampening": float("nan")}, ValueError, "dampening"),
        (lambda p: {"nesterov": True}, ValueError, "nesterov"),
        (lambda p: {"momentum": 0.5}, ValueError, "momentum_buffers"),
        (lambda p: {"momentum_buffers": [lf.ones(2), lf.ones(2)]}, ValueError, "momentum"),
        (lambda p: {"grads": [lf.ones(2)]}, ValueError, "2 params"),
        (lambda p: {"grads": [lf.ones(2), lf.ones(2, lf.float32)]}, ValueError, r"grads\[1\]"),
        (lambda p: {"grads": [lf.ones(2), np.ones(2)]}, TypeError, "ndarray"),
        (lambda p: {"grad_scale": 0.0}, ValueError, "zero"),
        (lambda p: {"grad_scale": lf.zeros(1)}, ValueError, "zero"),
        (lambda p: {"grad_scale": lf.ones(2)}, ValueError, "one element"),
        (lambda p: {"params": [p[0], p[0]]}, ValueError, "twice"),
    ],
)
def test_a_refused_call_changes_nothing_even_after_good_ones(change, error, words):
    def call(change):
        params, grads = [lf.ones(2), lf.ones(2)], [lf.ones(2), lf.ones(2)]
        try:
            optim.fused_sgd(
                **{"params": params, "grads": grads, "grad_scale": 2.0} | change(params)
            )
        except error:
            assert [x.tolist() for x in params + grads] == [[1, 1]] * 4
            raise

    call(lambda p: {"grad_scale": 4.0})
    call(lambda p: {})
    with pytest.raises(error, match=words):
        call(change)


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def test_a_step_that_is_refused_is_not_the_first(wrap):
    p = lf.zeros(1)
    sgd = optim.FusedSGD([p], lr=1, momentum=0.5, dampening=0.5)
    step = wrap(lambda scale: sgd.step([lf.ones(1)], scale))
    with pytest.raises(ValueError, match="zero"):
        step(lf.zeros(1))
    step(lf.ones(1))
    assert p.tolist() == [-1]


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def test_training_resumes_from_saved_state(wrap):
    x = np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2)

    def trainer(lr):
        model = nn.Linear(2, 1)
        sgd = optim.FusedSGD(model, lr, momentum=0.9, dampening=0.5)
        return model, sgd, wrap(lambda: sgd.step(lf.grad(lambda m: lf.sum(m(x) ** 2))(model)))

    (model, sgd, step), (other, other_sgd, other_step) = trainer(0.1), trainer(0.5)
    step(), step(), other_step()
    other.load_state_dict(model.state_dict())
    saved = sgd.state_dict()
    step(), step()
    other_sgd.load_state_dict(saved)
    other_step(), other_step()
    assert_allclose(other.weight, model.weight, rtol=1e-5)
