"""The terms of a linear predictor, for `fit`.

Hyperparameters mean what they do in `models`. Each is a number, one of `priors`, or None for a weak default prior.
A term's size is given by `sd`, or by the precision `tau` = 1/sd².

`index` holds the node, counted from 0, that each observation sees; repeats and unseen nodes are allowed. Without it,
observation i sees node i.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from . import _convert, _core
from ._convert import MatrixLike
from ._domains import Grid, Mesh, check_domain
from ._errors import InputError
from ._term import Counted, Term, by_index, node_numbers
from .models import _stretch
from .priors import Hyperparameter, Prior

__all__ = ["AR1", "BYM2", "CAR", "ICAR", "IID", "Fixed", "Matern", "RandomWalk", "SpaceTime", "Term"]


@dataclass(frozen=True, eq=False, repr=False)
class Fixed(Term):
    """Coefficients of the columns of `X`, each N(0, sd²). For an intercept, include a column of ones.

    Args:
        X: One row for each observation: dense, sparse or a data frame. A vector is one column.
        sd: A number, one for each column, or a prior on one that all share. By default they are wide for the data.
    """

    X: MatrixLike
    sd: ArrayLike | Prior | None = None

    def _describe(self) -> dict[str, Any]:
        if isinstance(self.sd, Prior):
            return {"kind": "Ridge", "sd": self.sd._describe(), "labels": self._labels()}
        sd = None if self.sd is None else _convert.numbers("sd", self.sd)
        return {"kind": "Fixed", "sd": sd, "labels": self._labels()}

    def _shape(self) -> tuple[int, ...]:
        return np.shape(self.X)[1:] or (1,)  # type: ignore[arg-type]

    def _observed(self) -> Any:
        return self._design(self.X)

    def _design(self, places: Any) -> Any:
        rows: Any = places if sp.issparse(places) else _convert.doubles("X", self._in_order(places))
        columns = self._shape()[0]
        if rows.ndim < 2:
            rows = rows.reshape((-1, 1) if columns == 1 else (1, -1))
        if rows.shape[1:] != (columns,):
            raise InputError(f"X has shape {rows.shape}, and needs one row of {columns} covariates for each place")
        return rows

    def _in_order(self, places: Any) -> Any:
        """A data frame's columns are matched by name to those of one that was fitted."""
        fitted, given = (list(getattr(frame, "columns", ())) for frame in (self.X, places))
        if not (fitted and given) or fitted == given:
            return places
        for name in (name for name in fitted if name not in given):
            raise InputError(f"the new rows have no column {name!r}; the fit's are {', '.join(map(str, fitted))}")
        return places[fitted]

    def _labels(self) -> ArrayLike | None:
        return [str(name) for name in self.X.columns] if hasattr(self.X, "columns") else None


@dataclass(frozen=True, eq=False, repr=False)
class IID(Counted):
    """`n` independent N(0, sd²) effects. `index` may also hold names, whose effects come in sorted order."""

    sd: Hyperparameter = None
    _: KW_ONLY
    tau: Hyperparameter = None
    index: ArrayLike | None = None

    def _labels(self) -> NDArray[np.str_] | None:
        index = np.asarray(self.index).ravel()
        has_names = index.dtype.kind in "US" or (index.dtype.kind == "O" and any(isinstance(x, str) for x in index))
        if has_names and index.dtype.kind == "O":
            for at in (at for at, name in enumerate(index) if not isinstance(name, str)):
                raise InputError(f"entry {at} of the index is {index[at]!r}, and others are names")
        return np.unique(index.astype(str)) if has_names else None

    def _design(self, places: Any) -> Any:
        if (labels := self._labels()) is None:
            return super()._design(places)
        names = np.asarray(places).astype(str).ravel()
        for name in names[~np.isin(names, labels)][:1]:
            raise InputError(f"{str(name)!r} is not among the names in the index")
        return by_index(np.searchsorted(labels, names), self._shape()[0])


@dataclass(frozen=True, eq=False, repr=False)
class RandomWalk(Counted):
    """A walk of `n` values whose differences of this `order` are independent N(0, sd²).

    If `centred` it sums to zero, and by default it does where another term, such as an intercept, sets the level.
    The data determine its other flat directions, such as the slope of a walk of order 2.
    """

    order: int = 1
    cyclic: bool = False
    sd: Hyperparameter = None
    _: KW_ONLY
    tau: Hyperparameter = None
    centred: bool | None = None
    index: ArrayLike | None = None

    def _sized(self, rows: int | None) -> RandomWalk:
        # The default prior is scaled to the whole walk, so calendar years as nodes would flatten the part that is seen.
        if self.n is None and self.index is not None and (nodes := node_numbers(self.index)).size:
            first, last = nodes.min(), nodes.max()
            if first > last - first + 1:
                raise InputError(
                    f"the index runs from {first} to {last}, and nodes are counted from 0; subtract {first} from it, "
                    f"or give n if the walk does start {first} steps before the data"
                )
        return super()._sized(rows)


