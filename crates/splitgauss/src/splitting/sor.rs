//! Successive over-relaxation: M = D/ω + L. With noise and ω = 1 it is the Gibbs sampler.

use super::{Input, Operator, Splitting};
use crate::Result;
use crate::backend::{Backend, Block, Level, LevelSpec, Scratch};
use crate::noise::Noise;

/// One forward sweep, by points or by blocks. M is not symmetric, so its sampler is not reversible.
pub struct Sor {
    level: Box<dyn Level>,
}

impl Sor {
    /// Loads the sweep that `spec` describes.
    pub fn new(backend: &dyn Backend, spec: LevelSpec) -> Result<Self> {
        Ok(Self { level: backend.level(spec)? })
    }
}

impl Operator for Sor {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        self.level.apply(x, y, scratch)
    }
}

impl Splitting for Sor {
    fn step(&self, input: Input, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        scratch.watch().check()?;
        self.level.forward(input.x.into(), input.rhs, out, noise, None, scratch)
    }
}
