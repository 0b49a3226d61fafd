"""`device=`. The tests that need a GPU run on the one that SPLITGAUSS_DEVICE names."""

import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, spsolve

import splitgauss as sg
from support import assert_variances, covariance_error, laplacian, shuffled

A = shuffled(laplacian(16, 15, ridge=0.05))
B = np.cos(np.arange(240.0))
COVARIANCE = np.linalg.inv(A.toarray())


@pytest.fixture(scope="module")
def device():
    if "SPLITGAUSS_DEVICE" not in os.environ:
        pytest.skip("SPLITGAUSS_DEVICE is not set")
    return os.environ["SPLITGAUSS_DEVICE"]


@pytest.fixture(scope="module")
def gaussian(device):
    return sg.Gaussian(A, B, device=device).prepare()


def command(folder, line):
    sp.save_npz(folder / "A.npz", A)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    arguments = [sys.executable, "-m", "splitgauss", *line.split()]
    return subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["cuda:99", "tpu", "cuda:x", ""])
def test_a_missing_device_is_an_error(name):
    with pytest.raises(sg.DeviceError, match=r"no (CUDA )?device"):
        sg.Gaussian(A, device=name)
    with pytest.raises(sg.DeviceError, match=r"no (CUDA )?device"):
        sg.solve(A, B, device=name)


def test_the_command_names_a_missing_device(tmp_path):
    result = command(tmp_path, "sample A.npz --device cuda:99 -o x.npy")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "device" in result.stderr
    assert not (tmp_path / "x.npy").exists()


def test_draws_on_the_cpu_are_numpy_arrays():
    gaussian = sg.Gaussian(A, B)
    assert np.array_equal(np.from_dlpack(gaussian.sample_on_device(3, rng=1, start=2)), gaussian.sample(3, 1, start=2))


def test_cholesky_is_refused_and_never_chosen(device, gaussian):
    assert gaussian.report.method == "multigrid"
    for method in ["cholesky", sg.splittings.Cholesky()]:
        with pytest.raises(sg.InputError, match="only on the CPU"):
            sg.Gaussian(A, method=method, device=device)
    with pytest.raises(sg.InputError, match="only on the CPU"):
        sg.solve(A, B, sg.splittings.Cholesky(), device=device)


def test_solves_and_the_stated_error_are_right(device, gaussian):
    np.testing.assert_allclose(gaussian.mean(), COVARIANCE @ B, atol=1e-5)
    np.testing.assert_allclose(gaussian.solve(np.eye(240, 3)), COVARIANCE[:, :3], atol=1e-5)
    np.testing.assert_allclose(sg.solve(A, B, device=device).x, COVARIANCE @ B, atol=1e-8)
    assert covariance_error(gaussian) <= gaussian.report.covariance_error <= 1e-6


def test_draws_have_the_covariance_and_are_independent(gaussian):
    whitened = (gaussian.sample(500, rng=1) - gaussian.mean()) @ np.linalg.cholesky(A.toarray())
    assert_variances(whitened, 1.0)
    assert_variances(whitened.reshape(-1, 1), 1.0)
    # Neighbouring draws share a counter.
    assert abs(np.mean(whitened[1:] * whitened[:-1])) < 5 / np.sqrt(whitened.size)


def test_a_draw_is_fixed_by_its_number(device, gaussian):
    draws = gaussian.sample(150, rng=2)
    for start, count in [(0, 1), (77, 1), (5, 3), (131, 19)]:
        np.testing.assert_allclose(gaussian.sample(count, rng=2, start=start), draws[start:][:count], atol=1e-11)
    assert np.array_equal(sg.Gaussian(A, B, device=device, threads=1).sample(150, rng=2), draws)
    assert np.array_equal(pickle.loads(pickle.dumps(gaussian)).sample(3, rng=2), gaussian.sample(3, rng=2))
    stepped = gaussian.step(np.tile(gaussian.mean(), (19, 1)), np.random.default_rng(2))
    np.testing.assert_allclose(stepped, draws[:19], atol=1e-11)


def test_draws_stay_on_the_device(gaussian):
    for size in [None, 0, 131]:
        held = gaussian.sample_on_device(size, rng=3, start=1)
        assert isinstance(held, sg.DeviceArray)
        assert (len(held), held.ndim) == ((240, 1) if size is None else (size, 2))
        assert np.array_equal(np.asarray(held), gaussian.sample(size, rng=3, start=1))


@pytest.mark.parametrize("library", ["cupy", "torch", "jax"])
def test_other_libraries_share_draws_that_outlive_us(device, library, monkeypatch):
    if not device.startswith("cuda"):
        pytest.skip("only CUDA shares its memory")
    monkeypatch.setenv("JAX_ENABLE_X64", "1")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(library)
    gaussian = sg.Gaussian(A, B, device=device)
    shared = (module.numpy if library == "jax" else module).from_dlpack(gaussian.sample_on_device(5, rng=1))
    gaussian.sample_on_device(5, rng=2).__dlpack__()
    expected = gaussian.sample(5, rng=1)
    del gaussian
    assert shared.tolist() == expected.tolist()


