use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, in a word or two.
    pub stage: &'static str,
    /// Units finished in this stage.
    pub done: u64,
    /// Units in this stage, or 0 where that is not known.
    pub total: u64,
}

/// Shows progress and can stop a job. It is called only on the thread that started the job.
pub trait Observer: Send + Sync {
    /// Called about twenty times a second. `Break` ends the job with [`Error::Interrupted`].
    fn poll(&self, progress: Progress) -> ControlFlow<()>;

    /// Called when a job that was polled has ended, however it ended.
    fn finish(&self) {}
}

/// The workers' side of an [`Observer`]: they report to it, and ask it whether to go on.
#[derive(Debug, Default)]
pub struct Watch {
    stopped: AtomicBool,
    progress: Mutex<Progress>,
}

impl Watch {
    /// Fails with [`Error::Interrupted`] once the job has been told to stop.
    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Tells the job to stop.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// Starts a stage of `total` units, or of unknown length for 0.
    pub fn begin(&self, stage: &'static str, total: u64) {
        *self.lock() = Progress { stage, done: 0, total };
    }

    /// Counts finished units of the current stage.
    pub fn advance(&self, units: u64) {
        self.lock().done += units;
    }

    pub(super) fn progress(&self) -> Progress {
        *self.lock()
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
