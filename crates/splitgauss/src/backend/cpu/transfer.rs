//! Moving residuals to the coarser level, and corrections back.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::lanes::{Lanes, RowKernel, Rows};
use super::level::HostLevel;
use super::matrix;
use super::sweep::Pass;
use crate::backend::Block;
use crate::runtime::memory;
use crate::sparse::{Csr, Tiling};

/// P, arranged so that tiles restrict at once and in a fixed order: each adds into *slots* of its
/// own, one for each coarse unknown that it touches, and the slots are then summed.
pub(super) struct Transfer {
    interpolation: Arc<Csr>,
    late: Vec<bool>,
    /// For each entry of P, its slot among those of its tile.
    slot_of_entry: Vec<u32>,
    /// Where each tile's slots start.
    slot_starts: Vec<usize>,
    /// Coarse unknowns by slots, with a 1 where they belong together.
    sums: Csr,
}

impl Transfer {
    pub fn new(interpolation: Arc<Csr>, tiling: &Tiling, late: Vec<bool>) -> Self {
        assert_eq!(interpolation.rows(), late.len(), "the interpolation has the wrong number of rows");
        let (starts, coarse_rows) = (interpolation.starts(), interpolation.cols());
        let mut slot_of_entry = memory::zeroed::<u32>(interpolation.nnz());
        let mut rest = &mut slot_of_entry[..];
        let parts: Vec<_> = (0..tiling.count())
            .map(|tile| starts[tiling.rows(tile).start]..starts[tiling.rows(tile).end])
            .map(|entries| (rest.split_off_mut(..entries.len()).unwrap_or_default(), &interpolation.columns()[entries]))
            .collect();
        let touched: Vec<Vec<u32>> = parts
            .into_par_iter()
            .map_init(
                || vec![0u32; coarse_rows],
                |one_past_slot, (slots, columns)| {
                    let mut touched = Vec::new();
                    for (slot, &column) in slots.iter_mut().zip(columns) {
                        if one_past_slot[column as usize] == 0 {
                            touched.push(column);
                            one_past_slot[column as usize] = touched.len() as u32;
                        }
                        *slot = one_past_slot[column as usize] - 1;
                    }
                    touched.iter().for_each(|&column| one_past_slot[column as usize] = 0);
                    touched
                },
            )
            .collect();
        let mut slot_starts = vec![0];
        touched.iter().enumerate().for_each(|(tile, columns)| slot_starts.push(slot_starts[tile] + columns.len()));
        let sums = Csr::selection(&touched.concat(), coarse_rows).transpose();
        Self { interpolation, late, slot_of_entry, slot_starts, sums }
    }

    pub fn slots(&self) -> usize {
        self.sums.cols()
    }

    pub fn coarse_rows(&self) -> usize {
        self.sums.rows()
    }

    pub fn gather(&self, slots: &Block, coarse: &mut Block) {
        matrix::multiply(&[&self.sums], None, slots, coarse);
    }
}

/// Adds Pᵀ(b − Ax) over a tile's late rows to its slots, or starts them with that over its other rows.
pub(super) struct Restrict<'a> {
    pub level: &'a HostLevel,
    pub transfer: &'a Transfer,
    pub pass: &'a Pass<'a>,
    pub slots: Rows<'a>,
    pub tile: usize,
    pub late: bool,
}

impl RowKernel for Restrict<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        let Self { level, transfer, pass, slots, tile, late } = self;
        let (pass, inner) = (Pass { ..*pass }, level.blocks.as_ref().map(|blocks| &blocks.inner));
        let (starts, weights) = (transfer.interpolation.starts(), transfer.interpolation.values());
        let (slot_of_entry, rows) = (&transfer.slot_of_entry[..], level.tiling.rows(tile));
        // SAFETY: these slots are the tile's own, and `slot_of_entry` points among them. The rows
        // loaded are the tile's, or in tiles whose sweep is over: see `Pass`.
        unsafe {
            let slots = slots.elements(transfer.slot_starts[tile] * W..transfer.slot_starts[tile + 1] * W);
            if !late {
                slots.fill(0.0);
            }
            let slots = Rows::writing(slots);
            for (row, &is_late) in rows.clone().zip(&transfer.late[rows]) {
                if is_late != late {
                    continue;
                }
                let mut residual = match pass.partial {
                    Some(partial) => partial.load::<W, FMA>(row),
                    None => pass.rhs(row).plus_row::<-1, false>(&level.earlier, row, pass.x),
                };
                residual = residual.plus_scaled(-level.diagonal.get_unchecked(row), pass.x.load(row));
                residual = residual.plus_row::<-1, false>(&level.later, row, pass.x);
                if let Some(inner) = inner {
                    residual = residual.plus_row::<-1, false>(inner, row, pass.x);
                }
                for entry in *starts.get_unchecked(row)..*starts.get_unchecked(row + 1) {
                    let slot = *slot_of_entry.get_unchecked(entry) as usize;
                    slots.store(slot, slots.load(slot).plus_scaled(*weights.get_unchecked(entry), residual));
                }
            }
        }
    }
}

/// Adds P times the coarse correction to a tile's late rows, or to its other rows.
pub(super) struct Prolong<'a> {
    pub transfer: &'a Transfer,
    pub coarse: Rows<'a>,
    pub x: Rows<'a>,
    pub rows: Range<usize>,
    pub late: bool,
}

impl RowKernel for Prolong<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        let interpolation = &*self.transfer.interpolation;
        for (row, &is_late) in self.rows.clone().zip(&self.transfer.late[self.rows]) {
            if is_late == self.late {
                // SAFETY: the row is this tile's, and nothing writes the correction, which has P's columns as rows.
                unsafe {
                    let value: Lanes<W, FMA> = self.x.load(row);
                    self.x.store(row, value.plus_row::<1, false>(interpolation, row, self.coarse));
                }
            }
        }
    }
}
