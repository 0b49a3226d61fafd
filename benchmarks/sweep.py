"""Look for a silent error: seeded random problems, each by every method, against dense algebra.

    python sweep.py [COUNT] [FIRST]

Every result must be within `tol` or be an error. For each it checks the mean, the share of a start that a run keeps
(whose square is the covariance error), and the variance of 64 draws along the slowest and a random direction.
"""

import sys
from collections import Counter
from fractions import Fraction

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.stats import chi2

import splitgauss as sg

METHODS = ("auto", "cholesky", "multigrid", "ssor", "langevin")
TOL, DRAWS = 1e-6, 64


def lattice(n, dim):
    nodes = np.arange(round(n ** (1 / dim)) ** dim).reshape([round(n ** (1 / dim))] * dim)
    ends = [np.c_[np.delete(nodes, 0, axis).ravel(), np.delete(nodes, -1, axis).ravel()] for axis in range(dim)]
    return np.concatenate(ends)


def cloud(n, rng):
    points = rng.uniform(size=(n, 2))
    return np.c_[np.repeat(np.arange(n), 4), KDTree(points).query(points, 5)[1][:, 1:].ravel()]


GRAPHS = {
    "path": lambda n, rng: lattice(n, 1),
    "square": lambda n, rng: lattice(n, 2),
    "cube": lambda n, rng: lattice(n, 3),
    "cloud": cloud,
    "tree": lambda n, rng: np.c_[np.arange(1, n), rng.integers(np.arange(1, n))],
    "star": lambda n, rng: np.c_[np.arange(1, n), np.zeros(n - 1, int)],
    "expander": lambda n, rng: rng.integers(n, size=(3 * n, 2)),
}


