"""Dense references for Gaussians with null spaces, constraints and observations."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp


def path(n, order=1):
    difference = (
        sp.csr_array(np.diff(np.eye(n), order, axis=0))
        if order > 1
        else sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n))
    )
    return sp.csr_array(difference.T @ difference)


def laplacian(*sides):
    return sp.csr_array(reduce(sp.kronsum, map(path, sides)))


def tridiagonal(n):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")


@dataclass
class Dense:
    """The same calls as a Gaussian's, by dense algebra."""

    precision: np.ndarray
    shift: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, precision, shift):
        precision = precision.toarray()
        null = la.null_space(precision, 1e-13)
        return cls(precision, shift - null @ (null.T @ shift), np.empty((0, len(shift))), np.empty(0))

    def observe(self, design, y, noise_sd):
        design = design @ np.eye(len(self.shift)) / noise_sd
        return replace(self, precision=self.precision + design.T @ design, shift=self.shift + design.T @ y / noise_sd)

    def constrain(self, rows, values):
        return replace(
            self, rows=np.vstack([self.rows, sp.csr_array(rows).toarray()]), values=np.r_[self.values, values]
        )

    def solve(self):
        """The mean, the covariance, the log-determinant and the dimension."""
        free = la.null_space(self.rows, 1e-11) if len(self.rows) else np.eye(len(self.shift))
        eigenvalues, vectors = la.eigh(free.T @ self.precision @ free)
        kept = eigenvalues > 1e-12 * abs(self.precision).max()
        basis, eigenvalues = free @ vectors[:, kept], eigenvalues[kept]
        covariance = basis / eigenvalues @ basis.T
        origin = np.linalg.pinv(self.rows, 1e-11) @ self.values
        mean = origin + covariance @ (self.shift - self.precision @ origin)
        return mean, covariance, np.log(eigenvalues).sum(), kept.sum()
