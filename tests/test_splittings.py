"""Splittings as solvers, and their analysis."""

import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse as sp

import splitgauss as sg
from chains import grid, own_gauss_seidel
from splitgauss import kernels
from splitgauss.splittings import SOR, SSOR, Chebyshev, Cholesky, Custom, GaussSeidel, Jacobi, Multigrid, Richardson
from support import laplacian, tridiagonal

TABLES = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "published_tables.py"))
CROWDED = np.full((3, 3), 0.6) + 0.4 * np.eye(3)
SPLITTINGS = [
    Richardson(),
    Jacobi(),
    Jacobi(blocks=6),
    GaussSeidel(),
    SOR(),
    SOR(1.4, blocks=np.arange(36) % 6, order="tuned"),
    SSOR(),
    SSOR(1.2, blocks=[range(20, 36), range(20)]),
    Multigrid(),
    Cholesky(),
    Chebyshev(SSOR(1.0), 2),
    Chebyshev(SSOR()),
]


def test_fox_and_parker():
    expected = [6.804326, 0.9999722, 0.9999444, 0.9997248, 0.985521, 0.979547, 0.967362]
    assert list(TABLES["fox_and_parker"]().values()) == pytest.approx(expected, abs=6e-7)


@pytest.mark.parametrize(
    ("phi", "expected"),
    [
        (0.1, [0.367226, 0.423536, 0.199793, 0.118883, 0.093596, 0.024563]),
        (1, [0.853015, 0.874894, 0.767693, 0.472645, 0.450308, 0.148493]),
        (10, [0.983061, 0.985631, 0.971502, 0.785221, 0.901285, 0.521321]),
    ],
)
def test_vono_dobigeon_and_chainais(phi, expected):
    assert list(TABLES["vono_dobigeon_and_chainais"](phi).values()) == pytest.approx(expected, abs=6e-7)


def test_tuned_omega_is_as_good_as_the_published_one():
    matrix = TABLES["laplacian"](4) + 1e-4 * sp.eye(100)
    assert sg.analyze(matrix, SOR()).omega == pytest.approx(1.98521, abs=1e-5)
    assert sg.analyze(matrix, SSOR()).rate <= 0.9997249


@pytest.mark.parametrize("splitting", SPLITTINGS, ids=repr)
def test_a_splitting_solves_at_its_rate_and_reports_its_matrices(splitting):
    matrix, b = grid(6, 0.2), np.cos(np.arange(36.0)) + 1
    analysis = sg.analyze(matrix, pickle.loads(pickle.dumps(splitting)))
    m, n = analysis.M @ np.eye(36), analysis.N @ np.eye(36)
    np.testing.assert_allclose(m - n, matrix.toarray(), atol=1e-9)
    np.testing.assert_allclose(analysis.M.T @ np.eye(36), m.T, atol=1e-9)
    assert abs(np.linalg.eigvals(np.linalg.solve(m, n))).max() == pytest.approx(analysis.rate, abs=1e-6)
    for acceleration, rate in [
        (None, analysis.rate),
        ("chebyshev", analysis.chebyshev_rate),
        ("cg", analysis.chebyshev_rate),
    ]:
        solution = sg.solve(matrix, b, splitting, acceleration)
        assert np.linalg.norm(matrix @ solution.x - b) <= 1e-10 * np.linalg.norm(b)
        assert solution.residuals.shape == (solution.iterations + 1,)
        if rate is not None:
            assert solution.iterations <= 4 + 1.25 * np.log(1e-10) / np.log(max(rate, 1e-12))


