//! Likelihoods and posteriors.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;

use splitgauss::Error;
use splitgauss::model::likelihood::{self, Custom, Observations};

use crate::arrays::{Doubles, Matrix, Vector};
use crate::callback::{call_python, vector_from};
use crate::errors::{InputError, released, released_sized};
use crate::gaussian::Gaussian;

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Likelihood(pub Arc<dyn likelihood::Likelihood>);

impl Likelihood {
    /// Its rows, which a custom one lacks.
    pub fn observations(&self) -> PyResult<&Observations> {
        self.0.observations().ok_or_else(|| InputError::new_err("a custom likelihood has no rows"))
    }
}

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
    fn custom(batch: Py<PyAny>, curvature: Option<Py<PyAny>>, check: bool) -> Self {
        let mut custom = Custom::batched(move |etas, gradients, values| {
            call_python(|py| {
                let arguments = (PyArray1::from_slice(py, etas), values.len(), gradients.is_some());
                let (found, slopes) = batch.bind(py).call1(arguments)?.extract()?;
                fill(values, found).and_then(|()| gradients.map_or(Ok(()), |gradients| fill(gradients, slopes)))
            })
        });
        if let Some(curvature) = curvature {
            let call = move |eta: &[f64]| vector_from(|py| curvature.bind(py).call1((PyArray1::from_slice(py, eta),)));
            custom = custom.with_curvature(call);
        }
        Self(Arc::new(if check { custom } else { custom.unchecked() }))
    }

    /// `sizes` are the deviations, scales, exposures or trials, and `shape` is the dispersion or the degrees of freedom.
    #[staticmethod]
    fn built_in(py: Python, family: &str, y: Doubles, sizes: Doubles, shape: f64) -> PyResult<Self> {
        let (y, sizes) = (y.as_slice()?, sizes.as_slice()?);
        let observations = released(py, || match family {
            "Normal" => Observations::normal(y, sizes),
            "Poisson" => Observations::poisson(y, sizes),
            "Binomial" => Observations::binomial(y, sizes),
            "NegativeBinomial" => Observations::negative_binomial(y, shape, sizes),
            "StudentT" => Observations::student_t(y, shape, sizes),
            _ => Err(Error::Input(format!("{family} is no likelihood"))),
        })?;
        Ok(Self(Arc::new(observations)))
    }

    fn check_gradient(&self, py: Python, eta: Doubles) -> PyResult<()> {
        let eta = eta.as_slice()?;
        released(py, || likelihood::check_gradient(&*self.0, eta))
    }

    /// The log density of each observation, for each η laid end to end.
    fn pointwise<'py>(&self, py: Python<'py>, etas: Doubles) -> PyResult<Vector<'py>> {
        let (etas, observations) = (etas.as_slice()?, self.observations()?);
        let (mut values, rows) = (vec![0.0; etas.len()], observations.y().len());
        for (eta, values) in etas.chunks_exact(rows).zip(values.chunks_mut(rows)) {
            observations.pointwise(eta, observations.parameters(), values);
        }
        Ok(PyArray1::from_vec(py, values))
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

    fn laplace(&self, py: Python) -> PyResult<Gaussian> {
        let entries = self.0.prior().precision().sparse().map(|matrix| matrix.nnz() + self.0.design().nnz());
        released_sized(py, entries, || self.0.laplace()).map(Gaussian)
    }
}
