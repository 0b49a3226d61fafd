use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::{Noise, Stream};

/// Stands in for the normals in exact tests: draw number d sees a 1 at the d-th address ever asked
/// for, and 0 at all others.
///
/// A sampler's outputs for draws 0 to [`UnitNoise::count`] are thus the columns of its noise matrix.
/// An address used twice gets the same unit twice, so reused noise shows as a wrong covariance.
#[derive(Debug, Default)]
pub struct UnitNoise {
    numbers: Mutex<HashMap<(Stream, usize), u64>>,
}

impl UnitNoise {
    /// How many addresses have been asked for.
    pub fn count(&self) -> u64 {
        self.numbers.lock().unwrap_or_else(PoisonError::into_inner).len() as u64
    }

    pub(super) fn fill(&self, noise: &Noise, first_row: usize, width: usize, out: &mut [f64]) {
        let mut numbers = self.numbers.lock().unwrap_or_else(PoisonError::into_inner);
        for (row, values) in (first_row..).zip(out.chunks_mut(width)) {
            let next = numbers.len() as u64;
            let number = *numbers.entry((noise.stream, row)).or_insert(next);
            for (draw, value) in (noise.first_draw..).zip(values) {
                *value = if draw == number { noise.deviation } else { 0.0 };
            }
        }
    }
}
