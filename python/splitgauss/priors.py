"""Priors on hyperparameters, for `fit`. An unbounded one is cut off where the hyperparameter's own range ends."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, TypeAlias

from . import _convert, _core
from ._errors import InputError
from .likelihoods import Unknown

__all__ = [
    "PC",
    "Beta",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "LogNormal",
    "Normal",
    "Prior",
    "Uniform",
]


@dataclass(frozen=True)
class Prior(Unknown):
    """What all priors derive from."""

    def __post_init__(self) -> None:
        _core.check_prior(self._describe())

    def _describe(self) -> tuple[str, list[float]]:
        kind = next(base.__name__ for base in type(self).__mro__ if base.__module__ == __name__)
        return kind, [_convert.number(field.name, getattr(self, field.name)) for field in fields(self)]


Hyperparameter: TypeAlias = float | Prior | None
"""A known value, a prior, or None for the default prior."""


def _given(name: str, value: Any) -> float | tuple[str, list[float]] | str:
    """A hyperparameter as the core takes it."""
    if value is None:
        return "default"
    if isinstance(value, Prior):
        return value._describe()
    try:
        return _convert.number(name, value)
    except InputError:
        raise InputError(f"{name} must be a number, one of splitgauss.priors, or None, not {value!r}") from None


@dataclass(frozen=True)
class Normal(Prior):
    """N(mean, sd²)."""

    mean: float = 0
    sd: float = 1


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The size of N(0, sd²)."""

    sd: float = 1


@dataclass(frozen=True)
class HalfCauchy(Prior):
    """The size of a Cauchy variable. Its median is `scale`."""

    scale: float = 1


@dataclass(frozen=True)
class Exponential(Prior):
    """The exponential with mean 1/rate."""

    rate: float = 1


@dataclass(frozen=True)
class Gamma(Prior):
    """The gamma with mean shape/rate. `rate` is a keyword, since other libraries put a scale in its place."""

    shape: float
    _: KW_ONLY
    rate: float


@dataclass(frozen=True)
class InverseGamma(Prior):
    """The reciprocal of `Gamma(shape, rate=scale)`."""

    shape: float
    _: KW_ONLY
    scale: float


@dataclass(frozen=True)
class Beta(Prior):
    """The beta on (0, 1), with mean a/(a + b)."""

    a: float
    b: float


@dataclass(frozen=True)
class Uniform(Prior):
    """Even between `low` and `high`."""

    low: float = 0
    high: float = 1


@dataclass(frozen=True)
class LogNormal(Prior):
    """Its logarithm is N(mu, sigma²)."""

    mu: float = 0
    sigma: float = 1


@dataclass(frozen=True)
class PC(Prior):
    """The penalised-complexity prior, which shrinks a term towards its simplest form.

    `probability` is that of an event that depends on the hyperparameter:

    - for `sd` or `scale`, that it exceeds `bound`;
    - for `tau` or `dispersion`, that its inverse square root, which is a deviation, exceeds `bound`;
    - for `range` or `mixing`, that it is under `bound`;
    - for `rho`, that its size exceeds `bound`.
    """

    bound: float
    probability: float = 0.05
