//! The step during warm-up, by Robbins and Monro's recursion on its logarithm, pooled over chains.
//!
//! The first half keeps a constant gain, so that a step which is wrong by orders of magnitude is soon
//! right. The second half lets the gain fall, and its last half is averaged.

use super::Step;
use super::transition::Outcome;
use super::tuning::Tuning;

/// However small the step becomes, a trajectory may take this many steps, or a few times what its Gaussian needs.
const MOST_STEPS: usize = 1024;
/// The same while chains are still on their way in, when a whole path would be wasted.
const MOST_EARLY_STEPS: usize = 32;

pub(super) struct Adaptation<'a> {
    tuning: &'a Tuning,
    cap: f64,
    warmup: usize,
    done: usize,
    size: f64,
    /// The sum of the late logarithms, and their count.
    late: (f64, usize),
    /// Each chain's rejections in a row.
    streaks: Vec<u32>,
}

impl<'a> Adaptation<'a> {
    /// Starts from the best step for the Gaussian part, unless the step is not ours to choose.
    pub fn new(tuning: &'a Tuning, warmup: usize, chains: usize) -> Option<Self> {
        let (size, streaks) = (tuning.step.size, vec![0; chains]);
        tuning.cap.map(|cap| Self { tuning, cap, warmup, done: 0, size, late: (0.0, 0), streaks })
    }

    /// The step to take next, which is frozen once warm-up is over.
    pub fn step(&self) -> Step {
        let is_over = self.done >= self.warmup && self.late.1 > 0;
        let step = self.tuning.with_size(if is_over { (self.late.0 / self.late.1 as f64).exp() } else { self.size });
        let most = if 4 * self.done < self.warmup { MOST_EARLY_STEPS } else { MOST_STEPS };
        Step { count: step.count.min(most.max(4 * self.tuning.step.count)), ..step }
    }

    /// Learns from one iteration of every chain.
    pub fn observe(&mut self, outcomes: impl Iterator<Item = Outcome>) {
        let (chains, target, mut sum) = (self.streaks.len() as f64, self.tuning.target, 0.0);
        for (streak, outcome) in self.streaks.iter_mut().zip(outcomes) {
            *streak = if outcome.accepted { 0 } else { *streak + 1 };
            sum += outcome.probability;
        }
        // The average could meet its target with one chain stuck, so such a chain overrules the others.
        let patience = ((1e-4 / chains).ln() / (1.0 - target).ln()).max(10.0);
        let is_stuck = self.streaks.iter().any(|&streak| f64::from(streak) > patience);
        let rate = if is_stuck { 0.0 } else { sum / chains };
        let gain =
            (1.0 + self.done.saturating_sub(self.warmup / 2) as f64).powf(-0.6) / (4.0 * target * (1.0 - target));
        self.size = (self.size * (gain * (rate - target)).clamp(-1.0, 1.0).exp()).clamp(1e-30 * self.cap, self.cap);
        self.done += 1;
        if 4 * self.done > 3 * self.warmup {
            self.late = (self.late.0 + self.size.ln(), self.late.1 + 1);
        }
    }
}
