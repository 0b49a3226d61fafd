"""Keeps the core's threads out of the user's functions once Python ends.

Before 3.14, Python ends a thread that wants the interpreter after that point, and the process aborts if that thread
has Rust beneath it. It happens when a daemon thread, such as a Dask worker's, is still in a job at exit.
"""

from __future__ import annotations

import atexit
import functools
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_PATIENCE = 1.0  # seconds
_ENDED = threading.Event()
_RUNNING: list[None] = []


def callback(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Marks a function that the core calls from its own threads."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if _ENDED.is_set():
            threading.Event().wait()
        _RUNNING.append(None)
        try:
            return function(*arguments, **keywords)
        finally:
            _RUNNING.pop()

    return call


class _End:
    def __del__(self) -> None:
        _ENDED.set()
        deadline = time.monotonic() + _PATIENCE
        while _RUNNING and time.monotonic() < deadline:
            time.sleep(1e-3)


# `atexit` drops its arguments after the last handler, so other handlers can still run jobs.
atexit.register(id, _End())
