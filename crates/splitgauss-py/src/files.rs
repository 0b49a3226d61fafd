use std::path::PathBuf;

use pyo3::prelude::*;
use splitgauss::Csr;

use crate::arrays::to_scipy;
use crate::errors::{file_exception, released};
use crate::observer::runtime;

#[pyfunction]
pub fn read_matrix(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    read(py, || splitgauss_io::read_matrix(&path))
}

#[pyfunction]
pub fn read_graph(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    read(py, || splitgauss_io::read_graph(&path))
}

fn read(py: Python<'_>, reader: impl FnOnce() -> splitgauss_io::Result<Csr> + Send) -> PyResult<Bound<'_, PyAny>> {
    let matrix = released(py, || runtime(None, None).run(|_| Ok(reader())))?;
    to_scipy(py, &matrix.map_err(file_exception)?)
}
