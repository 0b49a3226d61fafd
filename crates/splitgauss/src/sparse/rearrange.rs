//! Moving entries between rows and between matrices, in parallel.

use std::ops::Range;

use rayon::prelude::*;

use super::Csr;
use super::csr::ROW_CHUNK;
use crate::runtime::{Shared, memory, tasks};

impl Csr {
    /// The transpose.
    pub fn transpose(&self) -> Self {
        let (rows, count) = (self.cols, self.nnz());
        // Each part keeps a count for every row, so there are no more parts than entries to a row.
        let parts = (count / rows.max(1 << 14)).clamp(1, rayon::current_num_threads());
        let part = |k: usize| self.rows() * k / parts..self.rows() * (k + 1) / parts;
        let mut places = tasks::map((0..parts).map(part).collect(), |part| {
            let mut counts = memory::zeroed::<usize>(rows);
            self.columns[self.starts[part.start]..self.starts[part.end]]
                .iter()
                .for_each(|&row| counts[row as usize] += 1);
            counts
        });
        let (mut starts, mut next) = (memory::zeroed(rows + 1), 0);
        for row in 0..rows {
            places.iter_mut().for_each(|places| next += std::mem::replace(&mut places[row], next));
            starts[row + 1] = next;
        }
        let (mut columns, mut values) = (memory::zeroed(count), memory::zeroed(count));
        let (to_columns, to_values) = (Shared::new(&mut columns), Shared::new(&mut values));
        tasks::map((0..parts).map(part).zip(places).collect(), |(part, mut places)| {
            for column in part {
                for (row, value) in self.entries(column) {
                    let at = places[row];
                    // SAFETY: the counts gave each part places of its own in each row.
                    unsafe {
                        (to_columns.write(at..at + 1)[0], to_values.write(at..at + 1)[0]) = (column as u32, value)
                    };
                    places[row] += 1;
                }
            }
        });
        Self { cols: self.rows(), starts, columns, values }
    }

    /// The entries whose column ranks below their row, and those whose column ranks above it.
    pub fn split_by_rank(&self, ranks: &[u32]) -> (Self, Self) {
        let n = self.rows();
        let (mut below, mut above) = (memory::zeroed::<usize>(n + 1), memory::zeroed::<usize>(n + 1));
        let counts = below[1..].par_iter_mut().zip(&mut above[1..]).enumerate();
        counts.with_min_len(ROW_CHUNK).for_each(|(row, (below, above))| {
            let others = self.row(row).0.iter().map(|&column| ranks[column as usize]);
            let rank = ranks[row];
            (*below, *above) = others
                .fold((0, 0), |sums, other| (sums.0 + usize::from(other < rank), sums.1 + usize::from(other > rank)));
        });
        let blank = |mut starts: Vec<usize>| {
            starts.iter_mut().fold(0, |sum, start| {
                *start += sum;
                *start
            });
            Self { cols: self.cols, columns: memory::zeroed(starts[n]), values: memory::zeroed(starts[n]), starts }
        };
        let (mut below, mut above) = rayon::join(|| blank(below), || blank(above));
        let parts = below.row_chunks().into_par_iter().zip(above.row_chunks());
        parts.for_each(|((rows, low_columns, low_values), (_, high_columns, high_values))| {
            let (mut low, mut high) = (0, 0);
            for row in rows {
                let rank = ranks[row];
                for (column, value) in self.entries(row) {
                    if ranks[column] < rank {
                        (low_columns[low], low_values[low], low) = (column as u32, value, low + 1);
                    } else if ranks[column] > rank {
                        (high_columns[high], high_values[high], high) = (column as u32, value, high + 1);
                    }
                }
            }
        });
        (below, above)
    }

    /// Multiplies each row by its entry of `scales`.
    pub fn scale_rows(&mut self, scales: &[f64]) {
        if scales.iter().all(|&scale| scale == 1.0) {
            return;
        }
        let lengths = self.map_rows(|row| self.row_len(row) as u32);
        self.row_chunks().into_par_iter().for_each(|(rows, _, mut values)| {
            for row in rows {
                values
                    .split_off_mut(..lengths[row] as usize)
                    .into_iter()
                    .flatten()
                    .for_each(|value| *value *= scales[row]);
            }
        });
    }

    /// Runs of rows with their columns and values, for threads to write.
    fn row_chunks(&mut self) -> Vec<(Range<usize>, &mut [u32], &mut [f64])> {
        let n = self.rows();
        let (mut columns, mut values) = (&mut self.columns[..], &mut self.values[..]);
        let chunk = |first: usize| {
            let rows = first..n.min(first + ROW_CHUNK);
            let count = self.starts[rows.end] - self.starts[first];
            (
                rows,
                columns.split_off_mut(..count).unwrap_or_default(),
                values.split_off_mut(..count).unwrap_or_default(),
            )
        };
        (0..n).step_by(ROW_CHUNK).map(chunk).collect()
    }
}
