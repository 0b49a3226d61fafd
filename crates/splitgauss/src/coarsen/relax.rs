//! The vector that interpolation must preserve, found by relaxing Av = 0.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Profile;
use crate::sparse::Symmetric;

/// Symmetric sweeps.
const SWEEPS: usize = 3;
/// Those where no simple vector is near the smooth one. What they leave is for the next level to relax.
const SEARCHING_SWEEPS: usize = 24;
/// At a precise observation the vector falls nearly to zero. It must not reach it, since it divides.
const LEAST_SHARE: f64 = 1e-3;

/// A number that the tiles of a sweep share. The tiling, not the atomic, makes the result reproducible.
pub(super) struct Shared(AtomicU64);

impl Shared {
    pub fn new(value: f64) -> Self {
        Self(AtomicU64::new(value.to_bits()))
    }

    #[inline(always)]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Ordering::Relaxed);
    }
}

/// A positive vector of low energy.
pub(super) fn smooth_vector(matrix: &Symmetric, profile: &Profile, is_searching: bool) -> Vec<f64> {
    let guess = |row: usize| if profile.mixed_units { profile.unit[row] } else { 1.0 };
    if !(profile.is_rough || is_searching) {
        return matrix.map_rows(guess);
    }
    let (vector, tiling) = (matrix.map_rows(|row| Shared::new(guess(row))), matrix.tiling());
    let relax = |row: usize| {
        let product: f64 = matrix.entries(row).map(|(column, value)| value * vector[column].get()).sum();
        vector[row].set(vector[row].get() - product / matrix.diagonal()[row]);
    };
    for _ in 0..if is_searching { SEARCHING_SWEEPS } else { SWEEPS } {
        tiling.forward(|tile| tiling.rows(tile).for_each(relax));
        tiling.backward(|tile| tiling.rows(tile).rev().for_each(relax));
    }
    matrix.map_rows(|row| vector[row].get().max(LEAST_SHARE * guess(row)))
}
