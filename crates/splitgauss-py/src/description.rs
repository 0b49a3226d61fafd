//! What describes a Gaussian, as the dictionaries that the Python half builds and pickles.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::gaussian::{Builder, MatrixFree, Plan, ShiftParts, Terms};
use splitgauss::runtime::Runtime;
use splitgauss::sparse::Symmetric;
use splitgauss::{Csr, Gaussian, NullSpace, Triangle};

use crate::arrays::{Doubles, Matrix, to_scipy, to_vec};
use crate::errors::{exception, released, released_sized};
use crate::operator::Operator;

#[derive(FromPyObject)]
enum Null<'py> {
    Columns(Matrix<'py>),
    Components(#[expect(dead_code, reason = "the Python half has checked the word")] String),
}

/// A `splitgauss._description.Description`.
#[derive(FromPyObject)]
pub struct Description<'py> {
    precision: Option<Matrix<'py>>,
    triangle: Option<String>,
    low_rank: Option<Matrix<'py>>,
    matrix_free: Vec<(Bound<'py, PyAny>, Option<Doubles<'py>>)>,
    null_space: Option<Null<'py>>,
    constraints: Option<(Matrix<'py>, Doubles<'py>)>,
    spectrum: Option<(f64, f64)>,
    preconditioner: Option<Matrix<'py>>,
    mean: Option<Doubles<'py>>,
    shift: Option<Doubles<'py>>,
    plan: Option<StoredPlan<'py>>,
    observed: Option<Matrix<'py>>,
    shift_parts: Option<(Doubles<'py>, Doubles<'py>)>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct StoredPlan<'py> {
    method: String,
    spectrum: (f64, f64),
    cycles: usize,
    sweeps: Option<usize>,
    rounding: f64,
    fingerprint: u64,
    analysed: Option<Matrix<'py>>,
    mean: Doubles<'py>,
}

impl Description<'_> {
    /// The Gaussian that `builder` describes once it is given all of this.
    pub fn build(self, py: Python, mut builder: Builder, runtime: &Runtime) -> PyResult<Gaussian> {
        let entries =
            self.precision.as_ref().filter(|_| self.matrix_free.is_empty() && self.plan.is_none()).map(Matrix::entries);
        let csr = |matrix: Option<Matrix>| matrix.map(|matrix| matrix.to_csr(runtime)).transpose();
        let term = |(object, weights)| {
            Ok(MatrixFree { map: Operator::wrap(object)?, weights: to_vec(weights)?.map(Arc::new) })
        };
        let matrix_free = self.matrix_free.into_iter().map(term).collect::<PyResult<Vec<_>>>()?;
        if self.precision.is_some() || !matrix_free.is_empty() {
            builder =
                builder.precision(Terms { sparse: csr(self.precision)?, low_rank: csr(self.low_rank)?, matrix_free });
        }
        builder = builder.null_space(match self.null_space {
            Some(Null::Columns(columns)) => Some(NullSpace::Columns(columns.to_csr(runtime)?)),
            Some(Null::Components(_)) => Some(NullSpace::Components),
            None => None,
        });
        if let Some((rows, values)) = self.constraints {
            builder = builder.constraints(rows.to_csr(runtime)?, values.as_slice()?.to_vec());
        }
        if let Some((mean, shift)) = self.shift_parts {
            builder = builder.shift_parts(ShiftParts {
                prior_mean: mean.as_slice()?.to_vec(),
                data_shift: shift.as_slice()?.to_vec(),
            });
        }
        if let Some(StoredPlan { method, spectrum, cycles, sweeps, rounding, fingerprint, analysed, mean }) = self.plan
        {
            let check = |matrix| released(py, || runtime.run(|_| Symmetric::new(matrix, None).map(Arc::new)));
            let (method, analysed) = (method.parse().map_err(exception)?, csr(analysed)?.map(check).transpose()?);
            let plan = Plan { method, spectrum, cycles, sweeps, rounding, fingerprint, analysed };
            builder = builder.plan(plan, mean.as_slice()?.to_vec());
        }
        let triangle = self.triangle.as_deref().map(str::parse::<Triangle>).transpose().map_err(exception)?;
        let builder = builder.triangle(triangle).spectrum(self.spectrum).preconditioner(csr(self.preconditioner)?);
        let builder = builder.mean(to_vec(self.mean)?).shift(to_vec(self.shift)?);
        let builder = builder.observed_since_root(csr(self.observed)?);
        released_sized(py, entries, || builder.build_lazily())
    }
}

/// The fields of a description, with SciPy arrays for its matrices. With `covariance` false, only the centre and the plan.
pub fn fields<'py>(py: Python<'py>, gaussian: &Gaussian, covariance: bool) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    let matrix = |matrix: Option<&Csr>| matrix.map(|matrix| to_scipy(py, matrix)).transpose();
    let vector = |values: Option<&[f64]>| values.map(|values| PyArray1::from_slice(py, values));
    fields.set_item("mean", vector(gaussian.given_mean()))?;
    fields.set_item("shift", vector(gaussian.shift()))?;
    if let Some((plan, mean)) = released(py, || gaussian.plan_for_copy())? {
        let stored = PyDict::new(py);
        stored.set_item("method", plan.method.to_string())?;
        stored.set_item("spectrum", plan.spectrum)?;
        stored.set_item("cycles", plan.cycles)?;
        stored.set_item("sweeps", plan.sweeps)?;
        stored.set_item("rounding", plan.rounding)?;
        stored.set_item("fingerprint", plan.fingerprint)?;
        stored.set_item("analysed", matrix(plan.analysed.as_deref().map(AsRef::as_ref))?)?;
        stored.set_item("mean", vector(Some(mean)))?;
        fields.set_item("plan", stored)?;
    }
    if !covariance {
        return Ok(fields);
    }
    let precision = gaussian.precision();
    let term =
        |term: &MatrixFree| (Operator::unwrap(py, &*term.map), vector(term.weights.as_deref().map(Vec::as_slice)));
    fields.set_item("precision", matrix(precision.sparse().map(|sparse| &***sparse))?)?;
    fields.set_item("low_rank", matrix(precision.low_rank())?)?;
    fields.set_item("matrix_free", precision.matrix_free().iter().map(term).collect::<Vec<_>>())?;
    fields.set_item("null_space", matrix(gaussian.given_null_space().as_ref())?)?;
    fields.set_item("spectrum", gaussian.given_spectrum())?;
    fields.set_item("preconditioner", matrix(gaussian.given_preconditioner())?)?;
    fields.set_item("observed", matrix(gaussian.observed_since_root())?)?;
    if let Some(shift_parts) = gaussian.shift_parts().filter(|_| gaussian.observed_since_root().is_some()) {
        fields
            .set_item("shift_parts", (vector(Some(&shift_parts.prior_mean)), vector(Some(&shift_parts.data_shift))))?;
    }
    if let Some((rows, values)) = gaussian.constraints() {
        fields.set_item("constraints", (to_scipy(py, rows)?, vector(Some(values))))?;
    }
    Ok(fields)
}
