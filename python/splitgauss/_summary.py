"""Marginal summaries, and numbers that come with an error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import Doubles, Matrix, RngLike
from ._errors import InputError
from ._operator import MapLike, Operator, linear_map

Columns: TypeAlias = tuple[Doubles, Doubles, Doubles, int]


class Estimate(NamedTuple):
    """A number with its standard error, which is 0 when it is exact."""

    value: float
    error: float

    def __float__(self) -> float:
        return self.value


class Request(NamedTuple):
    """The arguments of a summary, converted for the core."""

    draws: int
    key: int
    rows: Matrix | Operator | None
    levels: Doubles
    start: int

    @classmethod
    def of(cls, draws: int, rng: RngLike, of: MapLike | None, above: ArrayLike, start: int) -> Request:
        levels = _convert.doubles("above", above).copy()
        if np.isnan(levels).any():
            raise InputError("a level in above is NaN")
        rows = None if of is None else linear_map("of", of)
        return cls(_convert.whole("draws", draws, 1), _convert.key(rng), rows, levels, _convert.whole("start", start))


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
        rows = [_core.exceedance(*self._marginals, level) for level in self.above.flat]
        return np.reshape(rows, self.above.shape + self.mean.shape)

    def quantile(self, q: ArrayLike) -> Doubles:
        """Each marginal's quantile at probability `q`: a vector for a number, and one row for each of a list."""
        probabilities = _convert.doubles("q", q)
        rows = [_core.quantile(*self._marginals, probability) for probability in probabilities.flat]
        return np.reshape(rows, probabilities.shape + self.mean.shape)

    @property
    def _marginals(self) -> tuple[Doubles, Doubles]:
        return _convert.doubles("mean", self.mean), _convert.doubles("sd", self.sd)

    def __repr__(self) -> str:
        return (
            f"<splitgauss.Summary of {len(self.mean)} values, {f'from {self.draws} draws' if self.draws else 'exact'}>"
        )
