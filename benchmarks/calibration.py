"""Simulation-based calibration of `fit` (Talts and others 2018), on small BYM2 and Matérn models.

    python calibration.py [--runs 1000] [--seed 0]

Each run draws everything from the prior, simulates data and fits them. If the fit is right, the rank of each true
value among the posterior draws is uniform. Exits 1 if a chi-squared test of that fails at 1% over all quantities.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy import stats

import splitgauss as sg
from splitgauss import likelihoods, priors, terms

DRAWS, SPACING, BINS = 199, 4, 10

Truth = dict[str, np.ndarray]
Model = Callable[[np.random.Generator], tuple[likelihoods.Likelihood, dict[str, terms.Term], Truth]]


def _path(n: int) -> sp.sparray:
    return sp.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])


MAP = sp.csr_array(sp.block_diag([sp.kronsum(_path(6), _path(6)), _path(3), np.zeros((1, 1))]))
GRID = sg.Grid((7, 7))


def bym2(rng: np.random.Generator) -> tuple[likelihoods.Likelihood, dict[str, terms.Term], Truth]:
    """Counts on a mainland, a chain of three islands and a lone one."""
    n, sd, mixing, level = MAP.shape[0], abs(rng.normal()), rng.beta(0.5, 0.5), rng.normal(size=1)
    area = sd * (np.sqrt(mixing) * sg.models.icar(MAP).sample(rng=rng) + np.sqrt(1 - mixing) * rng.normal(size=n))
    given = {
        "level": terms.Fixed(np.ones(n), sd=1),
        "area": terms.BYM2(MAP, priors.HalfNormal(1), priors.Beta(0.5, 0.5)),
    }
    truth = {"level": level, "area": area, "area.sd": sd, "area.mixing": mixing}
    return likelihoods.Poisson(rng.poisson(5 * np.exp(level + area)), exposure=5), given, truth


def _field(rng: np.random.Generator) -> tuple[np.ndarray, dict[str, terms.Term], Truth]:
    at, reach, sd, level = 6 * rng.random((50, 2)), 3 * rng.lognormal(0, 0.5), abs(rng.normal()), rng.normal(size=1)
    field = sg.models.matern(GRID, reach, sd).sample(rng=rng)
    given = {
        "level": terms.Fixed(np.ones(len(at)), sd=1),
        "field": terms.Matern(GRID, priors.LogNormal(np.log(3), 0.5), priors.HalfNormal(1), at=at),
    }
    return (
        level + GRID.projector(at) @ field,
        given,
        {"level": level, "field": field, "field.range": reach, "field.sd": sd},
    )


def matern(rng: np.random.Generator) -> tuple[likelihoods.Likelihood, dict[str, terms.Term], Truth]:
    """Measurements with unknown noise."""
    (eta, given, truth), noise = _field(rng), 0.5 * abs(rng.normal())
    return likelihoods.Normal(rng.normal(eta, noise), priors.HalfNormal(0.5)), given, truth | {"likelihood.sd": noise}


def matern_binomial(rng: np.random.Generator) -> tuple[likelihoods.Likelihood, dict[str, terms.Term], Truth]:
    """Successes in four trials."""
    eta, given, truth = _field(rng)
    return likelihoods.Binomial(rng.binomial(4, 1 / (1 + np.exp(-eta))), 4), given, truth


def calibrate(model: Model, runs: int, seed: int) -> dict[str, float]:
    """The p-value of each hyperparameter's ranks, and of those of each term's first and last value."""
    rng, ranks = np.random.default_rng(seed), {}
    for _ in range(runs):
        likelihood, given, truth = model(rng)
        with warnings.catch_warnings():
            # Every run counts, however it mixed.
            warnings.simplefilter("ignore", RuntimeWarning)
            fit = sg.fit(likelihood, given, draws=DRAWS * SPACING // 4 + 1, rng=rng, threads=1)
        for name, value in truth.items():
            below = (fit[name][:, ::SPACING] < value).reshape(-1, np.size(value))[:DRAWS].sum(0)
            for at in {0, np.size(value) - 1}:
                ranks.setdefault(f"{name}[{at}]" if np.ndim(value) else name, []).append(below[at])
    counts = {name: np.bincount(np.array(found) * BINS // (DRAWS + 1), minlength=BINS) for name, found in ranks.items()}
    return {name: float(stats.chisquare(count).pvalue) for name, count in counts.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args, values = parser.parse_args(), []
    for model in bym2, matern, matern_binomial:
        found = calibrate(model, args.runs, args.seed)
        print(f"{model.__name__:16}", "  ".join(f"{name} {value:.3f}" for name, value in found.items()), flush=True)
        values += found.values()
    print(f"least of {len(values)} p-values: {min(values):.4f}; the test fails under {0.01 / len(values):.4f}")
    return int(min(values) < 0.01 / len(values))


if __name__ == "__main__":
    sys.exit(main())
