"""A million random numbers of each kind, and a Kalman filter, beside NumPy and JAX."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

import lazyframe as lf

jax.config.update("jax_enable_x64", True)

COUNT = 1_000_000
STEPS = 1000
DRAWS = [
    ("random", (), jax.random.uniform),
    ("standard_normal", (), jax.random.normal),
    ("standard_exponential", (), jax.random.exponential),
    (
        "integers",
        (0, 1000),
        lambda key, low, high, shape: jax.random.randint(key, shape, low, high),
    ),
    ("gamma", (2.5,), jax.random.gamma),
    ("beta", (0.5, 3.0), jax.random.beta),
    ("poisson", (3.0,), jax.random.poisson),
    ("poisson", (100.0,), jax.random.poisson),
    ("binomial", (50, 0.3), jax.random.binomial),
]


def milliseconds(call, *args):
    """Return the time of the first call, and the shortest of a few."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        jax.block_until_ready(call(*args))
        times.append((time.perf_counter() - start) * 1e3)
    return times[0], min(times)


def kalman_loss(xp, scan, motion, sensor, readings):
    seen, hidden = sensor.shape

    def step(carry, reading):
        mean, cov = motion @ carry[0], motion @ carry[1] @ motion.T + 0.1 * xp.eye(hidden)
        spread, miss = sensor @ cov @ sensor.T + xp.eye(seen), reading - sensor @ mean
        gain = xp.linalg.solve(spread, sensor @ cov).T
        surprise = miss @ xp.linalg.solve(spread, miss) + xp.linalg.slogdet(spread)[1]
        return (mean + gain @ miss, cov - gain @ sensor @ cov), surprise

    return scan(step, (xp.zeros(hidden), xp.eye(hidden)), readings)[1].sum()


def main():
    ours, numpys = lf.random.default_rng(0), np.random.default_rng(0)
    print("| Draw | lazyframe | NumPy | JAX |\n|---|---|---|---|")
    for name, args, in_jax in DRAWS:
        calls = [
            (lf.compile(functools.partial(getattr(ours, name), *args, size=COUNT)),),
            (functools.partial(getattr(numpys, name), *args, size=COUNT),),
            (jax.jit(lambda key, f=in_jax, a=args: f(key, *a, shape=(COUNT,))), jax.random.key(0)),
        ]
        times = " | ".join(f"{milliseconds(*call)[1]:.1f}" for call in calls)
        print(f"| `{name}({', '.join(map(str, args))})` | {times} |")

    print(
        "\n| States, readings | lazyframe | first call | JAX | first call |\n|---|---|---|---|---|"
    )
    for hidden, seen in [(4, 2), (6, 3), (12, 8), (16, 16)]:
        motion = 0.8 * np.linalg.qr(numpys.normal(size=(hidden, hidden)))[0]
        arrays = motion, numpys.normal(size=(seen, hidden)), numpys.normal(size=(STEPS, seen))
        calls = [
            lf.compile(functools.partial(kalman_loss, lf, lf.scan)),
            jax.jit(functools.partial(kalman_loss, jnp, jax.lax.scan)),
        ]
        pairs = (milliseconds(call, *arrays) for call in calls)
        print(f"| {hidden}, {seen} |", *(f"{best:.2f} | {first:.0f} |" for first, best in pairs))


if __name__ == "__main__":
    main()
