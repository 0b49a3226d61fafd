//! Solves with the precision, to the accuracy that the mean needs.

use super::Options;
use super::engine::Engine;
use super::loaded::precondition_vectors;
use crate::backend::Scratch;
use crate::iterate::{Chebyshev, ConjugateGradients};
use crate::runtime::memory;
use crate::{Error, Result};

/// The rule that ends a solve: the A-norm of the error is under both √tol and tol·‖x‖, or at rounding's floor.
pub(super) struct Accuracy {
    /// The squared error after a step, over rᵀVr before it, at most.
    error_share: f64,
    tol: f64,
    most_iterations: usize,
}

impl Accuracy {
    pub fn new((lower, upper): (f64, f64), rounding: f64, tol: f64) -> Self {
        // A step does at least as well as steepest descent, but a factor is not quite exact.
        let contraction = ((upper - lower) / (upper + lower)).max(100.0 * rounding).min(1.0);
        let most_iterations = Chebyshev::within(lower / upper, 1e-100).cycles.saturating_mul(2).saturating_add(200);
        Self { error_share: contraction * contraction / lower, tol, most_iterations }
    }

    /// Whether a column, whose right-hand side was divided by `scale`, is solved.
    pub fn is_met(&self, cg: &ConjugateGradients, column: usize, scale: f64) -> Result<bool> {
        let (error, energy) = (self.error_share * cg.rz[column], cg.energy[column]);
        let wanted = (self.tol / scale / scale).min(self.tol * self.tol * energy);
        if error <= wanted.max(f64::EPSILON * f64::EPSILON * energy) {
            return Ok(true);
        }
        if cg.iterations > self.most_iterations {
            let (steps, reached) = (cg.iterations, (error / energy).sqrt());
            return Err(Error::Convergence(format!(
                "a solve reached a relative error of {reached:.1e} in {steps} steps"
            )));
        }
        Ok(false)
    }

    /// Undoes the scaling of the right-hand side.
    pub fn finish<V: AsMut<[f64]>>(&self, mut solution: V, scale: f64) -> Result<V> {
        solution.as_mut().iter_mut().for_each(|value| *value *= scale);
        if solution.as_mut().iter().all(|value| value.is_finite()) {
            return Ok(solution);
        }
        Err(Error::Input("the solution is too large for a double".into()))
    }
}

/// A power of two near the largest entry. Dividing by it keeps squared norms in range, and is exact.
pub(super) fn scale_of(vector: &[f64]) -> f64 {
    let largest = vector.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    let power = f64::from_bits(largest >> 52 << 52);
    if power > 0.0 { power } else { 1.0 }
}

impl Engine {
    /// The covariance times each of the vectors laid end to end in `rhs`.
    pub fn solve(&self, rhs: &[f64], options: &Options, scratch: &Scratch) -> Result<Vec<f64>> {
        let (n, route, accuracy) =
            (self.size(), &self.route, Accuracy::new(self.plan.spectrum, self.plan.rounding, options.tol));
        let (mut solutions, batch) = (memory::zeroed(rhs.len()), n * self.columns(options));
        for (rhs, out) in rhs.chunks(batch).zip(solutions.chunks_mut(batch)) {
            let scales: Vec<f64> = rhs.chunks(n).map(scale_of).collect();
            for ((out, rhs), scale) in out.chunks_mut(n).zip(rhs.chunks(n)).zip(&scales) {
                out.iter_mut().zip(rhs).for_each(|(out, value)| *out = value / scale);
            }
            if self.route.is_root {
                // A root is more accurate than any product with the precision that could refine it.
                precondition_vectors(&*route.action.preconditioner, out, (n, &route.order), scratch)?;
            } else {
                let mut cg = route.action.start(scratch.upload(n, out, &route.order, None)?, scratch)?;
                route.action.advance(&mut cg, scratch)?;
                for (column, &scale) in scales.iter().enumerate() {
                    while !accuracy.is_met(&cg, column, scale)? {
                        route.action.advance(&mut cg, scratch)?;
                    }
                }
                cg.solution().download(0, out, &route.order, None);
            }
            out.chunks_mut(n).zip(scales).try_for_each(|(out, scale)| accuracy.finish(out, scale).map(drop))?;
        }
        Ok(solutions)
    }
}
