"""Goal: a matrix-free draw on lattice3d takes at most 3/4 of the products of perturb-and-solve by conjugate gradients.

python benchmarks/operators.py [unknowns]
"""

import sys

import numpy as np
import splitgauss as sg
from problems import PROBLEMS
from scipy.sparse.linalg import LinearOperator, cg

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
theirs = products(lambda: cg(operator, rhs, rtol=1e-6))
print(gaussian.report)
print(f"products: {set_up} in set-up, {ours} a draw; perturb-and-solve to a residual of 1e-6, {theirs} a draw")
print(f"ratio {ours / theirs:.2f} (goal: at most 0.75)")
