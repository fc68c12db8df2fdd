"""Fit the kernels' polynomials, and write them to lazyframe/kernel/math/coefficients.py.

Run it from the repository's root, with mpmath installed. Each polynomial minimises the largest
relative error of the function that it is part of.
"""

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
    Fit("CBRT", "cbrt(x) = p(x)", mp.cbrt, lambda x: 1 / mp.cbrt(x), (0.375, 3), both(3, 7)),
    odd("SIN", "sin(x)", mp.sin, OCTANT, both(3, 6)),
    even("COS", "cos(x)", mp.cos, OCTANT, both(3, 6)),
    even("COT", "x * cot(x)", lambda x: x * mp.cot(x), OCTANT, both(4, 9)),
    odd("ASIN", "asin(x)", mp.asin, 0.5, both(5, 12)),
    odd("ATAN", "atan(x)", mp.atan, 1, both(8, 19)),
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


def describe(fit):
    yield f"\n# {fit.meaning}"
    yield f"{fit.name} = {{"
    for dtype in fit.terms:
        coefficients, error = solve(fit, dtype)
        yield f"    {dtype.upper()}: (  # off by {float(error / np.finfo(dtype).eps):.2g} epsilon"
        for start in range(0, len(coefficients), 3):
            yield " " * 8 + " ".join(f"{c!r}," for c in coefficients[start : start + 3])
        yield "    ),"
    yield "}  # fmt: skip"


if __name__ == "__main__":
    lines = [
        '"""Polynomials, the constant term first. Written by tools/fit_coefficients.py."""\n',
        "from lazyframe.dtypes import FLOAT32, FLOAT64",
        *(line for fit in FITS for line in describe(fit)),
    ]
    Path("lazyframe/kernel/math/coefficients.py").write_text("\n".join(lines) + "\n")
