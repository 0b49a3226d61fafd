//! Summaries, and what is derived from them.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use splitgauss::{Stream, Summary};

use crate::arrays::{Doubles, Vector};
use crate::errors::{exception, released};

/// The mean, sd and sd_error, and the draws that were made.
pub type Columns<'py> = (Vector<'py>, Vector<'py>, Vector<'py>, u64);

pub fn columns(py: Python, Summary { mean, sd, sd_error, draws }: Summary) -> Columns {
    (mean.into_pyarray(py), sd.into_pyarray(py), sd_error.into_pyarray(py), draws)
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Estimator(pub splitgauss::gaussian::Estimator);

#[pymethods]
impl Estimator {
    fn summary<'py>(&self, py: Python<'py>, draws: u64, key: u64, start: u64) -> PyResult<Columns<'py>> {
        Ok(columns(py, released(py, || self.0.summary(draws, Stream::from_key(key), start))?))
    }
}

#[pyfunction]
fn merge_summaries<'py>(py: Python<'py>, shards: Vec<(Doubles, Doubles, Doubles, u64)>) -> PyResult<Columns<'py>> {
    let read = |(mean, sd, error, draws): &(Doubles, Doubles, Doubles, u64)| {
        Ok(Summary { sd_error: error.as_slice()?.to_vec(), draws: *draws, ..marginals(mean, sd)? })
    };
    let shards = shards.iter().map(read).collect::<PyResult<Vec<_>>>()?;
    Ok(columns(py, released(py, || Summary::merge(&shards))?))
}

fn marginals(mean: &Doubles, sd: &Doubles) -> PyResult<Summary> {
    Ok(Summary { mean: mean.as_slice()?.to_vec(), sd: sd.as_slice()?.to_vec(), ..Summary::default() })
}

#[pyfunction]
fn exceedance<'py>(py: Python<'py>, mean: Doubles, sd: Doubles, level: f64) -> PyResult<Vector<'py>> {
    Ok(marginals(&mean, &sd)?.exceedance(level).map_err(exception)?.into_pyarray(py))
}

#[pyfunction]
fn quantile<'py>(py: Python<'py>, mean: Doubles, sd: Doubles, probability: f64) -> PyResult<Vector<'py>> {
    Ok(marginals(&mean, &sd)?.quantile(probability).map_err(exception)?.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Estimator>()?;
    module.add_function(wrap_pyfunction!(exceedance, module)?)?;
    module.add_function(wrap_pyfunction!(quantile, module)?)?;
    module.add_function(wrap_pyfunction!(merge_summaries, module)?)
}
