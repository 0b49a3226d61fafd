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


def read_graph(path: str | PathLike[str]) -> sp.csr_array:
    """Read a symmetric adjacency matrix from INLA's `.graph`, GeoDa's `.gal`, or any file that `read_matrix` takes.

    Self-loops are dropped, and an edge given one way goes both ways. Nodes are in file order, unless their ids are
    exactly 0 to n - 1 or 1 to n.
    """
    return _core.read_graph(path)
