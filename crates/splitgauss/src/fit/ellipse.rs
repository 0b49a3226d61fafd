//! The place and shape of the hyperparameters' posterior, and proposals from it.

use faer::{Mat, Side};

use super::vectors::fill_normal;
use crate::noise::Stream;

/// A centre, and orthogonal axes with a deviation along each.
#[derive(Clone, Debug)]
pub(super) struct Ellipse {
    pub centre: Vec<f64>,
    axes: Vec<Vec<f64>>,
    deviations: Vec<f64>,
}

/// The eigenvalues and eigenvectors of a small symmetric matrix, if it is finite.
pub(super) fn eigen(size: usize, entry: impl Fn(usize, usize) -> f64) -> Option<(Vec<f64>, Vec<Vec<f64>>)> {
    let matrix = Mat::from_fn(size, size, entry);
    let eigen = (size > 0 && matrix.is_all_finite()).then(|| matrix.self_adjoint_eigen(Side::Lower).ok())??;
    let vectors = (0..size).map(|k| eigen.U().col(k).iter().copied().collect()).collect();
    Some((eigen.S().column_vector().iter().copied().collect(), vectors))
}

impl Ellipse {
    pub fn round(centre: Vec<f64>, deviation: f64) -> Self {
        let size = centre.len();
        let axes = (0..size).map(|k| (0..size).map(|i| f64::from(i == k)).collect()).collect();
        Self { centre, axes, deviations: vec![deviation; size] }
    }

    /// The one with this covariance, if that is positive definite.
    pub fn new(centre: Vec<f64>, covariance: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let (variances, axes) = eigen(centre.len(), covariance)?;
        let deviations: Vec<f64> = variances.into_iter().map(f64::sqrt).collect();
        deviations.iter().all(|&deviation| deviation > 0.0).then_some(Self { centre, axes, deviations })
    }

    #[must_use]
    pub fn resized(&self, deviation: impl Fn(f64) -> f64) -> Self {
        Self { deviations: self.deviations.iter().copied().map(deviation).collect(), ..self.clone() }
    }

    pub fn size(&self) -> usize {
        self.centre.len()
    }

    pub fn covariance(&self, i: usize, j: usize) -> f64 {
        self.axes.iter().zip(&self.deviations).map(|(axis, deviation)| axis[i] * axis[j] * deviation * deviation).sum()
    }

    /// `from`, moved by `scale` times so many deviations along each axis.
    pub fn moved(&self, from: &[f64], scale: f64, steps: &[f64]) -> Vec<f64> {
        let along = |i: usize| (0..self.size()).map(|k| self.axes[k][i] * self.deviations[k] * steps[k]).sum::<f64>();
        (0..self.size()).map(|i| from[i] + scale * along(i)).collect()
    }

    /// The squared distance between two points, in deviations.
    pub fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        let along = |axis: &[f64]| (0..self.size()).map(|i| axis[i] * (a[i] - b[i])).sum::<f64>();
        self.axes.iter().zip(&self.deviations).map(|(axis, deviation)| (along(axis) / deviation).powi(2)).sum()
    }

    /// A normal step from a point, of `scale` deviations.
    pub fn step(&self, from: &[f64], scale: f64, stream: Stream, chain: usize) -> Vec<f64> {
        let mut normals = vec![0.0; self.size()];
        fill_normal(&mut normals, stream, chain);
        self.moved(from, scale, &normals)
    }

    /// A draw from Student's t with this centre and scale, and an even number of degrees of `freedom`.
    pub fn draw(&self, freedom: usize, stream: Stream, chain: usize) -> Vec<f64> {
        let uniform = |k: usize| stream.child(k as u64).uniform(chain as u64);
        let chi_squared = -2.0 * (0..freedom / 2).map(uniform).product::<f64>().ln();
        self.step(&self.centre, (freedom as f64 / chi_squared).sqrt(), stream, chain)
    }

    /// The log-density of [`Ellipse::draw`], up to a constant that depends only on the size.
    pub fn log_density(&self, point: &[f64], freedom: usize) -> f64 {
        let (half, size) = (0.5 * freedom as f64, 0.5 * self.size() as f64);
        let rising: f64 = (1..freedom / 2).map(|k| 1.0 + size / k as f64).product();
        let peak = (rising / self.deviations.iter().product::<f64>()).ln() - size * half.ln();
        peak - (half + size) * (self.distance(point, &self.centre) / freedom as f64).ln_1p()
    }

    /// Two that together are like this one, side by side along the direction in which weighted points are least normal.
    pub fn halves<'a>(&self, points: impl Iterator<Item = (f64, &'a [f64])> + Clone) -> [Self; 2] {
        const APART: f64 = 0.7;
        let size = self.size();
        // The correlations of the whole with each coordinate, and with each axis, scaled to one deviation.
        let by_coordinate = (0..size)
            .map(|k| (0..size).map(|a| self.axes[a][k] * self.deviations[a] / self.covariance(k, k).sqrt()).collect());
        let by_axis = (0..size).map(|k| (0..size).map(|a| f64::from(a == k)).collect());
        let oddness = |direction: &Vec<f64>| {
            let dual: Vec<f64> = (0..size)
                .map(|i| (0..size).map(|a| self.axes[a][i] * direction[a] / self.deviations[a]).sum())
                .collect();
            let score = |point: &[f64]| (0..size).map(|i| dual[i] * (point[i] - self.centre[i])).sum::<f64>();
            let moment =
                |power: i32| points.clone().map(|(weight, point)| weight * score(point).powi(power)).sum::<f64>();
            let (count, variance) = (moment(0), moment(2) / moment(0));
            (moment(3) / count).powi(2) / variance.powi(3)
                + 0.25 * (moment(4) / count / variance.powi(2) - 3.0).min(0.0).powi(2)
        };
        let scored = by_coordinate.chain(by_axis).map(|direction: Vec<f64>| (oddness(&direction), direction));
        let direction = scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1).unwrap_or_default();
        let shift = self.moved(&vec![0.0; size], APART, &direction);
        [-APART, APART].map(|side| {
            let covariance = |i: usize, j: usize| self.covariance(i, j) - shift[i] * shift[j];
            Self::new(self.moved(&self.centre, side, &direction), covariance).unwrap_or_else(|| self.clone())
        })
    }

    /// Moves towards the mean and covariance of `points`, which are worth `count` independent ones. It moves far
    /// less readily if it `is_trusted`.
    #[must_use]
    pub fn refitted(&self, points: &[Vec<f64>], count: f64, is_trusted: bool) -> Self {
        let (size, total) = (self.size(), points.len() as f64);
        let trust = size as f64 * if is_trusted { 20.0 } else { 4.0 };
        let mean: Vec<f64> = (0..size).map(|i| points.iter().map(|point| point[i]).sum::<f64>() / total).collect();
        // The old centre counts for less the further the chains have left it behind, beyond what chance explains.
        let surprise = if is_trusted { 0.0 } else { (self.distance(&mean, &self.centre) - trust / count).max(0.0) };
        let kept = trust / (trust + count * (1.0 + 4.0 * surprise));
        let centre: Vec<f64> = (0..size).map(|i| mean[i] + kept * (self.centre[i] - mean[i])).collect();
        let sampled =
            |i: usize, j: usize| points.iter().map(|at| (at[i] - centre[i]) * (at[j] - centre[j])).sum::<f64>() / total;
        let share = count / (count + trust);
        Self::new(centre.clone(), |i, j| share * sampled(i, j) + (1.0 - share) * self.covariance(i, j))
            .unwrap_or_else(|| self.clone())
    }
}
