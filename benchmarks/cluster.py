"""Two one-core Dask workers against one: `python benchmarks/cluster.py [UNKNOWNS [DRAWS]]`. The goal is 1.7 times.

Each time covers a whole call on a fresh Gaussian: the caller's set-up, shipping, the workers' set-up and the draws.
"""

import sys
import time

from distributed import Client, LocalCluster
from problems import PROBLEMS

import splitgauss as sg

JOBS = {
    "sample": lambda gaussian, draws: sg.dask.sample(gaussian, draws, rng=1).sum().compute(),
    "summary": lambda gaussian, draws: sg.dask.summary(gaussian, draws, rng=1),
}


def main(unknowns: int = 64_000, draws: int = 3072) -> None:
    problem, seconds = PROBLEMS["lattice3d"](unknowns, 1), {}
    for workers in (1, 2):
        cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, Client(cluster):
            # The workers' imports are no part of a job.
            sg.dask.sample(sg.Gaussian([[1.0]]), 64, chunks=1).compute()
            for scale, (name, job) in enumerate(JOBS.items(), 1):
                start = time.perf_counter()
                job(sg.Gaussian(scale * problem.precision, problem.shift, method="multigrid"), draws)
                seconds[name, workers] = time.perf_counter() - start
    for name in JOBS:
        one, two = seconds[name, 1], seconds[name, 2]
        print(f"{name}: {one:.1f} s on one worker and {two:.1f} s on two, {one / two:.2f} times as fast")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
