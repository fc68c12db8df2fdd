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
    assert float(nn.MSELoss()(np.array([2.0**30]), np.array([2**30 + 1]))) == 1


def test_all_that_is_wrong_with_a_state_is_named_at_once():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    state = model.state_dict() | {"0.bias": np.ones(2), "1.bias": np.ones(2), "spare": 1}
    del state["0.weight"]
    with pytest.raises(RuntimeError, match=r"missing.*0\.weight.*spare.*0\.bias.*1\.bias"):
        model.load_state_dict(state)
    left = model[1].load_state_dict({"bias": [5], "spare": 1}, strict=False)
    assert left == (["weight"], ["spare"]) and model[1].bias.tolist() == [5]


def test_a_shared_module_has_both_paths_and_a_buffer_may_stay_unsaved():
    model = nn.Sequential(*[nn.Linear(1, 1, bias=False)] * 2)
    model.register_buffer("mask", np.ones(1), persistent=False)
    assert list(model.state_dict()) == ["0.weight", "1.weight"]
    assert len(model.parameters()) == len(model.buffers()) == 1
    assert model.get_submodule("1") is model[0]


def test_frozen_parameters_are_saved_but_are_no_leaves(mode):
    model, x = Tied(), np.array([1, 2], np.float32)
    slopes = mode(lf.grad(lambda model: lf.sum(model(x))))
    keys, before = list(model.state_dict()), slopes(model)
    model.blocks[0].requires_grad_(False)  # and with it the weight that is tied to it
    assert [x for x, _ in slopes(model).named_parameters()] == ["gain", "blocks.1.again.bias"]
    assert_allclose(slopes(model).gain, before.gain)
    assert list(model.state_dict()) == keys
    model.requires_grad_(False).requires_grad_(names=["blocks.1.again.weight"])
    assert_allclose(*lf.tree.leaves(slopes(model)), before.blocks[0].weight)
    with pytest.raises(ValueError, match="calls"):
        model.requires_grad_(names=["calls"])


def test_a_new_dtype_keeps_ties_and_integers_and_reaches_compiled_code():
    model, x = Tied(), np.ones(2, np.float16)
    run = lf.compile(lambda: model(x))
    assert run().dtype == np.float32
    assert model.to("cpu").half() is model and run().dtype == np.float16
    assert (len(model.parameters()), model.order.dtype, model.calls) == (3, np.int64, 2)
    with pytest.raises(TypeError, match="floating"):
        model.to(lf.int32)


def test_containers_keep_their_order_and_pytorchs_keys():
    a, b, c = (nn.Linear(1, 1, bias=False) for _ in range(3))
    layers = nn.ModuleList([a, b]).insert(0, c)
    assert (layers.pop(1), list(layers)) == (a, [c, b])
    assert list(layers.state_dict()) == ["0.weight", "1.weight"]
    assert list(nn.Sequential(a, b)[1:].append(c)) == [b, c]
    model = nn.Sequential({"z": nn.ModuleDict({"y": a, "x": b}), "p": nn.ParameterList([c.weight])})
    model.add_module("d", nn.ParameterDict({"n": lf.ones(1), "m": nn.Parameter([2.0])}))
    assert list(model.state_dict()) == ["z.y.weight", "z.x.weight", "p.0", "d.m", "d.n"]
    visited = []
    model.z.apply(visited.append)
    assert visited == [a, b, model[0]] and "x" in model.z


def test_running_statistics_move_once_in_each_compiled_step(mode):
    norm, x = nn.BatchNorm1d(1, momentum=0.5), np.array([[2], [6]], np.float32)
    step = mode(lambda: lf.grad(lambda norm: lf.sum(norm(x)))(norm))
    step(), step(), norm.eval(), step()
    assert [x.tolist() for x in norm.buffers()] == [[3], [6.25], 2]


def test_an_activation_in_place_writes_to_its_input(mode):
    x = lf.asarray([-1.0, 2])
    mode(nn.ReLU(inplace=True))(x)
    assert x.tolist() == [0, 2]


def test_dropout_of_channels_takes_each_whole():
    lf.random.seed(0)
    for layer, shape in ((nn.Dropout1d(), (9, 5, 4)), (nn.Dropout2d(), (9, 5, 2, 2))):
        assert set(layer(lf.ones(shape)).reshape(45, 4).sum(1).tolist()) == {0, 8}


ONES = np.ones((2, 3, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.Conv1d(4, 4, 1)(ONES), ValueError, "4 channels"),
        (lambda: nn.Conv1d(3, 4, 5)(ONES), ValueError, "does not fit"),
        (lambda: nn.Conv2d(3, 4, 1, groups=2), ValueError, "groups"),
        (lambda: nn.Conv2d(3, 4, 3, 2, "same"), ValueError, "stride"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3)), ValueError, "kernel_size"),
        (
            lambda: nn.Conv1d(3, 1, 1, padding=4, padding_mode="reflect")(ONES),
            ValueError,
            "reflect",
        ),
        (lambda: nn.ConvTranspose1d(3, 1, 1, output_padding=1)(ONES), ValueError, "output_padding"),
        (lambda: nn.MaxPool1d(2, padding=2)(ONES), ValueError, "half"),
        (lambda: nn.MaxPool1d(3, padding=2, dilation=2)(ONES), ValueError, "half"),
        (lambda: nn.BatchNorm2d(3)(ONES), ValueError, "4 axes"),
        (lambda: nn.BatchNorm1d(1)(ONES), ValueError, "running"),
        (lambda: nn.BatchNorm1d(4)(ONES[0, :1]), ValueError, "more than one"),
        (lambda: nn.LayerNorm(3)(ONES), ValueError, "normalized_shape"),
        (lambda: nn.Embedding(3, 1)(np.array([-1])), IndexError, "negative"),
        (lambda: nn.Embedding(3, 1, max_norm=1.0), NotImplementedError, "max_norm"),
        (lambda: nn.LSTM(4, 2)(ONES, np.zeros((2, 1, 3, 2))), TypeError, "pair"),
        (lambda: nn.GRU(4, 2)(ONES, np.zeros((1, 1, 2))), ValueError, "state"),
        (lambda: nn.TransformerEncoderLayer(4, 2, 1)(ONES, ONES[0]), ValueError, "attn_mask"),
        (
            lambda: nn.TransformerEncoderLayer(4, 2, 1)(ONES, np.eye(2, dtype=int)),
            TypeError,
            "mask",
        ),
        (lambda: nn.BCELoss()(ONES * 2, ONES), ValueError, "0 to 1"),
        (lambda: nn.Upsample(3, mode="bicubic")(ONES), ValueError, "bicubic"),
        (lambda: nn.ModuleList([1]), TypeError, "int"),
    ],
)
def test_what_does_not_suit_a_layer_is_refused(call, error, words, mode):
    with pytest.raises(error, match=words):
        mode(call)()
