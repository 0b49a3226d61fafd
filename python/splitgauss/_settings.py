"""A Gaussian's keywords, as they are kept and pickled."""

from __future__ import annotations

from numbers import Real
from typing import NamedTuple

from . import _convert, _core, _progress
from ._errors import InputError
from .splittings import Splitting


class Settings(NamedTuple):
    """The keywords of `Gaussian` that do not change the distribution."""

    method: str | Splitting
    tol: float
    expected_draws: int
    max_cycles: int | None
    threads: int | None
    device: str
    progress: bool | None

    def options(self) -> _core.Options:
        if not isinstance(self.tol, (float, Real)):
            raise InputError(f"tol must be a number, not {self.tol!r}")
        return _core.Options(
            self.method if isinstance(self.method, Splitting) else str(self.method),
            float(self.tol),
            _convert.whole("expected_draws", self.expected_draws),
            _convert.optional_whole("max_cycles", self.max_cycles, 1),
            _convert.optional_whole("threads", self.threads, 1),
            str(self.device),
            _progress.display(self.progress),
        )
