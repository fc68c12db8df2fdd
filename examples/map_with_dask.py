"""Map a compiled function over the chunks of a Dask array, in worker processes.

Only a few chunks are in memory at a time, so the array may be larger than memory.
"""

import argparse

import dask.array as da
import numpy as np

import lazyframe as lf


@lf.compile
def log_density(points):
    """That of each row, under an even mixture of two Gaussians."""
    near, far = (-lf.sum((points - centre) ** 2, axis=1) / 2 for centre in (0, 3))
    return lf.logaddexp(near, far) - lf.log(2) - points.shape[1] / 2 * lf.log(2 * lf.pi)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows = parser.parse_args().rows

    points = da.random.default_rng(0).normal(size=(rows, 8), chunks=(250_000, 8))
    densities = points.map_blocks(log_density, drop_axis=1, meta=np.empty(0)).map_blocks(np.asarray)
    mean = densities.mean().compute(scheduler="processes", num_workers=2)
    print(f"{points.nbytes / 1e9:.2f} GB in {points.npartitions} chunks")
    print(f"mean log density {mean:.3f}")


if __name__ == "__main__":
    main()
