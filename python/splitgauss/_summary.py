"""Marginal summaries, and numbers that come with an error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import Doubles


class Estimate(NamedTuple):
    """A number with its standard error, which is 0 when it is exact."""

    value: float
    error: float

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The normal marginal of each unknown, or of each row of a linear map."""

    mean: Doubles
    """The means, which have no Monte Carlo error."""
    sd: Doubles
    """The standard deviations."""
    sd_error: Doubles
    """Their standard errors, which are 0 when they are exact."""
    draws: int
    """The draws that were made: 0 when it is exact."""
    above: Doubles
    """The levels of `exceedance`."""

    @property
    def exceedance(self) -> Doubles:
        """The probability of exceeding each level in `above`: one row for each, or a vector for a single number."""
        rows = [_core.exceedance(self.mean, self.sd, level) for level in self.above.flat]
        return np.reshape(rows, self.above.shape + self.mean.shape)

    def quantile(self, q: ArrayLike) -> Doubles:
        """Each marginal's quantile at probability `q`: a vector for a number, and one row for each of a list."""
        probabilities = _convert.doubles("q", q)
        rows = [_core.quantile(self.mean, self.sd, probability) for probability in probabilities.flat]
        return np.reshape(rows, probabilities.shape + self.mean.shape)

    def __repr__(self) -> str:
        return (
            f"<splitgauss.Summary of {len(self.mean)} values, {f'from {self.draws} draws' if self.draws else 'exact'}>"
        )
