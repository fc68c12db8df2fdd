"""Ten programs that the compiler is not tuned on, as a check on its tuning."""

import numpy as np
from workload import workload

F32 = np.float32


@workload(lambda d: (d.between(0, 1, 503, 757, dtype=F32), d.between(0, 0.3, 503, 757, dtype=F32)))
def reaction_diffusion(xp, u, v):
    def laplacian(x):
        return sum(xp.roll(x, shift, axis=axis) for shift in (1, -1) for axis in (0, 1)) - 4 * x

    for _ in range(3):
        made = u * v * v
        u = u + 0.16 * laplacian(u) - made + 0.035 * (1 - u)
        v = v + 0.08 * laplacian(v) + made - 0.1 * v
    return u, v


@workload(lambda d: (d.double(29, scale=0.1), d.double(70_003, 29)), "gradient")
def survival_likelihood(xp, weights, patients):
    risks = patients @ weights
    return xp.mean(xp.log(xp.cumulative_sum(xp.exp(risks))) - risks)


@workload(lambda d: (d.single(1103, 2), d.between(0, 1e-6, 1103, 1103, dtype=F32)), "gradient")
def neighbour_embedding(xp, points, affinities):
    nearness = 1 / (1 + xp.sum((points[:, None] - points[None]) ** 2, axis=-1))
    return -xp.sum(affinities * xp.log(nearness / xp.sum(nearness)))


@workload(lambda d: (d.between(0, 1, 907, 611), d.between(0, 1, 907, 17), d.between(0, 1, 17, 611)))
def nonnegative_factors(xp, data, left, right):
    right = right * (left.mT @ data) / (left.mT @ left @ right + 1e-9)
    return left * (data @ right.mT) / (left @ (right @ right.mT) + 1e-9), right


@workload(lambda d: (d.single(30_011, 3), d.integers(30_011, 59_999, 3)))
def mesh_volume(xp, vertices, faces):
    a, b, c = (vertices[faces[:, corner]] for corner in range(3))
    normals = xp.linalg.cross(b - a, c - a)
    return xp.sum(xp.abs(xp.sum(a * normals, axis=1))) / 6, xp.sqrt(xp.sum(normals**2, axis=1))


@workload(lambda d: (d.between(0, 2, 3001, 97, dtype=F32), d.between(0, 1, 3001, 97, 3, dtype=F32)))
def volume_rendering(xp, density, colours):
    thickness = density * 0.05
    seen = xp.exp(thickness - xp.cumulative_sum(thickness, axis=1)) * (1 - xp.exp(-thickness))
    return xp.sum(seen[..., None] * colours, axis=1)


@workload(lambda d: (d.between(230, 310, 37, 91, 181), d.between(2e4, 1e5, 37, 1, 1)))
def saturation_profiles(xp, temperature, pressure):
    vapour = 611.2 * xp.exp(17.67 * (temperature - 273.15) / (temperature - 29.65))
    potential = temperature * (1e5 / pressure) ** 0.286
    stable = potential[1:] > potential[:-1]
    return xp.sum(0.622 * vapour / pressure, axis=0), xp.mean(xp.astype(stable, xp.float64), axis=2)


@workload(lambda d: (d.single(1024, 1536), d.between(1, 9, 8, 1, 8, dtype=F32), d.single(8, 8)))
def block_transform_coding(xp, image, steps, basis):
    blocks = xp.permute_dims(xp.reshape(image, (128, 8, 192, 8)), (0, 2, 1, 3))
    shrunk = xp.tanh(basis @ blocks @ basis.mT / steps[:, 0]) * steps[:, 0]
    return xp.reshape(xp.permute_dims(basis.mT @ shrunk @ basis, (0, 2, 1, 3)), (1024, 1536))


@workload(
    lambda d: (
        [d.single(m, n, scale=0.1) for m, n in ((3, 47), (47, 47), (47, 47), (47, 1))],
        d.single(2999, 3),
    ),
    "training",
)
def sine_network_training(xp, weights, points):
    features = points
    for w in weights[:-1]:
        features = xp.sin(3 * features @ w)
    distances = xp.sqrt(xp.sum(points**2, axis=1, keepdims=True)) - 1
    return xp.mean((features @ weights[-1] - distances) ** 2)


@workload(lambda d: (2 * d.integers(2, 1001, 1203, dtype=np.int8) - 1, d.single(1001, 1203)))
def spin_flips(xp, spins, noise):
    field = sum(xp.roll(spins, shift, axis=axis) for shift in (1, -1) for axis in (0, 1))
    flips = xp.astype(2 * spins * field, xp.float32) < noise
    return xp.where(flips, -spins, spins), xp.sum(xp.astype(flips, xp.int32), axis=1)
