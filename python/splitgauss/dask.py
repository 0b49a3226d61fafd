"""Draws, summaries and chains on a Dask cluster. They need `pip install 'splitgauss[dask]'`.

Work goes to the current `distributed.Client`, or with none to Dask's threads. The calling process freezes the plan, so
the results are those of one machine however they are chunked, and whichever workers are lost on the way.
"""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core, _mcmc
from ._convert import Doubles, RngLike
from ._errors import InputError
from ._gaussian import Gaussian
from ._operator import MapLike
from ._posterior import Posterior
from ._shipping import Shipment, in_turn
from ._summary import Columns, Request, Summary
from ._trace import Trace
from .kernels import Kernel
from .splittings import Splitting

if TYPE_CHECKING:
    from dask.array.core import Array

__all__ = ["mcmc", "sample", "summary"]

_CHUNK_BYTES = 128 << 20
# The core makes up to this many draws side by side, so a chunk wastes least as a multiple of it.
_BATCH = 16
_MERGED_AT_ONCE = 8
_TASKS_A_WORKER = 8


def sample(gaussian: Gaussian, size: int, rng: RngLike = None, *, chunks: int | None = None, start: int = 0) -> Array:
    """The draws of `gaussian.sample(size, rng, start=start)`, as a lazy Dask array of shape (size, n).

    Args:
        gaussian: The Gaussian. It is set up now, and then once on each worker.
        size: How many draws.
        rng: A seed, a `numpy.random.Generator` (which advances now) or None.
        chunks: The draws in each task; by default about 128 MiB of them, and at most 1,024.
        start: The number of the first draw.
    """
    _check(gaussian)
    from dask.array.core import map_blocks

    size, start, key = _convert.whole("size", size), _convert.whole("start", start), _convert.key(rng)
    if chunks is None:
        fitting = min(max(_CHUNK_BYTES // (8 * gaussian.size), 4), 1024)
        chunks = fitting - fitting % (_BATCH if fitting >= _BATCH else 4)
    counts = tuple(count for _, count in _spans(start, size, chunks)) or (0,)
    shipment, meta = Shipment(gaussian.prepare()).delayed(), np.empty((0, 0))
    draws: Array = map_blocks(_draws, shipment, key, start, chunks=(counts, (gaussian.size,)), dtype=float, meta=meta)
    return draws


def _draws(shipment: Shipment, key: int, start: int, block_info: Any = None) -> Doubles:
    first, end = map(int, block_info[None]["array-location"][0])
    with in_turn(shipment):
        gaussian: Gaussian = shipment.open()
        return gaussian._core.sample(end - first, key, start + first).reshape(end - first, gaussian.size)


def summary(
    gaussian: Gaussian,
    draws: int = 200,
    rng: RngLike = None,
    *,
    of: MapLike | None = None,
    above: ArrayLike = (),
    start: int = 0,
    chunks: int | None = None,
) -> Summary:
    """The result of `gaussian.summary` with the same arguments, with its draws shared among the workers.

    A summary that is exact needs no draws, and is made in this process. `chunks` is the number of draws in each task:
    by default enough to give each worker about eight tasks.
    """
    _check(gaussian)
    from dask.delayed import delayed

    request = Request.of(draws, rng, of, above, start)
    by_default = _BATCH * max(1, request.draws // (_TASKS_A_WORKER * _workers() * _BATCH))
    spans = _spans(request.start, request.draws, by_default if chunks is None else chunks)
    columns = gaussian._core.exact_summary(request.rows, request.draws)
    if columns is None:
        shipments = Shipment(gaussian).delayed(), Shipment(request.rows).delayed()
        shards = [delayed(_shard)(*shipments, count, request.key, first) for first, count in spans]
        while len(shards) > 1:
            firsts = range(0, len(shards), _MERGED_AT_ONCE)
            shards = [delayed(_merged)(*shards[first : first + _MERGED_AT_ONCE]) for first in firsts]
        columns = cast(Columns, shards[0].compute())
    return Summary(*columns, above=request.levels)


def _shard(gaussian: Shipment, rows: Shipment, draws: int, key: int, start: int) -> Columns:
    with in_turn(gaussian, rows):
        estimator = gaussian.once("estimator", rows.token, lambda: gaussian.open()._core.estimator(rows.open()))
        return cast(Columns, estimator.summary(draws, key, start))


def _merged(*shards: Columns) -> Columns:
    return _core.merge_summaries(_convert.aligned(list(shards)))


def mcmc(
    target: Gaussian | Posterior,
    kernel: Kernel | Splitting | None = None,
    draws: int = 1000,
    chains: int = 4,
    rng: RngLike = None,
    *,
    chunks: int | None = None,
    keep: ArrayLike | slice | None = None,
    warmup: int | None = None,
    init: ArrayLike | None = None,
    thin: int = 1,
    target_accept: float | None = None,
    threads: int | None = None,
) -> Trace:
    """The result of `splitgauss.mcmc` with the same arguments, with its chains spread over the workers.

    The chains tune together, so one task warms them all up. `chunks` is the number of chains in each task after that;
    by default they are shared evenly among the workers.
    """
    _need_dask()
    from dask.base import compute
    from dask.delayed import delayed

    tuning: dict[str, Any] = {"warmup": warmup, "init": init, "thin": thin, "target_accept": target_accept}
    run = _mcmc.settings(target, kernel, draws, chains, keep=keep, threads=threads, progress=False, **tuning)
    evenly = -(-run["chains"] // _workers())
    bounds = [(first, first + count) for first, count in _spans(0, run["chains"], evenly if chunks is None else chunks)]
    shipments = Shipment(target).delayed(), Shipment(run).delayed()
    states = delayed(_warm_up)(*shipments, _convert.key(rng), bounds)
    parts = compute(*(delayed(_resume)(*shipments, states[part]) for part in range(len(bounds))))
    return _mcmc.merge(_convert.aligned(list(parts)))


def _warm_up(target: Shipment, run: Shipment, key: int, bounds: list[tuple[int, int]]) -> list[bytes]:
    with in_turn(target, run):
        return _mcmc.warm_up(target.open(), run.open(), key, bounds)


def _resume(target: Shipment, run: Shipment, state: bytes) -> dict[str, Any]:
    with in_turn(target, run):
        return _mcmc.resume(target.open(), run.open(), bytes(state))


def _workers() -> int:
    try:
        from distributed import get_client

        return max(len(get_client().nthreads()), 1)
    except (ImportError, ValueError):
        return 1


def _spans(start: int, count: int, chunks: int) -> list[tuple[int, int]]:
    """The first number and the length of each chunk."""
    end, length = _convert.whole("the number of the last draw", start + count), _convert.whole("chunks", chunks, 1)
    return [(first, min(length, end - first)) for first in range(start, end, length)]


def _need_dask() -> None:
    if importlib.util.find_spec("dask") is None:
        raise ImportError("splitgauss.dask needs Dask: pip install 'splitgauss[dask]'")


def _check(gaussian: Gaussian) -> None:
    _need_dask()
    if not isinstance(gaussian, Gaussian):
        raise InputError(f"the first argument must be a splitgauss.Gaussian, not {type(gaussian).__name__}")
