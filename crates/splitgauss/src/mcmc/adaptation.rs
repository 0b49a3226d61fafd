//! The step during warm-up, by Robbins and Monro's recursion on its logarithm, pooled over chains.
//!
//! The first half keeps a constant gain, so that a step which is wrong by orders of magnitude is soon
//! right. The second half lets the gain fall, and its last half is averaged.
//!
//! No step is short enough to keep a whole trajectory inside a support, so the path adapts as well: it
//! shrinks while more than half of the rejections that the target allows are of proposals that were lost.

use super::Step;
use super::transition::Outcome;
use super::tuning::Tuning;

/// However small the step becomes, a trajectory may take this many steps, or a few times what its Gaussian needs.
const MOST_STEPS: usize = 1024;
/// The same while chains are still on their way in, when a whole path would be wasted.
const MOST_EARLY_STEPS: usize = 32;

/// A trajectory that strains brings the bound on the step to this share of its own, but never under the second
/// share of where the bound began.
const CAUTION: [f64; 2] = [0.8, 1.0 / 64.0];

pub(super) struct Adaptation<'a> {
    tuning: &'a Tuning,
    cap: f64,
    warmup: usize,
    done: usize,
    size: f64,
    /// The share of the whole path that a trajectory takes.
    path: f64,
    /// The sums of the late logarithms of those two, and their count.
    late: ([f64; 2], usize),
    /// Each chain's rejections in a row.
    streaks: Vec<u32>,
    /// Whether the step may give up the target rate: to stay clear of divergences, and to fill its path evenly.
    is_cautious: bool,
}

impl<'a> Adaptation<'a> {
    /// Starts from the best step for the Gaussian part, unless the step is not ours to choose.
    pub fn new(tuning: &'a Tuning, warmup: usize, chains: usize) -> Option<Self> {
        let (size, streaks) = (tuning.step.size, vec![0; chains]);
        tuning.cap.map(|cap| Self {
            tuning,
            cap,
            warmup,
            done: 0,
            size,
            path: 1.0,
            late: ([0.0; 2], 0),
            streaks,
            is_cautious: false,
        })
    }

    /// Goes on from an earlier stage's `size` and `cap`.
    pub fn resume(&mut self, size: f64, cap: f64, is_cautious: bool) {
        self.cap = self.cap.min(cap);
        (self.size, self.is_cautious) = (size.min(self.cap), is_cautious);
    }

    fn is_over(&self) -> bool {
        self.done >= self.warmup && self.late.1 > 0
    }

    /// The size and the share of the path, averaged once warm-up is over.
    fn state(&self) -> [f64; 2] {
        if !self.is_over() {
            return [self.size, self.path];
        }
        let [size, path] = self.late.0.map(|sum| (sum / self.late.1 as f64).exp());
        [size.min(self.cap), path]
    }

    /// What [`Adaptation::resume`] takes.
    pub fn size_and_cap(&self) -> (f64, f64) {
        (self.state()[0], self.cap)
    }

    /// The step to take next, which is frozen once warm-up is over.
    pub fn step(&self) -> Step {
        let [size, path] = self.state();
        let steps = path * self.tuning.with_size(size).count as f64;
        let mut step = Step { size: size * steps.min(1.0), count: steps.round().max(1.0) as usize };
        if self.is_over() && self.is_cautious && self.tuning.has_free_count && self.tuning.family.is_unbiased() {
            step = self.tuning.filling(size, path);
        }
        let most = if 4 * self.done < self.warmup { MOST_EARLY_STEPS } else { MOST_STEPS };
        Step { count: step.count.min(most.max(4 * self.tuning.step.count)), ..step }
    }

    /// Learns from one iteration of every chain.
    pub fn observe(&mut self, outcomes: impl Iterator<Item = Outcome>) {
        let (chains, target) = (self.streaks.len() as f64, self.tuning.target);
        // The average could meet its target with one chain stuck, so such a chain overrules the others.
        let patience = ((1e-4 / chains).ln() / (1.0 - target).ln()).max(10.0);
        let (mut rate, mut lost, mut stuck, mut strained) = (0.0, 0.0, None, false);
        for (streak, outcome) in self.streaks.iter_mut().zip(outcomes) {
            *streak = if outcome.accepted { 0 } else { *streak + 1 };
            (rate, lost) = (rate + outcome.probability / chains, lost + f64::from(outcome.lost) / chains);
            strained |= outcome.strained;
            if f64::from(*streak) > patience {
                stuck = Some((0.0, f64::from(outcome.lost)));
            }
        }
        if strained && self.is_cautious {
            self.cap = (CAUTION[0] * self.size).max(CAUTION[1] * self.tuning.cap.unwrap_or(0.0)).min(self.cap);
        }
        let (rate, lost) = stuck.unwrap_or((rate, lost));
        let gain =
            (1.0 + self.done.saturating_sub(self.warmup / 2) as f64).powf(-0.6) / (4.0 * target * (1.0 - target));
        let moved =
            |value: f64, error: f64, cap: f64| (value * (gain * error).clamp(-1.0, 1.0).exp()).clamp(1e-30 * cap, cap);
        self.size = moved(self.size, rate - target, self.cap);
        if self.tuning.has_free_count {
            self.path = moved(self.path, 0.5 * (1.0 - target) - lost, 1.0);
        }
        self.done += 1;
        if 4 * self.done > 3 * self.warmup {
            self.late = ([self.late.0[0] + self.size.ln(), self.late.0[1] + self.path.ln()], self.late.1 + 1);
        }
    }
}
