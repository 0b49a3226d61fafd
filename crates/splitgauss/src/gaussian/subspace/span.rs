//! The span of sparse rows. An orthonormal basis could be dense, so it keeps independent rows and
//! the factor of their Gram matrix.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::{List, crowded, from_lists};
use crate::Result;
use crate::error::require;
use crate::factor::{Factor, Symbolic};
use crate::noise::probe;
use crate::runtime::{Watch, memory};
use crate::sparse::vector::{add, dot, largest};
use crate::sparse::{Csr, Symmetric};

/// Up to this many overlapping rows are made orthonormal, since a Gram matrix squares their conditioning.
const FEW: usize = 16;
/// Rows whose cosines are all under this are left as they are.
const ORTHOGONAL: f64 = 1e-10;
/// A row depends on others if it leaves their span at under this angle.
const DEPENDENT: f64 = 1e-11;
/// The same for the squared angle, which is all that a Gram matrix knows.
const DEPENDENT_SQUARED: f64 = 1e-10;
/// A row that was left out must hold to this share of its length.
const IMPLIED: f64 = 1e-8;

pub(in crate::gaussian) struct Span {
    /// Independent rows of unit length, in the order of `gram`.
    pub rows: Csr,
    pub gram: Arc<Factor>,
    /// The log-determinant of the given rows' Gram matrix, if they were independent.
    pub log_volume: f64,
    /// What the rows equal, where they are constraints.
    values: Vec<f64>,
}

impl Span {
    /// The span of `rows`, unless all are zero.
    pub fn new(rows: &Csr, watch: &Watch) -> Result<Option<Self>> {
        Self::with_values(rows, vec![0.0; rows.rows()], watch)
    }

    /// As [`Span::new`], for equations `given` x = `values`.
    pub fn with_values(given: &Csr, mut values: Vec<f64>, watch: &Watch) -> Result<Option<Self>> {
        if let Some((lengths, cosines)) = orthogonal(given) {
            let mut span = Self::of_independent(given, &values, &cosines, None, watch)?;
            let scales: Vec<f64> =
                span.gram.symbolic().order().iter().map(|&row| lengths[row as usize].recip()).collect();
            span.rows.scale_rows(&scales);
            span.values.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale);
            span.log_volume += 2.0 * lengths.iter().map(|length| length.ln()).sum::<f64>();
            return Ok(Some(span));
        }
        let (rows, log_lengths) = orthonormalise_small_groups(given, &mut values, watch)?;
        let nonzero: Vec<u32> = (0..rows.rows() as u32).filter(|&row| rows.row_len(row as usize) > 0).collect();
        if nonzero.is_empty() {
            return Ok(None);
        }
        let kept = independent(&rows, watch)?;
        let mut span = Self::of_independent(&rows, &values, &gram(&rows.pick_rows(&kept))?, Some(&kept), watch)?;
        span.log_volume += 2.0 * log_lengths;
        if kept.len() < nonzero.len() {
            let mut outside = probe(rows.cols(), 0);
            span.project(&mut outside);
            if let Some(row) = rows.apply(&outside).iter().position(|value| value.abs() > IMPLIED) {
                require!(false, "constraint or null vector {row} is nearly, but not quite, a combination of others");
            }
        }
        Ok(Some(span))
    }

    /// The span of the rows that are `kept`, or of all, whose Gram `matrix` is given.
    fn of_independent(
        rows: &Csr,
        values: &[f64],
        matrix: &Symmetric,
        kept: Option<&[u32]>,
        watch: &Watch,
    ) -> Result<Self> {
        let gram = Arc::new(Factor::new(Arc::new(Symbolic::new(matrix, watch)?), matrix, watch)?);
        let order: Vec<u32> =
            gram.symbolic().order().iter().map(|&at| kept.map_or(at, |kept| kept[at as usize])).collect();
        let values = order.iter().map(|&row| values[row as usize]).collect();
        Ok(Self { rows: rows.pick_rows(&order), values, log_volume: gram.log_determinant(), gram })
    }

    pub fn dimension(&self) -> usize {
        self.rows.rows()
    }

    /// The shortest x whose products with the rows are `products`.
    pub fn lift(&self, mut products: Vec<f64>) -> Vec<f64> {
        self.gram.solve_lower(&mut products, 1);
        self.gram.solve_transpose(&mut products, 1);
        self.rows.apply_transpose(&products)
    }

    /// Removes from `x` its component in the span.
    pub fn project(&self, x: &mut [f64]) {
        self.move_to(&vec![0.0; self.dimension()], x);
    }

    /// The shortest x that meets the equations.
    pub fn origin(&self) -> Vec<f64> {
        let mut x = memory::zeroed(self.rows.cols());
        self.move_to(&self.values, &mut x);
        x
    }

    fn move_to(&self, products: &[f64], x: &mut [f64]) {
        // The second pass removes the rounding of the first.
        for _ in 0..2 {
            let mut misfit = self.rows.apply_extended(x);
            add(&mut misfit, -1.0, products);
            add(x, -1.0, &self.lift(misfit));
        }
    }
}

