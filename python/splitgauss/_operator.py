"""Linear maps as the core takes them: by their entries, or by their products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from . import _convert
from ._callbacks import callback
from ._convert import Doubles, Matrix
from ._errors import InputError

MapLike: TypeAlias = "_convert.MatrixLike | sp.linalg.LinearOperator[Any]"


class Operator:
    """A `LinearOperator`, or anything with `shape` and `matvec`, applied to vectors laid end to end."""

    def __init__(self, name: str, source: Any) -> None:
        self.name, self.source = name, source
        rows, columns = source.shape
        self.shape = (int(rows), int(columns))

    @callback
    def apply(self, x: Doubles) -> Doubles:
        return self._each(self.source.matvec, x.reshape(-1, self.shape[1]), self.shape[0])

    @callback
    def apply_transpose(self, y: Doubles) -> Doubles:
        try:
            return self._each(getattr(self.source, "rmatvec", _missing), y.reshape(-1, self.shape[0]), self.shape[1])
        except NotImplementedError:
            raise InputError(f"{self.name} needs an rmatvec, its transposed product") from None

    def _each(self, product: Callable[[Doubles], Any], vectors: Doubles, length: int) -> Doubles:
        # One vector at a time: many a matvec is wrong for the columns that SciPy's default matmat hands it.
        if len(vectors) == 1:
            return self._checked(product(vectors[0]), length)
        images = np.empty((len(vectors), length))
        for vector, row in zip(vectors, images, strict=True):
            row[:] = self._checked(product(vector), length)
        return images.ravel()

    def _checked(self, product: Any, length: int) -> Doubles:
        image = _convert.doubles(f"the product of {self.name}", product)
        if image.size != length:
            raise InputError(f"the product of {self.name} has shape {image.shape}, not ({length},)")
        return image.ravel()


def _missing(_: Doubles) -> Doubles:
    raise NotImplementedError


def linear_map(name: str, source: Any) -> Matrix | Operator:
    """A matrix or an operator. A vector is a matrix of one row."""
    if hasattr(source, "matvec"):
        return Operator(name, source)
    if not sp.issparse(source):
        source = _convert.doubles(name, source)
    return _convert.matrix(name, source.reshape(1, -1) if source.ndim == 1 else source)
