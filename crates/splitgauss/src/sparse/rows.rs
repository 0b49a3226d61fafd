//! New matrices from the rows of others.

use std::sync::Arc;

use super::{Csr, Symmetric};

impl Csr {
    /// Some rows, in the order given.
    pub fn pick_rows(&self, picks: &[u32]) -> Self {
        Self::copied(picks.len(), self.cols, |row| self.row(picks[row] as usize))
    }

    /// The rows of `upper` and then those of `lower`, of which either may be absent.
    pub fn stack(upper: Option<&Self>, lower: Option<&Self>) -> Option<Self> {
        let (Some(upper), Some(lower)) = (upper, lower) else {
            return upper.or(lower).cloned();
        };
        let source = |row: usize| if row < upper.rows() { upper.row(row) } else { lower.row(row - upper.rows()) };
        Some(Self::copied(upper.rows() + lower.rows(), upper.cols, source))
    }

    fn copied<'a>(rows: usize, cols: usize, source: impl Fn(usize) -> (&'a [u32], &'a [f64]) + Sync) -> Self {
        Self::from_rows(rows, cols, |row| source(row).0.len(), || (), |(), row, out| out.extend(source(row)))
    }

    /// A matrix on the same pattern, with each value replaced by `value(row, old value)`.
    pub fn map_values(&self, value: impl Fn(usize, f64) -> f64) -> Self {
        let mut mapped = self.clone();
        mapped.values.iter_mut().zip(self.triplets()).for_each(|(new, (row, _, old))| *new = value(row, old));
        mapped
    }

    /// The same matrix with no stored zeros, as it would come back from a pickle.
    pub fn without_zeros(self) -> Self {
        if self.values.contains(&0.0) { self.filter(|i, j| self.get(i, j) != 0.0) } else { self }
    }

    /// This matrix, which is symmetric, plus a diagonal.
    pub(crate) fn plus_diagonal(&self, diagonal: &[f64]) -> Arc<Symmetric> {
        Arc::new(Symmetric::trusted(self.add(1.0, &Self::from_diagonal(diagonal), 1.0)))
    }
}

/// `count` of `n` rows, spread by the golden ratio so that they follow no lattice's lines.
pub fn scattered(n: usize, count: usize) -> impl Iterator<Item = usize> {
    (1..=count as u32).map(move |k| ((u64::from(k.wrapping_mul(0x9e37_79b9)) * n as u64) >> 32) as usize)
}
