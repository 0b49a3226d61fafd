"""Grids and meshes: their elements, projectors and refusals."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull, Delaunay

import splitgauss as sg

SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
HALVES = np.array([[0, 1, 2], [0, 2, 3]])


def cube_mesh(axes, count, seed, power=1):
    """An uneven mesh of the unit cube, finer towards the origin for a `power` over 1."""
    corners = list(itertools.product([0.0, 1], repeat=axes))
    vertices = np.r_[corners, np.random.default_rng(seed).uniform(0.05, 0.95, (count, axes)) ** power]
    if axes > 1:
        return sg.Mesh(vertices, Delaunay(vertices).simplices)
    order = vertices[:, 0].argsort()
    return sg.Mesh(vertices[:, 0], np.c_[order[:-1], order[1:]])


def unit_domains():
    grids = [sg.Grid(shape, 1 / (np.array(shape) - 1)) for shape in [(7,), (5, 2), (4, 6), (3, 5, 4)]]
    return grids + [cube_mesh(axes, 200, axes, power) for axes in (1, 2, 3) for power in (1, 3)]


def sphere(count):
    k = np.arange(count) + 0.5
    z, turn = 1 - 2 * k / count, np.pi * (1 + 5**0.5) * k
    vertices = np.c_[np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]
    return sg.Mesh(vertices, ConvexHull(vertices).simplices)


@pytest.mark.parametrize("domain", unit_domains(), ids=repr)
def test_elements_integrate_linear_functions_exactly(domain):
    slope = np.array([2.0, -1, 3])[: domain.dimension]
    linear, x = domain.vertices @ slope, domain.vertices[:, 0]
    stiffness, lumped, consistent = domain.stiffness(), domain.mass(), domain.mass(lumped=False)
    assert (stiffness != stiffness.T).nnz == 0
    assert_allclose(stiffness.sum(1) / stiffness.diagonal(), 0, atol=1e-13)
    assert_allclose(linear @ stiffness @ linear, slope @ slope, rtol=1e-9)
    assert_allclose(lumped.diagonal(), consistent.sum(1))
    assert_allclose([lumped.sum(), x @ consistent @ x], [1, 1 / 3])


@pytest.mark.parametrize("domain", unit_domains(), ids=repr)
def test_projector_interpolates_and_names_what_is_outside(domain):
    points = np.random.default_rng(0).random((2000, domain.dimension)) ** 2
    points[:100, 0], points[50:150, -1] = 0, 1
    projector = domain.projector(points)
    assert projector.shape == (2000, domain.size)
    assert projector.data.min() > 0
    assert_allclose(projector.sum(1), 1)
    assert_allclose(projector @ domain.vertices, points, atol=1e-9)
    assert_allclose(domain.projector(domain.vertices).toarray(), np.eye(domain.size), atol=1e-9)
    assert domain.projector(points[:0]).shape == (0, domain.size)
    assert (pickle.loads(pickle.dumps(domain)).projector(points) != projector).nnz == 0
    points[[700, 1900], 0] = 1.000001, -1e300
    with pytest.raises(sg.InputError, match=r"point 700\b.* outside"):
        domain.projector(points)
    points[3] = np.nan
    with pytest.raises(sg.InputError, match=r"point 3\b.* not finite"):
        domain.projector(points)


def test_grid_numbers_its_last_axis_fastest():
    grid = sg.Grid((3, 4), spacing=(0.1, 2), origin=(1e6, -1))
    assert_allclose(grid.vertices[1 * 4 + 2], [1e6 + 0.1, 3])
    assert_array_equal(grid.projector([1e6 + 0.1, 3]).indices, [6])
    assert sg.Grid(5).projector([0.5, 4]).shape == (2, 5)


def test_surface_takes_points_near_it_and_no_others():
    mesh = sphere(2000)
    assert (mesh.dimension, mesh.mass().sum()) == (2, pytest.approx(4 * np.pi, rel=0.005))
    points = np.random.default_rng(0).standard_normal((3000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert_allclose(mesh.projector(points) @ mesh.vertices, points, atol=0.003)
    with pytest.raises(sg.InputError, match="outside"):
        mesh.projector(0.9 * points)
    with pytest.raises(sg.InputError, match="outside"):
        sg.Mesh(np.c_[SQUARE, np.zeros(4)], HALVES).projector([1.01, 0.5, 0])


def test_network_of_segments():
    mesh = sg.Mesh(SQUARE, [[0, 1], [1, 2], [1, 3]])
    assert_allclose(mesh.mass().sum(), 2 + 2**0.5)
    assert_allclose(mesh.projector([0.25, 0.01]).toarray(), [[0.75, 0.25, 0, 0]])


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("margin", [0, 0.4])
@pytest.mark.parametrize("layout", ["cloud", "line", "one place", "far away"])
def test_around_holds_the_points_and_their_margin(axes, margin, layout):
    rng = np.random.default_rng(axes)
    cloud = np.repeat(rng.random((100, axes)), 2, 0)
    points = {"cloud": cloud, "line": cloud[:, [0] * axes], "one place": 0 * cloud, "far away": cloud + 5e6}[layout]
    steps = rng.standard_normal(points.shape)
    rim = points + margin * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    mesh = sg.Mesh.around(points, 0.15, margin)
    for domain in mesh, sg.Grid.around(points, 0.15, margin):
        assert_allclose(domain.projector(rim) @ domain.vertices, rim, rtol=1e-14, atol=1e-9)
        assert np.all(np.ptp(domain.vertices, axis=0) <= np.ptp(points, axis=0) + 2.2 * margin + 0.6)
    corners = mesh.vertices[mesh.cells]
    edges = [np.linalg.norm(corners[:, i] - corners[:, j], axis=1) for i in range(axes + 1) for j in range(i)]
    assert 0.57 * 0.15 < np.min(edges) <= np.max(edges) <= 0.15
    assert len(set(np.sign(np.linalg.det(corners[:, 1:] - corners[:, :1])))) == 1
    assert sg.Mesh(mesh.vertices, mesh.cells).size == mesh.size


def test_flat_and_repeated_cells_are_dropped_by_name():
    vertices, cells = np.r_[SQUARE, [[0.5, 0]]], [[0, 4, 2], [4, 1, 2], [0, 2, 3]]
    with pytest.warns(UserWarning, match="3 degenerate or repeated cells; the first is cell 3"):
        mesh = sg.Mesh(vertices, [*cells, [0, 4, 1], [3, 2, 0], [1, 1, 2]])
    assert_array_equal(mesh.cells, cells)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sg.Mesh(np.r_[SQUARE, [[1, -0.0]]], [*HALVES, [4, 2, 0]]), "vertices 1 and 4"),
        (lambda: sg.Mesh(SQUARE, HALVES[:1]), "vertex 3.* in no cell"),
        (lambda: sg.Mesh([[0, 0], [1, 1], [2, 2]], [[0, 1, 2]]), "degenerate cells, such as cell 0"),
        (lambda: sg.Mesh(SQUARE, HALVES + 1), "cell 1 has vertex 4"),
        (lambda: sg.Mesh(SQUARE, HALVES - 1), "cell 0 has vertex -1"),
        (lambda: sg.Mesh(SQUARE, HALVES / 2), "cell 0.* has 0.5"),
        (lambda: sg.Mesh(SQUARE, [[0, 1, 2, 3]]), "4 corners"),
        (lambda: sg.Mesh(SQUARE, HALVES[:0]), "no cells"),
        (lambda: sg.Mesh(SQUARE.T, HALVES), "1 to 3 coordinates"),
        (lambda: sg.Mesh(SQUARE, HALVES).projector(np.zeros((2, 3))), "3 coordinates"),
        (lambda: sg.Mesh.around(SQUARE, 0, 1), "max_edge"),
        (lambda: sg.Mesh.around(SQUARE, 1e-7, 1), "too large"),
        (lambda: sg.Mesh.around(SQUARE, 1, -1), "margin"),
        (lambda: sg.Mesh.around(SQUARE[:0], 1, 1), "no points"),
        (lambda: sg.Grid((2, 2, 2, 2)), "1 to 3 axes"),
        (lambda: sg.Grid((5, 0)), "2 nodes or more"),
        (lambda: sg.Grid((5, 2.5)), "whole number"),
        (lambda: sg.Grid((5, 5), spacing=(1, 1, 1)), "spacing has 3"),
        (lambda: sg.Grid((5, 5), spacing=-1), "spacing must be positive"),
        (lambda: sg.Grid((2**40, 2**40)), "too large"),
        (lambda: sg.Grid.around(SQUARE, 1e-300, 1), "too large"),
    ],
)
def test_bad_domains_are_named(make, message):
    with pytest.raises(sg.InputError, match=message):
        make()
