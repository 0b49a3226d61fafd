"""Draws and means with known answers."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import splitgauss as sg
from support import METHODS, assert_variances, covariance_error, differences, laplacian, tridiagonal

every_method = pytest.mark.parametrize("method", METHODS)
T3 = tridiagonal(3)
MANY = 200_000


@every_method
@pytest.mark.parametrize(
    ("precision", "variances"),
    [
        ([[4, 1, 1, 1], [1, 2, 0, 0], [1, 0, 3, 0], [1, 0, 0, 4]], [12 / 35, 41 / 70, 13 / 35, 19 / 70]),
        (np.diag([4, 100]), [0.25, 0.01]),
        ([[0.01]], [100]),
        (0.6 + 0.4 * np.eye(3), [20 / 11] * 3),
        (T3, [0.75, 1, 0.75]),
    ],
)
def test_small_matrices_have_their_known_variances(method, precision, variances):
    assert_variances(sg.Gaussian(precision, method=method).sample(MANY, rng=1), variances)


@every_method
def test_a_large_diagonal_matrix_takes_one_cycle(method):
    diagonal = 10 ** np.random.default_rng(0).uniform(-6, 6, 100_000)
    gaussian = sg.Gaussian(sp.diags(diagonal), shift=diagonal, method=method)
    assert gaussian.report.cycles == 1
    np.testing.assert_allclose(gaussian.mean(), 1, rtol=1e-9)
    assert_variances(((gaussian.sample(5, rng=1) - 1) * np.sqrt(diagonal)).ravel(), 1)


@every_method
def test_the_mean_comes_from_either_the_mean_or_the_shift(method):
    for centre in ({"mean": [1, 2, 3]}, {"shift": [0, 0, 4]}, {"mean": [[1], [2], [3]]}):
        np.testing.assert_allclose(sg.Gaussian(T3, method=method, **centre).mean(), [1, 2, 3], rtol=1e-6)
    far = sg.Gaussian(T3, mean=1e7, method=method)
    assert far.mean().tolist() == [1e7] * 3
    assert_variances(far.sample(MANY, rng=2), [0.75, 1, 0.75], mean=1e7)


@every_method
def test_a_slow_mode_that_the_shift_lacks_gets_its_variance(method):
    side = 30
    matrix = sp.block_diag([laplacian(side, side, ridge=1), laplacian(side, side, ridge=1e-8)])
    gaussian = sg.Gaussian(matrix, method=method)
    if method == "ssor":
        with pytest.raises(sg.ConvergenceError):
            gaussian.sample()
        return
    assert_variances(gaussian.sample(4000, rng=3)[:, side**2 :].sum(1), side**2 / 1e-8)
    assert covariance_error(gaussian) < 1e-6


@every_method
def test_units_change_neither_accuracy_nor_cycles(method):
    matrix = laplacian(60, 60, ridge=0.01 if method == "ssor" else 1e-6)
    cycles = sg.Gaussian(matrix, method=method).report.cycles
    units = sp.diags(10 ** np.random.default_rng(4).uniform(-6, 6, 3600))
    for scaled in (1e-12 * matrix, 1e12 * matrix, units @ matrix @ units):
        truth = 1 / np.sqrt(scaled.diagonal())
        gaussian = sg.Gaussian(scaled, shift=scaled @ truth, method=method)
        assert gaussian.report.cycles <= 1.3 * cycles + 1
        assert covariance_error(gaussian) < 1e-6
        np.testing.assert_allclose(gaussian.mean(), truth, rtol=1e-4)


def pinned_second_order_walk(n):
    second = differences(n - 1) @ differences(n)
    return second.T @ second + sp.diags(np.r_[1.0, 1.0, np.zeros(n - 2)])


@every_method
def test_rounding_past_the_tolerance_is_an_error(method):
    with pytest.raises((sg.ConvergenceError, sg.NotPositiveDefiniteError)):
        sg.Gaussian(pinned_second_order_walk(100_000), method=method, max_cycles=300).sample()


def test_the_tolerance_that_an_error_offers_can_be_had():
    matrix = pinned_second_order_walk(3000) / 3
    with pytest.raises(sg.ConvergenceError, match="can be had") as raised:
        sg.Gaussian(matrix, tol=1e-9).sample()
    offered = float(str(raised.value).rsplit("tol=", 1)[1].split()[0])
    assert 1e-9 < sg.Gaussian(matrix, tol=offered).report.covariance_error <= offered


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("seed", range(20))
def test_the_rounding_of_a_factor_is_found_among_many_slow_modes(seed):
    generator, n = np.random.default_rng(seed), 180
    links = sp.kron(sp.identity(n // 3), differences(3))
    ridges = np.repeat(1e-11 * 10 ** generator.random(n // 3), 3)
    matrix = links.T @ sp.diags(10 ** generator.uniform(-1, 1, links.shape[0])) @ links + sp.diags(ridges)
    # Draws are inv(L') z, and the identity's are z itself.
    draws = sg.Gaussian(matrix, method="cholesky", tol=0.1).sample(2 * n, rng=1).T
    unmix = np.linalg.pinv(sg.Gaussian(sp.identity(n), method="cholesky").sample(2 * n, rng=1).T)
    product = (matrix.astype(np.longdouble) @ draws.astype(np.longdouble)).astype(float)
    loss = np.abs(np.linalg.eigvalsh((draws @ unmix).T @ (product @ unmix)) - 1).max()
    with pytest.raises(sg.ConvergenceError, match="rounding"):
        sg.Gaussian(matrix, method="cholesky", tol=0.99 * loss).prepare()
    assert sg.Gaussian(matrix, method="cholesky", tol=1.2 * loss).report.rounding > 0.9 * loss


@every_method
def test_a_star_with_its_hub_first(method):
    n = 70_000
    spokes = sp.coo_array((-np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    gaussian = sg.Gaussian(spokes + spokes.T + sp.diags(np.r_[n, np.full(n - 1, 2.0)]), method=method)
    assert_variances(gaussian.sample(300, rng=5)[:, :2], [2 / (n + 1), 0.5 + 0.5 / (n + 1)])
    assert covariance_error(gaussian) < 1e-6


@pytest.mark.parametrize("method", ["multigrid", "ssor"])
def test_a_tolerance_out_of_reach_is_an_error(method):
    with pytest.raises(sg.ConvergenceError, match="max_cycles=2 reaches"):
        sg.Gaussian(laplacian(80, 80, ridge=1e-4), method=method, max_cycles=2).sample()


def test_auto_leaves_a_route_that_stalls():
    assert sg.Gaussian(laplacian(40, 40, 40, ridge=1e-3), expected_draws=1).report.method == "multigrid"
    assert sg.Gaussian(laplacian(40, 40, 40, ridge=1e-3), expected_draws=1, max_cycles=2).report.method == "cholesky"


@every_method
def test_a_seed_fixes_each_draw_by_its_number(method):
    gaussian = sg.Gaussian(laplacian(40, 40, ridge=0.1), shift=1, method=method)
    draws = gaussian.sample(30, rng=1)
    assert gaussian.sample(rng=1).shape == (1600,)
    assert gaussian.sample(0).shape == (0, 1600)
    np.testing.assert_allclose(gaussian.sample(7, rng=1, start=11), draws[11:18], atol=1e-9)
    for out in (np.empty((30, 1600)), np.empty((1600, 30)).T):
        assert gaussian.sample(out=out, rng=1) is out
        assert np.array_equal(out, draws)
    generator = np.random.default_rng(1)
    assert np.array_equal(gaussian.sample(30, generator), draws)
    assert not np.array_equal(gaussian.sample(30, generator), draws)
    np.testing.assert_allclose(gaussian.step(gaussian.mean(), np.random.default_rng(1)), draws[0], atol=1e-9)


@every_method
def test_steps_leave_the_gaussian_invariant_even_when_a_draw_is_rough(method):
    gaussian = sg.Gaussian(tridiagonal(8), mean=5, method=method, tol=0.9)
    covariance = np.linalg.inv(tridiagonal(8).toarray())
    generator = np.random.default_rng(6)
    exact = generator.multivariate_normal(np.full(8, 5), covariance, MANY)
    assert_variances(gaussian.step(exact, generator), covariance.diagonal(), mean=5)


@every_method
def test_solves_take_columns_of_any_scale(method):
    matrix = laplacian(25, 25, ridge=0.1)
    truth = np.random.default_rng(7).standard_normal((625, 19)) * np.r_[0, 1e-200, 1e200, np.ones(16)]
    gaussian = sg.Gaussian(matrix, method=method)
    assert (np.abs(gaussian.solve(matrix @ truth) - truth) <= 1e-5 * np.abs(truth).max(0)).all()
    assert gaussian.solve(np.ones(625)) == pytest.approx(10, rel=1e-5)


@every_method
def test_real_matrices_agree_with_an_independent_solve(method, data):
    for path in sorted((data / "matrices").glob("*.mtx")):
        matrix = sg.read_matrix(path)
        shift = np.sqrt(matrix.diagonal()) * np.random.default_rng(8).standard_normal(matrix.shape[0])
        gaussian = sg.Gaussian(matrix, shift, method=method)
        try:
            error = gaussian.mean() - splu(sp.csc_matrix(matrix)).solve(shift)
        except sg.ConvergenceError:
            assert method != "auto"
            continue
        assert error @ (matrix @ error) < 1e-6, path.name
        assert covariance_error(gaussian, steps=3) < 1e-6, path.name
        draws = gaussian.sample(64, rng=9) - gaussian.mean()
        assert_variances(draws @ shift, shift @ gaussian.mean())
        energy = np.sum(draws.T * (matrix @ draws.T)) / draws.size
        assert abs(energy - 1) < 5 * np.sqrt(2 / draws.size), path.name
