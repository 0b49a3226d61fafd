//! Strength of connection. With v the smooth vector, the link from i to j weighs −vᵢ Aᵢⱼ vⱼ, so only
//! negative entries link, and the units of the unknowns do not matter.

use super::Profile;
use crate::sparse::Symmetric;

/// A row whose off-diagonal entries, on a unit diagonal, sum to less than this needs no coarse level.
const DOMINANT: f64 = 0.25;

pub(super) struct Links<'a> {
    pub matrix: &'a Symmetric,
    smooth: &'a [f64],
    /// vᵢ over the root of the row's heaviest link, or 0 for a row that takes no part.
    scale: Vec<f64>,
    /// A link is strong from this share of the heaviest.
    threshold: f64,
}

impl<'a> Links<'a> {
    pub fn new(matrix: &'a Symmetric, profile: &Profile, smooth: &'a [f64], threshold: f64) -> Self {
        let scale = matrix.map_rows(|row| {
            let (heaviest, total) = matrix.entries(row).fold((0.0, 0.0), |(heaviest, total), (column, value)| {
                let weight = -value * smooth[column];
                (if weight > heaviest { weight } else { heaviest }, total + value.abs() * profile.unit[column])
            });
            let takes_part = heaviest > 0.0 && total * profile.unit[row] > 1.0 + DOMINANT && !matrix.is_dense_row(row);
            if takes_part { (smooth[row] / heaviest).sqrt() } else { 0.0 }
        });
        Self { matrix, smooth, scale, threshold }
    }

    #[inline(always)]
    pub fn takes_part(&self, row: usize) -> bool {
        self.scale[row] > 0.0
    }

    /// The neighbours to which a link is strong as seen from both ends.
    #[inline(always)]
    pub fn mutual(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let least = self.threshold / self.scale[row];
        self.matrix
            .entries(row)
            .filter(move |&(column, value)| -value * self.scale[column] >= least)
            .map(|entry| entry.0)
    }

    /// The neighbours that this row leans on, with weights in proportion to their links.
    #[inline(always)]
    pub fn leaned_on(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let least = self.threshold * self.smooth[row] / (self.scale[row] * self.scale[row]);
        let weights = self.matrix.entries(row).map(|(column, value)| (column, -value * self.smooth[column]));
        weights.filter(move |&(column, weight)| (weight >= least) & self.takes_part(column))
    }
}
