//! Factors of many matrices on one pattern, as a sampler of hyperparameters needs them.
//!
//! Small factors have short columns, which leave vector registers empty, so [`SideBySide`] fills the lanes with four
//! matrices instead. Large ones go through [`Factor`] one at a time.

use std::sync::Arc;

use super::graph::{Lists, NONE};
use super::pack::{Pack, Quad};
use super::{Cost, Factor, Symbolic};
use crate::runtime::simd::vectorised;
use crate::runtime::{Watch, memory};
use crate::sparse::Symmetric;
use crate::{Error, Result};

/// Past this mean length of a column, weighted by its length, dense panels beat lanes.
const LONGEST_COLUMNS: f64 = 70.0;
/// Past this many entries, four factors side by side no longer fit in a cache.
const MOST_ENTRIES: f64 = 2e6;

/// The Cholesky factors of one matrix for each lane of a [`Pack`]. Rows and columns are in the factor's order.
pub trait Repeated: Sized + Send + Sync {
    /// One number for each matrix.
    type Pack: Pack;

    /// Room for matrices on the `pattern` that `symbolic` analysed.
    fn new(symbolic: Arc<Symbolic>, pattern: Symmetric) -> Self;

    /// Room for more of them, which shares all symbolic work.
    #[must_use]
    fn sibling(&self) -> Self;

    /// Where [`Repeated::cleared`] holds an entry of the pattern with `row` ≥ `column`.
    fn slot(&self, row: usize, column: usize) -> usize;

    /// Forgets the factors, and lends zeros for the next matrices to be summed into.
    fn cleared(&mut self) -> &mut [Self::Pack];

    /// Factors them, and returns their log-determinants. Where one is not finite, that lane's solves mean nothing.
    fn factor(&mut self, watch: &Watch) -> Result<Self::Pack>;

    /// Replaces `x` by L⁻¹x.
    fn solve_lower(&self, x: &mut [Self::Pack]);

    /// Replaces `x` by L⁻ᵀx.
    fn solve_transpose(&self, x: &mut [Self::Pack]);

    /// Takes the factors of `other` in the lanes where `choice` is positive, and leaves it none.
    fn adopt(&mut self, other: &mut Self, choice: Self::Pack);
}

/// Four factors, stored by columns with reciprocals on the diagonal.
pub struct SideBySide {
    structure: Arc<Structure>,
    values: Vec<Quad>,
    /// The column being summed. Only rows of that column are ever read.
    dense: Vec<Quad>,
}

struct Structure {
    /// The rows of each column, from its diagonal down.
    columns: Lists<u32>,
    /// For each row, the columns that have an entry in it, left of the diagonal.
    rows: Lists<Tails>,
}

/// Up to four columns that have the same rows from some row down, and so update a later column in one pass.
#[derive(Clone, Copy, Default)]
struct Tails {
    starts: [u32; 4],
    count: u32,
    length: u32,
}

impl Tails {
    #[inline(always)]
    fn subtract<const N: usize>(&self, values: &[Quad], rows: &[u32], dense: &mut [Quad]) {
        let (starts, length) = (self.starts.map(|start| start as usize), self.length as usize);
        let tails: [&[Quad]; N] = std::array::from_fn(|k| &values[starts[k]..][..length]);
        let multipliers: [Quad; N] = std::array::from_fn(|k| tails[k][0]);
        for (place, &row) in rows[starts[0]..][..length].iter().enumerate() {
            let mut sum = tails[0][place] * multipliers[0];
            for k in 1..N {
                sum += tails[k][place] * multipliers[k];
            }
            *at(dense, row) -= sum;
        }
    }
}

impl SideBySide {
    /// Whether this beats [`OneByOne`] on a factor of that cost.
    pub fn suits(cost: Cost) -> bool {
        cost.entries <= MOST_ENTRIES && cost.flops <= LONGEST_COLUMNS * cost.entries
    }

    fn on(structure: Arc<Structure>) -> Self {
        let Lists { starts, items } = &structure.columns;
        Self { values: memory::zeroed(items.len()), dense: memory::zeroed(starts.len() - 1), structure }
    }
}

impl Repeated for SideBySide {
    type Pack = Quad;

