use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::{Progress, Runtime, Watch};
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(2);

/// What `cell` holds, made now if need be. Several threads may each make it, and one result stands.
///
/// `OnceLock`'s own way would hold a lock, which a worker could meet again in a task that it steals.
pub(crate) fn get_or_make<T, E>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    cell.get().map_or_else(|| make().map(|value| cell.get_or_init(|| value)), Ok)
}

/// The result of a long job, made on first use by one thread while others wait.
///
/// There is no lock to inherit through `fork`, and a failed or interrupted job can be tried again.
#[derive(Debug)]
pub struct Lazy<T> {
    value: OnceLock<T>,
    /// The process in which the job is running, or 0.
    maker: AtomicU32,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), maker: AtomicU32::new(0) }
    }
}

impl<T: Send> Lazy<T> {
    /// The value, if it has been made.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value, made now by `job` if need be.
    pub fn get_or_run(&self, runtime: &Runtime, job: impl FnOnce(&Watch) -> Result<T> + Send) -> Result<&T> {
        struct Release<'a>(&'a AtomicU32);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.store(0, Ordering::Release);
            }
        }

        if let Some(value) = self.get() {
            return Ok(value);
        }
        // A worker must not wait: the job that it would wait for may lie beneath it on its own stack.
        let (process, may_wait) = (std::process::id(), !super::threads::is_working());
        while self.maker.swap(process, Ordering::AcqRel) == process && may_wait {
            if runtime.observer.as_ref().is_some_and(|observer| observer.poll(Progress::default()).is_break()) {
                return Err(Error::Interrupted);
            }
            std::thread::sleep(PAUSE);
        }
        let _release = Release(&self.maker);
        match self.get() {
            Some(value) => Ok(value),
            None => runtime.run(job).map(|value| self.value.get_or_init(|| value)),
        }
    }
}
