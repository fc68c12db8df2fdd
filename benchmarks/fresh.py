"""Ten programs that the compiler is not tuned on, as a check on its tuning."""

import numpy as np
from workload import workload

F32 = np.float32


@workload(
    lambda d: (d.double(131, 2), d.double(2203), d.integers(2, 2203, 131, dtype=F32)), "gradient"
)
def item_response(xp, items, abilities, answers):
    logits = items[:, 0] * (abilities[:, None] - items[:, 1])
    return xp.mean(xp.log1p(xp.exp(logits)) - answers * logits)


@workload(lambda d: (d.between(0.5, 1.5, 400_009), d.double(400_009, scale=0.1)))
def shock_tube_fluxes(xp, density, speed):
    state = xp.stack([density, density * speed])
    flux = xp.stack([state[1], state[1] * speed + density**1.4])
    fastest = xp.abs(speed) + xp.sqrt(1.4 * density**0.4)
    jump = xp.maximum(fastest[1:], fastest[:-1]) * (state[:, 1:] - state[:, :-1])
    across = (flux[:, 1:] + flux[:, :-1] - jump) / 2
    return state[:, 1:-1] - 0.1 * (across[:, 1:] - across[:, :-1])


@workload(lambda d: (d.between(0, 1, 301, 403, dtype=F32), d.between(0, 1, 301, 403, dtype=F32)))
def stereo_matching(xp, left, right):
    costs = xp.stack([xp.abs(left[:, 15:] - right[:, 15 - k : 403 - k]) for k in range(16)])
    rows = costs[:, :-2] + costs[:, 1:-1] + costs[:, 2:]
    return xp.min(rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:], axis=0)


@workload(lambda d: (d.between(0, 1, 7, 907, 1103, dtype=F32), d.single(5, 7)))
def land_cover(xp, bands, weights):
    greenness = (bands[4] - bands[3]) / (bands[4] + bands[3] + 0.01)
    scores = xp.tensordot(weights, bands, axes=1)
    return xp.where(greenness > 0.3, xp.max(scores, axis=0), 0.0), xp.mean(scores, axis=(1, 2))


@workload(lambda d: (d.between(0.1, 1, 61, 61), d.between(0.1, 1, 211, 53, 61)))
def hidden_state_filter(xp, moves, evidence):
    belief, total = evidence[:, 0], 0
    for step in range(1, 25):
        belief = (belief @ moves) * evidence[:, step]
        scale = xp.sum(belief, axis=1, keepdims=True)
        belief, total = belief / scale, total + xp.log(scale)
    return belief, total


@workload(lambda d: (d.double(1709, 3), d.double(1511, 3), d.between(1, 8, 1709)))
def scattering_intensity(xp, atoms, directions, weights):
    phases = directions @ atoms.mT
    return xp.sum(weights * xp.cos(phases), axis=1) ** 2 + (xp.sin(phases) @ weights) ** 2


@workload(
    lambda d: (d.single(1901, 23, scale=0.3), d.between(0, 0.01, 1901, 1901, dtype=F32)), "gradient"
)
def graph_smoothness(xp, features, links):
    degrees = xp.sum(links, axis=1, keepdims=True)
    mixed = xp.tanh(links @ (features / degrees))
    return xp.sum((mixed - features) ** 2)


@workload(lambda d: (d.integers(4000, 97, 20_011, dtype=np.int16),))
def spike_detection(xp, samples):
    centred = xp.astype(samples, xp.float32)
    centred = centred - xp.mean(centred, axis=0)
    energy = centred[:, 1:-1] ** 2 - centred[:, :-2] * centred[:, 2:]
    is_spike = energy > 2 * xp.std(energy, axis=1, keepdims=True)
    return xp.mean(xp.astype(is_spike, xp.float32), axis=1)


@workload(lambda d: (d.between(0.1, 9, 503), d.between(0, 1, 503), d.between(0, 1, 7, 7)))
def savings_policy(xp, wealth, value, chances):
    spent = wealth[:, None, None] * 1.03 + xp.sum(chances, axis=1)[:, None] - wealth
    utility = xp.where(spent > 0, xp.log(xp.abs(spent) + 0.01), -1e9)
    return xp.max(utility + 0.96 * value, axis=-1) @ chances.mT


@workload(
    lambda d: (
        [d.single(m, n, scale=0.1) for m, n in ((49, 90), (90, 49), (67, 130), (130, 67))],
        d.single(19, 49, 67),
    ),
    "training",
)
def token_mixing_training(xp, weights, x):
    y = x + (xp.tanh(x.mT @ weights[0]) @ weights[1]).mT
    y = y + xp.tanh(y @ weights[2]) @ weights[3]
    return xp.mean((y - xp.flip(x, axis=1)) ** 2)
