"""Random numbers. The functions here, initialisation and `Dropout` share one global generator."""

import typing as _typing

import numpy as _numpy

from lazyframe.random.generator import Generator as Generator
from lazyframe.random.generator import RandomState as RandomState
from lazyframe.random.generator import default_rng as default_rng

global_generator = RandomState()

beta = global_generator.beta
binomial = global_generator.binomial
bytes = global_generator.bytes
chisquare = global_generator.chisquare
choice = global_generator.choice
dirichlet = global_generator.dirichlet
exponential = global_generator.exponential
f = global_generator.f
gamma = global_generator.gamma
geometric = global_generator.geometric
get_state = global_generator.get_state
gumbel = global_generator.gumbel
hypergeometric = global_generator.hypergeometric
laplace = global_generator.laplace
logistic = global_generator.logistic
lognormal = global_generator.lognormal
logseries = global_generator.logseries
multinomial = global_generator.multinomial
multivariate_normal = global_generator.multivariate_normal
negative_binomial = global_generator.negative_binomial
noncentral_chisquare = global_generator.noncentral_chisquare
noncentral_f = global_generator.noncentral_f
normal = global_generator.normal
pareto = global_generator.pareto
permutation = global_generator.permutation
poisson = global_generator.poisson
power = global_generator.power
rand = global_generator.rand
randint = global_generator.randint
randn = global_generator.randn
random = global_generator.random
random_sample = global_generator.random_sample
rayleigh = global_generator.rayleigh
seed = global_generator.seed
set_state = global_generator.set_state
shuffle = global_generator.shuffle
standard_cauchy = global_generator.standard_cauchy
standard_exponential = global_generator.standard_exponential
standard_gamma = global_generator.standard_gamma
standard_normal = global_generator.standard_normal
standard_t = global_generator.standard_t
triangular = global_generator.triangular
uniform = global_generator.uniform
vonmises = global_generator.vonmises
wald = global_generator.wald
weibull = global_generator.weibull
zipf = global_generator.zipf
ranf = sample = random_sample

if not _typing.TYPE_CHECKING:  # type checkers follow the assignments
    __all__ = ["global_generator", *(name for name, x in globals().items() if callable(x))]

_SEEDS = ("BitGenerator", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64", "SeedSequence")


def __getattr__(name: str) -> _typing.Any:
    """Return one of NumPy's classes that a generator takes as its seed."""
    if name not in _SEEDS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_numpy.random, name)
