"""Sound problems that look degenerate: implied rows, links of zero, and likelihoods with straight or long tails."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import splitgauss as sg


@pytest.mark.parametrize("extra", ["repeats", "differences", "other covariates"])
def test_rows_that_share_effects_may_imply_each_other(extra):
    rng, m = np.random.default_rng(1), 200
    rows = np.c_[np.eye(m), np.zeros((m, 5)), np.ones(m), rng.standard_normal((m, 2))]
    n = rows.shape[1]
    more = {
        "repeats": 3 * rows[rng.integers(m, size=40)],
        "differences": rows[:20] - rows[20:40],
        "other covariates": rows[:9] + np.outer(rng.standard_normal(9), np.eye(n)[-1]),
    }[extra]
    rows = rng.permutation(np.r_[rows, more])
    values, prior = rows @ rng.standard_normal(n), sg.Gaussian(sp.eye_array(n))
    given = prior.constrain(sp.csr_array(rows), values)
    assert given.dimension == n - np.linalg.matrix_rank(rows)
    assert_allclose(given.mean(), np.linalg.lstsq(rows, values, rcond=1e-10)[0], atol=1e-8)
    with pytest.raises(sg.InputError, match="contradict"):
        prior.constrain(sp.csr_array(np.r_[rows, rows[:1]]), np.r_[values, values[0] + 0.01])


def test_priors_with_links_of_zero_keep_their_draws_through_a_pickle():
    areas, series = sg.models.car(np.eye(7, k=1) + np.eye(7, k=3), 0), sg.models.ar1(5, 0)
    for prior in areas, sg.models.kron(series, sg.models.ar1(4, 0.5)).constrain(np.ones(20)):
        draws = prior.sample(rng=1)
        assert_array_equal(pickle.loads(pickle.dumps(prior)).sample(rng=1), draws)


def test_a_walk_is_bounded_by_a_likelihood_that_is_straight_where_the_fit_starts():
    y = 50 + np.random.default_rng(1).standard_normal(60)

    def huber(eta):
        size = abs(y - eta)
        return -np.where(size < 1, size**2 / 2, size - 0.5).sum(), np.clip(y - eta, -1, 1)

    fit = sg.fit(sg.likelihoods.Custom(huber), {"walk": sg.terms.RandomWalk(60, sd=0.1)}, draws=400, rng=1)
    assert abs(fit["walk"].mean() - y.mean()) < 0.3


def test_a_gross_outlier_does_not_make_student_errors_look_like_rounding():
    y = np.random.default_rng(1).standard_normal(60)
    y[3] = 1e10
    likelihood = sg.likelihoods.StudentT(y, df=3, scale=sg.priors.HalfCauchy(1e4))
    fit = sg.fit(likelihood, {"level": sg.terms.Fixed(np.ones((60, 1)), sd=10)}, draws=400, rng=1)
    assert 0.4 < np.median(fit["likelihood.scale"]) < 1.5


def test_a_mean_that_a_precise_dense_observation_spoils_is_refused():
    row, prior = np.random.default_rng(1).random(200) / 100, sg.Gaussian(sp.eye_array(200) / 1e8)
    assert_allclose(prior.observe(row[None], [1e4], 0.1).mean(), 1e4 * row / (row @ row), atol=0.1)
    with pytest.raises(sg.ConvergenceError, match="precise dense observations"):
        prior.observe(row[None], [1e4], 1e-6).mean()
