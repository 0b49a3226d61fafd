"""Race on a BYM2 model of New York traffic injuries: least effective draws per CPU second.

    python bym2.py DATA [--seed 0] [--peers-only]

DATA/graphs holds posteriordb's `traffic_accident_nyc` as nyc.graph and nyc_traffic.csv (region, y, E). The model is
that of Morris's Stan case study. `nuts` is nutpie on the non-centred form with an exact zero sum, calling compiled
code directly. Warm-up is timed, compiling is not. ESS is ArviZ's bulk ESS of the intercept, sigma and rho. Exits 1
if the ratio is under the goal. It needs arviz, numba and nutpie.
"""

from __future__ import annotations

import os

os.environ.update(OMP_NUM_THREADS="1", OMP_THREAD_LIMIT="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz as az
import numba
import numpy as np
import nutpie
from nutpie.compile_pymc import CompiledPyMCModel

GOAL = 25.0
CHAINS, DRAWS = 4, 1000
SCALE = 0.713657405857842
# The case study's mean, deviation and effective sample size, and the rounding of the mean.
PUBLISHED = {
    "beta0": (-6.61, 0.0232, 2614, 0.005),
    "sigma": (1.18, 0.0335, 401, 0.005),
    "rho": (0.54, 0.04, 274, 0.0005),
}

Sampler = Callable[[], np.ndarray]  # returns (variable, chain, draw)


def nuts(graph: Path, counts: np.ndarray, exposure: np.ndarray, seed: int) -> Sampler:
    """Unknowns: intercept, log sigma, logit rho, n independent effects, n - 1 spatial contrasts."""
    rows = [[int(word) - 1 for word in line.split()] for line in graph.read_text().splitlines()[1:]]
    left, right = np.array([(row[0], j) for row in rows for j in row[2:] if row[0] < j], np.uint32).T.copy()
    n, offset = len(counts), np.log(exposure)
    size, root = 2 * n + 2, np.sqrt(n)

    @numba.cfunc("int64(uint64, CPointer(f8), CPointer(f8), CPointer(f8), voidptr)", fastmath={"reassoc", "contract"})
    def log_density(_size: int, point: Any, gradient: Any, value: Any, _data: Any) -> int:
        x, g = numba.carray(point, size), numba.carray(gradient, size)
        sigma, rho = np.exp(x[1]), 1 / (1 + np.exp(-x[2]))
        a, b = sigma * np.sqrt(1 - rho), sigma * np.sqrt(rho / SCALE)
        theta, free, phi, pull = x[3 : n + 3], x[n + 3 :], np.empty(n), np.empty(n)
        shift = free.sum() / (n + root)
        for i in range(n - 1):  # a Householder reflection onto the plane of zero sum
            phi[i] = free[i] - shift
        phi[n - 1] = -shift * (root + 1)
        total = x[1] + (np.log(rho * (1 - rho)) - x[0] ** 2 - sigma**2) / 2
        by_mean = by_a = by_b = 0.0
        for i in range(n):
            pull[i] = np.exp(offset[i] + x[0] + a * theta[i] + b * phi[i])
        for i in range(n):
            total += counts[i] * (x[0] + a * theta[i] + b * phi[i]) - pull[i] - theta[i] ** 2 / 2
            residual = counts[i] - pull[i]
            by_mean, by_a, by_b = by_mean + residual, by_a + residual * theta[i], by_b + residual * phi[i]
            g[3 + i], pull[i] = a * residual - theta[i], b * residual
        for edge in range(len(left)):
            gap = phi[left[edge]] - phi[right[edge]]
            total -= gap * gap / 2
            pull[left[edge]] -= gap
            pull[right[edge]] += gap
        shift = (pull.sum() + root * pull[n - 1]) / (n + root)
        for i in range(n - 1):
            g[n + 3 + i] = pull[i] - shift
        g[0], g[1] = by_mean - x[0], a * by_a + b * by_b + 1 - sigma**2
        g[2], value[0] = (b * by_b * (1 - rho) - a * by_a * rho + 1) / 2 - rho, total
        return 0 if np.isfinite(total) else 4

    @numba.cfunc("int64(uint64, uint64, CPointer(f8), CPointer(f8), voidptr)")
    def expand(_size: int, _kept: int, x: Any, out: Any, _data: Any) -> int:
        out[0], out[1], out[2] = x[0], np.exp(x[1]), 1 / (1 + np.exp(-x[2]))
        return 0

    def start(key: int) -> np.ndarray:
        x = np.random.default_rng(key).uniform(-1, 1, size)
        x[0] = np.log(counts.sum() / exposure.sum())
        return x

    model = CompiledPyMCModel(
        compiled_logp_func=log_density,
        compiled_expand_func=expand,
        initial_point_func=start,
        user_data=np.zeros(1),
        n_expanded=3,
        shape_info=(["kept"], None, [(3,)]),
        _n_dim=size,
        _shapes={"kept": (3,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )

    def run() -> np.ndarray:
        trace = nutpie.sample(model, draws=DRAWS, tune=100, chains=CHAINS, cores=1, seed=seed, progress_bar=False)
        return np.moveaxis(np.asarray(trace.posterior["kept"]), -1, 0)

    return run


def product(graph: Path, counts: np.ndarray, exposure: np.ndarray, seed: int) -> Sampler:
    import splitgauss as sg

    adjacency = sg.read_graph(graph)

    def run() -> np.ndarray:
        terms = {
            "beta": sg.terms.Fixed(np.ones((len(counts), 1)), sd=1),
            "area": sg.terms.BYM2(adjacency, sd=sg.priors.HalfNormal(1), mixing=sg.priors.Beta(0.5, 0.5)),
        }
        fit = sg.fit(
            sg.likelihoods.Poisson(counts, exposure=exposure), terms, draws=DRAWS, chains=CHAINS, rng=seed, threads=1
        )
        return np.array([np.reshape(fit[name], (CHAINS, DRAWS)) for name in ("beta", "area.sd", "area.mixing")])

    return run


def measure(name: str, sampler: Sampler) -> float:
    """Effective draws per CPU second, once the means are within four standard errors of the published ones."""
    start = time.process_time()
    draws = sampler()
    spent = time.process_time() - start
    ess = np.array([az.ess(chains) for chains in draws])
    means = draws.mean((1, 2))
    print(f"{name:11} {spent:6.2f} CPU s  means {means.round(4)}  ESS {ess.round()}  {ess.min() / spent:.1f}/s")
    for (variable, (published, sd, theirs, rounding)), mean, count in zip(PUBLISHED.items(), means, ess, strict=True):
        if not abs(mean - published) < 4 * sd * np.sqrt(1 / count + 1 / theirs) + rounding:
            raise SystemExit(f"{name}: the mean of {variable} is {mean:.4f}, published {published}")
    return float(ess.min() / spent)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers-only", action="store_true")
    args = parser.parse_args()
    folder = args.data / "graphs"
    _, counts, exposure = np.loadtxt(folder / "nyc_traffic.csv", delimiter=",", skiprows=1).T.copy()
    job = folder / "nyc.graph", counts, exposure, args.seed
    peer = measure("nuts", nuts(*job))
    if args.peers_only:
        return 0
    ratio = measure("splitgauss", product(*job)) / peer
    print(f"{ratio:.1f}x nuts (goal {GOAL:.0f}x)")
    return int(ratio < GOAL)


if __name__ == "__main__":
    sys.exit(main())
