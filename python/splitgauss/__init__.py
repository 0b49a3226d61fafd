"""Draws from very large Gaussians given by a precision matrix."""

from . import dask, kernels, likelihoods, models, plot, priors, splittings, terms
from ._analysis import Analysis, analyze
from ._core import __version__
from ._device import DeviceArray
from ._domains import Grid, Mesh
from ._errors import ConvergenceError, DeviceError, InputError, NotPositiveDefiniteError
from ._files import read_graph, read_matrix
from ._fit import fit
from ._fitted import Fit, Prediction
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
    "DeviceArray",
    "DeviceError",
    "Diagnostics",
    "Estimate",
    "Fit",
    "Gaussian",
    "Grid",
    "InputError",
    "Mesh",
    "NotPositiveDefiniteError",
    "Posterior",
    "Prediction",
    "Report",
    "Solution",
    "Summary",
    "Trace",
    "__version__",
    "analyze",
    "dask",
    "diagnose",
    "fit",
    "kernels",
    "likelihoods",
    "mcmc",
    "models",
    "plot",
    "priors",
    "read_graph",
    "read_matrix",
    "solve",
    "splittings",
    "terms",
]
