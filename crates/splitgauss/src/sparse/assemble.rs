//! Building a matrix row by row, in parallel and in place.

use std::convert::Infallible;

use super::Csr;
use crate::runtime::{memory, tasks};

/// Entries that one thread writes at a time.
const PIECE_ENTRIES: usize = 1 << 15;

/// Takes the entries of one row. They must end up increasing and distinct: see [`RowWriter::tidy`].
pub struct RowWriter<'a> {
    columns: &'a mut [u32],
    values: &'a mut [f64],
    start: usize,
    end: usize,
    unsorted: Vec<(u32, f64)>,
}

impl RowWriter<'_> {
    /// Appends an entry.
    #[inline(always)]
    pub fn push(&mut self, column: u32, value: f64) {
        (self.columns[self.end], self.values[self.end]) = (column, value);
        self.end += 1;
    }

    /// Appends entries, given as their columns and their values.
    #[inline(always)]
    pub fn extend(&mut self, (columns, values): (&[u32], &[f64])) {
        self.push_all(columns.iter().copied().zip(values.iter().copied()));
    }

    /// Appends (column, value) entries.
    #[inline(always)]
    pub fn push_all(&mut self, entries: impl ExactSizeIterator<Item = (u32, f64)>) {
        let places = self.end..self.end + entries.len();
        self.end = places.end;
        for ((column, value), entry) in
            self.columns[places.clone()].iter_mut().zip(&mut self.values[places]).zip(entries)
        {
            (*column, *value) = entry;
        }
    }

    /// Sorts the row so far by column. Repeats keep their order.
    #[inline]
    pub fn sort(&mut self) {
        let (columns, values) = (&mut self.columns[self.start..self.end], &mut self.values[self.start..self.end]);
        if columns.is_sorted() {
            return;
        }
        self.unsorted.clear();
        self.unsorted.extend(columns.iter().copied().zip(values.iter().copied()));
        self.unsorted.sort_by_key(|entry| entry.0);
        for (at, &entry) in self.unsorted.iter().enumerate() {
            (columns[at], values[at]) = entry;
        }
    }

    /// Sorts the row so far, sums its repeats and drops its zeros.
    #[inline]
    pub fn tidy(&mut self) {
        let row = self.start..self.end;
        if self.columns[row.clone()].is_sorted_by(|a, b| a < b) && !self.values[row.clone()].contains(&0.0) {
            return;
        }
        self.sort();
        self.end = self.start;
        let mut sum = 0.0;
        for at in row.clone() {
            sum += self.values[at];
            if at + 1 == row.end || self.columns[at + 1] != self.columns[at] {
                if sum != 0.0 {
                    self.push(self.columns[at], sum);
                }
                sum = 0.0;
            }
        }
    }
}

impl Csr {
    /// Builds each row with `fill`, which may push up to `room(row)` entries and is lent a thread's `scratch`.
    pub fn from_rows<S>(
        rows: usize,
        cols: usize,
        room: impl Fn(usize) -> usize + Sync,
        scratch: impl Fn() -> S + Sync + Send,
        fill: impl Fn(&mut S, usize, &mut RowWriter) + Sync,
    ) -> Self {
        let Ok(matrix) = Self::try_from_rows::<S, Infallible>(rows, cols, room, scratch, |scratch, row, out| {
            fill(scratch, row, out);
            Ok(())
        });
        matrix
    }

    /// As [`Csr::from_rows`], returning the error of the first row that fails.
    pub fn try_from_rows<S, E: Send>(
        rows: usize,
        cols: usize,
        room: impl Fn(usize) -> usize + Sync,
        scratch: impl Fn() -> S + Sync + Send,
        fill: impl Fn(&mut S, usize, &mut RowWriter) -> Result<(), E> + Sync,
    ) -> Result<Self, E> {
        let mut starts = memory::zeroed::<usize>(rows + 1);
        tasks::for_each_chunk(&mut starts[1..], 2048, &|first, slots| {
            (first..).zip(slots).for_each(|(row, slot)| *slot = room(row));
        });
        let capacity = starts.iter().sum();
        let mut matrix = Self { cols, starts, columns: memory::zeroed(capacity), values: memory::zeroed(capacity) };
        matrix.write_rows(scratch, |scratch, row, _, out| fill(scratch, row, out))?;
        Ok(matrix)
    }

    /// Brings rows that were stored in any order into the checked form.
    pub(super) fn tidy_rows(&mut self) {
        for row in (0..self.rows()).rev() {
            self.starts[row + 1] -= self.starts[row];
        }
        let Ok(()) = self.write_rows::<(), Infallible>(
            || (),
            |(), _, stored, out| {
                out.columns.copy_within(stored.clone(), out.start);
                out.values.copy_within(stored.clone(), out.start);
                out.end += stored.len();
                out.tidy();
                Ok(())
            },
        );
    }

    /// On entry `starts[row + 1]` is the room of `row`. `fill` is told where that room lies in its piece.
    fn write_rows<S, E: Send>(
        &mut self,
        scratch: impl Fn() -> S + Sync + Send,
        fill: impl Fn(&mut S, usize, std::ops::Range<usize>, &mut RowWriter) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (mut lengths, mut columns, mut values) =
            (&mut self.starts[1..], &mut self.columns[..], &mut self.values[..]);
        let cols = self.cols;
        let (mut pieces, mut first_row, mut offset) = (Vec::new(), 0, 0);
        while !lengths.is_empty() {
            let (mut rows, mut room) = (0, 0);
            while rows < lengths.len() && room + rows < PIECE_ENTRIES {
                room += lengths[rows];
                rows += 1;
            }
            let (piece_lengths, piece_columns, piece_values);
            (piece_lengths, lengths) = lengths.split_at_mut(rows);
            (piece_columns, columns) = columns.split_at_mut(room);
            (piece_values, values) = values.split_at_mut(room);
            pieces.push((first_row, offset, piece_lengths, piece_columns, piece_values));
            (first_row, offset) = (first_row + rows, offset + room);
        }
        let written = tasks::map_with(pieces, scratch, |scratch, (first_row, offset, lengths, columns, values)| {
            let mut out = RowWriter { columns, values, start: 0, end: 0, unsorted: Vec::new() };
            let mut room_start = 0;
            for (row, length) in (first_row..).zip(lengths) {
                fill(scratch, row, room_start..room_start + *length, &mut out)?;
                let pushed = &out.columns[out.start..out.end];
                debug_assert!(pushed.is_sorted_by(|a, b| a < b), "row {row} is out of order");
                (room_start, *length, out.start) = (room_start + *length, pushed.len(), out.end);
            }
            // Kernels index by these columns without checks.
            assert!(
                out.columns[..out.end].iter().fold(true, |all, &j| all & ((j as usize) < cols)),
                "a column is out of range"
            );
            Ok(offset..offset + out.end)
        });
        let mut count = 0;
        for piece in written {
            let piece: std::ops::Range<usize> = piece?;
            if piece.start != count {
                self.columns.copy_within(piece.clone(), count);
                self.values.copy_within(piece.clone(), count);
            }
            count += piece.len();
        }
        self.columns.truncate(count);
        self.values.truncate(count);
        self.columns.shrink_to_fit();
        self.values.shrink_to_fit();
        for row in 0..self.rows() {
            self.starts[row + 1] += self.starts[row];
        }
        Ok(())
    }
}
