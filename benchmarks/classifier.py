"""The training step that the benchmarks of exports and of ranks time."""

import itertools

import numpy as np

import lazyframe as lf
import optim
from lazyframe import nn


def training_step(widths, rows, combine=lambda grads: grads):
    """Return a step of SGD with momentum on a perceptron, a batch for it, and the model."""
    lf.random.seed(0)
    layers = [x for pair in itertools.pairwise(widths) for x in (nn.ReLU(), nn.Linear(*pair))]
    model, criterion = nn.Sequential(*layers[1:]), nn.CrossEntropyLoss()
    sgd = optim.FusedSGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step(x, y):
        loss, grads = lf.value_and_grad(lambda model: criterion(model(x), y))(model)
        sgd.step(combine(grads))
        return loss

    rng = np.random.default_rng(0)
    batch = rng.normal(size=(rows, widths[0])).astype("f4"), rng.integers(widths[-1], size=rows)
    return step, batch, model
