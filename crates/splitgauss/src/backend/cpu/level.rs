//! A matrix split for sweeping, and the schedule of a pass over its tiles.
//!
//! A pass does all its work on a tile while the tile is in cache: the sweep, the residual and the
//! transfer to or from the coarser level. The exceptions are *late* rows, which have a neighbour in
//! a tile of a later colour, and get their transfer in a round of their own.

use super::diagonal_blocks::DiagonalBlocks;
use super::lanes::{RowKernel, Rows};
use super::sweep::{BlockSweep, Pass, PointSweep};
use super::transfer::{Prolong, Restrict, Transfer};
use super::{HostBlock, matrix};
use crate::Result;
use crate::backend::{Block, Level, LevelSpec, Matrix, Scratch, Start};
use crate::noise::Noise;
use crate::runtime::simd::InstructionSet;
use crate::sparse::{Csr, Tiling};

/// Past this many entries in a row of L, storing b − Lx in the sweep beats forming it again for the residual.
const WORTH_STORING: usize = 5;

pub(super) struct HostLevel {
    pub tiling: Tiling,
    /// Entries outside D whose columns a forward sweep visits before their row.
    pub earlier: Csr,
    /// The other entries outside D.
    pub later: Csr,
    pub diagonal: Vec<f64>,
    pub blocks: Option<DiagonalBlocks>,
    pub omega: f64,
    transfer: Option<Transfer>,
}

impl HostLevel {
    pub fn new(spec: LevelSpec) -> Result<Self> {
        let (matrix, n) = (spec.matrix, spec.matrix.size());
        let tiling = if spec.keep_order { Tiling::whole(n) } else { Tiling::new(matrix, spec.block_starts) };
        let blocks = spec.block_starts.map(|starts| DiagonalBlocks::new(matrix, starts)).transpose()?;
        let colours = tiling.row_colours();
        // Rows in the order of a forward sweep, those of one block being level.
        let rank = matrix.map_rows(|row| {
            u64::from(colours[row]) << 32 | blocks.as_ref().map_or(row, |blocks| blocks.containing(row).start) as u64
        });
        let earlier = matrix.filter(|row, column| rank[column] < rank[row]);
        let later = matrix.filter(|row, column| rank[column] > rank[row]);
        let transfer = spec.interpolation.map(|interpolation| {
            let late = later.map_rows(|row| later.row(row).0.iter().any(|&j| colours[j as usize] != colours[row]));
            Transfer::new(interpolation.clone(), &tiling, late)
        });
        Ok(Self { tiling, earlier, later, diagonal: matrix.diagonal().to_vec(), blocks, omega: spec.omega, transfer })
    }

    fn transfer(&self) -> &Transfer {
        self.transfer.as_ref().expect("this level has no coarser one")
    }

    fn sweep<const BACKWARD: bool>(&self, pass: &Pass, tile: usize, simd: InstructionSet, width: usize) {
        let rows = self.tiling.rows(tile);
        match &self.blocks {
            None => PointSweep::<BACKWARD> { level: self, pass, rows, simd }.dispatch(simd, width),
            Some(blocks) => BlockSweep::<BACKWARD> { level: self, blocks, pass, rows, simd }.dispatch(simd, width),
        }
    }
}

impl Matrix for HostLevel {
    fn apply(&self, x: &Block, y: &mut Block) {
        match &self.blocks {
            None => matrix::multiply(&[&self.earlier, &self.later], Some(&self.diagonal), x, y),
            Some(blocks) => matrix::multiply(&[&self.earlier, &self.later, &blocks.inner], Some(&self.diagonal), x, y),
        }
    }
}

impl Level for HostLevel {
    fn forward(
        &self,
        start: Start,
        rhs: Option<&Block>,
        x: &mut Block,
        noise: Noise,
        coarse_rhs: Option<&mut Block>,
        scratch: &Scratch,
    ) -> Result<()> {
        let (n, width, simd) = (self.diagonal.len(), x.width(), x.storage::<HostBlock>().simd());
        let reading = |block| Rows::reading(HostBlock::shaped(block, n, width));
        let x = Rows::writing(HostBlock::shaped_mut(x, n, width));
        let old = match start {
            Start::Zero => None,
            Start::At(block) => Some(reading(block)),
            Start::InPlace => Some(x),
        };
        let mut pass = Pass { old, rhs: rhs.map(reading), x, partial: None, noise };
        let Some(coarse_rhs) = coarse_rhs else {
            self.tiling.forward(|tile| self.sweep::<false>(&pass, tile, simd, width));
            return Ok(());
        };
        let transfer = self.transfer();
        let mut partial = (self.earlier.nnz() > WORTH_STORING * n).then(|| scratch.block(n, width)).transpose()?;
        pass.partial = partial.as_mut().map(|block| Rows::writing(HostBlock::shaped_mut(block, n, width)));
        let mut shares = scratch.block(transfer.slots(), width)?;
        let slots = Rows::writing(HostBlock::shaped_mut(&mut shares, transfer.slots(), width));
        let restrict =
            |tile, late| Restrict { level: self, transfer, pass: &pass, slots, tile, late }.dispatch(simd, width);
        self.tiling.forward(|tile| {
            self.sweep::<false>(&pass, tile, simd, width);
            restrict(tile, false);
        });
        self.tiling.all(|tile| restrict(tile, true));
        transfer.gather(&shares, coarse_rhs);
        Ok(())
    }

    fn backward(&self, correction: Option<&Block>, rhs: Option<&Block>, x: &mut Block, noise: Noise) {
        let (n, width, simd) = (self.diagonal.len(), x.width(), x.storage::<HostBlock>().simd());
        let x = Rows::writing(HostBlock::shaped_mut(x, n, width));
        let rhs = rhs.map(|block| Rows::reading(HostBlock::shaped(block, n, width)));
        let pass = Pass { old: Some(x), rhs, x, partial: None, noise };
        let coarse =
            correction.map(|block| Rows::reading(HostBlock::shaped(block, self.transfer().coarse_rows(), width)));
        let prolong = |tile, late| {
            if let Some(coarse) = coarse {
                Prolong { transfer: self.transfer(), coarse, x, rows: self.tiling.rows(tile), late }
                    .dispatch(simd, width);
            }
        };
        if coarse.is_some() {
            self.tiling.all(|tile| prolong(tile, true));
        }
        self.tiling.backward(|tile| {
            prolong(tile, false);
            self.sweep::<true>(&pass, tile, simd, width);
        });
    }
}
