"""Kernels for `mcmc` and `analyze`, for the target exp(-x'Ax/2 - Phi(x)) with x centred.

Below, h is `step_size`, g is the gradient of Phi, C is inv(A), and V is the preconditioner. A
`step_size` or `n_steps` left out is tuned. Proposals take two keywords:

- `preconditioner`: a symmetric splitting, whose inv(M) is V. With none, V is that of the proposal's
  definition; failing that, I if `step_size` is given, and otherwise the Gaussian's own cycle.
- `jitter`: each proposal draws its step uniformly from h (1 - jitter) to h (1 + jitter). By default it
  is 0.2 for a tuned trajectory, and otherwise 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from . import _convert, _core
from .splittings import Splitting

__all__ = [
    "CN",
    "CNL",
    "HMC",
    "MALA",
    "PCN",
    "PCNL",
    "ULA",
    "AcceleratedLangevin",
    "Gibbs",
    "Independence",
    "Kernel",
    "RotationHMC",
    "SplitHMC",
    "Theta",
]


class Kernel:
    """What all kernels derive from."""

    _kind: ClassVar[str] = "Kernel"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls._kind = cls.__name__

    def __post_init__(self) -> None:
        _core.check_kernel(self)

    def _describe(self) -> dict[str, Any]:
        """The plain values that the core reads."""
        given = vars(self)
        reals = {name: _convert.optional_real(name, given.get(name)) for name in ("step_size", "jitter", "theta")}
        n_steps = _convert.optional_whole("n_steps", given.get("n_steps"), 1)
        preconditioner = given.get("preconditioner", given.get("splitting"))
        return {"kind": self._kind, "n_steps": n_steps, "preconditioner": preconditioner, **reals}


@dataclass(frozen=True)
class Gibbs(Kernel):
    """One step of a splitting's sampler; by default, of the Gaussian's own cycle.

    On a posterior the splitting must be symmetric, and the step is accepted with exp(Phi(x) - Phi(y)).
    """

    splitting: Splitting | None = None


@dataclass(frozen=True, kw_only=True)
class _Proposal(Kernel):
    preconditioner: Splitting | None = None
    jitter: float | None = None


@dataclass(frozen=True)
class _Stepped(_Proposal):
    step_size: float | None = None


@dataclass(frozen=True)
class _Trajectory(_Stepped):
    n_steps: int | None = None


class ULA(_Stepped):
    """y = x - (h/2) V(Ax + g) + N(0, hV), never rejected, and so biased.

    A tuned step keeps the Gaussian's variances within 1%. An unstable one raises `ConvergenceError`.
    """


@dataclass(frozen=True)
class MALA(_Stepped):
    """`n_steps` steps of `ULA`, then one accept test."""

    n_steps: int | None = 1


@dataclass(frozen=True)
class Theta(_Stepped):
    """y = x - (h/2) VA(theta y + (1 - theta) x) + N(0, hV), for `theta` from 0 to 1."""

    theta: float = 0.5


class CN(_Stepped):
    """Crank-Nicolson: `Theta` at 1/2, with V = I by default. It accepts every proposal on a Gaussian."""


class CNL(_Stepped):
    """`CN` with g in the drift."""


class PCN(_Stepped):
    """`CN` with V = C: y = (1 - t) x + N(0, t (2 - t) C), where t = (h/2)/(1 + h/4).

    Given a cycle as `preconditioner` it takes y = x + t (cycle(x) - x), which needs no exact draw or
    solve and still leaves the Gaussian exactly invariant.
    """


class PCNL(_Stepped):
    """`PCN` with g in the drift."""


class Independence(_Proposal):
    """A fresh draw from the Gaussian part: `PCN` at h = 4."""


class HMC(_Trajectory):
    """`n_steps` leapfrog steps of size h, with inverse mass V."""


class RotationHMC(_Trajectory):
    """HMC with V = C, whose Gaussian part is a rotation by the angle h in each step.

    Without a factor, leapfrog steps that keep the Gaussian exactly stand in for the rotation.
    """


class SplitHMC(_Trajectory):
    """HMC whose effective precision is A, so that only Phi can cause a rejection. The default kernel.

    It rotates exactly where the Gaussian has a factor, and otherwise takes leapfrog steps on a cycle, with h < 2.
    """


class AcceleratedLangevin(_Proposal):
    """Langevin with momentum, from products with A alone, and with no bias. For Gaussian targets.

    V = I by default, or the Gaussian's own if it is given by an operator.
    """
