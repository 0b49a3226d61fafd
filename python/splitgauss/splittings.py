"""Splittings A = M - N, where A = L + D + L'.

Without noise a splitting is a solver (`solve`), and with noise N(0, M' + N) it is a sampler
(`kernels.Gibbs`, `Gaussian(method=...)`). A symmetric one also preconditions any proposal. These
objects only describe a splitting: they hold no matrix.

Those built on D take two keywords:

- `blocks`: the diagonal blocks of D. A number gives runs of that many unknowns, an array gives a label
  for each unknown, and a list of index arrays gives each block.
- `order`: "natural" sweeps in the caller's order, and "tuned" in one that threads can share.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core
from ._callbacks import callback
from ._errors import InputError

__all__ = [
    "SOR",
    "SSOR",
    "Chebyshev",
    "Cholesky",
    "Custom",
    "GaussSeidel",
    "Jacobi",
    "Multigrid",
    "Richardson",
    "Splitting",
]

_Blocks: TypeAlias = "int | ArrayLike | Sequence[ArrayLike] | None"
_Order: TypeAlias = Literal["natural", "tuned"]


class Splitting:
    """What all splittings derive from."""

    def __post_init__(self) -> None:
        _core.check_splitting(self)

    def _describe(self) -> dict[str, Any]:
        """The plain values that the core reads."""
        return {"kind": type(self).__name__}


def _relaxed(kind: str, omega: float | None, blocks: _Blocks, order: str) -> dict[str, Any]:
    if order not in ("natural", "tuned"):
        raise InputError(f'order must be "natural" or "tuned", not {order!r}')
    return {"kind": kind, "omega": _convert.optional_real("omega", omega), "tuned": order == "tuned", **_blocks(blocks)}


def _blocks(blocks: Any) -> dict[str, Any]:
    if blocks is None:
        return {}
    if not np.iterable(blocks):
        return {"size": _convert.whole("blocks", blocks, 1)}
    parts = blocks if isinstance(blocks, np.ndarray) else list(blocks)
    if len(parts) and np.iterable(parts[0]):
        return {"groups": [_convert.indices("a block", part).tolist() for part in parts]}
    return {"labels": np.unique(np.asarray(parts), return_inverse=True)[1].tolist()}


@dataclass(frozen=True)
class Richardson(Splitting):
    """M = I/omega, which `blocks` and `order` leave as it is. Left out, `omega` is tuned."""

    omega: float | None = None
    _: KW_ONLY
    blocks: _Blocks = None
    order: _Order = "natural"

    def _describe(self) -> dict[str, Any]:
        return _relaxed("Richardson", self.omega, self.blocks, self.order)


@dataclass(frozen=True)
class Jacobi(Splitting):
    """M = D/omega. With `omega=None` it is tuned."""

    omega: float | None = 1.0
    _: KW_ONLY
    blocks: _Blocks = None
    order: _Order = "natural"

    def _describe(self) -> dict[str, Any]:
        return _relaxed("Jacobi", self.omega, self.blocks, self.order)


@dataclass(frozen=True, kw_only=True)
class GaussSeidel(Splitting):
    """M = D + L. With noise it is the Gibbs sampler."""

    blocks: _Blocks = None
    order: _Order = "natural"

    def _describe(self) -> dict[str, Any]:
        return _relaxed("SOR", 1.0, self.blocks, self.order)


@dataclass(frozen=True)
class SOR(Splitting):
    """M = D/omega + L, for `omega` between 0 and 2. Left out, it is tuned."""

    omega: float | None = None
    _: KW_ONLY
    blocks: _Blocks = None
    order: _Order = "natural"

    def _describe(self) -> dict[str, Any]:
        return _relaxed("SOR", self.omega, self.blocks, self.order)


@dataclass(frozen=True)
class SSOR(Splitting):
    """An SOR sweep, then the same sweep reversed: a cycle. Left out, `omega` is tuned."""

    omega: float | None = None
    _: KW_ONLY
    blocks: _Blocks = None
    order: _Order = "natural"

    def _describe(self) -> dict[str, Any]:
        return _relaxed("SSOR", self.omega, self.blocks, self.order)


@dataclass(frozen=True)
class Multigrid(Splitting):
    """A cycle of algebraic multigrid."""


@dataclass(frozen=True)
class Cholesky(Splitting):
    """M = A, by a sparse factor: a cycle that converges in one step."""


@dataclass(frozen=True)
class Chebyshev(Splitting):
    """Two Chebyshev runs of `degree` steps of the cycle `inner`, which together are again a cycle.

    For the run's error polynomial P, inv(M) = (I - P^2) inv(A). Left out, `degree` is tuned.
    """

    inner: Splitting
    degree: int | None = None

    def _describe(self) -> dict[str, Any]:
        degree = _convert.optional_whole("degree", self.degree, 1)
        return {"kind": "Chebyshev", "inner": self.inner, "degree": degree}


@dataclass(frozen=True)
class Custom(Splitting):
    """The user's own M.

    Args:
        solve: Maps a vector r to inv(M) r.
        noise: Maps a `numpy.random.Generator` to one draw from N(0, M' + N). Only sampling needs it.
    """

    solve: Callable[[_convert.Doubles], ArrayLike]
    noise: Callable[[np.random.Generator], ArrayLike] | None = None

    def _describe(self) -> dict[str, Any]:
        solve, noise = self.solve, self.noise
        if not (callable(solve) and (noise is None or callable(noise))):
            raise InputError("the solve and the noise of a custom splitting must be functions")

        @callback
        def solved(r: _convert.Doubles) -> _convert.Doubles:
            return _convert.doubles("the result of solve", solve(r)).ravel()

        @callback
        def drawn(seed: int) -> _convert.Doubles:
            assert noise is not None
            return _convert.doubles("the noise", noise(np.random.default_rng(seed))).ravel()

        return {"kind": "Custom", "solve": solved, "noise": noise and drawn}
