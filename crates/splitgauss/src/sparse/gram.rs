//! RᵀR for a design R, whose covariates are dense columns.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use super::Csr;
use crate::runtime::tasks;

/// So many columns that are at least half full repay a dense product.
const FEWEST_DENSE: usize = 8;
/// The rows that are packed at once, and the most sums that they are shared among.
const STRIP: usize = 256;
const MOST_SUMS: usize = 8;

impl Csr {
    /// The product of the transpose with the matrix. Mirror entries are equal, and the pattern depends on no value.
    pub fn gram(&self) -> Self {
        let mut counts = vec![0; self.cols];
        if self.nnz() == self.rows() * self.cols {
            counts.fill(self.rows());
        } else if 2 * self.nnz() >= FEWEST_DENSE * self.rows() {
            self.columns.iter().for_each(|&column| counts[column as usize] += 1);
        }
        let dense: Vec<usize> = (0..self.cols).filter(|&column| 2 * counts[column] > self.rows()).collect();
        if dense.len() < FEWEST_DENSE {
            return self.transpose().multiply(self);
        }
        let mut places = vec![None; self.cols];
        dense.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let lower = self.dense_gram(&places, dense.len());
        let block = Self::from_rows(
            self.cols,
            self.cols,
            |row| places[row].map_or(0, |_| dense.len()),
            || (),
            |(), row, out| {
                let Some(i) = places[row] else { return };
                dense.iter().enumerate().for_each(|(j, &column)| out.push(column as u32, lower[(i.max(j), i.min(j))]));
            },
        );
        if dense.iter().map(|&column| counts[column]).sum::<usize>() == self.nnz() {
            return block;
        }
        let thin = self.filter(|_, column| places[column].is_none()).transpose().multiply(self);
        block.add(1.0, &thin.filter(|_, column| places[column].is_some()).transpose(), 1.0).add(1.0, &thin, 1.0)
    }

    /// The lower half of it for the `width` columns that have `places`.
    fn dense_gram(&self, places: &[Option<usize>], width: usize) -> Mat<f64> {
        let (rows, count) = (self.rows(), (self.rows() / STRIP.max(4 * width)).clamp(1, MOST_SUMS));
        let sum = |part: usize| {
            let (mut sum, mut strip) = (Mat::zeros(width, width), vec![0.0; STRIP * width]);
            for first in (part * STRIP..rows).step_by(count * STRIP) {
                strip.fill(0.0);
                for (row, packed) in (first..rows).zip(strip.chunks_mut(width)) {
                    if width == self.cols && self.row_len(row) == width {
                        packed.copy_from_slice(self.row(row).1);
                        continue;
                    }
                    self.entries(row)
                        .for_each(|(column, value)| places[column].into_iter().for_each(|at| packed[at] = value));
                }
                let (left, whole) =
                    (MatRef::from_column_major_slice(&strip, width, STRIP), BlockStructure::Rectangular);
                matmul(
                    &mut sum,
                    BlockStructure::TriangularLower,
                    Accum::Add,
                    left,
                    whole,
                    left.transpose(),
                    whole,
                    1.0,
                    Par::Seq,
                );
            }
            sum
        };
        tasks::map((0..count).collect(), sum).into_iter().fold(Mat::zeros(width, width), |total, sum| total + sum)
    }
}
