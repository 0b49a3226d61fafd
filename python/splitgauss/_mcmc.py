"""Markov chains on a Gaussian or a posterior."""

from __future__ import annotations

import warnings
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core, _progress
from ._convert import Doubles, RngLike
from ._errors import InputError
from ._gaussian import Gaussian
from ._posterior import Posterior
from ._trace import Trace
from .kernels import Gibbs, Kernel
from .splittings import Splitting


def mcmc(
    target: Gaussian | Posterior,
    kernel: Kernel | Splitting | None = None,
    draws: int = 1000,
    chains: int = 4,
    rng: RngLike = None,
    *,
    keep: ArrayLike | slice | None = None,
    warmup: int | None = None,
    init: ArrayLike | None = None,
    thin: int = 1,
    target_accept: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Trace:
    """Run chains side by side. Divergences, a bad R-hat and a low ESS each give a `RuntimeWarning`.

    Ctrl-C after warm-up returns the draws so far, with a warning.

    Args:
        target: A `Gaussian` or a `Posterior`.
        kernel: One of `kernels`, or a splitting for `Gibbs`. By default `SplitHMC`, or the best that
            products with A allow. On a posterior those are built on the Laplace approximation.
        draws: The draws of each chain, after warm-up.
        chains: The number of chains.
        rng: A seed, a `numpy.random.Generator` (which advances) or None.
        keep: The unknowns whose draws are kept: indices, a mask or a slice. By default all, or as many
            evenly spaced ones as fit in 1 GB. Means and deviations cover every unknown.
        warmup: Iterations before the first draw, in which a step that was left out adapts. By default
            100 to 500 on the Laplace approximation; otherwise half as many as follow, from 200 to 1000; none
            where chains start in equilibrium; and for `AcceleratedLangevin` at least as many as it needs to settle.
        init: The start, of shape (n,) or (chains, n). By default, draws from the Gaussian that the kernel is
            built on.
        thin: Iterations for each draw.
        target_accept: The acceptance rate that a tuned step aims for; by default the best for the kernel.
        threads: How many threads to use. No result depends on it.
        progress: Whether to show progress; by default, as for the Gaussian.
        checkpoint: A file that keeps the run's state. If it exists, the run goes on from it, to the draws
            that it would have made with no pause.
    """
    if not isinstance(checkpoint, str | PathLike | None):
        raise InputError(f"checkpoint must be a path, not {checkpoint!r}")
    run = settings(
        target,
        kernel,
        draws,
        chains,
        keep=keep,
        warmup=warmup,
        init=init,
        thin=thin,
        target_accept=target_accept,
        threads=threads,
        progress=progress,
    )
    fields, messages = _core.run_chains(target._core, run, _convert.key(rng), rng is not None, checkpoint)
    if (made := fields["shape"][1]) < run["draws"]:
        messages.insert(0, f"interrupted: the trace holds the first {made} of {run['draws']} draws of each chain")
    return _trace(fields, messages)


def settings(
    target: Gaussian | Posterior,
    kernel: Kernel | Splitting | None,
    draws: int,
    chains: int,
    *,
    keep: ArrayLike | slice | None = None,
    warmup: int | None = None,
    init: ArrayLike | None = None,
    thin: int = 1,
    target_accept: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> dict[str, Any]:
    """The keywords of `mcmc`, checked, as the core takes them."""
    if not isinstance(target, Gaussian | Posterior):
        raise InputError(f"the target must be a splitgauss.Gaussian or Posterior, not {type(target).__name__}")
    own = (target if isinstance(target, Gaussian) else target.prior)._settings
    shape = _convert.whole("chains", chains, 1), _convert.whole("draws", draws, 1)
    return {
        "kernel": Gibbs(kernel) if isinstance(kernel, Splitting) else kernel,
        "chains": shape[0],
        "draws": shape[1],
        "warmup": _convert.optional_whole("warmup", warmup),
        "thin": _convert.whole("thin", thin, 1),
        "init": None if init is None else _starts(init, shape[0], target.size),
        "keep": None if keep is None else _kept(keep, target.size),
        "target_accept": _convert.optional_real("target_accept", target_accept),
        "threads": _convert.optional_whole("threads", threads, 1),
        "display": _progress.display(own.progress if progress is None else progress),
    }


def warm_up(target: Gaussian | Posterior, run: dict[str, Any], key: int, bounds: list[tuple[int, int]]) -> list[bytes]:
    """Warm up all the chains of `run`, and return the state of those from `first` up to `end`, for each of `bounds`."""
    return _core.warm_up_chains(target._core, run, key, bounds)


def resume(target: Gaussian | Posterior, run: dict[str, Any], state: bytes) -> dict[str, Any]:
    """The draws of the chains in one state from `warm_up`, as a part for `merge`."""
    return _core.resume_chains(target._core, run, state)


def merge(parts: list[dict[str, Any]]) -> Trace:
    """The trace of all the chains of `parts`, in their order, with its warnings."""
    fields, messages = _core.merge_chains(parts)
    tuned = ("method", "step_size", "n_steps", "jitter", "omega", "degree")
    return _trace(fields | {name: parts[0][name] for name in tuned}, messages, stacklevel=4)


def _trace(fields: dict[str, Any], messages: list[str], stacklevel: int = 3) -> Trace:
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
    shape = fields.pop("shape")
    del fields["between"]
    shapes = {"draws": (*shape, fields["kept"].size), "accepted": shape, "diverging": shape}
    return Trace(**fields | {name: fields[name].reshape(shaped) for name, shaped in shapes.items()})


def _starts(init: ArrayLike, chains: int, size: int) -> Doubles:
    array = _convert.doubles("init", init)
    if array.shape not in ((), (size,), (1, size), (chains, size)):
        raise InputError(f"init has shape {array.shape}, not ({size},) or ({chains}, {size})")
    return array.ravel() if array.ndim else np.full(size, array)


def _kept(keep: ArrayLike | slice, size: int) -> list[int]:
    try:
        index = keep if isinstance(keep, slice) else np.asarray(keep)
        return [] if np.size(index) == 0 else list(np.arange(size)[index].ravel().tolist())  # type: ignore[arg-type]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"keep must pick some of the {size} unknowns: {error}") from None
