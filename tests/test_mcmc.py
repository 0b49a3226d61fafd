"""Running chains. Each statistical check is seeded, and allows five standard errors unless it says otherwise."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import splitgauss as sg
from chains import assert_moments, grid, own_gauss_seidel, poisson
from splitgauss import kernels as k
from splitgauss.likelihoods import Custom
from splitgauss.splittings import SOR, SSOR, Chebyshev, GaussSeidel, Jacobi, Multigrid, Richardson

pytestmark = pytest.mark.filterwarnings("ignore:(R-hat|the effective)")

SMALL = grid(4, 0.5)
ADJUSTED = [
    None,
    k.Gibbs(SSOR(1.2)),
    k.MALA(),
    k.MALA(n_steps=3, preconditioner=Jacobi()),
    k.Theta(theta=0.3),
    k.CN(),
    k.CNL(),
    k.PCN(),
    k.PCN(preconditioner=Chebyshev(SSOR(1.0), 2)),
    k.PCNL(jitter=0.5),
    k.PCNL(preconditioner=SSOR()),
    k.Independence(),
    k.HMC(),
    k.HMC(0.3, 5, jitter=0.3),
    k.RotationHMC(),
    k.RotationHMC(preconditioner=SSOR(1.0)),
    k.SplitHMC(preconditioner=SSOR(1.3)),
]


@pytest.mark.parametrize(
    ("kernel", "n", "exact"),
    [
        (k.MALA(0.586829), 100, 0.57543),
        (k.MALA(0.406885, 3), 100, 0.64434),
        (k.MALA(0.272382), 1000, 0.57429),
        (k.HMC(0.5, 3), 100, 0.74792),
        (k.HMC(0.3, 5), 1000, 0.71962),
    ],
    ids=repr,
)
def test_published_acceptance_rates(kernel, n, exact):
    gaussian = sg.Gaussian(sp.eye(n))
    assert sg.analyze(gaussian, kernel).acceptance == pytest.approx(exact, abs=2e-5 if n == 100 else 3e-3)
    assert sg.mcmc(gaussian, kernel, draws=2000, chains=32, rng=1, keep=[]).acceptance == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("kernel", "best"),
    [(k.MALA(preconditioner=Jacobi()), 0.574), (k.HMC(preconditioner=SSOR(1.0)), 0.651), (k.Theta(theta=0.9), 0.574)],
    ids=repr,
)
def test_a_tuned_step_accepts_as_predicted(kernel, best):
    gaussian = sg.Gaussian(grid(30, 0.05), method="ssor")
    analysis, trace = sg.analyze(gaussian, kernel), sg.mcmc(gaussian, kernel, draws=500, chains=16, rng=2, keep=[])
    assert analysis.acceptance == pytest.approx(best, abs=0.02)
    assert trace.acceptance == pytest.approx(analysis.acceptance, abs=0.03)
    assert trace.step_size == pytest.approx(analysis.step_size, rel=0.02)


def test_the_rate_of_a_long_random_trajectory():
    values, steps = np.geomspace(1e-5, 1, 200), 0.5 * np.linspace(0.8, 1.2, 20_001)
    rate = abs(np.cos(2000 * np.arcsin(np.outer(steps, np.sqrt(values)) / 2)).mean(0)).max()
    assert sg.analyze(np.diag(values), k.HMC(0.5, 1000, jitter=0.2)).rate == pytest.approx(rate, abs=2e-3)
    assert sg.analyze(np.diag(values[100:]), k.HMC(0.5, 1000, jitter=0.2)).rate < 0.2


def test_jump_and_bias_are_as_predicted():
    gaussian = sg.Gaussian(grid(12, 0.3))
    draws = sg.mcmc(gaussian, k.MALA(0.1), draws=2000, chains=16, rng=3).draws
    jump = np.mean(np.diff(draws.sum(2) / 12) ** 2)
    assert jump == pytest.approx(sg.analyze(gaussian, k.MALA(0.1)).jump, rel=0.05)
    stiff = sg.Gaussian(np.diag([1.0, 4.0]))
    assert sg.analyze(stiff, k.ULA(0.5)).bias == pytest.approx(1)
    assert_moments(sg.mcmc(stiff, k.ULA(0.5), chains=64, rng=4), 0, np.array([8 / 7, 0.5]))
    assert sg.analyze(stiff, k.ULA(preconditioner=Richardson(1))).bias == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("splitting", "ridge"),
    [(Richardson(0.2), 0.2), (Jacobi(0.8), 0.15), (GaussSeidel(), 0.05), (SOR(1.2, blocks=4), 0.02), (SSOR(1.0), 0.05)],
    ids=repr,
)
def test_the_mean_converges_at_the_solvers_rate_and_the_covariance_at_its_square(splitting, ridge):
    matrix = grid(4, ridge)
    analysis, covariance = sg.analyze(matrix, splitting), np.linalg.inv(matrix.toarray())
    gap = round(0.35 / (1 - analysis.rate))
    sums = sg.mcmc(sg.Gaussian(matrix), splitting, 2 * gap, 40_000, 5, init=1e3, warmup=0).draws.sum(2)[
        :, [gap - 1, -1]
    ]
    mean, missing = sums.mean(0), covariance.sum() - sums.var(0)
    assert np.log(mean[1] / mean[0]) / gap == pytest.approx(np.log(analysis.rate), rel=0.01)
    # The standard error of this exponent is about 3%, and its rival, the rate itself, is 50% away.
    assert np.log(missing[1] / missing[0]) / gap == pytest.approx(2 * np.log(analysis.rate), rel=0.15)


def test_with_chebyshev_they_converge_at_its_factor_and_that_factors_square():
    matrix = grid(4, 0.004)
    gaussian, variance = sg.Gaussian(matrix), np.linalg.inv(matrix.toarray()).sum()
    factor = sg.analyze(gaussian, SSOR(1.0)).chebyshev_rate
    for degree in (2, 4, 7):
        sums = sg.mcmc(gaussian, Chebyshev(SSOR(1.0), degree), 1, 40_000, 6, init=1e4, warmup=0).draws.sum(2)
        error = (2 * factor**degree / (1 + factor ** (2 * degree))) ** 2
        assert sums.mean() / 16e4 == pytest.approx(error, rel=0.01)
        assert 1 - sums.var() / variance == pytest.approx(error**2, abs=5 * np.sqrt(2 / 40_000) * (1 - error**2))


@pytest.mark.parametrize("kernel", [*ADJUSTED, k.AcceleratedLangevin(), SOR(), Jacobi(), Multigrid()], ids=repr)
def test_a_gaussian_is_sampled(kernel):
    covariance, shift = np.linalg.inv(SMALL.toarray()), np.arange(16.0)
    trace = sg.mcmc(sg.Gaussian(SMALL, shift, method="ssor"), kernel, draws=300, chains=64, rng=7, init=0.0)
    assert_moments(trace, covariance @ shift, np.diag(covariance))


def test_a_users_splitting_and_an_operator_are_sampled():
    variance = np.diag(np.linalg.inv(SMALL.toarray()))
    assert_moments(sg.mcmc(sg.Gaussian(SMALL), own_gauss_seidel(SMALL), draws=100, chains=48, rng=8), 0, variance)
    gaussian = sg.Gaussian(aslinearoperator(SMALL))
    for kernel in (None, k.HMC()):
        assert_moments(sg.mcmc(gaussian, kernel, draws=300, chains=48, rng=9), 0, variance)
    with pytest.raises(sg.InputError, match="entries"):
        sg.mcmc(gaussian, k.PCN())


def test_a_users_symmetric_splitting_preconditions_a_proposal():
    diagonal = 1.2 * SMALL.diagonal()
    root = np.linalg.cholesky(2 * np.diag(diagonal) - SMALL.toarray())
    own = sg.splittings.Custom(lambda r: r / diagonal, lambda rng: root @ rng.standard_normal(16))
    trace = sg.mcmc(sg.Gaussian(SMALL), k.HMC(preconditioner=own), draws=400, chains=48, rng=22)
    assert_moments(trace, 0, np.diag(np.linalg.inv(SMALL.toarray())))
    flat = sg.Posterior(sg.Gaussian(grid(4, 0), null_space="components"), poisson(np.ones(16)))
    with pytest.raises(sg.InputError, match="one matrix only"):
        sg.mcmc(flat, own)


@pytest.mark.parametrize("kernel", ADJUSTED, ids=repr)
def test_a_skewed_posterior_matches_quadrature(kernel):
    precision, mean = np.array([[1.0, -0.6], [-0.6, 0.8]]), np.array([0.5, -0.3])
    design, counts, offset = np.array([[1.0, 0], [0, 1], [0.5, 0.5]]), np.array([0, 2, 1]), np.array([0, 0.2, -0.4])
    x = np.stack(np.meshgrid(*[np.linspace(-9, 6, 301)] * 2), -1).reshape(-1, 2)
    logs = poisson(counts).f(x @ design.T + offset)[0] - 0.5 * ((x - mean) @ precision * (x - mean)).sum(1)
    weights = np.exp(logs) / np.exp(logs).sum()
    posterior = sg.Posterior(sg.Gaussian(precision, mean=mean), poisson(counts), design, offset)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        trace = sg.mcmc(posterior, kernel, draws=600, chains=48, rng=10)
    assert_moments(trace, weights @ x, weights @ (x - weights @ x) ** 2)


@pytest.mark.parametrize(
    "kernel", [None, k.MALA(0.3), k.CN(), k.PCN(), k.AcceleratedLangevin(), Chebyshev(SSOR())], ids=repr
)
def test_constraints_and_null_spaces_hold(kernel):
    path = sp.diags([[-1.0] * 3, [1.0, 2, 2, 1], [-1.0] * 3], [-1, 0, 1])
    trace = sg.mcmc(sg.Gaussian(path, null_space="components"), kernel, chains=48, rng=11)
    assert abs(trace.draws.sum(2)).max() < 1e-9
    assert_moments(trace, 0, np.array([7, 3, 3, 7]) / 8)
    chain = sp.diags([-1.0, 2, -1], [-1, 0, 1], shape=(3, 3))
    trace = sg.mcmc(sg.Gaussian(chain).constrain(np.ones((1, 3)), 10), kernel, chains=48, rng=12, init=0.0)
    assert abs(trace.draws.sum(2) - 10).max() < 1e-9
    assert_moments(trace, np.array([3, 4, 3]), np.array([0.3, 0.2, 0.3]))


@pytest.mark.parametrize("target", [0.4, 0.9])
def test_warm_up_finds_the_acceptance_rate(target):
    posterior = sg.Posterior(sg.Gaussian(grid(8, 0.1)), poisson(np.full(64, 30)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        trace = sg.mcmc(posterior, k.MALA(), draws=1000, warmup=1000, chains=8, rng=13, target_accept=target)
    assert trace.acceptance == pytest.approx(target, abs=0.05)


def test_accelerated_langevin_warms_up_until_its_fast_modes_have_their_variance():
    values = np.append(1e-8, np.linspace(0.1, 1, 49))
    trace = sg.mcmc(sg.Gaussian(sp.diags(values)), k.AcceleratedLangevin(), draws=1, chains=48, rng=19)
    # The standard error is 0.03, and a warm-up of 200 steps leaves 1.7.
    assert np.mean(trace.draws**2 * values) == pytest.approx(1, abs=0.12)


def test_what_a_trace_keeps():
    gaussian = sg.Gaussian(grid(100, 0.1), mean=1e7)
    whole = sg.mcmc(gaussian, k.MALA(0.02), draws=12, chains=19, rng=14, threads=1)
    part = sg.mcmc(gaussian, k.MALA(0.02), draws=4, chains=19, rng=14, threads=3, thin=3, keep=[9, -1, 9])
    np.testing.assert_array_equal(part.draws, whole.draws[:, 2::3][..., [9, 9999, 9]])
    np.testing.assert_allclose(whole.mean, whole.draws.mean((0, 1)), rtol=1e-14)
    np.testing.assert_allclose(part.sd, whole.draws[:, 2::3].std((0, 1), ddof=1), rtol=1e-7)
    assert 0 < part.acceptance == whole.acceptance < 1
    np.testing.assert_array_equal(whole.accepted[:, 1:], np.diff(whole.draws, axis=1).any(2))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(part)).ess, part.ess)


@pytest.mark.parametrize(
    ("chains", "length", "memory"), [(4, 1000, 0.5), (3, 501, -0.8), (2, 3000, 0.999), (1, 200, 0), (2, 5, 0)]
)
def test_diagnostics_agree_with_arviz(chains, length, memory):
    arviz = pytest.importorskip("arviz")
    draws = np.random.default_rng(15).standard_t(4, (chains, length, 6))
    for at in range(1, length):
        draws[:, at] += memory * draws[:, at - 1]
    draws[..., 1] = draws[..., 1].round()
    draws[0, :, 2] += 3
    found = sg.diagnose(draws)
    for at, one in enumerate(np.moveaxis(draws, 2, 0)):
        expected = arviz.rhat(one), arviz.ess(one, method="bulk"), arviz.ess(one, method="tail", prob=(0.05, 0.95))
        np.testing.assert_allclose([column[at] for column in found], expected, rtol=1e-9)


def test_a_trace_goes_to_arviz():
    arviz = pytest.importorskip("arviz")
    trace = sg.mcmc(sg.Gaussian(SMALL), k.MALA(), rng=16, keep=[3, 5])
    np.testing.assert_allclose(arviz.rhat(trace.to_arviz())["x"].sel(unknown=[3, 5]), trace.rhat)


def test_an_unstable_step_has_a_clear_outcome():
    gaussian = sg.Gaussian(np.diag([1.0, 4.0]))
    with pytest.raises(sg.ConvergenceError, match=r"spectral radius is 1\.4000.*under 1$"):
        sg.mcmc(gaussian, k.ULA(1.2))
    with pytest.raises(sg.ConvergenceError, match="diverged"):
        sg.mcmc(sg.Posterior(gaussian, Custom(lambda eta: (0.0, -100 * eta))), k.ULA(0.5), rng=1)
    with pytest.raises(sg.InputError, match="under 2"):
        sg.mcmc(sg.Gaussian(SMALL), k.SplitHMC(2.5, preconditioner=SSOR()))
    with pytest.warns(RuntimeWarning, match="unstable"):
        trace = sg.mcmc(gaussian, k.HMC(3.0, 500), draws=60, rng=17)
    assert (trace.acceptance, trace.divergences, sg.analyze(gaussian, k.HMC(3.0, 500)).acceptance) == (0, 240, 0)
    assert np.isfinite(trace.draws).all()


@pytest.mark.parametrize("kernel", [k.PCN(1.0), k.MALA(0.5), k.CNL(1.0), k.SplitHMC(0.3, 2)], ids=repr)
def test_nan_is_rejected_and_reported_and_a_boundary_is_only_rejected(kernel):
    def half(outside):
        return Custom(lambda eta: (np.where(eta[:, 0] > -1, 0, outside), 0 * eta), batched=True)

    prior, density = sg.Gaussian(np.eye(1)), np.exp(-0.5) / np.sqrt(2 * np.pi) / 0.8413447460685429
    with pytest.warns(RuntimeWarning, match="NaN"):
        trace = sg.mcmc(sg.Posterior(prior, half(np.nan)), kernel, chains=48, rng=18)
    assert_moments(trace, density, 1 - density - density**2)
    assert sg.mcmc(sg.Posterior(prior, half(-np.inf)), kernel, rng=18).divergences == 0
    with pytest.raises(sg.InputError, match="NaN at the init of chain 1"):
        sg.mcmc(sg.Posterior(prior, half(np.nan)), kernel, chains=2, init=[[0], [-2]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("outside", [np.nan, -np.inf])
@pytest.mark.parametrize("kernel", [None, k.HMC()], ids=repr)
def test_a_boundary_shortens_the_path_and_not_the_step(kernel, outside):
    below = Custom(lambda eta: (np.where((eta < 1).all(1), 0, outside), 0 * eta), batched=True)
    trace = sg.mcmc(sg.Posterior(sg.Gaussian(np.eye(3)), below), kernel, chains=48, rng=20)
    density = np.exp(-0.5) / np.sqrt(2 * np.pi) / 0.8413447460685429
    assert trace.n_steps < 5
    assert_moments(trace, -density, 1 - density - density**2)


@pytest.mark.parametrize("method", ["cholesky", "multigrid"])
def test_the_spectrum_under_constraints_is_that_of_the_subspace(method):
    matrix, rows = grid(18, 0.05), np.random.default_rng(0).standard_normal((3, 324))
    free = np.linalg.svd(rows)[2][3:]
    for gaussian, values in [
        (sg.Gaussian(matrix, method=method).constrain(rows), np.linalg.eigvalsh(free @ matrix @ free.T)),
        (
            sg.Gaussian(grid(18, 0), method=method, null_space="components"),
            np.linalg.eigvalsh(grid(18, 0).toarray())[1:],
        ),
    ]:
        assert sg.analyze(gaussian, k.MALA(0.01)).spectrum == pytest.approx(values[[0, -1]], rel=1e-5)
        assert sg.analyze(gaussian, k.SplitHMC()).spectrum[0] > 0.2
        assert sg.analyze(gaussian, SSOR(1.0)).spectrum[1] == pytest.approx(1, abs=1e-3)
        assert sg.mcmc(gaussian, k.MALA(), 200, 16, rng=21, keep=[]).acceptance == pytest.approx(0.574, abs=0.04)


def test_an_exception_in_a_callback_is_raised_again():
    calls = iter(range(50))
    with pytest.raises(StopIteration):
        sg.mcmc(sg.Posterior(sg.Gaussian(SMALL), Custom(lambda eta: (0.0 * next(calls), eta))), k.MALA(0.1))


def posterior_of(f, **keywords):
    return sg.Posterior(sg.Gaussian(SMALL), Custom(f), **keywords)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: k.MALA(-1), "step_size"),
        (lambda: k.HMC(0.1, 0), "n_steps"),
        (lambda: k.Theta(0.1, 2), "theta"),
        (lambda: k.PCN(jitter=3), "jitter"),
        (lambda: k.MALA(preconditioner="ssor"), "splitgauss.splittings"),
        (lambda: sg.mcmc(SMALL), "Gaussian or Posterior"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), k.MALA), "splitgauss.kernels"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), k.MALA(preconditioner=SOR(1.0))), "symmetric"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), k.PCN(preconditioner=Jacobi())), "cycle"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), keep=[16]), "keep"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), init=np.zeros(3)), "init"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), init=np.nan), "init"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), draws=0), "draws"),
        (lambda: sg.mcmc(sg.Gaussian(SMALL), target_accept=1), "target_accept"),
        (lambda: sg.mcmc(posterior_of(lambda eta: (np.nan, eta))), "NaN at the start"),
        (lambda: sg.mcmc(posterior_of(lambda eta: 0.0)), "needs a gradient"),
        (lambda: sg.mcmc(posterior_of(lambda eta: (0.0, eta[:3]))), r"shape \(3,\)"),
        (lambda: sg.mcmc(posterior_of(lambda eta: 0.0), GaussSeidel()), "not reversible"),
        (lambda: sg.mcmc(posterior_of(lambda eta: 0.0), k.AcceleratedLangevin()), "Gaussians only"),
        (lambda: posterior_of(np.sum, design=np.ones((2, 3))), "3 columns"),
        (lambda: sg.analyze(posterior_of(np.sum), k.MALA()), "its prior"),
        (lambda: sg.analyze(sg.Gaussian(SMALL), k.MALA(), threads=1), "threads"),
        (lambda: posterior_of(np.sum, offset=[1, 2]), "offset"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()
