"""How the job scales.

python scaling.py size [PICTURE]   # time and work from n = 1e4 to 1e7
python scaling.py work             # multigrid's work a draw at n = 1e5 and at full size
python scaling.py threads          # two threads beside one
python scaling.py memory           # bytes an unknown, beyond input and output (Linux)
python scaling.py bandwidth        # a sweep's share of the memory's speed
python scaling.py update           # update beside a fresh Gaussian, through the first draw
python scaling.py small            # construction, mean and one draw beside scikit-sparse
"""

import ctypes
import re
import sys
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from problems import PROBLEMS
from race import RACES

import splitgauss as sg


def seconds(job, repeat=1, number=1):
    return min(timeit.repeat(job, repeat=repeat, number=number)) / number


def draw(problem, count, **keywords):
    return sg.Gaussian(problem.precision, problem.shift, expected_draws=count, **keywords).sample(count, rng=0)


def size(picture="scaling.png"):
    import matplotlib.pyplot as plt

    rows = []
    for wanted in (10**4, 10**5, 10**6, 10**7):
        problem = PROBLEMS["lattice3d"](wanted, 0)
        gaussian = sg.Gaussian(problem.precision, problem.shift, method="multigrid")
        rows.append((gaussian.size, seconds(gaussian.prepare), seconds(partial(gaussian.sample, 8)) / 8))
        print(
            "n = {}: set-up and mean {:.3f} s, a draw {:.4f} s;".format(*rows[-1]), f"work {gaussian.report.work:.1f}"
        )
    n, set_up, each = np.transpose(rows)
    figure, axes = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
    axes.loglog(n, set_up, "o-", label="set-up and mean")
    axes.loglog(n, each, "o-", label="each draw")
    axes.loglog(n, n * np.sqrt(set_up * each)[-1] / n[-1], ":", color="grey", label="proportional to n")
    axes.set(xlabel="unknowns", ylabel="seconds", title="Multigrid on lattice3d")
    axes.legend()
    figure.savefig(picture, dpi=110)


def work():
    for name in ("lattice2d", "lattice3d", "layered3d", "matern2d", "matern3d", "spacetime"):
        reports = [
            sg.Gaussian(PROBLEMS[name](n, 0).precision, method="multigrid").report for n in (10**5, RACES[name].size)
        ]
        print(name, *(f"n = {report.levels[0]}: {report.cycles} cycles, work {report.work:.1f};" for report in reports))


def threads():
    for name, count in [("lattice3d", 1), ("lattice3d", 32), ("matern2d", 32), ("matern3d", 1)]:
        problem = PROBLEMS[name](RACES[name].size, 0)
        two, one = (seconds(partial(draw, problem, count, threads=k), 2) for k in (2, 1))
        print(f"{name}, {count} draws: two threads are {one / two:.2f} times as fast as one")


def memory():
    def status(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    problem = PROBLEMS["lattice3d"](10**6, 0)
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse, uncounted, what building the problem freed
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    draws = draw(problem, 100)
    print(f"{(status('VmHWM') - before - draws.nbytes) / draws.shape[1]:.0f} bytes an unknown")


def bandwidth():
    arrays = np.ones((2, 2, 2**25))
    with ThreadPoolExecutor(2) as pool:
        peak = 1.5 * arrays.nbytes / seconds(lambda: list(pool.map(lambda pair: np.add(*pair, out=pair[0]), arrays)), 3)
    matrix = PROBLEMS["lattice3d"](10**6, 0).precision
    gaussian, out = sg.Gaussian(matrix, method="ssor"), np.ones((8, matrix.shape[0]))
    # A cycle reads the split matrix twice, and moves eight blocks: two in each sweep and four to accelerate.
    moved = gaussian.report.cycles * (2 * 12 * (matrix.nnz + matrix.shape[0]) + 8 * out.nbytes)
    speed = moved / seconds(partial(gaussian.sample, out=out), 2)
    print(f"noisy sweeps move {speed / 1e9:.0f} GB/s, {speed / peak:.0%} of the {peak / 1e9:.0f} GB/s of x += y")


def update():
    def again(gaussian, precision):
        gaussian.update(precision).sample()

    for name in ("lattice3d", "matern2d", "matern3d"):
        problem = PROBLEMS[name](RACES[name].size, 0)
        gaussian = sg.Gaussian(problem.precision, problem.shift, expected_draws=1).prepare()
        fresh, reused = seconds(partial(draw, problem, 1)), seconds(partial(again, gaussian, 1.1 * problem.precision))
        print(f"{name}: fresh {fresh:.2f} s, updated {reused:.2f} s")


def small():
    from sksparse.cholmod import cholesky

    def ours(problem):
        return sg.Gaussian(problem.precision, problem.shift).sample(rng=rng)

    def theirs(matrix, shift):
        factor = cholesky(matrix)
        return factor(shift) + factor.apply_Pt(factor.solve_Lt(rng.standard_normal(len(shift)), False))

    rng = np.random.default_rng(0)
    for name in ("lattice2d", "matern2d"):
        for n in (100, 3000):
            problem = PROBLEMS[name](n, 0)
            jobs = partial(ours, problem), partial(theirs, sp.csc_matrix(problem.precision), problem.shift)
            print(
                "{} n = {}: {:.0f} us; scikit-sparse {:.0f} us".format(
                    name, n, *(1e6 * seconds(job, 5, 20) for job in jobs)
                )
            )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (size, work, threads, memory, bandwidth, update, small)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
