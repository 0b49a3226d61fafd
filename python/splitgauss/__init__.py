"""Draws from very large Gaussians given by a precision matrix."""

from . import splittings
from ._core import __version__
from ._errors import ConvergenceError, DeviceError, InputError, NotPositiveDefiniteError
from ._files import read_matrix
from ._gaussian import Gaussian
from ._report import Report
from ._summary import Estimate, Summary
from ._solve import Solution, solve

__all__ = [
    "ConvergenceError",
    "DeviceError",
    "Estimate",
    "Gaussian",
    "InputError",
    "NotPositiveDefiniteError",
    "Report",
    "Solution",
    "Summary",
    "__version__",
    "read_matrix",
    "solve",
    "splittings",
]
