//! What warm-up learns from the chains of the first block: better quadratics, and how far a trajectory must go.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::chains::Chains;
use super::statistics::{Line, Regression};
use crate::Result;
use crate::backend::{Block, Expansion};
use crate::runtime::memory;
use crate::sparse::Order;

/// Nothing is learnt from fewer moves than this.
pub(super) const FEWEST_MOVES: usize = 20;
/// A refitted curvature keeps this share of the old one, so that its row still determines a flat direction.
const LEAST_SHARE: f64 = 1e-3;

/// A regression on the chains' states.
struct Evidence {
    regression: Regression,
    rows: usize,
    /// The proposals that were accepted on the way to its points.
    moves: usize,
}

impl Evidence {
    fn new(rows: usize) -> Self {
        Self { regression: Regression::new(rows), rows, moves: 0 }
    }

    /// Adds a point for each of the vectors laid end to end in `xs` and `ys`.
    fn add(&mut self, xs: &[f64], ys: &[f64], chains: &Chains) {
        for (xs, ys) in xs.chunks(self.rows).zip(ys.chunks(self.rows)) {
            self.regression.add(xs.iter().copied().zip(ys.iter().copied()));
        }
        self.moves += chains.groups[0].outcomes.iter().filter(|outcome| outcome.accepted).count();
    }

    /// The variance under which a row is held fixed, and only rounding moves it.
    fn stillness(&self) -> f64 {
        1e-24 * self.regression.lines().map(|line| line.variance).fold(0.0, f64::max)
    }
}

fn columns(block: &Block, count: usize) -> Vec<f64> {
    let mut vectors = memory::zeroed(count * block.rows());
    block.download(0, &mut vectors, &Order::NATURAL, None);
    vectors
}

/// Fits each term's slope by a line in η over the posterior. That leaves the least for kicks to do, centres
/// the Gaussian on the mean in place of the mode, and needs no second derivative.
#[derive(Default)]
pub(super) struct Refit(Option<Evidence>);

impl Refit {
    pub fn observe(&mut self, chains: &Chains) -> Result<()> {
        let (Some(potential), state) = (chains.transition.potential(), &chains.groups[0].state) else { return Ok(()) };
        let scratch = chains.scratch();
        let d = potential.deviations(&state.x, scratch)?;
        let mut slope = scratch.like(&d)?;
        potential.terms(&d, state.chains, Some(&mut slope), scratch)?;
        let evidence = self.0.get_or_insert_with(|| Evidence::new(d.rows()));
        evidence.add(&columns(&d, state.chains), &columns(&slope, state.chains), chains);
        Ok(())
    }

    /// The new quadratics, unless the chains moved too little to tell.
    pub fn expansions(self, chains: &Chains) -> Option<Arc<[Expansion]>> {
        let (evidence, potential) =
            (self.0.filter(|found| found.moves >= FEWEST_MOVES)?, chains.transition.potential()?);
        let stillness = evidence.stillness();
        let refitted = |(row, old): (usize, &Expansion)| {
            let Line { x: d, y: missed, variance, slope: stiffening } =
                evidence.regression.line(potential.rows.position(row));
            if !(variance > stillness && stiffening.is_finite()) {
                return *old;
            }
            let curvature = (old.curvature + stiffening).max(LEAST_SHARE * old.curvature);
            Expansion { centre: old.centre + d, slope: old.slope - old.curvature * d - missed, curvature }
        };
        Some(potential.expansions.iter().enumerate().map(refitted).collect())
    }
}

/// Follows how much of its last value each unknown remembers.
#[derive(Default)]
pub(super) struct Memory {
    evidence: Option<Evidence>,
    last: Vec<f64>,
    /// The sum of the paths that led to the points, and their number.
    paths: (f64, f64),
}

impl Memory {
    /// `path` is the angle through which the latest trajectory would turn the Gaussian's slowest mode.
    pub fn observe(&mut self, chains: &Chains, path: f64) {
        let state = &chains.groups[0].state;
        let now = columns(&state.x, state.chains);
        if !self.last.is_empty() {
            self.evidence.get_or_insert_with(|| Evidence::new(state.x.rows())).add(&self.last, &now, chains);
            self.paths = (self.paths.0 + path, self.paths.1 + 1.0);
        }
        self.last = now;
    }

    /// The path that would turn the slowest unknown through a quarter circle, with allowance for the
    /// chance that one of many looks slow.
    pub fn path(&self) -> Option<f64> {
        let evidence = self.evidence.as_ref().filter(|found| found.moves >= FEWEST_MOVES)?;
        let (rows, stillness) = (evidence.rows, evidence.stillness());
        let moving = evidence.regression.lines().filter(|line| line.variance > stillness);
        let correlation = moving.map(|line| line.slope).reduce(f64::max)?;
        let (moves, points) = (evidence.moves as f64, evidence.regression.points as f64);
        let allowance = 1.0 + 2.0 * (2.0 * (2.0 * rows as f64).ln() / moves).sqrt();
        let gap = ((1.0 - correlation) * points / moves * allowance).clamp(1e-3, 1.0);
        Some(self.paths.0 / self.paths.1 * FRAC_PI_2 / (1.0 - gap).acos())
    }
}
