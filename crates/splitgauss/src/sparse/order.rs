//! Renumbering unknowns.

use std::sync::Arc;

use super::{Csr, Symmetric, Tiling};
use crate::runtime::memory;

/// A numbering of the unknowns that differs from the caller's, or does not.
#[derive(Clone, Debug, Default)]
pub struct Order(Option<Arc<Permutation>>);

#[derive(Debug)]
struct Permutation {
    old_of_new: Vec<u32>,
    new_of_old: Vec<u32>,
}

impl Order {
    /// The caller's own numbering.
    pub const NATURAL: Self = Self(None);

    /// The order in which position k holds the caller's unknown `old_of_new[k]`.
    pub fn new(old_of_new: Vec<u32>) -> Self {
        if old_of_new.is_sorted() {
            return Self::NATURAL;
        }
        let mut new_of_old = memory::zeroed(old_of_new.len());
        for (new, &old) in (0..).zip(&old_of_new) {
            new_of_old[old as usize] = new;
        }
        Self(Some(Arc::new(Permutation { old_of_new, new_of_old })))
    }

    /// An order that keeps neighbours close in memory and lets threads sweep different tiles at once.
    pub fn for_sweeps(matrix: &Symmetric) -> Self {
        if matrix.tiling().is_parallel() {
            return Self::NATURAL;
        }
        let by_distance = breadth_first(matrix);
        let order = Self::new(by_distance.clone());
        if Tiling::in_order(matrix, &order, None).is_parallel() {
            return order;
        }
        // In an expander nothing is local, but nodes of one colour are still not neighbours.
        Self::new(by_colour(matrix, by_distance))
    }

    /// The caller's number for position `new`.
    #[inline(always)]
    pub fn old(&self, new: usize) -> usize {
        self.0.as_ref().map_or(new, |order| order.old_of_new[new] as usize)
    }

    /// The position of the caller's unknown `old`.
    #[inline(always)]
    pub fn position(&self, old: usize) -> usize {
        self.0.as_ref().map_or(old, |order| order.new_of_old[old] as usize)
    }

    /// The position of each of the caller's unknowns, unless the order is natural. Clones share the slice.
    pub fn positions(&self) -> Option<&[u32]> {
        self.0.as_ref().map(|order| &order.new_of_old[..])
    }

    /// Whether this is the caller's own numbering.
    pub fn is_natural(&self) -> bool {
        self.0.is_none()
    }

    /// The matrix in this order.
    pub fn permute(&self, matrix: &Arc<Symmetric>) -> Arc<Symmetric> {
        if self.is_natural() {
            return matrix.clone();
        }
        Arc::new(Symmetric::trusted(matrix.renumber(self, self)))
    }
}

impl Csr {
    /// The matrix with its rows in one order and its columns in another.
    pub fn renumber(&self, rows: &Order, columns: &Order) -> Csr {
        let room = |row| self.row_len(rows.old(row));
        Csr::from_rows(self.rows(), self.cols, room, Vec::new, |keys: &mut Vec<u64>, row, out| {
            let (old_columns, values) = self.row(rows.old(row));
            keys.clear();
            keys.extend((0..).zip(old_columns).map(|(at, &old)| (columns.position(old as usize) as u64) << 32 | at));
            keys.sort_unstable();
            keys.iter().for_each(|&key| out.push((key >> 32) as u32, values[key as u32 as usize]));
        })
    }
}

/// Nodes by distance from the start of their component. Dense rows, which would make all distances 2, go last.
fn breadth_first(matrix: &Symmetric) -> Vec<u32> {
    let n = matrix.size();
    let mut seen = matrix.map_rows(|row| matrix.is_dense_row(row));
    let dense: Vec<u32> = (0..n as u32).filter(|&row| seen[row as usize]).collect();
    let (mut queue, mut head, mut tail) = (vec![0; n + 1], 0, 0);
    // The shortest row tends to be a corner, from which the fronts are narrow.
    let corner = (0..n).min_by_key(|&row| matrix.row_len(row));
    for start in corner.into_iter().chain(0..n) {
        queue[tail] = start as u32;
        tail += usize::from(!std::mem::replace(&mut seen[start], true));
        while head < tail {
            for &next in matrix.row(queue[head] as usize).0 {
                queue[tail] = next;
                tail += usize::from(!std::mem::replace(&mut seen[next as usize], true));
            }
            head += 1;
        }
    }
    queue.truncate(tail);
    queue.extend(dense);
    queue
}

fn by_colour(matrix: &Symmetric, mut nodes: Vec<u32>) -> Vec<u32> {
    let colours = super::tiling::greedy_colours(matrix.size(), &nodes, |node| matrix.row(node).0);
    nodes.sort_by_key(|&node| colours[node as usize]);
    nodes
}
