//! From entries in file order to rows, on every thread.
//!
//! One counting sort over all the entries would take as long as parsing them. So each chunk of entries is first
//! grouped by band of rows, and each band is then sorted within a core's cache. Both steps keep repeats in file order.

use std::ops::Range;

use rayon::prelude::*;
use splitgauss::runtime::memory;
use splitgauss::sparse::Csr;

use super::block::Entries;

const CHUNK_ENTRIES: usize = 1 << 16;
const MOST_BANDS: usize = 256;

/// The matrix of these entries, which lie inside `shape`. Repeats are summed and zeros dropped.
pub fn assemble((rows, cols): (usize, usize), entries: Entries) -> Csr {
    let bands = Bands::new(rows, entries);
    let mut lengths = memory::zeroed::<usize>(rows);
    lengths.par_chunks_mut(1 << bands.shift).enumerate().for_each(|(band, lengths)| {
        let first_row = band << bands.shift;
        bands
            .runs(band)
            .flat_map(|run| &bands.entries.rows[run])
            .for_each(|&row| lengths[row as usize - first_row] += 1);
    });
    Csr::from_rows(
        rows,
        cols,
        |row| lengths[row],
        SortedBand::default,
        |sorted, row, out| {
            if !sorted.rows.contains(&row) {
                sorted.load(&bands, row >> bands.shift, &lengths);
            }
            let end = sorted.ends[row - sorted.rows.start];
            sorted.entries[end - lengths[row]..end].iter().for_each(|&(column, value)| out.push(column, value));
            out.tidy();
        },
    )
}

/// Entries whose every chunk is in order of band. A row's band is `row >> shift`.
struct Bands {
    entries: Entries,
    shift: u32,
}

impl Bands {
    fn new(rows: usize, mut entries: Entries) -> Self {
        let shift = rows.div_ceil(MOST_BANDS).next_power_of_two().ilog2();
        let chunks = (
            entries.rows.par_chunks_mut(CHUNK_ENTRIES),
            entries.columns.par_chunks_mut(CHUNK_ENTRIES),
            entries.values.par_chunks_mut(CHUNK_ENTRIES),
        );
        chunks.into_par_iter().for_each_init(Vec::new, |copy, (rows, columns, values)| {
            if rows.is_sorted_by_key(|row| row >> shift) {
                return;
            }
            let mut slots = [0; MOST_BANDS];
            rows.iter().for_each(|row| slots[(row >> shift) as usize] += 1);
            lengths_to_starts(&mut slots);
            copy.clear();
            copy.extend((0..rows.len()).map(|at| (rows[at], columns[at], values[at])));
            for &entry in copy.iter() {
                let slot = &mut slots[(entry.0 >> shift) as usize];
                (rows[*slot], columns[*slot], values[*slot]) = entry;
                *slot += 1;
            }
        });
        Self { entries, shift }
    }

    /// Where a band's entries lie, chunk by chunk.
    fn runs(&self, band: usize) -> impl Iterator<Item = Range<usize>> {
        self.entries.rows.chunks(CHUNK_ENTRIES).enumerate().map(move |(chunk, rows)| {
            let start =
                |band| chunk * CHUNK_ENTRIES + rows.partition_point(|row| ((row >> self.shift) as usize) < band);
            start(band)..start(band + 1)
        })
    }
}

/// The (column, value) pairs of one band, row by row.
#[derive(Default)]
struct SortedBand {
    rows: Range<usize>,
    ends: Vec<usize>,
    entries: Vec<(u32, f64)>,
}

impl SortedBand {
    fn load(&mut self, bands: &Bands, band: usize, lengths: &[usize]) {
        self.rows = band << bands.shift..lengths.len().min((band + 1) << bands.shift);
        lengths[self.rows.clone()].clone_into(&mut self.ends);
        let count = lengths_to_starts(&mut self.ends);
        self.entries.resize(count, (0, 0.0));
        let Entries { rows, columns, values } = &bands.entries;
        for run in bands.runs(band) {
            for ((&row, &column), &value) in rows[run.clone()].iter().zip(&columns[run.clone()]).zip(&values[run]) {
                let slot = &mut self.ends[row as usize - self.rows.start];
                self.entries[*slot] = (column, value);
                *slot += 1;
            }
        }
    }
}

/// Replaces each length by the sum of those before it, and returns the total.
fn lengths_to_starts(lengths: &mut [usize]) -> usize {
    lengths.iter_mut().fold(0, |start, length| start + std::mem::replace(length, start))
}
