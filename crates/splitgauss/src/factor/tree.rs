//! The elimination tree of an ordering and its column counts, in time close to linear in nnz(A).
//!
//! The tree is Liu's (1986); the counts are Gilbert, Ng and Peyton's (1994).

use super::graph::{Graph, NONE, positions};

/// An elimination tree, numbered so that each subtree is a run of columns that ends at its root.
pub struct Tree {
    /// The node that each column eliminates.
    pub order: Vec<u32>,
    /// Each column's parent, or [`NONE`].
    pub parent: Vec<u32>,
    /// The entries in each column of L, with the diagonal.
    pub counts: Vec<u32>,
}

impl Tree {
    /// The tree of `order`, renumbered without changing its fill.
    pub fn new(graph: &Graph, order: &[u32]) -> Self {
        let mut position = positions(order);
        let unsorted = parents(graph, order, &position);
        let (label, first) = postorder(&unsorted);
        let (mut sorted, mut parent) = (vec![0; order.len()], vec![NONE; order.len()]);
        for (column, &node) in order.iter().enumerate() {
            let place = label[column];
            (sorted[place as usize], position[node as usize]) = (node, place);
            if unsorted[column] != NONE {
                parent[place as usize] = label[unsorted[column] as usize];
            }
        }
        let counts = column_counts(graph, &sorted, &position, &parent, &first);
        Self { order: sorted, parent, counts }
    }

    /// The entries of L.
    pub fn entries(&self) -> f64 {
        self.counts.iter().map(|&count| u64::from(count)).sum::<u64>() as f64
    }

    /// The arithmetic of the factorisation.
    pub fn flops(&self) -> f64 {
        self.counts.iter().map(|&count| f64::from(count).powi(2)).sum()
    }
}

fn parents(graph: &Graph, order: &[u32], position: &[u32]) -> Vec<u32> {
    let (mut parent, mut ancestor) = (vec![NONE; order.len()], vec![NONE; order.len()]);
    for (column, &node) in (0..).zip(order) {
        for &neighbour in graph.neighbours(node) {
            let mut at = position[neighbour as usize];
            while at < column {
                let next = std::mem::replace(&mut ancestor[at as usize], column);
                if next == NONE {
                    parent[at as usize] = column;
                }
                at = next;
            }
        }
    }
    parent
}

/// Each column's number in a postorder and, by that number, where its subtree starts.
fn postorder(parent: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let n = parent.len();
    let mut size = vec![1; n];
    for column in 0..n {
        if parent[column] != NONE {
            size[parent[column] as usize] += size[column];
        }
    }
    // Going down, a column's slot in `size` is reused for the end of the room left to its children.
    let (mut label, mut first, mut room_for_roots) = (vec![0; n], vec![0; n], n as u32);
    for column in (0..n).rev() {
        let own = size[column];
        let room = size.get_mut(parent[column] as usize).unwrap_or(&mut room_for_roots);
        let place = *room - 1;
        *room -= own;
        (label[column], first[place as usize], size[column]) = (place, place + 1 - own, place);
    }
    (label, first)
}

/// Row i of L is a subtree. Marking +1 at its leaves and −1 where they meet, and above its root,
/// makes each column's count the sum of the marks below it.
fn column_counts(graph: &Graph, order: &[u32], position: &[u32], parent: &[u32], first: &[u32]) -> Vec<u32> {
    let n = order.len();
    let mut marks = vec![0u32; n];
    // For each row, one past the latest leaf of its subtree.
    let mut after_leaf = vec![0u32; n];
    let mut ancestor: Vec<u32> = (0..n as u32).collect();
    for (column, &node) in order.iter().enumerate() {
        let mut leaves = u32::from(first[column] as usize == column);
        for &neighbour in graph.neighbours(node) {
            let row = position[neighbour as usize] as usize;
            if (row > column) & (after_leaf[row] <= first[column]) {
                leaves += 1;
                if let Some(previous) = std::mem::replace(&mut after_leaf[row], column as u32 + 1).checked_sub(1) {
                    let meeting = find_root(&mut ancestor, previous);
                    marks[meeting] = marks[meeting].wrapping_sub(1);
                }
            }
        }
        marks[column] = marks[column].wrapping_add(leaves);
        if parent[column] != NONE {
            ancestor[column] = parent[column];
            marks[parent[column] as usize] = marks[parent[column] as usize].wrapping_add(marks[column] - 1);
        }
    }
    marks
}

#[inline(always)]
fn find_root(ancestor: &mut [u32], mut at: u32) -> usize {
    while ancestor[at as usize] != at {
        let skip = ancestor[ancestor[at as usize] as usize];
        ancestor[at as usize] = skip;
        at = skip;
    }
    at as usize
}
