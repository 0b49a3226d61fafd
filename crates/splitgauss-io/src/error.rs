//! What goes wrong with a file, and how messages name the place.

use std::fmt::Display;
use std::path::Path;

/// Why a file could not be read or written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An input is malformed, missing or unreadable. The message names the file, the line and the cause.
    #[error("{0}")]
    Input(String),
    /// An output could not be written.
    #[error("{0}")]
    Output(String),
    /// The library refused the job, as when it does not fit in memory.
    #[error(transparent)]
    Core(#[from] splitgauss::Error),
}

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn unreadable(cause: impl Display) -> Self {
        Self::Input(format!("cannot be read: {cause}"))
    }

    pub(crate) fn unwritable(path: &Path, cause: impl Display) -> Self {
        Self::Output(format!("{}: cannot be written: {cause}", path.display()))
    }

    /// Puts `place` before the message. Input that the library finds malformed is the file's fault too.
    pub(crate) fn at(self, place: impl Display) -> Self {
        match self {
            Self::Input(cause) | Self::Core(splitgauss::Error::Input(cause)) => {
                Self::Input(format!("{place}: {cause}"))
            }
            Self::Core(splitgauss::Error::Memory(cause)) => {
                Self::Core(splitgauss::Error::Memory(format!("{place}: {cause}")))
            }
            other => other,
        }
    }

    pub(crate) fn on_line(self, line: usize) -> Self {
        self.at(format_args!("line {line}"))
    }
}

/// An [`Error::Input`] with a formatted message.
macro_rules! malformed {
    ($($message:tt)+) => {
        $crate::Error::Input(format!($($message)+))
    };
}
pub(crate) use malformed;

/// Returns an [`Error::Input`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::malformed!($($message)+));
        }
    };
}
pub(crate) use require;

/// A piece of a file as a message shows it: quoted, short, and with what cannot be seen spelled out.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const MOST_BYTES: usize = 40;
    let visible = |letter: char| match letter {
        ' ' | '\t' => " ".into(),
        _ if letter.is_control() || letter.is_whitespace() => letter.escape_unicode().to_string(),
        _ => letter.to_string(),
    };
    let shown: String = String::from_utf8_lossy(&bytes[..bytes.len().min(MOST_BYTES)]).chars().map(visible).collect();
    format!("`{shown}{}`", if bytes.len() > MOST_BYTES { "..." } else { "" })
}
