"""Builders, domains, readers and commands beside the obvious NumPy, SciPy or scikit-sparse way, as speed-ups.

    python model_features.py [SIZE ...] [--only PATTERN] [--alone]

Sizes are 100, 10,000 and 1,000,000 by default. Growth is our time for each unknown over that at the size before.
`--alone` leaves the other way out. A builder checks its input and the other way does not, so each is timed both as far
as the precision and through a first draw.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from features import seconds
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import Delaunay
from sksparse.cholmod import cholesky

import splitgauss as sg

# What the installed `splitgauss` script does.
OURS = "import sys, _splitgauss_command as command; sys.exit(command.main())"
SCRIPT = """
import sys, numpy as np, scipy.io
from sksparse.cholmod import cholesky
job, matrix, vector, output = sys.argv[1:]
factor = cholesky(scipy.io.mmread(matrix).tocsc())
draws = lambda count: factor.apply_Pt(factor.solve_Lt(np.random.normal(size=(len(factor.P()), count)), False)).T
if job == "sample":
    result = draws(10)
elif job == "solve":
    result = factor(np.load(vector) if vector.endswith("npy") else np.loadtxt(vector))
else:
    result = np.sqrt(sum(np.sum(draws(20) ** 2, axis=0) for _ in range(10)) / 200)
np.save(output, result) if output.endswith("npy") else np.savetxt(output, result, delimiter=",")
"""


class Inputs:
    """An oblong of about `size` nodes with diagonal links of uneven weight, and what goes with it."""

    def __init__(self, size, folder):
        self.rng, self.folder = np.random.default_rng(size), folder
        self.shape = round((size / 4) ** 0.5), 2 * round(size**0.5)
        self.n, self.grid = self.shape[0] * self.shape[1], sg.Grid(self.shape)
        self.values = self.rng.normal(size=self.n)
        self.points = self.rng.uniform(0.3, np.subtract(self.shape, 1.3), size=(self.n, 2))

    @cached_property
    def graph(self):
        nodes = np.arange(self.n, dtype=np.int32).reshape(self.shape)
        pairs = [(nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1]), (nodes[1:, 1:], nodes[:-1, :-1])]
        ends = np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], axis=1)
        half = sp.csr_array((self.rng.lognormal(0, 0.5, ends.shape[1]), ends), (self.n, self.n))
        return half + half.T

    @cached_property
    def triangulation(self):
        inner = np.array(self.grid.vertices).reshape(*self.shape, 2)
        inner[1:-1, 1:-1] += self.rng.uniform(-0.25, 0.25, inner[1:-1, 1:-1].shape)
        return Delaunay(inner.reshape(-1, 2))

    @cached_property
    def mesh(self):
        return sg.Mesh(self.triangulation.points, self.triangulation.simplices)

    @cached_property
    def parts(self):
        """A series and a field, whose product has n unknowns."""
        side = round((self.n / 10) ** 0.5)
        return sg.models.ar1(10, 0.8), sg.models.matern(sg.Grid((side, side)), 5)

    def file(self, name):
        if not (path := self.folder / name).exists():
            precision = laplacian(self.graph) + 0.003 * sp.eye_array(self.n)
            writers = {
                "A.mtx": lambda: scipy.io.mmwrite(path, precision, symmetry="symmetric"),
                "A.npz": lambda: sp.save_npz(path, precision),
                "W.graph": lambda: write_graph(path, self.graph),
                "b.npy": lambda: np.save(path, self.values),
                "b.csv": lambda: np.savetxt(path, self.values),
            }
            writers[name]()
        return str(path)


def laplacian(graph, alpha=1):
    return sp.diags_array(graph.sum(1)) - (graph if alpha == 1 else alpha * graph)


def checked(graph):
    assert (graph.data > 0).all()
    assert not graph.diagonal().any()
    assert not (graph != graph.T).nnz
    return graph


def walk(n, order):
    stencil = [[-1.0, 1.0], [1.0, -2.0, 1.0]][order - 1]
    differences = sp.diags_array(stencil, offsets=range(order + 1), shape=(n - order, n), format="csr")
    return differences.T @ differences


def ar1(n, rho):
    diagonal = np.r_[1, np.full(n - 2, 1 + rho**2), 1]
    return sp.diags_array([-rho, diagonal, -rho], offsets=[-1, 0, 1], shape=(n, n), format="csr") / (1 - rho**2)


def scaled_icar(graph):
    """With no selected inverse at hand, the variances come from 64 draws."""
    precision = laplacian(graph)
    fields = draws(precision, 64, ridge=1e-8)
    return precision * np.exp(np.log(np.mean((fields - fields.mean(0)) ** 2, axis=1)).mean())


def matern_on_grid(grid):
    operator = sp.kronsum(walk(grid.shape[1], 1), walk(grid.shape[0], 1)) + 0.08 * sp.eye_array(grid.size)
    return operator @ operator


def matern_on_mesh(vertices, cells):
    edges = vertices[np.roll(cells, 1, 1)] - vertices[np.roll(cells, -1, 1)]
    areas = abs(edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]) / 2
    local = edges @ edges.transpose(0, 2, 1) / (4 * areas[:, None, None])
    stiffness = sp.csr_array((local.ravel(), (np.repeat(cells, 3, 1).ravel(), np.tile(cells, 3).ravel())))
    mass = np.bincount(cells.ravel(), np.repeat(areas / 3, 3))
    operator = sp.diags_array(0.08 * mass) + stiffness
    return operator @ sp.diags_array(1 / mass) @ operator


def draws(precision, count, ridge=0):
    factor = cholesky(sp.csc_matrix(precision), beta=ridge)
    return factor.apply_Pt(factor.solve_Lt(np.random.default_rng().standard_normal((len(factor.P()), count)), False))


def axes_around(points, margin):
    return [np.arange(low - margin, high + margin + 1) for low, high in zip(points.min(0), points.max(0), strict=True)]


def interpolate(triangulation, points, values):
    """The search walks on from the last point's triangle, so it is given the points in strips."""
    order, cells = np.lexsort((points[:, 1], points[:, 0].astype(int))), np.empty(len(points), int)
    cells[order] = triangulation.find_simplex(points[order])
    maps = triangulation.transform[cells]
    weights = np.einsum("nij,nj->ni", maps[:, :2], points - maps[:, 2])
    return np.sum(np.c_[weights, 1 - weights.sum(1)] * values[triangulation.simplices[cells]], axis=1)


