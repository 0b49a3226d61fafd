use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, Result};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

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
    polled: AtomicBool,
    progress: Mutex<Progress>,
    /// The calls of [`Watch::quietly`] that are running.
    quiet: AtomicUsize,
    own: Option<OwnPolling>,
}

/// A job on its caller's thread leaves nobody to poll the observer, so it does that as it checks its watch.
struct OwnPolling {
    observer: Arc<dyn Observer>,
    due: Mutex<Instant>,
}

impl OwnPolling {
    fn is_due(&self) -> bool {
        let (now, mut due) = (Instant::now(), self.due.lock().unwrap_or_else(PoisonError::into_inner));
        let is_due = now >= *due;
        if is_due {
            *due = now + POLL_INTERVAL;
        }
        is_due
    }
}

impl std::fmt::Debug for OwnPolling {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("OwnPolling").finish_non_exhaustive()
    }
}

impl Watch {
    /// A watch for a job that never leaves its caller's thread.
    pub(super) fn polling(observer: Arc<dyn Observer>) -> Self {
        Self { own: Some(OwnPolling { observer, due: Mutex::new(Instant::now() + POLL_INTERVAL) }), ..Self::default() }
    }

    /// Fails with [`Error::Interrupted`] once the job has been told to stop.
    pub fn check(&self) -> Result<()> {
        if let Some(own) = self.own.as_ref().filter(|own| own.is_due()) {
            self.poll(&*own.observer);
        }
        self.status()
    }

    fn status(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Tells the job to stop.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// Starts a stage of `total` units, or of unknown length for 0.
    pub fn begin(&self, stage: &'static str, total: u64) {
        if self.quiet.load(Ordering::Relaxed) == 0 {
            *self.lock() = Progress { stage, done: 0, total };
        }
    }

    /// Counts finished units of the current stage.
    pub fn advance(&self, units: u64) {
        if self.quiet.load(Ordering::Relaxed) == 0 {
            self.lock().done += units;
        }
    }

    /// Runs a part of the current stage whose own stages are not shown.
    pub fn quietly<T>(&self, part: impl FnOnce() -> T) -> T {
        self.quiet.fetch_add(1, Ordering::Relaxed);
        let result = part();
        self.quiet.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// Tells `observer` of the progress, and stops the job if it says so.
    pub(super) fn poll(&self, observer: &dyn Observer) {
        self.polled.store(true, Ordering::Relaxed);
        let progress = *self.lock();
        if self.status().is_ok() && observer.poll(progress).is_break() {
            self.stop();
        }
    }

    /// Tells `observer` that the job has ended. A job that was told to stop has no result.
    pub(super) fn finish<T>(&self, observer: &dyn Observer, outcome: Result<T>) -> Result<T> {
        if self.polled.load(Ordering::Relaxed) {
            observer.finish();
        }
        self.status().and(outcome)
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
