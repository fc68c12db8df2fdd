"""Habits from other libraries, and common slips, get a message that says what to do."""

from types import SimpleNamespace

import numpy as np
import pytest

import lazyframe as lf
import optim
from lazyframe import nn


def traced(fn):
    return lf.compile(fn)(lf.arange(3))


def gradient(model):
    return lf.grad(lambda model: lf.sum(model(lf.ones(2, lf.float32))))(model)


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda: lf.jit, AttributeError, "use compile"),
        (lambda: lf.ones(1).backward(), AttributeError, "lf.grad"),
        (lambda: setattr(lf.ones(1), "requires_grad", True), AttributeError, "lf.grad"),
        (lambda: optim.AdamW, AttributeError, "use FusedAdamW"),
        (lambda: lf.grad(lf.ones(1)), TypeError, "takes a function"),
        (lambda: nn.Sequential(nn.ReLU), TypeError, r"ReLU\(\)"),
        (lambda: nn.ReLU().load_state_dict("a.safetensors"), TypeError, "lf.load"),
        (lambda: lf.save(nn.ReLU(), "a.safetensors"), TypeError, "path first"),
        (lambda: lf.grad(lf.sum)(SimpleNamespace(w=lf.ones(1))), TypeError, "make it a dataclass"),
        (lambda: lf.vmap(lambda x: SimpleNamespace(x=x))(lf.ones(1)), TypeError, "SimpleNamespace"),
        (lambda: traced(lambda x: x[lf.where(x > 0)]), lf.TraceError, "decides a shape"),
        (lambda: traced(lf.unique), lf.TraceError, "shape of unique"),
        (lambda: traced(lf.bincount), lf.TraceError, "Give minlength"),
        (lambda: traced(lambda x: x[: x[0]]), lf.TraceError, "need a Python int"),
        (lambda: traced(lambda x: list(np.ndenumerate(x))), lf.TraceError, "test_mistakes.py"),
    ],
)
def test_an_error_gives_advice(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake()


def test_a_loss_that_ignores_the_model_it_is_given_warns(mode):
    model = nn.Linear(2, 1)
    with pytest.warns(UserWarning, match="all gradients are zero"):
        mode(lf.grad(lambda _: lf.sum(model(lf.ones(2)))))(model)


class Smoothed(nn.Module):
    def __init__(self):
        self.gain = lf.ones(())
        self.register_buffer("level", lf.zeros(()))

    def forward(self, x):
        self.level = (self.level + x) / 2
        return self.gain * x


@pytest.mark.filterwarnings("error")
def test_a_buffer_that_is_assigned_anew_is_kept_or_warns(mode):
    model = Smoothed()
    run = mode(lambda: model(4.0))
    run(), run()
    assert model.level == 3
    with pytest.warns(UserWarning, match=r"self.level\[...\] = "):
        mode(lf.grad(lambda model: model(4.0)))(model)


def test_a_column_against_a_row_of_targets_warns():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        nn.MSELoss()(lf.ones((3, 1)), lf.ones(3))


@pytest.mark.parametrize("clip", [optim.clip_grad_norm_, optim.clip_grad_value_])
def test_clipping_the_parameters_is_refused(clip, mode):
    model = nn.Linear(2, 1)
    before, _ = np.array(model.weight), optim.FusedSGD(model.parameters())
    with pytest.raises(ValueError, match="clip the gradients"):
        mode(lambda: clip(model.parameters(), 1e-3))()
    np.testing.assert_array_equal(model.weight, before)


@pytest.mark.parametrize("kind", [optim.FusedSGD, optim.FusedAdamW])
def test_an_optimizer_from_before_a_conversion_refuses_to_step(kind, mode):
    model = nn.Linear(2, 1)
    optimizer = kind(model.parameters())
    step = mode(lambda: optimizer.step(gradient(model)))
    step()
    model.cpu().float()  # which changes nothing
    step()
    model.double().float()
    with pytest.raises(ValueError, match="make the optimizer after"):
        step()
    optimizer, before = kind(model.parameters()), model.bias.item()
    step()
    assert model.bias.item() < before
