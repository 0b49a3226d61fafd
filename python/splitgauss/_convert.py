"""Users' arguments as the plain arrays and numbers that the core takes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError

Doubles: TypeAlias = NDArray[np.float64]
MatrixLike: TypeAlias = "sp.sparray[Any, Any] | sp.spmatrix[Any] | ArrayLike"
RngLike: TypeAlias = (
    int | np.integer[Any] | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None
)

_NARROW, _WIDE, _DOUBLE = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.float64)
_NO_INDICES = np.empty(0, _NARROW)


class Matrix(NamedTuple):
    """A matrix as it is stored. The core copies and checks it."""

    layout: str
    shape: tuple[int, int]
    indices: tuple[NDArray[Any], NDArray[Any]]
    values: Doubles


def doubles(name: str, values: ArrayLike) -> Doubles:
    """An aligned, contiguous array of doubles, which is `values` itself where that already is one."""
    if type(values) is np.ndarray and values.dtype == _DOUBLE and values.flags.carray:
        return values
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries")
    try:
        array = np.asarray(values.toarray() if sp.issparse(values) else values)  # type: ignore[union-attr, unused-ignore]
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} is not an array of real numbers: {error}") from None
    if array.dtype.kind == "c":
        place = "".join(f", as at {tuple(at.tolist())}" for at in np.argwhere(array.imag)[:1])
        raise InputError(f"{name} has complex values{place}; only real ones can be sampled")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    array = array.astype(np.float64, order="C", copy=False)
    return array if array.flags.aligned else array.copy()


def filled(name: str, values: ArrayLike) -> Doubles:
    """As `doubles`, with NaN for masked entries."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, doubles(name, values.filled(0)))
    return doubles(name, values)


def aligned(value: Any) -> Any:
    """`value` with each array in it aligned. Those that were unpickled from a network buffer may not be."""
    if isinstance(value, np.ndarray):
        return np.require(value, requirements="A")
    if isinstance(value, dict):
        return {name: aligned(item) for name, item in value.items()}
    return type(value)(map(aligned, value)) if type(value) in (tuple, list) else value


def matrix(name: str, source: Any) -> Matrix:
    """Any SciPy sparse array or matrix, or a dense array."""
    if sp.issparse(source):
        return _sparse(name, source)
    if hasattr(source, "matvec"):
        raise InputError(f"{name} must be a matrix with entries here, not an operator")
    if isinstance(source, str | PathLike):
        raise InputError(f"{name} must be a matrix, not the name {str(source)!r}; use read_matrix or read_graph")
    dense = doubles(name, source)
    return Matrix("dense", _shape(name, dense.shape), (_NO_INDICES, _NO_INDICES), dense.ravel())


def _sparse(name: str, source: Any) -> Matrix:
    shape, layout = _shape(name, source.shape), source.format
    if layout not in ("csr", "csc", "coo"):
        source, layout = source.tocsr(), "csr"
    if source.data.dtype.kind == "c":
        imaginary = source.tocoo()
        place = "".join(
            f", as at ({imaginary.row[k]}, {imaginary.col[k]})" for k in imaginary.data.imag.nonzero()[0][:1]
        )
        raise InputError(f"{name} has complex values{place}; only real ones can be sampled")
    first, second = (source.row, source.col) if layout == "coo" else (source.indptr, source.indices)
    kind = _NARROW if first.dtype == second.dtype == _NARROW else _WIDE
    return Matrix(layout, shape, (_plain(first, kind), _plain(second, kind)), doubles(name, source.data))


def _plain(array: NDArray[Any], kind: np.dtype[Any]) -> NDArray[Any]:
    return array if array.dtype == kind and array.flags.carray else np.require(array, kind, ["C", "A"])


def _shape(name: str, shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise InputError(f"{name} must be a matrix, not an array of shape {shape}")
    return shape[0], shape[1]


def vector(name: str, values: ArrayLike | None, size: int) -> Doubles | None:
    """A number for all entries, or an array of shape (n,), (n, 1) or (1, n). The core checks n."""
    if values is None:
        return None
    array = doubles(name, values)
    if array.ndim == 1:
        return array
    if array.ndim == 0:
        return np.full(size, array)
    if array.ndim > 2 or array.size not in array.shape:
        raise InputError(f"{name} has shape {array.shape}, and the precision has {size} unknowns")
    return array.ravel()


def whole(name: str, value: Any, least: int = 0) -> int:
    """A whole number that the core can count to. `1e4` will do."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number < 2**64:
        raise InputError(f"{name} must be from {least} to 2**64 - 1, not {number}")
    return number


def optional_whole(name: str, value: Any, least: int = 0) -> int | None:
    """A whole number, or None for the default."""
    return None if value is None else whole(name, value, least)


def flag(name: str, value: Any) -> bool:
    """True or False. Python would take "no" for true."""
    if not (isinstance(value, (int, np.integer, np.bool_)) and value in (0, 1)):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def key(rng: RngLike) -> int:
    """The key of a stream of draws, by SPEC 7. A `Generator` advances."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a seed, a Generator or None, not {rng!r}: {error}") from None
    return int(generator.integers(2**64, dtype=np.uint64))


def optional_real(name: str, value: Any) -> float | None:
    """A real number, or None for one that is to be tuned."""
    return None if value is None else number(name, value)


def numbers(name: str, values: ArrayLike) -> list[float]:
    """One real number, or a few."""
    return [float(value) for value in doubles(name, values).flat]


def number(name: str, value: Any) -> float:
    """A real number."""
    array = doubles(name, value)
    if array.ndim:
        raise InputError(f"{name} must be a number, not an array of shape {array.shape}")
    return float(array)


def not_whole(array: Doubles) -> NDArray[np.intp]:
    """The places of the entries that are not whole numbers, one to a row."""
    return np.argwhere((array != np.rint(array)) | (abs(array) > 2**53))


def indices(name: str, values: Any) -> NDArray[np.int64]:
    """A flat array of whole numbers, none negative."""
    array = np.asarray(values if isinstance(values, np.ndarray) or not np.iterable(values) else list(values))
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0):
        raise InputError(f"{name} must hold whole numbers from 0 up, not {values!r}")
    return array.astype(np.int64).ravel()
