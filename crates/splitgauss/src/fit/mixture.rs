//! A mixture of ellipses, for hyperparameters whose posterior is skewed or bent.

use super::ellipse::Ellipse;
use crate::noise::Stream;

/// The degrees of freedom of the fitted parts.
const FREEDOM: usize = 10;
/// One more part is wide and has heavy tails, so that no region is proposed far less often than it should be.
const WIDE: Part<f64> = Part { share: 0.15, ellipse: 1.25, freedom: 4 };
const MOST_PARTS: usize = 16;
/// Each part needs this many points for each hyperparameter.
const POINTS: usize = 25;
const ROUNDS: usize = 10;

#[derive(Clone)]
struct Part<E = Ellipse> {
    share: f64,
    ellipse: E,
    freedom: usize,
}

/// Student's t distributions, each with a share.
#[derive(Clone)]
pub(super) struct Mixture(Vec<Part>);

impl Mixture {
    /// The mixture that is like `whole`.
    pub fn like(whole: &Ellipse) -> Self {
        Self::of(vec![(1.0, whole.clone())], whole)
    }

    /// The mixture of `peaks`, heaviest first with their masses. Light ones get more than their due.
    pub fn over(peaks: &[(f64, Ellipse)]) -> Self {
        let total: f64 = peaks.iter().map(|peak| peak.0.sqrt()).sum();
        Self::of(peaks.iter().map(|(mass, ellipse)| (mass.sqrt() / total, ellipse.clone())).collect(), &peaks[0].1)
    }

    fn of(parts: Vec<(f64, Ellipse)>, whole: &Ellipse) -> Self {
        let wide = Part { share: WIDE.share, ellipse: whole.resized(|sd| WIDE.ellipse * sd), freedom: WIDE.freedom };
        let part =
            |(share, ellipse): (f64, Ellipse)| Part { share: share * (1.0 - WIDE.share), ellipse, freedom: FREEDOM };
        Self(std::iter::once(wide).chain(parts.into_iter().map(part)).collect())
    }

    /// The mixture for `points`, with as many parts as best predict their second half from their first and the reverse.
    pub fn fitted(points: &[Vec<f64>], whole: &Ellipse) -> Self {
        let levels = (points.len() / (POINTS * whole.size())).clamp(1, MOST_PARTS).ilog2() as usize;
        let (early, late) = points.split_at(points.len() / 2);
        let mut scores = vec![0.0; levels + 1];
        for (given, held) in [(early, late), (late, early)] {
            let mut mixture = Self::like(whole);
            for (level, score) in scores.iter_mut().enumerate() {
                mixture = if level == 0 { mixture.improved(given, whole) } else { mixture.split(given, whole) };
                *score += held.iter().map(|point| mixture.log_density(point)).sum::<f64>();
            }
        }
        let best =
            (0..=levels).fold(
                0,
                |best, level| if scores[level] > scores[best] + 0.02 * points.len() as f64 { level } else { best },
            );
        (0..best).fold(Self::like(whole), |mixture, _| mixture.split(points, whole))
    }

    /// Halves each part across the direction in which its points are most skewed or flat, and refits.
    fn split(&self, points: &[Vec<f64>], whole: &Ellipse) -> Self {
        let shares: Vec<Vec<f64>> = points.iter().map(|point| self.shares(point)).collect();
        let halves = self.0.iter().enumerate().skip(1).flat_map(|(at, part)| {
            let halves =
                part.ellipse.halves(points.iter().zip(&shares).map(|(point, shares)| (shares[at], &point[..])));
            halves.map(|half| (0.5 * part.share / (1.0 - WIDE.share), half))
        });
        (0..ROUNDS).fold(Self::of(halves.collect(), whole), |mixture, _| mixture.improved(points, whole))
    }

    /// One round of expectation and maximisation. Each part keeps a little of its old shape, and so stays definite.
    fn improved(&self, points: &[Vec<f64>], whole: &Ellipse) -> Self {
        let shares: Vec<Vec<f64>> =
            points.iter().map(|point| Self::normalised(self.log_parts(point).skip(1))).collect();
        let (size, least) = (whole.size(), whole.resized(|sd| 0.03 * sd));
        let parts = self.0[1..].iter().enumerate().map(|(at, Part { ellipse: old, .. })| {
            let weighted = || points.iter().zip(&shares).map(|(point, shares)| (shares[at], point));
            let (kept, count) = (size as f64 + 2.0, weighted().map(|(share, _)| share).sum::<f64>());
            let mean = |old: f64, value: &dyn Fn(&[f64]) -> f64| {
                (kept * old + weighted().map(|(share, point)| share * value(point)).sum::<f64>()) / (kept + count)
            };
            let centre: Vec<f64> = (0..size).map(|i| mean(old.centre[i], &|point| point[i])).collect();
            let covariance = |i: usize, j: usize| {
                least.covariance(i, j)
                    + mean(old.covariance(i, j), &|point| (point[i] - centre[i]) * (point[j] - centre[j]))
            };
            let share = (count + 1.0) / (points.len() + self.0.len() - 1) as f64;
            (share, Ellipse::new(centre.clone(), covariance).unwrap_or_else(|| old.clone()))
        });
        Self::of(parts.collect(), whole)
    }

    fn log_parts(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        self.0.iter().map(move |part| part.share.ln() + part.ellipse.log_density(point, part.freedom))
    }

    fn normalised(logarithms: impl Iterator<Item = f64>) -> Vec<f64> {
        let logarithms: Vec<f64> = logarithms.collect();
        let total = log_sum(&logarithms);
        logarithms.into_iter().map(|logarithm| (logarithm - total).exp()).collect()
    }

    /// The chance that `point` came from each part.
    fn shares(&self, point: &[f64]) -> Vec<f64> {
        Self::normalised(self.log_parts(point))
    }

    fn log_density(&self, point: &[f64]) -> f64 {
        log_sum(&self.log_parts(point).collect::<Vec<_>>())
    }

    /// A draw that ignores `from`, and the logarithm of the ratio of the chances of going back and of going there.
    pub fn draw(&self, from: &[f64], stream: Stream, chain: usize) -> (Vec<f64>, f64) {
        let shares: Vec<f64> = self.0.iter().map(|part| part.share).collect();
        let part = &self.0[pick(&shares, stream.child(0), chain)];
        let to = part.ellipse.draw(part.freedom, stream.child(1), chain);
        let back = self.log_density(from) - self.log_density(&to);
        (to, back)
    }

    /// Likewise, a step of `scale` deviations in the shape of a part that `from` may have come from.
    pub fn step(&self, from: &[f64], scale: f64, stream: Stream, chain: usize) -> (Vec<f64>, f64) {
        let shares = self.shares(from);
        let at = pick(&shares, stream.child(0), chain);
        let to = self.0[at].ellipse.step(from, scale, stream.child(1), chain);
        let back = (self.shares(&to)[at] / shares[at]).ln();
        (to, back)
    }
}

fn log_sum(logarithms: &[f64]) -> f64 {
    let most = logarithms.iter().copied().fold(f64::MIN, f64::max);
    most + logarithms.iter().map(|logarithm| (logarithm - most).exp()).sum::<f64>().ln()
}

/// One index, with chances in proportion to `shares`.
pub(super) fn pick(shares: &[f64], stream: Stream, chain: usize) -> usize {
    let mut left = stream.uniform(chain as u64) * shares.iter().sum::<f64>();
    let is_reached = |share: &f64| {
        left -= share;
        left < 0.0
    };
    shares.iter().position(is_reached).unwrap_or(0)
}
