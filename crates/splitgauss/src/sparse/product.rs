//! Sums and products of sparse matrices.

use super::Csr;
use crate::runtime::{Pool, memory, tasks};

/// A sparse row being summed, held densely so that adding to it costs no search.
pub struct Accumulator {
    sums: Vec<f64>,
    seen: Vec<bool>,
    touched: Vec<u32>,
    count: usize,
}

impl Accumulator {
    /// An empty row of `cols` columns.
    pub fn new(cols: usize) -> Self {
        Self { sums: memory::zeroed(cols), seen: memory::zeroed(cols), touched: memory::zeroed(cols), count: 0 }
    }

    /// Adds `scale` times some (column, value) entries.
    #[inline(always)]
    pub fn add_all(&mut self, scale: f64, entries: impl IntoIterator<Item = (usize, f64)>) {
        let (sums, mut count) = (&mut self.sums[..], self.count);
        let (seen, touched) = (&mut self.seen[..sums.len()], &mut self.touched[..]);
        for (column, value) in entries {
            if !seen[column] {
                (seen[column], touched[count]) = (true, column as u32);
                count += 1;
            }
            sums[column] += scale * value;
        }
        self.count = count;
    }

    /// Adds to one entry.
    #[inline(always)]
    pub fn add(&mut self, column: usize, value: f64) {
        self.add_all(1.0, [(column, value)]);
    }

    /// Adds `scale` times a row of `matrix`.
    #[inline(always)]
    pub fn add_row(&mut self, scale: f64, matrix: &Csr, row: usize) {
        self.add_all(scale, matrix.entries(row));
    }

    /// Empties the row through `take`, in the order in which its columns were first touched.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(u32, f64)) {
        for &column in &self.touched[..std::mem::take(&mut self.count)] {
            self.seen[column as usize] = false;
            take(column, std::mem::take(&mut self.sums[column as usize]));
        }
    }

    /// Empties the row through `take`, by increasing column.
    #[inline]
    pub fn drain_sorted(&mut self, take: impl FnMut(u32, f64)) {
        self.touched[..self.count].sort_unstable();
        self.drain(take);
    }
}

impl Csr {
    /// The product with `other`. Entries that cancel stay in the pattern.
    pub fn multiply(&self, other: &Csr) -> Csr {
        assert_eq!(self.cols, other.rows(), "the shapes do not match");
        Csr::from_sums(
            self.rows(),
            other.cols,
            || (),
            |(), row, sum| {
                self.entries(row).for_each(|(middle, value)| sum.add_row(value, other, middle));
            },
        )
    }

    /// Builds each row by summing into an accumulator, where no bound on the rows' lengths is at hand.
    pub fn from_sums<S: Send>(
        rows: usize,
        cols: usize,
        scratch: impl Fn() -> S + Sync + Send,
        sum_row: impl Fn(&mut S, usize, &mut Accumulator) + Sync,
    ) -> Csr {
        const PIECE_ROWS: usize = 64;
        /// Pieces held at once. Their memory serves again for the next, where all of them would double the matrix's.
        const WAVE: usize = 256;
        let mut matrix = Csr { cols, starts: memory::reserved(rows + 1), columns: Vec::new(), values: Vec::new() };
        matrix.starts.push(0);
        let pool = Pool::new(|| (scratch(), Accumulator::new(cols)));
        let sum_piece = |first: usize| {
            let (mut ends, mut entries) = (Vec::with_capacity(PIECE_ROWS), Vec::with_capacity(32 * PIECE_ROWS));
            pool.lend(|(scratch, sum)| {
                for row in first..rows.min(first + PIECE_ROWS) {
                    sum_row(scratch, row, sum);
                    sum.drain_sorted(|column, value| entries.push((column, value)));
                    ends.push(entries.len());
                }
            });
            (ends, entries)
        };
        for first in (0..rows).step_by(WAVE * PIECE_ROWS) {
            let last = rows.min(first + WAVE * PIECE_ROWS);
            let pieces = tasks::map((first..last).step_by(PIECE_ROWS).collect(), sum_piece);
            if first == 0 {
                // Room that is never touched costs nothing, so the guess is generous.
                // The median keeps a few dense rows from multiplying it.
                let mut sizes: Vec<usize> = pieces.iter().map(|piece| piece.1.len()).collect();
                sizes.sort_unstable();
                let room = 2 * sizes[sizes.len() / 2] * rows.div_ceil(PIECE_ROWS);
                (matrix.columns, matrix.values) = (memory::reserved(room), memory::reserved(room));
            }
            for (ends, entries) in pieces {
                matrix.starts.extend(ends.iter().map(|end| matrix.columns.len() + end));
                matrix.columns.extend(entries.iter().map(|entry| entry.0));
                matrix.values.extend(entries.iter().map(|entry| entry.1));
            }
        }
        matrix.columns.shrink_to_fit();
        matrix.values.shrink_to_fit();
        matrix
    }

    /// `scale * self + other_scale * other`, on the union of the two patterns.
    pub fn add(&self, scale: f64, other: &Csr, other_scale: f64) -> Csr {
        assert_eq!((self.rows(), self.cols), (other.rows(), other.cols), "the shapes do not match");
        let room = |row| self.row_len(row) + other.row_len(row);
        Csr::from_rows(
            self.rows(),
            self.cols,
            room,
            || (),
            |(), row, out| {
                let mut right = other.entries(row).peekable();
                for (column, value) in self.entries(row) {
                    while let Some((earlier, value)) = right.next_if(|entry| entry.0 < column) {
                        out.push(earlier as u32, other_scale * value);
                    }
                    let shared = right.next_if(|entry| entry.0 == column).map_or(0.0, |entry| entry.1);
                    out.push(column as u32, scale * value + other_scale * shared);
                }
                right.for_each(|(column, value)| out.push(column as u32, other_scale * value));
            },
        )
    }
}
