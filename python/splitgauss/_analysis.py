"""What a splitting or a proposal will do on a Gaussian, without running it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _convert, _core
from ._convert import Doubles, MatrixLike
from ._errors import InputError
from ._gaussian import Gaussian
from ._posterior import Posterior
from .kernels import Gibbs, Kernel
from .splittings import Splitting

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """The predictions for one kernel, in equilibrium. It prints as a table.

    Below, G = inv(M) N, and lambda is an eigenvalue of VA for the preconditioner V.
    """

    rate: float
    """The spectral radius of G. With no accept test the mean converges at this rate, the covariance at its square."""
    chebyshev_rate: float | None
    """The rate under Chebyshev acceleration, if M is symmetric and positive definite."""
    spectrum: tuple[float, float] | None
    """The least and the largest lambda, if V is symmetric."""
    acceptance: float
    """The share of proposals that are accepted."""
    jump: float | None
    """The mean squared jump of the slowest mode, whose variance is 1/lambda."""
    bias: float
    """The largest relative error in the variance of any linear functional. It is zero with an accept test."""
    autocorrelation_time: float
    """The iterations for each effective draw of the slowest mode."""
    work: float | None
    """The matrix entries that an iteration reads, in units of a product with A, where that is known."""
    step_size: float | None
    """The step as given, or else the best one. It is None where the kernel has none; and so for the rest."""
    n_steps: int | None
    """The steps before each accept test."""
    jitter: float | None
    """The share by which each proposal's step varies."""
    omega: float | None
    """The splitting's omega."""
    degree: int | None
    """The degree of a `Chebyshev` splitting."""
    table: str
    """The analysis as text."""
    _operators: _core.Operators

    @property
    def M(self) -> LinearOperator[np.float64]:
        """M, where the effective precision is M - N."""
        return self._operator("M")

    @property
    def N(self) -> LinearOperator[np.float64]:
        """N, which is M less the effective precision."""
        return self._operator("N")

    @property
    def effective_precision(self) -> LinearOperator[np.float64]:
        """The precision that the proposal would sample with no accept test."""
        return self._operator("effective")

    def _operator(self, part: str) -> LinearOperator[np.float64]:
        # Importing it takes longer than importing all of this package.
        from scipy.sparse.linalg import LinearOperator

        def product(x: Any, transpose: bool = False) -> Doubles:
            return self._operators.apply(part, transpose, _convert.doubles("the vector", x).ravel())

        size = self._operators.size()
        return LinearOperator((size, size), matvec=product, rmatvec=lambda x: product(x, True), dtype=np.float64)

    def __repr__(self) -> str:
        return self.table


def analyze(A: Gaussian | MatrixLike, method: Splitting | Kernel, **options: Any) -> Analysis:
    """Predict how a splitting or a kernel converges on a precision, and tune what was left out.

    One that diverges is analysed too, and has a rate over 1.

    Args:
        A: The precision, or a `Gaussian`.
        method: One of `splittings` or of `kernels`.
        options: Keywords of `Gaussian`, such as `triangle` and `threads`, when `A` is a precision.
    """
    if isinstance(A, Posterior):
        raise InputError("predictions hold for a Gaussian, not a Posterior; its prior can be analysed")
    if isinstance(A, Gaussian) and options:
        raise InputError(f"a Gaussian has its own settings, so {', '.join(options)} cannot be given with it")
    if isinstance(method, Splitting):
        # Only a kernel can fall back on the Gaussian's own cycle, so the quickest set-up will do.
        method, options = Gibbs(method), {"expected_draws": 1} | options
    gaussian = A if isinstance(A, Gaussian) else Gaussian(A, **options)
    return Analysis(**_core.analyze(gaussian._core, method))
