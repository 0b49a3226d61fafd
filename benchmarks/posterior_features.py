"""Each feature for posteriors beside the obvious NumPy, SciPy, scikit-sparse or ArviZ way, as a speed-up.

    python posterior_features.py [SIZE ...] [--only WORD ...]      # 100, 10,000, 100,000 and 1,000,000 by default

Both sides of a chain take as many iterations of four chains, and set-up counts unless the name says "per draw".
Growth is that of our time for each unknown and iteration since the last size, so 1 is linear.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import arviz
import by_hand
import numpy as np
import scipy.io
import scipy.sparse as sp
from features import seconds
from scipy import stats
from scipy.sparse.linalg import LinearOperator, eigs, eigsh
from sksparse.cholmod import cholesky

import splitgauss as sg
from splitgauss import kernels, likelihoods, splittings, terms

CHAINS = 4
# Past this size, only the features that take under a minute run.
LARGE = 200_000
QUICK = ("laplace", "MALA, per draw", "HMC, per draw", "Gibbs, per draw", "diagnose", "logpdf")
SCRIPT = """
import sys, numpy as np, scipy.io
sys.path.insert(0, sys.argv[1])
from by_hand import split_hmc
np.savez(sys.argv[5], split_hmc(scipy.io.mmread(sys.argv[2]).tocsc(), np.load(sys.argv[3]), int(sys.argv[4])))
"""


def features(size, folder):
    """For each feature, our way, the obvious one, and its iterations. The field is a honeycomb of uneven links."""
    rng, shape = np.random.default_rng(size + 1), (round((size / 2) ** 0.5), round((2 * size) ** 0.5))
    n, nodes = shape[0] * shape[1], np.arange(shape[0] * shape[1]).reshape(shape)
    pairs = [
        (nodes[:, 1:], nodes[:, :-1]),
        (nodes[1::2, ::2], nodes[:-1:2, ::2]),
        (nodes[2::2, 1::2], nodes[1:-1:2, 1::2]),
    ]
    ends = np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], axis=1)
    graph = sp.csr_array((rng.lognormal(0, 0.4, ends.shape[1]), ends), (n, n))
    graph = graph + graph.T
    A, g = by_hand.csc(sp.diags_array(graph.sum(1)) - 0.98 * graph), sg.models.car(graph, 0.98)
    start, factor = g.sample(CHAINS, rng), cache(lambda: cholesky(A))
    y, scores = rng.poisson(np.exp(start[0])).astype(float), start[0] + 0.5 * rng.normal(size=n)
    draws = int(np.clip(1_000_000 // size, 25, 1000))
    warmup, path, counts = min(draws, 150), str(folder / "A.mtx"), str(folder / "y.npy")
    scipy.io.mmwrite(path, A, symmetry="symmetric")
    np.save(counts, y)
    custom = likelihoods.Custom(lambda eta: (y @ eta - np.exp(eta).sum(), y - np.exp(eta)), curvature=np.exp)
    series, etas, step = rng.normal(size=(CHAINS, 250, size // 100)), rng.normal(size=(10, n)), 0.3 * n**-0.25
    places = rng.integers(n, size=n)
    B = sp.eye_array(n, format="csr")[places]

    X = rng.normal(size=(n, 20)) / 5
    successes = (rng.random(n) < stats.logistic.cdf(X.sum(1))).astype(float)

    def posterior(likelihood=None):
        return sg.Posterior(sg.Gaussian(A), likelihood or likelihoods.Poisson(y))

    def run(kernel, target=g):
        return lambda: sg.mcmc(target, kernel, draws, rng=1, warmup=0, init=start)

    def fit(likelihood):
        return sg.fit(likelihood, {"u": terms.CAR(graph, 0.98)}, draws, rng=1, warmup=warmup, thin=1)

    fitted = cache(lambda: fit(likelihoods.Normal(scores)))

    def predicted():
        values = B @ fitted()["u"].reshape(-1, n).T
        return values.mean(1), values.std(1, ddof=1)

    def log_likelihood():
        return stats.norm.logpdf(scores, fitted()["u"], fitted()["likelihood.sd"][..., None])

    def diagnosed():
        data = arviz.convert_to_dataset(series)
        return arviz.rhat(data), arviz.ess(data), arviz.ess(data, method="tail")

    def jacobi_rate():
        scale = sp.diags_array(A.diagonal() ** -0.5)
        return eigsh(scale @ (0.98 * graph) @ scale, 1, tol=1e-5, return_eigenvectors=False)

    def gauss_seidel_rate():
        lower, upper = by_hand.triangle(A), sp.triu(A, 1, "csr")
        return eigs(LinearOperator((n, n), lambda x: lower.solve(upper @ x)), 1, tol=1e-4, return_eigenvectors=False)

    def extremes():
        return [eigsh(A, 1, which=end, tol=1e-5, return_eigenvectors=False) for end in ("SA", "LA")]

    def command(*words):
        return lambda: subprocess.run([sys.executable, *words, str(folder / "t.npz")], check=True, capture_output=True)

    whole, here = warmup + draws, str(Path(__file__).parent)
    ours_command = ("-m", "splitgauss", "mcmc", path, "--poisson", counts, f"-n{draws}", f"--warmup={warmup}", "-o")
    return {
        "laplace": (lambda: posterior().laplace().mean(), lambda: by_hand.newton(A, y), 1),
        "laplace, Custom": (lambda: posterior(custom).laplace().mean(), lambda: by_hand.newton(A, y), 1),
        "laplace, regression": (
            lambda: sg.Posterior(sg.Gaussian(np.eye(20)), likelihoods.Binomial(successes), X).laplace().mean(),
            lambda: by_hand.logistic(X, successes),
            1,
        ),
        "mcmc": (
            lambda: sg.mcmc(posterior(), draws=draws, warmup=warmup, rng=1),
            lambda: by_hand.split_hmc(A, y, whole),
            whole,
        ),
        "mcmc, Custom": (
            lambda: sg.mcmc(posterior(custom), draws=draws, warmup=warmup, rng=1),
            lambda: by_hand.split_hmc(A, y, whole),
            whole,
        ),
        "the command": (command(*ours_command), command("-c", SCRIPT, here, path, counts, str(whole)), whole),
        "PCN, per draw": (
            run(kernels.PCN(2e-4), sg.Posterior(g, likelihoods.Poisson(y))),
            lambda: by_hand.pcn(factor(), y, draws),
            draws,
        ),
        "MALA, per draw": (run(kernels.MALA(step**2)), lambda: by_hand.leapfrog(A, start.T, step, 1, draws), draws),
        "HMC, per draw": (run(kernels.HMC(step, 5)), lambda: by_hand.leapfrog(A, start.T, step, 5, draws), draws),
        "CN, per draw": (run(kernels.CN(5.0)), lambda: by_hand.crank_nicolson(A, start.T, 5, draws), draws),
        "Gibbs, per draw": (run(splittings.GaussSeidel()), lambda: by_hand.gibbs(A, start.T, draws), draws),
        "analyze, Jacobi": (lambda: sg.analyze(A, splittings.Jacobi()), jacobi_rate, 1),
        "analyze, Gauss-Seidel": (lambda: sg.analyze(A, splittings.GaussSeidel()), gauss_seidel_rate, 1),
        "analyze, MALA": (lambda: sg.analyze(A, kernels.MALA(step**2)), extremes, 1),
        "diagnose": (lambda: sg.diagnose(series), diagnosed, 1),
        "logpdf": (
            lambda: likelihoods.Poisson(y).logpdf(etas),
            lambda: stats.poisson.logpmf(y, np.exp(etas)),
            1,
        ),
        "fit, Normal": (
            lambda: fit(likelihoods.Normal(scores)),
            lambda: by_hand.hyperparameters(A, scores, whole, False),
            whole,
        ),
        "fit, Poisson": (
            lambda: fit(likelihoods.Poisson(y)),
            lambda: by_hand.hyperparameters(A, y, whole, True),
            whole,
        ),
        "predict": (lambda: fitted().predict({"u": places}), predicted, draws),
        "log_likelihood": (lambda: fitted().log_likelihood(), log_likelihood, draws),
    }, {"PCN, per draw": factor, "predict": fitted, "log_likelihood": fitted}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 10_000, 100_000, 1_000_000])
    parser.add_argument("--only", nargs="+", default=[""], help="run the features whose names start so")
    args, last = parser.parse_args(), {}
    warnings.simplefilter("ignore", RuntimeWarning)  # the chains are short
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as folder:
            jobs, preparations = features(size, Path(folder))
            for name, (*ways, iterations) in jobs.items():
                if not name.startswith(tuple(args.only)) or (size > LARGE and name not in QUICK):
                    continue
                preparations.get(name, lambda: None)()
                ours, theirs = map(seconds, ways)
                cost = ours / size / iterations
                growth, last[name] = f"growth {cost / last[name]:.2f}" if name in last else "", cost
                print(f"n = {size:<8} {name:22} {1e3 * ours:10.2f} ms {theirs / ours:6.1f}x  {growth}", flush=True)


if __name__ == "__main__":
    main()
