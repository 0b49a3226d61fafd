//! Draws from very large Gaussians given by a precision matrix. Start at [`Gaussian`].
//!
//! A linear solver's matrix splitting, with the right noise, is a sampler (Norton and Fox). This
//! crate runs that idea on multigrid, with a stated error and in linear memory.

// Each module imports only from those above it.
mod error;

pub mod runtime;

pub mod sparse;

pub mod factor;

pub mod noise;

pub mod backend;

pub mod coarsen;

pub mod splitting;

pub mod iterate;

pub mod gaussian;

pub mod model;

pub mod mcmc;

pub mod fit;

pub use error::{CallbackError, Error, Result};
pub use gaussian::{Gaussian, Method, NullSpace, Options, Report, Summary, SummarySpec};
pub use iterate::{Acceleration, Solver};
pub use noise::{Seed, Stream};
pub use sparse::{Csr, Triangle};
pub use splitting::Scheme;