def problem(seed):
    """A name, a precision and a shift."""
    rng = np.random.default_rng(seed)
    family, decades = rng.choice(list(GRAPHS)), rng.choice([0, 1, 4, 12])
    edges = GRAPHS[family](int(rng.choice([8, 60, 350, 600])), rng)
    n, traits = edges.max() + 1, [str(family), f"{decades} decades"]

    def has(trait, chance):
        traits.extend([trait] * (drawn := bool(rng.random() < chance)))
        return drawn

    if has("disconnected", 0.25):
        edges = edges[(edges[:, 0] < n // 3) == (edges[:, 1] < n // 3)]
    weights = 10 ** (decades * rng.uniform(-0.25, 0.25, len(edges)))
    signs = rng.choice([-1, 1], len(edges)) if has("mixed signs", 0.15) else -1
    root = sp.csr_array(
        (np.r_[weights, signs * weights], (np.tile(np.arange(len(edges)), 2), edges.T.ravel())), (len(edges), n)
    )
    ridge = 10 ** (rng.uniform(-15, -6) if has("nearly singular", 0.3) else rng.uniform(-4, 0))
    matrix = root.T @ root + ridge * sp.eye_array(n)
    if has("squared", 0.15):
        matrix = matrix @ matrix
    if has("observed", 0.3):
        matrix = matrix + sp.diags_array((rng.random(n) < 0.05) * 10 ** rng.uniform(-2, 6))
    if has("dense rows", 0.25):
        seen = rng.permutation(n)[: n // 2]
        design = sp.hstack([sp.eye_array(n, format="csr")[seen], np.c_[np.ones(len(seen)), rng.normal(size=len(seen))]])
        matrix = sp.block_diag([matrix, 1e-3 * sp.eye_array(2)]) + design.T @ design
    n = matrix.shape[0]
    units = 10 ** rng.uniform(-3, 3, n) if has("mixed units", 0.25) else np.full(n, 10 ** rng.uniform(-6, 6))
    matrix = (sp.diags_array(units) @ matrix @ sp.diags_array(units)).tocsr()
    order = rng.permutation(n) if has("shuffled", 0.5) else np.arange(n)
    matrix = ((matrix + matrix.T) / 2)[order][:, order]
    return ", ".join(traits), matrix, np.sqrt(matrix.diagonal()) * rng.normal(size=n)


class Reference:
    """Dense solves, refined with residuals in extended precision."""

    def __init__(self, matrix):
        self.matrix, self.scale = matrix.astype(np.longdouble), matrix.diagonal() ** -0.5
        self.factor = scipy.linalg.cho_factor(self.scale[:, None] * sp.csr_array(matrix).toarray() * self.scale)

    def solve(self, rhs):
        x = np.zeros(len(rhs), np.longdouble)
        for _ in range(4):
            x += self.scale * scipy.linalg.cho_solve(self.factor, self.scale * (rhs - self.matrix @ x).astype(float))
        return x

    def error(self, x, rhs):
        """The A-norm of a solution's error from its exact residual, for where extended precision is too little."""
        residual = [Fraction(value) for value in rhs]
        for (i, j), value in self.matrix.todok().items():
            residual[i] -= Fraction(float(value)) * Fraction(x[j])
        return self.norm(self.solve(np.array(residual, float)))

    def norm(self, x):
        return float(np.sqrt(x @ (self.matrix @ x)))


def fault(gaussian, matrix, shift):
    """What is wrong with a Gaussian that was set up without an error, if anything."""
    n, rng = len(shift), np.random.default_rng(0)
    try:
        exact = Reference(matrix)
    except np.linalg.LinAlgError:
        return "it accepted a matrix that has no dense factor"
    mean = exact.solve(shift)
    # Doubles cannot hold the mean any better than this.
    floor = np.finfo(float).eps * np.sqrt(abs(mean) @ (abs(matrix) @ abs(mean)))
    for found in (gaussian.mean(), gaussian.solve(shift)):
        allowed = max(min(TOL**0.5, TOL * exact.norm(mean)), 4 * floor)
        if exact.norm(found - mean) > allowed and (error := exact.error(found, shift)) > allowed:
            return f"the mean is off by {error:.1e} in a norm of {exact.norm(mean):.1e}"
    slowest = exact.solve(exact.solve(rng.normal(size=n) / exact.scale) / exact.scale**2)
    centred = gaussian.update(shift=0)
    draws, (low, high) = centred.sample(DRAWS, rng=1), chi2.ppf([1e-9, 1 - 1e-9], DRAWS)
    for direction in (slowest, exact.scale * rng.normal(size=n)):
        if not low < (total := np.sum((draws @ (exact.matrix @ direction)) ** 2) / exact.norm(direction) ** 2) < high:
            return f"a variance is {total / DRAWS:.2g} of what it should be"
    kept = (slowest / exact.norm(slowest) + draws[1] / exact.norm(draws[1])).astype(float)
    # A Langevin run's noise errs to both sides, so that it may keep twice as much.
    most_kept = 2 * TOL if gaussian.report.method == "langevin" else TOL
    origin = centred.step(np.zeros(n), np.random.default_rng(2))
    for _ in range(4):
        kept = centred.step(kept * np.sqrt(n) / exact.norm(kept), np.random.default_rng(2)) - origin
        if (error := exact.norm(kept) ** 2 / n) > 1.01 * most_kept:
            return f"the covariance error is {error:.1e}"
        if error == 0:
            break
    return None


def outcomes(seed):
    """For each method, "right", "refused" or what is wrong."""
    name, matrix, shift = problem(seed)
    for method in METHODS:
        try:
            gaussian = sg.Gaussian(matrix, shift, method=method, tol=TOL, max_cycles=1000, threads=1).prepare()
        except (sg.ConvergenceError, sg.NotPositiveDefiniteError):
            yield method, "refused"
        else:
            found = fault(gaussian, matrix, shift)
            yield method, "right" if found is None else f"seed {seed} ({name}, n = {len(shift)}): {found}"


def tally(outcomes, count=1000, first=0):
    """Print how often each outcome came, and tell whether any was wrong."""
    counts = Counter(outcome for seed in range(first, first + count) for outcome in outcomes(seed))
    for (method, outcome), times in sorted(counts.items()):
        print(f"{method:10} {times:5} {outcome}")
    return any(outcome not in ("right", "refused") for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(tally(outcomes, *map(int, sys.argv[1:])))
