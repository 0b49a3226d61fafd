//! A guess at the cost of a factor, made without ordering.

use super::Cost;
use super::graph::Graph;
use crate::sparse::Symmetric;

/// A cheap guess at what [`Symbolic::new`](super::Symbolic::new) would find.
pub fn estimate(a: &Symmetric) -> Cost {
    let (graph, n) = (Graph::of(a), a.size() as f64);
    let (mut seen, mut queue, mut widest) = (vec![false; a.size()], vec![0], 1);
    seen[0] = true;
    while !queue.is_empty() {
        widest = widest.max(queue.len());
        let next = queue.iter().flat_map(|&node| graph.neighbours(node)).copied();
        queue = next.filter(|&node| !std::mem::replace(&mut seen[node as usize], true)).collect();
    }
    let separator = widest as f64;
    let entries = a.nnz() as f64 + (10.0 * separator * separator).min(n * n / 2.0);
    Cost {
        entries,
        flops: entries * entries / n + (4.0 * separator.powi(3)).min(n.powi(3) / 3.0),
        bytes: 10.0 * entries,
    }
}
