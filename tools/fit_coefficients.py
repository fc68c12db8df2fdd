"""Fit the kernels' polynomials, and write them to lazyframe/kernel/math/coefficients.py.

Run it from the repository's root, with mpmath installed. Each polynomial minimises the largest
relative error of the function that it is part of.
"""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 70
POINTS = 300


class Fit(NamedTuple):
    """`target(x)` on `span`, where an error of 1 is a relative error of `weight(x)` in the end."""

    name: str
    meaning: str
    target: Callable
    weight: Callable
    span: tuple[float, float]
    terms: dict[str, int]


def odd(name, meaning, function, end, terms):
    """Return the fit of `function(x) = x + x**3 * p(x**2)` up to `end`."""
    return Fit(
        name,
        f"{meaning} = x + x**3 * p(x**2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, end**2),
        terms,
    )


def even(name, meaning, function, end, terms):
    """Return the fit of `function(x) = 1 + x**2 * p(x**2)` up to `end`."""
    return Fit(
        name,
        f"{meaning} = 1 + x**2 * p(x**2)",
        lambda z: (function(mp.sqrt(z)) - 1) / z,
        lambda z: z / function(mp.sqrt(z)),
        (0, end**2),
        terms,
    )


def both(single, double):
    return {"float32": single, "float64": double}


def scaled_erfc(t):
    x = 4 * (1 + t) / (1 - t)
    return mp.exp(x * x) * mp.erfc(x) * (x + 0.5)


@functools.cache
def erfinv_ratio(w):
    """Return `erfinv(x) / x`. It is solved in logarithms, as `x` may round to 1."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, mp.sqrt(w) * 0.9) / x


def erfinv_tail(name, centre, span, terms):
    return Fit(
        name,
        f"erfinv(x) = x * sqrt(w) * p(log(w) - {centre}), for w in {span}",
        lambda t: erfinv_ratio(mp.exp(t + centre)) / mp.exp((t + centre) / 2),
        lambda t: 1,
        tuple(mp.log(w) - centre for w in span),
        terms,
    )


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)
OCTANT = 0.83  # a little over pi / 4, since the nearest quadrant of a large angle can be missed
FITS = [
    Fit(
        "EXP",
        "exp(x) = 1 + x + x**2 * p(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        (-0.3467, 0.3467),
        both(5, 10),
    ),
    even("COTH", "x * coth(x)", lambda x: x * mp.coth(x), 0.1734, both(2, 5)),
    Fit(
        "LOG",
        "log(1 + x) = x + x**2 * p(x)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / abs(mp.log1p(x)),
        (-0.25, 0.5),
        {"float32": 9},
    ),
    odd("ATANH", "atanh(x)", mp.atanh, 0.2, {"float64": 7}),
    Fit(
        "FINE_ATANH",
        "atanh(x) = x + x**3 / 3 + x**5 * p(x**2)",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        (0, 0.04),
        {"float64": 8},
    ),
    Fit(
        "COARSE_LOG2",
        "log2((1 + x) / (1 - x)) = x * p(x**2), for float32 powers",
        lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.log(2),
        lambda z: mp.log(2) / 2,
        (0, 0.04),
        {"float64": 5},
    ),
    Fit(
        "COARSE_EXP2",
        "2**x = p(x), for float32 powers",
        lambda x: 2**x,
        lambda x: 2**-x,
        (-0.5, 0.5),
        {"float64": 7},
    ),
    Fit("CBRT", "cbrt(x) = p(x)", mp.cbrt, lambda x: 1 / mp.cbrt(x), (0.375, 3), both(3, 7)),
    odd("SIN", "sin(x)", mp.sin, OCTANT, both(3, 6)),
    even("COS", "cos(x)", mp.cos, OCTANT, both(3, 6)),
    even("COT", "x * cot(x)", lambda x: x * mp.cot(x), OCTANT, both(4, 9)),
    odd("ASIN", "asin(x)", mp.asin, 0.5, both(5, 12)),
    odd("ATAN", "atan(x)", mp.atan, 1, both(8, 19)),
    *(
        Fit(
            "ERF",
            "erfc(x) = exp(-x - x * p(x))",
            lambda x: -mp.log(mp.erfc(x)) / x - 1,
            lambda x, floor=floor: x * (mp.erfc(x) + floor) / mp.erf(x),
            (0, end),
            {dtype: terms},
        )
        for dtype, end, floor, terms in [("float32", 4, 1e-5, 9), ("float64", 6, 1e-14, 24)]
    ),
    Fit(
        "ERFCX",
        "exp(x**2) * erfc(x) = p((x - 4) / (x + 4)) / (x + 0.5)",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        (-1, 1),
        both(12, 24),
    ),
    Fit(
        "ERFINV",
        "erfinv(x) = x * p(w - 3), where w = -log(1 - x**2)",
        lambda t: erfinv_ratio(t + 3),
        lambda t: 1 / erfinv_ratio(t + 3),
        (-3, 3),
        both(10, 24),
    ),
    erfinv_tail("ERFINV_TAIL", 3, (6, 37), both(10, 27)),
    erfinv_tail("ERFINV_FAR", 5, (37, 745), both(8, 20)),
    Fit(
        "LOG_GAMMA",
        "gammaln(2 + x) = x * p(x)",
        lambda x: mp.loggamma(2 + x) / x,
        lambda x: x / mp.loggamma(2 + x),
        (-0.5, 0.5),
        {"float64": 18},
    ),
    Fit(
        "DIGAMMA",
        "digamma(1.5 + x) = (1.5 + x - its root) * p(x)",
        lambda x: mp.digamma(1.5 + x) / (1.5 + x - DIGAMMA_ROOT),
        lambda x: 1,
        (-0.5, 0.5),
        {"float64": 22},
    ),
]


def minimax(basis, goal):
    """Return the combination of some columns whose largest error is least, by Lawson's method."""
    emphasis = np.ones(len(goal))
    for _ in range(300):
        root = np.sqrt(emphasis / emphasis.sum())
        solution = np.linalg.lstsq(basis * root[:, None], goal * root)[0]
        emphasis = root**2 * np.abs(goal - basis @ solution)
    return solution


