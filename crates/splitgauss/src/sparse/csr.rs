use rayon::prelude::*;

use crate::Result;
use crate::error::require;

use crate::runtime::{memory, tasks};

/// Rows and columns are counted in 32 bits. The top bit is left free for marks.
const MOST_ROWS: usize = i32::MAX as usize;
/// Rows that one thread takes at a time in a cheap loop.
pub(super) const ROW_CHUNK: usize = 8192;

/// An integer type in which a caller may hold indices.
pub trait Index: Copy + Sync + std::fmt::Display + TryInto<usize> {}
impl<I: Copy + Sync + std::fmt::Display + TryInto<usize>> Index for I {}

/// A sparse matrix by rows. In each row the columns are in range, increasing and distinct.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    pub(super) cols: usize,
    pub(super) starts: Vec<usize>,
    pub(super) columns: Vec<u32>,
    pub(super) values: Vec<f64>,
}

impl Csr {
    /// The non-zero entries of a dense matrix stored by rows.
    pub fn from_dense(rows: usize, cols: usize, values: &[f64]) -> Result<Self> {
        check_shape(rows, cols)?;
        require!(rows * cols == values.len(), "{} values do not fill a {rows} x {cols} matrix", values.len());
        let entries = |row: usize| (0..).zip(&values[row * cols..][..cols]).filter(|(_, value)| **value != 0.0);
        Ok(Self::from_rows(
            rows,
            cols,
            |row| entries(row).count(),
            || (),
            |(), row, out| {
                entries(row).for_each(|(column, &value)| out.push(column, value));
            },
        ))
    }

    /// A square matrix with these diagonal entries.
    pub fn from_diagonal(diagonal: &[f64]) -> Self {
        let n = diagonal.len();
        Self { cols: n, starts: (0..=n).collect(), columns: (0..n as u32).collect(), values: diagonal.to_vec() }
    }

    /// The identity matrix.
    pub fn identity(n: usize) -> Self {
        Self::from_diagonal(&vec![1.0; n])
    }

    /// The matrix whose row k picks entry `picks[k]` out of a vector of length `cols`.
    pub fn selection(picks: &[u32], cols: usize) -> Self {
        assert!(picks.iter().all(|&pick| (pick as usize) < cols), "a pick is out of range");
        Self { cols, starts: (0..=picks.len()).collect(), columns: picks.to_vec(), values: vec![1.0; picks.len()] }
    }

    /// The entries whose (row, column) `keep` accepts.
    pub fn filter(&self, keep: impl Fn(usize, usize) -> bool + Sync) -> Self {
        let kept = |row| {
            self.entries(row).filter({
                let keep = &keep;
                move |entry| keep(row, entry.0)
            })
        };
        Self::from_rows(
            self.rows(),
            self.cols,
            |row| kept(row).count(),
            || (),
            |(), row, out| {
                kept(row).for_each(|(column, value)| out.push(column as u32, value));
            },
        )
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    /// Where each row's entries start, and where the last row's end.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The column of each stored entry.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The value of each stored entry.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// [`Csr::starts`], [`Csr::columns`] and [`Csr::values`], with no copy.
    pub fn into_arrays(self) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
        (self.starts, self.columns, self.values)
    }

    /// The values, to be changed on the same pattern.
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// The columns and values of one row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let range = self.starts[row]..self.starts[row + 1];
        (&self.columns[range.clone()], &self.values[range])
    }

    /// The (column, value) pairs of one row.
    #[inline(always)]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + '_ {
        let (columns, values) = self.row(row);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    /// Every stored (row, column, value), by rows.
    pub fn triplets(&self) -> impl Iterator<Item = (usize, usize, f64)> + '_ {
        (0..self.rows()).flat_map(|row| self.entries(row).map(move |(column, value)| (row, column, value)))
    }

    /// The number of entries stored in one row.
    #[inline(always)]
    pub fn row_len(&self, row: usize) -> usize {
        self.starts[row + 1] - self.starts[row]
    }

    /// One entry, which is zero where none is stored.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (columns, values) = self.row(row);
        columns.binary_search(&(column as u32)).map_or(0.0, |at| values[at])
    }

    /// The product with a vector.
    pub fn apply(&self, x: &[f64]) -> Vec<f64> {
        assert_eq!(x.len(), self.cols, "the vector has the wrong length");
        if self.nnz() == self.rows() * self.cols {
            return self.map_rows(|row| super::vector::dot(self.row(row).1, x));
        }
        self.map_rows(|row| self.entries(row).map(|(column, value)| value * x[column]).sum())
    }

    /// The product of the transpose with a vector: the combination of the rows with these weights.
    pub fn apply_transpose(&self, weights: &[f64]) -> Vec<f64> {
        let mut sum = memory::zeroed(self.cols);
        for (row, &weight) in weights.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
            if self.row_len(row) == self.cols {
                super::vector::add(&mut sum, weight, self.row(row).1);
            } else {
                self.entries(row).for_each(|(column, value)| sum[column] += weight * value);
            }
        }
        sum
    }

    /// The sum of `term` over the rows, in parallel and in a fixed order.
    pub fn sum_rows<const N: usize>(&self, term: impl Fn(usize) -> [f64; N] + Sync) -> [f64; N] {
        let add = |a: [f64; N], b: [f64; N]| std::array::from_fn(|k| a[k] + b[k]);
        let chunk = |k: usize| (k * ROW_CHUNK..self.rows().min((k + 1) * ROW_CHUNK)).map(&term).fold([0.0; N], add);
        tasks::map((0..self.rows().div_ceil(ROW_CHUNK)).collect(), chunk).into_iter().fold([0.0; N], add)
    }

    /// Whether every stored entry has a place in `other`.
    pub fn fits_pattern_of(&self, other: &Csr) -> bool {
        let fits = |row| {
            let (mine, theirs) = (self.row(row).0, other.row(row).0);
            mine == theirs || mine.iter().all(|column| theirs.binary_search(column).is_ok())
        };
        (self.rows(), self.cols) == (other.rows(), other.cols)
            && (0..self.rows()).into_par_iter().with_min_len(ROW_CHUNK).all(fits)
    }

    /// One value for each row, computed in parallel.
    pub fn map_rows<T: Send>(&self, value: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
        let mut result = memory::reserved(self.rows());
        tasks::for_each_chunk(&mut result.spare_capacity_mut()[..self.rows()], ROW_CHUNK, &|first, slots| {
            for (row, slot) in (first..).zip(slots) {
                slot.write(value(row));
            }
        });
        // SAFETY: each of these slots has just been written.
        unsafe { result.set_len(self.rows()) };
        result
    }
}

impl AsRef<Csr> for Csr {
    fn as_ref(&self) -> &Csr {
        self
    }
}

pub(super) fn check_shape(rows: usize, cols: usize) -> Result<()> {
    require!(rows.max(cols) <= MOST_ROWS, "a {rows} x {cols} matrix is past the limit of {MOST_ROWS} rows or columns");
    Ok(())
}
