"""What surrounds a run of chains: warnings, Ctrl-C, checkpoints, parts of a run, and the command."""

import _thread
import itertools
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import splitgauss as sg
from chains import grid, poisson
from splitgauss import _convert, _mcmc
from splitgauss.likelihoods import Custom, NegativeBinomial, Poisson, StudentT

pytestmark = pytest.mark.filterwarnings("ignore:(R-hat|the effective)")

MATRIX = grid(20, 0.1)
COUNTS = np.random.default_rng(0).poisson(2, 400)
RUNS = {
    "factor": (sg.Posterior(sg.Gaussian(MATRIX), Poisson(COUNTS)), None),
    "multigrid": (sg.Posterior(sg.Gaussian(MATRIX, method="multigrid"), Poisson(COUNTS)), None),
    "constrained": (sg.Posterior(sg.Gaussian(MATRIX).constrain(np.ones(400), 200), NegativeBinomial(COUNTS, 3)), None),
    "prior": (sg.Posterior(sg.Gaussian(MATRIX), Poisson(COUNTS)), sg.kernels.PCNL()),
    "two modes": (sg.Posterior(sg.Gaussian(np.eye(1)), StudentT([6.3], 4, 0.05)), None),
    "implicit": (sg.Gaussian(MATRIX), sg.kernels.CN(3.0)),
    "momentum": (sg.Gaussian(MATRIX, mean=1), sg.kernels.AcceleratedLangevin()),
}


def assert_same(found, expected, tolerance=0):
    for name in ("draws", "kept", "mean", "sd", "accepted", "diverging", "acceptance", "warmup"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=tolerance, rtol=0, err_msg=name)
    assert (found.method, found.step_size, found.n_steps) == (expected.method, expected.step_size, expected.n_steps)


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_resumes_to_the_same_bits(name, tmp_path):
    settings = {"chains": 18, "warmup": 40, "thin": 2, "keep": slice(0, None, 7)}
    whole = sg.mcmc(*RUNS[name], 12, rng=1, threads=1, **settings)
    sg.mcmc(*RUNS[name], 5, rng=1, checkpoint=tmp_path / "state", **settings)
    for _ in range(2):
        assert_same(sg.mcmc(*RUNS[name], 12, checkpoint=tmp_path / "state", threads=3, **settings), whole)


@pytest.mark.parametrize("name", RUNS)
def test_parts_of_a_run_merge_into_the_whole(name):
    target, kernel = RUNS[name]
    run = _mcmc.settings(target, kernel, 10, 7, warmup=40)
    states = _mcmc.warm_up(target, run, _convert.key(2), [(0, 1), (1, 4), (4, 7)])
    merged = _mcmc.merge([_mcmc.resume(target, run, state) for state in states])
    assert_same(merged, sg.mcmc(target, kernel, 10, 7, 2, warmup=40), 1e-9)


@pytest.mark.parametrize("chains", [3, 20])
def test_an_interrupted_run_keeps_its_draws_and_goes_on(chains, tmp_path):
    def run(stop, **keywords):
        def f(eta):
            if next(calls) == stop:
                raise KeyboardInterrupt
            return poisson(COUNTS).f(eta)

        calls = itertools.count()
        posterior = sg.Posterior(sg.Gaussian(MATRIX), Custom(f, batched=True))
        return sg.mcmc(posterior, None, 30, chains, 3, warmup=20, thin=2, threads=1, **keywords), next(calls)

    whole, calls = run(-1)
    for early in (31, 28, 25):
        path = tmp_path / str(early)
        with pytest.warns(RuntimeWarning, match="interrupted"):
            part, _ = run(calls - early, checkpoint=path)
        assert 0 < part.draws.shape[1] < 30
        np.testing.assert_array_equal(part.draws, whole.draws[:, : part.draws.shape[1]])
        assert_same(run(-1, checkpoint=path)[0], whole)
    with pytest.raises(KeyboardInterrupt):
        run(30)


