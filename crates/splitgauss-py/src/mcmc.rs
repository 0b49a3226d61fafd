//! The objects of `splitgauss.kernels` as the library's descriptions, their analysis, and their chains.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::mcmc::{self, Kernel, Part, Proposal, Sampler, Target};
use splitgauss::{Scheme, Stream};

use crate::arrays::{Doubles, Vector, to_vec};
use crate::errors::{InputError, exception, released};
use crate::gaussian::Gaussian;
use crate::observer::runtime;
use crate::posterior::Posterior;
use crate::splittings::{Description, scheme};

/// The description of a `splitgauss.kernels.Kernel`.
fn kernel(object: &Bound<PyAny>) -> PyResult<Kernel> {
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
fn settings<'py>(py: Python<'py>, kernel: &Kernel) -> PyResult<Bound<'py, PyDict>> {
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
    let analysis = released(py, || mcmc::analyze(&gaussian.0, &kernel))?;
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

#[derive(FromPyObject)]
pub enum AnyTarget<'py> {
    Gaussian(PyRef<'py, Gaussian>),
    Posterior(PyRef<'py, Posterior>),
}

/// The keywords of `splitgauss.mcmc`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Run<'py> {
    kernel: Option<Bound<'py, PyAny>>,
    draws: usize,
    chains: usize,
    warmup: Option<usize>,
    thin: usize,
    init: Option<Doubles<'py>>,
    keep: Option<Vec<usize>>,
    target_accept: Option<f64>,
    threads: Option<usize>,
    display: Option<Py<PyAny>>,
}

/// The fields of a `splitgauss.Trace`, with its arrays flat.
#[pyfunction]
pub fn run_chains<'py>(
    py: Python<'py>,
    target: AnyTarget<'py>,
    run: Run<'py>,
    key: u64,
) -> PyResult<Bound<'py, PyDict>> {
    let target = match &target {
        AnyTarget::Gaussian(gaussian) => Target::Gaussian(&gaussian.0),
        AnyTarget::Posterior(posterior) => Target::Posterior(&posterior.0),
    };
    let Run { draws, chains, warmup, thin, keep, target_accept, .. } = run;
    let runtime = Some(runtime(run.threads.or(target.reference().options().runtime.threads), run.display));
    let (kernel, init) = (run.kernel.as_ref().map(kernel).transpose()?, to_vec(run.init)?);
    let sampler = Sampler { kernel, draws, chains, warmup, thin, init, keep, target_accept, runtime };
    let trace = released(py, || sampler.run(target, Stream::from_key(key)))?;
    let fields = settings(py, &trace.kernel)?;
    fields.set_item("method", trace.kernel.proposal.to_string())?;
    fields.set_item("warnings", trace.warnings())?;
    fields.set_item("warmup", trace.warmup)?;
    fields.set_item("acceptance", trace.acceptance)?;
    fields.set_item("kept", trace.kept.iter().map(|&unknown| unknown as i64).collect::<Vec<_>>().into_pyarray(py))?;
    fields.set_item("diverging", trace.diverging.into_pyarray(py))?;
    for (name, array) in [("draws", trace.draws), ("mean", trace.mean), ("sd", trace.sd), ("accepted", trace.accepted)]
    {
        fields.set_item(name, array.into_pyarray(py))?;
    }
    Ok(fields)
}

/// R-hat, bulk and tail effective sample size, for each unknown in turn.
#[pyfunction]
pub fn diagnose<'py>(py: Python<'py>, draws: Doubles, shape: [usize; 3]) -> PyResult<Vector<'py>> {
    let draws = draws.as_slice()?;
    let found = released(py, || runtime(None, None).run(|watch| mcmc::diagnose(draws, shape, watch)))?;
    Ok(found.iter().flat_map(|one| [one.rhat, one.ess_bulk, one.ess_tail]).collect::<Vec<_>>().into_pyarray(py))
}
