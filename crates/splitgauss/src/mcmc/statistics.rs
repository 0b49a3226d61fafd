//! The small statistics that warm-up, diagnostics and summaries of draws share.

use crate::factor::Pack;
use crate::runtime::simd::vectorised;

pub(crate) fn dot<P: Pack>(a: &[P], b: &[P]) -> P {
    /// Sums that run at once, since each addition waits for the last.
    const SUMS: usize = 8;
    vectorised(
        #[inline(always)]
        || {
            let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<SUMS>(), b.as_chunks::<SUMS>(), [P::ZERO; SUMS]);
            for (a, b) in a.iter().zip(b) {
                (0..SUMS).for_each(|k| sums[k] += a[k] * b[k]);
            }
            a_rest.iter().zip(b_rest).for_each(|(&a, &b)| sums[0] += a * b);
            sums.into_iter().fold(P::ZERO, |total, sum| total + sum)
        },
    )
}

/// The variance of a single value is zero.
pub(crate) fn mean_and_variance(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0))
}

/// The quantile that interpolates linearly between order statistics.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    let place = share * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
    if place.fract() == 0.5 { 0.5 * (low + high) } else { low + place.fract() * (high - low) }
}

/// For each row, the least-squares line of y on x.
pub(crate) struct Regression {
    /// Σ x, Σ y, Σ x² and Σ xy.
    sums: Vec<[f64; 4]>,
    /// The points of each row.
    pub points: usize,
}

/// One row's fit. It passes through the means `x` and `y`.
pub(crate) struct Line {
    pub x: f64,
    pub y: f64,
    /// That of x.
    pub variance: f64,
    pub slope: f64,
}

impl Regression {
    pub fn new(rows: usize) -> Self {
        Self { sums: vec![[0.0; 4]; rows], points: 0 }
    }

    /// Gives each row in turn a point (x, y) for each lane.
    pub fn add<P: Pack>(&mut self, points: impl Iterator<Item = (P, P)>) {
        for (sums, (x, y)) in self.sums.iter_mut().zip(points) {
            for (sum, term) in sums.iter_mut().zip([x, y, x * x, x * y]) {
                *sum += (0..P::WIDTH).map(|lane| term.lane(lane)).sum::<f64>();
            }
        }
        self.points += P::WIDTH;
    }

    pub fn line(&self, row: usize) -> Line {
        let [x, y, square, product] = self.sums[row].map(|sum| sum / self.points as f64);
        Line { x, y, variance: square - x * x, slope: (product - x * y) / (square - x * x) }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        (0..self.sums.len()).map(|row| self.line(row))
    }
}
