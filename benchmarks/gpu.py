"""Check draws on a GPU at full size, and time them beside perturb-and-solve on cuSPARSE.

    python gpu.py [PROBLEM:SIZE ...] [--no-peer]

It needs CuPy, and the peer needs PyAMG. Exits 1 if the draws are wrong. Goals are for an H100, so they are only shown.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

import cupy as cp
import numpy as np
from cupyx.scipy.sparse import csr_matrix
from problems import PROBLEMS, Problem
from scipy.stats import chi2

import splitgauss as sg

GOALS = {"lattice3d:1e6": 0.25, "lattice3d:1e7": 3.0}  # milliseconds a draw
CASES = [*GOALS, "matern3d:262144"]
CHECKED_DRAWS = 2048


def milliseconds(job: Callable[[], object], draws: int) -> float:
    """The median of five runs for each draw, after one that compiles the kernels."""
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        job()
        cp.cuda.Device().synchronize()
        seconds.append(time.perf_counter() - start)
    return 1e3 * float(np.median(seconds[1:])) / draws


def least_p_value(gaussian: sg.Gaussian, problem: Problem, batch: int) -> float:
    """Of two chi-squared tests: x'Ax, which sees the rough modes, and the sum of x, which sees the smoothest."""
    matrix, mean, n = csr_matrix(problem.precision), cp.asarray(gaussian.mean()), gaussian.size
    energy = squared_sums = 0.0
    starts = range(0, CHECKED_DRAWS, batch)
    for start in starts:
        x = cp.from_dlpack(gaussian.sample_on_device(batch, rng=1, start=start))
        x -= mean
        energy += float(x[0] @ (matrix @ x[0]) + x[-1] @ (matrix @ x[-1]))
        squared_sums += float((x.sum(1) ** 2).sum())
    variance = gaussian.solve(np.ones(n)).sum()
    tails = [chi2.cdf(energy, 2 * len(starts) * n), chi2.cdf(squared_sums / variance, len(starts) * batch)]
    return float(np.min([2 * min(tail, 1 - tail) for tail in tails]))


def run(case: str, with_peer: bool) -> bool:
    name, size = case.split(":")
    problem = PROBLEMS[name](int(float(size)), 0)
    start = time.perf_counter()
    gaussian = sg.Gaussian(problem.precision, problem.shift, device="cuda", progress=False).prepare()
    set_up, n = time.perf_counter() - start, gaussian.size
    print(f"{name}, n = {n}: set-up and the mean {set_up:.1f} s, {gaussian.report.cycles} cycles a draw")
    mean = gaussian.mean()
    residual = np.linalg.norm(problem.precision @ mean - problem.shift) / np.linalg.norm(problem.shift)
    draws = 512 if n < 2e6 else 128
    start = time.perf_counter()
    gaussian.sample_on_device(draws)
    print(f"  the first {draws} draws, with any kernels to compile, {time.perf_counter() - start:.1f} s")
    p_value = least_p_value(gaussian, problem, draws)
    print(f"  residual of the mean {residual:.0e}, least p-value of the draws {p_value:.3f}")

    ours = milliseconds(partial(gaussian.sample_on_device, draws, rng=1), draws)
    print(f"  on the device        {ours:.3f} ms a draw" + (f" (goal {GOALS[case]})" if case in GOALS else ""))
    reused = milliseconds(partial(gaussian.sample, rng=1, out=np.empty((draws, n))), draws)
    print(f"  into a reused array  {reused:.3f} ms")
    print(f"  into a fresh array   {milliseconds(partial(gaussian.sample, draws, rng=1), draws):.3f} ms")
    print(f"  one draw alone       {milliseconds(partial(gaussian.sample_on_device, rng=1), 1):.3f} ms")
    del gaussian
    if with_peer:
        from gpu_peer import Peer

        peer = Peer(problem)
        # Its white noise has a row for each of the factor's, and stays under 2^31 numbers.
        batches = [k for k in (16, 32, 64, 128) if k * problem.factor.shape[0] < 2**31]
        theirs = min(milliseconds(partial(peer.sample, k), k) for k in batches)
        white = problem.factor @ (peer.sample(4).get() - mean[:, None])
        tail = chi2.cdf((white**2).sum(), 4 * n)
        print(f"  p-value of the peer's draws {2 * min(tail, 1 - tail):.3f}")
        print(f"  cuSPARSE peer        {theirs:.3f} ms, {theirs / ours:.1f}x ours" + " (goal 4x)" * (case in GOALS))
        del peer
        cp.get_default_memory_pool().free_all_blocks()
    return bool(residual < 1e-4 and p_value > 1e-4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode())
    wrong = [case for case in arguments.cases if not run(case, not arguments.no_peer)]
    sys.exit(f"wrong draws: {', '.join(wrong)}" if wrong else 0)
