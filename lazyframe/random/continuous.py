"""The continuous distributions of NumPy's `Generator`. They differentiate in their parameters."""

import math
import warnings
from typing import Any

import lazyframe as lf
from lazyframe.dtypes import FLOAT64
from lazyframe.errors import ShapeError, TraceError
from lazyframe.functions.folding import require_choice
from lazyframe.random.counts import poisson
from lazyframe.random.recurring import recurring
from lazyframe.random.rejection import gamma, log_gamma, sample
from lazyframe.random.stream import Stream, draw_shape, filled_shape, floating, require
from lazyframe.shapes import Shape
from lazyframe.tensor.operands import ArrayLike, as_node, deliver, is_known
from lazyframe.tensor.tensor import Tensor


def real(x: ArrayLike) -> Tensor:
    return lf.asarray(x, FLOAT64)


def positive(x: ArrayLike, name: str) -> Tensor:
    """Return a parameter that must be above zero. As in NumPy, NaN passes and gives NaN."""
    if type(x) not in (int, float) or x <= 0:
        require(~(real(x) <= 0), f"{name} must be positive")
    return real(x)


def not_negative(x: ArrayLike, name: str) -> Tensor:
    if type(x) not in (int, float) or x < 0:
        require(~(real(x) < 0), f"{name} must not be negative")
    return real(x)


