"""Priors from a length, a neighbour graph, or a place in space.

Each builder returns a `Gaussian`, and takes its settings as keywords: `method`, `tol`, `expected_draws`,
`max_cycles`, `threads`, `device` and `progress`.
"""

from __future__ import annotations

import inspect
from typing import Any

from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import MatrixLike
from ._domains import Domain, Grid, Mesh, check_domain
from ._errors import InputError
from ._gaussian import Gaussian
from ._settings import Settings

__all__ = ["ar1", "car", "icar", "kron", "matern", "random_walk", "stack"]

_DEFAULTS = Settings(*(inspect.signature(Gaussian).parameters[name].default for name in Settings._fields))


def random_walk(n: int, order: int = 1, cyclic: bool = False, sd: float = 1, **settings: Any) -> Gaussian:
    """A walk of `n` values whose differences of this `order`, from 1 to 4, are independent N(0, sd²).

    It is flat along polynomials of lower degree. A `cyclic` walk returns to its start, and is flat along constants.
    """
    n, order = _convert.whole("n", n), _convert.whole("order", order)
    arguments = n, order, _convert.flag("cyclic", cyclic), _convert.number("sd", sd)
    chosen = _chosen(settings)
    return Gaussian._from_core(_core.random_walk(*arguments, chosen.options()), chosen, (random_walk, arguments))


def ar1(n: int, rho: float, sd: float = 1, **settings: Any) -> Gaussian:
    """A stationary series of `n` values, with correlation `rho` between neighbours and marginal deviation `sd`."""
    arguments = _convert.whole("n", n), _convert.number("rho", rho), _convert.number("sd", sd)
    chosen = _chosen(settings)
    return Gaussian._from_core(_core.ar1(*arguments, chosen.options()), chosen, (ar1, arguments))


def car(graph: MatrixLike, alpha: float, tau: float = 1, **settings: Any) -> Gaussian:
    """The proper conditional autoregression with precision tau (D - alpha W), for alpha between -1 and 1.

    `graph` is W, as for `icar`, and D holds its row sums. A lone node is N(0, 1/tau).
    """
    arguments = _convert.matrix("the graph", graph), _convert.number("alpha", alpha), _convert.number("tau", tau)
    chosen = _chosen(settings)
    return Gaussian._from_core(_core.car(*arguments, chosen.options()), chosen)


def icar(graph: MatrixLike, sd: float = 1, scaled: bool = True, **settings: Any) -> Gaussian:
    """The intrinsic conditional autoregression. Draws sum to zero on each component, and a lone node is N(0, sd²).

    Args:
        graph: An adjacency matrix, which may hold weights. Self-loops are dropped, and a one-way edge goes both ways.
        sd: If `scaled`, the geometric mean of the marginal deviations on each component.
        scaled: If false, the precision is (D - W)/sd².
    """
    arguments = _convert.matrix("the graph", graph), _convert.number("sd", sd), _convert.flag("scaled", scaled)
    chosen = _chosen(settings)
    return Gaussian._from_core(_core.icar(*arguments, chosen.options()), chosen)


def matern(
    domain: Grid | Mesh,
    range: ArrayLike,
    sd: float = 1,
    alpha: int = 2,
    *,
    anisotropy: ArrayLike | None = None,
    **settings: Any,
) -> Gaussian:
    """A Matérn field at the nodes of `domain`. Within about one range of the boundary its variance is too large.

    Args:
        domain: A grid or a mesh.
        range: sqrt(8 nu)/kappa, at which the correlation is about 0.14. One number, or one for each axis.
        sd: The marginal deviation.
        alpha: 1, 2 or 3, for the smoothness nu = alpha - dimension/2. Where that is not positive, the field exists
            only at the nodes: `range` is then 2/kappa, and `sd` is the deviation at a node of typical size.
        anisotropy: A symmetric positive definite matrix H, which makes the distance across a lag d
            sqrt(d' inv(H) d). Along an eigenvector, the range is multiplied by the root of the eigenvalue.
    """
    check_domain(domain)
    stretch = _stretch(anisotropy)
    ranges, sd, alpha = _convert.numbers("range", range), _convert.number("sd", sd), _convert.whole("alpha", alpha)
    return _matern(domain, ranges, sd, alpha, stretch, **settings)


def _stretch(anisotropy: ArrayLike | None) -> tuple[int, list[float]] | None:
    if anisotropy is None:
        return None
    matrix = _convert.doubles("anisotropy", anisotropy)
    if matrix.ndim != 2:
        raise InputError(f"anisotropy must be a matrix, not of shape {matrix.shape}; range may differ by axis")
    return len(matrix), matrix.ravel().tolist()


def _matern(
    domain: Domain, ranges: list[float], sd: float, alpha: int, stretch: tuple[int, list[float]] | None, **settings: Any
) -> Gaussian:
    chosen, arguments = _chosen(settings), (ranges, sd, alpha, stretch)
    core = _core.matern(domain._core, *arguments, chosen.options())
    return Gaussian._from_core(core, chosen, (_matern, (domain, *arguments)))


def kron(time: Gaussian, space: Gaussian, **settings: Any) -> Gaussian:
    """The separable field whose covariance is the Kronecker product of those of two Gaussians with mean zero.

    A draw reshapes to (time.size, space.size). Settings that are left out are inherited, as for `stack`.
    """
    chosen = _chosen(settings, time, space)
    return Gaussian._from_core(_core.kron(time._core, space._core, chosen.options()), chosen, (kron, (time, space)))


def stack(*parts: Gaussian, **settings: Any) -> Gaussian:
    """Independent Gaussians, end to end: a field and fixed effects, for example.

    Each keeps its mean, null space, constraints and observations. Unless they are given, `tol` is the least among the
    parts, the device is a GPU if any part is on one, and the other settings are those of the largest part there.
    """
    chosen = _chosen(settings, *parts)
    return Gaussian._from_core(_core.stack([part._core for part in parts], chosen.options()), chosen, (stack, parts))


def _chosen(settings: dict[str, Any], *parts: Gaussian) -> Settings:
    for part in parts:
        if not isinstance(part, Gaussian):
            raise InputError(f"each part must be a Gaussian, not {type(part).__name__}")
    for name in settings.keys() - Settings._fields:
        raise TypeError(f"unexpected keyword {name!r}; the settings are {', '.join(Settings._fields)}")
    if not parts:
        return _DEFAULTS._replace(**settings)
    on_devices = [part for part in parts if "device" not in settings and not part._core.is_on_host()]
    if len(devices := {part._settings.device.strip().lower().removesuffix(":0") for part in on_devices}) > 1:
        raise InputError(f"the parts are on {' and '.join(sorted(devices))}; choose one with device=")
    inherited = max(on_devices or parts, key=lambda part: part.size)._settings
    return inherited._replace(tol=min(part._settings.tol for part in parts))._replace(**settings)
