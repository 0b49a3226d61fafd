//! Keeping some unknowns' draws, and the moments of all, as chains run.

use std::sync::Arc;

use super::chains::Group;
use super::checkpoint::{Chain, damaged};
use super::trace::Moments;
use super::{Frame, Transition};
use crate::Result;
use crate::backend::{Block, Matrix, Scratch};
use crate::runtime::memory;
use crate::sparse::{Csr, Order};

/// The unknowns whose draws are kept.
pub(super) struct Keeper {
    order: Order,
    mean: Arc<Vec<f64>>,
    /// The rows to take and their means, unless all are kept as they stand.
    selection: Option<(Box<dyn Matrix>, Vec<f64>)>,
    count: usize,
}

impl Keeper {
    pub fn new(frame: &Frame, kept: &[usize], scratch: &Scratch) -> Result<Self> {
        let (parts, mut selection) = (&frame.parts, None);
        if !kept.iter().copied().eq(0..frame.size()) {
            let rows: Vec<u32> = kept.iter().map(|&unknown| parts.order.position(unknown) as u32).collect();
            let matrix = scratch.backend().matrix(Arc::new(Csr::selection(&rows, frame.size())))?;
            selection = Some((matrix, kept.iter().map(|&unknown| parts.mean[unknown]).collect()));
        }
        Ok(Self { order: parts.order.clone(), mean: parts.mean.clone(), selection, count: kept.len() })
    }

    /// Fills `out` with the kept unknowns of each chain in turn.
    fn take(&self, x: &Block, out: &mut [f64], scratch: &Scratch) -> Result<()> {
        match &self.selection {
            None => x.download(0, out, &self.order, Some(&self.mean)),
            Some((matrix, centre)) => {
                let mut rows = scratch.block(self.count, x.width())?;
                matrix.apply(x, &mut rows);
                rows.download(0, out, &Order::NATURAL, Some(centre));
            }
        }
        Ok(())
    }
}

/// Some chains' share of a trace's arrays.
pub(super) struct Rows<'a> {
    pub draws: &'a mut [f64],
    pub accepted: &'a mut [f64],
    pub diverging: &'a mut [bool],
}

/// The record of one block of chains.
pub(super) struct Record<'a> {
    rows: Rows<'a>,
    length: usize,
    thin: usize,
    /// The iterations since warm-up.
    done: usize,
    mean: Block,
    squares: Block,
    buffer: Vec<f64>,
}

impl<'a> Record<'a> {
    pub fn new(rows: Rows<'a>, group: &Group, thin: usize, keeper: &Keeper, scratch: &Scratch) -> Result<Self> {
        let (state, length) = (&group.state, rows.accepted.len() / group.state.chains);
        let block = || scratch.backend().block(state.x.rows(), state.x.width());
        let buffer = memory::zeroed(state.chains * keeper.count);
        Ok(Self { rows, length, thin, done: 0, mean: block()?, squares: block()?, buffer })
    }

    /// The draws of each chain so far.
    pub fn recorded(&self) -> usize {
        self.done / self.thin
    }

    /// Counts an iteration, and records a draw of each chain if one is due.
    pub fn push(&mut self, group: &Group, keeper: &Keeper, scratch: &Scratch) -> Result<()> {
        let (draw, x) = (self.recorded(), &group.state.x);
        for (chain, outcome) in group.outcomes[..group.state.chains].iter().enumerate() {
            self.rows.accepted[chain * self.length + draw] += f64::from(outcome.accepted) / self.thin as f64;
            self.rows.diverging[chain * self.length + draw] |= outcome.diverged;
        }
        if (self.done + 1).is_multiple_of(self.thin) {
            if keeper.count > 0 {
                keeper.take(x, &mut self.buffer, scratch)?;
                for (chain, values) in self.buffer.chunks(keeper.count).enumerate() {
                    self.rows.draws[(chain * self.length + draw) * keeper.count..][..keeper.count]
                        .copy_from_slice(values);
                }
            }
            x.tally(draw as f64 + 1.0, &mut self.mean, &mut self.squares);
        }
        self.done += 1;
        Ok(())
    }

    /// Adds its first `chains` chains to `moments`, which stay centred.
    pub fn add_to(&self, moments: &mut Moments, chains: usize, order: &Order) {
        for chain in 0..chains {
            let (mean, squares) = (self.mean.column(chain, order), self.squares.column(chain, order));
            moments.add(self.recorded() as f64, 1.0, |i| (mean[i], squares[i], 0.0));
        }
    }

    /// One of its chains as a checkpoint holds it.
    pub fn save(&self, group: &Group, chain: usize, transition: &Transition, keeper: &Keeper) -> Chain {
        let (first, begun, column) =
            (chain * self.length, self.done.div_ceil(self.thin), |block: &Block| block.column(chain, &keeper.order));
        let tallies = [&self.mean, &self.squares].into_iter().filter(|_| self.recorded() > 0);
        Chain {
            done: group.done,
            potential: group.state.potential[chain],
            state: transition.remembered(&group.state).flat_map(column).collect(),
            tallies: tallies.flat_map(column).collect(),
            draws: self.rows.draws[first * keeper.count..][..self.recorded() * keeper.count].to_vec(),
            accepted: self.rows.accepted[first..][..begun].to_vec(),
            diverging: self.rows.diverging[first..][..begun].to_vec(),
        }
    }

    /// Takes over `saved` chains, which are `done` iterations past warm-up.
    pub fn restore(&mut self, saved: &[Chain], done: usize, keeper: &Keeper) -> Result<()> {
        self.done = done;
        let (n, recorded, begun) = (self.mean.rows(), self.recorded(), done.div_ceil(self.thin));
        for (chain, saved) in saved.iter().enumerate() {
            let lengths = [saved.tallies.len(), saved.draws.len(), saved.accepted.len(), saved.diverging.len()];
            if lengths != [2 * n * recorded.min(1), recorded * keeper.count, begun, begun] {
                return Err(damaged());
            }
            for (block, values) in [&mut self.mean, &mut self.squares].into_iter().zip(saved.tallies.chunks(n)) {
                block.upload(chain, values, &keeper.order, None);
            }
            let first = chain * self.length;
            self.rows.draws[first * keeper.count..][..saved.draws.len()].copy_from_slice(&saved.draws);
            self.rows.accepted[first..][..begun].copy_from_slice(&saved.accepted);
            self.rows.diverging[first..][..begun].copy_from_slice(&saved.diverging);
        }
        Ok(())
    }
}
