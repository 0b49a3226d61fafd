"""The built-in likelihoods, against SciPy's densities."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import splitgauss as sg

L = sg.likelihoods
RNG = np.random.default_rng(0)
ETA = np.concatenate([RNG.normal(0, 3, 300), [-30, -1e-9, 0, 1e-9, 30]])
SIZE = RNG.uniform(0.1, 50, ETA.size)
TRIALS = np.ceil(SIZE)
COUNTS = RNG.binomial(TRIALS.astype(int), 0.3).astype(float)
MEAN = SIZE * np.exp(ETA)
CASES = {
    "normal": (lambda y: L.Normal(y, 0.7), stats.norm.logpdf(COUNTS, ETA, 0.7)),
    "normal rows": (lambda y: L.Normal(y, SIZE), stats.norm.logpdf(COUNTS, ETA, SIZE)),
    "poisson": (lambda y: L.Poisson(y, exposure=SIZE), stats.poisson.logpmf(COUNTS, MEAN)),
    "binomial": (
        lambda y: L.Binomial(y, TRIALS),
        np.log(special.comb(TRIALS, COUNTS)) + COUNTS * ETA - TRIALS * np.logaddexp(0, ETA),
    ),
    "negative binomial": (
        lambda y: L.NegativeBinomial(y, 2.5, exposure=SIZE),
        np.log(special.binom(COUNTS + 1.5, COUNTS)) - COUNTS * np.log1p(2.5 / MEAN) - 2.5 * np.log1p(MEAN / 2.5),
    ),
    "student": (lambda y: L.StudentT(y, 3, SIZE), stats.t.logpdf(COUNTS, 3, ETA, SIZE)),
    "nearly normal": (lambda y: L.StudentT(y, 1e18, 2), stats.norm.logpdf(COUNTS, ETA, 2)),
    "nearly poisson": (lambda y: L.NegativeBinomial(y, 1e30, SIZE), stats.poisson.logpmf(COUNTS, MEAN)),
}


@pytest.mark.parametrize("name", CASES)
def test_densities_are_scipys_and_missing_rows_count_for_nothing(name):
    make, expected = CASES[name]
    np.testing.assert_allclose(make(COUNTS).logpdf(ETA), expected, rtol=1e-11, atol=1e-12)
    missing = np.arange(ETA.size) % 7 == 0
    for y in np.where(missing, np.nan, COUNTS), np.ma.array(COUNTS.astype(int), mask=missing):
        found = pickle.loads(pickle.dumps(make(y))).logpdf(np.where(missing, 1e4, ETA))
        np.testing.assert_allclose(found, np.where(missing, 0, expected), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: L.Poisson([1, 2, -1]), "row 2 of y is -1"),
        (lambda: L.Poisson([1, 2.5]), "row 1 of y is 2.5"),
        (lambda: L.Poisson([1, np.inf]), "row 1 of y is inf"),
        (lambda: L.Poisson([0, 2], exposure=0), "row 1 has a count of 2 and no exposure"),
        (lambda: L.Poisson([1, 2], exposure=[1, np.nan]), "row 1 of exposure is NaN"),
        (lambda: L.Poisson([1, 2], exposure=[1, 2, 3]), "exposure has length 3, and y has 2"),
        (lambda: L.Poisson([]), "y is empty"),
        (lambda: L.Binomial([1, 5], [3, 4]), "row 1 has 5 successes in 4 trials"),
        (lambda: L.NegativeBinomial([-3], 1), "row 0 of y is -3"),
        (lambda: L.NegativeBinomial([3], 0), "dispersion must be positive"),
        (lambda: L.Normal([1, 2], [1, 0]), "row 1 of sd is 0"),
        (lambda: L.StudentT([1], -1, 1), "df must be positive"),
        (lambda: sg.Posterior(sg.Gaussian(np.eye(1)), L.Normal([1])), "needs a number for sd"),
    ],
)
def test_bad_data_is_refused_by_row(make, message):
    with pytest.raises(sg.InputError, match=message):
        make()


def test_a_mask_may_cover_the_exposure_of_a_missing_row():
    exposure = np.ma.array([2, 9, 3], mask=[0, 1, 0])
    found = L.Poisson(np.ma.array([1, 9, 4], mask=exposure.mask), exposure).logpdf(np.zeros(3))
    np.testing.assert_allclose(found, [stats.poisson.logpmf(1, 2), 0, stats.poisson.logpmf(4, 3)])
    with pytest.raises(sg.InputError, match="row 1 of exposure is NaN"):
        L.Poisson([1, 9, 4], exposure)


def test_an_offset_must_line_up_with_a_table_of_counts():
    prior, table = sg.Gaussian(np.eye(6)), np.arange(6).reshape(2, 3)
    with pytest.raises(sg.InputError, match=r"offset has shape \(3, 2\), and y has \(2, 3\)"):
        sg.Posterior(prior, L.Poisson(table), offset=table.T)
    for y, offset, expected in (table, table, 0), (table.ravel(), table, 0), (table, None, table.ravel() / 2):
        mode = sg.Posterior(prior, L.Normal(y, 1), offset=offset).laplace().mean()
        np.testing.assert_allclose(mode, expected, atol=1e-9)


def test_one_curvature_serves_for_all_rows():
    likelihood = L.Custom(lambda eta: (-1.5 * eta @ eta, -3 * eta), curvature=lambda _: 3)
    np.testing.assert_allclose(sg.Posterior(sg.Gaussian(np.eye(4)), likelihood).laplace().precision.diagonal(), 4)
