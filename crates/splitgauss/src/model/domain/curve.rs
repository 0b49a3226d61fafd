use rayon::prelude::*;

use super::points::{Bounds, Vector, minus};

/// The Morton curve through the cube around some bounds.
pub(super) struct Curve {
    pub bounds: Bounds,
    axes: usize,
    /// The bits of each byte, `axes` places apart.
    spread: [u64; 256],
}

impl Curve {
    pub fn new(bounds: Bounds, axes: usize) -> Self {
        let spread = std::array::from_fn(|byte| (0..8).map(|bit| (byte as u64 >> bit & 1) << (bit * axes)).sum());
        Self { bounds, axes, spread }
    }

    /// The (place on the curve, number) of `count` points, in order.
    pub fn sort(&self, count: usize, point: impl Fn(usize) -> Vector + Sync) -> Vec<(u64, u32)> {
        let most = ((1u64 << (63 / self.axes).min(31)) - 1) as f64;
        let scale = most / self.bounds.diameter();
        let place = |point: Vector| {
            let steps = minus(point, self.bounds.low).map(|lag| (lag * scale).clamp(0.0, most) as u32);
            let spread = |step: u32| {
                step.to_be_bytes().iter().fold(0, |bits, &byte| bits << (8 * self.axes) | self.spread[byte as usize])
            };
            (0..self.axes).fold(0, |bits, axis| bits << 1 | spread(steps[axis]))
        };
        let mut sorted: Vec<_> = (0..count).into_par_iter().map(|index| (place(point(index)), index as u32)).collect();
        sorted.par_sort_unstable();
        sorted
    }
}
