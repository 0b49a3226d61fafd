"""Look for a silent error under null spaces, observations and constraints, against dense algebra.

    python sweep_conditioned.py [COUNT] [FIRST]

For each seeded problem and method it checks the mean, the standard deviations, the density's constant and 64 draws.
"""

import sys

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2
from sweep import DRAWS, GRAPHS, METHODS, TOL, Reference, tally

import splitgauss as sg


class Problem:
    """A prior on a graph, perhaps intrinsic and with fixed effects, then observations and constraints."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        family, decades = rng.choice(list(GRAPHS)), rng.choice([0, 1, 4])
        edges = GRAPHS[family](int(rng.choice([8, 60, 350, 500])), rng)
        nodes, self.traits = edges.max() + 1, [str(family), f"{decades} decades"]
        if self.has("islands", 0.4):
            labels = np.arange(nodes) * rng.choice([2, 7, 150]) // nodes
            edges = edges[labels[edges[:, 0]] == labels[edges[:, 1]]]
        edges = edges[edges[:, 0] != edges[:, 1]]
        # Weights of few bits make each row sum to exactly zero.
        weights = 2.0 ** np.round(3.3 * decades * rng.uniform(-0.5, 0.5, len(edges)))
        graph = sp.csr_array((weights, edges.T), (nodes, nodes))
        graph = graph + graph.T
        count, labels = connected_components(graph)
        members = sp.csr_array((np.ones(nodes), (labels, np.arange(nodes))))
        ridge = 0 if self.has("intrinsic", 0.6) else 10 ** rng.uniform(-6, 0)
        effects = rng.choice([1, 3, 20]) if self.has("effects", 0.4) else 0
        field = sp.diags_array(graph.sum(1) + ridge) - graph
        self.precision = sp.block_diag([field, 10 ** rng.uniform(-5, 0) * sp.eye_array(effects)], "csr")
        n = nodes + effects
        self.null = np.pad(members.toarray().T, [(0, effects), (0, 0)])[:, : 0 if ridge else count]
        self.shift = rng.normal(size=n) * 10 ** rng.uniform(-2, 3)

        design, rows = [np.empty((0, n))], [np.empty((0, n))]
        if effects or self.has("points", 0.5):
            seen = rng.integers(nodes, size=nodes if effects else rng.choice([1, 5, nodes // 3]))
            covariates = np.c_[np.ones(len(seen)), rng.normal(size=(len(seen), effects))][:, :effects]
            design.append(np.c_[np.eye(nodes)[seen], covariates])
        if self.has("averages", 0.3):
            design.append(rng.random((rng.choice([1, 4]), n)) / n)
        if self.has("sums", 0.35):
            rows.append(np.c_[members.toarray(), np.full((count, effects), rng.choice([0, 1]))])
        elif self.has("fixed", 0.3):
            rows.append(np.eye(n)[rng.choice(nodes, 3, replace=False)])
        if self.has("dense constraint", 0.2) and sum(map(len, rows)) < nodes - 1:
            rows.append(rng.normal(size=(1, n)))
        self.design, self.rows = np.vstack(design), np.vstack(rows)
        self.noise_sd = 10 ** rng.uniform(-3, 1)
        self.y, self.values = rng.normal(size=len(self.design)), rng.normal(size=len(self.rows))

    def has(self, trait, chance):
        self.traits.extend([trait] * (drawn := bool(self.rng.random() < chance)))
        return drawn

    def gaussian(self, method):
        null_space = "components" if self.null.size else None
        prior = sg.Gaussian(
            self.precision, self.shift, null_space=null_space, method=method, max_cycles=1000, threads=1
        )
        return prior.observe(self.design, self.y, self.noise_sd).constrain(self.rows, self.values)


class Dense:
    """The problem in an orthonormal basis of the directions in which draws vary."""

    def __init__(self, problem):
        null, design = problem.null / np.linalg.norm(problem.null, axis=0), problem.design / problem.noise_sd
        seeing = np.vstack([problem.design, problem.rows])
        seeing = seeing / np.linalg.norm(seeing, axis=1, keepdims=True)
        flat = null @ scipy.linalg.null_space(seeing @ null, 1e-9) if seeing.size and null.size else null
        removed = np.vstack([problem.rows, flat.T])
        self.basis = scipy.linalg.null_space(removed, 1e-9) if len(removed) else np.eye(len(null))
        wide = sp.csr_array(design.astype(np.longdouble))
        self.precision = problem.precision.astype(np.longdouble) + wide.T @ wide
        self.reference = Reference(self.basis.T @ (self.precision @ self.basis).astype(float))
        shift = problem.shift - null @ (null.T @ problem.shift) + design.T @ problem.y / problem.noise_sd
        self.mean = (np.linalg.pinv(problem.rows, 1e-9) @ problem.values).astype(np.longdouble)
        for _ in range(4):
            self.mean += self.basis @ self.reference.solve(self.basis.T @ (shift - self.precision @ self.mean))
        scale, (factor, _) = self.reference.scale, self.reference.factor
        self.whitened = scipy.linalg.solve_triangular(factor, (self.basis * scale).T, trans="T")
        self.logdet = 2 * np.log(factor.diagonal() / scale).sum()
        # The reference has rounding of its own.
        self.doubt = 1e-15 * abs(self.precision).max() * np.sum(self.whitened**2)

    def energy(self, x):
        return float(abs(x @ (self.precision @ x)))


def fault(gaussian, exact):
    """What is wrong with a Gaussian that was set up without an error, if anything."""
    if gaussian.dimension != (dimension := exact.basis.shape[1]):
        return f"the dimension is {gaussian.dimension}, not {dimension}"
    error, size = exact.energy(gaussian.mean() - exact.mean), exact.energy(exact.mean)
    if error > max(min(TOL, TOL**2 * size), exact.doubt**2 * size):
        return f"the mean is off by {error**0.5:.1e} in a norm of {size**0.5:.1e}"
    summary, sd = gaussian.summary(DRAWS, rng=1), np.linalg.norm(exact.whitened, axis=0)
    # The error shown is itself estimated, and low where the deviation is.
    if np.any(abs(summary.sd - sd) > (TOL + exact.doubt) * sd + 10 * summary.sd_error + 1e-9 * sd.max()):
        return f"a deviation is off by {np.max(abs(summary.sd - sd) / (sd + 1e-9 * sd.max())):.1e} of itself"
    if abs((logdet := gaussian.logdet()).value - exact.logdet) > 6 * logdet.error + TOL + exact.doubt:
        return f"the log-determinant is off by {logdet.value - exact.logdet:.1e}"
    centred = gaussian.sample(DRAWS, rng=1) - gaussian.mean()
    slowest = np.linalg.svd(exact.whitened)[2][0]
    shares = np.sum((centred @ slowest) ** 2) / np.sum((exact.whitened @ slowest) ** 2), sum(map(exact.energy, centred))
    for total, freedom in zip(shares, (DRAWS, DRAWS * dimension), strict=True):
        if not 1e-9 < chi2.cdf(total, freedom) < 1 - 1e-9:
            return f"a variance is {total / freedom:.2g} of what it should be"
    return None


def outcomes(seed):
    """For each method, "right", "refused" or what is wrong."""
    problem, exact = Problem(seed), None
    for method in METHODS:
        try:
            gaussian = problem.gaussian(method).prepare()
        except (sg.ConvergenceError, sg.NotPositiveDefiniteError):
            yield method, "refused"
        else:
            found = gaussian.dimension and fault(gaussian, exact := exact or Dense(problem))
            yield (
                method,
                f"seed {seed} ({', '.join(problem.traits)}, n = {gaussian.size}): {found}" if found else "right",
            )


if __name__ == "__main__":
    sys.exit(tally(outcomes, *map(int, sys.argv[1:])))
