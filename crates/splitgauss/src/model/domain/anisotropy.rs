use super::points::{IDENTITY, Vector};
use crate::Result;
use crate::error::require;
use crate::model::check_positive;

/// A symmetric positive definite H, by which the distance across a lag d is √(dᵀH⁻¹d).
///
/// Along an eigenvector of H, a field's range is multiplied by the square root of the eigenvalue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Anisotropy(Option<Stretch>);

/// H = LLᵀ for points of `axes` coordinates, and the identity on further axes.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stretch {
    axes: usize,
    lower: [Vector; 3],
}

impl Anisotropy {
    /// H = I.
    pub const NONE: Self = Self(None);

    /// Checks H, given by rows.
    pub fn new(axes: usize, matrix: &[f64]) -> Result<Self> {
        require!((1..=3).contains(&axes) && matrix.len() == axes * axes, "anisotropy is a square matrix, up to 3 x 3");
        let (entry, mut lower) = (|i: usize, j: usize| matrix[i * axes + j], IDENTITY);
        for (i, j) in (0..axes).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let rest = entry(i, j) - (0..j).map(|k| lower[i][k] * lower[j][k]).sum::<f64>();
            lower[i][j] = if i == j { rest.sqrt() } else { rest / lower[j][j] };
            require!(
                (entry(i, j) - entry(j, i)).abs() <= 1e-10 * (entry(i, i) * entry(j, j)).sqrt()
                    && (i != j || rest > 1e-14 * entry(i, i)),
                "anisotropy must be symmetric and positive definite, and {matrix:?} is not"
            );
        }
        Ok(Self(Some(Stretch { axes, lower })))
    }

    /// This anisotropy, with lengths along each axis then multiplied by its entry of `ranges`.
    pub fn stretched(self, ranges: &[f64]) -> Result<Self> {
        require!((1..=3).contains(&ranges.len()), "give one range, or one for each axis, not {}", ranges.len());
        self.check_axes(ranges.len())?;
        let mut lower = self.lower();
        for (row, &range) in lower.iter_mut().zip(ranges) {
            check_positive("range", range)?;
            *row = row.map(|entry| entry * range);
        }
        Ok(Self(Some(Stretch { axes: ranges.len(), lower })))
    }

    pub(super) fn check_axes(&self, axes: usize) -> Result<()> {
        let own = self.0.map_or(axes, |stretch| stretch.axes);
        require!(own == axes, "the anisotropy or the ranges are for {own} axes, and points here have {axes}");
        Ok(())
    }

    /// L.
    pub(super) fn lower(&self) -> [Vector; 3] {
        self.0.map_or(IDENTITY, |stretch| stretch.lower)
    }

    /// L⁻¹`lag`, whose plain length is the distance across `lag`.
    #[inline]
    pub(super) fn whiten(&self, lag: Vector) -> Vector {
        let Some(Stretch { lower: l, .. }) = &self.0 else { return lag };
        let x = lag[0] / l[0][0];
        let y = (lag[1] - l[1][0] * x) / l[1][1];
        [x, y, (lag[2] - l[2][0] * x - l[2][1] * y) / l[2][2]]
    }
}
