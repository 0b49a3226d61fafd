//! Likelihoods and posteriors.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;
use splitgauss::Error;
use splitgauss::model::likelihood::{self, Custom};

use crate::arrays::{Doubles, Matrix};
use crate::errors::{InputError, released};
use crate::gaussian::Gaussian;
use crate::splittings::vector_from;

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Likelihood(Arc<dyn likelihood::Likelihood>);

/// Copies what a callback returned, which the Python half has checked, to where it is wanted.
fn fill(out: &mut [f64], values: Option<Doubles>) -> PyResult<()> {
    let values = values.as_ref().map(Doubles::as_slice).transpose()?.filter(|values| values.len() == out.len());
    out.copy_from_slice(values.ok_or_else(|| InputError::new_err("the likelihood's result has the wrong size"))?);
    Ok(())
}

#[pymethods]
impl Likelihood {
    /// `batch` maps several η end to end, their number and whether gradients are wanted, to values and gradients.
    #[staticmethod]
    fn custom(batch: Py<PyAny>, curvature: Option<Py<PyAny>>) -> Self {
        let mut custom = Custom::batched(move |etas, gradients, values| {
            Python::attach(|py| {
                let arguments = (PyArray1::from_slice(py, etas), values.len(), gradients.is_some());
                let (found, slopes) = batch.bind(py).call1(arguments)?.extract()?;
                fill(values, found).and_then(|()| gradients.map_or(Ok(()), |gradients| fill(gradients, slopes)))
            })
            .map_err(Error::callback)
        });
        if let Some(curvature) = curvature {
            let call = move |eta: &[f64]| vector_from(|py| curvature.bind(py).call1((PyArray1::from_slice(py, eta),)));
            custom = custom.with_curvature(call);
        }
        Self(Arc::new(custom))
    }
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Posterior(pub splitgauss::model::Posterior);

#[pymethods]
impl Posterior {
    #[new]
    fn new(
        py: Python,
        prior: &Gaussian,
        likelihood: &Likelihood,
        design: Option<Matrix>,
        offset: Doubles,
    ) -> PyResult<Self> {
        let design = design.map(|design| design.to_csr(&prior.0.options().runtime)).transpose()?;
        let offset = offset.as_slice()?;
        released(py, || splitgauss::model::Posterior::new(prior.0.clone(), likelihood.0.clone(), design, offset))
            .map(Self)
    }
}