@dataclass(frozen=True, eq=False, repr=False)
class AR1(Counted):
    """A stationary series of `n` values, with correlation `rho` between neighbours and marginal deviation `sd`."""

    rho: Hyperparameter = None
    sd: Hyperparameter = None
    _: KW_ONLY
    tau: Hyperparameter = None
    index: ArrayLike | None = None


@dataclass(frozen=True, eq=False, repr=False)
class CAR(Term):
    """The proper conditional autoregression with precision tau (D - alpha W). A lone node is N(0, 1/tau)."""

    graph: MatrixLike
    alpha: Hyperparameter = None
    tau: Hyperparameter = None
    _: KW_ONLY
    sd: Hyperparameter = None
    index: ArrayLike | None = None

    def _describe(self) -> dict[str, Any]:
        described = super()._describe()
        return described if "sd" in described else {"tau": "default"} | described


@dataclass(frozen=True, eq=False, repr=False)
class ICAR(Term):
    """The intrinsic conditional autoregression. It sums to zero on each component, and a lone node is N(0, sd²).

    If `scaled`, `sd` is the geometric mean of the deviations on each component; if not, the precision is tau (D - W).
    """

    graph: MatrixLike
    sd: Hyperparameter = None
    scaled: bool = True
    _: KW_ONLY
    tau: Hyperparameter = None
    index: ArrayLike | None = None


@dataclass(frozen=True, eq=False, repr=False)
class BYM2(Term):
    """sd * (sqrt(mixing) * a scaled `ICAR` + sqrt(1 - mixing) * independent effects).

    Beside the sum, the fit keeps the first part under the term's name with `.structured` added.
    """

    graph: MatrixLike
    sd: Hyperparameter = None
    mixing: Hyperparameter = None
    _: KW_ONLY
    tau: Hyperparameter = None
    index: ArrayLike | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Matern(Term):
    """A Matérn field at the nodes of `domain`, as `models.matern` makes it.

    Observations lie at the coordinates `at`, or at the nodes `index`. Places to predict at are coordinates, or
    without `at` a flat array of integers for nodes.
    """

    domain: Grid | Mesh
    range: Hyperparameter = None
    sd: Hyperparameter = None
    alpha: int = 2
    _: KW_ONLY
    tau: Hyperparameter = None
    anisotropy: ArrayLike | None = None
    at: ArrayLike | None = None
    index: ArrayLike | None = None

    def __post_init__(self) -> None:
        check_domain(self.domain)
        if self.at is not None and self.index is not None:
            raise InputError("give a term at or index, not both")

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | {"domain": self.domain._core, "anisotropy": _stretch(self.anisotropy)}

    def _shape(self) -> tuple[int, ...]:
        return (self.domain.size,)

    def _observed(self) -> Any:
        if self.index is not None:
            return by_index(self.index, self.domain.size)
        return None if self.at is None else self._design(self.at)

    def _design(self, places: Any) -> Any:
        # A term that was given nodes is asked for nodes, unless the places are clearly coordinates.
        if self.at is None and np.ndim(places) == 1 and np.asarray(places).dtype.kind in "iu":
            return by_index(places, self.domain.size)
        return self.domain.projector(places)


@dataclass(frozen=True, eq=False, repr=False)
class SpaceTime(Term):
    """The separable field whose covariance is the Kronecker product of those of two terms.

    A draw has shape (times, nodes). Each part takes its own `index` or `at`; with neither, there is an observation at
    every node at every time, the node changing fastest. Places to predict at are a pair (times, places).

    Args:
        time: `AR1`, `IID` or `RandomWalk`. A walk has no level or trend here, since those belong to main effects.
        space: `Matern`, `CAR`, `ICAR` or `IID`. Its `sd` is that of the whole field, unless `time` has one too.
    """

    time: Term
    space: Term

    def __post_init__(self) -> None:
        if not isinstance(self.time, AR1 | IID | RandomWalk) or not isinstance(self.space, Matern | CAR | ICAR | IID):
            raise InputError("time must be an AR1, IID or RandomWalk term, and space a Matern, CAR, ICAR or IID term")

    def _describe(self) -> dict[str, Any]:
        return {"kind": "SpaceTime", "time": self.time, "space": self.space}

    def _shape(self) -> tuple[int, ...]:
        return self.time._shape() + self.space._shape()

    def _sized(self, _rows: int | None) -> SpaceTime:
        return replace(self, time=self.time._sized(None), space=self.space._sized(None))

    def _observed(self) -> Any:
        time, space = self.time._observed(), self.space._observed()
        if (time is None) != (space is None):
            raise InputError("say where the observations are in both time and space, or in neither")
        return None if time is None else _product(time, space)

    def _design(self, places: Any) -> Any:
        if not (isinstance(places, tuple | list) and len(places) == 2):
            raise InputError("the places of a space-time term are a pair (times, places)")
        space = self.space._design(places[1])
        times = np.full(space.shape[0], places[0]) if np.ndim(places[0]) == 0 else places[0]
        return _product(self.time._design(times), space)


def _product(time: Any, space: Any) -> sp.csr_array:
    return _core.design_product(_convert.matrix("the times", time), _convert.matrix("the places", space))
