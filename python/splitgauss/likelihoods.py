"""Likelihoods for a `Posterior`, as functions of the linear predictor eta."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core, _pickles
from ._callbacks import callback
from ._convert import Doubles
from ._errors import InputError

__all__ = ["Binomial", "Custom", "Likelihood", "NegativeBinomial", "Normal", "Poisson", "StudentT"]


class Unknown:
    """What stands for a parameter that `fit` is to sample: the base of everything in `priors`."""


class Likelihood(ABC):
    """What all likelihoods derive from."""

    @abstractmethod
    def _load(self) -> _core.Likelihood:
        """The core's form of it."""


class Observations(Likelihood):
    """Independent observations, one for each entry of eta. A `y` that is NaN or masked is missing."""

    y: Doubles
    """The observations, flat."""
    _shape: tuple[int, ...]
    """The shape that they were given in."""

    def __init__(self, y: ArrayLike, **settings: ArrayLike | Unknown | None) -> None:
        given = _convert.filled("y", y)
        self.y, self._shape = given.flatten(), given.shape
        self._settings = {
            name: value if value is None or isinstance(value, Unknown) else _convert.filled(name, value).copy()
            for name, value in settings.items()
        }
        for name in self._unknowns().keys() & {"exposure", "trials"}:
            raise InputError(f"{name} must be a number, or one for each row")
        for name, value in self._settings.items():
            if isinstance(value, np.ndarray):
                _check_laid_out_alike(name, value, given.shape)
        self._core = self._build()

    def _check_offset(self, offset: Doubles) -> None:
        if sum(length > 1 for length in self._shape) > 1:
            _check_laid_out_alike("the offset", offset, self._shape)

    def _unknowns(self) -> dict[str, Unknown | None]:
        """The parameters that have no value: each with its prior, or None for the default one."""
        return {name: value for name, value in self._settings.items() if not isinstance(value, np.ndarray)}

    def _build(self) -> _core.Likelihood:
        """The core's form, with 1 for each parameter that has no value."""
        values = self._settings | dict.fromkeys(self._unknowns(), np.ones(()))
        (_, sizes), *shapes = values.items()
        shape = _convert.number(*shapes[0]) if shapes else 1.0
        family = next(kind.__name__ for kind in type(self).__mro__ if kind.__module__ == __name__)
        return _core.Likelihood.built_in(family, self.y, np.ravel(np.asarray(sizes)), shape)

    def _load(self) -> _core.Likelihood:
        for name in self._unknowns():
            raise InputError(
                f"{type(self).__name__} needs a number for {name} here; splitgauss.fit samples an unknown one"
            )
        return self._core

    def logpdf(self, eta: ArrayLike) -> Doubles:
        """The log density of each observation, or 0 for a missing one, for eta of shape (..., rows)."""
        core, array = self._load(), _convert.doubles("eta", eta)
        if array.shape[-1:] != self.y.shape:
            raise InputError(f"eta has shape {array.shape}, and there are {self.y.size} observations")
        return core.pointwise(array.ravel()).reshape(array.shape)

    def __repr__(self) -> str:
        return f"<splitgauss.likelihoods.{type(self).__name__} of {self.y.size} observations>"

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(y=self.y.reshape(self._shape), settings=self._settings)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.check(self, state)
        self.y, self._shape, self._settings = state["y"].ravel(), state["y"].shape, state["settings"]
        self._core = self._build()


class Normal(Observations):
    """y ~ N(eta, sd²). `sd` is a number or one for each row; for `fit`, a prior, or None for the default prior."""

    def __init__(self, y: ArrayLike, sd: ArrayLike | Unknown | None = None) -> None:
        super().__init__(y, sd=sd)


class Poisson(Observations):
    """y ~ Poisson(exposure * exp(eta)). `exposure` is a number or one for each row."""

    def __init__(self, y: ArrayLike, exposure: ArrayLike = 1) -> None:
        super().__init__(y, exposure=exposure)


class Binomial(Observations):
    """y successes in `trials` trials with log odds eta. `trials` is a number or one for each row."""

    def __init__(self, y: ArrayLike, trials: ArrayLike = 1) -> None:
        super().__init__(y, trials=trials)


