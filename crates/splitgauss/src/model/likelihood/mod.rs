//! Likelihoods, as functions of the linear predictor η.

mod custom;
mod observations;

pub use custom::Custom;
pub use observations::Observations;

use crate::Result;
use crate::backend::{Block, Scalars, Scratch};

/// A log-likelihood ℓ(η).
pub trait Likelihood: Send + Sync {
    /// The length of η, if the likelihood fixes it.
    fn size(&self) -> Option<usize>;

    /// ℓ at the first `columns` columns of `eta`, with ∇ℓ into `gradient` if that is given. The other
    /// columns are padding. −∞ marks a point outside the support, and NaN a failure: both are rejected.
    fn evaluate(&self, eta: &Block, columns: usize, gradient: Option<&mut Block>, scratch: &Scratch)
    -> Result<Scalars>;

    /// −∂²ℓ/∂ηᵢ² at one η, if it is known.
    fn curvature(&self, eta: &[f64]) -> Result<Option<Vec<f64>>>;
}
