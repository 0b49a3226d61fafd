"""Multigrid keeps components apart, since conditioning sends rows on separate ones through a cycle together."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import splitgauss as sg
from conditioned import Dense
from support import contract, laplacian

SIDE = 18


def picks(rng, count, n):
    return sp.eye_array(n, format="csr")[rng.integers(n, size=count)]


def with_intercept(rng):
    design = sp.hstack([picks(rng, 400, SIDE**2), np.ones((400, 1))])
    return sp.block_diag([laplacian(SIDE, SIDE, ridge=1e-3), [[1e-2]]]) + 10 * design.T @ design


def observed(rng):
    design = picks(rng, 30, SIDE**2)
    return laplacian(SIDE, SIDE, ridge=1e-3) + 10 * design.T @ design


def crossed(rng):
    design = sp.hstack([picks(rng, 3000, 200), picks(rng, 3000, 124)])
    return design.T @ design + 0.1 * sp.eye_array(324)


def assert_apart(gaussian, is_first):
    start = is_first * np.random.default_rng(1).normal(1, 1, gaussian.size)
    assert_allclose(contract(gaussian, start)[~is_first], 0, atol=1e-12)


@pytest.mark.parametrize("parts", [(with_intercept, observed), (with_intercept, with_intercept), (crossed, crossed)])
def test_rows_on_separate_components_match_dense_algebra(parts):
    rng = np.random.default_rng(0)
    first, second = (part(rng) for part in parts)
    precision = sp.csr_array(sp.block_diag([first, second]))
    is_first = np.arange(precision.shape[0]) < first.shape[0]
    gaussian = sg.Gaussian(precision, method="multigrid")
    assert_apart(gaussian, is_first)
    rows = np.array([is_first, ~is_first]) * rng.random(gaussian.size)
    mean = Dense.of(precision, np.zeros(gaussian.size)).constrain(rows, [1, 2]).solve()[0]
    assert_allclose(gaussian.constrain(rows, [1, 2]).mean(), mean, atol=1e-5)


def test_an_update_may_cut_a_constrained_field_in_two():
    whole = sp.coo_array(laplacian(2 * SIDE, SIDE, ridge=1e-3))
    is_first = np.add.outer(np.arange(2 * SIDE), np.arange(SIDE)).ravel() < 25
    cut = sp.csr_array(whole.toarray() * np.equal.outer(is_first, is_first))
    rows = np.array([is_first, ~is_first], float)
    assert_apart(sg.Gaussian(whole, method="multigrid").constrain(rows).update(precision=cut), is_first)
