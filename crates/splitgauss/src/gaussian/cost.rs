//! The cost model behind `Method::Auto`, in nominal nanoseconds.
//!
//! The constants were fitted once, on two cores. Only their ratios matter, and nothing here looks at
//! a clock or a thread count, so a matrix gets the same method on every machine.

use super::{Method, Options};
use crate::coarsen::Profile;
use crate::factor;
use crate::iterate::Chebyshev;
use crate::sparse::Symmetric;
use crate::splitting::LevelSize;

const HUGE: usize = 1 << 24;
/// Iterations of the survey for each cycle of a draw.
const SURVEY_LENGTH: f64 = 2.4;

/// The columns that sweeps take at once. With short rows, more than eight would not repay their memory.
pub(super) fn sweep_columns(finest: &LevelSize) -> usize {
    match finest.rows {
        // Here memory is what limits the problem.
        HUGE.. => 4,
        rows if finest.entries >= 12 * rows => 16,
        _ => 8,
    }
}

/// The costs of one iterative route.
#[derive(Clone, Copy)]
pub(super) struct Sweeping {
    /// One iteration of the survey.
    pub iteration: f64,
    /// One more cycle in every expected draw.
    pub cycle: f64,
}

impl Sweeping {
    pub fn of(levels: &[LevelSize], draws: u64) -> Self {
        let total = |of: fn(&LevelSize) -> usize| levels.iter().map(|level| (level.visits * of(level)) as f64).sum();
        let passes = if levels.len() == 1 { 2.0 } else { 2.6 };
        let entries: f64 = total(|level| level.entries);
        let (entries, rows) =
            (passes * entries + 2.0 * total(|level| level.interpolation_entries), total(|level| level.rows));
        let (draws, columns) = (draws as f64, (draws as f64).clamp(1.0, sweep_columns(&levels[0]) as f64));
        Self {
            iteration: 0.6 * (entries + 0.3 * levels[0].entries as f64) + 16.0 * rows,
            cycle: draws * (entries * (0.45 / columns + 0.08) + 3.2 * rows),
        }
    }

    /// What is left to do, after `iterations` of the survey, if a draw takes `cycles`.
    pub fn remaining(&self, cycles: usize, iterations: usize) -> f64 {
        (SURVEY_LENGTH * cycles as f64 - iterations as f64).max(0.0) * self.iteration + cycles as f64 * self.cycle
    }
}

/// A hopeful guess for a route that has not been built.
pub(super) fn sweeping_guess(method: Method, matrix: &Symmetric, profile: &Profile, options: &Options) -> f64 {
    let (rows, entries) = (matrix.size(), matrix.nnz());
    let level = |rows, entries, interpolation_entries| LevelSize { rows, entries, interpolation_entries, visits: 1 };
    let omega = super::route::relaxation(profile);
    // A vector this smooth is at least this slow under SSOR.
    let smoothness = profile.smoothness.clamp(1e-12, 1.0);
    let by_sweeps =
        (omega * (2.0 - omega) * smoothness / (1.0 - omega / 2.0 + omega * smoothness / 2.0).powi(2)).min(0.9);
    let (alone, coarse) = (level(rows, entries, 0), level(rows / 7, entries * 2 / 3, 0));
    let (levels, lower, set_up) = match method {
        // The slow modes of crossed effects are not smooth, so the profile does not see them.
        Method::Ssor if profile.is_crossed() => (vec![alone], by_sweeps.min(0.2), 12.0),
        Method::Ssor => (vec![alone], by_sweeps * if profile.is_fourth_order() { 0.3 } else { 1.0 }, 12.0),
        _ if profile.is_crossed() => (vec![alone], 0.7, 25.0),
        _ if profile.is_fourth_order() => (vec![level(rows, entries, 8 * rows), coarse], by_sweeps.max(0.12), 95.0),
        _ => (vec![level(rows, entries, 3 * rows), coarse], by_sweeps.max(0.45), 45.0),
    };
    let cycles = Chebyshev::within(lower, options.tol).cycles;
    set_up * entries as f64 + Sweeping::of(&levels, options.expected_draws).remaining(cycles, 0)
}

/// Ordering a matrix for its factor.
pub(super) fn ordering(matrix: &Symmetric) -> f64 {
    45.0 * matrix.nnz() as f64 + 250.0 * matrix.size() as f64
}

/// The whole Cholesky route, from a rough `estimate` of the factor.
pub(super) fn factoring_guess(matrix: &Symmetric, profile: &Profile, estimate: &factor::Cost, draws: u64) -> f64 {
    // The estimate is right for lattices, and high for irregular graphs, which have better separators than it sees.
    let mut lengths: Vec<usize> =
        (0..matrix.size()).step_by((matrix.size() / 256) | 1).map(|row| matrix.row_len(row)).collect();
    lengths.sort_unstable();
    let is_regular = lengths[lengths.len() / 2] == lengths[lengths.len() * 19 / 20];
    let hopeful = factor::Cost { entries: estimate.entries / 1.5, flops: estimate.flops / 4.0, ..*estimate };
    if profile.is_crossed() {
        // Minimum degree orders these, slowly.
        return 8.0 * ordering(matrix) + factoring(matrix, estimate, draws);
    }
    ordering(matrix) + factoring(matrix, if is_regular { estimate } else { &hopeful }, draws)
}

/// Factoring, the mean and the draws.
pub(super) fn factoring(matrix: &Symmetric, factor: &factor::Cost, draws: u64) -> f64 {
    let (draws, columns) = (draws as f64, (draws as f64).clamp(1.0, 16.0));
    let draw = factor.entries * (0.35 / columns + 0.025) + 4.0 * matrix.size() as f64;
    0.0143 * factor.flops
        + 5.0 * factor.entries
        + 15.0 * matrix.nnz() as f64
        + 100.0 * matrix.size() as f64
        + draws * draw
}

/// The memory that an iterative route takes beyond its matrix.
pub(super) fn sweeping_bytes(method: Method, matrix: &Symmetric) -> f64 {
    let (per_entry, per_row) = if method == Method::Ssor { (12.0, 200.0) } else { (24.0, 290.0) };
    per_entry * matrix.nnz() as f64 + per_row * matrix.size() as f64
}
