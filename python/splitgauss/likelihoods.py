"""Likelihoods for a `Posterior`, as functions of the linear predictor eta."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import Doubles
from ._errors import InputError

__all__ = ["Custom", "Likelihood"]


class Likelihood(ABC):
    """What all likelihoods derive from."""

    @abstractmethod
    def _load(self) -> _core.Likelihood:
        """The core's form of it."""


@dataclass(frozen=True)
class Custom(Likelihood):
    """The user's own log-likelihood.

    Minus infinity marks a point outside the support. NaN rejects the proposal, and is counted as a
    divergence. An exception ends the run and is raised again. `f` only ever sees finite eta.

    Args:
        f: Maps eta to the log-likelihood and its gradient. For a kernel that uses no gradient, such as
            `PCN`, the log-likelihood alone will do.
        curvature: Maps eta to minus the second derivative in each of its entries.
        batched: Whether `f` takes shape (k, m) for k chains, and returns shapes (k,) and (k, m).
    """

    f: Callable[[Doubles], Any]
    _: KW_ONLY
    curvature: Callable[[Doubles], ArrayLike] | None = None
    batched: bool = False

    def __post_init__(self) -> None:
        if not (callable(self.f) and (self.curvature is None or callable(self.curvature))):
            raise InputError("a custom likelihood, and its curvature, must be functions")

    def _load(self) -> _core.Likelihood:
        curvature = self.curvature
        return _core.Likelihood.custom(
            self._batch, curvature and (lambda eta: _convert.doubles("the curvature", curvature(eta)).ravel())
        )

    def _batch(self, flat: Doubles, count: int, wants_gradient: bool) -> tuple[Doubles, Doubles | None]:
        etas = flat.reshape(count, -1)
        values, gradients = np.empty(count), np.empty(etas.shape) if wants_gradient else None
        for at in (slice(None),) if self.batched else range(count):
            result = self.f(etas[at])
            value, gradient = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
            values[at] = _shaped("the log-likelihood", value, values[at].shape)
            if gradients is not None:
                if gradient is None:
                    raise InputError("this kernel needs a gradient, so f must return (log-likelihood, gradient)")
                gradients[at] = _shaped("the gradient", gradient, etas[at].shape)
        return values, None if gradients is None else gradients.ravel()


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> Doubles:
    if values is None:
        raise InputError(f"f returned None for {name}")
    array = _convert.doubles(name, values)
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise InputError(f"f returned {name} with shape {array.shape}, not {shape}")
    return array.reshape(shape)
