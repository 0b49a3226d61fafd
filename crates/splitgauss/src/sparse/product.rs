//! Sums and products of sparse matrices.

use rayon::prelude::*;

use super::{Csr, RowWriter};
use crate::runtime::memory;

/// A sparse row being summed, held densely so that adding to it costs no search.
pub struct Accumulator {
    sums: Vec<f64>,
    seen: Vec<bool>,
    /// One slot longer than it can fill, so that [`Accumulator::add`] needs no branch.
    touched: Vec<u32>,
    count: usize,
}

impl Accumulator {
    /// An empty row of `cols` columns.
    pub fn new(cols: usize) -> Self {
        Self { sums: memory::zeroed(cols), seen: memory::zeroed(cols), touched: vec![0; cols + 1], count: 0 }
    }

    /// Adds to one entry.
    #[inline(always)]
    pub fn add(&mut self, column: usize, value: f64) {
        self.touched[self.count] = column as u32;
        self.count += usize::from(!std::mem::replace(&mut self.seen[column], true));
        self.sums[column] += value;
    }

    /// Adds `scale` times a row of `matrix`.
    #[inline(always)]
    pub fn add_row(&mut self, scale: f64, matrix: &Csr, row: usize) {
        for (column, value) in matrix.entries(row) {
            self.add(column, scale * value);
        }
    }

    /// Empties the row through `take`, in the order in which its columns were first touched.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(u32, f64)) {
        for &column in &self.touched[..std::mem::take(&mut self.count)] {
            self.seen[column as usize] = false;
            take(column, std::mem::take(&mut self.sums[column as usize]));
        }
    }

    /// Empties the row into a matrix under construction.
    #[inline]
    pub fn write(&mut self, out: &mut RowWriter) {
        self.touched[..self.count].sort_unstable();
        self.drain(|column, value| out.push(column, value));
    }
}

impl Csr {
    /// The product with `other`. Entries that cancel stay in the pattern.
    pub fn multiply(&self, other: &Csr) -> Csr {
        assert_eq!(self.cols, other.rows(), "the shapes do not match");
        let lengths: Vec<u32> = (0..self.rows())
            .into_par_iter()
            .with_min_len(self.rows().div_ceil(4 * rayon::current_num_threads()).max(1024))
            .map_init(
                || memory::zeroed::<u32>(other.cols),
                |last_row, row| {
                    let mark = row as u32 + 1;
                    let columns = self.row(row).0.iter().flat_map(|&middle| other.row(middle as usize).0);
                    columns
                        .map(|&column| u32::from(std::mem::replace(&mut last_row[column as usize], mark) != mark))
                        .sum()
                },
            )
            .collect();
        let scratch = || Accumulator::new(other.cols);
        Csr::from_rows(
            self.rows(),
            other.cols,
            |row| lengths[row] as usize,
            scratch,
            |sum, row, out| {
                self.entries(row).for_each(|(middle, value)| sum.add_row(value, other, middle));
                sum.write(out);
            },
        )
    }

    /// `scale * self + other_scale * other`, on the union of the two patterns.
    pub fn add(&self, scale: f64, other: &Csr, other_scale: f64) -> Csr {
        assert_eq!((self.rows(), self.cols), (other.rows(), other.cols), "the shapes do not match");
        let room = |row| self.row_len(row) + other.row_len(row);
        Csr::from_rows(
            self.rows(),
            self.cols,
            room,
            || (),
            |(), row, out| {
                let mut right = other.entries(row).peekable();
                for (column, value) in self.entries(row) {
                    while let Some((earlier, value)) = right.next_if(|entry| entry.0 < column) {
                        out.push(earlier as u32, other_scale * value);
                    }
                    let shared = right.next_if(|entry| entry.0 == column).map_or(0.0, |entry| entry.1);
                    out.push(column as u32, scale * value + other_scale * shared);
                }
                right.for_each(|(column, value)| out.push(column as u32, other_scale * value));
            },
        )
    }
}
