"""Goal: on a mesh of 1e6 vertices, a Matérn precision and a projector each take less time than multigrid set-up.

    python benchmarks/models.py [vertices]

The mesh is jittered, and its vertices and cells are shuffled, so that nothing is local in memory.
"""

import sys
import time

import numpy as np

import splitgauss as sg


def shuffled_mesh(side, rng):
    vertices = np.array(sg.Grid((side, side), 1 / (side - 1)).vertices)
    inner = ((vertices > 1e-9) & (vertices < 1 - 1e-9)).all(1)
    vertices[inner] += rng.uniform(-0.2, 0.2, (inner.sum(), 2)) / side
    a = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    b, c, d = a + 1, a + side + 1, a + side
    falling = (rng.random(len(a)) < 0.5)[:, None]
    cells = np.r_[np.where(falling, np.c_[a, b, d], np.c_[a, b, c]), np.where(falling, np.c_[b, c, d], np.c_[a, c, d])]
    order = rng.permutation(len(vertices))
    return vertices[order], np.argsort(order)[cells[rng.permutation(len(cells))]]


def timed(name, job):
    start = time.perf_counter()
    result = job()
    seconds[name] = time.perf_counter() - start
    print(f"{name:36}{seconds[name]:7.2f} s", flush=True)
    return result


seconds = {}
rng = np.random.default_rng(1)
size = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**6
vertices, cells = shuffled_mesh(round(size**0.5), rng)
points = rng.random((size, 2))

mesh = timed("checking the mesh", lambda: sg.Mesh(vertices, cells))
prior = timed("building the precision", lambda: sg.models.matern(mesh, 0.14, progress=False))
timed("projecting, search tree included", lambda: mesh.projector(points))
timed("meshing around the points", lambda: sg.Mesh.around(points, 1.075 / size**0.5, 0))
timed("set-up through the square root", prior.prepare)
timed("16 draws through it", lambda: prior.sample(16, rng=1))
sites = mesh.projector(points[: size // 25])
precision = prior.observe(sites, np.zeros(size // 25), noise_sd=0.1).precision
prior = None  # frees its set-up
timed("multigrid set-up for the posterior", sg.Gaussian(precision, method="multigrid", progress=False).prepare)

building = seconds["checking the mesh"] + seconds["building the precision"]
slowest = max(building, seconds["projecting, search tree included"]) / seconds["multigrid set-up for the posterior"]
print(f"the slower of building and projecting takes {slowest:.2f} of the set-up; the goal is under 1")
sys.exit(slowest >= 1)
