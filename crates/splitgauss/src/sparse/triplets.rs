//! Assembling entries that come in any order.
//!
//! Sending each straight to its row would miss the cache three times. So they go first to bands of rows, which are
//! few, and each band is then put in order within the cache.

use std::convert::Infallible;
use std::ops::Range;

use super::assemble::Piece;
use super::csr::check_shape;
use super::{Csr, Index};
use crate::Result;
use crate::error::require;
use crate::runtime::{memory, tasks};

/// About this many entries make a band, and at least this many a thread's part.
const BAND_ENTRIES: usize = 1 << 15;
/// A row's place in its band takes 16 bits.
const MOST_BAND_ROWS: usize = 1 << u16::BITS;

/// The room that one part of the entries has in one band.
struct Slots<'a> {
    rows: &'a mut [u16],
    columns: &'a mut [u32],
    values: &'a mut [f64],
    used: usize,
}

impl Csr {
    /// Assembles entries (row, column, value), given in any order. Repeats are summed and zeros dropped.
    pub fn from_triplets<I: Index>(shape: (usize, usize), rows: &[I], columns: &[I], values: &[f64]) -> Result<Self> {
        let ((height, width), row_count, column_count, count) = (shape, rows.len(), columns.len(), values.len());
        check_shape(height, width)?;
        require!(
            row_count == count && column_count == count,
            "{row_count} row indices and {column_count} column indices go with {count} values"
        );
        memory::ensure_fits(8.0 * height as f64 + 26.0 * count as f64, "the matrix")?;
        let shift = (BAND_ENTRIES.saturating_mul(height) / count.max(1)).clamp(1, MOST_BAND_ROWS).ilog2();
        let bands = height.div_ceil(1 << shift);
        let threads = (count / BAND_ENTRIES).clamp(1, rayon::current_num_threads());
        let parts: Vec<_> = (0..threads).map(|k| count * k / threads..count * (k + 1) / threads).collect();
        let index = |i: I| i.try_into().unwrap_or(usize::MAX);

        let count_part = |part: Range<usize>| {
            let mut counts = vec![0; bands];
            for (&row, &column) in rows[part.clone()].iter().zip(&columns[part]) {
                require!(
                    index(row) < height && index(column) < width,
                    "entry ({row}, {column}) is outside a {height} x {width} matrix"
                );
                counts[index(row) >> shift] += 1;
            }
            Ok(counts)
        };
        let counts: Vec<Vec<usize>> = tasks::map(parts.clone(), count_part).into_iter().collect::<Result<_>>()?;

        let (mut matrix, mut band_rows) =
            (Self::blank(width, memory::zeroed(height + 1), count), memory::zeroed(count));
        let slots = matrix.share_out(&mut band_rows, &counts);
        tasks::map(parts.into_iter().zip(slots).collect(), |(part, mut slots)| {
            for ((&row, &column), &value) in rows[part.clone()].iter().zip(&columns[part.clone()]).zip(&values[part]) {
                let Slots { rows, columns, values, used } = &mut slots[index(row) >> shift];
                let in_band = (index(row) & ((1 << shift) - 1)) as u16;
                (rows[*used], columns[*used], values[*used]) = (in_band, index(column) as u32, value);
                *used += 1;
            }
        });

        let size =
            |band: usize| ((height - (band << shift)).min(1 << shift), counts.iter().map(|part| part[band]).sum());
        matrix.order_bands((0..bands).map(size).collect(), &band_rows);
        Ok(matrix)
    }

    /// Assembles (row, column, value) from an iterator, as [`Csr::from_triplets`] does.
    pub fn from_entries(shape: (usize, usize), entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Result<Self> {
        let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = entries.into_iter().collect();
        Self::from_triplets(shape, &rows, &columns, &values)
    }

    /// Each part's room in each band, given their `counts`. Within a band, entries keep the order in which they came.
    fn share_out<'a>(&'a mut self, mut rows: &'a mut [u16], counts: &[Vec<usize>]) -> Vec<Vec<Slots<'a>>> {
        let (mut columns, mut values) = (&mut self.columns[..], &mut self.values[..]);
        let mut slots: Vec<_> = counts.iter().map(|bands| Vec::with_capacity(bands.len())).collect();
        for band in 0..counts[0].len() {
            for (slots, counts) in slots.iter_mut().zip(counts) {
                slots.push(Slots {
                    rows: rows.split_off_mut(..counts[band]).unwrap_or_default(),
                    columns: columns.split_off_mut(..counts[band]).unwrap_or_default(),
                    values: values.split_off_mut(..counts[band]).unwrap_or_default(),
                    used: 0,
                });
            }
        }
        slots
    }

    /// Makes rows of the entries that are stored band by band. `sizes` are the bands' numbers of rows and of entries.
    fn order_bands(&mut self, sizes: Vec<(usize, usize)>, band_rows: &[u16]) {
        let Ok(()) = self.write_pieces::<_, Infallible>(sizes, Vec::new, |copy, Piece { room, lengths, out, .. }| {
            let (rows, (columns, values)) = (&band_rows[room], out.room());
            rows.iter().for_each(|&row| lengths[usize::from(row)] += 1);
            // Each length becomes the start of its row, and then, as entries are placed, its end.
            let is_sorted = rows.is_sorted();
            lengths.iter_mut().fold(0, |start, length| {
                let end = start + *length;
                *length = if is_sorted { end } else { start };
                end
            });
            if !is_sorted {
                copy.clear();
                copy.extend(columns.iter().copied().zip(values.iter().copied()));
                for (&row, &entry) in rows.iter().zip(&*copy) {
                    let place = &mut lengths[usize::from(row)];
                    (columns[*place], values[*place]) = entry;
                    *place += 1;
                }
            }
            lengths.iter_mut().fold(0, |start, length| {
                out.adopt(start..*length);
                out.tidy();
                std::mem::replace(length, out.end_row())
            });
            Ok(())
        });
    }
}
