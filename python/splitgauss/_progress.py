"""A progress line on standard error, for a terminal or a notebook."""

from __future__ import annotations

import sys

_PATIENCE = 20  # polls, at twenty a second
_BAR = 30


class Display:
    """Shows a job's stage. The core calls `show` while a job runs and `clear` when it ends."""

    def __init__(self, *, always: bool) -> None:
        self._always = always
        self._polls = 0
        self._line = ""

    def show(self, stage: str, done: int, total: int) -> None:
        self._polls += 1
        if self._always or (self._polls > _PATIENCE and _is_watched()):
            share = min(done / total, 1) if total else None
            bar = "..." if share is None else f"[{'#' * int(_BAR * share):{_BAR}}] {share:.0%}"
            self._write(f"splitgauss: {stage or 'working'} {bar}")

    def clear(self) -> None:
        self._polls = 0
        self._write("")

    def _write(self, line: str) -> None:
        if line != self._line:
            print(line.ljust(len(self._line)), end="\r", file=sys.stderr, flush=True)
            self._line = line


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def display(progress: bool | None) -> Display | None:
    """The display for a `progress=` argument."""
    return Display(always=bool(progress)) if progress or progress is None else None
