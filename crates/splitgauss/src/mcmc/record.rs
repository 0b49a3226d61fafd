//! Keeping some unknowns' draws, and the moments of all, as chains run.

use std::sync::Arc;

use super::transition::Outcome;
use super::{Frame, State};
use crate::Result;
use crate::backend::{Block, Matrix, Scratch};
use crate::runtime::memory;
use crate::sparse::{Csr, Order};

/// The unknowns whose draws are kept.
pub(super) struct Keeper<'a> {
    frame: &'a Frame,
    /// The rows to take and their means, unless all are kept as they stand.
    selection: Option<(Box<dyn Matrix>, Vec<f64>)>,
    count: usize,
}

impl<'a> Keeper<'a> {
    pub fn new(frame: &'a Frame, kept: &[usize], scratch: &Scratch) -> Result<Self> {
        let (parts, mut selection) = (&frame.parts, None);
        if !kept.iter().copied().eq(0..frame.size()) {
            let rows: Vec<u32> = kept.iter().map(|&unknown| parts.order.position(unknown) as u32).collect();
            let matrix = scratch.backend().matrix(Arc::new(Csr::selection(&rows, frame.size())))?;
            selection = Some((matrix, kept.iter().map(|&unknown| parts.mean[unknown]).collect()));
        }
        Ok(Self { frame, selection, count: kept.len() })
    }

    /// Fills `out` with the kept unknowns of each chain in turn.
    fn take(&self, x: &Block, out: &mut [f64], scratch: &Scratch) -> Result<()> {
        match &self.selection {
            None => x.download(0, out, &self.frame.parts.order, Some(&self.frame.parts.mean)),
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
    chains: usize,
    length: usize,
    recorded: usize,
    mean: Block,
    squares: Block,
    buffer: Vec<f64>,
}

impl<'a> Record<'a> {
    pub fn new(rows: Rows<'a>, state: &State, keeper: &Keeper, scratch: &Scratch) -> Result<Self> {
        let (chains, block) = (state.chains, || scratch.backend().block(state.x.rows(), state.x.width()));
        let (length, buffer) = (rows.accepted.len() / chains, memory::zeroed(chains * keeper.count));
        Ok(Self { rows, chains, length, recorded: 0, mean: block()?, squares: block()?, buffer })
    }

    /// Counts one of the `thin` iterations that lead to the next draw.
    pub fn count(&mut self, outcomes: &[Outcome], thin: usize) {
        for (chain, outcome) in outcomes[..self.chains].iter().enumerate() {
            let at = chain * self.length + self.recorded;
            self.rows.accepted[at] += f64::from(outcome.accepted) / thin as f64;
            self.rows.diverging[at] |= outcome.diverged;
        }
    }

    /// Records a draw of each chain.
    pub fn push(&mut self, x: &Block, keeper: &Keeper, scratch: &Scratch) -> Result<()> {
        if keeper.count > 0 {
            keeper.take(x, &mut self.buffer, scratch)?;
            for (chain, values) in self.buffer.chunks(keeper.count).enumerate() {
                self.rows.draws[(chain * self.length + self.recorded) * keeper.count..][..keeper.count]
                    .copy_from_slice(values);
            }
        }
        self.recorded += 1;
        x.tally(self.recorded as f64, &mut self.mean, &mut self.squares);
        Ok(())
    }
}

/// Every unknown's mean and standard deviation over all chains, by Chan, Golub and LeVeque's merge.
pub(super) fn moments<'a>(records: impl Iterator<Item = &'a Record<'a>>, frame: &Frame) -> (Vec<f64>, Vec<f64>) {
    let (n, order, mut count) = (frame.size(), &frame.parts.order, 0.0);
    let (mut mean, mut squares) = (vec![0.0; n], vec![0.0; n]);
    for (record, chain) in records.flat_map(|record| (0..record.chains).map(move |chain| (record, chain))) {
        let (means, sums) = (record.mean.column(chain, order), record.squares.column(chain, order));
        let share = record.recorded as f64 / (count + record.recorded as f64);
        for i in 0..n {
            let gap = means[i] - mean[i];
            mean[i] += share * gap;
            squares[i] += sums[i] + gap * gap * count * share;
        }
        count += record.recorded as f64;
    }
    mean.iter_mut().zip(frame.parts.mean.iter()).for_each(|(mean, centre)| *mean += centre);
    squares.iter_mut().for_each(|sum| *sum = (*sum / (count - 1.0)).sqrt());
    (mean, squares)
}
