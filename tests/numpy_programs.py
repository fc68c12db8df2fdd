"""Programs as scientists write them. `np` is the module under test, and the rest is random data."""


def heat_equation(np, grid):
    u = grid.copy()
    for _ in range(6):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u[0, :], u[:, -1] = 1.0, u[:, -2]
    return u


def yee_fields(np, grid):
    ex, ey, hz = np.zeros_like(grid), np.zeros(grid.shape), grid * 1
    for t in range(4):
        ey[0] = np.sin(0.3 * t)
        ey[1:] -= 0.5 * np.diff(hz, axis=0)
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return ex, ey, hz


def red_black_relaxation(np, grid):
    u = np.pad(grid, 1)
    i, j = np.indices(grid.shape)
    for colour in (0, 1, 0, 1):
        mean = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
        np.copyto(u[1:-1, 1:-1], mean, where=(i + j) % 2 == colour)
    return u


def game_of_life(np, grid):
    alive = grid > 0
    for _ in range(3):
        shifts = [(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b]
        neighbours = sum(np.roll(alive, shift, (0, 1)).astype(np.uint8) for shift in shifts)
        alive = (neighbours == 3) | alive & (neighbours == 2)
    return alive, np.count_nonzero(alive)


def lorenz_runge_kutta(np, points):
    def slope(s):
        x, y, z = s
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    path, h = np.empty((4, 3)), 0.01
    path[0] = points[0]
    for n in range(3):
        k1 = slope(path[n])
        k2 = slope(path[n] + h / 2 * k1)
        k3 = slope(path[n] + h / 2 * k2)
        path[n + 1] = path[n] + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(path[n] + h * k3))
    return path


def thomas_algorithm(np, series):
    n = 8
    d, c = series[:n].copy(), np.ndarray(n, dtype=np.float64)
    c[0], d[0] = -0.25, d[0] / 4
    for i in range(1, n):
        pivot = 4 + c[i - 1]
        c[i] = -1 / pivot
        d[i] = (d[i] + d[i - 1]) / pivot
    for i in reversed(range(n - 1)):
        d[i] -= c[i] * d[i + 1]
    return d


def cholesky_by_rows(np, grid):
    a = grid[:4] @ grid[:4].T + np.identity(4)
    for i in range(4):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.tril(a)


