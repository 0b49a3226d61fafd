//! A polynomial as preconditioner. A Chebyshev run is its own adjoint, so two of them make a cycle,
//! with V = (I − P²)A⁻¹ for the run's error polynomial P.

use std::sync::Arc;

use super::Chebyshev;
use crate::Result;
use crate::backend::{Block, Scratch};
use crate::splitting::{Cycle, Input, Operator, PassNoise};

/// Two accelerated runs of another cycle. It is exact whatever bound the run assumes.
pub struct Polynomial {
    /// The cycle that is accelerated.
    pub inner: Arc<dyn Cycle>,
    /// Each of the two runs.
    pub run: Chebyshev,
}

impl Polynomial {
    /// The run of this degree. Left out, it is the one that gives the largest 1 − P² for each inner
    /// cycle: tanh²(x)/x peaks at x = 1.09, where P² is 0.365.
    pub fn run(lower: f64, degree: Option<usize>) -> Chebyshev {
        let lower = lower.min(1.0);
        degree.map_or_else(|| Chebyshev::within(lower, 0.365), |cycles| Chebyshev { lower, cycles })
    }
}

impl Cycle for Polynomial {
    fn operator(&self) -> &dyn Operator {
        self.inner.operator()
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        if input.x.is_none() && input.rhs.is_none() && noise.forward.is_off() {
            return self.run.run(&*self.inner, input, noise.backward, out, scratch);
        }
        let mut halfway = scratch.like(out)?;
        self.run.run(&*self.inner, input, noise.forward, &mut halfway, scratch)?;
        self.run.run(&*self.inner, Input { x: Some(&halfway), ..input }, noise.backward, out, scratch)
    }
}
