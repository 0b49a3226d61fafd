//! Ctrl-C and progress, attended to while the interpreter is released.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::Arc;

use pyo3::prelude::*;
use splitgauss::runtime::{Observer, Progress, Runtime};

thread_local! {
    /// The exception that stopped this thread's job. An observer is polled on the thread that waits for the job.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

/// A runtime that honours signals, and reports to `display`, a `splitgauss._progress.Display`.
pub fn runtime(threads: Option<usize>, display: Option<Py<PyAny>>) -> Runtime {
    Runtime { threads, observer: Some(Arc::new(Interpreter { display })) }
}

struct Interpreter {
    display: Option<Py<PyAny>>,
}

impl Observer for Interpreter {
    fn poll(&self, Progress { stage, done, total }: Progress) -> ControlFlow<()> {
        let outcome = Python::try_attach(|py| {
            py.check_signals()?;
            self.display
                .as_ref()
                .map(|display| display.call_method1(py, "show", (stage, done, total)).map(drop))
                .transpose()
        });
        match outcome {
            Some(Ok(_)) => ControlFlow::Continue(()),
            // With no interpreter left, nobody is waiting for the result.
            stopped => {
                RAISED.set(stopped.and_then(Result::err));
                ControlFlow::Break(())
            }
        }
    }

    fn finish(&self) {
        if let Some(display) = &self.display {
            Python::try_attach(|py| drop(display.call_method0(py, "clear")));
        }
    }
}
