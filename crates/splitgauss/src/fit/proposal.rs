//! How hyperparameters are proposed, and how warm-up improves that.

use super::ellipse::Ellipse;
use super::mixture::{Mixture, pick};
use super::parameters::Parameters;
use super::tuning::Dial;
use super::vectors::fill_normal;
use crate::noise::Stream;

/// Each kind of move keeps at least about this share, since one that seldom helps may be the only way out of a corner.
const LEAST_SHARE: f64 = 0.06;
/// The deviation of the change that an exchange makes to the log ratio of two variances.
const EXCHANGE: f64 = 2.5;
/// The most points that a mixture is fitted to.
const MOST_POINTS: usize = 5000;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Move {
    /// A short step.
    #[default]
    Step,
    /// A draw that ignores where the chain is.
    Afresh,
    /// Passes variance from one term to another and keeps their sum. The data often know only that, and the posterior
    /// is then a thin, bent ridge.
    Exchange,
    /// A draw from the peaks that the search found, if there are several. Warm-up cannot forget them.
    Leap,
}

/// What became of one chain's proposal.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    pub kind: Move,
    pub probability: f64,
    /// The squared distance to the proposal, in deviations.
    pub distance: f64,
}

pub(super) struct Proposal<'a> {
    parameters: &'a Parameters,
    /// The hyperparameters that are a power of a variance.
    scales: Vec<usize>,
    pub whole: Ellipse,
    is_trusted: bool,
    mixture: Mixture,
    peaks: Mixture,
    step: Dial,
    /// For each kind of move: its share, and since the last refit how far it has moved chains and how often it was tried.
    shares: [f64; 4],
    jumps: [f64; 4],
    tries: [f64; 4],
    /// About how many independent draws the points of the next refit are worth.
    worth: f64,
}

impl<'a> Proposal<'a> {
    /// `peaks` come heaviest first, with their masses. Each is close to the posterior near it if it `is_trusted`.
    pub fn new(parameters: &'a Parameters, peaks: &[(f64, Ellipse)], is_trusted: bool) -> Self {
        let whole = peaks[0].1.clone();
        let scales: Vec<usize> = (0..parameters.count()).filter(|&k| parameters.unknown[k].power.is_some()).collect();
        let step = 2.4 / (parameters.count().max(1) as f64).sqrt();
        let exchange = if scales.len() > 1 { LEAST_SHARE } else { 0.0 };
        let shares = [if is_trusted { 0.15 } else { 1.0 }, 1.0, exchange, f64::from(peaks.len() > 1)];
        let (mixture, step) = (Mixture::like(&whole), Dial::new(step, 2.0 * step, 0.3));
        Self {
            parameters,
            scales,
            whole,
            is_trusted,
            mixture,
            peaks: Mixture::over(peaks),
            step,
            shares,
            jumps: [0.0; 4],
            tries: [0.0; 4],
            worth: 0.0,
        }
    }

    /// The kind of move, where it leads, and the logarithm of the ratio of the chances of going back and of going there.
    pub fn propose(&self, from: &[f64], stream: Stream, chain: usize) -> (Move, Vec<f64>, f64) {
        let kind = [Move::Step, Move::Afresh, Move::Exchange, Move::Leap][pick(&self.shares, stream.child(0), chain)];
        let (to, back) = match kind {
            Move::Step => self.mixture.step(from, self.step.value(), stream.child(1), chain),
            Move::Afresh => self.mixture.draw(from, stream.child(1), chain),
            Move::Exchange => self.exchange(from, stream.child(1), chain),
            Move::Leap => self.peaks.draw(from, stream.child(1), chain),
        };
        (kind, to, back)
    }

    /// The logarithms of two variances map to those of their sum and their ratio with a Jacobian of 1.
    fn exchange(&self, from: &[f64], stream: Stream, chain: usize) -> (Vec<f64>, f64) {
        let count = self.scales.len();
        let pair = (stream.child(0).uniform(chain as u64) * (count * (count - 1)) as f64) as usize;
        let pair = [pair % count, (pair % count + 1 + pair / count) % count].map(|at| self.scales[at]);
        let power = |k: usize| self.parameters.unknown[k].power.unwrap_or(1.0);
        let [first, second] = pair.map(|k| self.parameters.unknown[k].value(from[k]).powf(power(k).recip()));
        let mut normal = [0.0];
        fill_normal(&mut normal, stream.child(1), chain);
        let ratio = first / second * (EXCHANGE * normal[0]).exp();
        let (mut to, mut back) = (from.to_vec(), 0.0);
        for (k, share) in pair.into_iter().zip([ratio / (1.0 + ratio), 1.0 / (1.0 + ratio)]) {
            let parameter = &self.parameters.unknown[k];
            let log_slope = |position| parameter.log_stretch(position) - parameter.value(position).ln();
            to[k] = parameter.position((share * (first + second)).powf(power(k)));
            back += log_slope(from[k]) - log_slope(to[k]);
        }
        (to, back)
    }

    /// Learns from one iteration of all chains.
    pub fn observe(&mut self, verdicts: &[Verdict]) {
        let (steps, size) = (verdicts.iter().filter(|verdict| verdict.kind == Move::Step), self.whole.size() as f64);
        self.step.observe(steps.map(|verdict| verdict.probability));
        for &Verdict { kind, probability, distance } in verdicts {
            let jump = probability * distance.min(4.0 * size);
            self.jumps[kind as usize] += jump;
            self.tries[kind as usize] += 1.0;
            self.worth += jump / (2.0 * size);
        }
    }

    /// Fits itself to where the chains have been, and returns how far that moved its centre: the squared distance in
    /// deviations, for each hyperparameter.
    pub fn refit(&mut self, points: &[Vec<f64>]) -> f64 {
        let whole = self.whole.refitted(points, 1.0 + self.worth.min(points.len() as f64), self.is_trusted);
        // An odd spacing takes points from every chain.
        let spaced: Vec<Vec<f64>> = points.iter().step_by(points.len().div_ceil(MOST_POINTS) | 1).cloned().collect();
        let drift = self.whole.distance(&self.whole.centre, &whole.centre) / whole.size() as f64;
        (self.mixture, self.whole) = (Mixture::fitted(&spaced, &whole), whole);
        if self.tries.iter().sum::<f64>() >= 40.0 {
            // A kind that was hardly tried is given the benefit of the doubt.
            let reach = [0, 1, 2, 3].map(|kind| (self.jumps[kind] + 1.0) / (self.tries[kind] + 2.0));
            let best = reach[..2].iter().copied().fold(0.0, f64::max);
            for (share, reach) in self.shares.iter_mut().zip(reach).filter(|(share, _)| **share > 0.0) {
                *share = (reach / best).powi(3).clamp(LEAST_SHARE, 1.0);
            }
            (self.jumps, self.tries) = Default::default();
        }
        self.step.loosen();
        drift
    }

    /// Says that the next refit will have none of the points so far.
    pub fn forget(&mut self) {
        self.worth = 0.0;
    }
}
