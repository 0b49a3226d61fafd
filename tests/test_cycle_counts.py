"""Caps on multigrid's cycles and work, so that a change to the coarsening cannot quietly slow it."""

import numpy as np
import pytest
import scipy.sparse as sp
from problems import PROBLEMS

import splitgauss as sg
from support import assert_variances, covariance_error, laplacian


@pytest.mark.parametrize(
    ("name", "cycles", "work"),
    [
        ("lattice2d", 5, 10),
        ("lattice3d", 6, 10),
        ("layered3d", 10, 20),
        ("matern2d", 9, 18),
        ("matern3d", 9, 17),
        ("spacetime", 12, 19),
        ("crossed", 4, 5),
        ("shuffled3d", 8, 12),
        ("cloud3d", 8, 14),
        ("panel", 11, 17),
        ("threeway", 4, 5),
        ("smallworld", 8, 28),
    ],
)
def test_multigrid_stays_within_its_cycles(name, cycles, work):
    gaussian = sg.Gaussian(PROBLEMS[name](30_000, 1).precision, method="multigrid")
    assert gaussian.report.cycles <= cycles
    assert gaussian.report.work <= work
    assert covariance_error(gaussian, steps=3) < 1e-6


def test_a_lattice_of_odd_side_falls_into_cubes_too():
    report = sg.Gaussian(PROBLEMS["lattice3d"](31**3, 1).precision, method="multigrid").report
    assert report.levels[1] == 16**3 - 1
    assert report.cycles <= 6


@pytest.mark.parametrize("kind", ["trend", "covariates", "levels", "many"])
def test_fixed_effects_beside_precise_data_leave_no_slow_mode(kind):
    rng, n, count = np.random.default_rng(0), 3600, 500
    seen = rng.permutation(n)[:count]
    effects = {
        "trend": np.c_[np.ones(count), seen / n],
        "covariates": np.c_[np.ones(count), rng.standard_normal((count, 3))],
        "levels": np.eye(3)[rng.integers(3, size=count)],
        "many": np.c_[np.ones(count), rng.standard_normal((count, 24))],
    }[kind]
    design = sp.hstack([sp.eye_array(n, format="csr")[seen], effects]) / 0.03
    prior = sp.block_diag([laplacian(60, 60, ridge=1e-3), 1e-2 * sp.eye_array(effects.shape[1])])
    precision = sp.csr_array(prior + design.T @ design)
    gaussian = sg.Gaussian(precision, method="multigrid")
    assert gaussian.report.cycles <= 10
    assert covariance_error(gaussian, steps=3) < 1e-6
    exact = sg.Gaussian(precision, method="cholesky").summary().sd
    assert_variances(gaussian.sample(400, rng=1)[:, n - 2 :], exact[n - 2 :] ** 2)
