//! Checked coordinates, and the little vector algebra that geometry needs.

use crate::error::require;
use crate::{Error, Result};

/// A point or a direction. Axes that a domain lacks are zero, so that one formula serves every dimension.
pub(super) type Vector = [f64; 3];

pub(super) const IDENTITY: [Vector; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

/// Points with one to three finite coordinates each.
#[derive(Clone, Copy, Debug)]
pub struct Points<'a> {
    axes: usize,
    coordinates: &'a [f64],
}

impl<'a> Points<'a> {
    /// Checks points of `axes` coordinates each, laid end to end.
    pub fn new(axes: usize, coordinates: &'a [f64]) -> Result<Self> {
        require!((1..=3).contains(&axes), "a point has 1 to 3 coordinates, not {axes}; give one point to a row");
        require!(coordinates.len().is_multiple_of(axes), "{} numbers are not points of {axes}", coordinates.len());
        let points = Self { axes, coordinates };
        if let Some(at) = coordinates.iter().position(|value| !value.is_finite()) {
            require!(false, "point {}, counting from 0, is not finite: {:?}", at / axes, points.slice(at / axes));
        }
        Ok(points)
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.coordinates.len() / self.axes
    }

    /// The number of coordinates of each.
    pub fn axes(&self) -> usize {
        self.axes
    }

    fn slice(&self, index: usize) -> &'a [f64] {
        &self.coordinates[index * self.axes..][..self.axes]
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Vector {
        std::array::from_fn(|axis| self.slice(index).get(axis).copied().unwrap_or(0.0))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Vector> + '_ {
        (0..self.count()).map(|index| self.get(index))
    }

    pub(super) fn check_axes(&self, axes: usize, domain: &str) -> Result<()> {
        require!(self.axes == axes, "the points have {} coordinates, and those of the {domain} have {axes}", self.axes);
        Ok(())
    }

    /// The box of points that a domain is to surround, by `margin`.
    pub(super) fn bounds_to_surround(&self, margin: f64) -> Result<Bounds> {
        require!(self.count() > 0, "there are no points to surround");
        require!(margin >= 0.0 && margin.is_finite(), "margin must be finite and not negative, not {margin}");
        Ok(Bounds::of(self.iter()))
    }

    pub(super) fn outside(&self, index: usize, domain: &str, Bounds { low, high }: Bounds) -> Error {
        let (point, low, high) = (self.slice(index), &low[..self.axes], &high[..self.axes]);
        Error::Input(format!(
            "point {index}, counting from 0, is outside the {domain}: it is at {point:?}, and the {domain} lies \
             between {low:?} and {high:?}"
        ))
    }
}

/// A box along the axes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub low: Vector,
    pub high: Vector,
}

impl Bounds {
    pub const EMPTY: Self = Self { low: [f64::INFINITY; 3], high: [f64::NEG_INFINITY; 3] };

    #[inline]
    pub fn of(points: impl IntoIterator<Item = Vector>) -> Self {
        points.into_iter().fold(Self::EMPTY, |bounds, point| bounds.join(Self { low: point, high: point }))
    }

    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            low: std::array::from_fn(|axis| self.low[axis].min(other.low[axis])),
            high: std::array::from_fn(|axis| self.high[axis].max(other.high[axis])),
        }
    }

    #[inline]
    pub fn grown(self, by: f64) -> Self {
        Self { low: self.low.map(|x| x - by), high: self.high.map(|x| x + by) }
    }

    #[inline]
    pub fn contains(&self, point: Vector) -> bool {
        (0..3).fold(true, |all, axis| all & (self.low[axis] <= point[axis]) & (point[axis] <= self.high[axis]))
    }

    /// The length of the diagonal.
    #[inline]
    pub fn diameter(&self) -> f64 {
        norm(minus(self.high, self.low))
    }

    /// How far rounding may have moved a point in this box.
    #[inline]
    pub fn rounding(&self) -> f64 {
        8.0 * f64::EPSILON * self.low.iter().chain(&self.high).fold(0.0, |most, x| x.abs().max(most))
    }
}

#[inline(always)]
pub(super) fn minus(a: Vector, b: Vector) -> Vector {
    add_scaled(a, -1.0, b)
}

#[inline(always)]
pub(super) fn add_scaled(a: Vector, scale: f64, b: Vector) -> Vector {
    [a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]]
}

#[inline(always)]
pub(super) fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[inline(always)]
pub(super) fn norm(a: Vector) -> f64 {
    dot(a, a).sqrt()
}

#[inline(always)]
pub(super) fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}
