"""Find the shape of a hanging chain with SciPy's optimisers, on compiled derivatives."""

import numpy as np
from scipy.optimize import minimize

import lazyframe as lf

LINKS, STIFFNESS = 40, 2000.0


def energy(joints):
    """Return the energy of a springy chain of length 1.5, whose ends are 1 apart."""
    points = lf.concat([lf.asarray([[0.0, 0.0]]), joints.reshape(-1, 2), lf.asarray([[1.0, 0.0]])])
    stretch = lf.linalg.norm(lf.diff(points, axis=0), axis=1) - 1.5 / LINKS
    return STIFFNESS / 2 * lf.sum(stretch**2) + lf.sum(points[:, 1]) / LINKS


value_and_grad = lf.compile(lf.value_and_grad(energy))


@lf.compile
def hessian_times(joints, direction):
    return lf.jvp(lf.grad(energy), (joints,), (direction,))[1]


def main():
    along = np.linspace(0, 1, LINKS + 1)[1:-1]
    start = np.stack([along, -2.2 * along * (1 - along)], axis=1).ravel()
    extras = {
        "L-BFGS-B": {"tol": 1e-14},
        "trust-ncg": {"tol": 1e-7, "hessp": hessian_times},
    }
    for method, extra in extras.items():
        found = minimize(value_and_grad, start, jac=True, method=method, **extra)
        sag = -found.x[1::2].min()
        print(f"{method}: energy {found.fun:.8f} and sag {sag:.4f} after {found.nit} steps")
    print(f"compilations: {value_and_grad.cache_info().misses}")


if __name__ == "__main__":
    main()
