//! Symmetric SOR: a sweep, then the same sweep reversed.

use super::{Cycle, Input, Operator, PassNoise};
use crate::Result;
use crate::backend::{Backend, Block, Level, LevelSpec, Scratch};
use crate::error::require;

/// The SSOR cycle, by points or by blocks.
pub struct Ssor {
    level: Box<dyn Level>,
}

impl Ssor {
    /// Loads the sweeps that `spec` describes.
    pub fn new(backend: &dyn Backend, spec: LevelSpec) -> Result<Self> {
        require!(spec.omega > 0.0 && spec.omega < 2.0, "omega must lie between 0 and 2, not {}", spec.omega);
        Ok(Self { level: backend.level(spec)? })
    }
}

impl Cycle for Ssor {
    fn operator(&self) -> &dyn Operator {
        &self.level
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        scratch.watch().check()?;
        self.level.forward(input.x.into(), input.rhs, out, noise.forward, None, scratch)?;
        self.level.backward(None, input.rhs, out, noise.backward);
        Ok(())
    }
}
