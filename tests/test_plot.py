"""Pictures put the right values in the right places."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import splitgauss as sg

Figure = pytest.importorskip("matplotlib.figure").Figure
CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])


def drawn(domain, values, projection=None, **style):
    ax = sg.plot.field(domain, values, ax=Figure().add_subplot(projection=projection), **style)
    ax.figure.draw_without_rendering()
    return ax


def test_first_axis_of_a_grid_runs_across():
    grid = sg.Grid((3, 2, 3), spacing=2, origin=10)
    (image,) = drawn(grid, grid.vertices[:, 0] + grid.vertices[:, 2]).images
    assert_allclose(image.get_array(), [[22, 24, 26]] * 2)
    assert_allclose(image.get_extent(), [9, 15, 9, 13])


@pytest.mark.parametrize("line", [sg.Grid(3), sg.Mesh([2, 0, 1], [[1, 2], [0, 2]])], ids=repr)
def test_line_is_a_curve(line):
    assert_allclose(drawn(line, line.vertices**2).lines[0].get_xydata(), [[0, 0], [1, 1], [2, 4]])


def test_solid_is_cut_halfway():
    solid = sg.Mesh.around(CORNERS, 0.3, 0)
    height = solid.vertices[:, 2]
    assert_allclose(drawn(solid, height).collections[0].get_array(), (height.min() + height.max()) / 2)


@pytest.mark.parametrize(("axes", "cells"), [(2, [[0, 1], [1, 2]]), (3, [[0, 1], [1, 2]]), (3, [[0, 1, 2]])])
def test_cells_of_networks_and_surfaces_take_their_mean(axes, cells):
    values = np.array([1.0, 2, 6])
    (colours,) = drawn(sg.Mesh(CORNERS[1:, :axes], cells), values, "3d" if axes == 3 else None, vmax=9).collections
    assert_allclose(colours.get_array(), values[cells].mean(1))
    assert colours.get_clim()[1] == 9


def test_wrong_length_is_refused():
    with pytest.raises(sg.InputError, match="3 values"):
        drawn(sg.Grid(4), np.zeros(3))


@pytest.mark.parametrize("method", ["cholesky", "ssor", "langevin"])
def test_convergence_ends_at_the_reported_error(method):
    report = sg.models.ar1(500, 0.8, method=method).report
    curve = sg.plot.convergence(report, ax=Figure().add_subplot()).lines[0].get_xydata()
    assert_allclose(curve[[0, -1]], [[0, 1], [report.cycles, report.covariance_error]])


def test_a_transposed_table_is_refused_and_a_masked_value_left_blank():
    with pytest.raises(sg.InputError, match=r"shape \(3, 2\), and the grid has \(2, 3\)"):
        drawn(sg.Grid((2, 3)), np.ones((3, 2)))
    (image,) = drawn(sg.Grid((2, 3)), np.ma.masked_equal([[0, 1, 2], [3, 4, 5]], 1)).images
    assert np.argwhere(image.get_array().mask).tolist() == [[1, 0]]