def test_ctrl_c_returns_what_was_drawn(tmp_path):
    path, done = tmp_path / "state", threading.Event()

    def interrupt():
        while not done.wait(0.3):
            if path.exists():
                done.wait(0.1)
                return _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    try:
        with pytest.warns(RuntimeWarning, match="interrupted"):
            trace = sg.mcmc(*RUNS["factor"], 10**7, rng=4, warmup=20, keep=[0], checkpoint=path)
    finally:
        done.set()
    assert trace.mean[0] == pytest.approx(trace.draws.mean())


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    (posterior, _), path = RUNS["factor"], tmp_path / "state"
    settings = {"target": posterior, "draws": 5, "warmup": 10, "rng": 1, "checkpoint": path}
    sg.mcmc(**settings)
    saved = path.read_bytes()
    for change, message in [
        ({"rng": 2}, "seed"),
        ({"chains": 2}, "4 chains"),
        ({"thin": 2}, "thin"),
        ({"keep": [1]}, "keep"),
        ({"draws": 4}, "5 draws"),
        ({"target": sg.Posterior(posterior.prior, Poisson(COUNTS + 1))}, "target"),
        ({"target": sg.Posterior(posterior.prior, Poisson(COUNTS, 1 + 1e-9))}, "target"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            sg.mcmc(**settings | change)
    assert path.read_bytes() == saved
    for content, message in [(saved[:-9], "damaged"), (saved[:999] + b"?" + saved[1000:], "damaged"), (b"y", "not a")]:
        path.write_bytes(content)
        with pytest.raises(sg.InputError, match=message):
            sg.mcmc(**settings)
    with pytest.raises(OSError, match="folder"):
        sg.mcmc(**settings | {"checkpoint": tmp_path / "missing" / "state"})


def test_a_checkpoint_of_another_operator_or_function_is_refused(tmp_path):
    operators = [sg.Gaussian(aslinearoperator(scale * MATRIX)) for scale in (1, 1.001)]
    functions = [sg.Posterior(sg.Gaussian(MATRIX), poisson(COUNTS + extra)) for extra in (0, 1)]
    for name, (first, second) in {"target": operators, "likelihood": functions}.items():
        sg.mcmc(first, draws=5, warmup=10, checkpoint=tmp_path / name)
        sg.mcmc(first, draws=6, warmup=10, checkpoint=tmp_path / name)
        with pytest.raises(sg.InputError, match=name):
            sg.mcmc(second, draws=7, warmup=10, checkpoint=tmp_path / name)


def test_one_slow_pair_among_many_unknowns_is_reported():
    precision = sp.lil_array(sp.eye_array(1000))
    precision[333, 334] = precision[334, 333] = -0.97
    with pytest.warns(RuntimeWarning, match="for unknown 33[34]"):
        sg.mcmc(sg.Gaussian(precision), sg.splittings.GaussSeidel(), rng=1)


def test_poor_mixing_is_reported_and_good_mixing_is_not():
    posterior, _ = RUNS["factor"]
    with pytest.warns(RuntimeWarning, match="R-hat"), pytest.warns(RuntimeWarning, match="effective sample size"):
        sg.mcmc(posterior, sg.kernels.PCN(), draws=200, rng=5)
    with pytest.warns(RuntimeWarning, match="R-hat"):
        sg.mcmc(posterior, sg.kernels.PCN(), draws=200, rng=5, keep=[])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sg.mcmc(sg.Posterior(posterior.prior.constrain(np.eye(400)[:2], 1), Poisson(COUNTS)), rng=5)


def test_the_command(tmp_path):
    def command(*words):
        line = [sys.executable, "-m", "splitgauss", "mcmc", tmp_path / "A.npz", "-o", tmp_path / "trace.npz", *words]
        return subprocess.run(line, capture_output=True, text=True, check=False)

    sp.save_npz(tmp_path / "A.npz", MATRIX)
    path = tmp_path / "counts.csv"
    path.write_text("\n".join(["trees", "NA", *map(str, COUNTS[1:])]))
    result = command("--poisson", path, "--exposure", "2", "--offset", "-1", "-n", "50", "--seed", "6", "--keep", "0,9")
    assert (result.returncode, "effective sample size" in result.stderr) == (0, True)
    posterior = sg.Posterior(sg.Gaussian(MATRIX), Poisson([np.nan, *COUNTS[1:]], 2), offset=-1)
    expected = sg.mcmc(posterior, draws=50, rng=6, keep=[0, 9])
    with np.load(tmp_path / "trace.npz") as found:
        for name in found:
            np.testing.assert_array_equal(found[name], getattr(expected, name), strict=True)
    result = command("--binomial", path, "--trials", "1")
    assert (result.returncode, "successes in 1 trials" in result.stderr) == (2, True)
    assert command("--normal", path, "--sd", "1", "--exposure", "2").returncode == 2
