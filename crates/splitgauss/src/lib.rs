//! Draws from very large Gaussians given by a precision matrix.

// Each module imports only from those above it.
#[rustfmt::skip]
mod error;
pub mod runtime;

pub mod sparse;

pub mod factor;

pub use error::{Error, Result};