    fn new(symbolic: Arc<Symbolic>, pattern: Symmetric) -> Self {
        let n = pattern.size();
        // A row of L holds the paths up the elimination tree from the entries of that row of A.
        let (mut parent, mut seen_by, mut entries) = (vec![NONE; n], vec![NONE; n], Vec::new());
        for (row, &unknown) in (0u32..).zip(symbolic.order()) {
            entries.push((row, row));
            for &other in pattern.row(unknown as usize).0 {
                let mut column = symbolic.position[other as usize];
                while column < row && std::mem::replace(&mut seen_by[column as usize], row) != row {
                    entries.push((column, row));
                    parent[column as usize] = parent[column as usize].min(row);
                    column = parent[column as usize];
                }
            }
        }
        let columns = Lists::<u32>::collect(n, entries.iter().copied());
        let below = columns.starts.windows(2).flat_map(|ends| (ends[0] + 1..ends[1]).map(|at| (at, ends[1])));
        let singles = Lists::collect(n, below.map(|(at, end)| (columns.items[at], (at as u32, end as u32))));
        let mut grouped = Vec::new();
        for row in 0..n {
            let tail = |&(start, end): &(u32, u32)| &columns.items[start as usize..end as usize];
            let mut sorted = singles.get(row).to_vec();
            // Equal lengths in a row also help the processor to predict where each loop ends.
            sorted.sort_by_key(|single| (single.1 - single.0, tail(single)));
            for same in sorted.chunk_by(|a, b| tail(a) == tail(b)).flat_map(|same| same.chunks(4)) {
                let starts = std::array::from_fn(|k| same[k.min(same.len() - 1)].0);
                grouped.push((row as u32, Tails { starts, count: same.len() as u32, length: same[0].1 - same[0].0 }));
            }
        }
        let rows = Lists::collect(n, grouped.iter().copied());
        Self::on(Arc::new(Structure { columns, rows }))
    }

    fn sibling(&self) -> Self {
        Self::on(self.structure.clone())
    }

    fn slot(&self, row: usize, column: usize) -> usize {
        let columns = &self.structure.columns;
        columns.starts[column] + columns.get(column).partition_point(|&other| (other as usize) < row)
    }

    fn cleared(&mut self) -> &mut [Quad] {
        bytemuck::fill_zeroes(&mut self.values);
        &mut self.values
    }

    fn factor(&mut self, _: &Watch) -> Result<Quad> {
        /// Pivots that are multiplied together before one logarithm is taken.
        const GROUP: usize = 8;
        let (Structure { columns, rows }, values, dense) =
            (&*self.structure, &mut self.values[..], &mut self.dense[..]);
        Ok(vectorised(
            #[inline(always)]
            || {
                let (mut logarithm, mut product) = (Quad::ZERO, Quad::from(1.0));
                for (column, ends) in columns.starts.windows(2).enumerate() {
                    let (done, rest) = values.split_at_mut(ends[0]);
                    let (own, own_rows) = (&mut rest[..ends[1] - ends[0]], &columns.items[ends[0]..ends[1]]);
                    for (value, &row) in own.iter().zip(own_rows) {
                        *at(dense, row) = *value;
                    }
                    for tails in rows.get(column) {
                        match tails.count {
                            1 => tails.subtract::<1>(done, &columns.items, dense),
                            2 => tails.subtract::<2>(done, &columns.items, dense),
                            3 => tails.subtract::<3>(done, &columns.items, dense),
                            _ => tails.subtract::<4>(done, &columns.items, dense),
                        }
                    }
                    let reciprocal = Quad::from(1.0) / dense[column].map(f64::sqrt);
                    for (value, &row) in own.iter_mut().zip(own_rows) {
                        *value = *at(dense, row) * reciprocal;
                    }
                    (own[0], product) = (reciprocal, product * reciprocal);
                    if column % GROUP == GROUP - 1 {
                        logarithm += std::mem::replace(&mut product, Quad::from(1.0)).map(f64::ln);
                    }
                }
                (logarithm + product.map(f64::ln)) * Quad::from(-2.0)
            },
        ))
    }

