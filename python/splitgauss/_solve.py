"""Linear solves by a splitting that the user chooses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike

from . import _convert, _core, _progress
from ._convert import Doubles, MatrixLike
from ._errors import InputError
from .splittings import Multigrid, Splitting


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve`."""

    x: Doubles = field(repr=False)
    """The solution."""
    iterations: int
    """The steps taken."""
    residuals: Doubles = field(repr=False)
    """norm(b - Ax)/norm(b) at the start, from x = 0, and after each step."""
    omega: float | None
    """The splitting's omega, if it has one."""


def solve(
    A: MatrixLike,
    b: ArrayLike,
    splitting: Splitting | None = None,
    acceleration: Literal["cg", "chebyshev"] | None = "cg",
    rtol: float = 1e-10,
    *,
    max_iterations: int | None = None,
    triangle: Literal["upper", "lower"] | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> Solution:
    """Solve Ax = b for a symmetric positive definite A.

    Args:
        A: Any SciPy sparse array or matrix, or a dense array.
        b: The right-hand side, of shape (n,).
        splitting: One of `splittings`; multigrid by default.
        acceleration: Conjugate gradients, Chebyshev, or None for the plain iteration. A plain one that
            would diverge raises `ConvergenceError` with its spectral radius. Acceleration needs a
            symmetric splitting, and makes Gauss-Seidel and SOR so by sweeping back too.
        rtol: The solve ends once norm(b - Ax) <= rtol norm(b), or the residual stalls at the level of rounding.
        max_iterations: Past it: `ConvergenceError`. Two million by default.
        triangle: "upper" or "lower" when `A` holds one half only.
        threads: How many threads to use; all by default.
        device: "cpu", or "cuda" for a GPU.
        progress: Whether to show progress; by default, for long work at a terminal or in a notebook.
    """
    matrix = _convert.matrix("the matrix", A)
    rhs, tolerance = _convert.vector("the right-hand side", b, matrix.shape[0]), _convert.optional_real("rtol", rtol)
    if rhs is None or tolerance is None:
        raise InputError("b and rtol cannot be None")
    x, residuals, omega = _core.solve(
        matrix,
        None if triangle is None else str(triangle),
        rhs,
        Multigrid() if splitting is None else splitting,
        None if acceleration is None else str(acceleration),
        tolerance,
        _convert.optional_whole("max_iterations", max_iterations, 1),
        _convert.optional_whole("threads", threads, 1),
        str(device),
        _progress.display(progress),
    )
    return Solution(x, len(residuals) - 1, residuals, omega)
