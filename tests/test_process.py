"""Living in a Python process: fork, pickles, Ctrl-C and threads."""

import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import splitgauss as sg
from support import METHODS, laplacian

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_script(script, first=""):
    preamble = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r})\nfrom support import *\nimport splitgauss as sg\n"
    )
    result = subprocess.run(
        [sys.executable, "-c", first + preamble + textwrap.dedent(script)], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result


@posix_only
def test_a_forked_child_draws_and_sets_up_again():
    run_script("""
        import os, signal
        matrix = laplacian(40, 40, 40, ridge=0.1)
        gaussian = sg.Gaussian(matrix, shift=1)
        draws = gaussian.sample(9, rng=1)
        if os.fork() == 0:
            signal.alarm(100)
            same = all(np.array_equal(g.sample(9, rng=1), draws) for g in (gaussian, sg.Gaussian(matrix, shift=1)))
            os._exit(0 if same else 1)
        assert os.wait()[1] == 0
    """)


CALLING_BACK = """
        import atexit, os, signal, threading, time, warnings
        from scipy.sparse.linalg import LinearOperator
        warnings.simplefilter("ignore")
        matrix = laplacian(12, 12, ridge=1.0)
        operator = LinearOperator(matrix.shape, matvec=lambda x: matrix @ x, dtype=float)
        posterior = sg.Posterior(sg.Gaussian(matrix), sg.likelihoods.Custom(lambda eta: (-eta @ eta / 2, -eta)))
        jobs = [
            lambda count: sg.Gaussian(operator, threads=2).sample(8 * count, rng=1).sum(),
            lambda count: sg.mcmc(posterior, None, count, 20, rng=1, warmup=5, keep=[0], threads=2).draws.sum(),
        ]
"""


@posix_only
def test_a_fork_after_callbacks_calls_back_and_exits():
    script = """
        first = [job(5) for job in jobs]
        if os.fork() == 0:
            signal.alarm(100)
            sys.exit([job(5) for job in jobs] != first)
        assert os.wait()[1] == 0
    """
    run_script(CALLING_BACK + script)


def test_python_ends_cleanly_while_daemon_threads_call_back():
    script = """
        for job in jobs:
            threading.Thread(target=job, args=[10**4], daemon=True).start()
        time.sleep(0.3)
    """
    early_handler = "import atexit; atexit.register(lambda: print(np.isfinite(jobs[0](1))))\n"
    assert run_script(CALLING_BACK + script, early_handler).stdout.strip() == "True"


@posix_only
def test_ctrl_c_stops_a_job_and_leaves_the_gaussian_usable():
    # Left alone, these draws would outlast the script's time limit many times over.
    run_script("""
        import os, signal, threading
        gaussian = sg.Gaussian(laplacian(100, 100, ridge=1e-6), method="ssor").prepare()
        first = gaussian.sample(rng=1)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            gaussian.sample(20_000, rng=1)
        except KeyboardInterrupt:
            assert np.array_equal(gaussian.sample(rng=1), first)
        else:
            raise SystemExit("not interrupted")
    """)


@posix_only
def test_ctrl_c_stops_a_long_job_on_a_small_matrix():
    # Python would raise once the job had ended by itself, but only a finished set-up leaves a plan.
    run_script("""
        import os, signal, threading
        matrix = tridiagonal(700) @ tridiagonal(700)
        gaussian = sg.Gaussian(matrix, method="ssor", tol=1e-2, max_cycles=10**7)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            gaussian.prepare()
        except KeyboardInterrupt:
            assert gaussian.__getstate__()["description"].get("plan") is None
        else:
            raise SystemExit("not interrupted")
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_short_lived_threads_leave_no_memory_behind():
    run_script("""
        import os, threading
        gaussian = sg.Gaussian(tridiagonal(3))
        def resident_after(count):
            for _ in range(count):
                thread = threading.Thread(target=gaussian.sample)
                thread.start()
                thread.join()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before = resident_after(300)
        assert resident_after(1000) - before < 2e6
    """)


@pytest.mark.parametrize("method", METHODS)
def test_a_pickle_makes_the_same_draws(method):
    gaussian = sg.Gaussian(laplacian(50, 50, ridge=0.05), shift=np.arange(2500), method=method)
    unprepared = pickle.dumps(gaussian)
    updated = gaussian.update(precision=laplacian(50, 50, ridge=0.04)).prepare()
    for original, stored in [
        (gaussian, unprepared),
        (gaussian, pickle.dumps(gaussian)),
        (updated, pickle.dumps(updated)),
    ]:
        restored = pickle.loads(stored)
        assert np.array_equal(restored.sample(5, rng=1), original.sample(5, rng=1))
        assert restored.report == original.report


@pytest.mark.parametrize("method", METHODS)
def test_an_unused_update_keeps_its_draws_through_two_pickles(method):
    matrix = laplacian(50, 50, ridge=0.05)
    parent = sg.Gaussian(matrix, shift=1, method=method)
    observed = matrix + sp.diags(3 * np.random.default_rng(0).random(2500))
    for updated in (parent.update(precision=observed), parent.update(shift=2)):
        restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(updated))))
        assert np.array_equal(restored.sample(rng=1), updated.sample(rng=1))
    indefinite = pickle.loads(pickle.dumps(parent.update(precision=laplacian(50, 50, ridge=-0.05))))
    with pytest.raises(sg.NotPositiveDefiniteError):
        indefinite.sample()


def test_a_pickle_from_a_later_release_is_refused():
    state = sg.Gaussian(np.eye(2)).__getstate__()
    with pytest.raises(sg.InputError, match="later"):
        object.__new__(sg.Gaussian).__setstate__({**state, "version": 99})


def test_python_threads_share_one_gaussian():
    matrix = laplacian(30, 30, 30, ridge=0.1)
    shared, alone = sg.Gaussian(matrix, shift=1), sg.Gaussian(matrix, shift=1)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: shared.sample(9, rng=seed), range(8)))
    assert all(np.array_equal(draws, alone.sample(9, rng=seed)) for seed, draws in enumerate(found))


def test_progress_goes_to_standard_error_only_when_wanted(capsys):
    matrix = laplacian(60, 60, ridge=1e-4)
    for progress in (True, False, None):
        sg.Gaussian(matrix, method="ssor", progress=progress, threads=1).sample(400)
        captured = capsys.readouterr()
        assert (captured.out, "drawing" in captured.err) == ("", progress is True)
