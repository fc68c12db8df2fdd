"""Long chains of small steps, and their gradients: simulation, filtering and recurrent networks."""

import functools
from dataclasses import replace

import numpy as np
from workload import SUITES, Workload


class Looping(Workload):
    """A workload whose function is also given the library's `scan`."""

    def prepare(self, name, library):
        bound = replace(self, function=functools.partial(self.function, scan=library.scan))
        return library.scan and Workload.prepare(bound, name, library)


def looping(inputs, mode="value"):
    def add(function):
        SUITES.setdefault(__name__, {})[function.__name__] = Looping(function, inputs, mode, None)

    return add


@looping(lambda d: (np.array([1.1, 0.4, 0.1, 0.4]), d.between(1, 9, 3000, 2)), "gradient")
def predator_prey_fit(xp, rates, counts, scan):
    def growth(state):
        prey, hunters = state[0], state[1]
        changes = rates[0] - rates[1] * hunters, rates[2] * prey - rates[3]
        return state * xp.stack(changes)

    def midpoint(state, counted):
        state = state + 0.01 * growth(state + 0.005 * growth(state))
        return state, xp.sum(xp.log(state / counted) ** 2)

    return xp.mean(scan(midpoint, counts[0], counts)[1])


@looping(lambda d: (np.array([0.05, 0.1, 0.85]), d.double(20_000)), "gradient")
def volatility_likelihood(xp, weights, returns, scan):
    def day(variance, change):
        surprise = xp.log(variance) + change * change / variance
        return weights[0] + weights[1] * change * change + weights[2] * variance, surprise

    return xp.sum(scan(day, xp.var(returns), returns)[1])


@looping(lambda d: (d.double(16, 16), d.double(2000, 16)))
def best_path_scores(xp, moves, evidence, scan):
    def step(scores, seen):
        options = scores[:, None] + moves
        return xp.max(options, axis=0) + seen, xp.argmax(options, axis=0)

    return scan(step, evidence[0], evidence)


@looping(lambda d: (np.eye(4) + d.double(4, 4, scale=0.02), d.double(1000, 2)), "gradient")
def kalman_likelihood(xp, motion, readings, scan):
    def step(belief, reading):
        mean, spread = motion @ belief[0], motion @ belief[1] @ motion.T + 0.1 * xp.eye(4)
        error, doubt = reading - mean[:2], spread[:2, :2] + xp.eye(2)
        gain = xp.linalg.solve(doubt, spread[:2]).T
        surprise = error @ xp.linalg.solve(doubt, error) + xp.linalg.slogdet(doubt)[1]
        return (mean + gain @ error, spread - gain @ spread[:2]), surprise

    return xp.sum(scan(step, (xp.zeros(4), xp.eye(4)), readings)[1])


@looping(
    lambda d: (
        [d.single(32, 384, scale=0.1), d.single(128, 384, scale=0.1), d.single(128, 32, scale=0.1)],
        d.single(100, 16, 32),
    ),
    "training",
)
def gated_recurrent_training(xp, weights, frames, scan):
    def step(state, frame):
        outer, inner = frame @ weights[0], state @ weights[1]
        gates = 1 / (1 + xp.exp(-(outer[:, :256] + inner[:, :256])))
        proposal = xp.tanh(outer[:, 256:] + gates[:, :128] * inner[:, 256:])
        state = state + gates[:, 128:] * (proposal - state)
        return state, state @ weights[2]

    guesses = scan(step, xp.zeros((16, 128), dtype=xp.float32), frames[:-1])[1]
    return xp.mean((guesses - frames[1:]) ** 2)


@looping(lambda d: (d.between(0, 1, 1000), d.double(500, 1000)))
def smoothing_many_series(xp, memory, samples, scan):
    def step(level, sample):
        level = memory * level + (1 - memory) * sample
        return level, sample - level

    return scan(step, samples[0], samples)[1]


@looping(lambda d: [d.double(512)], "gradient")
def wave_on_a_ring(xp, height, scan):
    def step(state, _):
        before, now = state
        bend = xp.roll(now, 1) + xp.roll(now, -1) - 2 * now
        return (now, 2 * now - before + 0.25 * bend), None

    return xp.sum(scan(step, (height, height), None, length=2000)[0][1] ** 2)
