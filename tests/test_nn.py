"""Modules are trees of their parameters, and the losses follow their formulas."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import lazyframe as lf
from lazyframe import nn


class Tied(nn.Module):
    def __init__(self):
        self.blocks = [nn.Linear(2, 2, bias=False), {"again": nn.Linear(2, 2)}]
        self.blocks[1]["again"].weight = self.blocks[0].weight
        self.gain = lf.ones(1, lf.float32)
        self.order = lf.arange(2)
        self.register_buffer("calls", lf.zeros(()))

    def forward(self, x):
        self.calls += 1
        return self.gain * self.blocks[1]["again"](self.blocks[0](x))[self.order]


def test_parameters_are_the_leaves_and_count_once():
    model = Tied()
    names = [name for name, _ in model.named_parameters()]
    assert names == ["gain", "blocks.0.weight", "blocks.1.again.bias"]
    assert list(map(id, lf.tree.leaves(model))) == list(map(id, model.parameters()))
    assert lf.tree.leaves(lf.tree.map(lambda p: p.shape, model)) == [1, 2, 2, 2]
    assert set(model.state_dict()) == {*names, "order", "calls", "blocks.1.again.weight"}


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def test_tied_weights_sum_their_gradients_and_buffers_are_shared(wrap):
    model, x = Tied(), np.array([1, 2], np.float32)
    slope = wrap(lf.grad(lambda model: lf.sum(model(x))))
    slope(model)
    grads, w = slope(model), np.asarray(model.blocks[0].weight)
    want = np.outer(np.ones(2), w @ x) + np.outer(w.sum(0), x)
    assert_allclose(grads.blocks[0].weight, want, rtol=1e-5, atol=1e-6)
    assert float(model.calls) == 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_independent_and_stays_tied(duplicate):
    model = Tied()
    other = duplicate(model)
    other.gain += 1
    assert model.gain.tolist() == [1] and len(other.parameters()) == 3


def test_a_state_dict_loads_in_place_or_not_at_all():
    source, target = (nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)) for _ in "ab")
    run, x = lf.compile(target), np.ones((1, 2), np.float32)
    before = np.asarray(run(x))
    with pytest.raises(ValueError, match=r"2\.bias"):
        target.load_state_dict(source.state_dict() | {"2.bias": np.ones(2)})
    with pytest.raises(ValueError, match=r"missing.*0\.bias"):
        target.load_state_dict({"0.weight": source[0].weight})
    assert_array_equal(run(x), before)
    target.load_state_dict(source.state_dict())
    assert_allclose(run(x), source(x), rtol=1e-5)


def test_linear_starts_uniform_in_float32_from_the_seed():
    def weight():
        lf.random.seed(3)
        return np.asarray(nn.Linear(100, 50).weight)

    assert_array_equal(weight(), weight())
    assert (weight().shape, weight().dtype) == ((50, 100), np.float32)
    assert 0.099 < np.abs(weight()).max() <= 0.1 and abs(weight().mean()) < 0.003


def test_relu_passes_nan_and_is_flat_at_zero():
    x = np.array([np.nan, -1, 0, 2])
    assert_array_equal(nn.ReLU()(x), [np.nan, 0, 0, 2])
    assert lf.grad(lambda x: lf.sum(nn.ReLU()(x)))(x[1:]).tolist() == [0, 0, 1]


def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask():
    lf.random.seed(0)
    layer = nn.Dropout(0.75)
    slopes, y = lf.grad(lambda x: (lf.sum(y := layer(x)), y), has_aux=True)(lf.ones(10_000))
    assert_array_equal(slopes, y)
    assert set(y.tolist()) == {0, 4} and abs(float(y.mean()) - 1) < 0.06
    assert nn.Dropout(1)(lf.ones(2)).tolist() == [0, 0]
    assert layer.eval()(lf.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("weight", [None, np.array([1.0, 2, 5])])
def test_cross_entropy_of_labels_and_of_probabilities(reduction, smoothing, weight):
    logits = 300 * np.random.default_rng(0).standard_normal((2, 3, 2))
    labels = np.array([[0, 2], [-100, 1]])
    w = (np.ones(3) if weight is None else weight)[:, None]
    onehot = 1.0 * (labels[:, None] == np.arange(3)[:, None])
    each = -((onehot * (1 - smoothing) + smoothing / 3) * w * log_softmax(logits, 1)).sum(1)
    loss = nn.CrossEntropyLoss(weight, reduction=reduction, label_smoothing=smoothing)
    for target, kept, count in (
        (onehot, each, 4),
        (labels, each * (labels >= 0), np.sum(onehot * w)),
    ):
        want = {"mean": kept.sum() / count, "sum": kept.sum(), "none": kept}[reduction]
        assert_allclose(loss(logits, target), want, rtol=1e-12)


def test_cross_entropy_allows_impossible_classes_and_refuses_bad_labels():
    loss, logits = lf.compile(nn.CrossEntropyLoss()), np.array([[0, -np.inf, 0]])
    assert_allclose(loss(logits, np.array([0])), np.log(2))
    with pytest.raises(IndexError, match="label"):
        loss(logits, np.array([3]))
    with pytest.raises(ValueError, match="shape"):
        loss(logits, np.array([[0]]))


def test_mean_squared_error():
    assert float(nn.MSELoss()(np.array([1.0, 3]), np.zeros(2))) == 5
    assert float(nn.MSELoss("sum")(np.array([1.0, 3]), np.zeros(2))) == 10
