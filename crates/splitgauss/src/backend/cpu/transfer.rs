//! Moving residuals to the coarser level, and corrections back.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::lanes::{Entries, Lanes, RowKernel, Rows};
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
    /// For each tile, the rows from its first late one to its last, and the farthest that a row looks ahead within it.
    reach: Vec<(Range<usize>, usize)>,
    /// For each entry of P, its slot among those of its tile.
    slot_of_entry: Vec<u32>,
    /// Where each tile's slots start.
    slot_starts: Vec<usize>,
    /// Coarse unknowns by slots, with −1 where they belong together: a slot holds a share of Pᵀ(Ax − b).
    sums: Csr,
}

impl Transfer {
    /// `later` holds the entries whose columns a forward sweep visits after their row.
    pub fn new(interpolation: Arc<Csr>, tiling: &Tiling, later: &Csr) -> Self {
        assert_eq!(interpolation.rows(), later.rows(), "the interpolation has the wrong number of rows");
        let mut late = vec![false; later.rows()];
        let reach = tiling.map_parts(&mut late, |rows, late| {
            let (mut span, mut lag) = (rows.end..rows.start, 0);
            for (row, late) in rows.clone().zip(late) {
                let columns = later.row(row).0;
                let (first, mut last) =
                    (columns.first().map_or(row, |&j| j as usize), columns.last().map_or(row, |&j| j as usize));
                *late = first < rows.start || last >= rows.end;
                if *late {
                    span = span.start.min(row)..row + 1;
                    last = columns.iter().map(|&j| j as usize).rfind(|j| rows.contains(j)).unwrap_or(row);
                }
                lag = lag.max(last - row);
            }
            (span.start.min(span.end)..span.end, lag)
        });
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
        let mut sums = Csr::selection(&touched.concat(), coarse_rows).transpose();
        sums.values_mut().fill(-1.0);
        Self { interpolation, late, reach, slot_of_entry, slot_starts, sums }
    }

    pub fn late_rows(&self, tile: usize) -> Range<usize> {
        self.reach[tile].0.clone()
    }

    pub fn lag(&self, tile: usize) -> usize {
        self.reach[tile].1
    }

    /// # Safety
    /// `slots` has all the slots at this width, and no other thread is using the tile's.
    #[inline(always)]
    pub unsafe fn slots_of<'a>(&self, tile: usize, slots: Rows<'a>, width: usize) -> &'a mut [f64] {
        // SAFETY: the caller's promise.
        unsafe { slots.elements(self.slot_starts[tile] * width..self.slot_starts[tile + 1] * width) }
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

/// Adds Pᵀ(Ax − b) to a tile's slots, over those of `rows` that are late, or over the others.
pub(super) struct Restrict<'a> {
    pub level: &'a HostLevel,
    pub transfer: &'a Transfer,
    pub pass: &'a Pass<'a>,
    pub slots: Rows<'a>,
    pub tile: usize,
    pub rows: Range<usize>,
    pub late: bool,
}

impl RowKernel for Restrict<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        let Self { level, transfer, pass, slots, tile, rows, late } = self;
        let (pass, inner) = (*pass, level.blocks.as_ref().map(|blocks| Entries::of(&blocks.inner)));
        let shares = Entries { columns: &transfer.slot_of_entry, ..Entries::of(&transfer.interpolation) };
        let (diagonal, is_plain) = (&level.diagonal[..], pass.is_plain_solve());
        let own_share = if is_plain { 1.0 - level.omega.recip() } else { 1.0 };
        // SAFETY: these slots are the tile's own, and `slot_of_entry` points among them. The rows
        // loaded are the tile's, or in tiles whose sweep is over: see `Pass`.
        unsafe {
            let slots = Rows::writing(transfer.slots_of(tile, slots, W));
            for (row, &is_late) in rows.clone().zip(&transfer.late[rows]) {
                if is_late != late {
                    continue;
                }
                let known = match pass.partial {
                    Some(partial) => partial.load(row),
                    None if is_plain => Lanes::ZERO,
                    None => pass.earlier_part::<W, FMA, false>(row),
                };
                let own = pass.x.load(row).scaled(own_share * diagonal.get_unchecked(row));
                let mut excess = known.plus(own.plus_row::<false>(pass.later, row, pass.x));
                if let Some(inner) = inner {
                    pass.later.prefetch_along_lines::<W, false>(row, pass.x);
                    excess = excess.plus_scaled(own_share, Lanes::ZERO.plus_row::<false>(inner, row, pass.x));
                }
                let mut range = shares.range(row);
                shares.prefetch::<false>(range.start);
                // Loading four places before storing to any lets the stores overlap.
                while range.len() >= 4 {
                    let at = range.start;
                    for (slot, weight) in
                        [shares.entry(at), shares.entry(at + 1), shares.entry(at + 2), shares.entry(at + 3)]
                    {
                        slots.store(slot, slots.load(slot).plus_scaled(weight, excess));
                    }
                    range.start += 4;
                }
                for k in [3, 2, 1] {
                    if range.len() >= k {
                        let (slot, weight) = shares.entry(range.end - k);
                        slots.store(slot, slots.load(slot).plus_scaled(weight, excess));
                    }
                }
            }
        }
    }
}

/// Adds P times the coarse correction to those of a tile's `rows` that are late, or to the others.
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
        let interpolation = Entries::of(&self.transfer.interpolation);
        // Last row first, as the sweep goes, so that all streams run one way.
        for (row, &is_late) in self.rows.clone().zip(&self.transfer.late[self.rows]).rev() {
            if is_late == self.late {
                // SAFETY: the row is this tile's, and nothing writes the correction, which has P's columns as rows.
                unsafe {
                    let value: Lanes<W, FMA> = self.x.load(row);
                    self.x.store(row, value.plus_row::<true>(interpolation, row, self.coarse));
                }
            }
        }
    }
}
