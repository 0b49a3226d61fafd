//! Sparse matrices times blocks.

use std::ops::Range;
use std::sync::Arc;

use super::HostBlock;
use super::lanes::{Entries, Lanes, RowKernel, Rows};
use super::storage::pairwise;
use crate::Result;
use crate::backend::{Block, MOST_COLUMNS, Matrix, Scalars, Scratch};
use crate::runtime::tasks;
use crate::sparse::Csr;

/// Entries that one task takes.
const TASK_ENTRIES: usize = 1 << 15;

const STRIP_ROWS: usize = 128;

pub(super) struct HostMatrix(pub Arc<dyn AsRef<Csr> + Send + Sync>);

impl Matrix for HostMatrix {
    fn apply(&self, x: &Block, y: &mut Block) {
        multiply(&[(*self.0).as_ref()], None, x, y);
    }

    fn add_misfit_squares(
        &self,
        x: &Block,
        target: &Block,
        columns: usize,
        sums: &mut [f64],
        _: &Scratch,
    ) -> Result<()> {
        let (matrix, width, simd) = ((*self.0).as_ref(), x.width(), x.storage::<HostBlock>().simd());
        let (x, target) = (HostBlock::shaped(x, matrix.cols(), width), HostBlock::shaped(target, matrix.rows(), width));
        // A strip of the product is squared while it is in cache, and is never written out.
        tasks::for_each_chunk(&mut sums[..matrix.rows()], 32 * STRIP_ROWS, &|first, sums| {
            let mut strip = [0.0; STRIP_ROWS * MOST_COLUMNS];
            for (first, sums) in (first..).step_by(STRIP_ROWS).zip(sums.chunks_mut(STRIP_ROWS)) {
                let (rows, out) = (first..first + sums.len(), &mut strip[..sums.len() * width]);
                Product { parts: &[matrix], diagonal: None, x, rows, out }.dispatch(simd, width);
                out.iter_mut()
                    .zip(&target[first * width..])
                    .for_each(|(value, target)| *value = (target - *value).powi(2));
                sums.iter_mut()
                    .zip(out.chunks_exact(width))
                    .for_each(|(sum, row)| *sum += row[..columns].iter().sum::<f64>());
            }
        });
        Ok(())
    }
}

/// `y` ← (`diagonal` + Σ `parts`) `x`, for parts of one shape. Given a diagonal, it also returns each column's xᵀy.
pub(super) fn multiply(parts: &[&Csr], diagonal: Option<&[f64]>, x: &Block, y: &mut Block) -> Scalars {
    let (width, entries) = (y.width(), parts.iter().map(|part| part.nnz()).sum::<usize>());
    assert!(parts.iter().all(|part| (part.rows(), part.cols()) == (y.rows(), x.rows())), "the shapes do not match");
    let x = HostBlock::shaped(x, x.rows(), width);
    let task_rows = (TASK_ENTRIES * y.rows() / (entries + y.rows() + 1)).max(1);
    let (n, y) = (y.rows(), y.storage_mut::<HostBlock>());
    let (simd, y) = (y.simd(), Rows::writing(y.values_mut()));
    pairwise(0..n, task_rows, &|rows| {
        // SAFETY: `y` has these rows, and no other task has them.
        let out = unsafe { y.elements(rows.start * width..rows.end * width) };
        Product { parts, diagonal, x, rows, out }.dispatch(simd, width)
    })
}

struct Product<'a> {
    parts: &'a [&'a Csr],
    diagonal: Option<&'a [f64]>,
    x: &'a [f64],
    rows: Range<usize>,
    out: &'a mut [f64],
}

impl RowKernel for Product<'_> {
    type Output = Scalars;

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) -> Scalars {
        let (x, first) = (Rows::reading(self.x), Entries::of(self.parts[0]));
        let [second, third] = [1, 2].map(|k| self.parts.get(k).map(|part| Entries::of(part)));
        assert!(self.parts.len() <= 3);
        let mut energy = Lanes::ZERO;
        for (at, row) in self.rows.enumerate() {
            let (own, scale) = self
                .diagonal
                .map_or((Lanes::ZERO, 0.0), |diagonal| (Lanes::<W, FMA>::read(self.x, row), diagonal[row]));
            let mut sum = own.scaled(scale);
            // SAFETY: `multiply` checked the shapes, and nothing writes `x`.
            unsafe {
                sum = sum.plus_row::<false>(first, row, x);
                if let Some(second) = second {
                    sum = sum.plus_row::<false>(second, row, x);
                }
                // Only block sweeps keep a third part.
                if let Some(third) = third {
                    first.prefetch_along_lines::<W, false>(row, x);
                    second.unwrap_or(third).prefetch_along_lines::<W, false>(row, x);
                    sum = sum.plus_row::<false>(third, row, x);
                }
            }
            sum.write(self.out, at);
            energy = energy.plus_product(own, sum);
        }
        Scalars::from_fn(|column| energy.0[column % W])
    }
}
