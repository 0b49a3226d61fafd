//! Products in twice the working precision, for judging and undoing what rounding does in the working one.

use super::csr::ROW_CHUNK;
use super::vector::dot;
use super::{Csr, Symmetric};
use crate::runtime::simd::vectorised;
use crate::runtime::{memory, tasks};

impl Csr {
    /// The product with `x`, right to rounding however much cancels (Ogita, Rump and Oishi's Dot2).
    pub fn apply_extended(&self, x: &[f64]) -> Vec<f64> {
        let mut image = memory::zeroed(self.rows());
        tasks::for_each_chunk(&mut image, ROW_CHUNK, &|first, image| {
            vectorised(
                #[inline(always)]
                || {
                    for (row, slot) in (first..).zip(image) {
                        *slot = self.extended_row(row, x);
                    }
                },
            );
        });
        image
    }

    #[inline(always)]
    fn extended_row(&self, row: usize, x: &[f64]) -> f64 {
        let (mut sum, mut lost) = (0.0, 0.0);
        for (column, value) in self.entries(row) {
            let product = value * x[column];
            let next = sum + product;
            let added = next - sum;
            lost += value.mul_add(x[column], -product) + ((sum - (next - added)) + (product - added));
            sum = next;
        }
        sum + lost
    }

    /// One row of |A||x|: what that of Ax would be if nothing cancelled.
    pub(crate) fn absolute_row(&self, row: usize, x: &[f64]) -> f64 {
        self.entries(row).map(|(column, value)| (value * x[column]).abs()).sum()
    }
}

impl Symmetric {
    /// A relative energy within this of zero is rounding.
    pub(crate) const SINGULAR: f64 = 4.0 * f64::EPSILON;

    /// xᵀAx: from one half of the matrix, or in extended precision where too much of that cancels.
    pub fn energy(&self, x: &[f64]) -> f64 {
        const MOST_CANCELLED: f64 = 1e4;
        let [on_diagonal, below] = self.sum_rows(|row| {
            let below: f64 = self.entries(row).take_while(|entry| entry.0 < row).map(|(j, value)| value * x[j]).sum();
            [self.diagonal()[row] * x[row] * x[row], x[row] * below]
        });
        let energy = on_diagonal + 2.0 * below;
        if on_diagonal <= MOST_CANCELLED * energy { energy } else { dot(x, &self.apply_extended(x)) }
    }

    /// vᵀAv in extended precision, and |v|ᵀ|A||v|.
    pub(crate) fn energies(&self, vector: &[f64]) -> [f64; 2] {
        let product = self.apply_extended(vector);
        self.sum_rows(|row| [vector[row] * product[row], vector[row].abs() * self.absolute_row(row, vector)])
    }

    /// ρ, the ratio of those two.
    pub(crate) fn relative_energy(&self, vector: &[f64]) -> f64 {
        let [energy, absolute] = self.energies(vector);
        energy / absolute
    }
}
