//! Calls into Python from the library's threads.

use std::cell::Cell;

use pyo3::prelude::*;
use splitgauss::{Error, Result};

use crate::arrays::Doubles;

/// Runs `call` in the interpreter. Its exception comes out of the job unchanged.
pub fn call_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    thread_local! {
        static HAS_STATE: Cell<bool> = const { Cell::new(false) };
    }
    let outcome = Python::try_attach(|py| {
        // Python would make and free a state for this thread at every call, which costs more than a small product.
        if !HAS_STATE.replace(true) {
            // SAFETY: the thread is attached, so this only adds a count, which keeps its state until Python ends.
            unsafe { pyo3::ffi::PyGILState_Ensure() };
        }
        call(py)
    });
    // With no interpreter left, nobody is waiting for the result.
    outcome.ok_or(Error::Interrupted)?.map_err(Error::callback)
}

/// The array that a callback returns.
pub fn vector_from(call: impl for<'py> FnOnce(Python<'py>) -> PyResult<Bound<'py, PyAny>>) -> Result<Vec<f64>> {
    call_python(|py| Ok(call(py)?.extract::<Doubles>()?.as_slice()?.to_vec()))
}
