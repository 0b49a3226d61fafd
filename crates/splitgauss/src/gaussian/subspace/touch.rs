//! Which directions of a null space Z some rows R determine, and which they leave flat.
//!
//! This is a QR factorisation of T = RZᵀ by plane rotations of the null vectors. A row that meets several
//! vectors merges them pairwise, as in a tournament, so that the flat ones stay sparse.

use super::{List, combine, from_lists};
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::vector::largest;
use crate::sparse::{Accumulator, Csr};

/// A product under this share of what it would be without cancellation is rounding.
pub(in crate::gaussian) const UNTOUCHED: f64 = 1e-10;
/// Rows that meet a vector squarely are taken first, which keeps the pivots well conditioned.
const PASSES: [f64; 5] = [0.3, 1e-2, 1e-4, 1e-7, UNTOUCHED];

/// An entry of a null vector is no rounding if, in its unknown's own units, it is this share of the largest.
const FULL_SIZED: f64 = 1e-4;

/// A direction with more coefficients than this is not rotated against one with far fewer.
const LONG: usize = 64;

/// Combinations of the null vectors, as rows of unit length. They are orthogonal too, unless one is [`LONG`].
pub(in crate::gaussian) struct Touch {
    /// For each determined direction, the row that determines it. No earlier pivot meets that direction.
    pub pivots: Vec<u32>,
    /// The flat directions.
    pub untouched: Csr,
    /// log |det| of the pivots' products with the determined directions, less that of all the combinations.
    pub log_determinant: f64,
    touched: Csr,
    products: Csr,
}

impl Touch {
    /// The precision's `diagonal` tells the units of the unknowns. It may be empty.
    pub fn new(rows: &Csr, null: &Csr, diagonal: &[f64], watch: &Watch) -> Result<Self> {
        let sizes = rows.map_values(|_, value| value.abs()).multiply(&entry_sizes(null, diagonal).transpose());
        Self::of_products(rows.multiply(&null.transpose()), &sizes, |row| rows.row_len(row), watch)
    }

    /// From T, and on its pattern the `sizes` that its entries would have without cancellation.
    pub fn of_products(products: Csr, sizes: &Csr, length: impl Fn(usize) -> usize, watch: &Watch) -> Result<Self> {
        let count = products.cols();
        let entries =
            |row: usize| products.entries(row).zip(sizes.row(row).1).map(|((at, value), &size)| (at, value, size));
        let mut rows: Vec<usize> = (0..products.rows())
            .filter(|&row| entries(row).any(|(_, value, size)| value.abs() > UNTOUCHED * size))
            .collect();
        rows.sort_by_key(|&row| (products.row_len(row), length(row)));
        let (mut basis, mut met) = (Basis::new(count), Vec::new());
        let (mut pivots, mut touched, mut log_determinant) = (Vec::new(), Vec::new(), 0.0);
        for threshold in PASSES {
            for &row in &rows {
                if pivots.len() == count {
                    break;
                }
                basis.meet(entries(row), &mut met);
                if met.iter().any(|&(_, value, size)| value.abs() > threshold * size) {
                    watch.check()?;
                    let (direction, product) = basis.eliminate(&met).unwrap_or_else(|| basis.rotate_out(&met));
                    pivots.push(row as u32);
                    touched.push(direction);
                    log_determinant += product.abs().ln();
                }
            }
        }
        let flat: Vec<List> =
            (0..basis.vectors.len()).map(|at| basis.take(at)).filter(|list| !list.is_empty()).collect();
        let (untouched, touched) = (from_lists(count, &flat), from_lists(count, &touched));
        Ok(Self { products: products.pick_rows(&pivots), pivots, untouched, log_determinant, touched })
    }

    /// For each pivot, the determined direction that it maps to 1 and the other pivots to 0.
    pub fn duals(&self) -> Csr {
        let (count, cols) = (self.pivots.len(), self.touched.cols());
        let triangle = self.touched.multiply(&self.products.transpose());
        let (mut duals, mut sum) = (vec![List::new(); count], Accumulator::new(cols));
        for at in (0..count).rev() {
            let pivot = triangle.get(at, at);
            sum.add_row(pivot.recip(), &self.touched, at);
            for (later, value) in triangle.entries(at).filter(|entry| entry.0 > at) {
                duals[later].iter().for_each(|&(column, entry)| sum.add(column as usize, -value / pivot * entry));
            }
            sum.drain_sorted(|column, value| duals[at].push((column, value)));
        }
        from_lists(cols, &duals)
    }
}

