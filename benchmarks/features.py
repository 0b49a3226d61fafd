"""Each feature beside the obvious SciPy or scikit-sparse way, as a speed-up, on inputs that nothing was tuned to.

python features.py [SIZE ...]      # 100, 10,000 and 1,000,000 by default
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.interpolate import RegularGridInterpolator
from scipy.sparse.linalg import cg
from sksparse.cholmod import analyze, cholesky

import splitgauss as sg

SCRIPT = """
import sys, numpy as np, scipy.io
from sksparse.cholmod import cholesky
factor = cholesky(scipy.io.mmread(sys.argv[1]).tocsc())
np.save(sys.argv[2], factor.apply_Pt(factor.solve_Lt(np.random.normal(size=(len(factor.P()), 10)), False)).T)
"""


def differences(n):
    return sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n), format="csr")


def draws(factor, count, rng):
    return factor.apply_Pt(factor.solve_Lt(rng.standard_normal((len(factor.P()), count)), False))


def features(size, folder):
    """For each feature, our way and the obvious one. The field is an oblong with diagonal links of uneven weight."""
    rng, shape = np.random.default_rng(size), (round((size / 4) ** 0.5), 2 * round(size**0.5))
    n, nodes = shape[0] * shape[1], np.arange(shape[0] * shape[1]).reshape(shape)
    pairs = [(nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1]), (nodes[1:, 1:], nodes[:-1, :-1])]
    ends = np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], axis=1)
    graph = sp.csr_array((rng.lognormal(0, 0.5, ends.shape[1]), ends), (n, n))
    graph = graph + graph.T
    A = sp.csc_matrix(sp.diags_array(graph.sum(1) + 0.003) - graph)
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)  # or CHOLMOD converts them
    A2, b, columns, ones = 1.3 * A, rng.normal(size=n), rng.normal(size=(n, 10)), np.ones((1, n))
    B, y = sp.eye_array(n, format="csr")[rng.choice(n, n // 10)], rng.normal(size=n // 10)
    g, factor, grid = sg.Gaussian(A, b).prepare(), cholesky(A), sg.Grid(shape)
    symbolic = analyze(A)
    points, path = rng.uniform(size=(n, 2)) * np.subtract(shape, 1), str(folder / "A.mtx")
    scipy.io.mmwrite(path, A, symmetry="symmetric")

    def constrained():
        fresh = cholesky(A)
        x, gain = fresh(b)[:, None] + draws(fresh, 10, rng), fresh(ones.T)
        return x - gain * (ones @ x) / gain.sum()

    def observed():
        fresh = cholesky(sp.csc_matrix(A + 4 * B.T @ B))
        return fresh(b + 4 * B.T @ y)[:, None] + draws(fresh, 10, rng)

    def logpdf():
        centred = columns - factor(b)[:, None]
        return (factor.logdet() - np.sum(centred * (A @ centred), axis=0)) / 2

    def matern():
        first, second = (differences(side).T @ differences(side) for side in shape)
        operator = sp.kronsum(second, first) + 0.08 * sp.eye_array(n)
        return operator @ operator

    def command(*words):
        return lambda: subprocess.run([sys.executable, *words, str(folder / "x.npy")], check=True, capture_output=True)

    ours_command = ("-m", "splitgauss", "sample", path, "-n", "10", "--expected-draws", "10", "-o")
    return {
        "construction and mean": (lambda: sg.Gaussian(A, b).mean(), lambda: cholesky(A)(b)),
        "10 more draws": (lambda: g.sample(10, rng), lambda: draws(factor, 10, rng)),
        "10 more solves": (lambda: g.solve(columns), lambda: factor(columns)),
        "10 more densities": (lambda: g.logpdf(columns.T), logpdf),
        "log-determinant": (lambda: sg.Gaussian(A).logdet(), lambda: cholesky(A).logdet()),
        "update and mean": (lambda: g.update(A2).mean(), lambda: symbolic.cholesky(A2)(b)),
        "observe, 10 draws": (lambda: g.observe(B, y, 0.5).sample(10, rng), observed),
        "constrain, 10 draws": (lambda: sg.Gaussian(A, b).constrain(ones).sample(10, rng), constrained),
        "deviations": (lambda: g.summary().sd, lambda: [draws(factor, 20, rng).var(1) for _ in range(10)]),
        "sg.solve": (lambda: sg.solve(A, b).x, lambda: cg(A, b, rtol=1e-10)),
        "random_walk": (lambda: sg.models.random_walk(n), lambda: differences(n).T @ differences(n)),
        "car": (lambda: sg.models.car(graph, 0.9), lambda: sp.diags_array(graph.sum(1)) - 0.9 * graph),
        "matern on a grid": (lambda: sg.models.matern(grid, 10), matern),
        "projector": (
            lambda: grid.projector(points) @ b,
            lambda: RegularGridInterpolator([np.arange(side) for side in shape], b.reshape(shape))(points),
        ),
        "read_matrix": (lambda: sg.read_matrix(path), lambda: scipy.io.mmread(path).tocsr()),
        "the command, 10 draws": (command(*ours_command), command("-c", SCRIPT, path)),
    }


def seconds(job):
    once = timeit.timeit(job, number=1)
    return min([once, *timeit.repeat(job, number=1, repeat=min(200, int(0.1 / once)))])


def main():
    for size in map(int, sys.argv[1:] or (100, 10_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            for name, jobs in features(size, Path(folder)).items():
                ours, theirs = map(seconds, jobs)
                print(f"n = {size:<8} {name:24} {1e3 * ours:10.3f} ms {theirs / ours:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
