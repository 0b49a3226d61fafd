//! The coarse matrix PᵀAP, one row at a time, so that AP is never stored.

use crate::sparse::{Accumulator, Csr, Symmetric};
use crate::{Error, Result};

/// Rows summed to predict the size of the product.
const SAMPLE: usize = 64;

pub(super) struct Galerkin<'a> {
    matrix: &'a Symmetric,
    interpolation: &'a Csr,
    restriction: Csr,
}

impl<'a> Galerkin<'a> {
    pub fn new(matrix: &'a Symmetric, interpolation: &'a Csr) -> Self {
        Self { matrix, interpolation, restriction: interpolation.transpose() }
    }

    #[inline]
    fn sum_row(&self, fine: &mut Accumulator, row: usize, coarse: &mut Accumulator) {
        self.restriction.entries(row).for_each(|(member, weight)| fine.add_row(weight, self.matrix, member));
        fine.drain(|column, value| coarse.add_row(value, self.interpolation, column as usize));
    }

    /// About how many entries the product has.
    pub fn predicted_entries(&self) -> usize {
        let rows = self.restriction.rows();
        let (mut fine, mut coarse, mut count) = (Accumulator::new(self.matrix.size()), Accumulator::new(rows), 0);
        let stride = rows.div_ceil(SAMPLE) | 1;
        for row in (stride / 2..rows).step_by(stride) {
            self.sum_row(&mut fine, row, &mut coarse);
            coarse.drain(|_, _| count += stride);
        }
        count
    }

    pub fn product(&self) -> Result<Symmetric> {
        let (rows, fine) = (self.restriction.rows(), || Accumulator::new(self.matrix.size()));
        let coarse =
            Symmetric::trusted(Csr::from_sums(rows, rows, fine, |fine, row, sum| self.sum_row(fine, row, sum)));
        if coarse.diagonal().iter().all(|entry| entry.is_normal() && *entry > 0.0) {
            return Ok(coarse);
        }
        Err(not_definite())
    }
}

pub(super) fn not_definite() -> Error {
    Error::NotPositiveDefinite("the precision is indefinite or singular along a smooth vector".into())
}
