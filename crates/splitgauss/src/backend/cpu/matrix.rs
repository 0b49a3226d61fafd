//! Sparse matrices times blocks.

use std::ops::Range;
use std::sync::Arc;

use super::HostBlock;
use super::lanes::{Entries, Lanes, RowKernel, Rows};
use crate::backend::{Block, Matrix};
use crate::sparse::Csr;

/// Entries that one task takes.
const TASK_ENTRIES: usize = 1 << 15;

pub(super) struct HostMatrix(pub Arc<dyn AsRef<Csr> + Send + Sync>);

impl Matrix for HostMatrix {
    fn apply(&self, x: &Block, y: &mut Block) {
        multiply(&[(*self.0).as_ref()], None, x, y);
    }
}

/// `y` ← (`diagonal` + Σ `parts`) `x`, for parts of one shape.
pub(super) fn multiply(parts: &[&Csr], diagonal: Option<&[f64]>, x: &Block, y: &mut Block) {
    let (width, entries) = (y.width(), parts.iter().map(|part| part.nnz()).sum::<usize>());
    assert!(parts.iter().all(|part| (part.rows(), part.cols()) == (y.rows(), x.rows())), "the shapes do not match");
    let x = HostBlock::shaped(x, x.rows(), width);
    let task_rows = (TASK_ENTRIES * y.rows() / (entries + y.rows() + 1)).max(1);
    let y = y.storage_mut::<HostBlock>();
    let simd = y.simd();
    y.for_each_task(task_rows, &|rows, out| Product { parts, diagonal, x, rows, out }.dispatch(simd, width));
}

struct Product<'a> {
    parts: &'a [&'a Csr],
    diagonal: Option<&'a [f64]>,
    x: &'a [f64],
    rows: Range<usize>,
    out: &'a mut [f64],
}

impl RowKernel for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        let (x, first) = (Rows::reading(self.x), Entries::of(self.parts[0]));
        let [second, third] = [1, 2].map(|k| self.parts.get(k).map(|part| Entries::of(part)));
        assert!(self.parts.len() <= 3);
        for (at, row) in self.rows.enumerate() {
            let mut sum = match self.diagonal {
                Some(diagonal) => Lanes::<W, FMA>::read(self.x, row).scaled(diagonal[row]),
                None => Lanes::ZERO,
            };
            // SAFETY: `multiply` checked the shapes, and nothing writes `x`.
            unsafe {
                sum = sum.plus_row::<false>(first, row, x);
                if let Some(second) = second {
                    sum = sum.plus_row::<false>(second, row, x);
                }
                if let Some(third) = third {
                    sum = sum.plus_row::<false>(third, row, x);
                }
            }
            sum.write(self.out, at);
        }
    }
}
