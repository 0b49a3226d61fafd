//! The primitives on this machine's cores and vector units.

mod diagonal_blocks;
pub mod elementary;
mod lanes;
mod level;
mod matrix;
mod pointwise;
mod storage;
mod sweep;
mod transfer;

use std::sync::Arc;

pub use diagonal_blocks::DiagonalBlocks;
pub use pointwise::{Derivatives, log_likelihood};
pub use storage::HostBlock;

use super::{Backend, Block, Level, LevelSpec, MOST_COLUMNS, Matrix, Pointwise, PointwiseSpec, Triangular};
use crate::Result;
use crate::factor::Factor;
use crate::runtime::simd::InstructionSet;
use crate::sparse::{Csr, Order, Symmetric};

/// The CPU, with kernels for one instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Cpu(pub InstructionSet);

impl Cpu {
    /// The CPU with the widest vectors that it has.
    pub fn best() -> Arc<dyn Backend> {
        Arc::new(Self(InstructionSet::best()))
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn width_for(&self, columns: usize) -> usize {
        if columns <= 1 { 1 } else { columns.clamp(4, MOST_COLUMNS).next_power_of_two() }
    }

    fn block(&self, rows: usize, width: usize) -> Result<Block> {
        Ok(Block::new(HostBlock::new(self.0, rows, width)?))
    }

    fn order(&self, matrix: &Symmetric) -> Order {
        Order::for_sweeps(matrix)
    }

    fn matrix(&self, matrix: Arc<dyn AsRef<Csr> + Send + Sync>) -> Result<Box<dyn Matrix>> {
        Ok(Box::new(matrix::HostMatrix(matrix)))
    }

    fn level(&self, spec: LevelSpec) -> Result<Box<dyn Level>> {
        Ok(Box::new(level::HostLevel::new(spec)?))
    }

    fn triangle(&self, factor: Arc<Factor>) -> Result<Box<dyn Triangular>> {
        Ok(Box::new(factor))
    }

    fn pointwise(&self, spec: PointwiseSpec) -> Result<Box<dyn Pointwise>> {
        Ok(Box::new(spec))
    }
}

impl Triangular for Arc<Factor> {
    fn solve_lower(&self, x: &mut Block) {
        let width = x.width();
        Factor::solve_lower(self, x.storage_mut::<HostBlock>().values_mut(), width);
    }

    fn solve_transpose(&self, x: &mut Block) {
        let width = x.width();
        Factor::solve_transpose(self, x.storage_mut::<HostBlock>().values_mut(), width);
    }
}
