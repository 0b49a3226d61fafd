"""The commands `sample`, `solve` and `demo`."""

import os
import signal
import subprocess
import sys
import tarfile
import time

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import splitgauss as sg
from support import SCRIPT, laplacian, tridiagonal


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("A.mtx", laplacian(30, 30, ridge=0.01))
    np.save("b.npy", np.arange(900.0))
    return lambda line: subprocess.run(SCRIPT + line.split(), capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("seed", [0, 1, 2**32 + 5, 2**64 - 1])
def test_sample_makes_the_draws_that_python_does(run, seed):
    expected = sg.Gaussian(sg.read_matrix("A.mtx"), np.arange(900.0)).sample(20, rng=seed)
    result = run(f"sample A.mtx --shift b.npy -n 20 --seed {seed} -o draws.npy")
    assert (result.returncode, result.stdout) == (0, "")
    assert "covariance error" in result.stderr
    assert np.array_equal(np.load("draws.npy"), expected)
    assert run(f"sample A.mtx --shift b.npy -n 3 --start 17 --seed {seed} -q -o draws.csv").stderr == ""
    np.testing.assert_allclose(np.loadtxt("draws.csv", delimiter=","), expected[17:], rtol=1e-12)


def test_solve_reads_text_and_one_triangle(run):
    sp.save_npz("T.npz", sp.triu(tridiagonal(3), format="csc"))
    np.savetxt("b.txt", [0, 0, 4])
    assert "--triangle" in run("solve T.npz b.txt -o x.csv").stderr
    assert run("solve T.npz b.txt --triangle upper -o x.csv").returncode == 0
    np.testing.assert_allclose(np.loadtxt("x.csv"), [1, 2, 3])


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("sample missing.mtx", 2, "missing.mtx"),
        ("sample cut.mtx", 2, "line"),
        ("sample singular.mtx", 2, "singular"),
        ("sample A.mtx --mean short.npy", 2, "length 5"),
        ("sample A.mtx --mean b.npy --shift b.npy", 2, "--shift"),
        ("sample A.mtx --tol 2", 2, "tol"),
        ("sample A.mtx --method ssor --max-cycles 2", 3, "--max-cycles"),
        ("solve A.mtx short.npy", 2, "short.npy: the vector has length 5"),
        ("solve A.mtx pandas.csv", 2, "header that is a number"),
    ],
)
def test_a_failure_leaves_the_old_output_and_nothing_else(run, tmp_path, line, status, message):
    (tmp_path / "cut.mtx").write_text("".join((tmp_path / "A.mtx").read_text().splitlines(True)[:50]))
    scipy.io.mmwrite("singular.mtx", laplacian(5, 5))
    np.save("short.npy", np.ones(5))
    (tmp_path / "pandas.csv").write_text("0\n" + "1.5\n" * 900)
    (tmp_path / "out.npy").write_text("precious")
    before = sorted(os.listdir())
    result = run(f"{line} -o out.npy")
    assert result.returncode == status
    assert message in result.stderr
    assert ((tmp_path / "out.npy").read_text(), sorted(os.listdir())) == ("precious", before)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("sent", "times"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGTERM, 2)])
def test_a_signal_leaves_no_file(run, sent, times):
    before = sorted(os.listdir())
    line = "sample A.mtx --method ssor -n 1000000 -o out.npy"
    with subprocess.Popen(SCRIPT + line.split(), stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("method")
        for _ in range(times):  # `timeout` signals the process, and then its group.
            process.send_signal(sent)
            time.sleep(0.001)
        assert process.wait(60) == 130
    assert sorted(os.listdir()) == before


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    "line",
    [
        "sample A.mtx -o out.npy",
        "solve A.mtx b.npy -o out.csv",
        "summary A.mtx -o out.npz",
        "mcmc A.mtx -n 20 -o out.npz",
        "demo --side 16 -o out.png",
    ],
)
def test_a_failed_write_leaves_the_old_output_and_nothing_else(run, tmp_path, line):
    (output := tmp_path / line.split()[-1]).write_text("precious")
    before = sorted(os.listdir())
    result = subprocess.run(["sh", "-c", f'ulimit -f 1; "$@" {line}', "sh", *SCRIPT], capture_output=True, text=True)
    assert result.returncode == 1
    assert f"{output.name}: cannot be written" in result.stderr
    assert (output.read_text(), sorted(os.listdir())) == ("precious", before)


