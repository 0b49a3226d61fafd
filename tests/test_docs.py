"""The manual's samples and the examples run, and all that is public has its reference text."""

import inspect
import os
import re
import runpy
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import splitgauss as sg
from support import SCRIPT, laplacian

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def samples(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    """The lines that call the command, with those that continue them."""
    call = r"^(?:splitgauss|cargo run .* -p splitgauss-cli --) ((?:.*\\\n)*.*)"
    return [line for sample in samples(page, "sh|text") for line in re.findall(call, sample, re.MULTILINE)]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")], ids=lambda page: page.name)
def test_the_python_samples_run(page):
    """A page's samples share one namespace."""
    namespace = {"__name__": "__main__"}
    for sample in samples(page, "python"):
        exec(compile(sample, page.name, "exec"), namespace)
    assert "sg" in namespace


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("line", [line for page in PAGES for line in commands(page)], ids=lambda line: line[:30])
def test_the_commands_run(line, tmp_path):
    scipy.io.mmwrite("A.mtx", laplacian(6, 5, ridge=0 if "--null-space" in line else 0.5))
    np.save("b.npy", np.arange(30.0))
    np.savetxt("counts.csv", np.arange(30) % 4, fmt="%d")
    small = re.sub(r"^demo\b", "demo --side 12", line)
    shell = ["sh", "-c", f'SLURM_ARRAY_TASK_ID=3; "$@" {small}', "sh", *SCRIPT]
    result = subprocess.run(shell, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout or len(list(tmp_path.iterdir())) > 3


def test_the_rust_samples_are_doctests():
    source = (ROOT / "crates/splitgauss-cli/src/manual.rs").read_text()
    listed = re.findall(r'include_str!\("\.\./\.\./\.\./(.*)"\)', source)
    assert {page for page in PAGES if samples(page, "rust|rust,no_run")} <= {ROOT / name for name in listed}


@pytest.mark.parametrize(
    ("line", "printed"),
    [("deblur.py -n 8", "intervals hold"), ("published_tables.py", "SSOR"), ("fill_gaps.py scene.csv", "RMSE 0.")],
)
def test_the_examples_run(line, printed, monkeypatch, capsys):
    lon, lat = np.indices((20, 15)).reshape(2, -1)
    truth = 40 + np.sin(lon / 4) + lat / 10
    scene = np.c_[lon, lat, np.where(np.hypot(lon - 9, lat - 7) < 3, np.nan, truth), truth]
    np.savetxt("scene.csv", scene, delimiter=",", header="Lon,Lat,MaskTemp,TrueTemp")
    monkeypatch.setattr(sys, "argv", line.split())
    runpy.run_path(str(ROOT / "examples" / sys.argv[0]), run_name="__main__")
    assert printed in capsys.readouterr().out


def public(name, item):
    """The name and the object, and those of all that is public within it."""
    yield name, item
    if inspect.ismodule(item):
        for inner in item.__all__:
            yield from public(f"{name}.{inner}", getattr(item, inner))
    elif inspect.isclass(item):
        owners = [owner for owner in item.__mro__ if owner.__module__.startswith("splitgauss")]
        for inner in {inner for owner in owners for inner in vars(owner) if not inner.startswith("_")}:
            yield f"{name}.{inner}", inspect.getattr_static(item, inner)


def test_all_that_is_public_has_a_docstring():
    def is_missing(item):
        if inspect.isclass(item):  # A dataclass makes one up from its signature.
            return not item.__doc__ or item.__doc__.startswith(f"{item.__name__}(")
        is_code = inspect.isfunction(item) or isinstance(item, property | cached_property | classmethod | staticmethod)
        return (is_code or inspect.ismodule(item)) and not inspect.getdoc(item)

    found = dict(public("sg", sg))
    assert {"sg.models.car", "sg.Grid.projector", "sg.Gaussian.size"} <= found.keys()
    assert [name for name, item in found.items() if is_missing(item)] == []
