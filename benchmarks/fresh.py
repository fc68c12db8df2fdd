"""Ten programs that the compiler is not tuned on, as a check on its tuning."""

import numpy as np
from workload import workload

F32 = np.float32


@workload(lambda d: (d.between(1, 2, 411, 613), *d.double(2, 411, 613, scale=0.1)))
def shallow_water(xp, depth, east, north):
    def slope(field, axis):
        return (xp.roll(field, -1, axis=axis) - xp.roll(field, 1, axis=axis)) / 2

    change = slope(depth * east, 1) + slope(depth * north, 0)
    return depth - 0.01 * change, east - 0.098 * slope(depth, 1), north - 0.098 * slope(depth, 0)


@workload(lambda d: (d.double(30_011, 23, scale=0.01), d.between(0, 1, 23, 37)))
def portfolio_ratios(xp, returns, weights):
    daily = returns @ weights
    downside = xp.sqrt(xp.mean(xp.where(daily < 0, daily, 0.0) ** 2, axis=0))
    return xp.mean(daily, axis=0) / downside, xp.min(daily, axis=0)


@workload(lambda d: (d.single(9, 301, 97), d.single(97)), "gradient")
def gated_rms_norm_grad(xp, x, gain):
    normal = x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gain
    return xp.sum(normal / (1 + xp.exp(-x)))


@workload(
    lambda d: (d.single(9001, 3), d.integers(9001, 70_001, 2), d.between(1, 2, 70_001, dtype=F32)),
    "gradient",
)
def spring_mesh_forces(xp, points, edges, rest):
    spans = points[edges[:, 0]] - points[edges[:, 1]]
    return xp.sum((xp.sqrt(xp.sum(spans**2, axis=1) + 1e-3) - rest) ** 2)


@workload(lambda d: [d.between(0, 1, 3, 719, 1283, dtype=F32)])
def tone_mapping(xp, image):
    light = 0.2126 * image[0] + 0.7152 * image[1] + 0.0722 * image[2]
    key = xp.exp(xp.mean(xp.log(light + 1e-4)))
    return (image / (key + light)) ** (1 / 2.2)


@workload(lambda d: (d.between(0, 6.28, 250_007), d.between(0, 0.8, 250_007)))
def kepler_orbits(xp, mean_anomaly, eccentricity):
    angle = mean_anomaly
    for _ in range(4):
        miss = angle - eccentricity * xp.sin(angle) - mean_anomaly
        angle = angle - miss / (1 - eccentricity * xp.cos(angle))
    return xp.atan2(xp.sqrt(1 - eccentricity**2) * xp.sin(angle), xp.cos(angle) - eccentricity)


@workload(lambda d: d.single(2, 383, 101), "gradient")
def contrastive_grad(xp, a, b):
    a, b = (x / xp.sqrt(xp.sum(x * x, axis=1, keepdims=True)) for x in (a, b))
    scores = xp.exp(10 * a @ b.mT)
    spread = xp.log(xp.sum(scores, axis=0)) + xp.log(xp.sum(scores, axis=1))
    return xp.mean(spread - 20 * xp.sum(a * b, axis=1))


@workload(lambda d: [d.integers(3, 1999, 2503, dtype=np.int8)])
def allele_statistics(xp, genotypes):
    frequency = xp.mean(xp.astype(genotypes, xp.float64), axis=0) / 2
    mixed = xp.mean(xp.astype(genotypes == 1, xp.float64), axis=0)
    return 1 - mixed / (2 * frequency * (1 - frequency))


@workload(lambda d: [d.between(0, 0.02, 6007, 121)])
def life_annuities(xp, mortality):
    alive = xp.cumulative_prod(1 - mortality, axis=1)
    return xp.sum(alive * 0.97 ** xp.arange(121, dtype=xp.float64), axis=1)


@workload(
    lambda d: (
        d.single(7, 61, 83),
        d.single(83, 332, scale=0.1),
        d.single(83, 332, scale=0.1),
        d.single(332),
    )
)
def lstm_steps(xp, sequence, inward, recurrent, bias):
    state = cell = sequence[0] * 0
    for time in range(7):
        gates = sequence[time] @ inward + state @ recurrent + bias
        keep, take, show = (1 / (1 + xp.exp(-gates[:, i * 83 : i * 83 + 83])) for i in range(3))
        cell = keep * cell + take * xp.tanh(gates[:, 249:])
        state = show * xp.tanh(cell)
    return state
