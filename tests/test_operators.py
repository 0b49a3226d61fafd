"""Precisions and designs that are known only by their products."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import splitgauss as sg
from conditioned import Dense, laplacian, tridiagonal
from support import contract

LATTICE = laplacian(12, 12) + 0.05 * sp.eye_array(144)


def by_products(matrix, calls=None):
    def product(x):
        if calls is not None:
            calls.append(x.shape)
        return matrix @ x

    return LinearOperator(matrix.shape, matvec=product, rmatvec=lambda y: matrix.T @ y, dtype=float)


def assert_matches(gaussian, dense, draws=100):
    mean, covariance, logdet, dimension = dense.solve()
    summary, (value, error) = gaussian.summary(draws, rng=1), gaussian.logdet()
    assert (gaussian.report.method, gaussian.dimension) == ("langevin", dimension)
    assert_allclose(summary.mean, mean, atol=1e-3)
    assert np.all(abs(summary.sd - np.sqrt(covariance.diagonal().clip(0))) <= 6 * summary.sd_error + 1e-7)
    assert abs(value - logdet) < 4 * error


def test_a_long_chain_as_an_operator():
    gaussian = sg.Gaussian(aslinearoperator(tridiagonal(200)), threads=1)
    lower, upper = gaussian.report.spectrum
    assert lower <= 2 - 2 * np.cos(np.pi / 201) < 1.1 * lower
    assert upper >= 2 + 2 * np.cos(np.pi / 201)
    assert gaussian.report.covariance_error <= 1e-6
    # The standard error is 1.06.
    assert np.mean(gaussian.sample(800, rng=1) ** 2) == pytest.approx(33.67, abs=4.2)


def test_a_draw_takes_only_the_reported_products():
    calls = []
    gaussian = sg.Gaussian(by_products(LATTICE, calls)).prepare()
    calls.clear()
    draws = gaussian.sample(10, rng=1)
    assert calls == [(144,)] * 10 * (gaussian.report.cycles - 1)
    assert_allclose(gaussian.sample(3, rng=1, start=7), draws[7:], atol=1e-10)


@pytest.mark.parametrize("tol", [0.3, 0.1])
def test_a_step_starts_from_x_and_keeps_every_variance_within_tol(tol):
    values, rng, count = np.linspace(1, 30, 40), np.random.default_rng(2), 100_000
    gaussian = sg.Gaussian(aslinearoperator(sp.diags_array(values)), mean=3, spectrum=(1, 30), tol=tol)
    error = gaussian.report.covariance_error
    assert_array_equal(
        gaussian.step(gaussian.mean(), np.random.default_rng(1)), gaussian.sample(rng=np.random.default_rng(1))
    )
    assert error / 2 < contract(gaussian, np.ones(40))[0] ** 2 <= 2 * error
    moved = gaussian.step(3 + rng.standard_normal((count, 40)) / np.sqrt(values), rng)
    # Five standard errors. A start at rest would be off by several times `tol`.
    assert abs(np.mean((moved - 3) ** 2, axis=0) * values - 1).max() < error + 5 * (1 + error) * np.sqrt(2 / count)


def test_known_bounds_are_used_and_checked():
    assert sg.Gaussian(by_products(LATTICE), spectrum=(0.05, 8.05)).report.spectrum == (0.05, 8.05)
    for wrong in [(0.05, 4), (1, 9), (0, 9), (3, 2)]:
        with pytest.raises(sg.InputError, match="spectrum"):
            sg.Gaussian(by_products(LATTICE), spectrum=wrong).prepare()


def test_a_preconditioner_saves_steps():
    scales = sp.diags_array(np.geomspace(1, 30, 144))
    matrix, shift = sp.csr_array(scales @ LATTICE @ scales), np.ones(144)
    plain, scaled, cycled = (
        sg.Gaussian(by_products(matrix), shift, preconditioner=like) for like in (None, matrix.diagonal(), matrix)
    )
    assert plain.report.cycles > 5 * scaled.report.cycles > 25 * cycled.report.cycles
    assert_matches(scaled, Dense.of(matrix, shift))
    assert_matches(cycled, Dense.of(matrix, shift))


def test_an_operator_takes_every_condition():
    rng, singular, shift = np.random.default_rng(0), laplacian(12, 12), np.cos(np.arange(144.0))
    gaussian, dense = sg.Gaussian(aslinearoperator(singular), shift, null_space=np.ones(144)), Dense.of(singular, shift)
    assert_matches(gaussian, dense)
    differences, points = sp.csr_array(np.diff(np.eye(144), axis=0)[::5]), sp.eye_array(144, format="csr")
    for name, arguments in [
        ("observe", (aslinearoperator(differences), rng.standard_normal(29), 0.5)),
        ("constrain", (differences[[3]] + differences[[9]], [1.0])),
        ("observe", (rng.standard_normal((2, 144)), np.ones(2), 0.1)),
        ("constrain", (points[[5, 50]], [1.0, 2.0])),
        ("observe", (points[::9], np.ones(16), 0.3)),
    ]:
        gaussian, dense = getattr(gaussian, name)(*arguments), getattr(dense, name)(*arguments)
        assert_matches(gaussian, dense)
        assert_array_equal(pickle.loads(pickle.dumps(gaussian)).sample(rng=1), gaussian.sample(rng=1))


@pytest.mark.parametrize("method", ["auto", "cholesky", "multigrid"])
def test_a_matrix_free_blur_determines_the_level(method):
    line = sp.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(18, 18))
    blur, y = sp.csr_array(sp.kron(line, line)), 5 + np.sin(np.arange(324.0))
    prior = sg.Gaussian(laplacian(18, 18), null_space="components", method=method)
    posterior = prior.observe(by_products(blur), y, noise_sd=0.1)
    assert posterior.null_space is None
    assert_matches(posterior, Dense.of(laplacian(18, 18), np.zeros(324)).observe(blur, y, 0.1))


def test_an_operator_s_own_exception_comes_out():
    failure, calls = KeyError("mine"), []

    def product(x):
        calls.append(None)
        if len(calls) > 10:
            raise failure
        return LATTICE @ x

    with pytest.raises(KeyError) as caught:
        sg.Gaussian(LinearOperator((144, 144), product, dtype=float)).sample()
    assert caught.value is failure


@pytest.mark.parametrize(
    ("operator", "keywords", "message"),
    [
        (aslinearoperator(sp.triu(LATTICE)), {}, "not symmetric"),
        (aslinearoperator(np.ones((3, 4))), {}, "3 x 4"),
        (LinearOperator((3, 3), lambda x: x * np.nan, dtype=float), {}, "NaN"),
        (aslinearoperator(LATTICE - sp.eye_array(144)), {}, "indefinite"),
        (aslinearoperator(laplacian(12, 12)), {}, "singular.*null_space"),
        (aslinearoperator(LATTICE), {"null_space": np.ones(144)}, "null_space is wrong"),
        (aslinearoperator(LATTICE), {"null_space": "components"}, "columns"),
        (aslinearoperator(LATTICE), {"method": "cholesky"}, "langevin"),
        (aslinearoperator(LATTICE), {"preconditioner": np.ones(3)}, "preconditioner is 3 x 3"),
    ],
)
def test_a_bad_operator_is_named(operator, keywords, message):
    with pytest.raises(sg.InputError, match=message):
        sg.Gaussian(operator, **keywords).prepare()


def test_a_design_needs_its_true_transpose():
    for transposed, message in [(None, "rmatvec"), (lambda y: y, "not the transpose")]:
        design = LinearOperator((144, 144), lambda x: np.roll(x, 1), transposed, dtype=float)
        with pytest.raises(sg.InputError, match=message):
            sg.Gaussian(LATTICE).observe(design, np.zeros(144))


def test_too_many_steps_is_an_error():
    with pytest.raises(sg.ConvergenceError, match="max_cycles=20"):
        sg.Gaussian(aslinearoperator(tridiagonal(200)), max_cycles=20).sample()


def test_an_operator_that_no_memory_holds_is_refused():
    with pytest.raises(MemoryError, match="operator"):
        sg.Gaussian(LinearOperator((10**12, 10**12), matvec=lambda x: x, dtype=float))
