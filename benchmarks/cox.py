"""A log-Gaussian Cox process too large to factor: time and memory to an ESS of 100 in 200 cells.

    python cox.py [--side 100] [--draws 100]

Exits 1 if the ESS is under 100, or the run takes over 20 minutes or 8 GB.
"""

from __future__ import annotations

import argparse
import resource
import sys
import time
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.fft import idctn

import splitgauss as sg


@dataclass(frozen=True)
class Cox:
    precision: sp.csr_array
    counts: np.ndarray
    exposure: float
    cells: np.ndarray

    def posterior(self, **settings: Any) -> sg.Posterior:
        likelihood = sg.likelihoods.Poisson(self.counts, exposure=self.exposure)
        return sg.Posterior(sg.Gaussian(self.precision, **settings), likelihood)

    def log_density(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        pull, rate = self.precision @ x, self.exposure * np.exp(x)
        return self.counts @ x - x @ pull / 2 - rate.sum(), self.counts - rate - pull


def simulate(side: int, dim: int, seed: int) -> Cox:
    """A unit-variance Matern field (alpha=2) on a lattice, and about 16,000 points."""
    rng, kappa, n = np.random.default_rng(seed), 10 / side, side**dim
    step = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    operator = kappa**2 * sp.eye_array(n) + reduce(sp.kronsum, [step.T @ step] * dim)
    spectrum = kappa**2 + reduce(np.add.outer, [2 - 2 * np.cos(np.pi * np.arange(side) / side)] * dim)
    scale = np.mean(spectrum**-2)
    field = idctn(rng.standard_normal(spectrum.shape) / spectrum, norm="ortho").ravel() / np.sqrt(scale)
    counts = rng.poisson(1e4 / n * np.exp(field))
    return Cox(sp.csr_array(scale * operator @ operator), counts, 1e4 / n, np.sort(rng.choice(n, 200, replace=False)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--side", type=int, default=100)
    parser.add_argument("--draws", type=int, default=100, help="of each of four chains")
    args = parser.parse_args()
    model = simulate(args.side, 3, seed=0)
    wall, cpu = time.perf_counter(), time.process_time()
    trace = sg.mcmc(model.posterior(), draws=args.draws, rng=0, keep=model.cells)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    squares = sg.diagnose((trace.draws - trace.draws.mean((0, 1))) ** 2).ess
    print(
        f"{wall:.0f} s, {cpu:.0f} CPU s, {gigabytes:.2f} GB; {trace.n_steps} steps, acceptance {trace.acceptance:.2f}"
    )
    for name, ess in {"bulk": trace.ess, "tail": trace.ess_tail, "squares": squares}.items():
        print(f"{name:8} ESS min {ess.min():.0f} median {np.median(ess):.0f}")
    print(f"largest R-hat {trace.rhat.max():.3f}")
    return int(trace.ess.min() < 100 or wall > 1200 or gigabytes > 8)


if __name__ == "__main__":
    sys.exit(main())
