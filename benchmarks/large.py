"""The core suite's programs at sizes that fill a GPU. `large_copy` gives the memory's bandwidth."""

from dataclasses import replace

import core
import numpy as np
from optimizers import Step
from workload import SUITES, Workload


def deep_inputs(d):
    layers = [(2048, 4096), (4096, 4096), (4096, 1000)]
    weights = [d.single(*shape, scale=0.02) for layer in layers for shape in (layer, layer[1:])]
    return weights, d.single(4096, 2048), np.float32(d.integers(1000, 4096, 1) == np.arange(1000))


INPUTS = {
    core.gelu: lambda d: [d.single(16384, 4096)],
    core.haversine: lambda d: d.between(-1.2, 1.2, 4, 2 * 10**7),
    core.softmax: lambda d: [d.single(65536, 1000)],
    core.layer_norm_grad: lambda d: (
        [d.single(65536, 768), d.single(768), d.single(768) + 3],
        d.single(65536, 768) + 1,
    ),
    core.standardize_columns: lambda d: [d.double(4_000_000, 13)],
    core.nearest_centre: lambda d: (d.single(10**6, 16), d.single(32, 16)),
    core.n_body: lambda d: (d.single(8192, 3), d.between(0, 1, 8192, dtype=np.float32)),
    core.heat_stencil: lambda d: [d.double(6000, 6000)],
    core.matmul: lambda d: d.single(2, 4096, 4096),
    core.logistic_grad: lambda d: (
        d.double(64, scale=0.1),
        d.double(10**6, 64),
        np.sign(d.double(10**6)),
    ),
    core.mlp_training: deep_inputs,
    core.attention: lambda d: d.single(3, 8, 16, 1024, 64),
    core.embedding_grad: lambda d: (
        d.single(500_000, 64, scale=0.1),
        *d.integers(500_000, 2, 2**19),
        d.single(2**19),
    ),
    core.drawdown: lambda d: [d.double(250_000, 252)],
}
MOVES = {"copy": lambda xp, x: x + 1, "transpose": lambda xp, x: xp.reshape(x.T, (-1,)) + 1}

SUITES[__name__] = {
    **{
        f"large_{name}": Workload(function, lambda d: [d.single(8192, 8192)], "value", None)
        for name, function in MOVES.items()
    },
    **{
        f"large_{function.__name__}": replace(SUITES["core"][function.__name__], inputs=inputs)
        for function, inputs in INPUTS.items()
    },
    "large_sgd": Step([shape for _ in range(24) for shape in [(2048, 2048), (2048,)]]),
}
