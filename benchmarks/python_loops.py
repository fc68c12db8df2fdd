"""NumPy programs that are written as Python loops, as they are and under `compile`."""

import statistics
import time
import timeit

import numpy as np

import lazyframe as lf

RNG = np.random.default_rng(0)


def elimination(xp, a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= xp.outer(a[k + 1 :, k], a[k, k + 1 :])


def cholesky(xp, a):
    for j in range(len(a)):
        a[j, j] = xp.sqrt(a[j, j] - a[j, :j] @ a[j, :j])
        a[j + 1 :, j] = (a[j + 1 :, j] - a[j + 1 :, :j] @ a[j, :j]) / a[j, j]


def gram_schmidt(xp, a):
    for k in range(len(a)):
        a[k] -= (a[:k] @ a[k]) @ a[:k]
        a[k] /= xp.sqrt(a[k] @ a[k])


def jacobi(xp, a):
    for _ in range(100):
        a[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])


def wave(xp, a):
    height, speed = a[0], a[1]
    for _ in range(300):
        speed += 0.1 * (xp.roll(height, 1) - 2 * height + xp.roll(height, -1))
        height += 0.1 * speed


def recurrence(xp, a):
    for i in range(1, a.size):
        a[i] = 0.9 * a[i - 1] + 0.1 * a[i]


def definite(size):
    x = RNG.normal(size=(size, size))
    return x @ x.T + size * np.eye(size)


PROGRAMS = {
    elimination: definite(201),
    cholesky: definite(201),
    gram_schmidt: definite(151),
    jacobi: RNG.random((301, 303)),
    wave: RNG.random((2, 5003)),
    recurrence: RNG.random(2001),
}


def seconds(call, start, state):
    def reset():
        state[...] = start
        lf.evaluate(state)

    return min(timeit.repeat(call, reset, number=1, repeat=15))


def compare(program, start):
    array, tensor = start.copy(), lf.asarray(start)
    compiled = lf.compile(lambda a: program(lf, a))
    begin = time.perf_counter()
    compiled(tensor)
    first = time.perf_counter() - begin
    plain = seconds(lambda: program(np, array), start, array)
    ours = seconds(lambda: compiled(tensor), start, tensor)
    np.testing.assert_allclose(tensor, array, 1e-8, 1e-8)
    print(
        f"{program.__name__:16}{plain * 1e6:10.0f}{ours * 1e6:14.0f}{first:15.2f}"
        f"{plain / ours:8.1f}x"
    )
    return plain / ours


if __name__ == "__main__":
    print(f"{'':16}{'NumPy, µs':>10}{'compiled, µs':>14}{'first call, s':>15}")
    ratios = [compare(*pair) for pair in PROGRAMS.items()]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.1f}x NumPy.")
