//! Dense vectors on the host, for the set-up that goes with sparse matrices.

use crate::Result;
use crate::error::require;
use crate::runtime::simd::vectorised;

/// `sum` ← `sum` + `scale` · `term`.
pub fn add(sum: &mut [f64], scale: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += scale * term);
}

/// xᵀy.
pub fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

/// The largest magnitude, or 0.
pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}

/// A power of two near the largest entry. Dividing by it keeps squared norms in range, and is exact.
pub fn scale_of(vector: &[f64]) -> f64 {
    let exponent = vectorised(
        #[inline(always)]
        || vector.iter().fold(0, |most, value| most.max((value.abs().to_bits() >> 52) as i32)),
    );
    if exponent > 0 { f64::from_bits((exponent as u64) << 52) } else { 1.0 }
}

/// Takes from `x` its part along each of some `directions`, whose coordinates are its products with their `duals`.
pub fn orthogonalise(x: &mut [f64], directions: &[Vec<f64>], duals: &[Vec<f64>]) {
    for (direction, dual) in directions.iter().zip(duals) {
        add(x, -dot(dual, x), direction);
    }
}

/// The place of the first value that is not finite.
pub fn find_non_finite(values: &[f64]) -> Option<usize> {
    // A pass with no early exit is vectorised.
    let is_finite = vectorised(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & (value.abs() < f64::INFINITY)),
    );
    if is_finite { None } else { values.iter().position(|value| !value.is_finite()) }
}

/// Checks that vectors of length `n`, laid end to end, are finite.
pub fn check_finite(name: &str, vectors: &[f64], n: usize) -> Result<()> {
    if let Some(at) = find_non_finite(vectors) {
        require!(false, "entry {} of {name} is {}, counting from 0", at % n, vectors[at]);
    }
    Ok(())
}
