"""Many components, each with its own constraint, that an intercept or a few dense rows tie together."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import splitgauss as sg
from conditioned import Dense, path, tridiagonal

KINDS = ["intercept", "flat effects", "levels", "proper field", "average", "shared"]


def islands(kind, count):
    """A prior's precision and null space, and the calls that condition it."""
    rng, n = np.random.default_rng(1), 3 * count
    sums = sp.kron(sp.eye_array(count), np.ones((1, 3)))
    effects = np.c_[np.ones(n), np.repeat(rng.standard_normal(count), 3), rng.standard_normal(n)]
    effects = effects[:, : {"flat effects": 3, "levels": 3, "average": 0}.get(kind, 1)]
    p, is_flat = effects.shape[1], kind == "flat effects"
    field = sp.kron(sp.eye_array(count), tridiagonal(3) if kind == "proper field" else path(3))
    precision = sp.block_diag([field, (0.0 if is_flat else 0.01) * sp.eye_array(p)], "csr")
    rows = sp.hstack([sums, sp.csr_array((count, p))], "csr")
    if kind == "shared":
        rows = sp.hstack([sums, rng.uniform(0.5, 2, (count, 1))], "csr")
    if kind == "levels":
        rows = sp.vstack([rows, np.r_[np.zeros(n), 0, 1, 1][None]], "csr")
    design = sp.hstack([sp.eye_array(n), effects], "csr")
    if kind == "average":
        design = sp.csr_array(rng.random((2, n)) / n**0.5)
    calls = [
        ("observe", (design, rng.standard_normal(design.shape[0]), 0.7)),
        ("constrain", (rows, rng.standard_normal(rows.shape[0]))),
    ]
    return precision, None if kind == "proper field" else "components", calls


def conditioned(start, calls):
    for name, arguments in calls:
        start = getattr(start, name)(*arguments)
    return start


@pytest.mark.parametrize("kind", KINDS)
def test_shared_effects_match_dense_algebra(kind):
    precision, null_space, calls = islands(kind, 140)
    dense = conditioned(Dense.of(precision, np.zeros(precision.shape[0])), calls)
    mean, covariance, logdet, dimension = dense.solve()
    design = calls[0][1][0][:300]
    for method in ("cholesky", "multigrid", "langevin"):
        gaussian = conditioned(sg.Gaussian(precision, null_space=null_space, method=method), calls)
        assert gaussian.dimension == dimension
        assert_allclose(gaussian.mean(), mean, atol=1e-4)
        assert gaussian.logdet() == pytest.approx((logdet, 0), abs=1e-7)
        draws = gaussian.sample(3, rng=1)
        assert_allclose(draws @ dense.rows.T - dense.values, 0, atol=1e-10)
        assert_array_equal(pickle.loads(pickle.dumps(gaussian)).sample(3, rng=1), draws)
        for of, variances in [(None, covariance.diagonal()), (design, (design @ covariance * design).sum(1))]:
            summary = gaussian.summary(200, rng=1, of=of)
            assert np.all(abs(summary.sd - variances**0.5) <= 5 * summary.sd_error + 1e-7)
            assert method != "cholesky" or summary.draws == 0


def test_a_flat_intercept_leaves_one_direction_flat():
    precision, null_space, calls = islands("flat effects", 140)
    mean, _, logdet, dimension = conditioned(Dense.of(precision, np.zeros(423)), calls[:1]).solve()
    gaussian = conditioned(sg.Gaussian(precision, null_space=null_space), calls[:1])
    assert gaussian.dimension == dimension == 421
    assert_allclose(gaussian.mean(), mean, atol=1e-5)
    assert gaussian.logdet().value == pytest.approx(logdet, abs=1e-7)


def test_constraints_that_share_a_flat_direction_keep_the_determinant():
    count = 100
    precision = sp.block_diag([sp.kron(sp.eye_array(count), path(2)), [[0.0]]], "csr")
    rows, values = sp.hstack([sp.kron(sp.eye_array(count), [[1, 0.5]]), np.ones((count, 1))], "csr"), np.arange(100.0)
    mean, covariance, logdet, _ = Dense.of(precision, np.zeros(201)).constrain(rows, values).solve()
    gaussian = sg.Gaussian(precision, null_space="components").constrain(rows, values)
    assert_allclose(gaussian.mean(), mean, atol=1e-6)
    assert_allclose(gaussian.summary().sd ** 2, covariance.diagonal(), atol=1e-9)
    assert gaussian.logdet().value == pytest.approx(logdet, abs=1e-7)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_ten_thousand_components_take_linear_memory():
    """A dense covariance of the constraints would take 0.8 GB, and several copies of it are made."""
    script = f"""
import sys
sys.path[:0] = {sys.path!r}
from test_shared_effects import *
for kind in KINDS:
    precision, null_space, calls = islands(kind, 10_000)
    for method in ("cholesky", "multigrid")[: 1 if kind == "average" else 2]:
        gaussian = conditioned(sg.Gaussian(precision, null_space=null_space, method=method), calls)
        assert_allclose(calls[1][1][0] @ gaussian.sample(rng=1), calls[1][1][1], atol=1e-8)
        assert gaussian.summary(16, rng=1).sd.all()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True).stdout) < 700_000
