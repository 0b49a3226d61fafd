//! The objects of `splitgauss.kernels` as the library's descriptions, their analysis, and diagnostics.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::Scheme;
use splitgauss::mcmc::{self, Kernel, Part, Proposal};

use crate::arrays::{Doubles, Vector};
use crate::errors::{InputError, exception, released, released_sized};
use crate::gaussian::Gaussian;
use crate::observer::runtime;
use crate::splittings::{Description, scheme};

/// The description of a `splitgauss.kernels.Kernel`.
pub fn kernel(object: &Bound<PyAny>) -> PyResult<Kernel> {
    let fields = Description::of(object, "kernels", "Kernel")?;
    let kind: String = fields.need("kind")?;
    let proposal = match Proposal::named(&kind) {
        Some(proposal) => proposal,
        None if kind == "Theta" => Proposal::Theta(fields.need("theta")?),
        None => return Err(InputError::new_err(format!("{kind} is no kernel"))),
    };
    let preconditioner = fields.get::<Bound<PyAny>>("preconditioner")?.as_ref().map(scheme).transpose()?;
    let (step_size, n_steps, jitter) = (fields.get("step_size")?, fields.get("n_steps")?, fields.get("jitter")?);
    Ok(Kernel { proposal, step_size, n_steps, preconditioner, jitter })
}

#[pyfunction]
pub fn check_kernel(object: &Bound<PyAny>) -> PyResult<()> {
    kernel(object)?.check().map_err(exception)
}

/// What was tuned, as the first fields of a `Trace` or an `Analysis`.
pub fn settings<'py>(py: Python<'py>, kernel: &Kernel) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("step_size", kernel.step_size)?;
    fields.set_item("n_steps", kernel.n_steps)?;
    fields.set_item("jitter", kernel.jitter)?;
    fields.set_item("omega", kernel.preconditioner.as_ref().and_then(Scheme::omega))?;
    let degree = if let Some(Scheme::Chebyshev { degree, .. }) = kernel.preconditioner { degree } else { None };
    fields.set_item("degree", degree).map(|()| fields)
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Operators(mcmc::Operators);

#[pymethods]
impl Operators {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn apply<'py>(&self, py: Python<'py>, part: &str, transpose: bool, x: Doubles) -> PyResult<Vector<'py>> {
        let (x, parts) = (x.as_slice()?, [("M", Part::M), ("N", Part::N)]);
        let part = parts.iter().find(|named| named.0 == part).map_or(Part::EffectivePrecision, |named| named.1);
        Ok(released(py, || self.0.apply(part, transpose, x))?.into_pyarray(py))
    }
}

/// The fields of a `splitgauss.Analysis`.
#[pyfunction]
pub fn analyze<'py>(gaussian: &Gaussian, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let (py, kernel) = (object.py(), kernel(object)?);
    let entries = gaussian.0.precision().sparse().map(|matrix| matrix.nnz());
    let analysis = released_sized(py, entries, || mcmc::analyze(&gaussian.0, &kernel))?;
    let fields = settings(py, &analysis.kernel)?;
    fields.set_item("rate", analysis.rate)?;
    fields.set_item("chebyshev_rate", analysis.chebyshev_rate)?;
    fields.set_item("spectrum", analysis.spectrum.map(|spectrum| (spectrum.least, spectrum.largest)))?;
    fields.set_item("acceptance", analysis.acceptance)?;
    fields.set_item("jump", analysis.jump)?;
    fields.set_item("bias", analysis.bias)?;
    fields.set_item("autocorrelation_time", analysis.autocorrelation_time)?;
    fields.set_item("work", analysis.work)?;
    fields.set_item("table", analysis.to_string())?;
    fields.set_item("_operators", Operators(analysis.operators)).map(|()| fields)
}

/// R-hat, bulk and tail effective sample size, for each unknown in turn.
#[pyfunction]
pub fn diagnose<'py>(py: Python<'py>, draws: Doubles, shape: [usize; 3]) -> PyResult<Vector<'py>> {
    let draws = draws.as_slice()?;
    let found =
        released_sized(py, Some(draws.len()), || runtime(None, None).run(|watch| mcmc::diagnose(draws, shape, watch)))?;
    Ok(found.iter().flat_map(|one| [one.rhat, one.ess_bulk, one.ess_tail]).collect::<Vec<_>>().into_pyarray(py))
}
