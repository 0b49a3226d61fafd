//! The library's errors as the package's exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError};
use pyo3::marker::Ungil;
use pyo3::prelude::*;
use splitgauss::Error;

pyo3::import_exception!(splitgauss._errors, InputError);
pyo3::import_exception!(splitgauss._errors, NotPositiveDefiniteError);
pyo3::import_exception!(splitgauss._errors, ConvergenceError);
pyo3::import_exception!(splitgauss._errors, DeviceError);

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Input(message) => InputError::new_err(message),
        Error::NotPositiveDefinite(message) => NotPositiveDefiniteError::new_err(message),
        Error::Convergence(message) => ConvergenceError::new_err(message),
        Error::Memory(message) => PyMemoryError::new_err(message),
        Error::Device(message) => DeviceError::new_err(message),
        Error::Interrupted => crate::observer::take_raised().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        Error::Callback(error) => match error.cause().downcast_ref::<PyErr>() {
            Some(raised) => Python::attach(|py| raised.clone_ref(py)),
            None => PyRuntimeError::new_err(error.cause().to_string()),
        },
    }
}

pub fn file_exception(error: splitgauss_io::Error) -> PyErr {
    match error {
        splitgauss_io::Error::Input(message) => InputError::new_err(message),
        splitgauss_io::Error::Output(message) => PyOSError::new_err(message),
        splitgauss_io::Error::Core(error) => exception(error),
    }
}

/// Runs library code with the interpreter released.
pub fn released<T: Send>(py: Python, job: impl FnOnce() -> splitgauss::Result<T> + Ungil + Send) -> PyResult<T> {
    py.detach(job).map_err(exception)
}

/// As [`released`], for `work` that touches about `entries` numbers, if that is known.
pub fn released_sized<T: Send>(
    py: Python,
    entries: Option<usize>,
    work: impl FnOnce() -> splitgauss::Result<T> + Ungil + Send,
) -> PyResult<T> {
    /// Under this, waking other threads takes longer than the work.
    const FEW: usize = 6000;
    released(py, || {
        if entries.is_some_and(|entries| entries < FEW) { splitgauss::runtime::on_this_thread(work) } else { work() }
    })
}
