"""Draws from very large Gaussians given by a precision matrix."""

from . import dask, kernels, likelihoods, models, plot, splittings
from ._analysis import Analysis, analyze
from ._core import __version__
from ._domains import Grid, Mesh
from ._errors import ConvergenceError, DeviceError, InputError, NotPositiveDefiniteError
from ._files import read_graph, read_matrix
from ._gaussian import Gaussian
from ._mcmc import mcmc
from ._posterior import Posterior
from ._report import Report
from ._solve import Solution, solve
from ._summary import Estimate, Summary
from ._trace import Diagnostics, Trace, diagnose

__all__ = [
    "Analysis",
    "ConvergenceError",
    "DeviceError",
    "Diagnostics",
    "Estimate",
    "Gaussian",
    "Grid",
    "InputError",
    "Mesh",
    "NotPositiveDefiniteError",
    "Posterior",
    "Report",
    "Solution",
    "Summary",
    "Trace",
    "__version__",
    "analyze",
    "dask",
    "diagnose",
    "kernels",
    "likelihoods",
    "mcmc",
    "models",
    "plot",
    "read_graph",
    "read_matrix",
    "solve",
    "splittings",
]
