"""Fifty programs from other fields, at odd sizes."""

import math

import numpy as np
from workload import workload

F32 = np.float32


@workload(lambda d: (*d.between(20, 80, 2, 700_001), d.between(0.1, 3, 700_001)))
def option_prices(xp, spot, strike, years):
    def normal_cdf(z):
        t = 1 / (1 + 0.2316419 * xp.abs(z))
        series = t * (0.31938 + t * (-0.35656 + t * (1.78148 + t * (-1.82126 + t * 1.33027))))
        tail = xp.exp(-z * z / 2) / math.sqrt(2 * math.pi) * series
        return xp.where(z > 0, 1 - tail, tail)

    spread = 0.3 * xp.sqrt(years)
    upper = (xp.log(spot / strike) + 0.065 * years) / spread
    return spot * normal_cdf(upper) - strike * xp.exp(-0.02 * years) * normal_cdf(upper - spread)


@workload(lambda d: [d.integers(256, 1081, 1917, 3, dtype=np.uint8)])
def grey_image(xp, image):
    colour = xp.astype(image, xp.float32)
    grey = 0.25 * colour[..., 0] + 0.625 * colour[..., 1] + 0.125 * colour[..., 2]
    return xp.astype(grey, xp.uint8)


@workload(lambda d: [d.single(1203, 1601)])
def sobel_edges(xp, image):
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    return xp.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


@workload(lambda d: [d.integers(2, 1001, 1003, dtype=np.uint8)])
def game_of_life(xp, cells):
    for _ in range(3):
        rows = cells + xp.roll(cells, 1, axis=0) + xp.roll(cells, -1, axis=0)
        near = rows + xp.roll(rows, 1, axis=1) + xp.roll(rows, -1, axis=1) - cells
        cells = xp.astype((near == 3) | ((near == 2) & (cells == 1)), xp.uint8)
    return cells


@workload(lambda d: (d.between(-2, 0.5, 1, 701), d.between(-1.2, 1.2, 503, 1)))
def mandelbrot(xp, real, imag):
    x = y = count = real * imag * 0
    for _ in range(12):
        inside = x * x + y * y < 4
        x, y = xp.where(inside, x * x - y * y + real, x), xp.where(inside, 2 * x * y + imag, y)
        count = count + xp.astype(inside, xp.float64)
    return count


@workload(lambda d: [d.between(0, 40, 701, 3)], "gradient")
def lennard_jones_forces(xp, atoms):
    gaps = atoms[:, None] - atoms
    gaps = gaps - 40 * xp.round(gaps / 40)
    inverse_sixth = (1 / (xp.sum(gaps**2, axis=-1) + 0.8)) ** 3
    return 2 * xp.sum(inverse_sixth * (inverse_sixth - 1))


@workload(lambda d: [d.double(97, 101, 103)])
def laplacian_3d(xp, u):
    ends = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return ends + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * u[1:-1, 1:-1, 1:-1]


@workload(lambda d: (d.single(1_000_003), d.single(21)))
def fir_filter(xp, signal, taps):
    return sum(taps[i] * signal[i : signal.shape[0] - 20 + i] for i in range(21))


@workload(lambda d: [d.double(2_000_003)])
def moving_average(xp, series):
    total = xp.cumulative_sum(series)
    return (total[50:] - total[:-50]) / 50


@workload(lambda d: [d.double(20_011, 57)])
def correlation_matrix(xp, samples):
    scores = (samples - xp.mean(samples, axis=0)) / xp.std(samples, axis=0)
    return scores.mT @ scores / samples.shape[0]


@workload(lambda d: (d.double(3001), d.double(997)))
def kernel_density(xp, samples, grid):
    return xp.mean(xp.exp(-0.5 * ((grid[:, None] - samples) / 0.2) ** 2), axis=1)


@workload(lambda d: (d.double(50_021, 5), d.double(7, 5), d.between(0.5, 2, 7, 5)))
def mixture_step(xp, points, means, spreads):
    fit = -xp.sum(((points[:, None] - means) / spreads) ** 2 / 2 + xp.log(spreads), axis=2)
    share = xp.exp(fit - xp.max(fit, axis=1, keepdims=True))
    share = share / xp.sum(share, axis=1, keepdims=True)
    return share.mT @ points / xp.sum(share, axis=0)[:, None]


@workload(lambda d: (d.single(300_007, 4), d.single(300_007, 4)))
def quaternion_products(xp, p, q):
    a, b, c, d = (p[:, i] for i in range(4))
    w, x, y, z = (q[:, i] for i in range(4))
    real, first = a * w - b * x - c * y - d * z, a * x + b * w + c * z - d * y
    second, third = a * y - b * z + c * w + d * x, a * z + b * y - c * x + d * w
    return xp.stack([real, first, second, third], axis=1)


@workload(lambda d: (d.double(100_003, 3, 3), d.double(100_003, 3, 3)))
def rotate_stresses(xp, rotation, stress):
    return rotation @ stress @ rotation.mT