def test_rates_of_a_matrix_too_large_for_dense_eigenvalues():
    matrix = grid(26, 0.01)
    dense = matrix.toarray()
    values = scipy.linalg.eigvalsh(dense, np.diag(matrix.diagonal()))
    jacobi = sg.analyze(matrix, Jacobi())
    assert jacobi.spectrum == pytest.approx((values[0], values[-1]), rel=1e-6)
    # Young's theory gives SOR's rate, below and above the best omega.
    assert sg.analyze(matrix, GaussSeidel()).rate == pytest.approx(jacobi.rate**2, abs=1e-6)
    assert sg.analyze(matrix, SOR(1.95)).rate == pytest.approx(0.95, abs=2e-3)
    assert sg.analyze(matrix, SOR()).omega == pytest.approx(2 / (1 + np.sqrt(1 - jacobi.rate**2)), abs=1e-5)


def test_gauss_seidel_where_its_iteration_is_slow_or_far_from_normal():
    chain, mu = tridiagonal(1000), np.cos(np.pi / 1001)
    assert 1 - sg.analyze(chain, GaussSeidel()).rate == pytest.approx(1 - mu**2, rel=1e-5)
    assert sg.analyze(chain + 2 * sp.eye(1000), GaussSeidel()).rate == pytest.approx(mu**2 / 4, rel=1e-5)
    # With second neighbours no order is consistent. The reference is inverse iteration on inv(M) A.
    band = sp.csc_array(chain + sp.diags([-1.0, 2, -1], [-2, 0, 2], (1000, 1000)) / 4)
    factor, lower, x = scipy.linalg.cho_factor(band.toarray()), sp.tril(band), np.ones(1000)
    for _ in range(20):
        x = scipy.linalg.cho_solve(factor, lower @ x / np.linalg.norm(x))
    assert 1 - sg.analyze(band, GaussSeidel()).rate == pytest.approx(1 / np.linalg.norm(x), rel=1e-2)


@pytest.mark.parametrize("ridge", [1e-6, 1e-8, 1e-10])
def test_a_tiny_eigenvalue_is_found(ridge):
    matrix = sp.block_diag([laplacian(15, 15, ridge=1), laplacian(15, 15, ridge=ridge)])
    assert sg.analyze(sg.Gaussian(matrix, tol=1e-3), Richardson(0.1)).spectrum[0] == pytest.approx(ridge / 10, rel=1e-3)


@pytest.mark.parametrize("splitting", [SSOR(1.0), SSOR(), Jacobi(), Multigrid(), Cholesky()], ids=repr)
def test_a_singular_system_without_a_solution_is_refused(splitting):
    for matrix in (laplacian(20, 20), *(grid(side, 0) for side in range(5, 10))):
        with pytest.raises(sg.NotPositiveDefiniteError, match="singular"):
            sg.solve(matrix, np.arange(matrix.shape[0]), splitting, max_iterations=20_000)


def test_operators_at_a_size_where_sweeps_are_tiled():
    matrix, rng = grid(200, 0.5), np.random.default_rng(1)
    gaussian, x = sg.Gaussian(matrix), rng.standard_normal(40_000)
    for splitting in (SOR(1.2, order="tuned"), SSOR(1.2), Multigrid()):
        first_step = sg.solve(matrix, sg.analyze(gaussian, splitting).M @ x, splitting, None, rtol=0.999)
        np.testing.assert_allclose(first_step.x, x, atol=1e-9)
    analysis = sg.analyze(gaussian, kernels.MALA(0.01))
    np.testing.assert_allclose(analysis.M @ x, 200 * x - 0.5 * (matrix @ x), atol=1e-8)
    np.testing.assert_allclose(analysis.effective_precision @ x, matrix @ (x - 0.0025 * (matrix @ x)), atol=1e-10)