def write_graph(path, graph):
    lists = enumerate(np.split(graph.indices + 1, graph.indptr[1:-1]), 1)
    lines = (f"{node} {len(others)} {' '.join(map(str, others.tolist()))}" for node, others in lists)
    path.write_text("\n".join([str(graph.shape[0]), *lines]))


def read_graph(path):
    lists = [line.split()[2:] for line in Path(path).read_text().splitlines()[1:]]
    columns = np.array([int(word) for others in lists for word in others]) - 1
    return sp.csr_array((np.ones(len(columns)), columns, np.cumsum([0, *map(len, lists)])))


def builders(given):
    """For each, what makes its inputs; our way and the other, which take those; and the ridge that a factor needs."""
    n, models = given.n, sg.models

    def with_precisions(*parts):
        return parts, [part.precision for part in parts]

    return {
        "random_walk": (lambda: n, models.random_walk, lambda n: walk(n, 1), 1e-8),
        "random_walk, order 2": (lambda: n, lambda n: models.random_walk(n, 2), lambda n: walk(n, 2), 1e-8),
        "ar1": (lambda: n, lambda n: models.ar1(n, 0.7), lambda n: ar1(n, 0.7), 0),
        "car": (lambda: given.graph, lambda graph: models.car(graph, 0.9), lambda graph: laplacian(graph, 0.9), 0),
        "icar": (lambda: given.graph, lambda graph: models.icar(graph, scaled=False), laplacian, 1e-8),
        "icar, scaled": (lambda: given.graph, models.icar, scaled_icar, 1e-8),
        "matern, grid": (
            lambda: given.grid,
            lambda grid: models.matern(grid, 10),
            matern_on_grid,
            0,
        ),
        "matern, mesh": (
            lambda: (given.mesh, given.triangulation),
            lambda both: models.matern(both[0], 10),
            lambda both: matern_on_mesh(both[1].points, both[1].simplices),
            0,
        ),
        "kron": (
            lambda: with_precisions(*given.parts),
            lambda both: models.kron(*both[0]),
            lambda both: sp.kron(*both[1], format="csr"),
            0,
        ),
        "stack": (
            lambda: with_precisions(models.car(given.graph, 0.9), models.random_walk(n // 10)),
            lambda both: models.stack(*both[0]),
            lambda both: sp.block_diag(both[1], format="csr"),
            1e-8,
        ),
    }


def features(given):
    """For each feature, what makes its inputs, and then our way and the other, which take those."""
    found, points, values = {}, given.points, given.values
    for name, (inputs, ours, theirs, ridge) in builders(given).items():
        found[name] = inputs, ours, theirs
        found[f"{name}, first draw"] = (
            inputs,
            lambda given, ours=ours: ours(given).sample(),
            lambda given, theirs=theirs, ridge=ridge: draws(theirs(given), 1, ridge),
        )

    def run(*words):
        subprocess.run([sys.executable, *words], check=True, capture_output=True, cwd=given.folder)

    def command(job, kind, *words):
        output = f"x.{kind}"
        return (
            lambda: (given.file("A.mtx"), given.file(f"b.{kind}")),
            lambda _: run("-c", OURS, job, "A.mtx", *words, "-o", output),
            lambda files: run("-c", SCRIPT, job, *files, output),
        )

    found |= {
        "car, both checked": (*found["car"][:2], lambda graph: laplacian(checked(graph), 0.9)),
        "icar, both checked": (*found["icar"][:2], lambda graph: laplacian(checked(graph))),
        "Grid.around": (lambda: points, lambda p: sg.Grid.around(p, 1, 3), lambda p: axes_around(p, 3)),
        "Mesh.around": (
            lambda: points,
            lambda points: sg.Mesh.around(points, 1.075, 3),
            lambda points: Delaunay(np.stack(np.meshgrid(*axes_around(points, 3)), -1).reshape(-1, 2)),
        ),
        "projector, grid": (
            lambda: given.grid,
            lambda grid: grid.projector(points) @ values,
            lambda grid: RegularGridInterpolator([*map(np.arange, grid.shape)], values.reshape(grid.shape))(points),
        ),
        "projector, mesh": (
            lambda: (given.mesh, given.triangulation, given.mesh.projector(points[0]), given.triangulation.transform),
            lambda both: both[0].projector(points) @ values,
            lambda both: interpolate(both[1], points, values),
        ),
        "read_matrix, .mtx": (
            lambda: given.file("A.mtx"),
            sg.read_matrix,
            partial(scipy.io.mmread, spmatrix=False),
        ),
        "read_matrix, .npz": (lambda: given.file("A.npz"), sg.read_matrix, sp.load_npz),
        "read_graph": (lambda: given.file("W.graph"), sg.read_graph, read_graph),
    }
    for kind in ("npy", "csv"):
        found[f"command sample, .{kind}"] = command("sample", kind, "-n", "10")
        found[f"command solve, .{kind}"] = command("solve", kind, f"b.{kind}")
        found[f"command summary, .{kind}"] = command("summary", kind)
    # Nothing else does this job.
    found["command analyze"] = lambda: given.file("A.mtx"), lambda path: run("-c", OURS, "analyze", path), None
    return found


def best(job):
    """A first run of a large job pays for fresh pages, so a job of under a second is timed again."""
    return first if (first := seconds(job)) > 1 else min(first, seconds(job))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=float, default=[100, 10_000, 1_000_000])
    parser.add_argument("--only", default="")
    parser.add_argument("--alone", action="store_true")
    arguments, earlier = parser.parse_args(), {}
    for size in map(int, arguments.sizes):
        with tempfile.TemporaryDirectory() as folder:
            for name, (inputs, ours, theirs) in features(Inputs(size, Path(folder))).items():
                if not re.search(arguments.only, name):
                    continue
                made = inputs()
                taken = best(partial(ours, made))
                line = f"n = {size:<8} {name:33} {1e3 * taken:10.3f} ms"
                if theirs and not arguments.alone:
                    line += f" {best(partial(theirs, made)) / taken:7.2f}x"
                if name in earlier:
                    line += f"   growth {taken / size / earlier[name]:.2f}"
                earlier[name] = taken / size
                print(line, flush=True)


if __name__ == "__main__":
    main()
