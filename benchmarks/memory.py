"""The peak memory that training steps add to a process, compiled and on eager PyTorch."""

import multiprocessing
import resource

from core import gelu, standardized
from libraries import LIBRARIES
from workload import Workload

LAYERS, WIDTH, BATCH = 6, 512, 16_384


def loss(xp, weights, x):
    for weight in weights:
        x = x + gelu(xp, standardized(xp, x) @ weight)
    return xp.mean(x * x)


def loss_by_hand(functional, weights, x):
    for weight in weights:
        x = x + functional.gelu(functional.layer_norm(x, (WIDTH,)) @ weight, approximate="tanh")
    return (x * x).mean()


def inputs(draw):
    return [draw.single(WIDTH, WIDTH, scale=0.05) for _ in range(LAYERS)], draw.single(BATCH, WIDTH)


def resident_megabytes():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * resource.getpagesize() / 2**20


def peak_megabytes(name):
    library = LIBRARIES[name]()
    step = Workload(loss, inputs, "training", loss_by_hand).prepare(name, library)
    before = resident_megabytes()
    for _ in range(3):
        library.finish(step())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10 - before


if __name__ == "__main__":
    for name in ("lazyframe", "torch"):
        with multiprocessing.get_context("spawn").Pool(1) as process:
            print(f"{name}: {process.apply(peak_megabytes, (name,)):.0f} MB")
