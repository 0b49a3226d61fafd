use std::path::PathBuf;

use pyo3::prelude::*;
use splitgauss::Csr;
use splitgauss::runtime::Watch;

use crate::arrays::into_scipy;
use crate::errors::{file_exception, released};
use crate::observer::runtime;

#[pyfunction]
pub fn read_matrix(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    read(py, |watch| splitgauss_io::read_matrix_within(&path, watch))
}

#[pyfunction]
pub fn read_graph(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    read(py, |watch| splitgauss_io::read_graph_within(&path, watch))
}

fn read(
    py: Python<'_>,
    reader: impl FnOnce(&Watch) -> splitgauss_io::Result<Csr> + Send,
) -> PyResult<Bound<'_, PyAny>> {
    let matrix = released(py, || runtime(None, None).run(|watch| Ok(reader(watch))))?;
    into_scipy(py, matrix.map_err(file_exception)?)
}
