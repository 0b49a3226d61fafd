"""Compare both routes with a long run of nutpie, on a Cox process with under one point a cell.

    python agreement.py [--side 32] [--seconds 60]

Prints the differences in the means and variances of 200 cells, in standard errors. Exits 1 if they are too large.
"""

from __future__ import annotations

import argparse
import dataclasses
import sys

import numpy as np
from counts import estimate, nuts
from cox import simulate

import splitgauss as sg


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60, help="sampling time of nutpie")
    args = parser.parse_args()
    model = simulate(args.side, 2, seed=0)
    # Few points leave the posterior far from Gaussian.
    thinned = np.random.default_rng(0).binomial(model.counts, 0.02)
    model = dataclasses.replace(model, counts=thinned, exposure=0.02 * model.exposure)
    ess, reference, reference_error = estimate(nuts(model, args.seconds))
    print(f"nutpie     ESS min {ess.min():.0f} median {np.median(ess):.0f}")
    agrees = True
    for method in ("cholesky", "multigrid"):
        ess, found, error = estimate(sg.mcmc(model.posterior(method=method), None, 5000, 8, 0, keep=model.cells).draws)
        scores = (found - reference) / np.sqrt(error + reference_error)
        typical, largest = np.sqrt(np.mean(scores**2)), abs(scores).max()
        print(
            f"{method:10} ESS min {ess.min():.0f}; differences: root mean square {typical:.2f}, largest {largest:.2f}"
        )
        agrees &= typical < 1.3 and largest < 4.5
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
