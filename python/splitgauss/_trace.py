"""What a run of chains leaves, and its diagnostics."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _core, _pickles
from ._convert import Doubles
from ._errors import InputError


class Diagnostics(NamedTuple):
    """How well chains have mixed in each unknown."""

    rhat: Doubles
    """Rank-normalised split R-hat; NaN for one chain."""
    ess: Doubles
    """The bulk effective sample size."""
    ess_tail: Doubles
    """The smaller of the effective sample sizes of the 5% and 95% quantiles."""


def diagnose(draws: ArrayLike) -> Diagnostics:
    """The diagnostics of draws of shape (chain, draw, ...), as Stan and ArviZ define them."""
    array = _convert.doubles("the draws", draws)
    if array.ndim < 2:
        raise InputError(f"the draws must have shape (chain, draw, ...), not {array.shape}")
    rest = array.shape[2:]
    found = _core.diagnose(array.ravel(), (array.shape[0], array.shape[1], int(np.prod(rest)))).reshape(-1, 3)
    return Diagnostics(*(column.reshape(rest) for column in found.T.copy()))


def inference_data(groups: dict[str, Any], coords: dict[str, Any], dims: dict[str, list[str]]) -> Any:
    """Groups of arrays as whichever ArviZ is installed holds them."""
    arviz = importlib.import_module("arviz")
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(groups, coords=coords, dims=dims)


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """The draws of a run after warm-up, and its summaries."""

    draws: Doubles
    """The draws, of shape (chain, draw, kept)."""
    kept: NDArray[np.int64]
    """The unknowns that `draws` holds."""
    mean: Doubles
    """The mean of every unknown, over the draws of all chains."""
    sd: Doubles
    """The standard deviation of every unknown, likewise."""
    acceptance: float
    """The share of proposals that were accepted."""
    accepted: Doubles
    """The same for the proposals that led to each draw, of shape (chain, draw)."""
    diverging: NDArray[np.bool_]
    """Whether any of those met NaN or blew up, and was therefore rejected."""
    method: str
    """The kernel's name."""
    warmup: int
    """The iterations that came before the draws."""
    step_size: float | None
    """The step, as given or tuned. It is None where the kernel has none; and so for the rest."""
    n_steps: int | None
    """The steps before each accept test."""
    jitter: float | None
    """The share by which each proposal's step varies."""
    omega: float | None
    """The splitting's omega."""
    degree: int | None
    """The degree of a `Chebyshev` splitting."""

    @property
    def divergences(self) -> int:
        """The number of draws that followed a divergent proposal."""
        return int(self.diverging.sum())

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self.draws)

    @property
    def rhat(self) -> Doubles:
        """Rank-normalised split R-hat of each kept unknown. Over 1.01, chains disagree."""
        return self._diagnostics.rhat

    @property
    def ess(self) -> Doubles:
        """The bulk effective sample size of each kept unknown."""
        return self._diagnostics.ess

    @property
    def ess_tail(self) -> Doubles:
        """The tail effective sample size of each kept unknown."""
        return self._diagnostics.ess_tail

    def to_arviz(self) -> Any:
        """The draws as the variable `x`: an `InferenceData` for ArviZ 0.x, and a `DataTree` for 1.x."""
        statistics = {"acceptance_rate": self.accepted, "diverging": self.diverging}
        groups = {"posterior": {"x": self.draws}, "sample_stats": statistics}
        return inference_data(groups, {"unknown": self.kept}, {"x": ["unknown"]})

    def __repr__(self) -> str:
        chains, draws, kept = self.draws.shape
        return (
            f"<splitgauss.Trace of {self.method}: {chains} chains of {draws} draws, {kept} of {self.mean.size} "
            f"unknowns kept, acceptance {self.acceptance:.3f}, {self.divergences} divergences>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(fields={name: getattr(self, name) for name in self.__dataclass_fields__})

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.check(self, state)
        vars(self).update(state["fields"])