class Continuous(Stream):
    """A stream with the continuous distributions."""

    @recurring
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return numbers that are uniform from `low` up to `high`."""
        return real(low) + (real(high) - real(low)) * self.random(draw_shape(size, low, high))

    @recurring
    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return normal numbers of mean `loc` and standard deviation `scale`."""
        width = not_negative(scale, "scale")
        return real(loc) + width * self.standard_normal(draw_shape(size, loc, scale))

    @recurring
    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return numbers whose logarithms are normal."""
        return lf.exp(self.normal(mean, not_negative(sigma, "sigma"), size))

    @recurring
    def exponential(self, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return exponential numbers of mean `scale`."""
        return not_negative(scale, "scale") * self.standard_exponential(draw_shape(size, scale))

    @recurring
    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return numbers that lie an exponential distance to either side of `loc`."""
        shape = draw_shape(size, loc, scale)
        return real(loc) + self._signed(self.exponential(scale, shape))

    @recurring
    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return numbers of the logistic distribution."""
        width, fraction = not_negative(scale, "scale"), self._open(draw_shape(size, loc, scale))
        return real(loc) + width * lf.log(fraction / (1 - fraction))

    @recurring
    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return numbers of Gumbel's distribution of maxima."""
        width = not_negative(scale, "scale")
        return real(loc) - width * lf.log(self.standard_exponential(draw_shape(size, loc, scale)))

    @recurring
    def rayleigh(self, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return the lengths of normal vectors in a plane."""
        width = not_negative(scale, "scale")
        return width * lf.sqrt(2 * self.standard_exponential(draw_shape(size, scale)))

    @recurring
    def weibull(self, a: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers of Weibull's distribution of shape `a` and scale 1."""
        a = not_negative(a, "a")
        return lf.where(a == 0, 0, self.standard_exponential(draw_shape(size, a)) ** (1 / a))

    @recurring
    def pareto(self, a: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers of Pareto's second distribution (Lomax's), which starts at 0."""
        return lf.expm1(self.exponential(1 / positive(a, "a"), size))

    @recurring
    def power(self, a: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers in [0, 1] of density `a * x ** (a - 1)`."""
        return lf.exp(-self.exponential(1 / positive(a, "a"), size))

    @recurring
    def standard_cauchy(self, size: Any = None) -> Tensor:
        """Return numbers of Cauchy's distribution about 0."""
        return lf.tan(math.pi * (self._open(draw_shape(size)) - 0.5))

    @recurring
    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Any = None
    ) -> Tensor:
        """Return numbers whose density rises from `left` to `mode`, and falls to `right`."""
        rise = not_negative(real(mode) - real(left), "mode - left")
        fall = not_negative(real(right) - real(mode), "right - mode")
        width = positive(rise + fall, "right - left")
        place = self._open(draw_shape(size, width)) * width
        early, late = lf.sqrt(place * rise), lf.sqrt((width - place) * fall)
        return lf.where(place < rise, real(left) + early, real(right) - late)

    @recurring
    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers of the inverse Gaussian distribution."""
        mean, scale = positive(mean, "mean"), positive(scale, "scale")
        shape = draw_shape(size, mean, scale)
        # Michael, Schucany and Haas choose between two roots, whose product is the mean's square.
        excess = mean * self.standard_normal(shape) ** 2 / (2 * scale)
        ratio = 1 + excess + lf.sqrt(excess * (excess + 2))
        return real(mean) * lf.where(self.random(shape) * (1 + ratio) < 1, ratio, 1 / ratio)

    @recurring
    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Any = None) -> Tensor:
        """Return angles in [-pi, pi] about `mu`. There is no derivative in `kappa`."""
        kappa = _without_derivative(not_negative(kappa, "kappa"))
        turn = self._signed(sample(self, draw_shape(size, mu, kappa), _propose_angle, kappa))
        angle = real(mu) + turn
        return angle - math.tau * lf.rint(angle / math.tau)

    @recurring
    def standard_gamma(
        self, shape: ArrayLike, size: Any = None, dtype: Any = float, out: Tensor | None = None
    ) -> Tensor:
        """Return gamma numbers of scale 1."""
        numbers = gamma(self, not_negative(shape, "shape"), filled_shape(size, out, shape))
        return deliver(as_node(numbers, floating(dtype)), out)

    @recurring
    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return gamma numbers of mean `shape * scale`."""
        width = not_negative(scale, "scale")
        return width * self.standard_gamma(shape, draw_shape(size, shape, scale))

    @recurring
    def beta(self, a: ArrayLike, b: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers in [0, 1] of the beta distribution."""
        a, b, shape = positive(a, "a"), positive(b, "b"), draw_shape(size, a, b)
        return lf.special.expit(log_gamma(self, a, shape) - log_gamma(self, b, shape))

    @recurring
    def chisquare(self, df: ArrayLike, size: Any = None) -> Tensor:
        """Return sums of the squares of `df` normal numbers."""
        return 2 * gamma(self, positive(df, "df") / 2, draw_shape(size, df))

    @recurring
    def noncentral_chisquare(self, df: ArrayLike, nonc: ArrayLike, size: Any = None) -> Tensor:
        """Return such sums for means whose squares add up to `nonc`, which has no derivative."""
        df, nonc = positive(df, "df"), _without_derivative(not_negative(nonc, "nonc"))
        shape = draw_shape(size, df, nonc)
        extra = lf.where(nonc < math.inf, poisson(self, nonc / 2, shape), nonc)
        return 2 * gamma(self, df / 2 + extra, shape)

    @recurring
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers of Fisher's distribution of the ratio of two variances."""
        shape = draw_shape(size, dfnum, dfden)
        above = self._variance(positive(dfnum, "dfnum"), shape)
        return above / self._variance(positive(dfden, "dfden"), shape)

    @recurring
    def noncentral_f(
        self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Any = None
    ) -> Tensor:
        """Return such ratios with a noncentral numerator."""
        dfnum, shape = positive(dfnum, "dfnum"), draw_shape(size, dfnum, dfden, nonc)
        above = self.noncentral_chisquare(dfnum, nonc, shape) / real(dfnum)
        return above / self._variance(positive(dfden, "dfden"), shape)

    @recurring
    def standard_t(self, df: ArrayLike, size: Any = None) -> Tensor:
        """Return numbers of Student's distribution."""
        df, shape = positive(df, "df"), draw_shape(size, df)
        return self.standard_normal(shape) / lf.sqrt(self._variance(df, shape))

    @recurring
    def dirichlet(self, alpha: ArrayLike, size: Any = None) -> Tensor:
        """Return vectors of shares that add up to 1, along the last axis."""
        alpha = not_negative(alpha, "alpha")
        shares = lf.special.softmax(log_gamma(self, alpha, vector_shape(size, alpha)), -1)
        return lf.where(alpha == 0, 0, shares)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Tensor:
        """Return normal vectors. "cholesky" is the fastest method, but needs a regular `cov`."""
        mean, cov = real(mean), real(cov)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ShapeError(f"a mean of shape {mean.shape} has no cov of shape {cov.shape}")
        require_choice(method, ["svd", "eigh", "cholesky"], "method")
        require_choice(check_valid, ["warn", "raise", "ignore"], "check_valid")
        root = lf.linalg.cholesky(cov) if method == "cholesky" else _root(cov, check_valid, tol)
        return self.standard_normal(vector_shape(size, mean)) @ root.T + real(mean)

    def _signed(self, x: Tensor) -> Tensor:
        return lf.where(self.bits(x.shape) & 1, x, -x)

    def _variance(self, df: Tensor, shape: Shape) -> Tensor:
        return gamma(self, df / 2, shape) * (2 / df)


def vector_shape(size: Any, vectors: Tensor, *parameters: ArrayLike) -> Shape:
    """Return the shape of a draw of vectors, like those along the last axis of a parameter."""
    if not vectors.ndim or not vectors.shape[-1]:
        raise ShapeError(f"a parameter of shape {vectors.shape} holds no vectors")
    return *draw_shape(size, vectors[..., 0], *parameters), vectors.shape[-1]


@lf.custom_jvp
def _without_derivative(parameter: Tensor) -> Tensor:
    return parameter


@_without_derivative.defjvp
def _refuse_derivative(*_: Any) -> None:
    problem = "a random draw has no derivative in kappa or nonc"
    raise TraceError(problem, remedy="Pass the parameter through lf.stop_gradient.")


def _root(cov: Tensor, check_valid: str, tol: float) -> Tensor:
    values, vectors = lf.linalg.eigh(cov)
    root: Tensor = vectors * lf.sqrt(abs(values))
    is_valid = (abs(root @ root.T - cov) <= tol * (1 + abs(cov).max())).all()
    problem = "cov is not symmetric and positive semidefinite"
    if check_valid == "raise":
        require(is_valid, problem)
    elif check_valid == "warn" and is_known(as_node(is_valid)) and not is_valid:
        warnings.warn(problem, RuntimeWarning, stacklevel=3)
    return root


def _propose_angle(rng: Stream, shape: Shape, kappa: Tensor) -> tuple[Tensor, Tensor]:
    """Best and Fisher's wrapped Cauchy envelope, in half angles so that nothing cancels."""
    # The tangent of half the angle is `width` times a Cauchy number.
    spread = 2 * kappa + lf.hypot(1, 2 * kappa)
    tangent = lf.tan(math.pi / 2 * rng.random(shape)) / lf.sqrt(spread)
    level = (0.5 + 0.5 / spread) * (1 + spread * tangent**2) / (1 + tangent**2)
    return 2 * lf.atan(tangent), lf.log(level) + 1 - level < -rng.standard_exponential(shape)
