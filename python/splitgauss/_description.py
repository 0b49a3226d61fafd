"""What describes a Gaussian, converted for the core and for pickles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from . import _convert
from ._convert import Doubles, Matrix
from ._errors import InputError
from ._operator import Operator


class Description(NamedTuple):
    """A Gaussian's parts. One that is left out is absent, or in an update, kept."""

    precision: Matrix | None = None
    triangle: str | None = None
    low_rank: Matrix | None = None
    matrix_free: Sequence[tuple[Operator, Doubles | None]] = ()
    null_space: Matrix | str | None = None
    constraints: tuple[Matrix, Doubles] | None = None
    spectrum: tuple[float, float] | None = None
    preconditioner: Matrix | None = None
    mean: Doubles | None = None
    shift: Doubles | None = None
    plan: dict[str, Any] | None = None
    observed: Matrix | None = None
    shift_parts: tuple[Doubles, Doubles] | None = None


def describe(
    size: int | None,
    precision: Any,
    mean: Any,
    shift: Any,
    triangle: Any,
    null_space: Any,
    spectrum: Any,
    preconditioner: Any = None,
) -> Description:
    """The description that a user's arguments give. `size` is that of the Gaussian being updated, if there is one."""
    matrix, matrix_free = None, []
    if hasattr(precision, "matvec"):
        if triangle is not None:
            raise InputError("triangle is for a matrix: an operator must multiply by both halves")
        operator = Operator("the precision", precision)
        size, matrix_free = operator.shape[0], [(operator, None)]
    elif precision is not None or size is None:
        matrix = _convert.matrix("the precision", precision)
        size = matrix.shape[0]
    return Description(
        precision=matrix,
        triangle=None if triangle is None else str(triangle),
        matrix_free=matrix_free,
        mean=_convert.vector("the mean", mean, size),
        shift=_convert.vector("the shift", shift, size),
        null_space=None if null_space is None else _null_space(null_space),
        spectrum=None if spectrum is None else _spectrum(spectrum),
        preconditioner=None if preconditioner is None else _preconditioner(preconditioner),
    )


def _null_space(columns: Any) -> Matrix | str:
    if isinstance(columns, str):
        if columns != "components":
            raise InputError(f'null_space must be "components" or columns that span it, not {columns!r}')
        return columns
    if not sp.issparse(columns):
        columns = _convert.doubles("the null space", columns)
    return _convert.matrix("the null space", columns.reshape(-1, 1) if columns.ndim == 1 else columns)


def _spectrum(bounds: Any) -> tuple[float, float]:
    pair = _convert.doubles("spectrum", bounds)
    if pair.shape != (2,):
        raise InputError(f"spectrum must be a pair of bounds (lower, upper), not {bounds!r}")
    return float(pair[0]), float(pair[1])


def _preconditioner(like: Any) -> Matrix:
    if hasattr(like, "matvec"):
        raise InputError("preconditioner must be a matrix that is like the precision, or its diagonal; not an operator")
    if not sp.issparse(like) and (like := _convert.doubles("the preconditioner", like)).ndim == 1:
        like = sp.diags_array(like)
    return _convert.matrix("the preconditioner", like)


def stored(value: Any) -> Any:
    """The core's fields with each matrix as a plain tuple of arrays, so that a pickle needs no class of SciPy's."""
    if sp.issparse(value):
        return tuple(_convert.matrix("a matrix", value))
    if isinstance(value, dict):
        return {name: stored(item) for name, item in value.items()}
    return tuple(map(stored, value)) if isinstance(value, tuple) else value


def flat(name: str, values: Any) -> Doubles:
    """A number, or an array with at most one long axis, as a vector."""
    array = _convert.doubles(name, values)
    if array.ndim > 1 and array.size not in array.shape:
        raise InputError(f"{name} must be a number or a vector, not an array of shape {array.shape}")
    return np.ravel(array)
