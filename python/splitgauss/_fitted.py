"""What a fit leaves: its draws by name, predictions from them, and ArviZ's form of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core, _pickles
from ._convert import Doubles, Matrix
from ._errors import InputError
from ._summary import Summary
from ._trace import diagnose, inference_data
from .likelihoods import Observations
from .terms import SpaceTime, Term


@contextmanager
def about(name: str) -> Iterator[None]:
    """Names a term in any complaint about input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"term {name!r}: {error}") from None


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Summary):
    """The posterior of the linear predictor at some places. Its quantiles and chances are those of the draws."""

    _chains: int
    _parts: list[tuple[Matrix, Doubles]]
    _offset: Doubles

    def _rows(self, shape: tuple[int, ...], levels: list[float], probabilities: list[float]) -> Doubles:
        return np.reshape(_core.predict(self._parts, self._offset, levels, probabilities)[3:], shape + self.mean.shape)

    @cached_property
    def exceedance(self) -> Doubles:
        """The probability of exceeding each level in `above`: one row for each, or a vector for a single number."""
        return self._rows(self.above.shape, _convert.numbers("above", self.above), [])

    def quantile(self, q: ArrayLike) -> Doubles:
        """Each place's quantile at probability `q`: a vector for a number, and one row for each of a list."""
        return self._rows(np.shape(q), [], _convert.numbers("q", q))

    def values(self) -> Doubles:
        """The draws themselves, of shape (chain, draw, place)."""
        return _core.predictor(self._parts, self._offset).reshape(self._chains, self.draws // self._chains, -1)


class _ByName(Mapping[str, Doubles]):
    """A statistic of each of a fit's quantities, found when it is asked for."""

    def __init__(self, fit: Fit, statistic: Callable[[Doubles], Doubles]) -> None:
        self._fit, self._statistic = fit, statistic

    def __getitem__(self, name: str) -> Doubles:
        return self._statistic(self._fit[name])[()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fit)

    def __len__(self) -> int:
        return len(self._fit)

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Mapping[str, Doubles]):
    """The draws of a fit by name, each of shape (chain, draw, ...). It prints as a table, with the priors.

    The names are those of the terms, and of their hyperparameters as in "area.sd" and "likelihood.sd". A known
    hyperparameter, and the `tau` of an `sd` or the reverse, can be looked up too, though they are not listed.
    """

    method: str
    """The sampler: "marginal" for a normal likelihood, "joint" for another, "alternating" with no factor."""
    warmup: int
    """The iterations that came before the draws."""
    thin: int
    """The iterations for each draw."""
    table: str
    """What is printed."""
    priors: dict[str, str]
    """The prior of each hyperparameter and of the fixed effects, defaults included."""
    accepted: Doubles
    """The acceptance probability of the hyperparameters' moves, of shape (chain, draw)."""
    field_accepted: Doubles
    """The same for the moves of the terms' values."""
    _sampled: dict[str, Doubles]
    _implied: dict[str, Doubles]
    _strides: dict[str, int]
    _terms: dict[str, Term]
    _designs: dict[str, Matrix | None]
    _offset: Doubles
    _observations: Observations | None

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Doubles:
        try:
            return (self._sampled | self._implied)[name]
        except KeyError:
            raise KeyError(f"the fit has no {name!r}, only {', '.join(self)}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._sampled)

    def __len__(self) -> int:
        return len(self._sampled)

    def __repr__(self) -> str:
        return self.table

    @property
    def acceptance(self) -> float:
        """The share of the hyperparameters' moves that were accepted."""
        return float(self.accepted.mean())

    @property
    def mean(self) -> Mapping[str, Doubles]:
        """The posterior means, by name."""
        return _ByName(self, lambda draws: draws.mean((0, 1)))

    @property
    def sd(self) -> Mapping[str, Doubles]:
        """The posterior standard deviations, by name."""
        return _ByName(self, lambda draws: draws.std((0, 1), ddof=1))

    @property
    def rhat(self) -> Mapping[str, Doubles]:
        """Rank-normalised split R-hat, by name."""
        return _ByName(self, lambda draws: diagnose(draws).rhat)

    @property
    def ess(self) -> Mapping[str, Doubles]:
        """The bulk effective sample sizes, by name."""
        return _ByName(self, lambda draws: diagnose(draws).ess)

    def _stride(self, names: Mapping[str, Any]) -> int:
        """The spacing of the draws that all of these quantities kept."""
        return max((self._strides.get(name, 1) for name in names), default=1)

    def _spaced(self, name: str, stride: int) -> Doubles:
        return self[name][:, :: stride // self._strides.get(name, 1)]

    def _parts(self, designs: dict[str, Matrix]) -> list[tuple[Matrix, Doubles]]:
        stride = self._stride(designs)
        return [(design, self._spaced(name, stride).ravel()) for name, design in designs.items()]

    def _at_observations(self) -> dict[str, Matrix]:
        def identity(name: str) -> Matrix:
            nodes = self[name][0, 0].size
            return _convert.matrix(name, _core.design_by_index(np.arange(nodes, dtype=np.int64), nodes))

        return {name: identity(name) if design is None else design for name, design in self._designs.items()}

    def predict(
        self, places: Mapping[str, Any] | None = None, *, above: ArrayLike = (), offset: ArrayLike | None = None
    ) -> Prediction:
        """Summarise the linear predictor. It holds no noise of the likelihood, and no exposure.

        Args:
            places: For each term to be summed, where to take it: rows of covariates for `Fixed`, coordinates for
                `Matern`, a pair (times, places) for `SpaceTime`, and nodes for the rest. Terms that are not named
                are left out. By default, all terms at the observations.
            above: Levels for `exceedance`.
            offset: What to add: by default nothing, or at the observations the fit's offset.
        """
        designs = self._at_observations() if places is None else {}
        if not isinstance(places, Mapping | None):
            raise InputError(f"places must be a dictionary by the name of a term: {', '.join(self._terms)}")
        for name, where in (places or {}).items():
            if name not in self._terms:
                raise InputError(f"the fit has no term {name!r}, only {', '.join(self._terms)}")
            with about(name):
                designs[name] = _convert.matrix("the design", self._terms[name]._design(where).copy())
        usual = self._offset if places is None else 0
        added, parts = _convert.doubles("offset", usual if offset is None else offset).flatten(), self._parts(designs)
        mean, sd, error = _core.predict(parts, added, [], [])
        chains, draws = self.accepted[:, :: self._stride(designs)].shape
        return Prediction(mean, sd, error, chains * draws, _convert.doubles("above", above), chains, parts, added)

    def log_likelihood(self) -> Doubles:
        """Each observation's log density in each draw, of shape (chain, draw, row). A missing one's is 0."""
        if self._observations is None:
            raise InputError("a custom likelihood gives only its sum, and no log density for each observation")
        stride, unknowns = self._stride(self._terms), self._observations._unknowns()
        drawn = {name == "df": self._spaced(f"likelihood.{name}", stride).ravel() for name in unknowns}
        scales, dofs = (drawn.get(is_dof, np.empty(0)) for is_dof in (False, True))
        parts = self._parts(self._at_observations())
        values = _core.log_likelihood(parts, self._offset, self._observations._core, scales, dofs)
        return values.reshape(len(self.accepted), -1, self._observations.y.size)

    def to_arviz(self, *, log_likelihood: bool = True) -> Any:
        """An `InferenceData` for ArviZ 0.x, and a `DataTree` for 1.x. Rows that are missing from `y` are left out.

        Where large terms kept only some draws, so does all of this.
        """
        stride, dims, coords = self._stride(self), {}, {}
        for name, term in self._terms.items():
            parts = {"time": term.time, "node": term.space} if isinstance(term, SpaceTime) else {"dim": term}
            for axis, part in parts.items():
                labels, count = part._labels(), part._shape()[0]
                has_labels = labels is not None and np.size(labels) == count
                coords[f"{name}_{axis}"] = labels if has_labels else np.arange(count)
            for quantity in {name, f"{name}.structured"} & self._sampled.keys():
                dims[quantity] = [f"{name}_{axis}" for axis in parts]
        statistics = {"acceptance_rate": self.accepted, "field_acceptance_rate": self.field_accepted}
        groups = {
            "posterior": {name: self._spaced(name, stride) for name in self},
            "sample_stats": {name: values[:, ::stride] for name, values in statistics.items()},
        }
        if self._observations is not None:
            y, seen = "observed" if "y" in self else "y", np.flatnonzero(~np.isnan(self._observations.y))
            dims[y], coords["observation"] = ["observation"], seen
            groups["observed_data"] = {y: self._observations.y[seen]}
            if log_likelihood:
                groups["log_likelihood"] = {y: self.log_likelihood()[..., seen]}
        return inference_data(groups, coords, dims)

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(fields=vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.check(self, state)
        vars(self).update(_convert.aligned(state["fields"]))