def test_large_copies_go_through_pinned_buffers(device):
    if not device.startswith("cuda"):
        pytest.skip("only CUDA pins memory")
    cupy = pytest.importorskip("cupy")
    matrix = laplacian(70, 70, 71, ridge=0.1)
    gaussian = sg.Gaussian(matrix, np.ones(matrix.shape[0]), device=device)
    assert np.array_equal(gaussian.sample(301, rng=1), cupy.from_dlpack(gaussian.sample_on_device(301, rng=1)).get())


def test_running_out_of_memory_is_an_error(gaussian):
    with pytest.raises(MemoryError, match="out of memory"):
        gaussian.sample_on_device(10**10)
    assert np.isfinite(gaussian.sample()).all()


def test_a_streamed_summary_is_within_its_error(device):
    matrix = laplacian(12, 12, 12, ridge=0.5)
    summary = sg.Gaussian(matrix, method="multigrid", device=device).summary(20, rng=1)
    assert summary.draws == 20
    picks = np.arange(0, 1728, 97)
    truth = np.sqrt(spsolve(matrix.tocsc(), np.eye(1728)[:, picks])[picks, np.arange(len(picks))])
    assert (np.abs(summary.sd[picks] - truth) <= 6 * summary.sd_error[picks] + 1e-9).all()


def test_a_summary_of_many_rows_narrows_its_blocks(device):
    # At 200 columns a block of these rows is over the largest buffer of Mesa's Vulkan.
    rows = sp.eye_array(240, format="csr")[np.arange(100_000) % 240]
    summary = sg.Gaussian(A, method="multigrid", device=device).summary(200, rng=1, of=rows)
    assert summary.draws == 200
    assert (np.abs(summary.sd - rows @ np.sqrt(COVARIANCE.diagonal())) <= 6 * summary.sd_error).all()


def test_conditioning_updates_and_operators_match_the_cpu(device):
    def means(**where):
        intrinsic = sg.Gaussian(laplacian(16, 15), null_space="components", **where)
        observed = intrinsic.observe(np.linspace(0, 1, 240), [3.0]).constrain(sp.eye_array(2, 240), [1.0, 2.0])
        operator = sg.Gaussian(aslinearoperator(A + sp.eye_array(240)), B, **where)
        assert np.allclose(observed.sample(20, rng=1)[:, :2], [1.0, 2.0])
        assert np.isfinite(operator.sample(2, rng=1)).all()
        return [observed.mean(), sg.Gaussian(A, **where).update(2 * A, B).mean(), operator.mean()]

    np.testing.assert_allclose(means(device=device), means(), atol=1e-4)


def test_the_builders_of_models_draw_from_their_precision(device):
    time, space = sg.models.ar1(5, 0.5, device=device), sg.models.matern(sg.Grid((5, 4)), 3.0, device=device)
    for prior in [time, space, sg.models.kron(time, space), sg.models.kron(space, time)]:
        whitened = prior.sample(48, rng=1) @ np.linalg.cholesky(prior.precision.toarray())
        assert_variances(whitened.reshape(-1, 1), 1.0)


@pytest.mark.parametrize("combine", [sg.models.kron, sg.models.stack])
def test_a_combination_is_on_the_device_of_even_its_smaller_part(device, combine):
    parts = sg.models.ar1(3, 0.5, device=device), sg.models.ar1(9, 0.5)
    assert isinstance(combine(*parts).sample_on_device(rng=1), sg.DeviceArray)
    assert isinstance(combine(*parts, device="cpu").sample_on_device(rng=1), np.ndarray)


def test_the_default_kernel_samples_a_posterior(device):
    # Independent unknowns have marginals that quadrature gives.
    counts, grid = np.arange(6.0), np.linspace(-8, 8, 2001)[:, None]
    weights = np.exp(-(grid**2) / 2 + counts * grid - np.exp(grid))
    mean = (weights * grid).sum(0) / weights.sum(0)
    sd = np.sqrt((weights * (grid - mean) ** 2).sum(0) / weights.sum(0))
    posterior = sg.Posterior(sg.Gaussian(sp.eye_array(6), device=device), sg.likelihoods.Poisson(counts))
    trace = sg.mcmc(posterior, draws=140, warmup=50, chains=16, rng=1)
    assert (np.abs(trace.mean - mean) < 5 * sd / np.sqrt(trace.ess)).all()
    np.testing.assert_allclose(trace.sd, sd, rtol=0.15)


def test_the_command_draws_what_python_does(device, tmp_path):
    assert command(tmp_path, f"sample A.npz --device {device} -n 20 --seed 4 -o x.npy").returncode == 0
    assert np.array_equal(np.load(tmp_path / "x.npy"), sg.Gaussian(A, device=device).sample(20, rng=4))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused(device, gaussian):
    def child():
        for use in [gaussian.sample, gaussian.sample_on_device, lambda: sg.Gaussian(A, device=device)]:
            with pytest.raises(sg.DeviceError, match="spawn"):
                use()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
