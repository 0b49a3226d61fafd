"""The user's functions need not be safe to call twice at once."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse.linalg import LinearOperator

import splitgauss as sg
from support import laplacian

PRECISION = laplacian(10, 10, ridge=1.0)
ROOM = np.empty(100)


def negated(x):
    np.negative(x, out=ROOM)
    time.sleep(1e-4)
    return ROOM.copy()


OPERATOR = LinearOperator((100, 100), matvec=lambda x: -negated(x), dtype=float)


def test_a_summary_calls_its_map_in_turn():
    one, two = (sg.Gaussian(PRECISION, method="ssor", threads=k).summary(32, rng=1, of=OPERATOR) for k in (1, 2))
    assert_array_equal(one.sd, two.sd)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["likelihood", "operator"])
def test_blocks_of_chains_call_back_in_turn(name):
    likelihood = sg.likelihoods.Custom(lambda eta: (-eta @ eta / 2, negated(eta)))
    target = sg.Gaussian(OPERATOR) if name == "operator" else sg.Posterior(sg.Gaussian(PRECISION), likelihood)
    one, two = (sg.mcmc(target, draws=5, warmup=3, chains=20, rng=1, threads=k) for k in (1, 2))
    assert_array_equal(one.draws, two.draws)
