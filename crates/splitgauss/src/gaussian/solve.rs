//! Solves with the precision, to the accuracy that the mean needs.

use super::Options;
use super::engine::Engine;
use crate::backend::{Block, Scalars, Scratch};
use crate::iterate::{Chebyshev, ConjugateGradients};
use crate::runtime::memory;
use crate::sparse::Order;
use crate::sparse::vector::{add, find_non_finite, scale_of};
use crate::{Error, Result};

/// A plan's rounding is an estimate, so a solution is taken to lose this many times as much.
const DOUBT: f64 = 10.0;
/// A correction that is not under this share of the last shows that doubles hold the solution no better.
const PROGRESS: f64 = 0.9;

/// A solution in the caller's numbering, before any refinement.
pub(super) struct Solved {
    pub x: Vec<f64>,
    /// Its A-norm.
    pub norm: f64,
}

impl Solved {
    /// One column of `block`, whose energy is `energy` and whose right-hand side was divided by `scale`.
    pub fn of(block: &Block, column: usize, order: &Order, energy: f64, scale: f64) -> Result<Self> {
        let mut x = block.column(column, order);
        unscale(&mut x, scale).map(|()| Self { x, norm: scale * energy.abs().sqrt() })
    }
}

/// The A-norm that the error of a solution of this `norm` may have.
fn allowed_error(norm: f64, tol: f64) -> f64 {
    tol.sqrt().min(tol * norm).max(f64::EPSILON * norm)
}

/// The rule that ends a run of conjugate gradients.
pub(super) struct Accuracy {
    /// The squared error after a step, over rᵀVr before it, at most.
    error_share: f64,
    tol: f64,
    most_iterations: usize,
}

impl Accuracy {
    pub fn new((lower, upper): (f64, f64), rounding: f64, tol: f64) -> Self {
        // A step does at least as well as steepest descent, but no V is quite exact.
        let contraction = ((upper - lower) / (upper + lower)).max(DOUBT * rounding).min(1.0);
        let most_iterations = Chebyshev::within(lower / upper, 1e-100).cycles.saturating_mul(2).saturating_add(200);
        Self { error_share: contraction * contraction / lower, tol, most_iterations }
    }

    /// Whether a column, whose right-hand side was divided by `scale`, is solved.
    pub fn is_met(&self, cg: &ConjugateGradients, column: usize, scale: f64) -> Result<bool> {
        let (error, norm) = ((self.error_share * cg.rz[column].abs()).sqrt(), cg.energy[column].sqrt());
        if error <= allowed_error(scale * norm, self.tol) / scale || error <= f64::EPSILON * norm {
            return Ok(true);
        }
        if cg.iterations > self.most_iterations {
            let (steps, reached) = (cg.iterations, error / norm);
            return Err(Error::Convergence(format!(
                "a solve reached a relative error of {reached:.1e} in {steps} steps"
            )));
        }
        Ok(false)
    }
}

fn unscale(solution: &mut [f64], scale: f64) -> Result<()> {
    solution.iter_mut().for_each(|value| *value *= scale);
    find_non_finite(solution).map_or(Ok(()), |_| Err(Error::Input("the solution is too large for a double".into())))
}

impl Engine {
    /// The covariance times each of the vectors laid end to end in `rhs`.
    pub fn solve(&self, rhs: &[f64], options: &Options, scratch: &Scratch) -> Result<Vec<f64>> {
        let (n, mut solutions) = (self.size(), memory::zeroed(rhs.len()));
        let batch = n * self.columns(options);
        for (rhs, out) in rhs.chunks(batch).zip(solutions.chunks_mut(batch)) {
            let norms = self.solve_batch(rhs, out, options.tol, scratch)?;
            for ((rhs, x), norm) in rhs.chunks(n).zip(out.chunks_mut(n)).zip(norms.0) {
                self.refine(rhs, x, norm, options.tol, scratch)?;
            }
        }
        Ok(solutions)
    }

    /// Solves for one block's worth of vectors in working precision, and returns the A-norms of the solutions.
    fn solve_batch(&self, rhs: &[f64], out: &mut [f64], tol: f64, scratch: &Scratch) -> Result<Scalars> {
        let (n, order, action) = (self.size(), &self.route.order, &self.route.action);
        let mut scales = Scalars::from(1.0);
        rhs.chunks(n).zip(&mut scales.0).for_each(|(rhs, scale)| *scale = scale_of(rhs));
        let mut block = scratch.upload(n, rhs, order, None)?;
        block.combine(Some(Scalars::from(1.0) / scales), &[]);
        let energies = if self.route.is_exact() {
            let mut x = scratch.like(&block)?;
            let energies = action.solve_exactly(&mut block, &mut x, scratch)?;
            x.download(0, out, order, None);
            energies
        } else {
            let (accuracy, mut cg) =
                (Accuracy::new(self.plan.spectrum, self.plan.rounding, tol), action.start(block, scratch)?);
            action.advance(&mut cg, scratch)?;
            for column in 0..rhs.len() / n {
                while !accuracy.is_met(&cg, column, scales[column])? {
                    action.advance(&mut cg, scratch)?;
                }
            }
            cg.solution().download(0, out, order, None);
            cg.energy
        };
        out.chunks_mut(n).zip(scales.0).try_for_each(|(out, scale)| unscale(out, scale))?;
        Ok(Scalars::from_fn(|column| scales[column] * energies[column].abs().sqrt()))
    }

    /// Corrects a solution of this `norm` by residuals in extended precision, until rounding leaves it as accurate as promised.
    pub fn refine(&self, rhs: &[f64], x: &mut [f64], norm: f64, tol: f64, scratch: &Scratch) -> Result<()> {
        // A root is more accurate than any product with the precision, and an operator has no extended one.
        if self.route.is_root || !self.precision.matrix_free().is_empty() {
            return Ok(());
        }
        let (allowed, mut last) = (allowed_error(norm, tol), norm);
        while DOUBT * self.plan.rounding * last > allowed {
            let (mut excess, mut error) = (self.precision.apply(x)?, memory::zeroed(x.len()));
            add(&mut excess, -1.0, rhs);
            let size = self.solve_batch(&excess, &mut error, tol, scratch)?[0];
            add(x, -1.0, &error);
            if !(size < PROGRESS * last) {
                break;
            }
            last = size;
        }
        Ok(())
    }
}
