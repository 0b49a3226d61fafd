"""What a Gaussian says about its own draws."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Report:
    """How draws are made, and how accurate they are. It prints as a table."""

    method: str
    """The method in use, which is never "auto"; or the splitting, with what was tuned filled in."""
    cycles: int
    """The cycles, or Langevin steps, that one draw takes."""
    spectrum: tuple[float, float]
    """Bounds on the spectrum of the preconditioned precision."""
    covariance_error: float
    """The largest relative error in the variance of any linear functional: truncation plus rounding."""
    rounding: float
    """The part of that error which is rounding."""
    levels: list[int]
    """The unknowns on each level, finest first."""
    work: float
    """Cycles times the entries that a cycle visits, in units of the precision's entries."""
    table: str
    """The report as text."""

    def __repr__(self) -> str:
        return self.table
