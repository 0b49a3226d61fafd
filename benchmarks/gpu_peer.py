"""Perturb-and-solve on a GPU, by conjugate gradients with PyAMG's smoothed aggregation, through CuPy and cuSPARSE.

Like the peers on the CPU, it is handed a factor of the precision and stops at a relative residual of 1e-6. It solves
for many draws at once, stored by rows, which is the layout in which cuSPARSE is fastest.
"""

from __future__ import annotations

import cupy as cp
import numpy as np
import scipy.sparse as sp
from cupy_backends.cuda.api.runtime import CUDA_R_64F
from cupy_backends.cuda.libs import cusparse
from cupyx.cusparse import SpMatDescriptor
from cupyx.scipy.sparse import csr_matrix
from problems import Problem
from pyamg import smoothed_aggregation_solver
from pyamg.relaxation.smoothing import rho_D_inv_A

RESIDUAL, MOST_STEPS = 1e-6, 5000
BY_ROWS, PLAIN, FOR_ROWS = 2, 0, 6  # CUSPARSE_ORDER_ROW, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_SPMM_CSR_ALG2

_smooth = cp.ElementwiseKernel("T w, T b, T ax", "T x", "x += w * (b - ax)")
_turn = cp.ElementwiseKernel("T beta, T z", "T p", "p = z + beta * p")
_advance = cp.ElementwiseKernel("T alpha, T p, T ap", "T x, T r", "x += alpha * p; r -= alpha * ap")


def _dots(x: cp.ndarray, y: cp.ndarray) -> cp.ndarray:
    # cuBLAS does this at the speed of the memory, and CuPy's own sums down columns do not.
    return (x.T @ y).diagonal().copy()


class Matrix:
    def __init__(self, matrix: sp.sparray) -> None:
        self.matrix = csr_matrix(sp.csr_matrix(matrix))
        self.descriptor = SpMatDescriptor.create(self.matrix)

    def times(self, x: cp.ndarray, scale: float = 1.0, plus: cp.ndarray | None = None) -> cp.ndarray:
        """scale * M x, added into `plus` if that is given."""
        y = cp.empty((self.matrix.shape[0], x.shape[1])) if plus is None else plus
        alpha, beta = np.array(scale, float), np.array(plus is not None, float)
        dense = [cusparse.createDnMat(*a.shape, a.shape[1], a.data.ptr, CUDA_R_64F, BY_ROWS) for a in (x, y)]
        handle = cp.cuda.device.get_cusparse_handle()
        operands = (alpha.ctypes.data, self.descriptor.desc, dense[0], beta.ctypes.data, dense[1])
        job = (handle, PLAIN, PLAIN, *operands, CUDA_R_64F, FOR_ROWS)
        room = cp.empty(cusparse.spMM_bufferSize(*job), cp.int8)
        cusparse.spMM(*job, room.data.ptr)
        for descriptor in dense:
            cusparse.destroyDnMat(descriptor)
        return y


class Peer:
    def __init__(self, problem: Problem) -> None:
        *swept, last = smoothed_aggregation_solver(problem.precision, max_coarse=500).levels
        self.levels = [(Matrix(level.A), Matrix(level.P), Matrix(level.R)) for level in swept]
        self.weights = [cp.asarray(4 / 3 / rho_D_inv_A(level.A) / level.A.diagonal())[:, None] for level in swept]
        self.inverse = cp.asarray(np.linalg.inv(last.A.toarray()))
        self.root, self.shift = Matrix(problem.factor.T), cp.asarray(problem.shift)[:, None]
        self.rng = cp.random.default_rng(0)

    def cycle(self, b: cp.ndarray, depth: int = 0) -> cp.ndarray:
        if depth == len(self.levels):
            return self.inverse @ b
        (matrix, interpolation, restriction), weights = self.levels[depth], self.weights[depth]
        x = weights * b
        interpolation.times(self.cycle(restriction.times(matrix.times(x, -1.0, b.copy())), depth + 1), plus=x)
        return _smooth(weights, b, matrix.times(x), x)

    def sample(self, count: int) -> cp.ndarray:
        """Draws, as the columns of an array on the GPU."""
        r = self.root.times(self.rng.standard_normal((self.root.matrix.shape[1], count)))
        r += self.shift
        x, p, rz, goal = cp.zeros_like(r), cp.zeros_like(r), cp.ones(count), RESIDUAL**2 * _dots(r, r)
        for _ in range(MOST_STEPS):
            z = self.cycle(r)
            last, rz = rz, _dots(r, z)
            ap = self.levels[0][0].times(_turn(rz / last, z, p))
            _advance(rz / _dots(p, ap), p, ap, x, r)
            if (_dots(r, r) <= goal).all():
                return x
        raise RuntimeError("conjugate gradients did not converge")
