"""Samples that cover a float dtype, and errors in units in the last place."""

import numpy as np


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, info.max, np.inf, np.nan]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def whole_range(dtype, count, seed=0):
    """Return numbers of every exponent, and many near the places where methods change."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    signs, digits = rng.choice([-1, 1], count), rng.uniform(1, 2, count)
    parts = [
        special_values(dtype),
        np.frombuffer(rng.bytes(count * info.bits // 8), dtype),
        *(rng.uniform(-end, end, count) for end in (1, 4, 30, 0.75 * info.maxexp)),
        signs * np.ldexp(digits, rng.integers(-50, 50, count)),
        signs + np.ldexp(digits - 1.5, rng.integers(-info.nmant, 0, count)),
        signs * info.tiny * (digits - 1),
        np.round(np.ldexp(digits, rng.integers(0, info.nmant, count))) * (np.pi / 2),
    ]
    x = np.concatenate([part.astype(dtype) for part in parts])
    return np.where(np.isnan(x), np.nan, x)  # no signalling NaN


def ulps(got, exact):
    """Return the errors of `got`. A wrong NaN, infinity or sign of zero is an infinite one."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        exponent = np.frexp(np.clip(np.abs(exact), info.tiny, info.max))[1]
        error = np.abs(got - exact) / np.ldexp(exact.dtype.type(1), exponent - 1 - info.nmant)
    error[(np.isinf(got) & (got == rounded)) | (np.isnan(got) & np.isnan(exact))] = 0
    error[
        np.isnan(error) | ((exact == 0) & ((got != 0) | (np.signbit(got) != np.signbit(exact))))
    ] = np.inf
    return error.astype(float)
