"""Sample a banana-shaped density by Hamiltonian Monte Carlo. All chains are one native call.

In this density `x` is standard normal, and `y` is normal about `x ** 2` with a deviation of 0.5.
So `x` has mean 0 and deviation 1, and `y` has mean 1 and deviation 1.5.
"""

import argparse
import time

import lazyframe as lf

CHAINS, DRAWS, WARM_UP = 64, 2000, 200
LEAPS, STEP = 25, 0.08

rng = lf.random.default_rng(0)


def potential(position):
    x, y = position
    return x**2 / 2 + 2 * (y - x**2) ** 2


def energy(position, momentum):
    return potential(position) + lf.sum(momentum**2) / 2


def transition(position, _):
    step = rng.uniform(0.5, 1.5) * STEP  # a fixed length could resonate with the density

    def leap(_, state):
        halfway = state[0] + step / 2 * state[1]
        momentum = state[1] - step * lf.grad(potential)(halfway)
        return halfway + step / 2 * momentum, momentum

    start = position, rng.standard_normal(2)
    end = lf.fori_loop(0, LEAPS, leap, start)
    is_accepted = rng.exponential() > energy(*end) - energy(*start)
    position = lf.where(is_accepted, end[0], position)
    return position, (position, is_accepted)


@lf.compile
@lf.vmap
def sample(start):
    positions, is_accepted = lf.scan(transition, start, length=WARM_UP + DRAWS)[1]
    return positions[WARM_UP:], is_accepted[WARM_UP:]


def plot(points, path):
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.hexbin(*points.T.tolist(), bins="log", cmap="Blues")
    axes.set(xlabel="x", ylabel="y", title=f"{len(points):,} draws")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="draw the samples (needs matplotlib)")
    options = parser.parse_args()

    for label in ("first call, with compilation", "second call"):
        start = time.perf_counter()
        positions, is_accepted = sample(lf.zeros((CHAINS, 2)))
        print(f"{label}: {time.perf_counter() - start:.3f} s")
    points = positions.reshape(-1, 2)
    print(f"accepted: {is_accepted.mean():.1%}")
    for name, values in zip("xy", points.T, strict=True):
        print(f"{name}: mean {values.mean():.3f}, deviation {values.std():.3f}")
    if options.plot:
        plot(points, options.plot)


if __name__ == "__main__":
    main()
