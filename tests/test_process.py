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

import splitgauss as sg
from support import METHODS, laplacian

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_script(script):
    preamble = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r})\nfrom support import *\nimport splitgauss as sg\n"
    )
    result = subprocess.run(
        [sys.executable, "-c", preamble + textwrap.dedent(script)], capture_output=True, text=True, timeout=120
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
