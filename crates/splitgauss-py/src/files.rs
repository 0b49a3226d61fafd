use std::path::PathBuf;

use pyo3::prelude::*;

use crate::arrays::to_scipy;
use crate::errors::{file_exception, released};
use crate::observer::runtime;

#[pyfunction]
pub fn read_matrix(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    let matrix = released(py, || runtime(None, None).run(|_| Ok(splitgauss_io::read_matrix(&path))))?;
    to_scipy(py, &matrix.map_err(file_exception)?)
}
