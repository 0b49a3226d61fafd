"""Grids and meshes: where a continuous field lives."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from . import _convert, _core, _pickles
from ._convert import Doubles
from ._errors import InputError


class Coordinates(NamedTuple):
    """Points as the core takes them."""

    axes: int
    values: Doubles


def _coordinates(name: str, points: ArrayLike, axes: int = 1) -> Coordinates:
    """Rows of points. A flat array is points on a line, or else one point with these many `axes`."""
    array = _convert.doubles(name, points)
    if array.ndim == 2:
        return Coordinates(array.shape[1], array.ravel())
    if array.ndim < 2 and (axes == 1 or array.size in (0, axes)):
        return Coordinates(axes, array.ravel())
    raise InputError(f"{name} must have one point in each row, not shape {array.shape}")


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Domain:
    """Nodes in space, and basis functions that interpolate between them. It never changes."""

    _core: _core.Domain

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self._core.sizes()[0]

    @property
    def dimension(self) -> int:
        """The dimension of the domain itself, which is 2 for a surface."""
        return self._core.sizes()[1]

    @property
    def vertices(self) -> Doubles:
        """The coordinates of the nodes, one in each row."""
        return _read_only(self._core.coordinates().reshape(self.size, -1))

    def projector(self, points: ArrayLike) -> sp.csr_array:
        """The matrix that takes values at the nodes to values at `points`, of shape (m, axes).

        A point outside raises an `InputError` that names it. One near a surface goes to the nearest place on it.
        """
        return self._core.projector(_coordinates("points", points, self._core.sizes()[2]))

    def mass(self, lumped: bool = True) -> sp.csr_array:
        """The finite-element mass matrix: diagonal if `lumped`, and otherwise consistent."""
        return self._core.mass(_convert.flag("lumped", lumped))

    def stiffness(self) -> sp.csr_array:
        """The finite-element stiffness matrix, with a free boundary."""
        return self._core.stiffness()

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.check(self, state)
        type(self).__init__(self, *state["arguments"])


def check_domain(domain: object) -> None:
    """Refuses what is neither a grid nor a mesh."""
    if not isinstance(domain, Domain):
        raise InputError(f"domain must be a Grid or a Mesh, not {type(domain).__name__}")


class Grid(Domain):
    """Evenly spaced nodes in one to three dimensions.

    Node (i, j, k) is at `origin + spacing * (i, j, k)`, and `field.reshape(grid.shape)[i, j, k]` is its value.

    Args:
        shape: The number of nodes on each axis.
        spacing: The distance between nodes: one number, or one for each axis.
        origin: The place of the first node: one number, or one for each axis.
    """

    def __init__(self, shape: int | Sequence[int], spacing: ArrayLike = 1, origin: ArrayLike = 0) -> None:
        sides = [_convert.whole("shape", side) for side in np.ravel(np.asarray(shape, object))]
        self._core = _core.Domain.grid(sides, _convert.numbers("spacing", spacing), _convert.numbers("origin", origin))

    @classmethod
    def around(cls, points: ArrayLike, spacing: ArrayLike, margin: float) -> Grid:
        """The least grid that holds `points` with `margin` to spare, and has nodes at their lowest coordinates.

        For a Matérn field, take a margin of one range and a spacing of a twelfth of it or less.
        """
        grid = object.__new__(cls)
        grid._core = _core.Domain.grid_around(
            _coordinates("points", points), _convert.numbers("spacing", spacing), _convert.number("margin", margin)
        )
        return grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes on each axis."""
        return tuple(self._core.layout()[0])

    @property
    def spacing(self) -> tuple[float, ...]:
        """The distance between nodes on each axis."""
        return tuple(self._core.layout()[1])

    @property
    def origin(self) -> tuple[float, ...]:
        """The place of the first node."""
        return tuple(self._core.layout()[2])

    def __repr__(self) -> str:
        return f"Grid({self.shape}, spacing={self.spacing}, origin={self.origin})"

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(arguments=(self.shape, self.spacing, self.origin))


class Mesh(Domain):
    """Segments, triangles or tetrahedra with linear elements. Triangles in space make a surface.

    Flat and repeated cells are dropped, with a warning. Two vertices in one place, or a vertex in no cell, raise an
    `InputError` that names them.

    Args:
        vertices: One vertex in each row, with one to three coordinates.
        cells: One cell in each row, as two to four vertex numbers that count from 0, in either orientation.
    """

    def __init__(self, vertices: ArrayLike, cells: ArrayLike) -> None:
        corners = _vertex_numbers(cells)
        self._core = _core.Domain.mesh(_coordinates("vertices", vertices), corners.shape[1], corners.ravel())
        if dropped := self._core.dropped_cells():
            message = f"dropped {len(dropped)} degenerate or repeated cells; the first is cell {dropped[0]}, from 0"
            warnings.warn(message, stacklevel=2)

    @classmethod
    def around(cls, points: ArrayLike, max_edge: float, margin: float) -> Mesh:
        """Equal cells, with no edge over `max_edge`, that cover the convex hull of `points` and `margin` around it.

        The points do not become vertices, so repeated, clustered or collinear ones do no harm. For a Matérn field,
        take a margin of one range and edges of a twelfth of it or less.
        """
        mesh = object.__new__(cls)
        mesh._core = _core.Domain.mesh_around(
            _coordinates("points", points), _convert.number("max_edge", max_edge), _convert.number("margin", margin)
        )
        return mesh

    @property
    def cells(self) -> NDArray[np.int64]:
        """The vertex numbers of the cells that were kept, one cell in each row."""
        return _read_only(self._core.cells().reshape(-1, self.dimension + 1))

    def __repr__(self) -> str:
        kind = ("segments", "triangles", "tetrahedra")[self.dimension - 1]
        return f"<splitgauss.Mesh of {kind} on {self.size} vertices in {self._core.sizes()[2]}-D>"

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.stamped(arguments=(self.vertices, self.cells))


def _vertex_numbers(cells: ArrayLike) -> NDArray[np.int64]:
    """Whole numbers, which may have been read from a file as floats."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" and cells.ndim == 2:
        return np.require(cells, np.int64, ["C", "A", "E"])
    array = _convert.doubles("cells", cells)
    if array.ndim != 2:
        raise InputError(f"cells must have one cell in each row, not shape {array.shape}")
    for cell, corner in _convert.not_whole(array)[:1]:
        raise InputError(f"cell {cell}, counting from 0, has {array[cell, corner]} for a vertex number")
    return array.astype(np.int64)
