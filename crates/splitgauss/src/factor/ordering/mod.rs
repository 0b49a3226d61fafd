//! The choice of a fill-reducing order.
//!
//! Trees are peeled off first and dense rows are kept for last. Each component of the rest is
//! dissected, or ordered as a band or by minimum degree where it is nothing like a mesh.

mod dissection;
mod embedding;
mod minimum_degree;
mod multilevel;
mod separator;

use std::ops::Range;

use self::dissection::Method;
use super::estimate::guess;
use super::graph::Graph;
use super::tree::Tree;
use crate::Result;
use crate::runtime::{Watch, memory};

/// Meshes stay under this ratio of the degrees' standard deviation to their mean.
const MESH_SPREAD: f64 = 0.25;
/// Past this many flops for each entry of A, a factor costs more than a careful dissection.
const COSTLY_FLOPS: f64 = 5000.0;
/// A costly mesh is ordered again if its flops are this many times those expected.
const SUSPECT_RATIO: f64 = 3.0;

/// An ordered graph.
pub struct Ordered<'a> {
    /// The graph, perhaps renumbered.
    pub graph: Graph<'a>,
    /// The elimination tree, in that numbering.
    pub tree: Tree,
    /// The caller's name for each node, if it was renumbered.
    pub names: Option<Vec<u32>>,
}

/// The best order that is worth looking for. If `is_thorough`, every method is.
pub fn order<'a>(graph: Graph<'a>, is_thorough: bool, watch: &Watch) -> Result<Ordered<'a>> {
    let (names, components) = arrange(&graph);
    watch.check()?;
    if components.is_empty() {
        return Ok(Ordered { tree: Tree::new(&graph, &names, 0, Vec::new()), graph, names: None });
    }
    // Numbered breadth first, neighbours lie close in memory however the caller had them.
    let graph = graph.renumbered(&names);
    let tree_by = |method| {
        dissection::order(&graph, &components, method, watch)
            .map(|(order, pieces)| Tree::new(&graph, &order, components[0].start, pieces))
    };
    let is_mesh = is_mesh_like(&graph, components[0].start..components[components.len() - 1].end);
    let mut tree = tree_by(if is_mesh { Method::LevelSets } else { Method::MinimumDegree })?;
    let rivals: &[Method] = if is_mesh { &[Method::MinimumDegree, Method::Multilevel] } else { &[Method::Multilevel] };
    for &method in rivals {
        // A few long edges spoil every distance, and a mesh then costs far more than its shape explains.
        let flops = tree.flops();
        if !is_thorough
            && (flops < COSTLY_FLOPS * graph.targets.len() as f64
                || is_mesh && flops < SUSPECT_RATIO * guess(&graph).flops)
        {
            break;
        }
        let rival = tree_by(method)?;
        if rival.flops() < flops {
            tree = rival;
        }
    }
    watch.check()?;
    Ok(Ordered { graph, tree, names: Some(names) })
}

fn is_mesh_like(graph: &Graph, core: Range<usize>) -> bool {
    let degrees = graph.starts[core.start..=core.end].windows(2).map(|ends| (ends[1] - ends[0]) as f64);
    let mean = (graph.starts[core.end] - graph.starts[core.start]) as f64 / core.len() as f64;
    degrees.map(|degree| (degree - mean).powi(2)).sum::<f64>() <= (MESH_SPREAD * mean).powi(2) * core.len() as f64
}

/// Lists the nodes that peel off with no fill, then each component of the rest, then the dense rows.
///
/// Returns the list and the places of the components in it.
fn arrange(graph: &Graph) -> (Vec<u32>, Vec<Range<usize>>) {
    let (n, longest) = (graph.size(), graph.dense_row_length());
    // The neighbours that a node has left, counting itself, or 0 once it is listed.
    let mut left: Vec<u32> = graph.starts.windows(2).map(|ends| (ends[1] - ends[0]) as u32).collect();
    let dense: Vec<u32> = (0..n as u32).filter(|&node| left[node as usize] as usize > longest).collect();
    dense.iter().for_each(|&node| left[node as usize] = 0);
    for &neighbour in dense.iter().flat_map(|&node| graph.neighbours(node)) {
        left[neighbour as usize] = left[neighbour as usize].saturating_sub(1);
    }
    let mut list = memory::reserved(n);
    for start in 0..n as u32 {
        let mut node = start;
        while node <= start && matches!(left[node as usize], 1 | 2) {
            left[node as usize] = 0;
            list.push(node);
            if let Some(&next) = graph.neighbours(node).iter().find(|&&next| left[next as usize] > 0) {
                left[next as usize] -= 1;
                node = next;
            }
        }
    }

    let (mut listed, mut components) = (list.len(), Vec::new());
    let mut waiting: Vec<bool> = left.iter().map(|&left| left > 0).collect();
    list.resize(n, 0);
    for start in 0..n {
        if waiting[start] {
            list[listed] = start as u32;
            let count = graph.search(&mut list[listed..], |node, _| {
                waiting[node as usize] && std::mem::take(&mut waiting[node as usize])
            });
            components.push(listed..listed + count);
            listed += count;
        }
    }
    list.truncate(listed);
    list.extend(dense);
    (list, components)
}
