//! A Python operator as a [`LinearMap`].

use std::any::Any;
use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;
use splitgauss::Result;
use splitgauss::gaussian::{Design, LinearMap};
use splitgauss::runtime::Runtime;

use crate::arrays::{Doubles, Matrix};
use crate::callback::call_python;

/// A `splitgauss._operator.Operator`, whose methods map vectors laid end to end.
pub struct Operator {
    object: Py<PyAny>,
    shape: (usize, usize),
}

impl Operator {
    pub fn wrap(object: Bound<PyAny>) -> PyResult<Arc<dyn LinearMap>> {
        Ok(Arc::new(Self { shape: object.getattr("shape")?.extract()?, object: object.unbind() }))
    }

    /// The object that [`Operator::wrap`] was given.
    pub fn unwrap(py: Python, map: &dyn LinearMap) -> Option<Py<PyAny>> {
        (map as &dyn Any).downcast_ref::<Self>().map(|operator| operator.object.clone_ref(py))
    }

    fn call(&self, method: &str, input: &[f64], output: &mut [f64]) -> Result<()> {
        call_python(|py| {
            let image = self.object.bind(py).call_method1(method, (PyArray1::from_slice(py, input),))?;
            output.copy_from_slice(image.extract::<Doubles>()?.as_slice()?);
            Ok(())
        })
    }
}

impl LinearMap for Operator {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn apply(&self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self.call("apply", x, y)
    }

    fn apply_transpose(&self, y: &[f64], x: &mut [f64]) -> Result<()> {
        self.call("apply_transpose", y, x)
    }
}

/// What `splitgauss._operator.linear_map` returns.
#[derive(FromPyObject)]
pub enum Map<'py> {
    Entries(Matrix<'py>),
    Products(Bound<'py, PyAny>),
}

impl Map<'_> {
    pub fn into_design(self, runtime: &Runtime) -> PyResult<Design> {
        match self {
            Self::Entries(matrix) => matrix.to_csr(runtime).map(Design::Sparse),
            Self::Products(object) => Operator::wrap(object).map(Design::MatrixFree),
        }
    }
}
