"""Samplers as a user of NumPy and scikit-sparse would write them. Each runs four chains, one to a column."""

import numpy as np
import scipy.sparse as sp
from sksparse.cholmod import analyze, cholesky

CHAINS = 4
RNG = np.random.default_rng(0)


def csc(matrix):
    matrix = sp.csc_matrix(matrix)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def normals(n, columns=CHAINS):
    return RNG.standard_normal((n, columns))


def coloured(factor, columns=CHAINS):
    return factor.apply_Pt(factor.solve_Lt(normals(len(factor.P()), columns), False))


def chain(x, propose, iterations):
    """Metropolis-Hastings, where `propose` returns a state and the log ratio."""
    kept = np.empty((iterations, *x.shape))
    for iteration in range(iterations):
        y, log_ratio = propose(x)
        kept[iteration] = x = np.where(np.log(RNG.random(CHAINS)) < log_ratio, y, x)
    return kept


def newton(A, y, closeness=1e-12):
    """The mode under Poisson counts, with the Hessian and its factor there."""
    x, factor = np.zeros(len(y)), analyze(A)

    def height(x):
        return y @ x - np.exp(x).sum() - x @ (A @ x) / 2

    while True:
        hessian, gradient = csc(A + sp.diags(np.exp(x))), y - np.exp(x) - A @ x
        factor.cholesky_inplace(hessian)
        step = factor(gradient)
        if step @ gradient < closeness:
            return x, hessian, factor
        while not height(x + step) >= height(x) - 1e-6:
            step /= 2
        x = x + step


def logistic(X, y):
    """The mode of a logistic regression with standard normal coefficients."""
    x = np.zeros(X.shape[1])
    while True:
        chance = 1 / (1 + np.exp(-X @ x))
        gradient = X.T @ (y - chance) - x
        step = np.linalg.solve(X.T * (chance * (1 - chance)) @ X + np.eye(len(x)), gradient)
        if step @ gradient < 1e-12:
            return x
        x = x + step


def split_hmc(A, y, iterations):
    """Three rotations under the Laplace approximation, between kicks from what it misses."""
    mode, hessian, factor = newton(A, y, 1e-2)
    rate, angle = np.exp(mode)[:, None], np.pi / 6

    def energy(x, v):
        return (rate * (np.expm1(x) - x - x * x / 2) + (x * (hessian @ x) + v * (hessian @ v)) / 2).sum(0)

    def propose(x):
        v = coloured(factor)
        before = energy(x, v)
        for step, turn in enumerate([angle / 2, angle, angle, angle / 2]):
            if step > 0:
                v = v - angle * factor(rate * (np.expm1(x) - x))
            x, v = x * np.cos(turn) + v * np.sin(turn), v * np.cos(turn) - x * np.sin(turn)
        return x, before - energy(x, v)

    return chain(coloured(factor), propose, iterations)


def pcn(factor, y, iterations):
    def likelihood(x):
        return y @ x - np.exp(x).sum(0)

    def propose(x):
        proposed = 0.9999 * x + np.sqrt(1 - 0.9999**2) * coloured(factor)
        return proposed, likelihood(proposed) - likelihood(x)

    return chain(coloured(factor), propose, iterations)


def leapfrog(A, start, size, steps, iterations):
    """HMC on a Gaussian. One step is MALA."""

    def propose(x):
        v, pull = normals(len(x)), A @ x
        before = (x * pull + v * v).sum(0)
        for _ in range(steps):
            v -= size / 2 * pull
            x = x + size * v
            pull = A @ x
            v -= size / 2 * pull
        return x, (before - (x * pull + v * v).sum(0)) / 2

    return chain(start, propose, iterations)


def crank_nicolson(A, start, h, iterations):
    factor = cholesky(A * (h / 4), beta=1)
    return chain(start, lambda x: (factor(x - h / 4 * (A @ x) + np.sqrt(h) * normals(len(x))), 0), iterations)


def gibbs(A, start, iterations):
    lower, upper, roots = triangle(A), sp.triu(A, 1, "csr"), np.sqrt(A.diagonal())[:, None]
    return chain(start, lambda x: (lower.solve(roots * normals(len(x)) - upper @ x), 0), iterations)


def triangle(A):
    # Importing it takes as long as a small run of the command.
    from scipy.sparse.linalg import splu

    return splu(csc(sp.tril(A)), "NATURAL", diag_pivot_thresh=0)


def hyperparameters(Q, y, iterations, are_counts):
    """A random walk on two log precisions, with one factor for each move, and a draw of the field.

    Counts take the block move of Knorr-Held and Rue, with a single Newton step, and have no second precision.
    """
    symbolic, n, kept = analyze(Q), len(y), np.empty((CHAINS, iterations, len(y)))

    def state(logs, around):
        tau, noise = np.exp(logs)
        weights = np.exp(around) if are_counts else np.full(n, noise)
        factor = symbolic.cholesky(csc(tau * Q + sp.diags(weights)))
        mean = factor(y - weights * (1 - around) if are_counts else noise * y)
        x = mean + coloured(factor, 1)[:, 0]
        seen = y @ x - np.exp(x).sum() if are_counts else (n * logs[1] - noise * np.sum((y - x) ** 2)) / 2
        proposed = factor.logdet() - tau * (x - mean) @ (Q @ (x - mean)) - weights @ (x - mean) ** 2
        return seen + (n * logs[0] - tau * x @ (Q @ x) - proposed) / 2, logs, x

    for draws in kept:
        here = state(np.zeros(2), np.log(y + 0.5) if are_counts else None)
        for iteration in range(iterations):
            there = state(here[1] + RNG.normal(size=2) / np.sqrt(n), here[2])
            here = there if np.log(RNG.random()) < there[0] - here[0] else here
            draws[iteration] = here[2]
    return kept
