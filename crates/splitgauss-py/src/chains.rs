//! Runs of chains: whole, or warmed up in one place, continued in several, and merged.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use splitgauss::Stream;
use splitgauss::mcmc::{Checkpoint, Kernel, Proposal, Sampler, Target, Trace};
use splitgauss_io::Seeding;

use crate::arrays::{Doubles, to_vec};
use crate::errors::{file_exception, released};
use crate::gaussian::Gaussian;
use crate::mcmc::{kernel, settings};
use crate::observer::runtime;
use crate::posterior::Posterior;

#[derive(FromPyObject)]
enum AnyTarget<'py> {
    Gaussian(PyRef<'py, Gaussian>),
    Posterior(PyRef<'py, Posterior>),
}

impl AnyTarget<'_> {
    fn get(&self) -> Target<'_> {
        match self {
            Self::Gaussian(gaussian) => Target::Gaussian(&gaussian.0),
            Self::Posterior(posterior) => Target::Posterior(&posterior.0),
        }
    }
}

/// The keywords of `splitgauss.mcmc`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Run<'py> {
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

impl Run<'_> {
    fn sampler(self, target: Target) -> PyResult<Sampler> {
        let Run { draws, chains, warmup, thin, keep, target_accept, .. } = self;
        let runtime = Some(runtime(self.threads.or(target.reference().options().runtime.threads), self.display));
        let (kernel, init) = (self.kernel.as_ref().map(kernel).transpose()?, to_vec(self.init)?);
        Ok(Sampler { kernel, draws, chains, warmup, thin, init, keep, target_accept, runtime })
    }
}

/// The fields of a `splitgauss.Trace` with its arrays flat, its shape, and the spread between its chains.
fn fields(py: Python<'_>, trace: Trace) -> PyResult<Bound<'_, PyDict>> {
    let fields = settings(py, &trace.kernel)?;
    fields.set_item("method", trace.kernel.proposal.to_string())?;
    fields.set_item("shape", (trace.chains, trace.length))?;
    fields.set_item("warmup", trace.warmup)?;
    fields.set_item("acceptance", trace.acceptance)?;
    fields.set_item("kept", trace.kept.iter().map(|&unknown| unknown as i64).collect::<Vec<_>>().into_pyarray(py))?;
    fields.set_item("diverging", trace.diverging.into_pyarray(py))?;
    let Trace { draws, mean, sd, between, accepted, .. } = trace;
    for (name, array) in [("draws", draws), ("mean", mean), ("sd", sd), ("between", between), ("accepted", accepted)] {
        fields.set_item(name, array.into_pyarray(py))?;
    }
    Ok(fields)
}

/// The reverse of [`fields`], but for the kernel.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Fields<'py> {
    shape: (usize, usize),
    warmup: usize,
    acceptance: f64,
    kept: PyReadonlyArray1<'py, i64>,
    diverging: PyReadonlyArray1<'py, bool>,
    draws: Doubles<'py>,
    mean: Doubles<'py>,
    sd: Doubles<'py>,
    between: Doubles<'py>,
    accepted: Doubles<'py>,
}

impl Fields<'_> {
    fn trace(&self) -> Trace {
        let Self { shape: (chains, length), warmup, acceptance, .. } = *self;
        let [draws, mean, sd, between, accepted] =
            [&self.draws, &self.mean, &self.sd, &self.between, &self.accepted].map(|array| array.as_array().to_vec());
        let kept = self.kept.as_array().iter().map(|&unknown| unknown as usize).collect();
        let (kernel, diverging) = (Kernel::new(Proposal::SplitHmc), self.diverging.as_array().to_vec());
        Trace { kernel, chains, length, warmup, kept, draws, mean, sd, between, acceptance, accepted, diverging }
    }
}

type Warned<'py> = (Bound<'py, PyDict>, Vec<String>);

fn with_warnings(py: Python<'_>, trace: Trace, threads: Option<usize>) -> PyResult<Warned<'_>> {
    let warnings = released(py, || trace.warnings(&runtime(threads, None)))?;
    Ok((fields(py, trace)?, warnings))
}

/// A whole run, or as much of it as came before Ctrl-C.
#[pyfunction]
fn run_chains<'py>(
    py: Python<'py>,
    target: AnyTarget<'py>,
    run: Run<'py>,
    key: u64,
    is_given: bool,
    checkpoint: Option<PathBuf>,
) -> PyResult<Warned<'py>> {
    let (target, seeding) =
        (target.get(), if is_given { Seeding::Given } else { Seeding::Random }(Stream::from_key(key)));
    let sampler = run.sampler(target)?;
    let (trace, outcome) = py.detach(|| splitgauss_io::run_chains(&sampler, target, seeding, checkpoint.as_deref()));
    match (trace, outcome.map_err(file_exception)) {
        (_, Err(error)) if !error.is_instance_of::<PyKeyboardInterrupt>(py) => Err(error),
        (Some(trace), _) => with_warnings(py, trace, sampler.runtime.and_then(|runtime| runtime.threads)),
        (None, outcome) => Err(outcome.expect_err("a run that ends has draws")),
    }
}

/// The state after warm-up of each range of chains in `bounds`.
#[pyfunction]
fn warm_up_chains<'py>(
    py: Python<'py>,
    target: AnyTarget<'py>,
    run: Run<'py>,
    key: u64,
    bounds: Vec<(usize, usize)>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let (target, sampler) = (target.get(), run.sampler(target.get())?);
    let states = released(py, || {
        let whole = sampler.warm_up(target, Stream::from_key(key))?;
        bounds.iter().map(|&(first, end)| Ok(whole.select(first..end)?.to_bytes())).collect::<Result<Vec<_>, _>>()
    })?;
    Ok(states.iter().map(|state| PyBytes::new(py, state)).collect())
}

#[pyfunction]
fn resume_chains<'py>(
    py: Python<'py>,
    target: AnyTarget<'py>,
    run: Run<'py>,
    state: &[u8],
) -> PyResult<Bound<'py, PyDict>> {
    let (target, sampler) = (target.get(), run.sampler(target.get())?);
    fields(py, released(py, || sampler.resume(target, &Checkpoint::from_bytes(state)?))?)
}

/// The kernel's fields in the result are to be taken from any of the `parts`.
#[pyfunction]
fn merge_chains<'py>(py: Python<'py>, parts: Vec<Fields<'py>>) -> PyResult<Warned<'py>> {
    let parts = parts.iter().map(Fields::trace).collect();
    with_warnings(py, released(py, || Trace::merge(parts))?, None)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(run_chains, module)?)?;
    module.add_function(wrap_pyfunction!(warm_up_chains, module)?)?;
    module.add_function(wrap_pyfunction!(resume_chains, module)?)?;
    module.add_function(wrap_pyfunction!(merge_chains, module)?)
}
