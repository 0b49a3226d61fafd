use std::sync::Arc;

/// Why a job was refused or given up. Each message names the cause and, where there is one, the place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An argument is malformed.
    #[error("{0}")]
    Input(String),
    /// The precision is indefinite, or singular to working precision.
    #[error("{0}")]
    NotPositiveDefinite(String),
    /// The tolerance is out of reach.
    #[error("{0}")]
    Convergence(String),
    /// The job does not fit in memory.
    #[error("{0}")]
    Memory(String),
    /// The device is missing or failed.
    #[error("{0}")]
    Device(String),
    /// An [`Observer`](crate::runtime::Observer) or a callback stopped the job.
    #[error("interrupted")]
    Interrupted,
    /// A caller's own function failed. This carries its error, unchanged.
    #[error("{}", .0.cause())]
    Callback(CallbackError),
}

impl Error {
    /// Wraps the error of a caller's own function, so that it comes out of the job as it went in.
    pub fn callback(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Callback(CallbackError(cause.into().into()))
    }

    /// Ends the enclosing [`Runtime::run`](crate::runtime::Runtime::run) with this error. It is how a device
    /// that fails gets out of a primitive, which returns nothing.
    pub fn raise(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }

    /// Runs `job`, and returns any error that it raises.
    pub fn catch<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).unwrap_or_else(|cause| match cause.downcast() {
            Ok(error) => Err(*error),
            Err(panic) => std::panic::resume_unwind(panic),
        })
    }
}

/// The error of a caller's own function. Only its clones are equal to it.
#[derive(Clone, Debug)]
pub struct CallbackError(Arc<dyn std::error::Error + Send + Sync>);

impl CallbackError {
    /// The original error, which `downcast_ref` turns back into its own type.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.0
    }
}

impl PartialEq for CallbackError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error::Input`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use require;
