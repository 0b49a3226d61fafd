"""Draws, summaries and chains on a real cluster of two local processes."""

import gc
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import splitgauss as sg
from conditioned import laplacian

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")

PRECISION = laplacian(20, 20) + 0.05 * sp.eye_array(400)
GAUSSIANS = {
    "cholesky": lambda: sg.Gaussian(PRECISION, np.arange(400.0)),
    "multigrid": lambda: sg.Gaussian(PRECISION, np.arange(400.0), method="multigrid"),
    "conditioned": lambda: sg.Gaussian(laplacian(20, 20), null_space="components", method="ssor").constrain(
        np.arange(400.0), 3
    ),
    "builder": lambda: sg.models.matern(sg.Grid((20, 20)), 5),
    "closure": lambda: sg.Gaussian(LinearOperator((400, 400), matvec=lambda x: 3 * x - x[::-1], dtype=float)),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, scheduler_port=0, **place) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", GAUSSIANS)
def test_draws_are_those_of_one_machine_however_they_are_chunked(client, name):
    expected = GAUSSIANS[name]().sample(50, rng=1, start=7)
    for chunks in (3, 16, None):
        draws = sg.dask.sample(GAUSSIANS[name](), 50, rng=1, chunks=chunks, start=7)
        assert (draws.shape, draws.chunksize) == ((50, 400), (chunks or 50, 400))
        assert_allclose(draws.compute(), expected, rtol=0, atol=1e-9)


def test_draws_are_lazy_and_need_no_cluster():
    gaussian, generator = GAUSSIANS["multigrid"](), np.random.default_rng(1)
    first, second = (sg.dask.sample(gaussian, 10**6, generator, chunks=1000) for _ in range(2))
    assert_array_equal(first[-1000:].compute(scheduler="threads"), gaussian.sample(1000, rng=1, start=999_000))
    assert first.name != second.name
    assert sg.dask.sample(gaussian, 0).compute(scheduler="threads").shape == (0, 400)


def test_a_gaussian_travels_in_a_task_of_the_user_s_own(client):
    gaussian = GAUSSIANS["conditioned"]().prepare()
    draws = client.submit(lambda g: g.sample(2, rng=1), client.scatter(gaussian)).result()
    assert_array_equal(draws, gaussian.sample(2, rng=1))


def test_draws_go_straight_to_zarr(client, tmp_path):
    gaussian = GAUSSIANS["multigrid"]()
    sg.dask.sample(gaussian, 100, rng=2, chunks=16).to_zarr(tmp_path / "draws.zarr")
    assert_allclose(zarr.open_array(tmp_path / "draws.zarr")[:], gaussian.sample(100, rng=2), rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", GAUSSIANS)
def test_summaries_are_those_of_one_machine(client, name):
    gaussian, rows = GAUSSIANS[name](), sp.random_array((300, 400), density=0.01, rng=1)
    for of, chunks in [(None, 8), (rows, None), (aslinearoperator(rows), 1000)]:
        expected = gaussian.summary(100, rng=1, of=of, above=[0, 1], start=5)
        found = sg.dask.summary(gaussian, 100, rng=1, of=of, above=[0, 1], start=5, chunks=chunks)
        assert found.draws == expected.draws
        for field in ("mean", "sd", "sd_error", "exceedance"):
            assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-9, atol=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("chains", "chunks"), [(4, None), (5, 1)])
@pytest.mark.parametrize("name", ["gaussian", "poisson", "closure"])
def test_chains_are_those_of_one_machine(client, name, chains, chunks):
    target, kernel, counts = GAUSSIANS["multigrid"](), sg.kernels.MALA(), np.arange(400) % 5
    if name != "gaussian":
        own = sg.likelihoods.Custom(lambda eta: (counts @ eta - np.exp(eta).sum(), counts - np.exp(eta)))
        likelihood = sg.likelihoods.Poisson(counts) if name == "poisson" else own
        target, kernel = sg.Posterior(sg.Gaussian(PRECISION), likelihood), None
    keywords = {"draws": 20, "chains": chains, "rng": 1, "warmup": 40, "keep": [0, 7, 399], "thin": 2}
    found, expected = sg.dask.mcmc(target, kernel, chunks=chunks, **keywords), sg.mcmc(target, kernel, **keywords)
    for field in ("draws", "mean", "sd", "acceptance", "rhat"):
        assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-7, atol=1e-9)