@pytest.mark.parametrize("packing", ["gz", "bz2", "xz"])
def test_an_archive_is_named_as_one(run, packing):
    with tarfile.open("packed", f"w:{packing}") as archive:
        archive.add("A.mtx")
    with pytest.raises(sg.InputError, match=r"packed: .* unpack it"):
        sg.read_matrix("packed")


def test_the_package_runs_as_a_module_too():
    printed = subprocess.check_output([sys.executable, "-m", "splitgauss", "--version"], text=True)
    assert printed.split() == ["splitgauss", sg.__version__]


def has_begun(folder):
    try:
        return any(part.stat().st_size for part in folder.glob(".*.part"))
    except FileNotFoundError:  # The command first tries whether it can write.
        return False


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_kill_leaves_the_old_output_whole(run, tmp_path):
    (tmp_path / "out.npy").write_text("precious")
    line = "sample A.mtx --method ssor -n 1000000 -q -o out.npy"
    with subprocess.Popen(SCRIPT + line.split()) as process:
        while process.poll() is None and not has_begun(tmp_path):
            time.sleep(0.01)
        process.kill()
    assert (process.returncode, (tmp_path / "out.npy").read_text()) == (-signal.SIGKILL, "precious")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("reader", ["command", "python"])
def test_ctrl_c_stops_a_read(run, reader):
    """The file is a pipe that does not end before its reader does."""
    os.mkfifo("pipe.mtx")
    in_python = [sys.executable, "-c", "import splitgauss; splitgauss.read_matrix('pipe.mtx')"]
    line = in_python if reader == "python" else [*SCRIPT, "sample", "pipe.mtx", "-o", "out.npy"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process, open("pipe.mtx", "wb", 0) as pipe:
        pipe.write(b"%%MatrixMarket matrix coordinate real general\n9 9 5000000\n")
        process.send_signal(signal.SIGINT)
        for _ in range(4000):
            time.sleep(0.005)
            try:
                pipe.write(b"1 1 1\n" * 1000)
            except BrokenPipeError:
                break
        else:
            pytest.fail("the reader went on")
        assert process.wait(60) in (130, -signal.SIGINT)
        assert "line" not in process.stderr.read().splitlines()[-1]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_job_under_nohup_outlives_its_terminal(run):
    line = "sample A.mtx --method ssor -n 1500 -o out.npy"
    with subprocess.Popen(["nohup", *SCRIPT, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"method"))
        process.send_signal(signal.SIGHUP)
        assert process.wait(120) == 0
    assert np.load("out.npy").shape == (1500, 900)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_only_ctrl_c_writes_a_short_trace(run, tmp_path, sent):
    line = "mcmc A.mtx -n 10000000 --keep 0 --checkpoint state -q -o out.npz"
    with subprocess.Popen(SCRIPT + line.split()) as process:
        while process.poll() is None and not (tmp_path / "state").exists():
            time.sleep(0.01)
        time.sleep(0.3)
        process.send_signal(sent)
        assert process.wait(60) == 130
    assert (tmp_path / "out.npz").exists() == (sent == signal.SIGINT)


def test_the_demo_draws_a_picture_and_covers_its_truth(run, tmp_path):
    result = run("demo --side 32")
    assert 90 < float(result.stdout.split("truth in ")[1].split("%")[0]) < 99
    assert (tmp_path / "splitgauss-demo.png").read_bytes().startswith(b"\x89PNG")
