//! What one pass over a matrix tells about how it will coarsen.

use crate::sparse::Symmetric;

/// A row whose sum is over this share of its diagonal entry holds its unknown down.
const PEAK: f64 = 0.1;
/// An entry under this share of its row's average is a light one.
const LIGHT: f64 = 0.1;

/// A matrix's smoothest simple vector, and the order of the operator that it resembles.
pub struct Profile {
    /// D^(−½)1.
    pub(super) unit: Vec<f64>,
    /// Whether D^(−½)1 is smoother than 1, as it is where unknowns have mixed units.
    pub(super) mixed_units: bool,
    /// Whether 1 is not smooth at all, so that the smooth vector has to be found by relaxing.
    pub(super) is_scrambled: bool,
    /// vᵀAv / vᵀDv for the smoother of the two: an upper bound on the least eigenvalue of D⁻¹A.
    pub smoothness: f64,
    /// The positive entries' share of the off-diagonal weight of D^(−½)AD^(−½).
    pub positive_share: f64,
    /// Whether relaxing that vector would change it much anywhere, as it would beside a precise observation.
    pub(super) is_rough: bool,
    /// Whether links differ widely in weight, as in layered or anisotropic media.
    pub(super) is_uneven: bool,
}

impl Profile {
    /// Reads the matrix once.
    pub fn of(matrix: &Symmetric) -> Self {
        let diagonal = matrix.diagonal();
        let unit = matrix.map_rows(|row| diagonal[row].sqrt().recip());
        let [trace, ones, ones_squared, scaled, scaled_squared, absolute, peaks, uneven] = matrix.sum_rows(|row| {
            let (mut sum, mut scaled, mut absolute, mut lightest) = (0.0, 0.0, 0.0, f64::INFINITY);
            for (column, value) in matrix.entries(row) {
                let weight = (value * unit[column]).abs();
                (sum, scaled, absolute) = (sum + value, scaled + value * unit[column], absolute + weight);
                lightest = if weight < lightest { weight } else { lightest };
            }
            let is_uneven = lightest * (matrix.row_len(row) as f64) < LIGHT * absolute;
            let (scaled, absolute) = (scaled * unit[row], absolute * unit[row]);
            [
                diagonal[row],
                sum,
                (sum * unit[row]).powi(2),
                scaled,
                scaled * scaled,
                absolute - 1.0,
                f64::from(sum.abs() > PEAK * diagonal[row]),
                f64::from(is_uneven),
            ]
        });
        let n = matrix.size() as f64;
        let mixed_units = scaled_squared / n < ones_squared / trace;
        let smoothness = if mixed_units { scaled / n } else { ones / trace };
        let positive_share = if absolute > 1e-9 * n { (absolute + scaled - n) / (2.0 * absolute) } else { 0.0 };
        Self {
            unit,
            mixed_units,
            is_scrambled: mixed_units && ones > 0.2 * trace && smoothness < 0.05,
            smoothness,
            positive_share,
            is_rough: mixed_units || peaks > 0.0,
            is_uneven: uneven > 0.01 * n,
        }
    }

    /// Whether the matrix is like the square of a Laplacian, as a Matérn precision is.
    pub fn is_fourth_order(&self) -> bool {
        self.positive_share > 0.1 && !self.is_crossed()
    }

    /// Whether the matrix is like that of crossed random effects, which have hardly any negative entries.
    pub fn is_crossed(&self) -> bool {
        self.positive_share > 0.9
    }
}
