//! The diagonal blocks of a block sweep, each factored as CCᵀ within its envelope.

use std::ops::Range;

use rayon::prelude::*;

use super::lanes::Lanes;
use crate::runtime::memory;
use crate::sparse::{Csr, Symmetric};
use crate::{Error, Result};

/// The factored diagonal blocks of a matrix.
pub struct DiagonalBlocks {
    /// The rows of the block that holds each row.
    extent: Vec<[u32; 2]>,
    /// Where each row of C starts in `factor`.
    starts: Vec<usize>,
    /// Each row of C from its first non-zero entry, with the reciprocal of its diagonal entry last.
    factor: Vec<f64>,
    /// The entries of the blocks that are off the diagonal.
    pub inner: Csr,
    /// Rows in the largest block.
    pub largest: usize,
}

impl DiagonalBlocks {
    /// Factors the blocks that begin at `block_starts`, whose last entry is the number of rows.
    pub fn new(matrix: &Symmetric, block_starts: &[usize]) -> Result<Self> {
        let blocks = || block_starts.windows(2).map(|pair| pair[0]..pair[1]);
        let extent: Vec<_> =
            blocks().flat_map(|rows| rows.clone().map(move |_| [rows.start as u32, rows.end as u32])).collect();
        assert_eq!(extent.len(), matrix.size(), "the blocks must cover the rows");
        let inner = matrix.filter(|row, column| row != column && extent[row] == extent[column]);
        let mut starts = vec![0];
        for row in 0..matrix.size() {
            let first = inner.row(row).0.first().map_or(row, |&column| row.min(column as usize));
            starts.push(starts[row] + row - first + 1);
        }
        memory::ensure_fits(8.0 * starts[matrix.size()] as f64, "factoring the diagonal blocks")?;
        let mut factor = memory::zeroed(starts[matrix.size()]);
        let mut rest = &mut factor[..];
        let parts: Vec<_> = blocks()
            .map(|rows| (rest.split_off_mut(..starts[rows.end] - starts[rows.start]).unwrap_or_default(), rows))
            .collect();
        let failed =
            parts.into_par_iter().find_map_first(|(part, rows)| factor_block(matrix, rows, &starts, part).err());
        if let Some(error) = failed {
            return Err(error);
        }
        Ok(Self { largest: blocks().map(|rows| rows.len()).max().unwrap_or(0), extent, starts, factor, inner })
    }

    #[inline(always)]
    pub(super) fn containing(&self, row: usize) -> Range<usize> {
        self.extent[row][0] as usize..self.extent[row][1] as usize
    }

    /// The entries of a row of C left of the diagonal, and the reciprocal of the one on it.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[f64], f64) {
        let last = self.starts[row + 1] - 1;
        (&self.factor[self.starts[row]..last], self.factor[last])
    }

    /// One row of the solve with C. `work` holds the block's rows, which begin at `first`.
    #[inline(always)]
    pub(super) fn eliminate<const W: usize, const FMA: bool>(&self, row: usize, first: usize, work: &mut [f64]) {
        let ((entries, reciprocal), mut sum) = (self.row(row), Lanes::<W, FMA>::read(work, row - first));
        for (at, entry) in (row - first - entries.len()..).zip(entries) {
            sum = sum.plus_scaled(-entry, Lanes::read(work, at));
        }
        sum.scaled(reciprocal).write(work, row - first);
    }

    /// One row of the solve with Cᵀ, which takes the rows last to first.
    #[inline(always)]
    pub(super) fn substitute<const W: usize, const FMA: bool>(
        &self,
        row: usize,
        first: usize,
        work: &mut [f64],
    ) -> Lanes<W, FMA> {
        let (entries, reciprocal) = self.row(row);
        let value = Lanes::read(work, row - first).scaled(reciprocal);
        for (at, entry) in (row - first - entries.len()..).zip(entries) {
            Lanes::read(work, at).plus_scaled(-entry, value).write(work, at);
        }
        value
    }
}

fn factor_block(matrix: &Symmetric, rows: Range<usize>, starts: &[usize], factor: &mut [f64]) -> Result<()> {
    let base = starts[rows.start];
    let first_column = |row: usize| row + 1 - (starts[row + 1] - starts[row]);
    for i in rows {
        let (done, rest) = factor.split_at_mut(starts[i] - base);
        let first = first_column(i);
        matrix.entries(i).filter(|entry| (first..i).contains(&entry.0)).for_each(|(j, value)| rest[j - first] = value);
        let mut pivot = matrix.diagonal()[i];
        for j in first..i {
            let (other, shared) = (&done[starts[j] - base..starts[j + 1] - base], j - first.max(first_column(j)));
            let (mine, last) = (&rest[j - first - shared..j - first], other.len() - 1);
            let overlap: f64 = mine.iter().zip(&other[last - shared..last]).map(|(a, b)| a * b).sum();
            rest[j - first] = (rest[j - first] - overlap) * other[last];
            pivot -= rest[j - first] * rest[j - first];
        }
        if !(pivot > 0.0) {
            return Err(Error::NotPositiveDefinite(
                "a diagonal block of the precision is indefinite or singular".into(),
            ));
        }
        rest[i - first] = pivot.sqrt().recip();
    }
    Ok(())
}
