"""Everyday array code from machine learning and science, which the compiler is tuned on."""

import numpy as np
from workload import workload


def relu(xp, x):
    return xp.where(x > 0, x, 0.0)


def standardized(xp, x):
    deviation = x - xp.mean(x, axis=-1, keepdims=True)
    return deviation / xp.sqrt(xp.mean(deviation * deviation, axis=-1, keepdims=True) + 1e-5)


@workload(lambda d: (d.single(2, 3), d.single(3, 4), d.single(2, 4)))
def tiny_dense(xp, x, weight, bias):
    return relu(xp, x @ weight + bias)


@workload(
    lambda d: ([d.single(4, 8), d.single(8), d.single(8, 1)], d.single(8, 4), d.single(8, 1)),
    "training",
)
def tiny_training(xp, weights, x, target):
    return xp.mean((tiny_dense(xp, x, *weights[:2]) @ weights[2] - target) ** 2)


@workload(lambda d: [d.single(1024, 3072)], by_hand=lambda f, x: f.gelu(x, approximate="tanh"))
def gelu(xp, x):
    inner = (2 / 3.141592653589793) ** 0.5 * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + xp.tanh(inner))


@workload(lambda d: d.between(-1.2, 1.2, 4, 10**6))
def haversine(xp, north, east, other_north, other_east):
    across = xp.cos(north) * xp.cos(other_north) * xp.sin((other_east - east) / 2) ** 2
    return 2 * 6371.0 * xp.asin(xp.sqrt(xp.sin((other_north - north) / 2) ** 2 + across))


@workload(lambda d: [d.single(4096, 1000)], by_hand=lambda f, x: f.softmax(x, -1))
def softmax(xp, x):
    weights = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True)


@workload(
    lambda d: ([d.single(2048, 768), d.single(768), d.single(768) + 3], d.single(2048, 768) + 1),
    "gradient",
    by_hand=lambda f, inputs, probe: (f.layer_norm(inputs[0], (768,), *inputs[1:]) * probe).sum(),
)
def layer_norm_grad(xp, inputs, probe):
    x, gain, shift = inputs
    return xp.sum((standardized(xp, x) * gain + shift) * probe)


@workload(lambda d: [d.double(400_000, 13)])
def standardize_columns(xp, table):
    return (table - xp.mean(table, axis=0)) / xp.std(table, axis=0)


@workload(lambda d: (d.single(20_000, 16), d.single(32, 16)))
def nearest_centre(xp, points, centres):
    squared = xp.sum((points[:, None, :] - centres) ** 2, axis=2)
    return xp.argmin(squared, axis=1)


@workload(lambda d: (d.single(1500, 3), d.between(0, 1, 1500, dtype=np.float32)))
def n_body(xp, places, masses):
    towards = places - places[:, None, :]
    squared = 0.01 + xp.sum(towards * towards, axis=2)
    pull = masses / (squared * xp.sqrt(squared))
    return xp.sum(towards * pull[..., None], axis=1)


@workload(lambda d: [d.double(1024, 1024)])
def heat_stencil(xp, plate):
    for _ in range(8):
        north, south, west, east = (
            plate[:-2, 1:-1],
            plate[2:, 1:-1],
            plate[1:-1, :-2],
            plate[1:-1, 2:],
        )
        plate = 0.6 * plate[1:-1, 1:-1] + 0.1 * (north + south + west + east)
    return plate


@workload(lambda d: d.single(2, 1024, 1024))
def matmul(xp, a, b):
    return a @ b


@workload(
    lambda d: (d.double(64, scale=0.1), d.double(100_000, 64), np.sign(d.double(100_000))),
    "gradient",
)
def logistic_grad(xp, weights, features, signs):
    margins = signs * (features @ weights)
    return xp.mean(xp.log1p(xp.exp(-margins)))


def mlp_inputs(d):
    layers = [(784, 256), (256, 128), (128, 10)]
    weights = [d.single(*shape, scale=0.05) for layer in layers for shape in (layer, layer[1:])]
    return weights, d.single(64, 784), np.float32(d.integers(10, 64, 1) == np.arange(10))


@workload(mlp_inputs, "training")
def mlp_training(xp, weights, x, one_hot):
    for layer in (0, 2):
        x = xp.tanh(x @ weights[layer] + weights[layer + 1])
    scores = x @ weights[4] + weights[5]
    scores = scores - xp.max(scores, axis=1, keepdims=True)
    log_chances = scores - xp.log(xp.sum(xp.exp(scores), axis=1, keepdims=True))
    return -xp.mean(xp.sum(one_hot * log_chances, axis=1))


@workload(
    lambda d: d.single(3, 2, 8, 512, 64),
    by_hand=lambda f, *inputs: f.scaled_dot_product_attention(*inputs),
)
def attention(xp, queries, keys, values):
    return softmax(xp, queries @ keys.mT / queries.shape[-1] ** 0.5) @ values


def transformer_inputs(d):
    shapes = [*[(128, 128)] * 4, (128, 512), (512, 128)]
    return [d.single(*shape, scale=0.05) for shape in shapes], *d.single(2, 8, 128, 128)


@workload(transformer_inputs, "training")
def transformer_training(xp, weights, x, target):
    *projections, merge, widen, narrow = weights
    normal, swap = standardized(xp, x), (0, 2, 1, 3)
    heads = (xp.permute_dims(xp.reshape(normal @ w, (8, 128, 4, 32)), swap) for w in projections)
    x = x + xp.reshape(xp.permute_dims(attention(xp, *heads), swap), x.shape) @ merge
    x = x + gelu(xp, standardized(xp, x) @ widen) @ narrow
    return xp.mean((x - target) ** 2)


@workload(
    lambda d: ([d.single(32, 64, scale=0.1), d.single(64, 64, scale=0.1)], d.single(32, 16, 32)),
    "gradient",
)
def recurrent_grad(xp, weights, sequence):
    inward, recurrent = weights
    state = xp.tanh(sequence[0] @ inward)
    for time in range(1, sequence.shape[0]):
        state = xp.tanh(sequence[time] @ inward + state @ recurrent)
    return xp.sum(state * state)


@workload(
    lambda d: (d.single(20_000, 64, scale=0.1), *d.integers(20_000, 2, 2**15), d.single(2**15)),
    "gradient",
)
def embedding_grad(xp, table, users, items, ratings):
    return xp.mean((xp.sum(table[users] * table[items], axis=1) - ratings) ** 2)


@workload(lambda d: [d.double(10_000, 252)])
def drawdown(xp, shocks):
    prices = xp.exp(xp.cumulative_sum(0.01 * shocks + 0.0002, axis=1))
    return xp.min(prices, axis=1) / prices[:, -1]
