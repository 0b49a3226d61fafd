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
