//! Building a matrix row by row, in parallel and in place.

use std::convert::Infallible;
use std::ops::Range;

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
        let is_sorted = match columns.len() {
            _ if columns.is_sorted() => true,
            ..=8 => sort_by_rank::<8>(columns, values),
            9..=32 => sort_by_rank::<32>(columns, values),
            _ => false,
        };
        if is_sorted {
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
        let is_increasing = |columns: &[u32]| columns.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
        let is_distinct = is_increasing(&self.columns[row.clone()]) || {
            self.sort();
            is_increasing(&self.columns[row.clone()])
        };
        if is_distinct && !self.values[row.clone()].contains(&0.0) {
            return;
        }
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

    /// All the columns and values of this writer's piece, written or not.
    pub(super) fn room(&mut self) -> (&mut [u32], &mut [f64]) {
        (self.columns, self.values)
    }

    /// Appends entries that lie further on in [`RowWriter::room`].
    #[inline]
    pub(super) fn adopt(&mut self, stored: Range<usize>) {
        if stored.start != self.end {
            self.columns.copy_within(stored.clone(), self.end);
            self.values.copy_within(stored.clone(), self.end);
        }
        self.end += stored.len();
    }

    /// Goes on to the next row, and returns the length of this one.
    #[inline(always)]
    pub(super) fn end_row(&mut self) -> usize {
        debug_assert!(self.columns[self.start..self.end].is_sorted_by(|a, b| a < b), "a row is out of order");
        self.end - std::mem::replace(&mut self.start, self.end)
    }
}

/// Sorts up to `N` entries with no branch on their columns, unless two of those are equal.
#[inline]
fn sort_by_rank<const N: usize>(columns: &mut [u32], values: &mut [f64]) -> bool {
    let count = columns.len();
    let keys: [i32; N] = std::array::from_fn(|at| columns.get(at).map_or(-1, |&column| column as i32));
    let mut ranks = [0u32; N];
    for &key in &keys[..count] {
        ranks.iter_mut().zip(keys).for_each(|(rank, other)| *rank += u32::from(key < other));
    }
    let is_distinct = ranks.iter().sum::<u32>() as usize == count * (count - 1) / 2;
    if is_distinct {
        let unsorted: [f64; N] = std::array::from_fn(|at| values.get(at).copied().unwrap_or_default());
        for at in 0..count {
            (columns[ranks[at] as usize], values[ranks[at] as usize]) = (keys[at] as u32, unsorted[at]);
        }
    }
    is_distinct
}

/// A run of rows that one thread writes.
pub(super) struct Piece<'a, 'b> {
    pub first_row: usize,
    /// Where its room lies among the matrix's entries.
    pub room: Range<usize>,
    /// To be set to the lengths of its rows.
    pub lengths: &'a mut [usize],
    pub out: &'a mut RowWriter<'b>,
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
        let sizes = piece_sizes(&starts[1..]);
        let mut matrix = Self::blank(cols, starts, sizes.iter().map(|size| size.1).sum());
        matrix.write_pieces(sizes, scratch, |scratch, Piece { first_row, lengths, out, .. }| {
            for (row, length) in (first_row..).zip(lengths) {
                fill(scratch, row, out)?;
                *length = out.end_row();
            }
            Ok(())
        })?;
        Ok(matrix)
    }

    /// Room for entries, which is no matrix until [`Csr::write_pieces`] has run.
    pub(super) fn blank(cols: usize, starts: Vec<usize>, room: usize) -> Self {
        Self { cols, starts, columns: memory::zeroed(room), values: memory::zeroed(room) }
    }

    /// Has `fill` write each piece, of which `sizes` gives the rows and the room, and then closes the gaps.
    pub(super) fn write_pieces<S, E: Send>(
        &mut self,
        sizes: Vec<(usize, usize)>,
        scratch: impl Fn() -> S + Sync + Send,
        fill: impl Fn(&mut S, Piece) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (mut lengths, mut columns, mut values) =
            (&mut self.starts[1..], &mut self.columns[..], &mut self.values[..]);
        let cols = self.cols;
        let (mut pieces, mut first_row, mut offset) = (Vec::with_capacity(sizes.len()), 0, 0);
        for (rows, room) in sizes {
            let out = RowWriter {
                columns: columns.split_off_mut(..room).unwrap_or_default(),
                values: values.split_off_mut(..room).unwrap_or_default(),
                start: 0,
                end: 0,
                unsorted: Vec::new(),
            };
            pieces.push((first_row, offset, lengths.split_off_mut(..rows).unwrap_or_default(), out));
            (first_row, offset) = (first_row + rows, offset + room);
        }
        let written = tasks::map_with(pieces, scratch, |scratch, (first_row, offset, lengths, mut out)| {
            fill(scratch, Piece { first_row, room: offset..offset + out.columns.len(), lengths, out: &mut out })?;
            // Kernels index by these columns without checks.
            assert!(
                out.columns[..out.end].iter().fold(true, |all, &j| all & ((j as usize) < cols)),
                "a column is out of range"
            );
            Ok(offset..offset + out.end)
        });
        let mut count = 0;
        for piece in written {
            let piece: Range<usize> = piece?;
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

/// The numbers of rows and of entries in each piece, for rows with these `rooms`.
fn piece_sizes(rooms: &[usize]) -> Vec<(usize, usize)> {
    let (mut sizes, mut rows, mut entries) = (Vec::new(), 0, 0);
    for room in rooms {
        (rows, entries) = (rows + 1, entries + room);
        if rows + entries >= PIECE_ENTRIES {
            sizes.push((rows, entries));
            (rows, entries) = (0, 0);
        }
    }
    sizes.extend((rows > 0).then_some((rows, entries)));
    sizes
}