def test_each_worker_sets_up_once_on_its_own_threads(client):
    def count_set_ups():
        original = sg.Gaussian.__setstate__
        sg.Gaussian.seen = []

        def counting(self, state):
            sg.Gaussian.seen.append((state["settings"]["threads"], "plan" in state["description"]))
            original(self, state)

        sg.Gaussian.__setstate__ = counting

    client.run(count_set_ups)
    gaussian = sg.Gaussian(PRECISION, mean=17, method="ssor")
    sg.dask.sample(gaussian, 4000, rng=1, chunks=40).sum().compute()
    for of in (None, sp.eye_array(300, 400), None):
        sg.dask.summary(gaussian, 400, rng=1, of=of, chunks=8)
        client.run(gc.collect)
    with pytest.warns(RuntimeWarning) as warned:
        sg.dask.mcmc(gaussian, draws=5, rng=1)
    assert {warning.filename for warning in warned} == {__file__}
    sg.dask.sample(gaussian, 400, rng=1, chunks=40).sum().compute()
    assert list(client.run(lambda: sg.Gaussian.seen).values()) == [[(1, True)]] * 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_user_s_functions_are_never_called_twice_at_once():
    room = np.empty(300)

    def negated(x):
        np.negative(x, out=room)
        time.sleep(1e-4)
        return room.copy()

    operator = LinearOperator((300, 300), matvec=lambda x: -negated(x), dtype=float)
    free, plain = sg.Gaussian(operator), sg.Gaussian(laplacian(20, 15) + sp.eye_array(300), method="ssor", threads=1)
    posterior = sg.Posterior(plain, sg.likelihoods.Custom(lambda eta: (-eta @ eta / 2, negated(eta))))
    run = {"draws": 10, "warmup": 5, "rng": 1}
    with dask.config.set(scheduler="threads", num_workers=4):
        assert_allclose(sg.dask.sample(free, 32, rng=1, chunks=4), free.sample(32, rng=1), atol=1e-9)
        assert_allclose(sg.dask.summary(plain, 32, 1, of=operator, chunks=4).sd, plain.summary(32, 1, of=operator).sd)
        assert_allclose(sg.dask.mcmc(posterior, chunks=1, **run).draws, sg.mcmc(posterior, **run).draws, atol=1e-9)


def test_a_killed_worker_loses_and_repeats_nothing(client, tmp_path):
    gaussian, marker = GAUSSIANS["multigrid"](), tmp_path / "killed"

    def die_once(block, block_id=None):
        time.sleep(0.02)
        if block_id[0] == 20 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        return block

    draws = sg.dask.sample(gaussian, 320, rng=3, chunks=8).map_blocks(die_once, meta=np.empty((0, 0)))
    draws.to_zarr(tmp_path / "draws.zarr")
    client.wait_for_workers(2)
    assert int(marker.read_text()) not in client.run(os.getpid).values()
    assert_allclose(zarr.open_array(tmp_path / "draws.zarr")[:], gaussian.sample(320, rng=3), rtol=0, atol=1e-9)


def test_a_killed_worker_leaves_a_summary_as_it_was(client, tmp_path):
    marker, caller, calls = tmp_path / "killed", os.getpid(), []

    def product(x):
        calls.append(None)
        if os.getpid() != caller and len(calls) == 40 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return np.cumsum(x)

    gaussian = GAUSSIANS["multigrid"]()
    of = LinearOperator((400, 400), matvec=product, dtype=float)
    found, expected = sg.dask.summary(gaussian, 200, rng=1, of=of, chunks=8), gaussian.summary(200, rng=1, of=of)
    client.wait_for_workers(2)
    assert (marker.exists(), found.draws) == (True, 200)
    assert_allclose(found.sd, expected.sd, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_killed_worker_leaves_chains_as_they_were(client, tmp_path):
    marker, caller, calls = tmp_path / "killed", os.getpid(), []

    def log_likelihood(eta):
        calls.append(None)
        if os.getpid() != caller and len(calls) == 1000 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return -eta @ eta / 2, -eta

    posterior = sg.Posterior(sg.Gaussian(laplacian(3, 3) + sp.eye_array(9)), sg.likelihoods.Custom(log_likelihood))
    found, expected = (run(posterior, draws=600, rng=1, warmup=10) for run in (sg.dask.mcmc, sg.mcmc))
    client.wait_for_workers(2)
    assert marker.exists()
    assert_allclose(found.draws, expected.draws, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g: sg.dask.sample(g, 10, chunks=0), sg.InputError, "chunks"),
        (lambda g: sg.dask.sample(g, 10, start=2**64 - 5), sg.InputError, "last draw"),
        (lambda g: sg.dask.sample(PRECISION, 10), sg.InputError, "Gaussian"),
        (lambda g: sg.dask.summary(g, of=np.eye(3)), sg.InputError, "3 columns"),
        (lambda g: sg.dask.sample(sg.Gaussian(laplacian(5, 5)), 10), sg.NotPositiveDefiniteError, "singular"),
    ],
)
def test_bad_input_is_named_before_any_task_runs(call, error, message):
    with pytest.raises(error, match=message):
        call(GAUSSIANS["multigrid"]())


def test_the_package_works_without_dask():
    script = "import sys; sys.modules['dask'] = None; import splitgauss as sg; sg.dask.sample(sg.Gaussian([[1]]), 1)"
    assert "splitgauss[dask]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
