"""What all terms share: how the core reads them, and how observations find their nodes."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from . import _convert, _core
from ._errors import InputError
from .priors import Prior, _given

_Self = TypeVar("_Self", bound="Term")


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """What all terms derive from."""

    def _describe(self) -> dict[str, Any]:
        """The kind and the fields, as the core takes them."""
        described: dict[str, Any] = {
            "kind": next(
                (base.__name__ for base in type(self).__mro__ if base.__module__ == "splitgauss.terms"), "Term"
            )
        }
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None:
                continue
            if field.type == "Hyperparameter":
                described[name] = _given(name, value)
            elif name == "graph":
                described[name] = _convert.matrix("the graph", value)
            elif field.type in ("int", "int | None"):
                described[name] = _convert.whole(name, value)
            elif field.type in ("bool", "bool | None"):
                described[name] = _convert.flag(name, value)
        if "sd" in described and "tau" in described:
            raise InputError("give a term sd or tau, not both")
        return described

    def _shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return _convert.matrix("the graph", vars(self)["graph"]).shape[:1]

    def _sized(self: _Self, _rows: int | None) -> _Self:
        """The term with its number of nodes filled in."""
        return self

    def _observed(self) -> Any:
        """The design at the observations, or None for the identity."""
        index = vars(self)["index"]
        return None if index is None else self._design(index)

    def _design(self, places: Any) -> Any:
        """The map from the term's values to those at `places`."""
        return by_index(places, self._shape()[0])

    def _labels(self) -> ArrayLike | None:
        """The names of the values, where the user's data have some."""
        return None

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if isinstance(value, int | float | Prior | Term)}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def node_numbers(index: Any) -> NDArray[np.int64]:
    """Whole numbers, which may have been read from a file as floats."""
    array = _convert.doubles("index", index).ravel()
    for (at,) in _convert.not_whole(array)[:1]:
        raise InputError(f"entry {at} of the index is {array[at]}, which is no node's number")
    return array.astype(np.int64)


def by_index(index: Any, nodes: int) -> sp.csr_array:
    """The design in which each observation sees the node that `index` gives it."""
    if nodes > 2 and np.asarray(index).dtype.kind == "b":
        raise InputError("the index holds True and False; for the nodes of a mask, give numpy.flatnonzero(mask)")
    return _core.design_by_index(node_numbers(index), nodes)


@dataclass(frozen=True, eq=False, repr=False)
class Counted(Term):
    """A term of `n` nodes: by default one past the largest index, or one for each observation."""

    n: int | None = None
    """The number of nodes."""

    def _shape(self) -> tuple[int, ...]:
        return (_convert.whole("n", self.n, 1),)

    def _sized(self: _Self, rows: int | None) -> _Self:
        if vars(self)["n"] is not None:
            return self
        index = vars(self)["index"]
        if index is None and rows is None:
            raise InputError("give n or index, since nothing else says how many nodes there are")
        labels = self._labels()
        count = rows if index is None else node_numbers(index).max(initial=0) + 1 if labels is None else np.size(labels)
        return replace(self, n=count)  # type: ignore[call-arg]
