"""Goal: a matrix-free draw on lattice3d takes at most 3/4 of the products of perturb-and-solve by conjugate gradients.

python benchmarks/operators.py [unknowns]
"""

import sys

import numpy as np
from problems import PROBLEMS
from scipy.sparse.linalg import LinearOperator, cg

import splitgauss as sg

problem = PROBLEMS["lattice3d"](int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**6, 1)
calls = []


def product(x):
    calls.append(None)
    return problem.precision @ x


def products(job):
    calls.clear()
    job()
    return len(calls)


operator = LinearOperator(problem.precision.shape, product, dtype=float)
gaussian = sg.Gaussian(operator)
set_up, ours = products(gaussian.prepare), products(lambda: gaussian.sample(rng=1))
rhs = problem.factor.T @ np.random.default_rng(0).standard_normal(problem.factor.shape[0])
by_residual = products(lambda: cg(operator, rhs, rtol=1e-6))

# The constant is the slowest mode. A relative error of tol/2 in a solve's sum is one of tol in that sum's variance.
exact, errors = rhs.sum() / problem.precision.sum() * len(rhs), []
cg(operator, rhs, rtol=1e-13, callback=lambda x: errors.append(abs(x.sum() / exact - 1)))
by_variance = 2 + np.flatnonzero(np.array(errors) > 0.5e-6)[-1]

print(gaussian.report)
print(f"products: {set_up} in set-up, and {ours} a draw")
for theirs, rule in [(by_variance, "the same variance error"), (by_residual, "a relative residual of 1e-6")]:
    print(f"perturb-and-solve to {rule}: {theirs} a draw, a ratio of {ours / theirs:.2f} (goal: at most 0.75)")
