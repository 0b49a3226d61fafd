"""Reading users' files."""

from __future__ import annotations

from os import PathLike

import scipy.sparse as sp

from . import _core


def read_matrix(path: str | PathLike[str]) -> sp.csr_array:
    """Read Matrix Market (also gzipped), a SciPy `.npz` or a dense `.npy`.

    A file marked symmetric gives both halves. A malformed one raises `InputError` with its line.
    """
    return _core.read_matrix(path)
