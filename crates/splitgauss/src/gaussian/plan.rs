//! All that is frozen before the first draw.

use std::sync::Arc;

use super::Method;
use crate::Result;
use crate::error::require;
use crate::iterate::{Chebyshev, Langevin};
use crate::sparse::Symmetric;

/// What fixes draw number i, beside the seed and the Gaussian itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The method, which is never `Auto`.
    pub method: Method,
    /// Bounds on the spectrum of VA. For a cycle the upper is 1.
    pub spectrum: (f64, f64),
    /// The cycles, or Langevin steps, of a draw.
    pub cycles: usize,
    /// The plain steps that a draw takes in place of those, for a splitting that cannot be accelerated.
    pub sweeps: Option<usize>,
    /// The relative error in a variance that rounding may cause.
    pub rounding: f64,
    /// Identifies the cycle for which the bounds were found.
    pub fingerprint: u64,
    /// The earlier precision whose analysis was reused, if one was.
    pub analysed: Option<Arc<Symmetric>>,
}

impl Plan {
    /// The largest share by which stopping after these cycles changes any variance.
    pub fn truncation(&self) -> f64 {
        if self.method == Method::Langevin { self.langevin().truncation() } else { self.chebyshev().truncation() }
    }

    /// The run that makes a draw, for any method but Langevin.
    pub fn chebyshev(&self) -> Chebyshev {
        Chebyshev { lower: self.spectrum.0, cycles: self.cycles }
    }

    pub(super) fn langevin(&self) -> Langevin {
        Langevin { lower: self.spectrum.0, upper: self.spectrum.1, steps: self.cycles }
    }

    pub(super) fn checked(self, size: usize) -> Result<Self> {
        let (lower, upper) = self.spectrum;
        let sound = self.method != Method::Auto
            && (lower > 0.0 && lower <= upper && upper.is_finite() && self.cycles > 0 && self.sweeps != Some(0))
            && (upper == 1.0 || self.method == Method::Langevin)
            && self.analysed.as_ref().is_none_or(|matrix| matrix.size() == size);
        require!(sound, "the plan is damaged");
        Ok(self)
    }
}