/// For each entry of a null vector, the size to whose rounding it is known: that of the vector's largest entry,
/// unless it is small only because of its unknown's units.
fn entry_sizes(null: &Csr, diagonal: &[f64]) -> Csr {
    let unit = |at: usize| diagonal.get(at).map_or(0.0, |entry| entry.sqrt());
    let peaks = null.map_rows(|vector| {
        let scaled = |(at, value): (usize, f64)| if unit(at) > 0.0 { value.abs() * unit(at) } else { f64::INFINITY };
        (largest(null.row(vector).1), null.entries(vector).map(scaled).fold(0.0, f64::max))
    });
    let mut sizes = null.clone();
    for (size, (vector, at, value)) in sizes.values_mut().iter_mut().zip(null.triplets()) {
        let (plain, scaled) = peaks[vector];
        *size = if value.abs() * unit(at) > FULL_SIZED * scaled { plain.min(scaled / unit(at)) } else { plain };
    }
    sizes
}

/// The directions that are still flat. One that has been rotated away is left empty.
struct Basis {
    vectors: Vec<List>,
    /// What each vector's stored entries are to be multiplied by.
    scales: Vec<f64>,
    /// For each coefficient, the vectors that have it, with its value there.
    holders: Vec<List>,
}

impl Basis {
    fn new(count: usize) -> Self {
        let vectors: Vec<List> = (0..count as u32).map(|at| vec![(at, 1.0)]).collect();
        Self { holders: vectors.clone(), vectors, scales: vec![1.0; count] }
    }

    fn take(&mut self, vector: usize) -> List {
        combine(self.scales[vector], &std::mem::take(&mut self.vectors[vector]), 0.0, &List::new())
    }

    /// Sets `met` to (vector, product, size without cancellation) for each vector that a row meets.
    fn meet(&mut self, row: impl Iterator<Item = (usize, f64, f64)>, met: &mut Vec<(u32, f64, f64)>) {
        // A coefficient is known only to rounding in 1, so a small one does not make its term's size small.
        met.clear();
        for (at, value, size) in row {
            self.holders[at].retain(|holder| !self.vectors[holder.0 as usize].is_empty());
            let product = |&(vector, entry): &(u32, f64)| (vector, value * entry * self.scales[vector as usize], size);
            met.extend(self.holders[at].iter().map(product));
        }
        met.sort_by_key(|meeting| meeting.0);
        met.dedup_by(|next, first| {
            let is_same = next.0 == first.0;
            if is_same {
                (first.1, first.2) = (first.1 + next.1, first.2 + next.2);
            }
            is_same
        });
        met.retain(|&(_, value, size)| value.abs() > 8.0 * f64::EPSILON * size);
    }

    /// Gives up a short vector of `met` as it is, and adds to the others what blinds them to the row.
    ///
    /// A flat intercept meets thousands of components in turn, and rotations would rewrite its whole vector each time.
    fn eliminate(&mut self, met: &[(u32, f64, f64)]) -> Option<(List, f64)> {
        let length = |vector: u32| self.vectors[vector as usize].len();
        let longest = met.iter().map(|meeting| length(meeting.0)).max().filter(|&longest| longest > LONG)?;
        let short = met.iter().filter(|meeting| LONG / 8 * length(meeting.0) <= longest);
        let &(chosen, product, _) = short.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
        let is_safe = |&(vector, other, _): &(u32, f64, f64)| {
            other.abs() <= 10.0 * product.abs() && self.scales[vector as usize] > 1e-100
        };
        if met.len() > LONG || !met.iter().all(is_safe) {
            return None;
        }
        let (direction, mut volume) = (self.take(chosen as usize), product);
        for &(vector, other, _) in met.iter().filter(|meeting| meeting.0 != chosen) {
            let (share, scale) = (-other / product, &mut self.scales[vector as usize]);
            for &(at, value) in &direction {
                self.vectors[vector as usize].push((at, share * value / *scale));
                self.holders[at as usize].push((vector, share * value / *scale));
            }
            *scale /= share.hypot(1.0);
            volume *= share.hypot(1.0);
        }
        Some((direction, volume))
    }

    /// Rotates the vectors in `met` until the row meets one only, and gives that one up with its product.
    fn rotate_out(&mut self, met: &[(u32, f64, f64)]) -> (List, f64) {
        if let [(vector, product, _)] = *met {
            return (self.take(vector as usize), product);
        }
        let (left, right) = met.split_at(met.len() / 2);
        let ((first, a), (second, b)) = (self.rotate_out(left), self.rotate_out(right));
        let length = a.hypot(b);
        let flat = combine(-b / length, &first, a / length, &second);
        flat.iter().for_each(|&(at, value)| self.holders[at as usize].push((self.vectors.len() as u32, value)));
        self.vectors.push(flat);
        self.scales.push(1.0);
        (combine(a / length, &first, b / length, &second), length)
    }
}
