//! Interpolation weights W, each row of which sums to one. P is W with its rows scaled by the smooth vector.

use std::cmp::Reverse;

use super::aggregate::Aggregates;
use super::links::Links;
use crate::sparse::{Accumulator, Csr};

/// Each unknown copies its aggregate. This has full rank, and PᵀAP has no more entries than A.
pub(super) fn piecewise_constant(aggregates: &Aggregates, rows: usize) -> Csr {
    Csr::from_rows(
        rows,
        aggregates.count,
        |row| aggregates.of(row).iter().count(),
        || (),
        |(), row, out| {
            aggregates.of(row).into_iter().for_each(|aggregate| out.push(aggregate as u32, 1.0));
        },
    )
}

/// How a row is mixed with the rows that it leans on.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    /// The neighbours' share of the mix.
    pub damping: f64,
    /// The most entries that a row keeps.
    pub most_entries: usize,
}

impl Spread {
    /// One Jacobi step along the strong links, from the weights whose rows `source` gives.
    pub fn apply<I: Iterator<Item = (usize, f64)>>(
        self,
        links: &Links,
        aggregates: &Aggregates,
        source: impl Fn(usize) -> I + Sync,
    ) -> Csr {
        let cols = aggregates.count;
        let scratch = || (Accumulator::new(cols), Vec::new());
        Csr::from_rows(
            links.matrix.size(),
            cols,
            |_| self.most_entries,
            scratch,
            |(sum, entries), row, out| {
                let mut total = 0.0;
                for (neighbour, weight) in links.leaned_on(row) {
                    total += weight;
                    sum.add_all(weight, source(neighbour));
                }
                let own = if total > 0.0 { total * (1.0 - self.damping) / self.damping } else { 1.0 };
                sum.add_all(own, source(row));
                entries.clear();
                sum.drain_sorted(|column, value| entries.push((column, value)));
                self.prune(entries, aggregates.of(row));
                let scale = entries.iter().map(|entry| entry.1).sum::<f64>().recip();
                entries.iter().for_each(|&(column, value)| out.push(column, scale * value));
            },
        )
    }

    /// A row always keeps its `own` aggregate, or a small one could lose its whole column.
    #[inline]
    fn prune(self, entries: &mut Vec<(u32, f64)>, own: Option<usize>) {
        if entries.len() > self.most_entries {
            // Positive doubles are ordered as their bits are.
            let rank = |entry: &(u32, f64)| if Some(entry.0 as usize) == own { u64::MAX } else { entry.1.to_bits() };
            entries.select_nth_unstable_by_key(self.most_entries, |entry| (Reverse(rank(entry)), entry.0));
            entries.truncate(self.most_entries);
            entries.sort_unstable_by_key(|entry| entry.0);
        }
    }
}
