"""Null spaces, constraints and observations, against dense algebra and known answers."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import scipy.linalg as la
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator

import splitgauss as sg
from conditioned import Dense, laplacian, path, tridiagonal

METHODS = ["cholesky", "multigrid", "ssor", "langevin"]
BOTH = pytest.mark.parametrize("method", ["cholesky", "multigrid"])
ISLANDS = sp.block_diag([laplacian(16, 16), path(3), sp.csr_array((1, 1)), path(2), laplacian(5, 8), [[2.0]]], "csr")
TABLE = sp.csr_array(sp.kron(path(6), laplacian(5, 5)))
PRIORS = {
    "proper": (laplacian(16, 17) + 0.05 * sp.eye_array(272), None),
    "islands": (ISLANDS, "components"),
    "second order": (path(12, 2), np.vander(np.arange(12.0) + 100, 2)),
    "table": (
        TABLE,
        sp.hstack([sp.kron(np.ones((6, 1)), sp.eye_array(25)), sp.kron(sp.eye_array(6), np.ones((25, 1)))]),
    ),
}


def random_step(rng, n):
    """A call's name and arguments."""
    kind, few = rng.integers(8), int(rng.integers(1, 4))
    points = sp.eye_array(n, format="csr")[rng.choice(n, few, replace=False)]
    pairs = points - sp.eye_array(n, format="csr")[rng.choice(n, few)] * rng.choice([0.5, -1.0])
    regions = sp.csr_array((np.ones(n), (rng.integers(few, size=n), np.arange(n))), (few, n))
    rows = [points, pairs, regions, rng.standard_normal((few, n)) / n**0.5][kind % 4]
    return ("constrain", (rows,)) if kind < 4 else ("observe", (rows, rng.standard_normal(few), rng.uniform(0.3, 2)))


def conditioned(prior, method, seed):
    rng, (precision, null_space) = np.random.default_rng(seed), PRIORS[prior]
    n = precision.shape[0]
    shift, feasible = rng.standard_normal((2, n))
    found, expected = (
        sg.Gaussian(precision, shift, null_space=null_space, method=method, threads=1),
        Dense.of(precision, shift),
    )
    for _ in range(seed % 4):
        name, arguments = random_step(rng, n)
        arguments += (arguments[0] @ feasible,) * (name == "constrain")
        found, expected = getattr(found, name)(*arguments), getattr(expected, name)(*arguments)
    return found, expected


def assert_variances(gaussian, variances, draws=4000):
    """Five standard errors: a false alarm once in 2e6 values, and an error of 15% is found almost surely."""
    summary = gaussian.summary(draws, rng=1)
    assert np.all(abs(summary.sd - np.sqrt(variances)) <= 5 * summary.sd_error + 1e-7 * (1 + summary.sd))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("prior", PRIORS)
def test_any_order_of_conditions_matches_dense_algebra(prior, method, seed):
    gaussian, dense = conditioned(prior, method, seed)
    mean, covariance, logdet, dimension = dense.solve()
    scale, rhs = np.sqrt(covariance.max()), np.random.default_rng(0).standard_normal((len(mean), 3))
    assert gaussian.dimension == dimension
    assert_allclose(gaussian.mean(), mean, atol=1e-3 * scale)
    assert la.norm(gaussian.solve(rhs) - covariance @ rhs) < 1e-5 * la.norm(covariance @ rhs)
    assert gaussian.logdet() == pytest.approx((logdet, 0), abs=1e-7)
    x = gaussian.sample(rng=2)
    assert_allclose(dense.rows @ x, dense.values, atol=1e-10)
    energy = (x - mean) @ dense.precision @ (x - mean)
    assert gaussian.logpdf(x) == pytest.approx((logdet - dimension * np.log(2 * np.pi) - energy) / 2, abs=5e-3)
    assert_allclose(gaussian.step(gaussian.mean(), np.random.default_rng(2)), x, atol=1e-9 * scale)
    assert_array_equal(pickle.loads(pickle.dumps(gaussian)).sample(rng=2), x)
    assert_variances(gaussian, covariance.diagonal().clip(0) * (covariance.diagonal() > 1e-13), 400)