@workload(
    lambda d: (d.single(10_007, 3), d.single(61, 3, scale=3), d.between(0.2, 1, 61, dtype=F32))
)
def ray_casting(xp, rays, centres, radii):
    rays = rays / xp.sqrt(xp.sum(rays * rays, axis=1, keepdims=True))
    along = rays @ centres.mT
    inside = along**2 - xp.sum(centres**2, axis=1) + radii**2
    return xp.min(xp.where(inside > 0.01, along - xp.sqrt(xp.abs(inside)), 99.0), axis=1)


@workload(lambda d: [d.integers(2**31, 1_500_007)])
def integer_hash(xp, keys):
    for factor in (0x2C1B3C6D, 0x297A2D39):
        keys = ((keys ^ (keys >> 15)) * factor) & 0x7FFFFFFF
    return keys % 1009


@workload(
    lambda d: (d.integers(4, 211, 1501, dtype=np.int8), d.integers(4, 97, 1501, dtype=np.int8))
)
def sequence_mismatches(xp, reads, references):
    return xp.sum(xp.astype(reads[:, None] != references, xp.int32), axis=2, dtype=xp.int32)


@workload(lambda d: (d.double(200_003, 7), d.integers(200_003, 200_003, 7), d.double(200_003)))
def sparse_product(xp, values, columns, vector):
    return xp.sum(values * vector[columns], axis=1)


@workload(lambda d: (d.single(1025), d.between(0, 1023, 1_000_003, dtype=F32)))
def table_lookup(xp, table, places):
    below = xp.floor(places)
    index = xp.astype(below, xp.int32)
    return table[index] + (places - below) * (table[index + 1] - table[index])


@workload(lambda d: [d.single(1531, 1531)])
def symmetrize(xp, matrix):
    return (matrix + matrix.mT) / 2


@workload(lambda d: (d.double(1201, 1201), d.double(1201)))
def power_iteration(xp, matrix, vector):
    for _ in range(4):
        vector = (matrix @ vector) @ matrix
        vector = vector / xp.sqrt(xp.sum(vector**2))
    return vector


@workload(lambda d: [d.between(1, 9, 211, 211, dtype=F32)])
def shortest_paths(xp, lengths):
    for _ in range(2):
        lengths = xp.min(lengths[:, :, None] + lengths, axis=1)
    return lengths


@workload(lambda d: [d.between(0.1, 1, 503, 701, dtype=F32)])
def sinkhorn(xp, plan):
    for _ in range(5):
        plan = plan / xp.sum(plan, axis=1, keepdims=True)
        plan = plan / xp.sum(plan, axis=0, keepdims=True)
    return plan


@workload(lambda d: [d.single(17, 35, 57, 59)], "gradient")
def batch_norm_grad(xp, x):
    centred = x - xp.mean(x, axis=(0, 2, 3), keepdims=True)
    normal = centred / xp.sqrt(xp.mean(centred**2, axis=(0, 2, 3), keepdims=True) + 1e-5)
    return xp.sum(xp.where(normal > 0, normal, 0.0) ** 3)


@workload(lambda d: [d.single(13, 47, 110, 90)])
def max_pooling(xp, x):
    return xp.max(xp.reshape(x, (13, 47, 55, 2, 45, 2)), axis=(3, 5))


@workload(lambda d: (*d.single(3, 1_000_003), d.between(0.1, 1, 1_000_003, dtype=F32)))
def adam_update(xp, weight, slope, speed, square):
    speed, square = 0.9 * speed + 0.1 * slope, 0.999 * square + 0.001 * slope**2
    return weight - 0.001 * speed / (xp.sqrt(square) + 1e-8), speed, square


@workload(
    lambda d: (
        [d.single(943, 19), d.single(1187, 19)],
        d.single(943, 1187),
        d.single(943, 1187) > 1,
    ),
    "training",
)
def matrix_completion(xp, factors, ratings, is_known):
    return xp.mean(xp.where(is_known, factors[0] @ factors[1].mT - ratings, 0.0) ** 2)


@workload(lambda d: (d.double(3, 5), d.between(0, 10, 100_003), d.double(100_003)), "gradient")
def spectrum_fit(xp, peaks, times, observed):
    model = xp.sum(peaks[0] * xp.cos(times[:, None] * peaks[1] + peaks[2]), axis=1)
    return xp.mean((model - observed) ** 2)


@workload(lambda d: (d.double(401, 1003) + 1j * d.double(401, 1003), d.double(401, 1003)))
def wave_interference(xp, field, phase):
    return xp.sum(xp.abs(field * xp.exp(1j * phase) + 0.5) ** 2, axis=0)


@workload(lambda d: (d.single(1009, 4), d.single(1013, 4)))
def box_overlaps(xp, a, b):
    low, high = xp.maximum(a[:, None, :2], b[:, :2]), xp.minimum(a[:, None, 2:], b[:, 2:]) + 3
    sides = xp.where(high > low, high - low, 0.0)
    common = sides[..., 0] * sides[..., 1]
    return common / (100 + a[:, None, 0] ** 2 + b[:, 0] ** 2 - common)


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