class NegativeBinomial(Observations):
    """Counts with mean mu = exposure * exp(eta) and variance mu + mu²/dispersion.

    `dispersion` is a number; for `fit`, a prior, or None for the default prior.
    """

    def __init__(self, y: ArrayLike, dispersion: float | Unknown | None = None, exposure: ArrayLike = 1) -> None:
        super().__init__(y, exposure=exposure, dispersion=dispersion)


class StudentT(Observations):
    """(y - eta)/scale has Student's t distribution with `df` degrees of freedom.

    `scale` is a number or one for each row. For `fit`, either may be a prior, or None for the default prior.
    """

    def __init__(self, y: ArrayLike, df: float | Unknown | None = 4, scale: ArrayLike | Unknown | None = None) -> None:
        super().__init__(y, scale=scale, df=df)


@dataclass(frozen=True)
class Custom(Likelihood):
    """The user's own log-likelihood.

    Minus infinity marks a point outside the support. NaN rejects the proposal, and is counted as a
    divergence. An exception ends the run and is raised again. `f` only ever sees finite eta.

    Args:
        f: Maps eta to the log-likelihood and its gradient. For a kernel that uses no gradient, such as
            `PCN`, the log-likelihood alone will do.
        curvature: Maps one eta, even if `f` is batched, to minus the second derivative in each of its entries, or
            to one number for all. Without it, differences of the gradient serve.
        batched: Whether `f` takes shape (k, m) for k chains, and returns shapes (k,) and (k, m).
        check: Whether `check_gradient` runs before a search for the mode, as the default kernel makes.
    """

    f: Callable[[Doubles], Any]
    _: KW_ONLY
    curvature: Callable[[Doubles], ArrayLike] | None = None
    batched: bool = False
    check: bool = True

    def __post_init__(self) -> None:
        if not (callable(self.f) and (self.curvature is None or callable(self.curvature))):
            raise InputError("a custom likelihood, and its curvature, must be functions")

    def check_gradient(self, eta: ArrayLike) -> None:
        """Compare the gradient with finite differences near `eta`. An `InputError` names an entry that is wrong."""
        point = _convert.doubles("eta", eta).ravel()
        if not (point.size and np.isfinite(point).all()):
            raise InputError("eta must hold finite numbers")
        self._load().check_gradient(point)

    def _load(self) -> _core.Likelihood:
        curvature = self.curvature
        return _core.Likelihood.custom(
            self._batch,
            curvature and (lambda eta: _curvatures(curvature, eta)),
            _convert.flag("check", self.check),
        )

    @callback
    def _batch(self, flat: Doubles, count: int, wants_gradient: bool) -> tuple[Doubles, Doubles | None]:
        etas = flat.reshape(count, -1)
        values, gradients = np.empty(count), np.empty(etas.shape) if wants_gradient else None
        # Searches and trajectories go where numbers overflow, and turn back.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for at in (slice(None),) if self.batched else range(count):
                result = self.f(eta := etas[at])
                value, gradient = result if isinstance(result, (tuple, list)) and len(result) == 2 else (result, None)
                is_plain = isinstance(value, float) and not self.batched
                values[at] = value if is_plain else _shaped("the log-likelihood", value, eta.shape[:-1])
                if gradients is not None:
                    if gradient is None:
                        raise InputError("this kernel needs a gradient, so f must return (log-likelihood, gradient)")
                    gradients[at] = _shaped("the gradient", gradient, eta.shape)
        return values, None if gradients is None else gradients.ravel()


def _check_laid_out_alike(name: str, values: Doubles, shape: tuple[int, ...]) -> None:
    """Refuses a table that would not line up with a `y` of this shape when both are flattened."""
    if values.squeeze().ndim > 1 and values.shape != shape:
        raise InputError(f"{name} has shape {values.shape}, and y has {shape}")


@callback
def _curvatures(function: Callable[[Doubles], ArrayLike], eta: Doubles) -> Doubles:
    found = _convert.doubles("the curvature", function(eta))
    return found.ravel() if found.ndim else np.full(eta.size, found)


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> Doubles:
    if values is None:
        raise InputError(f"f returned None for {name}")
    array = _convert.doubles(name, values)
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise InputError(f"f returned {name} with shape {array.shape}, not {shape}")
    return array.reshape(shape)
