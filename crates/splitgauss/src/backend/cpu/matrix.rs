//! Sparse matrices times blocks.

use std::ops::Range;
use std::sync::Arc;

use super::HostBlock;
use super::lanes::{Entries, Lanes, RowKernel, Rows};
use super::storage::pairwise;
use crate::backend::{Block, Matrix, Scalars};
use crate::sparse::Csr;

/// Entries that one task takes.
const TASK_ENTRIES: usize = 1 << 15;

pub(super) struct HostMatrix(pub Arc<dyn AsRef<Csr> + Send + Sync>);

impl Matrix for HostMatrix {
    fn apply(&self, x: &Block, y: &mut Block) {
        multiply(&[(*self.0).as_ref()], None, x, y);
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
