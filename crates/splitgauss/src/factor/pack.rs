//! One number for each of a few problems that share their structure, and so run side by side in vector lanes.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};

use crate::runtime::simd::vectorised;

/// Numbers with arithmetic lane by lane. A plain `f64` is the pack of one.
pub trait Pack:
    Pod
    + Send
    + Sync
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
{
    /// The number of lanes.
    const WIDTH: usize;
    /// Zero in every lane.
    const ZERO: Self;

    /// The pack whose lanes `value` gives.
    fn from_lanes(value: impl FnMut(usize) -> f64) -> Self;

    /// One lane.
    fn lane(self, lane: usize) -> f64;

    /// Applies `function` to each lane.
    #[inline(always)]
    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::from_lanes(
            #[inline(always)]
            |lane| function(self.lane(lane)),
        )
    }

    /// `other` in the lanes where `choice` is positive, and this in the rest.
    #[inline(always)]
    fn or_where(self, choice: Self, other: Self) -> Self {
        Self::from_lanes(
            #[inline(always)]
            |lane| if choice.lane(lane) > 0.0 { other.lane(lane) } else { self.lane(lane) },
        )
    }

    /// Gives `own` the lanes of `other` where `choice` is positive. What is left in `other` means nothing.
    fn adopt(own: &mut Vec<Self>, other: &mut Vec<Self>, choice: Self) {
        match (0..Self::WIDTH).filter(|&lane| choice.lane(lane) > 0.0).count() {
            0 => {}
            chosen if chosen == Self::WIDTH => std::mem::swap(own, other),
            _ => vectorised(
                #[inline(always)]
                || own.iter_mut().zip(other).for_each(|(own, other)| *own = own.or_where(choice, *other)),
            ),
        }
    }
}

impl Pack for f64 {
    const WIDTH: usize = 1;
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn from_lanes(mut value: impl FnMut(usize) -> f64) -> Self {
        value(0)
    }

    #[inline(always)]
    fn lane(self, _: usize) -> f64 {
        self
    }
}

/// Four numbers, aligned as a vector register is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(32))]
pub struct Quad(pub [f64; 4]);

// SAFETY: it is four doubles and no padding.
unsafe impl Zeroable for Quad {}
// SAFETY: as above.
unsafe impl Pod for Quad {}

impl Pack for Quad {
    const WIDTH: usize = 4;
    const ZERO: Self = Self([0.0; 4]);

    #[inline(always)]
    fn from_lanes(mut value: impl FnMut(usize) -> f64) -> Self {
        Self([value(0), value(1), value(2), value(3)])
    }

    #[inline(always)]
    fn lane(self, lane: usize) -> f64 {
        self.0[lane]
    }
}

impl From<f64> for Quad {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([value; 4])
    }
}

macro_rules! by_lane {
    ($name:ident, $method:ident $(, $assigning:ident, $assign:ident)?) => {
        impl $name for Quad {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|lane| self.0[lane].$method(other.0[lane])))
            }
        }
        $(impl $assigning for Quad {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        })?
    };
}
by_lane!(Add, add, AddAssign, add_assign);
by_lane!(Sub, sub, SubAssign, sub_assign);
by_lane!(Mul, mul);
by_lane!(Div, div);
