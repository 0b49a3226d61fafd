//! Likelihoods, as functions of the linear predictor η.

mod custom;
mod differences;
mod observations;

pub use custom::Custom;
pub use differences::check_gradient;
pub(crate) use differences::{curvature_of, step_weight, widen};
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

    /// ℓ at one η on the host, with ∇ℓ into `gradient`.
    fn at(&self, eta: &[f64], gradient: &mut [f64]) -> Result<f64>;

    /// Its terms, if it is built in. A device then evaluates them itself.
    fn observations(&self) -> Option<&Observations> {
        None
    }

    /// Whether [`check_gradient`] should see it before a search for the mode relies on it.
    fn wants_check(&self) -> bool {
        false
    }

    /// −∂²ℓ/∂ηᵢ² at one η, if it is known.
    fn curvature(&self, eta: &[f64]) -> Result<Option<Vec<f64>>>;
}