def elimination_with_pivoting(np, grid):
    a = grid[:5, :5].copy()
    for k in range(4):
        p = k + np.argmax(np.abs(a[k:, k]))
        a[[k, p]] = a[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def gram_schmidt(np, grid):
    a = grid[:, :4].copy()
    q, r = np.zeros_like(a), np.zeros((4, 4))
    for k in range(4):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        r[k, k + 1 :] = q[:, k] @ a[:, k + 1 :]
        a[:, k + 1 :] -= q[:, k, np.newaxis] * r[k, k + 1 :]
    return q, r


def shortest_paths(np, grid):
    lengths = np.abs(grid[:6, :6])
    lengths[lengths > 1] = np.inf
    np.fill_diagonal(lengths, 0)
    for k in range(6):
        np.minimum(lengths, np.add.outer(lengths[:, k], lengths[k]), out=lengths)
    return lengths


def julia_set(np, series):
    y, x = np.ogrid[-1:1:9j, -1.5:1.5:12j]
    z, counts = x + 1j * y, np.zeros((9, 12), "int32")
    for _ in range(6):
        inside = abs(z) < 2
        z = np.where(inside, z**2 + (series[0] / 4 + 0.6j), z)
        counts[inside] += 1
    return counts, np.angle(z)


def split_step_schrodinger(np, series):
    x = np.linspace(-8, 8, series.size, endpoint=False)
    k = 2 * np.pi * np.fft.fftfreq(x.size, x[1] - x[0])
    psi = np.exp(-(x**2) + 2j * x)
    for _ in range(3):
        psi *= np.exp(-0.05j * series)
        psi = np.fft.ifft(np.exp(-0.025j * k**2) * np.fft.fft(psi))
    return psi, np.trapezoid(psi.real**2 + psi.imag**2, x)


def gravitating_bodies(np, points):
    position, velocity = points.copy(), np.zeros_like(points)
    for _ in range(3):
        gaps = position[None] - position[:, None]
        pull = (np.einsum("ijk,ijk->ij", gaps, gaps) + 0.01) ** -1.5
        velocity += 0.01 * (gaps * pull[..., None]).sum(1)
        position += 0.01 * velocity
    return position, np.cross(position, velocity + 1).sum(0)


def particles_in_cells(np, points):
    x, v = points[:, 0] % 4 * 2, points[:, 1].copy()
    for _ in range(2):
        cell = np.floor(x).astype(int)
        share, charge = x - cell, np.zeros(8)
        np.add.at(charge, cell, 1 - share)
        charge += np.bincount((cell + 1) % 8, share, minlength=8)
        field = np.cumsum(charge - charge.mean())
        v += 0.1 * field[cell]
        x = np.mod(x + 0.1 * v, 8)
    return x, v


def k_means(np, points):
    centres = points[:3]
    for _ in range(2):
        nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
        members = np.eye(3)[nearest]
        centres = members.T @ points / members.sum(0)[:, None]
    return centres, nearest


def robust_statistics(np, grid):
    data = grid.copy()
    data[np.abs(data - np.median(data)) > 1.5] = np.nan
    filled = np.where(np.isnan(data), np.nanmean(data, axis=0), data)
    low, high = np.percentile(filled, [25, 75], axis=0)
    return high - low, np.nanstd(data, ddof=1), np.corrcoef(filled.T), np.histogram(filled, 5)[0]


def smoothing_and_trend(np, series):
    t = np.arange(len(series)) / 10
    window = np.hanning(5)
    smooth = np.convolve(series, window / window.sum(), mode="same")
    trend = np.polyval(np.polyfit(t, smooth, 2), t)
    peaks = np.lib.stride_tricks.sliding_window_view(smooth - trend, 4).max(-1)
    return np.interp([0.25, 1.05], t, np.gradient(smooth, t)), np.maximum.accumulate(peaks)


def kalman_filter(np, series):
    move, look = np.array([[1, 0.1], [0, 1]]), np.c_[1.0, 0.0]
    state, spread, track = np.zeros(2), np.eye(2), []
    for seen in series[:3]:
        state, spread = move @ state, move.dot(spread).dot(move.T) + 0.01 * np.eye(2)
        gain = spread @ look.T @ np.linalg.inv(look @ spread @ look.T + 0.5)
        state = state + gain @ (seen - look @ state)
        spread -= gain @ look @ spread
        track.append(state)
    return np.vstack(track)


def conjugate_gradients(np, grid):
    a, b = grid.T @ grid + np.eye(grid.shape[1]), grid[0]
    x, r, p = np.zeros(len(b)), b.copy(), b.copy()
    while np.linalg.norm(r) > 1e-11:
        old = r @ r
        alpha = old / (p @ a @ p)
        x += alpha * p
        r -= alpha * (a @ p)
        p = r + r @ r / old * p
    return x


def escape_times(np, series):
    c = np.add.outer(series[:9] / 2, 1j * series[9:20] / 2)
    z, times, active = np.zeros_like(c), np.full(c.shape, -1), np.ones(c.shape, dtype=bool)
    with np.errstate(over="ignore"):
        for n in range(20):
            z[active] = z[active] ** 2 + c[active]
            escaped = active & (np.abs(z) > 2)
            times[escaped] = n
            active &= ~escaped
    return times, *np.unique(times, return_counts=True)


def sieve_and_gaps(np, series):
    is_prime = np.ones(int(100 + abs(series[0])), bool)
    is_prime[:2] = False
    for p in range(2, int(np.sqrt(len(is_prime))) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    primes = np.nonzero(is_prime)[0]
    return primes, np.bincount(np.diff(primes))


def edit_distance(np, series):
    a, b = (series[:6] > 0).astype(int), (series[6:13] > 0).astype(int)
    table = np.add(*np.mgrid[:7, :8])
    for i in range(1, 7):
        for j in range(1, 8):
            swap = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            table[i, j] = min(swap, table[i - 1, j] + 1, table[i, j - 1] + 1)
    return table


COMPILABLE = [
    heat_equation,
    yee_fields,
    red_black_relaxation,
    game_of_life,
    lorenz_runge_kutta,
    thomas_algorithm,
    cholesky_by_rows,
    elimination_with_pivoting,
    gram_schmidt,
    shortest_paths,
    julia_set,
    split_step_schrodinger,
    gravitating_bodies,
    particles_in_cells,
    k_means,
    robust_statistics,
    smoothing_and_trend,
    kalman_filter,
]
DECIDED_BY_VALUES = [conjugate_gradients, escape_times, sieve_and_gaps, edit_distance]
