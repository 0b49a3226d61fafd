"""Reading Matrix Market beside SciPy: `python benchmarks/reading.py [FOLDER]`. Files in FOLDER are kept for next time.

The sparse matrix is the 7-point pattern of a lattice. Times are medians, from the page cache, in alternating runs.
"""

import gzip
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

import splitgauss as sg

RUNS = 3
READERS = {"read_matrix": sg.read_matrix, "mmread": partial(scipy.io.mmread, spmatrix=False)}
# Each kind of file, and the side of its lattice.
FILES = {"general": 100, "short": 100, "symmetric": 100, "shuffled": 100, "pattern": 100, "gzipped": 60, "array": 12}
FILES |= {"general small": 5, "shuffled small": 5, "general middling": 22, "shuffled middling": 22}


def write(name: str, side: int, path: Path) -> None:
    rng, line = np.random.default_rng(1), sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = sp.kronsum(sp.kronsum(line, line), line, "csr")
    if name != "short":
        matrix.data = rng.standard_normal(matrix.nnz)
        matrix = matrix + matrix.T
    entries = rng.standard_normal(matrix.shape) if name == "array" else matrix.tocoo()
    if name.startswith("shuffled"):
        order = rng.permutation(entries.nnz)
        entries = sp.coo_array((entries.data[order], (entries.row[order], entries.col[order])))
    field, symmetry = "pattern" if name == "pattern" else None, "symmetric" if name == "symmetric" else "general"
    scipy.io.mmwrite(path.with_suffix(".mtx"), entries, field=field, symmetry=symmetry)
    if name == "gzipped":
        path.write_bytes(gzip.compress(path.with_suffix(".mtx").read_bytes(), 1))


def main(folder: Path) -> None:
    for name, side in FILES.items():
        if not (path := folder / f"{name}.{'gz' if name == 'gzipped' else 'mtx'}").exists():
            write(name, side, path)
        runs = range(RUNS if path.stat().st_size > 1e7 else 10 * RUNS)
        seconds = [[timeit.timeit(partial(read, path), number=1) for read in READERS.values()] for _ in runs]
        ours, theirs = 1e3 * np.median(seconds, axis=0)
        size = path.stat().st_size / 1e6
        print(f"{name:18} {size:7.2f} MB: read_matrix {ours:7.2f} ms, mmread {theirs:7.2f} ms, {theirs / ours:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
