"""The Gaussian given by its precision."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from . import _convert, _core, _pickles
from ._convert import Doubles, MatrixLike, RngLike
from ._description import Description, describe, flat, stored
from ._device import DeviceArray
from ._errors import InputError
from ._operator import MapLike, Operator, linear_map
from ._report import Report
from ._settings import Settings
from ._summary import Estimate, Request, Summary
from .splittings import Splitting

Core: TypeAlias = _core.Gaussian
Recipe: TypeAlias = "tuple[Callable[..., Gaussian], tuple[Any, ...]]"
NullSpaceLike: TypeAlias = "MatrixLike | Literal['components'] | None"


class Gaussian:
    """The Gaussian with density proportional to exp(-x'Ax/2 + b'x).

    Construction checks shape, finiteness, symmetry and the diagonal. Set-up, and with it any other
    error about definiteness, comes at first use or at `prepare`. A Gaussian never changes, so threads
    can share one, and a pickle makes the same draws.

    Args:
        precision: A, as any SciPy sparse array or matrix, or a dense array, which is copied; or a `LinearOperator`.
        shift: b, so that the mean is inv(A) b.
        mean: The mean, in place of `shift`. With neither, it is zero.
        method: "auto", "cholesky", "multigrid", "ssor", "langevin" (needs only products with A) or a splitting.
        tol: The largest relative error in the variance of any linear functional.
        expected_draws: The number of draws for which set-up is optimised.
        max_cycles: The most cycles that a draw may take; 10,000 by default. Past it: `ConvergenceError`.
        triangle: "upper" or "lower" when `precision` holds one half only.
        null_space: For a singular A, columns that span it, or "components" for a constant on each connected
            component. The Gaussian is flat along it, and its draws are the part orthogonal to it.
        spectrum: For "langevin", known bounds (lower, upper) on the eigenvalues of A, or of the preconditioned A.
        preconditioner: For "langevin", a sparse matrix that is like A, or a vector that is like its diagonal.
        threads: How many threads to use; all by default. No result depends on it.
        device: "cpu", or "cuda" for a GPU ("cuda:1" for the second). Set-up stays on the CPU.
        progress: Whether to show progress; by default, for long work at a terminal or in a notebook.
    """

    _core: _core.Gaussian
    _settings: Settings
    _recipe: Recipe | None = None

    def __init__(
        self,
        precision: MapLike,
        shift: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        method: str | Splitting = "auto",
        tol: float = 1e-6,
        expected_draws: int = 100,
        max_cycles: int | None = None,
        triangle: Literal["upper", "lower"] | None = None,
        null_space: NullSpaceLike = None,
        spectrum: tuple[float, float] | None = None,
        preconditioner: MatrixLike | None = None,
        threads: int | None = None,
        device: str = "cpu",
        progress: bool | None = None,
    ) -> None:
        self._settings = Settings(method, tol, expected_draws, max_cycles, threads, device, progress)
        description = describe(None, precision, mean, shift, triangle, null_space, spectrum, preconditioner)
        self._core = _core.Gaussian(description, self._settings.options())

    @property
    def size(self) -> int:
        """The number of unknowns, n."""
        return self._core.size()

    @property
    def dimension(self) -> int:
        """The number of unknowns, less independent constraints and flat directions."""
        return self._core.dimension()

    @property
    def precision(self) -> Any:
        """A copy of A as a `csr_array`, with both halves and all that observations have added.

        It is a `LinearOperator` if A has a matrix-free part, or dense observations on over 2048 unknowns.
        """
        if (entries := self._core.precision()) is not None:
            return entries
        from scipy.sparse.linalg import LinearOperator  # It is slow to import.

        def product(x: ArrayLike) -> Doubles:
            return self._core.apply_precision(_convert.doubles("x", x).ravel())

        return LinearOperator((self.size, self.size), matvec=product, rmatvec=product, dtype=np.float64)

    @property
    def null_space(self) -> sp.csr_array | None:
        """Columns that span the null space of A, if it has one."""
        return self._core.null_space()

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
        """The covariance times `rhs`, for shape (n,) or (n, k), as accurately as the mean."""
        columns = _convert.doubles("the right-hand side", rhs)
        if columns.ndim not in (1, 2) or len(columns) != self.size:
            raise InputError(
                f"the right-hand side has shape {columns.shape}, and the precision has {self.size} unknowns"
            )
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

    def sample_on_device(
        self, size: int | None = None, rng: RngLike = None, *, start: int = 0
    ) -> DeviceArray | Doubles:
        """The draws of `sample`, left on the GPU for the `from_dlpack` of CuPy, PyTorch or JAX.

        On the CPU this is `sample`, whose arrays speak DLPack too.
        """
        if self._core.is_on_host():
            return self.sample(size, rng, start=start)
        count, start = _convert.optional_whole("size", size), _convert.whole("start", start)
        return DeviceArray(_core.DeviceDraws(self._core, count, _convert.key(rng), start))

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
        states = self._states(x)
        return self._core.step(states.ravel(), _convert.key(rng)).reshape(states.shape)

    def update(
        self,
        precision: MapLike | None = None,
        shift: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        triangle: Literal["upper", "lower"] | None = None,
        null_space: NullSpaceLike = None,
        spectrum: tuple[float, float] | None = None,
    ) -> Gaussian:
        """A new Gaussian with these parts replaced, and the others and the settings kept.

        A precision on the same pattern reuses all symbolic work; any other is analysed afresh. A precision or a shift
        replaces the whole of the old, with whatever observations added to it. Constraints stay, and so does as much of
        the null space as the new precision has.
        """
        description = describe(self.size, precision, mean, shift, triangle, null_space, spectrum)
        return self._derive(self._core.update(description, None))

    def observe(self, design: MapLike, y: ArrayLike, noise_sd: ArrayLike = 1.0) -> Gaussian:
        """This Gaussian given y = Bx + noise. Data determine the flat directions that they see.

        Args:
            design: B, as a sparse or dense matrix, a vector for one row, or a `LinearOperator` with `rmatvec`.
            y: The observations. One that is NaN or masked is not observed.
            noise_sd: The deviation of the independent noise: a number, or one for each row.
        """
        rows = linear_map("the design", design)
        y, noise_sd = _convert.filled("y", y), _convert.filled("noise_sd", noise_sd)
        return self._derive(self._core.observe(rows, flat("y", y), flat("noise_sd", noise_sd)))

    def constrain(self, rows: MatrixLike, values: ArrayLike = 0.0) -> Gaussian:
        """This Gaussian given Kx = `values`, exactly.

        Args:
            rows: K, as a sparse or dense matrix, or a vector for one row. Rows may repeat what others imply.
            values: A number, or one for each row.
        """
        matrix = linear_map("the constraints", rows)
        if isinstance(matrix, Operator):
            raise InputError("the constraints must be a sparse or dense matrix, not an operator")
        return self._derive(self._core.constrain(matrix, flat("values", values)))

    def logdet(self) -> Estimate:
        """The log-determinant of the precision, on the subspace that constraints and flat directions leave.

        It is exact where a factor is at hand or cheap. Otherwise it is an estimate, the same at every call.
        """
        return Estimate(*self._core.logdet())

    def logpdf(self, x: ArrayLike) -> Any:
        """The log-density at `x`: a float for shape (n,), and an array for (k, n). Its error is half that of `logdet`.

        A component along flat directions is ignored, and a point off the constraints has -inf.
        """
        states = self._states(x)
        densities = self._core.logpdf(states.ravel())
        return densities if states.ndim == 2 else float(densities[0])

    def summary(
        self,
        draws: int = 200,
        rng: RngLike = None,
        *,
        of: MapLike | None = None,
        above: ArrayLike = (),
        start: int = 0,
    ) -> Summary:
        """Means, standard deviations and exceedance probabilities, with no draws stored.

        They are exact where there is a factor, and otherwise come with a standard error.

        Args:
            draws: How many draws to make, where the result is not exact.
            rng: A seed, a `numpy.random.Generator` (which advances) or None.
            of: A matrix or operator B, to summarise Bx in place of x.
            above: The levels whose probabilities of being exceeded are wanted.
            start: The number of the first draw.
        """
        request = Request.of(draws, rng, of, above, start)
        columns = self._core.exact_summary(request.rows, request.draws)
        if columns is None:
            columns = self._core.estimator(request.rows).summary(request.draws, request.key, request.start)
        return Summary(*columns, request.levels)

    def _states(self, x: ArrayLike) -> Doubles:
        states = _convert.doubles("x", x)
        if states.ndim not in (1, 2) or states.shape[-1] != self.size:
            raise InputError(f"x has shape {states.shape}, and the precision has {self.size} unknowns")
        return states

    @classmethod
    def _from_core(cls, core: Core, settings: Settings, recipe: Recipe | None = None) -> Gaussian:
        """Wrap a Gaussian that the core made. A pickle calls `recipe` to get its root back."""
        gaussian = object.__new__(cls)
        gaussian._core, gaussian._settings = core, settings
        gaussian._recipe = recipe if recipe is not None and (core.has_root() or core.follows_root()) else None
        return gaussian

    def _derive(self, core: Core) -> Gaussian:
        return self._from_core(core, self._settings, self._recipe)

    def __repr__(self) -> str:
        return f"<splitgauss.Gaussian of {self.size} unknowns, method={self._settings.method!r}>"

    def __getstate__(self) -> dict[str, Any]:
        is_prior = self._recipe is not None and self._core.has_root()
        return _pickles.stamped(
            description=stored(self._core.fields(not is_prior)),
            settings=self._settings._asdict(),
            recipe=self._recipe if is_prior or self._core.follows_root() else None,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.check(self, state)
        self._settings, self._recipe = Settings(**state["settings"]), state["recipe"]
        description, options = Description(**_convert.aligned(state["description"])), self._settings.options()
        if self._recipe is None:
            self._core = _core.Gaussian(description, options)
        else:
            build, arguments = self._recipe
            self._core = build(*arguments)._core.update(description, options)