    fn solve_lower(&self, x: &mut [Quad]) {
        let Lists { starts, items } = &self.structure.columns;
        assert_eq!(x.len(), self.dense.len(), "the vector has the wrong length");
        vectorised(
            #[inline(always)]
            || {
                for (column, ends) in starts.windows(2).enumerate() {
                    let (known, below) = (x[column] * self.values[ends[0]], ends[0] + 1..ends[1]);
                    x[column] = known;
                    for (&value, &row) in self.values[below.clone()].iter().zip(&items[below]) {
                        *at(x, row) -= value * known;
                    }
                }
            },
        );
    }

    fn solve_transpose(&self, x: &mut [Quad]) {
        let Lists { starts, items } = &self.structure.columns;
        assert_eq!(x.len(), self.dense.len(), "the vector has the wrong length");
        vectorised(
            #[inline(always)]
            || {
                for (column, ends) in starts.windows(2).enumerate().rev() {
                    let (mut sum, below) = (x[column], ends[0] + 1..ends[1]);
                    // The nearest row was finished last, so it is used last.
                    for (&value, &row) in self.values[below.clone()].iter().zip(&items[below]).rev() {
                        sum -= value * *at(x, row);
                    }
                    x[column] = sum * self.values[ends[0]];
                }
            },
        );
    }

    fn adopt(&mut self, other: &mut Self, choice: Quad) {
        Quad::adopt(&mut self.values, &mut other.values, choice);
    }
}

#[inline(always)]
fn at(x: &mut [Quad], row: u32) -> &mut Quad {
    // SAFETY: rows come from the structure, and every caller's vector has as many.
    unsafe { x.get_unchecked_mut(row as usize) }
}

/// One supernodal factor.
pub struct OneByOne {
    shared: Arc<Pattern>,
    /// The next matrix's entries. One of each pair of mirror entries is used.
    entries: Vec<f64>,
    factor: Option<Factor>,
}

struct Pattern {
    symbolic: Arc<Symbolic>,
    matrix: Symmetric,
    /// The slot of each stored entry.
    slots: Vec<usize>,
}

impl Pattern {
    fn slot(&self, row: usize, column: usize) -> usize {
        let (i, j) = (self.symbolic.order()[row] as usize, self.symbolic.order()[column]);
        self.matrix.starts()[i] + self.matrix.row(i).0.partition_point(|&other| other < j)
    }
}

impl Repeated for OneByOne {
    type Pack = f64;

    fn new(symbolic: Arc<Symbolic>, matrix: Symmetric) -> Self {
        let mut shared = Pattern { symbolic, matrix, slots: Vec::new() };
        let position = |unknown: usize| shared.symbolic.position[unknown] as usize;
        let slot = |(i, j, _)| shared.slot(position(i).max(position(j)), position(i).min(position(j)));
        shared.slots = shared.matrix.triplets().map(slot).collect();
        Self { shared: Arc::new(shared), entries: Vec::new(), factor: None }
    }

    fn sibling(&self) -> Self {
        Self { shared: self.shared.clone(), entries: Vec::new(), factor: None }
    }

    fn slot(&self, row: usize, column: usize) -> usize {
        self.shared.slot(row, column)
    }

    fn cleared(&mut self) -> &mut [f64] {
        (self.factor, self.entries) = (None, memory::zeroed(self.shared.slots.len()));
        &mut self.entries
    }

    fn factor(&mut self, watch: &Watch) -> Result<f64> {
        let (Pattern { symbolic, matrix, slots }, entries) = (&*self.shared, std::mem::take(&mut self.entries));
        let mut matrix = crate::Csr::clone(matrix);
        matrix.values_mut().iter_mut().zip(slots).for_each(|(value, &slot)| *value = entries[slot]);
        drop(entries);
        match Factor::new(symbolic.clone(), &Symmetric::trusted(matrix), watch) {
            Err(Error::NotPositiveDefinite(_)) => Ok(f64::NAN),
            factor => Ok(self.factor.insert(factor?).log_determinant()),
        }
    }

    fn solve_lower(&self, x: &mut [f64]) {
        self.factor.iter().for_each(|factor| factor.solve_lower(x, 1));
    }

    fn solve_transpose(&self, x: &mut [f64]) {
        self.factor.iter().for_each(|factor| factor.solve_transpose(x, 1));
    }

    fn adopt(&mut self, other: &mut Self, choice: f64) {
        let offered = other.factor.take();
        if choice > 0.0 {
            self.factor = offered;
        }
    }
}
