"""The Gaussian given by its precision."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import Doubles, MatrixLike, RngLike
from ._errors import InputError
from ._report import Report
from ._settings import Settings

_PICKLE_VERSION = 1


class Gaussian:
    """The Gaussian with density proportional to exp(-x'Ax/2 + b'x).

    Construction checks shape, finiteness, symmetry and the diagonal. Set-up, and with it any other
    error about definiteness, comes at first use or at `prepare`. A Gaussian never changes, so threads
    can share one, and a pickle makes the same draws.

    Args:
        precision: A, as any SciPy sparse array or matrix, or a dense array. It is copied.
        shift: b, so that the mean is inv(A) b.
        mean: The mean, in place of `shift`. With neither, it is zero.
        method: "auto", "cholesky", "multigrid" or "ssor".
        tol: The largest relative error in the variance of any linear functional.
        expected_draws: The number of draws for which set-up is optimised.
        max_cycles: The most cycles that a draw may take; 10,000 by default. Past it: `ConvergenceError`.
        triangle: "upper" or "lower" when `precision` holds one half only.
        threads: How many threads to use; all by default. No result depends on it.
        device: Where to run.
        progress: Whether to show progress; by default, for long work at a terminal or in a notebook.
    """

    _core: _core.Gaussian
    _settings: Settings

    def __init__(
        self,
        precision: MatrixLike,
        shift: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        method: str = "auto",
        tol: float = 1e-6,
        expected_draws: int = 100,
        max_cycles: int | None = None,
        triangle: Literal["upper", "lower"] | None = None,
        threads: int | None = None,
        device: str = "cpu",
        progress: bool | None = None,
    ) -> None:
        self._settings = Settings(method, tol, expected_draws, max_cycles, threads, device, progress)
        matrix = _convert.matrix("the precision", precision)
        centre = _centre(mean, shift, matrix.shape[0])
        self._core = _core.Gaussian(matrix, triangle, *centre, self._settings.options(), None)

    @property
    def size(self) -> int:
        """The number of unknowns, n."""
        return self._core.size()

    @property
    def precision(self) -> sp.csr_array:
        """A copy of A, with both halves."""
        return self._core.precision()

    @property
    def report(self) -> Report:
        """How draws are made, and how accurate they are."""
        return Report(**self._core.report())

    def prepare(self) -> Gaussian:
        """Do the set-up now, and return this Gaussian."""
        self._core.prepare()
        return self

    def mean(self) -> Doubles:
        """The mean, of shape (n,)."""
        return self._core.mean()

    def solve(self, rhs: ArrayLike) -> Doubles:
        """inv(A) `rhs`, for shape (n,) or (n, k), as accurately as the mean."""
        columns = _convert.doubles("the right-hand side", rhs)
        if columns.ndim not in (1, 2) or len(columns) != self.size:
            raise InputError(f"the right-hand side has shape {columns.shape}, and the precision has {self.size} unknowns")
        return self._core.solve(columns.T.ravel()).reshape(columns.T.shape).T

    def sample(
        self, size: int | None = None, rng: RngLike = None, *, start: int = 0, out: Doubles | None = None
    ) -> Doubles:
        """Independent draws, of shape (size, n), or one of shape (n,).

        Args:
            size: How many draws. Left out, it is one, or as many as `out` holds.
            rng: A seed, a `numpy.random.Generator` (which advances) or None.
            start: The number of the first draw. A seed fixes each draw by its number, however they are batched.
            out: An array of float64 to fill and return.
        """
        start = _convert.whole("start", start)
        shape = (self.size,) if size is None else (_convert.whole("size", size), self.size)
        if out is None:
            count = 1 if size is None else shape[0]
            return self._core.sample(count, _convert.key(rng), start).reshape(shape)
        if not (isinstance(out, np.ndarray) and out.dtype == np.float64 and out.flags.writeable):
            raise InputError("out must be a writable NumPy array of float64")
        if out.shape != shape and not (size is None and out.shape[1:] == shape):
            raise InputError(f"out has shape {out.shape}, and the draws have shape {shape}")
        if out.flags.c_contiguous and out.flags.aligned:
            self._core.sample_into(np.asarray(out).reshape(-1), _convert.key(rng), start)
        else:
            out[...] = self.sample(out.size // self.size, rng, start=start).reshape(out.shape)
        return out

    def step(self, x: ArrayLike, rng: np.random.Generator | None = None) -> Doubles:
        """The run that `sample` makes, started from `x` in place of the mean: one step of a Gibbs loop.

        It leaves the Gaussian exactly invariant. `x` has shape (n,), or (k, n) for k chains. A plain
        seed is refused, since a loop would then add the same noise at every step.
        """
        if not (rng is None or isinstance(rng, np.random.Generator)):
            raise InputError(
                "step needs a numpy.random.Generator, made once outside the loop: a plain seed would add the "
                "same noise at every step"
            )
        states = _convert.doubles("x", x)
        if states.ndim not in (1, 2) or states.shape[-1] != self.size:
            raise InputError(f"x has shape {states.shape}, and the precision has {self.size} unknowns")
        return self._core.step(states.ravel(), _convert.key(rng)).reshape(states.shape)

    def update(
        self,
        precision: MatrixLike | None = None,
        shift: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        triangle: Literal["upper", "lower"] | None = None,
    ) -> Gaussian:
        """A new Gaussian with these parts replaced, and the others and the settings kept.

        A precision on the same pattern reuses all symbolic work; any other is analysed afresh.
        """
        matrix = None if precision is None else _convert.matrix("the precision", precision)
        return self._derive(self._core.update(matrix, triangle, *_centre(mean, shift, self.size)))

    def _derive(self, core: _core.Gaussian) -> Gaussian:
        derived = object.__new__(type(self))
        derived._core, derived._settings = core, self._settings
        return derived

    def __repr__(self) -> str:
        return f"<splitgauss.Gaussian of {self.size} unknowns, method={self._settings.method!r}>"

    def __getstate__(self) -> dict[str, Any]:
        shift = self._core.shift()
        return {
            "version": _PICKLE_VERSION,
            "precision": _stored(self.precision),
            "shift": shift,
            "mean": self._core.known_mean() if shift is None else None,
            "settings": self._settings._asdict(),
            "plan": (plan := self._core.plan()) and {**plan, "analysed": _stored(plan["analysed"])},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise InputError(f"this Gaussian was pickled in format {state['version']} by a later splitgauss")
        self._settings = Settings(**state["settings"])
        self._core = _core.Gaussian(
            state["precision"], None, state["mean"], state["shift"], self._settings.options(), state["plan"]
        )


def _centre(mean: ArrayLike | None, shift: ArrayLike | None, size: int) -> tuple[Doubles | None, Doubles | None]:
    return _convert.vector("the mean", mean, size), _convert.vector("the shift", shift, size)


def _stored(matrix: sp.csr_array | None) -> tuple[Any, ...] | None:
    """A matrix as a plain tuple of arrays, so that a pickle depends on no class of ours or SciPy's."""
    return None if matrix is None else tuple(_convert.matrix("the precision", matrix))
