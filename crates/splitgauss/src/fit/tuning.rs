//! What warm-up learns: the quadratics, the step of HMC, and the windows in which it does so.

use std::f64::consts::FRAC_PI_2;

use crate::backend::Expansion;
use crate::factor::Pack;
use crate::mcmc::statistics::{Line, Regression};
use crate::noise::Stream;

/// The most kicks in one trajectory.
const MOST_KICKS: f64 = 100.0;
/// One trajectory in so many takes far shorter steps, which frees a chain from where the likelihood is steep.
const CAREFUL_EVERY: f64 = 16.0;

/// A positive setting that follows an acceptance rate (Robbins and Monro), on the log scale.
pub(super) struct Dial {
    logarithm: f64,
    most: f64,
    target: f64,
    turns: f64,
}

impl Dial {
    pub fn new(start: f64, most: f64, target: f64) -> Self {
        Self { logarithm: start.ln(), most: most.ln(), target, turns: 0.0 }
    }

    /// The angle of each of HMC's rotations.
    pub fn angle() -> Self {
        Self::new(0.4, 0.5 * FRAC_PI_2, 0.75)
    }

    pub fn value(&self) -> f64 {
        self.logarithm.exp()
    }

    /// Turns it after moves that were accepted with these probabilities.
    pub fn observe(&mut self, probabilities: impl Iterator<Item = f64>) {
        let (sum, count) = probabilities.fold((0.0, 0.0), |(sum, count), probability| (sum + probability, count + 1.0));
        if count > 0.0 {
            self.turns += 1.0;
            let gain = 2.0 * f64::min(count, 4.0).sqrt() / (self.turns + 5.0).powf(0.8);
            self.logarithm = (self.logarithm + gain * (sum / count - self.target)).clamp(-12.0, self.most);
        }
    }

    /// Lets it move quickly again.
    pub fn loosen(&mut self) {
        self.turns = 0.0;
    }
}

/// A quarter turn, which would give an independent draw of the stand-in Gaussian, with kicks evenly along it.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub kicks: usize,
    angle: f64,
}

impl Path {
    pub fn new(largest_angle: f64) -> Self {
        let kicks = (FRAC_PI_2 / largest_angle - 1e-9).ceil();
        Self {
            kicks: kicks.min(MOST_KICKS) as usize,
            angle: if kicks > MOST_KICKS { largest_angle } else { FRAC_PI_2 / kicks },
        }
    }

    /// The angle between kicks for one trajectory of one chain.
    pub fn angle(self, stream: Stream, chain: usize) -> f64 {
        let pick = CAREFUL_EVERY * stream.uniform(chain as u64);
        self.angle * if pick < 1.0 { 0.5 * pick } else { 0.85 + 0.3 * pick.fract() }
    }
}

/// min(1, exp(`log_ratio`)), which is 0 unless that is a finite number.
pub(super) fn probability(log_ratio: f64) -> f64 {
    if log_ratio.is_finite() { log_ratio.min(0.0).exp() } else { 0.0 }
}

/// The regression of each row's slope on its η. Its gradient is the average curvature where η is normal (Stein's
/// lemma), so it gives quadratics that suit the whole posterior from first derivatives alone.
pub(super) struct Refit(Regression);

impl Refit {
    pub fn new(rows: usize) -> Self {
        Self(Regression::new(rows))
    }

    pub fn add<P: Pack>(&mut self, eta: &[P], slope: &[P], weight: P, old: &[Expansion]) {
        let unit = P::from(1.0) / weight;
        self.0.add(eta.iter().zip(slope).zip(old).map(|((&eta, &slope), old)| (eta - old.centre.into(), slope * unit)));
    }

    pub fn expansions(&self, old: &[Expansion]) -> Vec<Expansion> {
        /// A curvature may fall to this share of the last one, which keeps it positive at an outlier.
        const LEAST: f64 = 0.2;
        let fitted = |(Line { x, y, variance, slope }, &old): (Line, &Expansion)| {
            if self.0.points >= 8 && variance > 1e-8 * x * x && slope.is_finite() {
                Expansion { centre: old.centre + x, slope: y, curvature: (-slope).max(LEAST * old.curvature) }
            } else {
                old
            }
        };
        self.0.lines().zip(old).map(fitted).collect()
    }
}

/// The lengths of the windows of a warm-up, after each of which all is fitted afresh.
pub(super) fn windows(iterations: usize) -> [usize; 4] {
    let tenth = iterations / 10;
    [tenth, tenth, 2 * tenth, iterations - 4 * tenth]
}
