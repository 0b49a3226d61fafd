//! Moving entries between rows and between matrices, in parallel.

use std::ops::Range;

use rayon::prelude::*;

use super::Csr;
use super::csr::ROW_CHUNK;
use crate::runtime::memory;

/// A slice whose elements several threads write, each at places that no other has.
struct Scattered<T>(*mut T, usize);

// SAFETY: `write` is the only access, and its caller rules out races.
unsafe impl<T: Send> Sync for Scattered<T> {}

impl<T> Scattered<T> {
    fn new(slice: &mut [T]) -> Self {
        Self(slice.as_mut_ptr(), slice.len())
    }

    /// # Safety
    /// The slice is still there, and nobody else is using this place.
    #[inline(always)]
    unsafe fn write(&self, at: usize, value: T) {
        assert!(at < self.1);
        // SAFETY: the caller's promise, and the place is in range.
        unsafe { self.0.add(at).write(value) }
    }
}

impl Csr {
    /// The transpose.
    pub fn transpose(&self) -> Self {
        let entries =
            |rows: Range<usize>| rows.flat_map(|i| self.entries(i).map(move |(j, value)| (j, i as u32, value)));
        Self::bucket((self.cols, self.rows()), self.nnz(), self.rows(), entries)
    }

    /// Sorts `count` entries into rows by counting, keeping their order within each row. `entries` lists
    /// those that come from a range of the `sources`, and the same ones each time that it is asked.
    pub(super) fn bucket<E: Iterator<Item = (usize, u32, f64)>>(
        (rows, cols): (usize, usize),
        count: usize,
        sources: usize,
        entries: impl Fn(Range<usize>) -> E + Sync,
    ) -> Self {
        // Each part keeps a count for every row, so there are no more parts than entries to a row.
        let parts = (count / rows.max(1 << 14)).clamp(1, rayon::current_num_threads());
        let part = |k: usize| entries(sources * k / parts..sources * (k + 1) / parts);
        let mut places: Vec<Vec<usize>> = (0..parts)
            .into_par_iter()
            .map(|k| {
                let mut counts = memory::zeroed(rows);
                part(k).for_each(|(row, ..)| counts[row] += 1);
                counts
            })
            .collect();
        let (mut starts, mut next) = (memory::zeroed(rows + 1), 0);
        for row in 0..rows {
            places.iter_mut().for_each(|places| next += std::mem::replace(&mut places[row], next));
            starts[row + 1] = next;
        }
        let (mut columns, mut values) = (memory::zeroed(next), memory::zeroed(next));
        let (to_columns, to_values) = (Scattered::new(&mut columns), Scattered::new(&mut values));
        places.into_par_iter().enumerate().for_each(|(k, mut places)| {
            part(k).for_each(|(row, column, value)| {
                // SAFETY: the counts gave each part places of its own in each row.
                unsafe {
                    to_columns.write(places[row], column);
                    to_values.write(places[row], value);
                }
                places[row] += 1;
            });
        });
        Self { cols, starts, columns, values }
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
