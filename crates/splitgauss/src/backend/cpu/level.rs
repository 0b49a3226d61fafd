//! A matrix split for sweeping, and the schedule of a pass over its tiles.
//!
//! A pass does all its work on a tile while the tile is in cache: the sweep, the residual and the
//! transfer to or from the coarser level, which follow the sweep, or lead it, by the tile's *lag*.
//! The exceptions are *late* rows, which have a neighbour in
//! a tile of a later colour, and get their transfer in a round of their own.

use std::ops::Range;
use std::sync::Arc;

use super::diagonal_blocks::DiagonalBlocks;
use super::lanes::{Entries, RowKernel, Rows};
use super::sweep::{BlockSweep, Pass, PointSweep};
use super::transfer::{Prolong, Restrict, Transfer};
use super::{HostBlock, matrix};
use crate::Result;
use crate::backend::{Block, Level, LevelSpec, Matrix, Scalars, Scratch, Start};
use crate::noise::Noise;
use crate::runtime::simd::InstructionSet;
use crate::sparse::{Csr, Tiling};

/// Past this many entries in a row of L, storing Lx − b in the sweep beats forming it again for the residual.
const WORTH_STORING: usize = 5;

/// Entries swept before the transfer catches up.
const STRIDE_ENTRIES: usize = 1 << 13;

pub(super) struct HostLevel {
    pub tiling: Arc<Tiling>,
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
        let tiling = match spec.block_starts {
            _ if spec.keep_order => Arc::new(Tiling::whole(n)),
            Some(starts) => Arc::new(Tiling::new(matrix, Some(starts))),
            None => matrix.tiling(),
        };
        let blocks = spec.block_starts.map(|starts| DiagonalBlocks::new(matrix, starts)).transpose()?;

        let ranks = tiling.ranks(|row| blocks.as_ref().map_or(row, |blocks| blocks.containing(row).start));
        let (earlier, later) = matrix.split_by_rank(&ranks);
        let transfer = spec.interpolation.map(|interpolation| Transfer::new(interpolation.clone(), &tiling, &later));
        let diagonal = matrix.map_rows(|row| matrix.diagonal()[row]);
        Ok(Self { tiling, earlier, later, diagonal, blocks, omega: spec.omega, transfer })
    }

    fn transfer(&self) -> &Transfer {
        self.transfer.as_ref().expect("this level has no coarser one")
    }

    fn pass<'a>(&'a self, old: Option<Rows<'a>>, rhs: Option<Rows<'a>>, x: Rows<'a>, noise: Noise<'a>) -> Pass<'a> {
        Pass { earlier: Entries::of(&self.earlier), later: Entries::of(&self.later), old, rhs, x, partial: None, noise }
    }

    /// Cuts a tile into runs of whole blocks, from its first row on or from its last.
    fn strides<const BACKWARD: bool>(&self, tile: usize) -> impl Iterator<Item = Range<usize>> {
        let (mut left, n) = (self.tiling.rows(tile), self.diagonal.len());
        let length = (STRIDE_ENTRIES * n / (2 * self.earlier.nnz() + n)).next_multiple_of(64).max(64);
        let block = |row: usize| self.blocks.as_ref().map_or(row..row + 1, |blocks| blocks.containing(row));
        std::iter::from_fn(move || {
            let length = (!left.is_empty()).then(|| length.min(left.len()))?;
            let stride;
            (stride, left) = if BACKWARD {
                let cut = block(left.end - length).start;
                (cut..left.end, left.start..cut)
            } else {
                let cut = block(left.start + length - 1).end;
                (left.start..cut, cut..left.end)
            };
            Some(stride)
        })
    }

    fn sweep<const BACKWARD: bool>(&self, pass: &Pass, rows: Range<usize>, simd: InstructionSet, width: usize) {
        match &self.blocks {
            None => PointSweep::<BACKWARD> { level: self, pass, rows, simd }.dispatch(simd, width),
            Some(blocks) => BlockSweep::<BACKWARD> { level: self, blocks, pass, rows, simd }.dispatch(simd, width),
        }
    }
}

impl Matrix for HostLevel {
    fn apply(&self, x: &Block, y: &mut Block) {
        self.apply_with_energy(x, y);
    }

    fn apply_with_energy(&self, x: &Block, y: &mut Block) -> Scalars {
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
        let mut pass = self.pass(old, rhs.map(reading), x, noise);
        let Some(coarse_rhs) = coarse_rhs else {
            self.tiling.forward(|tile| self.sweep::<false>(&pass, self.tiling.rows(tile), simd, width));
            return Ok(());
        };
        let transfer = self.transfer();
        let mut partial = (self.earlier.nnz() > WORTH_STORING * n && !pass.is_plain_solve())
            .then(|| scratch.block(n, width))
            .transpose()?;
        pass.partial = partial.as_mut().map(|block| Rows::writing(HostBlock::shaped_mut(block, n, width)));
        let mut shares = scratch.block(transfer.slots(), width)?;
        let slots = Rows::writing(HostBlock::shaped_mut(&mut shares, transfer.slots(), width));
        let restrict = |tile, rows, late| {
            Restrict { level: self, transfer, pass: &pass, slots, tile, rows, late }.dispatch(simd, width);
        };
        self.tiling.forward(|tile| {
            let (all, lag) = (self.tiling.rows(tile), transfer.lag(tile));
            // SAFETY: these slots are the tile's own.
            unsafe { transfer.slots_of(tile, slots, width) }.fill(0.0);
            let mut done = all.start;
            for stride in self.strides::<false>(tile) {
                self.sweep::<false>(&pass, stride.clone(), simd, width);
                let settled = if stride.end == all.end { all.end } else { stride.end.saturating_sub(lag).max(done) };
                restrict(tile, done..settled, false);
                done = settled;
            }
        });
        self.tiling.all(|tile| restrict(tile, transfer.late_rows(tile), true));
        transfer.gather(&shares, coarse_rhs);
        Ok(())
    }

    fn backward(&self, correction: Option<&Block>, rhs: Option<&Block>, x: &mut Block, noise: Noise) {
        let (n, width, simd) = (self.diagonal.len(), x.width(), x.storage::<HostBlock>().simd());
        let x = Rows::writing(HostBlock::shaped_mut(x, n, width));
        let rhs = rhs.map(|block| Rows::reading(HostBlock::shaped(block, n, width)));
        let pass = self.pass(Some(x), rhs, x, noise);
        let Some(correction) = correction else {
            return self.tiling.backward(|tile| self.sweep::<true>(&pass, self.tiling.rows(tile), simd, width));
        };
        let transfer = self.transfer();
        let coarse = Rows::reading(HostBlock::shaped(correction, transfer.coarse_rows(), width));
        let prolong = |rows, late| Prolong { transfer, coarse, x, rows, late }.dispatch(simd, width);
        self.tiling.all(|tile| prolong(transfer.late_rows(tile), true));
        self.tiling.backward(|tile| {
            let (all, lag) = (self.tiling.rows(tile), transfer.lag(tile));
            let mut done = all.end;
            for stride in self.strides::<true>(tile) {
                let needed = stride.start.saturating_sub(lag).max(all.start);
                prolong(needed..done, false);
                self.sweep::<true>(&pass, stride, simd, width);
                done = needed;
            }
        });
    }
}
