"""Additive models whose hyperparameters are unknown."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from . import _convert, _core
from ._convert import Doubles, RngLike
from ._errors import InputError
from ._fitted import Fit, about
from .likelihoods import Likelihood, Observations
from .models import _chosen
from .priors import _given
from .terms import Fixed, Term


def fit(
    likelihood: Likelihood,
    terms: Mapping[str, Term],
    draws: int = 1000,
    chains: int = 4,
    rng: RngLike = None,
    *,
    offset: ArrayLike = 0,
    warmup: int | None = None,
    thin: int | None = None,
    method: str = "auto",
    memory: float = 2e9,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Sample a model whose predictor is a sum of `terms`, with all its unknown hyperparameters.

    Print the result for a table and the priors that were used. Chains that have not mixed give a `RuntimeWarning`.

    Args:
        likelihood: One of `likelihoods`. Its own parameters may be priors too.
        terms: Objects from `terms`, by name.
        draws: The draws of each chain, after warm-up.
        chains: The number of chains.
        rng: A seed, a `numpy.random.Generator` (which advances) or None.
        offset: What is added to the predictor: a number, or one for each observation.
        warmup: Iterations before the first draw. By default 150, and more for many hyperparameters or a poor start.
        thin: Iterations for each draw. By default 1, and up to 10 for a small model that mixes slowly.
        method: "cholesky" insists on a factor, "multigrid" does without, and "auto" takes one where it fits.
        memory: The bytes that the draws of large terms may take. Past that, they keep evenly spaced draws.
        threads: How many threads to use. No result depends on it.
        progress: Whether to show progress; by default for long work at a terminal or in a notebook.
    """
    if not isinstance(likelihood, Likelihood):
        raise InputError(f"the likelihood must be one of splitgauss.likelihoods, not {type(likelihood).__name__}")
    if not isinstance(terms, Mapping) or not all(isinstance(name, str) for name in terms):
        raise InputError('terms must be a dictionary by name, such as {"beta": splitgauss.terms.Fixed(X)}')
    for name in (name for name, term in terms.items() if not isinstance(term, Term)):
        raise InputError(f"term {name!r} must be one of splitgauss.terms, not {type(terms[name]).__name__}")
    if isinstance(likelihood, Observations):
        core, rows, unknowns = likelihood._core, [likelihood.y.size], likelihood._unknowns()
    else:
        core, unknowns = likelihood._load(), {}
        rows = [term._observed().shape[0] for term in terms.values() if isinstance(term, Fixed)]
    given = {"dof" if name == "df" else "scale": _given(name, prior) for name, prior in unknowns.items()}
    sized, designs = {}, {}
    for name, term in terms.items():
        with about(name):
            sized[name] = term._sized(rows[0] if rows else None)
            design = sized[name]._observed()
            designs[name] = None if design is None else _convert.matrix("the design", design.copy())
            sized[name]._describe()
    shape = _convert.whole("chains", chains, 1), _convert.whole("draws", draws, 1)
    offsets = _convert.doubles("offset", offset)
    if isinstance(likelihood, Observations):
        likelihood._check_offset(offsets)
    offsets = offsets.flatten()
    run = {
        "chains": shape[0],
        "draws": shape[1],
        "warmup": _convert.optional_whole("warmup", warmup),
        "thin": _convert.optional_whole("thin", thin, 1),
        "offset": offsets,
        "memory": _convert.number("memory", memory),
        "scale": given.get("scale"),
        "dof": given.get("dof"),
    }
    options = _chosen({"method": method, "threads": threads, "progress": progress}).options()
    found = _core.fit(core, [(name, sized[name], designs[name]) for name in terms], run, options, _convert.key(rng))
    for message in found["warnings"]:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    sampled: dict[str, Doubles] = {}
    implied: dict[str, Doubles] = {}
    for name, values, width, is_implied, _ in found["series"]:
        each = () if width is None else sized[name.partition(".")[0]]._shape()
        (implied if is_implied else sampled)[name] = np.reshape(values, (shape[0], -1, *each))
    return Fit(
        **{name: found[name] for name in ("method", "warmup", "thin", "table")},
        priors=dict(found["priors"]),
        accepted=found["accepted"].reshape(shape),
        field_accepted=found["field_accepted"].reshape(shape),
        _sampled=sampled,
        _implied=implied,
        _strides={name: stride for name, *_, stride in found["series"]},
        _terms=sized,
        _designs=designs,
        _offset=offsets,
        _observations=likelihood if isinstance(likelihood, Observations) else None,
    )
