"""The main job, through an installed package and its command. Run it outside the checkout."""

import shutil
import subprocess
import sysconfig
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

import splitgauss as sg

assert Path(sg.__file__).resolve().is_relative_to(Path(sysconfig.get_path("platlib")).resolve()), "not an install"
notices = files("splitgauss").joinpath("THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
assert all(words in notices for words in ("faer", "rayon", "pyo3", "Permission is hereby granted"))

line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (16, 16))
precision = sp.kronsum(sp.kronsum(line, line), line)
for method in ("cholesky", "multigrid"):
    draws = sg.Gaussian(precision, method=method).sample(200, rng=1)
    assert abs(np.mean(draws**2) / 0.226616 - 1) < 0.02, method

with tempfile.TemporaryDirectory() as folder:
    scipy.io.mmwrite(Path(folder, "A.mtx"), precision)
    command = shutil.which("splitgauss", path=sysconfig.get_path("scripts"))
    assert command, "the package brings no command"
    arguments = ["sample", "A.mtx", "--method", "multigrid", "-n", "200", "--seed", "1", "-q", "-o", "draws.npy"]
    subprocess.run([command, *arguments], cwd=folder, check=True)
    assert np.array_equal(np.load(Path(folder, "draws.npy")), draws)
print("splitgauss", sg.__version__, "works")
