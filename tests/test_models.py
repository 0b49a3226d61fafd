"""The builders, against closed forms and dense algebra."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dctn
from scipy.special import gamma, kv

import splitgauss as sg
from splitgauss import models

METHODS = pytest.mark.parametrize("method", ["auto", "cholesky", "multigrid"])


def path(n):
    return sp.csr_array(np.eye(n, k=1) + np.eye(n, k=-1))


def covariance(gaussian):
    return gaussian.solve(np.eye(gaussian.size))


def assert_variances(gaussian, expected):
    """Exactly by solves, and to five standard errors by draws."""
    assert_allclose(covariance(gaussian).diagonal(), expected, rtol=1e-5, atol=1e-9)
    assert_allclose(gaussian.sample(20_000, rng=1).var(0), expected, rtol=0.05, atol=1e-9)


@METHODS
def test_icar_on_a_path(method):
    field = models.icar(path(4), scaled=False, method=method)
    assert_allclose(field.sample(10, rng=1).sum(1), 0, atol=1e-12)
    assert_variances(field, [7 / 8, 3 / 8, 3 / 8, 7 / 8])
    assert_allclose(field.logpdf([0.3, -0.1, -0.3, 0.1]), -2.243668, atol=1e-6)


@METHODS
def test_islands_are_scaled_one_by_one(method):
    graph, unscaled = sp.block_diag([path(3), path(2), path(1)]), np.array([5 / 9, 2 / 9, 5 / 9, 1 / 4, 1 / 4, 1])
    assert_variances(models.icar(graph, scaled=False, method=method), unscaled)
    assert_variances(models.icar(graph, sd=2, method=method), 4 * unscaled / [0.40934, 0.40934, 0.40934, 0.25, 0.25, 1])


@METHODS
def test_ten_thousand_components(method):
    field = models.icar(sp.kron(sp.eye(10_000), path(3)), method=method)
    draws = field.sample(8, rng=1).reshape(-1, 3)
    assert_allclose(draws.sum(1), 0, atol=1e-12)
    assert_allclose(draws.var(0) * 0.40934, [5 / 9, 2 / 9, 5 / 9], rtol=0.025)


@METHODS
def test_first_order_walk(method):
    assert_allclose(covariance(models.random_walk(1000, method=method)).diagonal().mean(), 166.6665, rtol=1e-6)
    assert_variances(models.random_walk(4, method=method).constrain([[1, 0, 0, 0]]), [0, 1, 2, 3])


@METHODS
def test_data_determine_flat_directions(method):
    ends = models.icar(path(3), scaled=False, method=method).observe(np.eye(3)[[0, 2]], [1, -1], noise_sd=1)
    assert_allclose(ends.mean(), [0.5, 0, -0.5], atol=1e-6)
    assert_variances(ends, [0.75, 1, 0.75])
    line = 3 - 0.2 * np.arange(200)
    walk = models.random_walk(200, order=2, method=method)
    assert_allclose(walk.observe(np.eye(200)[::7], line[::7], noise_sd=0.5).mean(), line, atol=1e-3)


def test_car_precision():
    weights = sp.block_diag([2 * path(3), path(1)]).toarray()
    expected = 3 * (np.diag([2, 4, 2, 1]) - 0.9 * weights)
    assert_allclose(models.car(weights, 0.9, tau=3).precision.toarray(), expected)
    # One-way edges go both ways, and self-loops are dropped.
    assert_allclose(models.car(np.triu(weights) + np.eye(4), 0.9, tau=3).precision.toarray(), expected)


def test_series_precisions():
    lags = abs(np.subtract.outer(range(6), range(6)))
    assert_allclose(np.linalg.inv(models.ar1(6, -0.7, sd=2).precision.toarray()), 4 * (-0.7) ** lags)
    steps = np.diff(np.eye(7), 2, axis=0)
    assert_allclose(models.random_walk(7, 2, sd=0.5).precision.toarray(), 4 * steps.T @ steps)
    cyclic = scipy.linalg.circulant([6, -4, 1, 0, 0, 1, -4])
    assert_allclose(models.random_walk(7, 2, cyclic=True).precision.toarray(), cyclic)


def small_field(alpha=2):
    return models.matern(sg.Grid((4, 3)), [3, 2], sd=1.5, alpha=alpha)


PRIORS = {
    "walk": lambda: models.random_walk(9, 2, sd=0.3),
    "shortest walk": lambda: models.random_walk(4, 3),
    "cyclic walk": lambda: models.random_walk(8, 2, cyclic=True, sd=2),
    "ar1": lambda: models.ar1(7, 0.8, sd=2),
    "ar1 of one": lambda: models.ar1(1, 0.8, sd=2),
    "matern": small_field,
    "smooth matern": lambda: small_field(3),
    "ar1 by matern": lambda: models.kron(models.ar1(11, -0.6), small_field()),
    "walk by icar": lambda: models.kron(models.random_walk(5, 2), models.icar(sp.block_diag([path(3), path(1)]))),
    "icar by walk": lambda: models.kron(models.icar(path(4)), models.random_walk(3)),
    "matern by ar1": lambda: models.kron(small_field(), models.ar1(2, 0.5)),
    "nested": lambda: models.kron(models.kron(models.ar1(2, 0.3), models.ar1(3, 0.5)), models.ar1(2, -0.4)),
    "stack": lambda: models.stack(small_field(), models.random_walk(4), sg.Gaussian(np.eye(2) / 25)),
}


@pytest.mark.parametrize("name", PRIORS)
def test_square_roots_agree_with_precisions(name):
    prior = PRIORS[name]()
    precision = prior.precision.toarray()
    expected, spectrum = np.linalg.pinv(precision, 1e-10, hermitian=True), np.linalg.eigvalsh(precision)
    assert_allclose(covariance(prior), expected, atol=1e-9 * expected.max())
    assert_allclose(prior.logdet().value, np.log(spectrum[spectrum > 1e-9]).sum(), atol=1e-8)
    summary = prior.summary(rng=1)
    assert_allclose(summary.sd**2, expected.diagonal())
    assert not np.any(summary.sd_error)
    draws = prior.sample(20_000, rng=1)
    assert_allclose(
        np.cov(draws.T) / np.outer(summary.sd, summary.sd), expected / np.outer(summary.sd, summary.sd), atol=0.05
    )
    assert_allclose(prior.sample(3, rng=1, start=17), draws[17:20], atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(prior)).sample(5, rng=2), prior.sample(5, rng=2))


@pytest.mark.parametrize(
    ("domain", "reach", "within"),
    [
        (sg.Grid((101, 101), 0.1), 2, 1e-3),
        (sg.Grid((61, 181), (0.3, 0.1)), [6, 3], 1e-3),
        (sg.Grid((25, 25, 25), 2), 10, 1e-3),
        (sg.Mesh.around([[0, 0], [1, 1], [0, 1], [1, 0]], 0.02, 0.1), 0.3, 0.05),
        (sg.Mesh.around(np.indices((2, 2, 2)).reshape(3, 8).T, 0.08, 0.1), 0.25, 0.05),
    ],
)
def test_a_first_order_field_has_its_deviation_at_the_nodes(domain, reach, within):
    field, middle = models.matern(domain, reach, sd=3, alpha=1), np.square(domain.vertices - domain.vertices.mean(0))
    assert field.summary(of=np.eye(1, domain.size, middle.sum(1).argmin())).sd == pytest.approx(3, rel=within)
    if np.isscalar(reach):
        operator = (2 / reach) ** 2 * domain.mass() + domain.stiffness()
        assert abs(field.precision / field.precision[0, 0] - operator / operator[0, 0]).max() < 1e-12


@pytest.mark.parametrize(
    "domain", [sg.Grid((101, 101), 0.01), sg.Mesh.around([[0, 0], [1, 1], [0, 1], [1, 0]], 0.012, 0.05)]
)
def test_a_slanted_first_order_field_keeps_its_deviation(domain):
    field = models.matern(domain, 0.15, alpha=1, anisotropy=[[2.125, 1.875], [1.875, 2.125]])
    middle = np.square(domain.vertices - 0.5).sum(1).argmin()
    assert field.summary(of=np.eye(1, domain.size, middle)).sd == pytest.approx(1, rel=0.05)


def test_parts_keep_their_dense_observations():
    rng = np.random.default_rng(1)
    seen = models.random_walk(300).observe(rng.random((2, 300)) / 100, [1, 2], 0.5).constrain(rng.random(300), 4)
    joint = pickle.loads(pickle.dumps(models.stack(models.ar1(5, 0.5), seen, sg.Gaussian([[4]], mean=1))))
    assert_allclose(joint.mean(), np.r_[np.zeros(5), seen.mean(), 1], atol=1e-5)
    assert_allclose(joint.summary().sd, np.r_[np.ones(5), seen.summary().sd, 0.5])
    assert joint.logdet().value == pytest.approx(seen.logdet().value + np.log(4 / 0.75**4))
    centred = models.random_walk(300).observe(np.ones(300) / 300, 0)
    assert_allclose(models.kron(models.ar1(2, 0.5), centred).summary().sd, np.tile(centred.summary().sd, 2))


def test_parts_keep_their_means_and_constraints():
    pinned = models.random_walk(3).constrain([[1, 0, 0]], 2)
    stacked = models.stack(sg.Gaussian([[4]], shift=8), pinned, sg.Gaussian([[1]], mean=-1))
    assert_allclose(stacked.mean(), [2, 2, 2, 2, -1])
    assert_variances(stacked, [0.25, 0, 1, 2, 1])
    time, space = models.random_walk(3).constrain([[1, 0, 0]]), models.ar1(4, 0.5).constrain(np.ones((1, 4)))
    assert_allclose(covariance(models.kron(time, space)), np.kron(covariance(time), covariance(space)), atol=1e-9)


def correlation(distance, nu):
    scaled = np.maximum(np.sqrt(8 * nu) * distance, 1e-9)
    return 2 ** (1 - nu) / gamma(nu) * scaled**nu * kv(nu, scaled)


def assert_matern(domain, field, nu, whiten):
    """The covariance with the node nearest the origin, up to one range from it. `whiten` takes a lag to ranges."""
    centre = np.linalg.norm(domain.vertices, axis=1).argmin()
    column = field.solve(np.arange(domain.size) == centre)
    distance = np.linalg.norm((domain.vertices - domain.vertices[centre]) @ whiten.T, axis=1)
    assert_allclose(column[centre], 9, rtol=0.05)
    near = distance < 0.75
    assert_allclose(column[near] / column[centre], correlation(distance[near], nu), rtol=0.05)


@pytest.mark.parametrize("kind", [sg.Grid, sg.Mesh])
@pytest.mark.parametrize(
    ("axes", "alpha", "cells"), [(1, 1, 10), (1, 2, 10), (1, 3, 10), (2, 2, 12), (2, 3, 12), (3, 2, 16), (3, 3, 12)]
)
def test_matern_matches_its_closed_form(kind, axes, alpha, cells):
    step = 2 / cells * (3**0.5 if (kind, axes) == (sg.Mesh, 3) else 1)
    domain = kind.around(np.zeros((1, axes)), step, margin=4)
    assert_matern(domain, models.matern(domain, 2, 3, alpha, expected_draws=1), alpha - axes / 2, np.eye(axes) / 2)


@pytest.mark.parametrize("kind", [sg.Grid, sg.Mesh])
def test_anisotropy_turns_and_stretches(kind):
    domain, stretch = kind.around([[0, 0]], 0.04, margin=3), np.array([[1.5, 0.6], [0.6, 0.8]])
    whiten = np.linalg.inv(np.linalg.cholesky(stretch))
    assert_matern(domain, models.matern(domain, 1, 3, anisotropy=stretch), 1, whiten)
    assert_matern(domain, models.matern(domain, [1.5, 0.7], 3), 1, np.diag([1 / 1.5, 1 / 0.7]))


def test_long_walk_is_drawn_within_tol():
    walk = models.random_walk(100_000, order=2, sd=0.5)
    draws = walk.sample(64, rng=1)
    assert walk.report.covariance_error < 1e-6
    assert_allclose(np.diff(draws, 2).var(), 0.25, rtol=0.003)
    assert_allclose(np.mean(walk.summary().sd ** 2), 0.25 * 1e15 / 420, rtol=1e-6)
    assert_allclose(np.mean(draws**2), 0.25 * 1e15 / 420, rtol=0.6)


@pytest.mark.parametrize(("shape", "alpha"), [((5000,), 2), ((5000,), 3), ((1500, 30), 2), ((200, 200), 3)])
def test_range_of_a_thousand_cells_is_drawn_within_tol(shape, alpha):
    """Cosines are the eigenvectors, so each mode of a draw can be held to its own variance."""
    field, axes = models.matern(sg.Grid(shape), 1000, alpha=alpha, expected_draws=1), len(shape)
    assert field.report.covariance_error < 1e-6
    nu = alpha - axes / 2
    kappa2 = 8 * nu / 1000**2
    laplacian = sum(np.meshgrid(*[4 * np.sin(np.linspace(0, np.pi / 2, n)) ** 2 for n in shape], indexing="ij"))
    tau2 = gamma(nu) / gamma(alpha) / (4 * np.pi) ** (axes / 2) / kappa2**nu
    weighted = field.sample(64, rng=1) * np.sqrt(sg.Grid(shape).mass().diagonal())
    modes = dctn(weighted.reshape(-1, *shape), 1, axes=range(1, axes + 1), norm="ortho")
    white = (modes**2 * tau2 * (kappa2 + laplacian) ** alpha).reshape(64, -1)[:, laplacian.argsort(None)]
    assert_allclose(white.mean(), 1, rtol=0.0125)
    assert_allclose(white[:, :10].mean(), 1, rtol=0.25)


@pytest.mark.parametrize("alpha", [2, 3])
def test_numbering_of_a_large_mesh_does_not_matter(alpha):
    mesh = sg.Mesh.around([[0, 0]], 1, margin=120)
    order = np.random.default_rng(0).permutation(mesh.size)
    shuffled = sg.Mesh(mesh.vertices[order], order.argsort()[mesh.cells])
    expected, found = (models.matern(domain, 9, alpha=alpha).precision for domain in (mesh, shuffled))
    assert abs(expected[order][:, order] - found).max() < 1e-12 * expected.max()


def test_threads_change_no_bit():
    mesh = sg.Mesh.around([[0, 0], [1, 1]], 0.02, 0.5)
    one, many = (models.kron(models.ar1(3, 0.5), models.matern(mesh, 0.3, threads=n)).sample(3, rng=1) for n in (1, 5))
    assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: models.car(path(3), 1), "icar"),
        (lambda: models.car(path(3), 0.5, tau=0), "tau"),
        (lambda: models.icar(-path(3)), r"entry \(0, 1\), counted from 0, is -1"),
        (lambda: models.icar(path(3) / [[1], [2], [1]]), "one weight"),
        (lambda: models.icar(np.ones((2, 3))), "square"),
        (lambda: models.icar(np.ones((0, 0))), "no nodes"),
        (lambda: models.random_walk(2, order=2), "n of 3 or more"),
        (lambda: models.random_walk(9, order=0), "order"),
        (lambda: models.random_walk(9, sd=np.nan), "sd"),
        (lambda: models.random_walk(10**12), "too large"),
        (lambda: models.ar1(5, 1), "random_walk"),
        (lambda: models.ar1(5, "high"), "rho"),
        (lambda: models.matern(sg.Grid(3), 1, alpha=4), "alpha"),
        (lambda: models.matern(sg.Grid(3), -1), "range"),
        (lambda: models.matern(sg.Grid(3), 1e200), "range"),
        (lambda: models.matern(sg.Grid(3), [1, 2]), "2 axes"),
        (lambda: models.matern(sg.Grid((3, 3)), 1, anisotropy=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: models.matern((3, 3), 1), "Grid or a Mesh"),
        (lambda: models.kron(sg.Gaussian([[1]], mean=1), models.ar1(3, 0)), "mean zero"),
        (lambda: models.stack(), "nothing"),
        (lambda: models.stack(np.eye(2)), "Gaussian"),
    ],
)
def test_bad_models_are_named(make, message):
    with pytest.raises(sg.InputError, match=message):
        make()


def sampled(walk, places, y=0.0, noise_sd=0.1):
    return walk.observe(sp.eye_array(walk.size, format="csr")[places], np.zeros(len(places)) + y, noise_sd)


CONDITIONED = {
    "observed": lambda walk: sampled(walk, np.arange(0, walk.size, 3000), np.arange(10.0)),
    "constrained": lambda walk: walk.constrain(sp.eye_array(walk.size, format="csr")[[0, -1]], [1, 2]),
    "densely observed": lambda walk: walk.observe(np.vander(np.linspace(0, 1, walk.size), 3).T / walk.size, [1, 2, 3]),
}


@pytest.mark.parametrize("name", CONDITIONED)
def test_a_stack_keeps_the_square_root_behind_a_conditioned_part(name):
    part = CONDITIONED[name](models.random_walk(30_000, 2))
    joint, probe = models.stack(part, sg.Gaussian(np.eye(2) / 4)), np.eye(1, 30_002, 4321)[0]
    probe[-1] = 1
    assert_allclose(probe @ joint.solve(probe), probe[:-2] @ part.solve(probe[:-2]) + 4, rtol=1e-6)
    assert_allclose(joint.mean(), np.r_[part.mean(), 0, 0], atol=1e-3)
    assert_array_equal(pickle.loads(pickle.dumps(joint)).sample(rng=1), joint.sample(rng=1))


def test_replicates_of_a_long_walk_count_as_one_better_reading():
    walk, places = models.random_walk(30_000, 2), np.arange(0, 30_000, 3000)
    twice = sampled(sampled(walk, places, np.arange(10.0), 0.3), places, np.arange(10.0), 0.4)
    once = sampled(walk, places, np.arange(10.0), 0.24)
    assert_allclose(twice.mean(), once.mean(), atol=1e-3)
    assert_allclose(twice.logdet().value, once.logdet().value, atol=1e-5)


def test_a_product_whose_time_has_no_factor_is_mixed_along_space():
    time, space = models.matern(sg.Grid(300), 1000, alpha=3), models.ar1(3, 0.5)
    probes = np.cos(np.arange(300) / 70), np.array([1.0, -2, 0.5])
    expected, probe = (probes[0] @ time.solve(probes[0])) * (probes[1] @ space.solve(probes[1])), np.kron(*probes)
    field = models.kron(time, space)
    assert_allclose(probe @ field.solve(probe), expected, rtol=1e-5)
    assert_allclose((field.sample(5000, rng=1) @ probe).var(), expected, rtol=0.1)
    with pytest.raises(sg.ConvergenceError, match="both parts"):
        models.kron(time, time).prepare()


def test_a_combination_keeps_the_strictest_tol():
    parts = models.matern(sg.Grid((20, 20)), 5, tol=1e-2), models.ar1(2, 0.5, tol=1e-9)
    assert models.stack(*parts, method="ssor").report.covariance_error <= 1e-9


@pytest.mark.parametrize(("order", "n"), [(order, n) for order in (1, 2, 3, 4) for n in (order + 1, 2 * order, 11)])
def test_a_walks_precision_squares_its_differences(order, n):
    steps, turns = (
        np.diff(np.eye(n), order, axis=0),
        np.linalg.matrix_power(np.roll(np.eye(n), 1, 1) - np.eye(n), order),
    )
    assert_array_equal(models.random_walk(n, order).precision.toarray(), steps.T @ steps)
    assert_array_equal(models.random_walk(n, order, cyclic=True).precision.toarray(), turns.T @ turns)


def test_a_builder_refuses_a_precision_out_of_range():
    for build in [lambda: models.car(1e300 * path(3), 0.5, 1e100), lambda: models.random_walk(9, 4, sd=1e-154)]:
        with pytest.raises(sg.InputError, match="inf"):
            build()


@pytest.mark.parametrize("alpha", [2, 3])
@pytest.mark.parametrize("shape", [(12,), (2, 11), (9, 6), (8, 4, 10), (5, 9, 3)])
def test_a_grids_precision_is_a_power_of_its_operator(shape, alpha):
    grid = sg.Grid(shape, [0.5, 1, 2][: len(shape)])
    operator = grid.mass() + 3**2 / (8 * (alpha - len(shape) / 2)) * grid.stiffness()
    spread = operator.toarray() / grid.mass().diagonal()[:, None]
    expected = operator @ np.linalg.matrix_power(spread, alpha - 1)
    precision = models.matern(grid, 3, alpha=alpha).precision.toarray()
    assert_allclose(precision / precision[0, 0], expected / expected[0, 0], atol=1e-12)
