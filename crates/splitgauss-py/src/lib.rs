//! `splitgauss._core`: the library's calls, on arrays that the Python half has already converted.

mod arrays;
mod callback;
mod chains;
mod description;
mod device;
mod domains;
mod errors;
mod files;
mod fit;
mod gaussian;
mod mcmc;
mod models;
mod observer;
mod operator;
mod posterior;
mod splittings;
mod summary;

use pyo3::prelude::*;

/// Runs the command line and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| splitgauss_cli::run(arguments))
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<gaussian::Gaussian>()?;
    module.add_class::<gaussian::Options>()?;
    module.add_class::<device::DeviceDraws>()?;
    summary::register(module)?;
    models::register(module)?;
    fit::register(module)?;
    module.add_function(wrap_pyfunction!(files::read_graph, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(splittings::check_splitting, module)?)?;
    module.add_function(wrap_pyfunction!(splittings::solve, module)?)?;
    module.add_class::<posterior::Likelihood>()?;
    module.add_class::<posterior::Posterior>()?;
    module.add_class::<mcmc::Operators>()?;
    module.add_function(wrap_pyfunction!(mcmc::check_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(mcmc::analyze, module)?)?;
    chains::register(module)?;
    module.add_function(wrap_pyfunction!(mcmc::diagnose, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
