"""Pictures of fields and of convergence. They need Matplotlib: `pip install 'splitgauss[plots]'`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import Doubles
from ._domains import Grid, Mesh, check_domain
from ._errors import InputError
from ._report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["convergence", "field"]


def field(
    domain: Grid | Mesh, values: ArrayLike, *, ax: Axes | None = None, title: str | None = None, **style: Any
) -> Axes:
    """Draw one value for each node of `domain`, and return the axes. A NaN or masked one is left blank.

    A line gives a curve, a plane a map, and a surface a view in space. A solid is cut halfway along its last axis.
    `style` goes to Matplotlib: `cmap`, `vmin` and `vmax`, for example.
    """
    check_domain(domain)
    values = _convert.filled("values", values)
    if isinstance(domain, Grid) and values.squeeze().ndim > 1 and values.squeeze().shape != domain.shape:
        raise InputError(f"the values have shape {values.shape}, and the grid has {domain.shape}")
    values = values.ravel()
    if values.size != domain.size:
        raise InputError(f"there are {values.size} values, and the domain has {domain.size} nodes")
    in_space = isinstance(domain, Mesh) and domain.dimension < domain.vertices.shape[1] == 3
    ax = _new_axes("3d" if in_space else None) if ax is None else ax
    if in_space and ax.name != "3d":
        raise InputError('a surface needs axes made with projection="3d"')
    colours = _grid(ax, domain, values, style) if isinstance(domain, Grid) else _mesh(ax, domain, values, style)
    if colours is not None:
        ax.figure.colorbar(colours, ax=ax, shrink=0.8)
    if title is not None:
        ax.set_title(title)
    return ax


def convergence(report: Report, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Draw the bound on the error of any variance against the cycles of a draw, and return the axes."""
    if not isinstance(report, Report):
        raise InputError(f"report must be the report of a Gaussian, not {type(report).__name__}")
    ax = _new_axes(None) if ax is None else ax
    cycles = np.unique(np.linspace(0, report.cycles, 200).round().astype(int)).tolist()
    errors = np.array(_core.truncations(report.method, report.spectrum, cycles)) + report.rounding
    (curve,) = ax.semilogy(cycles, errors, label=label or report.method)
    ax.plot(report.cycles, report.covariance_error, "o", color=curve.get_color())
    ax.set(xlabel="cycles", ylabel="largest relative error in a variance")
    ax.xaxis.get_major_locator().set_params(integer=ax.get_xscale() == "linear")  # type: ignore[call-arg]
    ax.legend()
    return ax


def _new_axes(projection: str | None) -> Axes:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install 'splitgauss[plots]'") from error
    return plt.figure(layout="constrained").add_subplot(projection=projection)


def _grid(ax: Axes, grid: Grid, values: Doubles, style: dict[str, Any]) -> Any:
    if grid.dimension == 1:
        ax.plot(grid.vertices[:, 0], values, **style)
        return None
    image = values.reshape(grid.shape)
    if grid.dimension == 3:
        image = image[:, :, grid.shape[2] // 2]
    (x, y), (dx, dy) = grid.origin[:2], grid.spacing[:2]
    extent = x - dx / 2, x + dx * (grid.shape[0] - 0.5), y - dy / 2, y + dy * (grid.shape[1] - 0.5)
    return ax.imshow(image.T, origin="lower", extent=extent, **style)


def _mesh(ax: Any, mesh: Mesh, values: Doubles, style: dict[str, Any]) -> Any:
    from matplotlib.collections import LineCollection
    from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection  # type: ignore[import-untyped]

    vertices, cells = mesh.vertices, mesh.cells
    if vertices.shape[1] == 1:
        order = np.argsort(vertices[:, 0])
        ax.plot(vertices[order, 0], values[order], **style)
        return None
    if mesh.dimension == 3:
        vertices, cells, values = _cut(vertices, cells, values)
    if cells.shape[1] == 3 and vertices.shape[1] == 2:
        ax.set_aspect("equal")
        blank = np.isnan(values[cells]).any(1)
        return ax.tripcolor(*vertices.T, values, triangles=cells, mask=blank, **{"shading": "gouraud", **style})
    limits = style.pop("vmin", None), style.pop("vmax", None)
    if vertices.shape[1] == 2:
        colours = ax.add_collection(LineCollection(list(vertices[cells]), **style))
        ax.autoscale_view()
    else:
        colours = (Poly3DCollection if mesh.dimension == 2 else Line3DCollection)(vertices[cells], **style)
        ax.add_collection3d(colours)
        ax.auto_scale_xyz(*vertices.T)
    colours.set_array(values[cells].mean(1))
    colours.set_clim(*limits)
    ax.set_aspect("equal")
    return colours


def _cut(vertices: Doubles, cells: Any, values: Doubles) -> tuple[Doubles, Any, Doubles]:
    """The triangles in which the plane halfway up cuts tetrahedra, as vertices, cells and values."""
    height = vertices[:, 2] - (vertices[:, 2].min() + vertices[:, 2].max()) / 2
    cells = np.take_along_axis(cells, np.argsort(height[cells]), 1)
    below = (height[cells] < 0).sum(1)
    # For each count of corners below the plane, the edges that each triangle of the cut has its corners on.
    cuts = [(1, "01 02 03"), (2, "02 03 13"), (2, "02 12 13"), (3, "03 13 23")]
    ends = [cells[below == count][:, [[int(k) for k in edge] for edge in edges.split()]] for count, edges in cuts]
    low, high = np.concatenate(ends).reshape(-1, 2).T
    share = (height[low] / (height[low] - height[high]))[:, None]
    data = np.c_[vertices[:, :2], values]
    cut = (1 - share) * data[low] + share * data[high]
    return cut[:, :2], np.arange(len(cut)).reshape(-1, 3), cut[:, 2]
