//! Chebyshev acceleration of any cycle, after Fox and Parker (2014, 2017).
//!
//! With the spectrum of VA in [l, 1], τ = 2/(1 + l) and s = (1 − l)/(1 + l):
//!
//! ```text
//! w₀ = 1,  w₁ = 1/(1 − s²/2),  wₖ = 1/(1 − s² wₖ₋₁/4),  rₖ = (2 − wₖ)/wₖ
//! xₖ₊₁ = xₖ₋₁ + wₖ (xₖ + τ (cycle(xₖ; rₖ, l rₖ) − xₖ) − xₖ₋₁)
//! ```
//!
//! From a fixed start, Cov xₖ = C − Pₖ C Pₖᵀ exactly, where Pₖ is the solver's error polynomial.

use std::mem::swap;

use crate::Result;
use crate::backend::{Block, Scratch};
use crate::noise::Noise;
use crate::splitting::{Cycle, Input, PassNoise};

/// A run of a fixed number of accelerated cycles. It leaves the Gaussian invariant whatever `lower` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chebyshev {
    /// l, in (0, 1]. The upper bound is always 1: an estimated one could make a variance negative.
    pub lower: f64,
    /// The number of cycles, at least 1.
    pub cycles: usize,
}

impl Chebyshev {
    /// The shortest run whose [`Chebyshev::truncation`] is at most `tol`.
    pub fn within(lower: f64, tol: f64) -> Self {
        Self { lower, cycles: (tol.sqrt().recip().acosh() / decay(lower)).ceil().max(1.0) as usize }
    }

    /// max Pₖ²: the largest share by which a run from the mean leaves any variance low.
    pub fn truncation(&self) -> f64 {
        (self.cycles as f64 * decay(self.lower)).cosh().powi(-2)
    }

    /// Runs from `input.x` into `out`. With the noise off this is the Chebyshev solver.
    pub fn run(&self, cycle: &dyn Cycle, input: Input, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let l = self.lower;
        let (tau, s) = (2.0 / (1.0 + l), (1.0 - l) / (1.0 + l));
        cycle.cycle(input, PassNoise::new(noise.child(0), 1.0, l), out, scratch)?;
        if tau != 1.0 {
            out.combine(Some(tau.into()), input.x.map(|x| ((1.0 - tau).into(), x)).as_slice());
        }
        if self.cycles == 1 {
            return Ok(());
        }
        let (mut previous, mut next, mut w) = (scratch.like(out)?, scratch.like(out)?, 2.0);
        for k in 1..self.cycles {
            w = 1.0 / (1.0 - s * s * w / 4.0);
            let r = (2.0 - w) / w;
            let noise = PassNoise::new(noise.child(k as u64), r, l * r);
            cycle.cycle(Input { x: Some(out), rhs: input.rhs }, noise, &mut next, scratch)?;
            let current = ((w * (1.0 - tau)).into(), &*out);
            match if k == 1 { input.x } else { Some(&*previous) } {
                Some(previous) => next.combine(Some((w * tau).into()), &[current, ((1.0 - w).into(), previous)]),
                None => next.combine(Some((w * tau).into()), &[current]),
            }
            swap(&mut *previous, out);
            swap(out, &mut *next);
        }
        Ok(())
    }
}

/// arccosh(1/s), in a form that keeps its digits for a tiny l.
fn decay(lower: f64) -> f64 {
    2.0 * lower.sqrt().atanh()
}
