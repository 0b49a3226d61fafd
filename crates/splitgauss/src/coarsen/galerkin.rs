//! The coarse matrix PᵀAP, one row at a time, so that AP is never stored.

use crate::sparse::{Accumulator, Csr, RowWriter, Symmetric};
use crate::{Error, Result};

/// Rows summed to predict the size of the product.
const SAMPLE: usize = 64;
const SMALL_AGGREGATE: usize = 32;

pub(super) struct Galerkin<'a> {
    matrix: &'a Symmetric,
    interpolation: &'a Csr,
    restriction: Csr,
}

impl<'a> Galerkin<'a> {
    pub fn new(matrix: &'a Symmetric, interpolation: &'a Csr) -> Self {
        Self { matrix, interpolation, restriction: interpolation.transpose() }
    }

    /// Hands `add` the multiples of rows of P that sum to one row of the product.
    #[inline(always)]
    fn terms(&self, fine: &mut Accumulator, row: usize, mut add: impl FnMut(f64, usize)) {
        // With small plain aggregates, summing the row of PᵀA first would save nothing.
        if self.interpolation.nnz() <= self.interpolation.rows() && self.restriction.row_len(row) <= SMALL_AGGREGATE {
            for (member, weight) in self.restriction.entries(row) {
                self.matrix.entries(member).for_each(|(column, value)| add(weight * value, column));
            }
            return;
        }
        self.restriction.entries(row).for_each(|(member, weight)| fine.add_row(weight, self.matrix, member));
        fine.drain(|column, value| add(value, column as usize));
    }

    #[inline]
    fn sum_row(&self, fine: &mut Accumulator, row: usize, coarse: &mut Accumulator) {
        self.terms(fine, row, |scale, at| coarse.add_row(scale, self.interpolation, at));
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
        definite(Csr::from_sums(rows, rows, fine, |fine, row, sum| self.sum_row(fine, row, sum)))
    }

    /// The product, where `pattern` is known to have a place for each of its entries.
    pub fn product_on(&self, pattern: &Csr) -> Result<Symmetric> {
        let rows = pattern.rows();
        let scratch = || (Accumulator::new(self.matrix.size()), vec![0.0; rows]);
        let fill = |(fine, sums): &mut (Accumulator, Vec<f64>), row: usize, out: &mut RowWriter| {
            self.terms(fine, row, |scale, at| {
                self.interpolation.entries(at).for_each(|(column, weight)| sums[column] += scale * weight);
            });
            out.push_all(pattern.row(row).0.iter().map(|&column| (column, std::mem::take(&mut sums[column as usize]))));
        };
        definite(Csr::from_rows(rows, rows, |row| pattern.row_len(row), scratch, fill))
    }
}

fn definite(product: Csr) -> Result<Symmetric> {
    let coarse = Symmetric::trusted(product);
    if coarse.diagonal().iter().all(|entry| entry.is_normal() && *entry > 0.0) {
        return Ok(coarse);
    }
    Err(not_definite())
}

pub(super) fn not_definite() -> Error {
    Error::NotPositiveDefinite("the precision is indefinite or singular along a smooth vector".into())
}
