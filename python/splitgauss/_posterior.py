"""A Gaussian prior with a likelihood."""

from __future__ import annotations

import copy
from typing import Any

from numpy.typing import ArrayLike

from . import _convert, _core, _pickles
from ._convert import MatrixLike
from ._errors import InputError
from ._gaussian import Gaussian
from .likelihoods import Likelihood, Observations
from .splittings import Custom


class Posterior:
    """The density proportional to prior(x) times the likelihood at eta = Bx + offset. `mcmc` samples it.

    Args:
        prior: A `Gaussian`.
        likelihood: One of `likelihoods`.
        design: B, as any SciPy sparse array or matrix, or a dense array; the identity by default.
        offset: A number, or one for each row of B.
    """

    def __init__(
        self, prior: Gaussian, likelihood: Likelihood, design: MatrixLike | None = None, offset: ArrayLike | None = 0
    ) -> None:
        if not isinstance(prior, Gaussian):
            raise InputError(f"the prior must be a splitgauss.Gaussian, not {type(prior).__name__}")
        if not isinstance(likelihood, Likelihood):
            raise InputError(
                f"the likelihood must come from splitgauss.likelihoods, such as Custom, not {likelihood!r}"
            )
        self._prior, self._likelihood = prior, likelihood
        self._design = None if design is None else copy.deepcopy(_convert.matrix("the design", design))
        offsets = _convert.doubles("the offset", 0 if offset is None else offset)
        if isinstance(likelihood, Observations):
            likelihood._check_offset(offsets)
        self._offset = offsets.flatten()
        self._load()

    def _load(self) -> None:
        self._core = _core.Posterior(self._prior._core, self._likelihood._load(), self._design, self._offset)

    @property
    def prior(self) -> Gaussian:
        """The prior."""
        return self._prior

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood."""
        return self._likelihood

    @property
    def size(self) -> int:
        """The number of unknowns, n."""
        return self._prior.size

    def laplace(self) -> Gaussian:
        """The Gaussian with the posterior's mode as its mean, and the Hessian there as its precision."""
        settings = self._prior._settings
        if isinstance(settings.method, Custom):
            settings = settings._replace(method="auto")
        return Gaussian._from_core(self._core.laplace(), settings, self._prior._recipe)

    def __repr__(self) -> str:
        return f"<splitgauss.Posterior of {self.size} unknowns, with a {type(self._likelihood).__name__} likelihood>"

    def __getstate__(self) -> dict[str, Any]:
        design = None if self._design is None else tuple(self._design)
        return _pickles.stamped(parts=(self._prior, self._likelihood, design, self._offset))

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.check(self, state)
        self._prior, self._likelihood, self._design, self._offset = state["parts"]
        self._load()
