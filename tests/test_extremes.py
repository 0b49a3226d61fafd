"""Conditioning where rounding threatens: mixed units, vague priors, and priors too smooth for their precision."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import splitgauss as sg
from conditioned import Dense, laplacian, tridiagonal
from splitgauss import models

BOTH = pytest.mark.parametrize("method", ["cholesky", "multigrid"])


CLUSTERS = [0, 1, 50_000, 50_001, 50_002, 99_998, 99_999]


def picks(n, nodes):
    return sp.eye_array(n, format="csr")[nodes]


@BOTH
@pytest.mark.parametrize("kind", ["constrain", "observe"])
def test_rows_meet_a_null_vector_in_any_units(kind, method):
    rng, matrix = np.random.default_rng(1), laplacian(12, 12)
    units = 10 ** rng.uniform(-6, 6, 144)
    rows = rng.standard_normal((3, 144)) if kind == "constrain" else np.eye(144)[[units.argmax()]]
    given = (np.arange(3.0),) if kind == "constrain" else (np.ones(1), 1.0)
    mean, covariance, _, dimension = getattr(Dense.of(matrix, np.zeros(144)), kind)(rows, *given).solve()
    scaled = sg.Gaussian(matrix * units * units[:, None], null_space=1 / units, method=method)
    posterior = getattr(scaled, kind)(rows * units, *given)
    assert posterior.dimension == dimension
    assert_allclose(posterior.mean() * units, mean, atol=1e-4)
    assert_allclose((posterior.sample(4000, rng=1) * units).var(0), covariance.diagonal(), rtol=0.12)


@pytest.mark.parametrize("sd", [1e3, 1e6, 1e8])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_an_average_determines_a_vague_intercept(sd, noise):
    field, average = sg.Gaussian(sp.kronsum(tridiagonal(50), tridiagonal(50))), np.ones(2500) / 2500
    prior, row = models.stack(field, sg.Gaussian([[sd**-2]])), np.r_[average, 1]
    posterior = prior.observe(row, 1, noise) if noise else prior.constrain(row, 1)
    summary = posterior.summary()
    assert summary.draws == 0
    assert_allclose(summary.sd[-1] ** 2, average @ field.solve(average) + noise**2, rtol=1e-6)
    assert_allclose(summary.mean, np.r_[np.zeros(2500), 1], atol=1e-6)


def test_variances_that_rounding_would_spoil_are_not_called_exact():
    summary = sg.Gaussian(laplacian(20, 20) + 1e-13 * sp.eye_array(400)).constrain(np.ones(400)).summary(rng=1)
    exact = np.linalg.pinv(laplacian(20, 20).toarray(), 1e-10).diagonal() ** 0.5
    assert np.all(abs(summary.sd - exact) <= 5 * summary.sd_error + 1e-6 * exact)


@pytest.mark.parametrize("reach", [3, 1600])
def test_many_contrasts_are_exact(reach):
    rng, matrix = np.random.default_rng(1), sp.kronsum(tridiagonal(40), tridiagonal(40))
    first = rng.integers(1600, size=3000)
    rows = picks(1600, first) - picks(1600, (first + 41 * rng.integers(1, reach, size=3000)) % 1600)
    expected = (rows * (rows @ np.linalg.inv(matrix.toarray()))).sum(1)
    assert_allclose(sg.Gaussian(matrix, method="cholesky").summary(of=rows).sd ** 2, expected, rtol=1e-9)


@pytest.mark.parametrize("noise", [0.1, 1e-3])
def test_a_smooth_field_takes_a_few_observations(noise):
    prior, rng = models.matern(sg.Grid(6000), 2000, alpha=3), np.random.default_rng(1)
    seen, y, probes = picks(6000, np.arange(100, 6000, 1000)), rng.standard_normal(6), picks(6000, [100, 600, 5999])
    posterior = prior.observe(seen[:2], y[:2], noise).constrain(picks(6000, [3000])).observe(seen[2:], y[2:], noise)
    assert "square root" in str(posterior.report)

    rows = sp.vstack([seen, picks(6000, [3000])])
    across = prior.solve(rows.T.toarray())
    marginal = rows @ across + np.diag([noise**2] * 6 + [0])
    gain = np.linalg.solve(marginal, across.T).T
    variances = np.diag(probes @ (prior.solve(probes.T.toarray()) - gain @ (probes @ across).T))
    assert_allclose(posterior.mean(), gain @ np.r_[y, 0], atol=1e-6)
    assert_allclose(posterior.summary(of=probes).sd ** 2, variances, rtol=1e-5)
    assert_allclose((posterior.sample(2000, rng=1) @ probes.T).var(0), variances, rtol=0.16)
    logdet = prior.logdet().value + np.linalg.slogdet(marginal)[1] - 12 * np.log(noise)
    assert_allclose(posterior.logdet(), (logdet, 0), atol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(posterior)).sample(2, rng=1), posterior.sample(2, rng=1))


@pytest.mark.parametrize("nodes", [np.arange(0, 100_000, 20_000), np.array([10_000, 70_000])])
def test_a_long_walk_takes_a_few_observations(nodes):
    posterior = models.random_walk(100_000, order=2).observe(picks(100_000, nodes), 1 + nodes / 1e4, noise_sd=0.1)
    posterior = pickle.loads(pickle.dumps(posterior))
    assert_allclose(posterior.mean()[nodes], 1 + nodes / 1e4, atol=1e-6)
    assert_allclose(posterior.mean(), 1 + np.arange(100_000) / 1e4, atol=1e-4)
    draws = posterior.sample(200, rng=1)
    assert_allclose(draws[:, nodes].std(0), 0.1, rtol=0.25)
    assert_allclose(np.diff(draws, 2).var(), 1, rtol=2e-3)


def test_a_long_walk_keeps_its_determinant_under_a_constraint_on_its_level():
    walk = models.random_walk(20_000, order=2)
    assert_allclose(walk.constrain(np.ones(20_000)).logdet(), walk.logdet(), atol=1e-6)


def test_a_smooth_field_keeps_its_mean_and_takes_any_values():
    centred, rng = models.matern(sg.Grid(6000), 2000, alpha=3), np.random.default_rng(1)
    mean, rows, y = 50 + np.sin(np.arange(6000) / 900), picks(6000, np.arange(100, 6000, 1000)), rng.normal(50, 1, 6)
    across = centred.solve(rows.T.toarray())
    gain = np.linalg.solve(rows @ across + np.diag([0.01] * 4 + [0] * 2), across.T).T
    first = centred.update(mean=mean).observe(rows[:2], y[:2], 0.1).constrain(rows[4:], y[4:])
    posterior = pickle.loads(pickle.dumps(first)).observe(rows[2:4], y[2:4], 0.1)
    assert "square root" in str(posterior.report)
    assert_allclose(posterior.mean(), mean + gain @ (y - rows @ mean), atol=1e-6, rtol=0)
    assert_allclose(rows[4:] @ posterior.sample(rng=1), y[4:], rtol=1e-9)

    noisy = across[:, :4] @ np.linalg.solve((rows @ across)[:4, :4] + 0.01 * np.eye(4), across[:, :4].T @ rows[4:].T)
    left = across[:, 4:] - noisy
    moved = mean + left @ np.linalg.solve(rows[4:] @ left, y[4:] - rows[4:] @ mean)
    assert_allclose(posterior.update(mean=mean).mean(), moved, atol=1e-6, rtol=0)


def test_a_long_walk_passes_through_given_values():
    nodes = np.array([0, 30_000, 99_999])
    posterior = models.random_walk(100_000, order=2).constrain(picks(100_000, nodes), 5 - nodes / 1e4)
    assert_allclose(posterior.mean(), 5 - np.arange(100_000) / 1e4, atol=1e-5)


def test_a_smooth_field_takes_thousands_of_observations():
    prior, seen = models.matern(sg.Grid(3000), 1500, alpha=3), picks(3000, np.arange(2100) % 700)
    posterior = prior.observe(seen, np.ones(2100), noise_sd=3**0.5)
    assert "square root" in str(posterior.report)
    assert_allclose(posterior.mean(), prior.observe(seen[:700], np.ones(700)).mean(), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "obstacle"),
    [
        (lambda walk: models.random_walk(100_000, order=2, method="cholesky"), 'only method="auto"'),
        (lambda walk: walk.observe(picks(100_000, CLUSTERS), np.ones(7), 0.01), "no way out: .* can be had"),
    ],
)
def test_a_prior_that_rounding_defeats_is_not_called_singular(make, obstacle):
    with pytest.raises(sg.ConvergenceError, match=obstacle) as raised:
        make(models.random_walk(100_000, order=2)).prepare()
    assert "singular" not in str(raised.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.Gaussian(np.eye(6)).constrain(np.full(6, 1e308)), "vector 0 overflows"),
        (lambda: sg.Gaussian(np.eye(6), null_space=np.full(6, 1e308)), "vector 0 overflows"),
        (lambda: sg.Grid((3, 3), spacing=1e300).stiffness(), "spacing"),
        (lambda: sg.Grid((3, 3), spacing=1e-300).stiffness(), "spacing"),
    ],
)
def test_sizes_that_overflow_are_refused(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_row_whose_variance_would_not_fit_is_refused(size):
    with pytest.raises(sg.InputError, match=r"row 1 of the map.*rescale"):
        sg.Gaussian(np.eye(2)).summary(of=np.diag([1, size]))


def test_data_with_next_to_no_noise_point_to_constrain():
    with pytest.raises(sg.NotPositiveDefiniteError, match="use constrain"):
        sg.Gaussian(np.eye(3)).observe([1, 1, 0], 1, noise_sd=1e-9).prepare()
