//! What the coefficients of conjugate gradients tell about the spectrum of VA.
//!
//! After k steps the residual is R(AV) r₀, where R(t) = Π(1 − t/θⱼ) over the Ritz values θⱼ:
//!
//! ```text
//! Rₖ₊₁(t) = Rₖ(t) − αₖ t Sₖ(t),   Sₖ(t) = Rₖ(t) + βₖ Sₖ₋₁(t),   R₀ = 1,  β₀ = 0
//! ```

/// The steps that one column has taken.
#[derive(Clone, Debug, Default)]
pub struct Lanczos {
    /// (αₖ, βₖ), where βₖ made the direction along which αₖ moved.
    pub steps: Vec<(f64, f64)>,
}

impl Lanczos {
    /// log |R(t)| if t is under every Ritz value, for a `side` of 1, or past every one, for −1. Otherwise nothing.
    fn log_residual_polynomial(&self, t: f64, side: f64) -> Option<f64> {
        // Ratios of successive terms neither overflow nor lose the digits of a tiny t.
        let (mut log, mut product, mut carried) = (0.0, 1.0, 0.0);
        for &(alpha, beta) in &self.steps {
            let direction = 1.0 + beta * carried;
            let ratio = 1.0 - alpha * t * direction;
            if !(side * ratio > 0.0) {
                return None;
            }
            (carried, product) = (direction / ratio, product * side * ratio);
            if !(1e-100..1e100).contains(&product) {
                (log, product) = (log + product.ln(), 1.0);
            }
        }
        Some(log + product.ln())
    }

    /// The largest t in (0, `top`] with log R(t) ≥ `floor`, or 0. With no floor this is the least Ritz value.
    pub fn largest_with(&self, floor: f64, top: f64) -> f64 {
        if floor > 0.0 {
            return 0.0;
        }
        edge(top, |t| self.log_residual_polynomial(t, 1.0).is_some_and(|log| log >= floor)).0
    }

    /// The smallest t past every Ritz value with log |R(t)| ≥ `floor`. With no floor this is the largest Ritz value.
    pub fn smallest_with(&self, floor: f64) -> f64 {
        edge(f64::MAX.next_down(), |t| !self.log_residual_polynomial(t, -1.0).is_some_and(|log| log >= floor)).1
    }

    /// By how much the largest Ritz value is over 1, or 0.
    pub fn excess_over_one(&self) -> f64 {
        edge(f64::MAX.next_down(), |excess| self.log_residual_polynomial(1.0 + excess, -1.0).is_none()).0
    }
}

/// Bounds, to seven digits, on the number in [0, `top`] up to which `holds` is true.
fn edge(top: f64, holds: impl Fn(f64) -> bool) -> (f64, f64) {
    // Positive doubles are ordered as their bits are, so this bisects the exponent and then the digits.
    let (mut low, mut high) = (0u64, top.to_bits() + 1);
    while high - low > 1 << 28 {
        let middle = low + (high - low) / 2;
        if holds(f64::from_bits(middle)) { low = middle } else { high = middle }
    }
    (f64::from_bits(low), f64::from_bits(high))
}