@pytest.mark.parametrize(
    "method",
    [
        sg.splittings.SSOR(),
        sg.splittings.SSOR(1.2, blocks=4),
        sg.splittings.GaussSeidel(),
        sg.splittings.SOR(1.5),
        sg.splittings.Jacobi(0.8),
        sg.splittings.Richardson(),
        sg.splittings.Chebyshev(sg.splittings.SSOR(1.0), 2),
        sg.splittings.Multigrid(),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("prior", "seed"), [("proper", 0), ("islands", 0), ("islands", 3)])
def test_a_splitting_serves_as_the_method(method, prior, seed):
    gaussian, dense = conditioned(prior, method, seed)
    mean, covariance, *_ = dense.solve()
    assert_allclose(gaussian.mean(), mean, atol=1e-2)
    assert_array_equal(pickle.loads(pickle.dumps(gaussian)).sample(rng=2), gaussian.sample(rng=2))
    assert_variances(gaussian, covariance.diagonal().clip(0) * (covariance.diagonal() > 1e-13), 100)
    # Runs that share their noise differ by the error polynomial times their starts.
    slowest = la.eigh(covariance)[1][:, -1]
    left = gaussian.step(gaussian.mean() + slowest, np.random.default_rng(2)) - gaussian.sample(rng=2)
    assert left @ dense.precision @ left <= gaussian.report.covariance_error * (slowest @ dense.precision @ slowest)


@pytest.mark.parametrize(
    "kernel",
    [
        None,
        sg.kernels.Gibbs(sg.splittings.SSOR()),
        sg.kernels.Gibbs(sg.splittings.Multigrid()),
        sg.kernels.MALA(),
        sg.kernels.MALA(preconditioner=sg.splittings.Jacobi()),
        sg.kernels.Theta(1.0, 0.7),
        sg.kernels.CN(1.0),
        sg.kernels.CNL(1.0),
        sg.kernels.PCN(),
        sg.kernels.PCNL(),
        sg.kernels.Independence(),
        sg.kernels.HMC(0.3, 4),
        sg.kernels.RotationHMC(),
        sg.kernels.SplitHMC(preconditioner=sg.splittings.SSOR()),
        sg.kernels.AcceleratedLangevin(),
    ],
    ids=repr,
)
def test_conditions_hold_in_every_kernel(kernel):
    precision, rows = (
        sp.block_diag([path(5), path(3), [[0]]]),
        np.array([[1.0, 2, 0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0, -3, 0, 0, 0, 0]]),
    )
    gaussian = sg.Gaussian(precision, np.arange(9.0), null_space="components", method="ssor", threads=1).constrain(
        rows, [1, 2]
    )
    mean, covariance, *_ = Dense.of(precision, np.arange(9.0)).constrain(rows, [1, 2]).solve()
    draws = sg.mcmc(gaussian, kernel, draws=1500, chains=8, rng=1).draws.reshape(-1, 9)
    assert_allclose(draws @ np.c_[rows.T, [0, 0, 0, 0, 0, 1, 1, 1, 0], np.eye(9)[8]] - [1, 2, 0, 0], 0, atol=1e-8)
    # With 1,000 effective draws or more, each bound is over four standard errors.
    assert_allclose(draws.mean(axis=0), mean, atol=0.14 * covariance.max() ** 0.5)
    assert_allclose(np.cov(draws.T), covariance, atol=0.2 * covariance.max())


def test_a_custom_splitting_serves_its_own_matrix_only():
    matrix = tridiagonal(3).toarray()
    gibbs = sg.splittings.Custom(lambda r: la.solve(np.tril(matrix), r), lambda rng: 2**0.5 * rng.standard_normal(3))
    gaussian = sg.Gaussian(matrix, [0, 0, 4], method=gibbs)
    assert_allclose(gaussian.mean(), [1, 2, 3], atol=1e-5)
    assert_variances(gaussian, [0.75, 1, 0.75], 200)
    for call in (lambda: gaussian.update(2 * matrix), lambda: gaussian.observe(np.ones(3), 1)):
        with pytest.raises(sg.InputError, match="one matrix only"):
            call()


def test_a_divergent_splitting_is_refused():
    with pytest.raises(sg.ConvergenceError, match="spectral radius"):
        sg.Gaussian(0.4 * np.eye(3) + 0.6, method=sg.splittings.Jacobi()).sample()


def test_the_summary_command(tmp_path):
    scipy.io.mmwrite(tmp_path / "path.mtx", path(4))
    command = [sys.executable, "-m", "splitgauss", "summary", tmp_path / "path.mtx", "-o", tmp_path / "out.csv"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (refused.returncode, "--null-space" in refused.stderr) == (2, True)
    subprocess.run([*command, "--null-space", "components", "--above", "-1,2", "--quantile", "0.5"], check=True)
    table = np.genfromtxt(tmp_path / "out.csv", delimiter=",", skip_header=1)
    assert (tmp_path / "out.csv").read_text().startswith("mean,sd,sd_error,above_-1,above_2,quantile_0.5")
    assert_allclose(table[:, 1] ** 2, np.array([7, 3, 3, 7]) / 8)


@pytest.mark.parametrize("seed", [3, 6, 7, 11])
@pytest.mark.parametrize("method", ["auto", "cholesky", "multigrid"])
@pytest.mark.parametrize("rows", [3, 600])
def test_summary_of_a_linear_map(seed, method, rows):
    gaussian, dense = conditioned("islands", method, seed)
    mean, covariance, *_ = dense.solve()
    design = sp.vstack([sp.random_array((rows, len(mean)), density=0.01, rng=1), np.ones((1, len(mean)))], "csr")
    sd = np.sqrt((design @ covariance * design).sum(axis=1).clip(0))
    for of in (design, aslinearoperator(design)):
        summary = gaussian.summary(400, rng=1, of=of)
        assert_allclose(summary.mean, design @ mean, atol=1e-2)
        assert np.all(abs(summary.sd - sd) <= 5 * summary.sd_error + 1e-5)
        assert method == "multigrid" or of is not design or not summary.sd_error.any()


@pytest.mark.parametrize("conditions", [False, True])
def test_standard_errors_are_calibrated(conditions):
    gaussians = [
        sg.Gaussian(laplacian(12, 12, 12), null_space="components", method=m) for m in ("cholesky", "multigrid")
    ]
    if conditions:
        halves = sp.kron(sp.eye_array(2), np.ones((1, 864)))
        gaussians = [g.constrain(halves).observe(np.arange(1728.0) / 1728, 1, 0.1) for g in gaussians]
    scores = [
        (s.sd - gaussians[0].summary().sd) / s.sd_error for s in (gaussians[1].summary(200, rng) for rng in range(20))
    ]
    assert abs(np.mean(scores)) < 0.2
    assert np.std(scores) == pytest.approx(1, abs=0.07)


def test_exceedance_and_quantiles():
    summary = sg.Gaussian(np.diag([4.0, 1.0]), mean=[1, 0]).constrain([0, 1], 3).summary(above=[2.0, 1.0])
    assert_allclose(summary.exceedance, [[0.022750131948, 1], [0.5, 1]])
    assert_allclose(summary.quantile(0.975), [1 + 0.5 * 1.959963984540, 3])
    assert summary.quantile([0.1, 0.5]).shape == (2, 2)
    with pytest.raises(sg.InputError, match="between 0 and 1"):
        summary.quantile(1.5)


def test_summaries_do_not_depend_on_threads():
    summaries = [
        sg.Gaussian(ISLANDS, null_space="components", method="multigrid", threads=t).summary(50, 1) for t in (1, 3)
    ]
    assert_array_equal(summaries[0].sd, summaries[1].sd)


@BOTH
def test_intrinsic_paths(method):
    four = sg.Gaussian(path(4), null_space="components", method=method)
    assert_allclose(four.sample(5, rng=1).sum(axis=1), 0, atol=1e-14)
    assert_variances(four, np.array([7, 3, 3, 7]) / 8)
    assert four.logpdf([0.3, -0.1, -0.3, 0.1]) == pytest.approx(-2.243668, abs=1e-6)
    assert four.logpdf(np.array([0.3, -0.1, -0.3, 0.1]) + 5) == pytest.approx(-2.243668, abs=1e-6)
    assert_variances(four.constrain([1, 0, 0, 0]), [0, 1, 2, 3])
    mixed = sg.Gaussian(sp.block_diag([path(3), path(2), [[1]]]), null_space="components", method=method)
    assert_variances(mixed, [5 / 9, 2 / 9, 5 / 9, 1 / 4, 1 / 4, 1])
    ends = sg.Gaussian(path(3), null_space=np.ones(3), method=method).observe([[1, 0, 0], [0, 0, 1]], [1, -1], 1)
    assert_allclose(ends.mean(), [0.5, 0, -0.5], atol=1e-9)
    assert_variances(ends, [0.75, 1, 0.75])
    walk = sg.Gaussian(path(1000), null_space="components", method=method).summary(4000, rng=1)
    assert np.mean(walk.sd**2) == pytest.approx(166.6665, abs=10 * np.mean(walk.sd * walk.sd_error) + 1e-6)


@BOTH
def test_thousands_of_components(method):
    count = 10_000
    gaussian = sg.Gaussian(sp.kron(sp.eye_array(count), path(3)), null_space="components", method=method)
    sums, middles = sp.kron(sp.eye_array(count), [[1, 1, 1]]), sp.kron(sp.eye_array(count), [[0, 1, 0]])
    proper = sg.Gaussian(sp.kron(sp.eye_array(count), tridiagonal(3)), method=method)
    for conditioned_one, variances in [
        (gaussian, [5 / 9, 2 / 9, 5 / 9]),
        (gaussian.constrain(sums, 1), [5 / 9, 2 / 9, 5 / 9]),
        (gaussian.constrain(middles), [1, 0, 1]),
        (proper.constrain(sums), [0.3, 0.2, 0.3]),
    ]:
        assert_allclose((conditioned_one.summary(50, rng=1).sd.reshape(-1, 3) ** 2).mean(axis=0), variances, rtol=0.01)
    draw = gaussian.observe(np.ones(3 * count) / (3 * count), 2, 0.01).sample(rng=1)
    assert_allclose(sums @ draw, 6, atol=0.2)


@BOTH
def test_a_second_order_walk_follows_a_line(method):
    t = np.arange(300.0)
    walk = sg.Gaussian(path(300, 2), null_space=np.c_[np.ones(300), t], method=method)
    seen = sp.eye_array(300, format="csr")[::25]
    assert_allclose(walk.observe(seen, seen @ (2 + 0.1 * t), 0.5).mean(), 2 + 0.1 * t, atol=1e-3)
    assert_allclose(walk.sample(rng=1) @ np.c_[np.ones(300), t], 0, atol=1e-5)


@BOTH
def test_an_observed_average_stays_low_rank(method):
    n = 316**2
    prior = sg.Gaussian(laplacian(316, 316) + 0.01 * sp.eye_array(n), method=method)
    posterior = prior.observe(np.full(n, 1 / n), 3.0, noise_sd=0.01)
    before = 1 / (0.01 * n)
    assert_allclose(posterior.mean(), 3 * before / (before + 1e-4), rtol=1e-6)
    assert_allclose(posterior.precision @ np.ones(n), 0.01 + 1e4 / n)


@BOTH
def test_tridiagonal_cases(method):
    three = sg.Gaussian(tridiagonal(3), mean=[1, 2, 3], method=method)
    assert_variances(three.constrain(np.ones(3)), [0.3, 0.2, 0.3])
    assert three.constrain(np.ones(3)).logpdf([1, 1, 1]) == -np.inf
    for seen in (three.observe([1, 0, 0], 2, 1), three.observe(np.eye(3), [2, np.nan, np.nan], [1, np.nan, 1])):
        assert_allclose(seen.mean(), np.array([10, 16, 22]) / 7)
        assert_variances(seen, np.array([3, 6, 5]) / 7)
    all_fixed = three.constrain(np.eye(3), [4, 5, 6])
    assert_allclose(all_fixed.sample(rng=1), [4, 5, 6])
    long, i = sg.Gaussian(tridiagonal(1000), method=method), np.arange(1, 1001)
    assert_variances(long, i * (1001 - i) / 1001)
    assert long.logdet() == pytest.approx((np.log(1001), 0))


@pytest.mark.parametrize(
    ("method", "side"), [("cholesky", 16), ("multigrid", 16), ("multigrid", 64), ("multigrid", 128)]
)
def test_the_seven_point_laplacian(method, side):
    variance, logdet = {16: (0.226616, 1.685217), 64: (0.241892, 1.676492), 128: (0.246121, None)}[side]
    gaussian = sg.Gaussian(
        sp.kronsum(sp.kronsum(tridiagonal(side), tridiagonal(side)), tridiagonal(side)), method=method
    )
    assert np.mean(gaussian.summary({16: 512, 64: 16, 128: 8}[side], rng=1).sd ** 2) == pytest.approx(
        variance, rel=1e-5 if method == "cholesky" else 0.01
    )
    if logdet is None:
        return  # Its determinant is too slow for a test: see benchmarks/summaries.py.
    value, error = gaussian.logdet()
    assert abs(value / side**3 - logdet) < 4 * error / side**3 + 1e-6
    assert error / side**3 < 5e-4


def test_quadrature_respects_constraints_and_null_spaces():
    scales = sp.diags_array(np.random.default_rng(0).uniform(0.1, 10, 27_000))
    precision, rows = scales @ laplacian(30, 30, 30) @ scales, sp.random_array((5, 27_000), density=0.3, rng=1)
    found, exact = (
        sg.Gaussian(precision, null_space=1 / scales.diagonal(), method=method).constrain(rows).logdet()
        for method in ("multigrid", "cholesky")
    )
    assert 0 < found.error < 40
    assert abs(found.value - exact.value) < 4 * found.error


@BOTH
def test_update_keeps_constraints_and_what_is_left_of_the_null_space(method):
    rows = sp.random_array((3, ISLANDS.shape[0]), density=0.2, rng=1)
    parent = sg.Gaussian(ISLANDS, null_space="components", method=method).constrain(rows, [1, 2, 3])
    shift, ridge = np.cos(np.arange(parent.size)), sp.diags_array(1.0 * (np.arange(parent.size) < 100))
    for precision in (3 * ISLANDS, ISLANDS + ridge):
        child = parent.update(precision, shift)
        mean, _, logdet, _ = Dense.of(precision, shift).constrain(rows, [1, 2, 3]).solve()
        assert_allclose(child.mean(), mean, atol=1e-3)
        assert child.logdet().value == pytest.approx(logdet)
        assert_array_equal(pickle.loads(pickle.dumps(child)).sample(rng=1), child.sample(rng=1))


@BOTH
def test_constraints_may_repeat_each_other(method):
    margins = sp.vstack([sp.kron(np.ones((1, 20)), sp.eye_array(15)), sp.kron(sp.eye_array(20), np.ones((1, 15)))])
    precision, table = laplacian(15, 20) + sp.eye_array(300), np.arange(300.0)
    gaussian = sg.Gaussian(precision, method=method).constrain(margins, margins @ table)
    assert gaussian.dimension == 14 * 19
    assert_allclose(margins @ gaussian.sample(rng=1), margins @ table)
    assert_variances(gaussian, Dense.of(precision, table).constrain(margins, margins @ table).solve()[1].diagonal())
    assert sg.Gaussian(tridiagonal(3), method=method).constrain([[1, 1, 0], [2, 2, 0], [0, 0, 0]]).dimension == 2
    with pytest.raises(sg.InputError, match="contradict"):
        gaussian.constrain(np.ones(300), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.Gaussian(tridiagonal(3), null_space=np.ones(3)), "null_space is wrong"),
        (lambda: sg.Gaussian(tridiagonal(3), null_space="components"), "flat on no component"),
        (lambda: sg.Gaussian(path(3), null_space="constant"), "components"),
        (lambda: sg.Gaussian(path(3), null_space=np.ones(4)), "4 rows"),
        (lambda: sg.Gaussian(path(3), null_space=[1, np.nan, 1]), "NaN"),
        (lambda: sg.Gaussian(sp.block_diag([path(2), [[0]]]), null_space=[1, 1, 0]), r"\(2, 2\)"),
        (lambda: sg.Gaussian([[0, 1], [1, 1]], null_space=[1, 0]), "indefinite"),
        (lambda: sg.Gaussian(tridiagonal(3)).constrain(np.ones(4)), "4 columns"),
        (lambda: sg.Gaussian(tridiagonal(3)).constrain(np.eye(3), [1, 2]), "length 2"),
        (lambda: sg.Gaussian(tridiagonal(3)).constrain([[1, 0, 0], [2, 0, 0]], 1), "contradict"),
        (lambda: sg.Gaussian(tridiagonal(3)).constrain([0, 0, 0], 1), "contradict"),
        (lambda: sg.Gaussian(tridiagonal(3)).observe(np.eye(3), [1, 2]), "length 2"),
        (lambda: sg.Gaussian(tridiagonal(3)).observe(np.eye(3), [1, np.inf, 2]), "entry 1 of y"),
        (lambda: sg.Gaussian(tridiagonal(3)).observe(np.eye(3), [1, 2, 3], 0), "use constrain"),
        (lambda: sg.Gaussian(tridiagonal(3)).summary(0), "draws"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


@pytest.mark.parametrize("method", METHODS)
def test_too_small_a_null_space_is_refused(method):
    two = sp.block_diag([laplacian(15, 15), laplacian(4, 5)])
    with pytest.raises((sg.NotPositiveDefiniteError, sg.ConvergenceError), match="null_space"):
        sg.Gaussian(two, null_space=np.ones(245), method=method).prepare()
