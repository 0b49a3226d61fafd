//! Matrices that are known only by their products.

use std::any::Any;
use std::sync::Arc;

use crate::Result;
use crate::error::require;
use crate::noise::probe;
use crate::runtime::memory;
use crate::sparse::vector::{check_finite, largest};

/// xᵀAy and yᵀAx may differ by this share of their typical size: rounding, not a modelling error.
const ASYMMETRY: f64 = 1e-9;
const PRODUCT: &str = "an operator's product";

/// A matrix known only by its products. Each call takes one or more vectors, laid end to end.
pub trait LinearMap: Any + Send + Sync {
    /// Rows and columns.
    fn shape(&self) -> (usize, usize);

    /// `y` ← M `x`.
    fn apply(&self, x: &[f64], y: &mut [f64]) -> Result<()>;

    /// `x` ← Mᵀ `y`.
    fn apply_transpose(&self, y: &[f64], x: &mut [f64]) -> Result<()>;
}

impl dyn LinearMap {
    /// M `x`, checked to be finite.
    pub(super) fn times(&self, x: &[f64]) -> Result<Vec<f64>> {
        let (rows, cols) = self.shape();
        let mut y = memory::zeroed(x.len() / cols * rows);
        self.apply(x, &mut y).and_then(|()| check_finite(PRODUCT, &y, rows)).map(|()| y)
    }

    /// Mᵀ `y`, checked to be finite.
    pub(super) fn transpose_times(&self, y: &[f64]) -> Result<Vec<f64>> {
        let (rows, cols) = self.shape();
        let mut x = memory::zeroed(y.len() / rows * cols);
        self.apply_transpose(y, &mut x).and_then(|()| check_finite(PRODUCT, &x, cols)).map(|()| x)
    }
}

/// A symmetric matrix given by a function of one vector.
pub(super) struct Closure<F>(pub usize, pub F);

impl<F: Fn(&[f64], &mut [f64]) -> Result<()> + Send + Sync + 'static> LinearMap for Closure<F> {
    fn shape(&self) -> (usize, usize) {
        (self.0, self.0)
    }

    fn apply(&self, x: &[f64], y: &mut [f64]) -> Result<()> {
        x.chunks(self.0).zip(y.chunks_mut(self.0)).try_for_each(|(x, y)| self.1(x, y))
    }

    fn apply_transpose(&self, y: &[f64], x: &mut [f64]) -> Result<()> {
        self.apply(y, x)
    }
}

/// A term of a precision that is known only by its products.
#[derive(Clone)]
pub struct MatrixFree {
    /// M.
    pub map: Arc<dyn LinearMap>,
    /// The term is Mᵀ diag(`weights`) M, or with none, M itself.
    pub weights: Option<Arc<Vec<f64>>>,
}

impl MatrixFree {
    pub(super) fn apply(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut image = memory::zeroed(x.len());
        self.apply_into(x, &mut image).map(|()| image)
    }

    pub(super) fn apply_into(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        // A caller's function may add to its output.
        out.fill(0.0);
        if let Some(weights) = &self.weights {
            let mut image = self.map.times(x)?;
            image.iter_mut().zip(weights.iter().cycle()).for_each(|(value, weight)| *value *= weight);
            self.map.apply_transpose(&image, out)?;
        } else {
            self.map.apply(x, out)?;
        }
        check_finite(PRODUCT, out, self.map.shape().1)
    }

    pub(super) fn check(&self, n: usize) -> Result<()> {
        let ((rows, cols), wanted) = (self.map.shape(), self.weights.as_ref().map_or(n, |weights| weights.len()));
        require!(rows == wanted && cols == n, "the operator is {rows} x {cols}, and must be {wanted} x {n}");
        memory::ensure_fits(32.0 * (rows as f64 + n as f64), "checking the operator")?;
        let probes = probe(2 * n, 0);
        let images = self.apply(&probes)?;
        let ((x, y), (ax, ay)) = (probes.split_at(n), images.split_at(n));
        let size = largest(&images).max(f64::MIN_POSITIVE);
        let gap: f64 = (0..n).map(|i| x[i] * (ay[i] / size) - y[i] * (ax[i] / size)).sum();
        let typical = images.iter().map(|value| (value / size).powi(2)).sum::<f64>().sqrt();
        let fault = match self.weights {
            None => "the operator is not symmetric",
            Some(_) => "the design's transposed product (rmatvec) is not the transpose of its product",
        };
        require!(
            gap.abs() <= ASYMMETRY * typical,
            "{fault}: for random x and y, x'Ay and y'Ax differ by {:.1e} of their typical size. Products must be \
             computed in double precision",
            gap.abs() / typical
        );
        Ok(())
    }
}
