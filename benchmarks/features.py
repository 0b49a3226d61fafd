"""Each feature beside the obvious SciPy or scikit-sparse way, as a speed-up, on inputs that nothing was tuned to.

python features.py [--rust] [SIZE ...]      # 100, 10,000 and 1,000,000 by default

`--rust` also builds and times the same calls in Rust.
"""

import argparse
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg
from sksparse.cholmod import analyze, cholesky

import splitgauss as sg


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
    g, factor = sg.Gaussian(A, b).prepare(), cholesky(A)
    symbolic, mean = analyze(A), factor(b)
    laplacian = sp.csc_matrix(sp.diags_array(graph.sum(1)) - graph)
    laplacian.indices, laplacian.indptr = A.indices, A.indptr
    pin = sp.csc_matrix(([1.0], ([0], [0])), (n, n))
    for name, matrix in {"A": A, "laplacian": laplacian, "B": B}.items():
        sp.save_npz(folder / name, matrix, compressed=False)
    np.save(folder / "b", b)
    np.save(folder / "y", y)

    # The operator is well conditioned, as those that are only multiplied by must be. Its peer is given a square root.
    root = sp.csr_array((np.tile([1.0, -1.0], len(ends.T)), ends.T.ravel(), np.arange(0, ends.size + 1, 2)))
    operator = LinearOperator((n, n), (root.T @ root + 0.1 * sp.eye_array(n)).tocsr().dot, dtype=float)

    def perturbed():
        noise = root.T @ rng.normal(size=root.shape[0]) + 0.1**0.5 * rng.normal(size=n)
        return cg(operator, noise, rtol=1e-6)

    def intrinsic():
        x = draws(cholesky(laplacian + pin), 10, rng)
        return x - x.mean(0)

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

    return {
        "construction and mean": (lambda: sg.Gaussian(A, b).mean(), lambda: cholesky(A)(b)),
        "10 more draws": (lambda: g.sample(10, rng), lambda: draws(factor, 10, rng)),
        "a step": (lambda: g.step(b, rng), lambda: mean + draws(factor, 1, rng)[:, 0]),
        "10 more solves": (lambda: g.solve(columns), lambda: factor(columns)),
        "10 more densities": (lambda: g.logpdf(columns.T), logpdf),
        "log-determinant": (lambda: sg.Gaussian(A).logdet(), lambda: cholesky(A).logdet()),
        "update and mean": (lambda: g.update(A2).mean(), lambda: symbolic.cholesky(A2)(b)),
        "observe, 10 draws": (lambda: g.observe(B, y, 0.5).sample(10, rng), observed),
        "constrain, 10 draws": (lambda: sg.Gaussian(A, b).constrain(ones).sample(10, rng), constrained),
        "null space, 10 draws": (lambda: sg.Gaussian(laplacian, null_space="components").sample(10, rng), intrinsic),
        "operator, 10 draws": (
            lambda: sg.Gaussian(operator, expected_draws=10).sample(10, rng),
            lambda: [perturbed() for _ in range(10)],
        ),
        "deviations": (lambda: g.summary().sd, lambda: [draws(factor, 20, rng).var(1) for _ in range(10)]),
        "sg.solve": (lambda: sg.solve(A, b).x, lambda: cg(A, b, rtol=1e-10)),
    }


def seconds(job):
    once = timeit.timeit(job, number=1)
    return min([once, *timeit.repeat(job, number=1, repeat=min(200, int(0.1 / once)))])


def seconds_in_rust(folder):
    command = ["cargo", "run", "-q", "--release", "--example", "features"]
    lines = subprocess.check_output([*command, folder], cwd=Path(__file__).parent, text=True).splitlines()
    return {name: float(time) for name, time in (line.split("\t") for line in lines)}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rust", action="store_true")
    parser.add_argument("sizes", nargs="*", type=int, default=(100, 10_000, 1_000_000))
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            jobs = features(size, Path(folder))
            in_rust = seconds_in_rust(folder) if arguments.rust else {}
        for name, pair in jobs.items():
            ours, theirs = map(seconds, pair)
            rust = f"   Rust {theirs / in_rust[name]:6.1f}x" if name in in_rust else ""
            print(f"n = {size:<8} {name:24} {1e3 * ours:10.3f} ms {theirs / ours:6.1f}x{rust}", flush=True)


if __name__ == "__main__":
    main()