def solve(fit, dtype):
    """Round the coefficients one by one, and let the later ones make up for each rounding."""
    low, high = map(mp.mpf, fit.span)
    xs = [low + (high - low) * mp.sin(mp.pi * (n + 0.5) / POINTS / 2) ** 2 for n in range(POINTS)]
    powers = range(fit.terms[dtype])[::-1]
    weights = [abs(fit.weight(x)) for x in xs]
    columns = mp.matrix([[w * x**n for n in powers] for x, w in zip(xs, weights, strict=True)])
    error = mp.matrix([w * fit.target(x) for x, w in zip(xs, weights, strict=True)])
    # In an orthonormal basis, float64 is enough for the step from least squares to minimax.
    orthonormal, triangle = mp.qr(columns, mode="skinny")
    coefficients = []
    for last in reversed(range(len(powers))):
        basis = orthonormal[:, : last + 1]
        nearest = basis.T * error
        rest = np.array((error - basis * nearest).tolist(), float)[:, 0]
        step = minimax(np.array(basis.tolist(), float), rest)
        coefficient = (nearest[last] + step[last]) / triangle[last, last]
        coefficients.append(float(np.array(float(coefficient), dtype)))
        error -= columns[:, last] * coefficients[-1]
    return coefficients, mp.norm(error, mp.inf)


def describe(fits):
    """Yield the lines of one table, from the fits of its dtypes."""
    yield f"\n# {fits[0].meaning}"
    yield f"{fits[0].name} = {{"
    for fit, dtype in ((each, name) for each in fits for name in each.terms):
        coefficients, error = solve(fit, dtype)
        yield f"    {dtype.upper()}: (  # off by {float(error / np.finfo(dtype).eps):.2g} epsilon"
        for start in range(0, len(coefficients), 3):
            yield " " * 8 + " ".join(f"{c!r}," for c in coefficients[start : start + 3])
        yield "    ),"
    yield "}  # fmt: skip"


if __name__ == "__main__":
    tables = itertools.groupby(FITS, lambda fit: fit.name)
    lines = [
        '"""Polynomials, the constant term first. Written by tools/fit_coefficients.py."""\n',
        "from lazyframe.dtypes import FLOAT32, FLOAT64",
        *(line for _, fits in tables for line in describe([*fits])),
    ]
    Path("lazyframe/kernel/math/coefficients.py").write_text("\n".join(lines) + "\n")
