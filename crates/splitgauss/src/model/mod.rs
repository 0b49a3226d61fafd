//! Posteriors.

pub mod likelihood;
mod posterior;

pub use posterior::Posterior;