/// The lengths of rows and the cosines between them, where they are disjoint, or few and orthogonal, as most are.
fn orthogonal(rows: &Csr) -> Option<(Vec<f64>, Symmetric)> {
    let count = rows.rows();
    let squares = rows.map_rows(|row| dot(rows.row(row).1, rows.row(row).1));
    if count == 0 || !squares.iter().all(|square| (1e-200..1e200).contains(square)) {
        return None;
    }
    let lengths: Vec<f64> = squares.iter().map(|square| square.sqrt()).collect();
    let mut is_met = memory::zeroed::<bool>(rows.cols());
    if count == 1 || !rows.columns().iter().any(|&column| std::mem::replace(&mut is_met[column as usize], true)) {
        return Some((lengths, Symmetric::trusted(Csr::identity(count))));
    }
    if count > FEW {
        return None;
    }
    let cosine = |i: usize, j: usize| {
        let ((first, left), (second, right)) = (rows.row(i), rows.row(j));
        let mut at = 0;
        let mut term = |(column, value): (&u32, &f64)| {
            at += second[at..].iter().take_while(|&other| other < column).count();
            if second.get(at) == Some(column) { value * right[at] } else { 0.0 }
        };
        let product = if first == second { dot(left, right) } else { first.iter().zip(left).map(&mut term).sum() };
        Some(product / lengths[i] / lengths[j]).filter(|cosine| cosine.abs() <= ORTHOGONAL)
    };
    let lower = (0..count).flat_map(|i| (0..=i).map(move |j| (i, j)));
    let entries: Option<Vec<_>> = lower.map(|(i, j)| Some((i, j, if i == j { 1.0 } else { cosine(i, j)? }))).collect();
    Some((lengths.clone(), Symmetric::from_lower(&Csr::from_entries((count, count), entries?).ok()?)))
}

fn gram(rows: &Csr) -> Result<Symmetric> {
    let columns = rows.transpose();
    let pairs: f64 = (0..columns.rows()).map(|column| (columns.row_len(column) as f64).powi(2)).sum();
    memory::ensure_fits(40.0 * pairs.min((rows.rows() as f64).powi(2)), "the overlaps of constraints or null vectors")?;
    Ok(Symmetric::from_lower(&rows.multiply(&columns).filter(|i, j| j <= i)))
}

/// Rows of unit length, or empty where they are zero or were found dependent, and the sum of the logs of their lengths.
fn orthonormalise_small_groups(given: &Csr, values: &mut [f64], watch: &Watch) -> Result<(Csr, f64)> {
    let (mut lists, mut log_lengths) = (Vec::<List>::with_capacity(given.rows()), 0.0);
    let mut normalise = |list: &mut List, value: &mut f64, least: f64| {
        let length = length(list);
        if length > least {
            list.iter_mut().for_each(|entry| entry.1 /= length);
            (*value, log_lengths) = (*value / length, log_lengths + length.ln());
        } else {
            list.clear();
        }
    };
    for row in 0..given.rows() {
        lists.push(given.entries(row).map(|(column, value)| (column as u32, value)).collect());
        require!(
            length(&lists[row]).is_finite(),
            "the length of constraint or null vector {row} overflows; scale it down"
        );
        normalise(&mut lists[row], &mut values[row], 0.0);
    }
    if let Some(shared) = crowded::find(&lists, given.cols()) {
        let implied = implied_rows(&from_lists(given.cols(), &lists), &shared, watch)?;
        implied.into_iter().for_each(|row| lists[row].clear());
        crowded::thin(&mut lists, values, &shared);
        lists.iter_mut().zip(&mut *values).for_each(|(list, value)| normalise(list, value, DEPENDENT));
    }
    let (labels, _) = gram(&from_lists(given.cols(), &lists))?.components();
    let mut by_group: Vec<usize> = (0..given.rows()).collect();
    // Short rows go first, so that they stay short.
    by_group.sort_by_key(|&row| (labels[row], lists[row].len()));
    let mut work = memory::zeroed::<f64>(given.cols());
    for group in by_group.chunk_by(|&a, &b| labels[a] == labels[b]).filter(|group| (2..=FEW).contains(&group.len())) {
        let mut support: Vec<u32> = group.iter().flat_map(|&row| &lists[row]).map(|entry| entry.0).collect();
        support.sort();
        support.dedup();
        for (at, &row) in group.iter().enumerate().skip(1) {
            lists[row].iter().for_each(|&(column, value)| work[column as usize] = value);
            for &earlier in group[..at].iter().chain(&group[..at]) {
                let overlap: f64 = lists[earlier].iter().map(|&(column, value)| value * work[column as usize]).sum();
                lists[earlier].iter().for_each(|&(column, value)| work[column as usize] -= overlap * value);
                values[row] -= overlap * values[earlier];
            }
            let entries = support.iter().map(|&column| (column, std::mem::take(&mut work[column as usize])));
            lists[row] = entries.filter(|entry| entry.1 != 0.0).collect();
            normalise(&mut lists[row], &mut values[row], DEPENDENT);
        }
    }
    Ok((from_lists(given.cols(), &lists), log_lengths))
}