def test_a_users_own_splitting():
    matrix, b = grid(5, 0.3), np.ones(25)
    own, built_in = own_gauss_seidel(matrix), GaussSeidel()
    assert sg.solve(matrix, b, own, None).iterations == sg.solve(matrix, b, built_in, None).iterations
    assert sg.analyze(matrix, own).rate == pytest.approx(sg.analyze(matrix, built_in).rate)
    np.testing.assert_allclose(sg.analyze(matrix, own).M @ b, sp.tril(matrix) @ b)
    with pytest.raises(sg.InputError, match="symmetric"):
        sg.solve(matrix, b, own)
    np.testing.assert_allclose(matrix @ sg.solve(matrix, b, Custom(lambda r: r / matrix.diagonal())).x, b)
    with pytest.raises(ZeroDivisionError):
        sg.solve(matrix, b, Custom(lambda r: 1 / 0))
    with pytest.raises(sg.InputError, match="3 numbers for 25"):
        sg.solve(matrix, b, Custom(lambda r: r[:3]))
    with pytest.raises(sg.InputError, match="needs its noise"):
        sg.mcmc(sg.Gaussian(matrix), Custom(own.solve))


@pytest.mark.parametrize("splitting", [Jacobi(), Richardson(1.0), Custom(lambda r: r, lambda rng: np.zeros(3))])
def test_divergence_is_refused_with_the_spectral_radius(splitting):
    assert sg.analyze(CROWDED, splitting).rate == pytest.approx(1.2)
    with pytest.raises(sg.ConvergenceError, match=r"spectral radius is 1\.2000"):
        sg.solve(CROWDED, np.ones(3), splitting, None)
    with pytest.raises(sg.ConvergenceError, match=r"spectral radius is 1\.2000"):
        sg.mcmc(sg.Gaussian(CROWDED), splitting)


def test_solves_at_the_edges():
    assert sg.solve(CROWDED, np.zeros(3)).iterations == 0
    np.testing.assert_allclose(sg.solve(CROWDED, np.full(3, 1e200), SSOR(1.0)).x, 1e200 / 2.2)
    stiff = grid(8, 1e-9)
    for acceleration in ("cg", "chebyshev", None):
        assert sg.solve(stiff, np.ones(64), Cholesky(), acceleration, rtol=1e-15).x == pytest.approx(1e9, rel=1e-5)
    with pytest.raises(sg.ConvergenceError, match="max_iterations=5"):
        sg.solve(stiff, np.ones(64), Jacobi(), None, max_iterations=5)
    for acceleration in ("cg", "chebyshev", None):
        with pytest.raises(sg.NotPositiveDefiniteError):
            sg.solve([[1, 2], [2, 1]], [1, 0], SSOR(1.0), acceleration)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SOR(2.0), "between 0 and 2"),
        (lambda: Richardson(float("nan")), "positive"),
        (lambda: SSOR("1"), "real numbers"),
        (lambda: SSOR(order="best"), "order"),
        (lambda: Chebyshev(Jacobi(), 3), "not a cycle"),
        (lambda: Chebyshev(SSOR(), 0), "degree"),
        (lambda: sg.solve(CROWDED, np.ones(3), "ssor"), "splitgauss.splittings"),
        (lambda: sg.solve(CROWDED, np.ones(4)), "length 4"),
        (lambda: sg.solve(CROWDED, np.ones(3), acceleration="gmres"), "acceleration"),
        (lambda: sg.solve(CROWDED, np.ones(3), Jacobi(blocks=[[0, 1], [1, 2]])), "unknown 1 is in block 0 and again"),
        (lambda: sg.solve(CROWDED, np.ones(3), Jacobi(blocks=[[0], [2]])), "unknown 1 is in no block"),
        (lambda: sg.solve(CROWDED, np.ones(3), Jacobi(blocks=[0, 1])), "2 labels"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


def test_the_command_compares_methods(tmp_path):
    scipy.io.mmwrite(tmp_path / "A.mtx", sp.eye(100) + TABLES["laplacian"](8))
    command = [sys.executable, "-m", "splitgauss", "analyze", str(tmp_path / "A.mtx")]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    methods = {row["name"]: row for row in json.loads(subprocess.check_output([*command, "--json"]))["methods"]}
    assert methods["Gauss-Seidel"]["rate"] == pytest.approx(0.767693, abs=1e-6)
    assert methods["MALA"]["acceptance"] == pytest.approx(0.574, abs=1e-3)
    assert "0.767693" in table
    assert all(name in table for name in methods)
