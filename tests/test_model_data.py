"""Real graphs and meshes, from the folder that SPLITGAUSS_DATA names."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components

import splitgauss as sg

pytestmark = pytest.mark.skipif("SPLITGAUSS_DATA" not in os.environ, reason="SPLITGAUSS_DATA is not set")
DATA = Path(os.environ.get("SPLITGAUSS_DATA", "unset"))
GRAPHS = sorted(path for path in DATA.glob("graphs/*") if path.suffix != ".csv")
METHODS = pytest.mark.parametrize("method", ["auto", "cholesky", "multigrid"])


def table(pattern):
    return np.loadtxt(next(DATA.glob(pattern)), delimiter=",", skiprows=1)


def read_mesh(name):
    """Coasts come as longitude, latitude and depth."""
    vertices = table(f"meshes/{name}_vertices.*")
    return sg.Mesh(vertices[:, : 3 if name in ("bunny", "horseshoe_surface") else 2], table(f"meshes/{name}_t*"))


def assert_energy(field, rank):
    """x'Ax is chi-squared: its mean over the draws is held to five standard errors."""
    draws = field.sample(32, rng=1)
    assert_allclose(np.sum(draws.T * (field.precision @ draws.T)) / 32, rank, atol=5 * np.sqrt(2 * rank / 32))
    return draws


@METHODS
@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: path.name)
def test_graphs_load_and_sample(path, method):
    graph = sg.read_graph(path)
    labels = connected_components(graph)[1]
    joined = np.bincount(labels) > 1
    draws = assert_energy(sg.models.icar(graph, method=method), len(labels) - joined.sum())
    assert_allclose(np.bincount(labels, draws[0])[joined], 0, atol=1e-9)
    assert_energy(sg.models.car(graph, 0.95, method=method), len(labels))


@pytest.mark.parametrize(("name", "factor"), [("scotland_islands", 0.4504), ("nyc", 0.7137)])
def test_published_scaling_factors(name, factor):
    graph = sg.read_graph(DATA / f"graphs/{name}.graph")
    assert_allclose(sg.models.icar(graph).precision.diagonal()[0] / graph.sum(1)[0], factor, atol=5e-5)


@METHODS
@pytest.mark.parametrize("name", ["bunny", "horseshoe_surface", "pamlico_sound", "pcod", "shinnecock_inlet"])
def test_meshes_load_and_sample(name, method):
    mesh = read_mesh(name)
    field = sg.models.matern(mesh, np.ptp(mesh.vertices, axis=0).max() / 20, method=method)
    if name == "bunny" and method != "auto":
        # One tetrahedron is a millionth as high as it is wide, which only the square root can bear.
        with pytest.raises(sg.ConvergenceError):
            field.prepare()
        return
    assert_energy(field, mesh.size)
    centres = mesh.vertices[mesh.cells].mean(1)
    assert_allclose(mesh.projector(centres) @ mesh.vertices, centres, atol=1e-9)


@pytest.mark.parametrize(("name", "alpha"), [("bunny", 2), ("pamlico_sound", 3), ("shinnecock_inlet", 3)])
def test_meshes_take_sparse_observations(name, alpha):
    mesh, rng = read_mesh(name), np.random.default_rng(1)
    field = sg.models.matern(mesh, np.ptp(mesh.vertices, axis=0).max() / 4, alpha=alpha)
    design, y = mesh.projector(mesh.vertices[rng.choice(mesh.size, 30)]), rng.standard_normal(30)
    across = field.solve(design.T.toarray())
    mean = across @ np.linalg.solve(design @ across + 0.01 * np.eye(30), y)
    assert_allclose(field.observe(design, y, noise_sd=0.1).mean(), mean, atol=1e-5)


def test_published_elements_and_projector():
    mesh, kappa = read_mesh("pcod"), np.sqrt(8) / 40
    c0, c1, g1, g2, projector = (
        sg.read_matrix(DATA / f"meshes/pcod_{name}.mtx") for name in ("c0", "c1", "g1", "g2", "projector")
    )
    precision = (kappa**4 * c0 + 2 * kappa**2 * g1 + g2) / (4 * np.pi * kappa**2 * 3**2)
    for found, published in [
        (mesh.mass(), c0),
        (mesh.mass(lumped=False), c1),
        (mesh.stiffness(), g1),
        (mesh.projector(table("points/pcod_2011.csv")[:, 1:3]), projector),
        (sg.models.matern(mesh, 40, sd=3).precision, precision),
    ]:
        assert abs(found - published).max() < 1e-9 * abs(published).max()
