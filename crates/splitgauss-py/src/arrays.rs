//! Sparse matrices between NumPy arrays and the library.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use splitgauss::Csr;
use splitgauss::runtime::Runtime;
use splitgauss::sparse::Index;

use crate::errors::released_sized;

/// A contiguous array of doubles.
pub type Doubles<'py> = PyReadonlyArray1<'py, f64>;

/// A new array of doubles.
pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[derive(FromPyObject)]
enum Indices<'py> {
    Narrow(PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, i32>),
    Wide(PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>),
}

/// A `splitgauss._convert.Matrix`: the layout ("csr", "csc", "coo" or "dense"), shape, indices and values.
#[derive(FromPyObject)]
pub struct Matrix<'py>(String, (usize, usize), Indices<'py>, Doubles<'py>);

impl Matrix<'_> {
    pub fn entries(&self) -> usize {
        self.3.as_array().len() + self.1.0
    }

    pub fn to_csr(&self, runtime: &Runtime) -> PyResult<Csr> {
        match &self.2 {
            Indices::Narrow(first, second) => self.assemble(first.as_slice()?, second.as_slice()?, runtime),
            Indices::Wide(first, second) => self.assemble(first.as_slice()?, second.as_slice()?, runtime),
        }
    }

    fn assemble<I: Index>(&self, first: &[I], second: &[I], runtime: &Runtime) -> PyResult<Csr> {
        let (layout, shape, values) = (self.0.as_str(), self.1, self.3.as_slice()?);
        released_sized(self.3.py(), Some(self.entries()), || {
            runtime.run(|_| match layout {
                "csr" => Csr::from_compressed(shape.1, first, second, values),
                "csc" => Csr::from_compressed_columns(shape.0, first, second, values),
                "coo" => Csr::from_triplets(shape, first, second, values),
                _ => Csr::from_dense(shape.0, shape.1, values),
            })
        })
    }
}

/// A copy of `matrix` as a `scipy.sparse.csr_array`.
pub fn to_scipy<'py>(py: Python<'py>, matrix: &Csr) -> PyResult<Bound<'py, PyAny>> {
    into_scipy(py, matrix.clone())
}

/// `matrix` as a `scipy.sparse.csr_array`, which takes over its memory.
pub fn into_scipy(py: Python<'_>, matrix: Csr) -> PyResult<Bound<'_, PyAny>> {
    fn cast<T, I: numpy::Element>(py: Python<'_>, indices: Vec<T>, cast: impl Fn(T) -> I) -> Bound<'_, PyAny> {
        indices.into_iter().map(cast).collect::<Vec<_>>().into_pyarray(py).into_any()
    }
    let (shape, (starts, columns, values)) = ((matrix.rows(), matrix.cols()), matrix.into_arrays());
    let (columns, starts) = match i32::try_from(values.len()) {
        Ok(_) => (cast(py, columns, |i| i as i32), cast(py, starts, |i| i as i32)),
        Err(_) => (cast(py, columns, i64::from), cast(py, starts, |i| i as i64)),
    };
    py.import("scipy.sparse")?.call_method1("csr_array", ((values.into_pyarray(py), columns, starts), shape))
}

/// A copy of an optional array.
pub fn to_vec(array: Option<Doubles>) -> PyResult<Option<Vec<f64>>> {
    Ok(array.map(|array| array.as_slice().map(<[f64]>::to_vec)).transpose()?)
}
