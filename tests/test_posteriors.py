"""Posteriors against quadrature and dense algebra. Statistical checks are seeded, and allow five standard errors."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import optimize, special, stats
from scipy.sparse.linalg import aslinearoperator

import splitgauss as sg
from chains import assert_moments, grid, poisson
from splitgauss.likelihoods import Binomial, Custom, NegativeBinomial, Normal, Poisson, StudentT
from splitgauss.splittings import SSOR

UNWARNED = pytest.mark.filterwarnings("error:(R-hat|the effective|overflow)")

PRECISION = np.array([[1.0, -0.5, 0], [-0.5, 1.2, -0.4], [0, -0.4, 0.7]])
DESIGN = np.array([[1.0, 0, 0], [0, 1, 0], [0.5, 0.5, 0], [0.3, -0.4, 1], [1, 1, 1]])
OFFSET = np.array([0, 0.2, -0.4, 0.1, 0])
Y = np.array([0, 3, 1, 5, np.nan])
SIZE = np.array([1.0, 4, 2, 5, 3])
FAMILIES = {
    "normal": (Normal(Y, SIZE), lambda eta: stats.norm.logpdf(Y, eta, SIZE)),
    "poisson": (Poisson(Y, exposure=SIZE), lambda eta: Y * eta - SIZE * np.exp(eta)),
    "binomial": (Binomial(Y, SIZE), lambda eta: Y * eta - SIZE * np.logaddexp(0, eta)),
    "negative binomial": (
        NegativeBinomial(Y, 1.5, SIZE),
        lambda eta: Y * eta - (Y + 1.5) * np.log(1.5 + SIZE * np.exp(eta)),
    ),
    "student": (StudentT(Y, 3, 0.7), lambda eta: -2 * np.log1p(((Y - eta) / 0.7) ** 2 / 3)),
}
# A splitting that is no factor takes the form that multigrid takes, on a matrix too small to coarsen.
ROUTES = {"factor": None, "cycle": sg.kernels.SplitHMC(preconditioner=SSOR(1.0))}


def quadrature(log_density, *axes):
    """The mean and the variance of a density, given on rows of points."""
    x = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
    weights = special.softmax(log_density(x))
    return weights @ x, weights @ (x - weights @ x) ** 2


def small(name, dim):
    """A posterior, and its log density."""
    (likelihood, terms), precision, design = FAMILIES[name], PRECISION[:dim, :dim], DESIGN[:, :dim]

    def log_density(x):
        return np.nansum(terms(x @ design.T + OFFSET), -1) - 0.5 * ((x - 0.3) @ precision * (x - 0.3)).sum(-1)

    return sg.Posterior(sg.Gaussian(precision, mean=0.3), likelihood, design, OFFSET), log_density


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("name", FAMILIES)
@UNWARNED
def test_every_likelihood_matches_quadrature_by_both_routes(name, dim):
    posterior, log_density = small(name, dim)
    moments = quadrature(log_density, *[np.linspace(-7, 9, 65)] * dim)
    for kernel in ROUTES.values():
        assert_moments(sg.mcmc(posterior, kernel, draws=500, chains=48, rng=dim), *moments)


@pytest.mark.parametrize("name", FAMILIES)
def test_laplace_has_the_mode_and_the_hessian(name):
    posterior, log_density = small(name, 3)
    laplace, steps = pickle.loads(pickle.dumps(posterior.laplace())), 1e-4 * np.eye(3)

    def gradient(x):
        return (log_density(x + steps) - log_density(x - steps)) / 2e-4

    mode = laplace.mean()
    assert log_density(mode) >= -optimize.minimize(lambda x: -log_density(x), np.zeros(3)).fun - 1e-12
    np.testing.assert_allclose(gradient(mode), 0, atol=1e-6)
    hessian = [(gradient(mode - step) - gradient(mode + step)) / 2e-4 for step in steps]
    np.testing.assert_allclose(laplace.precision.toarray(), hessian, atol=1e-5)


@pytest.mark.parametrize("method", ["cholesky", "multigrid", "operator", "custom", "constrained", "intrinsic"])
@UNWARNED
def test_laplace_on_a_field_with_counts_of_every_size(method):
    matrix = grid(24, 0 if method == "intrinsic" else 0.1)
    counts = np.random.default_rng(1).poisson(np.exp(np.linspace(-3, 4 if method == "operator" else 16, 576)))
    prior = {
        "operator": lambda: sg.Gaussian(aslinearoperator(matrix)),
        "custom": lambda: sg.Gaussian(matrix),
        "constrained": lambda: sg.Gaussian(matrix).constrain(np.eye(576)[:9].sum(0), -20),
        "intrinsic": lambda: sg.Gaussian(matrix, null_space="components"),
    }.get(method, lambda: sg.Gaussian(matrix, method=method))()
    mode = sg.Posterior(prior, poisson(counts) if method == "custom" else Poisson(counts)).laplace().mean()
    gradient = counts - np.exp(mode) - matrix @ mode
    if method == "constrained":
        assert mode[:9].sum() == pytest.approx(-20)
        gradient[:9] -= gradient[:9].mean()
    assert gradient @ np.linalg.solve(matrix.toarray() + np.diag(np.exp(mode)), gradient) < 1e-6


def test_laplace_leaves_a_saddle_and_ignores_outliers():
    prior = sg.Gaussian(np.eye(1) / 100)
    assert abs(sg.Posterior(prior, StudentT([-5, 5], 2, 0.3), np.ones((2, 1))).laplace().mean()[0]) > 4.9
    y = np.full(200, 50.0)
    y[::17] += 1e4
    walk = sg.models.random_walk(200, sd=0.1)
    np.testing.assert_allclose(sg.Posterior(walk, StudentT(y, 3, 0.2)).laplace().mean(), 50, atol=0.01)


@pytest.mark.parametrize("kernel", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize(
    ("counts", "sd", "limits", "init"),
    [
        ([3e6, 8e6], 1, [(14.90, 14.93), (15.89, 15.90)], None),
        ([3e6, 8e6], 1, [(14.90, 14.93), (15.89, 15.90)], 0.0),
        ([0, 0], 2, [(-14, 4)] * 2, None),
        ([0, 1], 10, [(-70, 5), (-20, 5)], None),
    ],
    ids=["millions", "millions from afar", "zeros", "skewed"],
)
@UNWARNED
def test_hard_counts(counts, sd, limits, init, kernel):
    precision = np.array([[1, -0.4], [-0.4, 1]]) / sd**2
    moments = quadrature(
        lambda x: (counts * x - np.exp(x) - 0.5 * (x @ precision) * x).sum(1),
        *(np.linspace(*ends, 400) for ends in limits),
    )
    trace = sg.mcmc(sg.Posterior(sg.Gaussian(precision), Poisson(counts)), kernel, chains=48, rng=2, init=init)
    assert_moments(trace, *moments)
    assert trace.divergences < 48
    assert trace.ess.min() > 4000


@pytest.mark.parametrize("kernel", [*ROUTES.values(), sg.kernels.PCN(), sg.kernels.MALA()], ids=repr)
def test_intrinsic_and_constrained_priors(kernel):
    path, counts = np.array([[1.0, -1, 0], [-1, 2, -1], [0, -1, 1]]), np.array([0, 4, 1])

    def log_density(x):
        return (counts * x - np.exp(x) - 0.5 * (x @ path) * x).sum(1)

    flat, axis = sg.Gaussian(path, null_space="components"), np.linspace(-7, 5, 61)
    trace = sg.mcmc(sg.Posterior(flat, Poisson(counts)), kernel, chains=48, rng=3)
    assert_moments(trace, *quadrature(log_density, axis, axis, axis))
    trace = sg.mcmc(sg.Posterior(flat.constrain(np.ones(3), 1), Poisson(counts)), kernel, chains=48, rng=4, keep=[0, 1])
    assert trace.mean.sum() == pytest.approx(1, abs=1e-9)
    assert_moments(trace, *quadrature(lambda x: log_density(np.column_stack([x, 1 - x.sum(1)])), axis, axis))


def test_an_improper_posterior_is_refused():
    for likelihood in Poisson(np.zeros(30)), Binomial(np.ones(30)):
        posterior = sg.Posterior(sg.models.random_walk(30), likelihood)
        for call in posterior.laplace, lambda: sg.mcmc(posterior):  # noqa: B023
            with pytest.raises(sg.InputError, match="improper"):
                call()


@pytest.mark.parametrize("method", ["cholesky", "multigrid"])
def test_one_unbounded_direction_among_bounded_ones_is_refused(method):
    islands = sg.Gaussian(sp.block_diag([grid(20, 0), grid(2, 0)]), null_space="components", method=method)
    walk, counts = sg.models.random_walk(12, order=2, method=method), np.arange(400) % 5
    for prior, likelihood in [
        (islands, Poisson(np.r_[counts, 0, 0, np.nan, 0])),
        (islands, NegativeBinomial(np.r_[counts, 0, 0, 0, 0], 2)),
        (islands, Binomial(np.r_[counts, 4, 4, 4, 4], 4)),
        (walk, Poisson(3 * np.eye(12)[0])),
        (walk, Binomial(np.arange(12) > 5)),
    ]:
        with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
            sg.Posterior(prior, likelihood).laplace()
    for prior, likelihood in [
        (islands, Poisson(np.r_[counts, 0, 0, 1, 0])),
        (islands, Poisson(np.r_[counts, [np.nan] * 4])),
        (islands, Binomial(np.r_[counts, 4, 0, 4, 4], 4)),
        (walk, Poisson(3 * np.eye(12)[4])),
        (walk, Binomial(np.arange(12) % 2)),
    ]:
        assert np.isfinite(sg.Posterior(prior, likelihood).laplace().mean()).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("method", ["cholesky", "multigrid"])
def test_simulation_based_calibration(method):
    """Sixty fields are one posterior of independent blocks. Over these 300 ranks each test has size 0.001, and
    it fails nine times in ten on a mean that is 0.3 deviations off, or on deviations that are 30% too small."""
    fields, rng = 60, np.random.default_rng(5)
    prior = sg.Gaussian(sp.block_diag([grid(5, 0.3)] * fields), method=method)
    shares = []
    for _ in range(5):
        truth = prior.sample(rng=rng)
        likelihood = Poisson(rng.poisson(0.7 * np.exp(truth)), exposure=0.7)
        draws = sg.mcmc(sg.Posterior(prior, likelihood), draws=25, thin=3, warmup=80, rng=rng).draws.reshape(
            100, -1, 25
        )
        values = np.concatenate([draws, truth.reshape(1, -1, 25)])
        for quantity in values[..., 0], values[..., 12], values.sum(2), np.exp(values).sum(2), values.var(2):
            shares.append(((quantity[:-1] < quantity[-1]).sum(0) + rng.random(fields)) / 101)
    for ranks in np.reshape(shares, (5, 5, fields)).swapaxes(0, 1).reshape(5, -1):
        scores = stats.norm.ppf(ranks)
        assert stats.kstest(ranks, "uniform").pvalue > 1e-3
        assert abs(scores.mean()) < 3.3 / np.sqrt(300)
        assert abs(scores.var() - 1) < 3.3 * np.sqrt(2 / 300)


WELLS = Custom(lambda eta: (-0.5 * ((eta**2 - 9) ** 2).sum(1), -2 * eta * (eta**2 - 9)), batched=True)


@pytest.mark.parametrize("kernel", ROUTES.values(), ids=ROUTES)
@UNWARNED
def test_chains_weigh_modes_that_no_trajectory_joins(kernel):
    """The search starts on the slope of one well, where the likelihood is concave."""
    axis = np.linspace(-8, 8, 8001)
    moments = quadrature(lambda x: WELLS.f(x)[0] - (x[:, 0] - 2) ** 2 / 32, axis)
    posterior = sg.Posterior(sg.Gaussian([[1 / 16]], mean=2), WELLS)
    assert_moments(sg.mcmc(posterior, kernel, draws=300, warmup=60, chains=32, rng=1), *moments)
    # The highest mode is a spike at the outlier, with a tenth of the mass.
    moments = quadrature(lambda x: stats.t.logpdf(6.3, 4, x[:, 0], 0.05) - x[:, 0] ** 2 / 2, axis)
    outlier = sg.Posterior(sg.Gaussian(np.eye(1)), StudentT([6.3], 4, 0.05))
    assert_moments(sg.mcmc(outlier, kernel, chains=48, rng=1), *moments)


def test_the_mirror_image_of_a_field_is_found():
    truth, prior = np.linspace(2, 3, 30), sg.Gaussian(sg.models.ar1(30, 0.9, 3).precision, mean=0.01)
    squares = Custom(lambda eta: (-((eta**2 - truth**2) ** 2).sum(1), -4 * eta * (eta**2 - truth**2)), batched=True)
    signs = np.sign(sg.mcmc(sg.Posterior(prior, squares), draws=200, warmup=60, rng=1).draws[..., 0])
    assert abs(signs.mean(1)).max() < 0.35


def test_a_vague_intercept_beside_an_intrinsic_field():
    counts = np.random.default_rng(0).poisson(100, 1600)
    design = sp.hstack([np.ones((1600, 1)), sp.eye_array(1600)])

    def posterior(sd):
        field = sg.Gaussian(grid(40, 0), null_space="components")
        return sg.Posterior(sg.models.stack(sg.Gaussian([[sd**-2]]), field), Poisson(counts, 100), design)

    assert sg.mcmc(posterior(1e3), draws=400, warmup=60, rng=1, keep=[0]).sd[0] == pytest.approx(1e3, rel=0.1)
    with pytest.raises(sg.ConvergenceError, match="sum to zero"):
        posterior(1e3).laplace()


def test_dense_covariates_beside_groups():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(700, 10)) * (rng.random((700, 10)) < 0.8)
    design = np.column_stack([covariates[:, :4], np.eye(5)[rng.integers(5, size=700)], covariates[:, 4:]])
    laplace = sg.Posterior(sg.Gaussian(np.eye(15)), Normal(np.ones(700), 0.5), design).laplace()
    np.testing.assert_allclose(laplace.precision.toarray(), np.eye(15) + 4 * design.T @ design, atol=1e-10)


def test_a_curvature_of_the_wrong_sign_is_refused():
    def f(eta):
        return np.sum(2 * eta - np.exp(eta)), 2 - np.exp(eta)

    prior = sg.Gaussian(np.eye(3))
    with pytest.raises(sg.InputError, match="wrong sign"):
        sg.Posterior(prior, Custom(f, curvature=lambda eta: -np.exp(eta))).laplace()
    laplace = sg.Posterior(prior, Custom(f, curvature=np.exp)).laplace()
    np.testing.assert_allclose(laplace.precision.diagonal(), 1 + np.exp(laplace.mean()), rtol=1e-5)


def test_a_wrong_gradient_is_named():
    counts = np.arange(16.0)

    def wrong(eta):
        return np.sum(counts * eta - np.exp(eta)), counts - np.exp(eta) * np.where(counts == 11, 3, 1)

    with pytest.raises(sg.InputError, match="gradient is wrong: where entry 11"):
        sg.mcmc(sg.Posterior(sg.Gaussian(grid(4, 1)), Custom(wrong)))
    with pytest.raises(sg.InputError, match="entry 11"):
        Custom(wrong).check_gradient(np.zeros(16))
    poisson(counts).check_gradient(np.zeros(16))
    Custom(lambda eta: (-abs(eta).sum(), -np.sign(eta))).check_gradient(np.zeros(99))
    Custom(lambda eta: (-np.exp(eta, dtype="f").sum(), -np.exp(eta, dtype="f"))).check_gradient(np.zeros(9999))


@pytest.mark.parametrize(
    "f",
    [
        lambda eta: (-3 * abs(eta - 0.5).sum(1), -3 * np.sign(eta - 0.5)),
        lambda eta: (3 * eta[:, 0] - 4 * special.logsumexp(eta, 1), [3, 0] - 4 * special.softmax(eta, 1)),
    ],
    ids=["kinked", "coupled"],
)
@UNWARNED
def test_custom_likelihoods_without_a_curvature(f):
    moments = quadrature(lambda x: f(x)[0] - 0.5 * (x * x).sum(1), *[np.linspace(-6, 6, 601)] * 2)
    posterior = sg.Posterior(sg.Gaussian(np.eye(2)), Custom(f, batched=True))
    assert_moments(sg.mcmc(posterior, draws=400, warmup=100, chains=48, rng=6), *moments)
