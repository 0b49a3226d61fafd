//! The choice of a fill-reducing order.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use super::graph::Graph;
use super::tree::Tree;
use crate::runtime::Watch;
use crate::{Error, Result};

/// The elimination tree of the best order that is worth looking for.
pub fn best_tree(graph: &Graph, watch: &Watch) -> Result<Tree> {
    watch.check()?;
    Ok(Tree::new(graph, &approximate_minimum_degree(graph)?))
}

fn approximate_minimum_degree(graph: &Graph) -> Result<Vec<u32>> {
    let n = graph.size();
    let targets: Vec<usize> = graph.targets.iter().map(|&node| node as usize).collect();
    let pattern = SymbolicSparseColMatRef::new_unsorted_checked(n, n, &graph.starts, None, &targets);
    let (mut order, mut inverse) = (vec![0; n], vec![0; n]);
    let mut scratch = MemBuffer::new(amd::order_maybe_unsorted_scratch::<usize>(n, targets.len()));
    amd::order_maybe_unsorted(&mut order, &mut inverse, pattern, amd::Control::default(), MemStack::new(&mut scratch))
        .map_err(|cause| Error::Memory(format!("the minimum degree ordering failed: {cause}")))?;
    Ok(order.into_iter().map(|node| node as u32).collect())
}
