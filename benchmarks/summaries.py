"""Goals for standard-deviation maps.

    python benchmarks/summaries.py exact      # matern2d, n = 5e5: at most twice the factorisation
    python benchmarks/summaries.py streamed   # lattice3d, n = 1e6: within 1% in a tenth of the best peer's time
    python benchmarks/summaries.py laplacian  # the 7-point Laplacian of side 128, against its known values

The second needs the peers of `peers.py`. The peer is charged for as many draws as we make, and for no estimator.
"""

import sys
import time

import numpy as np
import scipy.sparse as sp
from problems import PROBLEMS

import splitgauss as sg


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def rms(values):
    return np.sqrt(np.mean(values**2))


def exact():
    precision = PROBLEMS["matern2d"](500_000, 1).precision
    gaussian, set_up = timed(sg.Gaussian(precision, method="cholesky").prepare)
    _, numeric = timed(gaussian.update(2 * precision).prepare)
    _, inversion = timed(gaussian.summary)
    print(f"set-up {set_up:.2f} s, and {numeric:.2f} s on a known pattern; exact variances {inversion:.2f} s")
    print(f"ratios {inversion / set_up:.2f} and {inversion / numeric:.2f} (goal: at most 2)")


def streamed():
    from peers import PEERS

    problem = PROBLEMS["lattice3d"](10**6, 1)
    pilot = sg.Gaussian(problem.precision).summary(32, rng=0)
    draws = 8 * int(np.ceil(32 * (rms(pilot.sd_error / pilot.sd) / 0.01) ** 2 / 8))
    summary, ours = timed(lambda: sg.Gaussian(problem.precision, problem.shift).summary(draws, rng=1))
    other = sg.Gaussian(problem.precision).summary(draws, rng=2)
    found, stated = rms((summary.sd - other.sd) / summary.sd) / 2**0.5, rms(summary.sd_error / summary.sd)
    print(f"{draws} draws in {ours:.1f} s; error {found:.2%} between two runs, and {stated:.2%} as stated")
    # A draw's error is in proportion to the share of the variance that is sampled.
    one_node = rms(1 - 1 / (problem.precision.diagonal() * summary.sd**2)) ** 2 / (2 * 0.01**2)
    costs = {name: PEERS[name](problem) for name in ("petsc-gamg", "petsc-hypre")}
    for count, estimator in [(draws, "the same draws"), (round(one_node), "the one-node estimator")]:
        theirs, name = min((cost.seconds(count), name) for name, cost in costs.items())
        print(f"{name} with {estimator} ({count}): {theirs:.0f} s, {theirs / ours:.1f} times ours (goal: 10)")


def laplacian():
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(128, 128))
    gaussian = sg.Gaussian(sp.kronsum(sp.kronsum(line, line), line), method="multigrid")
    print(f"average variance {np.mean(gaussian.summary(16, rng=1).sd ** 2):.6f} (known: 0.246121)")
    value, error = np.array(gaussian.logdet()) / gaussian.size
    print(f"log-determinant for each node {value:.6f} +- {error:.6f} (known: 1.674955)")


{"laplacian": laplacian, "exact": exact, "streamed": streamed}[sys.argv[1] if len(sys.argv) > 1 else "exact"]()
