//! A square root of the covariance that a model's builder knows.
//!
//! Squaring an operator squares its conditioning. A long random walk or a smooth Matérn field can lose all
//! accuracy as a matrix, and none as cumulative sums or as solves with the unsquared operator.

use std::any::Any;
use std::sync::Arc;

use super::{Method, Options};
use crate::Result;
use crate::backend::{Block, Scratch};
use crate::runtime::Watch;
use crate::sparse::Order;
use crate::splitting::{Cycle, Input, Operator, PassNoise, Preconditioner};

/// What a builder knows about its prior beyond the precision. [`Builder::root`](super::Builder::root) takes one.
///
/// It serves [`Method::Auto`], until the prior is given another precision. Once the prior is observed or constrained,
/// it serves only where the precision cannot.
pub trait Root: Any + Send + Sync {
    /// Does the set-up, or gives nothing if the precision serves as well.
    fn load(&self, options: &Options, watch: &Watch) -> Result<Option<LoadedRoot>>;

    /// The exact variances of the part of a draw that is orthogonal to the null space, if they are cheap.
    fn variances(&self, _options: &Options, _watch: &Watch) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The exact sum of the logs of the precision's non-zero eigenvalues, if it is cheap.
    fn log_determinant(&self, _options: &Options, _watch: &Watch) -> Result<Option<f64>> {
        Ok(None)
    }
}

/// A root that is ready to draw.
pub struct LoadedRoot {
    /// The numbering of its blocks.
    pub order: Order,
    /// Products with C and draws from N(0, C), for any generalised inverse C of the precision.
    pub covariance: Arc<dyn Preconditioner>,
    /// The method that a report shows.
    pub method: Method,
    /// The largest relative error in any variance.
    pub error: f64,
}

/// A covariance as the exact cycle, whose forward pass is empty.
pub(super) struct ExactCycle {
    pub covariance: Arc<dyn Preconditioner>,
    pub operator: Arc<dyn Operator>,
}

impl Cycle for ExactCycle {
    fn operator(&self) -> &dyn Operator {
        &*self.operator
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let Some(rhs) = input.rhs else {
            return self.covariance.draw(noise.backward, out, scratch);
        };
        self.covariance.precondition(rhs, out, scratch)?;
        if !noise.backward.is_off() {
            let mut draw = scratch.like(out)?;
            self.covariance.draw(noise.backward, &mut draw, scratch)?;
            out.update(1.0, 1.0, &draw);
        }
        Ok(())
    }
}
