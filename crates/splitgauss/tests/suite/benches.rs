//! The back ends that the exact tests run through here. The GPU's crate runs the same tests through its own.

use std::sync::Arc;

use splitgauss::backend::cpu::Cpu;
use splitgauss::runtime::simd::InstructionSet;

use crate::exact::Bench;

impl Bench {
    /// Every instruction set of this machine, at every width.
    pub fn all() -> impl Iterator<Item = Self> {
        InstructionSet::available()
            .flat_map(|simd| [1, 4, 8, 16].map(|width| Self { backend: Arc::new(Cpu(simd)), width }))
    }

    pub fn best() -> Self {
        Self { backend: Cpu::best(), width: 16 }
    }
}
