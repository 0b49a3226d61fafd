"""Small matrices and likelihoods for the tests of splittings and chains."""

import numpy as np
import scipy.sparse as sp

import splitgauss as sg


def grid(side, ridge, seed=0):
    """A square lattice with uneven edges, plus `ridge` times the identity."""
    step = sp.diags([-1.0, 1.0], [0, 1], shape=(side - 1, side))
    edges = sp.vstack([sp.kron(step, sp.eye(side)), sp.kron(sp.eye(side), step)])
    weights = sp.diags(np.random.default_rng(seed).uniform(0.5, 1.5, edges.shape[0]))
    return sp.csr_array(edges.T @ weights @ edges + ridge * sp.eye(side**2))


def poisson(counts):
    """The log-likelihood of counts, for all chains at once."""
    return sg.likelihoods.Custom(lambda eta: ((counts * eta - np.exp(eta)).sum(1), counts - np.exp(eta)), batched=True)


def own_gauss_seidel(matrix):
    """Gauss-Seidel, as a user would write it."""
    lower, roots = np.linalg.inv(np.tril(matrix.toarray())), np.sqrt(matrix.diagonal())
    return sg.splittings.Custom(lambda r: lower @ r, lambda rng: roots * rng.standard_normal(len(roots)))


def assert_moments(trace, mean, variance):
    """Chains are independent, so the spread of their averages gives honest standard errors."""
    for values, expected in [(trace.draws, mean), ((trace.draws - mean) ** 2, variance)]:
        averages = values.mean(1)
        errors = averages.std(0, ddof=1) / np.sqrt(len(averages))
        assert (abs(averages.mean(0) - expected) < 5 * errors + 1e-9).all()
    assert (errors < 0.04 * variance + 1e-9).all(), "the run is too short to see a variance that is 20% off"
