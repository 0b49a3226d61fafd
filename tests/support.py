"""Test matrices, and checks of a sampler that have no Monte Carlo error."""

import sys
from functools import reduce

import numpy as np
import scipy.sparse as sp

METHODS = ["auto", "cholesky", "multigrid", "ssor"]

# What the installed `splitgauss` script does.
SCRIPT = [sys.executable, "-c", "import sys, _splitgauss_command as command; sys.exit(command.main())"]


def tridiagonal(n):
    return sp.csr_array(sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n)))


def differences(n):
    return sp.csr_array(sp.diags([-1.0, 1.0], [0, 1], (n - 1, n)))


def laplacian(*sides, ridge=0.0):
    graph = reduce(sp.kronsum, [differences(side).T @ differences(side) for side in sides])
    return sp.csr_array(graph + ridge * sp.identity(graph.shape[0]))


def shuffled(matrix, seed=0):
    order = np.random.default_rng(seed).permutation(matrix.shape[0])
    return sp.csr_array(matrix)[order][:, order]


def contract(gaussian, x):
    """Px, where P is the run's error operator: two runs with equal noise differ by P times their starts."""
    mean = gaussian.mean()
    return gaussian.step(mean + x, np.random.default_rng(0)) - gaussian.step(mean, np.random.default_rng(0))


def covariance_error(gaussian, steps=6):
    """The square of P's A-norm, by power steps. It is the largest relative error in a variance."""
    matrix = gaussian.precision
    x = gaussian.solve(np.sqrt(matrix.diagonal()) * np.random.default_rng(1).standard_normal(gaussian.size))
    for _ in range(steps):
        energy = x @ (matrix @ x)
        if energy < 1e-30:
            return energy
        x = contract(gaussian, x / np.sqrt(energy))
    return x @ (matrix @ x)


def assert_variances(draws, variances, mean=0.0):
    """Within five standard errors each: a sound sampler fails one with probability about 1e-6, and one whose
    variance is off by 8 * sqrt(2 / draws) passes with probability 1e-3."""
    ratios = np.mean((draws - mean) ** 2, axis=0) / variances
    assert np.abs(ratios - 1).max() < 5 * np.sqrt(2 / len(draws)), ratios
