"""Draws from very large Gaussians given by a precision matrix."""

from ._core import __version__
from ._errors import ConvergenceError, DeviceError, InputError, NotPositiveDefiniteError
from ._files import read_matrix
from ._gaussian import Gaussian
from ._report import Report

__all__ = [
    "ConvergenceError",
    "DeviceError",
    "Gaussian",
    "InputError",
    "NotPositiveDefiniteError",
    "Report",
    "__version__",
    "read_matrix",
]