fn length(list: &List) -> f64 {
    let most = list.iter().fold(0.0, |most, entry| largest(&[most, entry.1]));
    if most > 0.0 { most * list.iter().map(|entry| (entry.1 / most).powi(2)).sum::<f64>().sqrt() } else { 0.0 }
}

/// The unit `rows` that others imply. Rotations would spread such a dependence so thinly that rounding hid it.
///
/// Without the `shared` unknowns, the rows' overlaps are sparse. Those that are independent even so are kept, and then
/// at most one more for each shared unknown. A row is implied if it is blind to a random vector that all those are.
fn implied_rows(rows: &Csr, shared: &[u32], watch: &Watch) -> Result<Vec<usize>> {
    let (count, mut own) = (rows.rows(), rows.filter(|_, at| !shared.contains(&(at as u32))));
    let scales: Vec<f64> = own.map_rows(|row| dot(own.row(row).1, own.row(row).1).sqrt().max(DEPENDENT).recip());
    own.scale_rows(&scales);
    let kept = independent(&own, watch)?;
    if kept.is_empty() || kept.len() == count {
        return Ok(Vec::new());
    }
    let span = Span::of_independent(&own, &vec![0.0; count], &gram(&own.pick_rows(&kept))?, Some(&kept), watch)?;
    let unseen = |number: usize| {
        let mut x = probe(rows.cols(), number as u64);
        let balance = |&at: &u32| {
            let row = kept[at as usize] as usize;
            -scales[row] * shared.iter().map(|&j| rows.get(row, j as usize) * x[j as usize]).sum::<f64>()
        };
        let products: Vec<f64> = span.gram.symbolic().order().iter().map(balance).collect();
        span.move_to(&products, &mut x);
        x
    };
    let product = |row: usize, x: &[f64]| rows.entries(row).map(|(at, value)| value * x[at]).sum::<f64>();
    let misfit = |row: usize, x: &[f64]| product(row, x).abs() / (1.0 + rows.absolute_row(row, x));
    let mut is_kept = vec![false; count];
    kept.iter().for_each(|&row| is_kept[row as usize] = true);
    let mut others: Vec<usize> = (0..count).filter(|&row| !is_kept[row]).collect();
    let mut vectors: Vec<Vec<f64>> = (0..=shared.len()).map(unseen).collect();
    while vectors.len() > 1 {
        let x = vectors.swap_remove(1);
        let worst = (0..others.len()).max_by(|&a, &b| misfit(others[a], &x).total_cmp(&misfit(others[b], &x)));
        if let Some(at) = worst.filter(|&at| misfit(others[at], &x) > DEPENDENT) {
            let row = others.swap_remove(at);
            for vector in &mut vectors {
                let share = product(row, &vector[..]) / product(row, &x);
                add(vector, -share, &x);
            }
        }
    }
    others.retain(|&row| misfit(row, &vectors[0]) <= DEPENDENT);
    Ok(others)
}

/// Some of the unit `rows` that span them all, by a Cholesky factorisation of their overlaps that skips the others.
fn independent(rows: &Csr, watch: &Watch) -> Result<Vec<u32>> {
    let gram = gram(rows)?;
    // Ordering needs a diagonal entry in every row, even in one that is empty.
    let symbolic = Symbolic::new(&gram.plus_diagonal(&vec![1.0; rows.rows()]), watch)?;
    let mut places = vec![None; gram.size()];
    let (mut kept, mut pivots, mut columns) = (Vec::new(), Vec::<f64>::new(), Vec::<List>::new());
    let (mut work, mut is_pending, mut pending) = (vec![0.0; gram.size()], vec![false; gram.size()], BinaryHeap::new());
    for &row in symbolic.order() {
        watch.check()?;
        for (at, value) in gram.entries(row as usize).filter_map(|(other, value)| Some((places[other]?, value))) {
            (work[at], is_pending[at]) = (value, true);
            pending.push(Reverse(at));
        }
        let (mut entries, mut rest) = (Vec::new(), gram.diagonal()[row as usize]);
        while let Some(Reverse(at)) = pending.pop() {
            let entry = std::mem::take(&mut work[at]) / pivots[at];
            is_pending[at] = false;
            for &(later, value) in &columns[at] {
                work[later as usize] -= value * entry;
                if !std::mem::replace(&mut is_pending[later as usize], true) {
                    pending.push(Reverse(later as usize));
                }
            }
            rest -= entry * entry;
            entries.push((at, entry));
        }
        if rest > DEPENDENT_SQUARED {
            entries.into_iter().for_each(|(at, entry)| columns[at].push((kept.len() as u32, entry)));
            places[row as usize] = Some(kept.len());
            kept.push(row);
            pivots.push(rest.sqrt());
            columns.push(Vec::new());
        }
    }
    Ok(kept)
}
