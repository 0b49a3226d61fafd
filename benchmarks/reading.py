"""Reading Matrix Market beside SciPy: `python benchmarks/reading.py [FOLDER]`. Files in FOLDER are kept for next time.

The matrix is the 7-point pattern of a 100^3 lattice. Times are medians, from the page cache, in alternating runs.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

import splitgauss as sg

RUNS = 5
READERS = {
    "read_matrix": sg.read_matrix,
    "mmread": lambda path: scipy.io.mmread(path, spmatrix=False),
    "mmread.tocsr": lambda path: scipy.io.mmread(path, spmatrix=False).tocsr(),
}


def write(name: str, path: Path) -> None:
    rng, line = np.random.default_rng(1), sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(100, 100))
    matrix = sp.kronsum(sp.kronsum(line, line), line, "csr")
    if name != "short":
        matrix.data = rng.standard_normal(matrix.nnz)
        matrix = matrix + matrix.T
    entries = matrix.tocoo()
    if name == "shuffled":
        order = rng.permutation(entries.nnz)
        entries = sp.coo_array((entries.data[order], (entries.row[order], entries.col[order])))
    scipy.io.mmwrite(path, entries, symmetry="symmetric" if name == "symmetric" else "general")


def main(folder: Path) -> None:
    for name in ("general", "short", "symmetric", "shuffled"):
        if not (path := folder / f"{name}.mtx").exists():
            write(name, path)
        seconds: dict[str, list[float]] = {reader: [] for reader in READERS}
        for _ in range(RUNS):
            for reader, read in READERS.items():
                start = time.perf_counter()
                read(path)
                seconds[reader].append(time.perf_counter() - start)
        figures = ", ".join(f"{reader} {np.median(times):.2f} s" for reader, times in seconds.items())
        print(f"{name}, {path.stat().st_size / 1e6:.0f} MB: {figures}")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
