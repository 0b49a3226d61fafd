//! Null spaces and constraints as sparse rows, in memory that is linear in their entries.

mod groups;
mod span;
mod touch;

pub(super) use groups::Groups;
pub(super) use span::Span;
pub(super) use touch::{Touch, UNTOUCHED};

use crate::sparse::Csr;

/// A sparse vector, by increasing index.
type List = Vec<(u32, f64)>;

fn from_lists(cols: usize, lists: &[List]) -> Csr {
    Csr::from_rows(
        lists.len(),
        cols,
        |row| lists[row].len(),
        || (),
        |(), row, out| lists[row].iter().for_each(|&(column, value)| out.push(column, value)),
    )
}

/// Some rows of a matrix, in the order given.
pub(super) fn pick_rows(matrix: &Csr, picks: &[u32]) -> Csr {
    let source = |row: usize| matrix.row(picks[row] as usize);
    Csr::from_rows(picks.len(), matrix.cols(), |row| source(row).0.len(), || (), |(), row, out| out.extend(source(row)))
}

/// The rows of `upper` and then those of `lower`, of which either may be absent.
pub(super) fn stack(upper: Option<&Csr>, lower: Option<&Csr>) -> Option<Csr> {
    let (Some(upper), Some(lower)) = (upper, lower) else {
        return upper.or(lower).cloned();
    };
    let source = |row: usize| if row < upper.rows() { upper.row(row) } else { lower.row(row - upper.rows()) };
    let (rows, room) = (upper.rows() + lower.rows(), |row| source(row).0.len());
    Some(Csr::from_rows(rows, upper.cols(), room, || (), |(), row, out| out.extend(source(row))))
}

/// A matrix on the same pattern, with each value replaced by `value(row, old value)`.
pub(super) fn map_values(matrix: &Csr, value: impl Fn(usize, f64) -> f64) -> Csr {
    let mut mapped = matrix.clone();
    mapped.values_mut().iter_mut().zip(matrix.triplets()).for_each(|(new, (row, _, old))| *new = value(row, old));
    mapped
}

/// `matrix` with no stored zeros, as it would come back from a pickle.
pub(super) fn without_zeros(matrix: Csr) -> Csr {
    if matrix.values().contains(&0.0) { matrix.filter(|i, j| matrix.get(i, j) != 0.0) } else { matrix }
}

/// The largest magnitude, or 0.
pub(super) fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}
