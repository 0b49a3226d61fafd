//! Fronts: runs of columns that are stored with one list of rows, at the price of a few zeros.

use super::graph::{Lists, NONE, filled};
use super::tree::Tree;

/// Columns `first..first + width` of L, with `height` rows counting their own.
#[derive(Clone, Copy)]
pub struct Front {
    pub first: u32,
    pub width: u32,
    pub height: u32,
    /// The front that holds the first row below this one's columns, or [`NONE`].
    pub parent: u32,
}

/// The stored zeros that it is worth to be rid of a front with `below` rows under its columns.
fn zeros_allowed(below: u64) -> u64 {
    12 + below + below * below / 64
}

/// Merges columns into fronts. Returns them in postorder, with the node that each column then eliminates.
pub fn amalgamate(tree: &Tree) -> (Vec<Front>, Vec<u32>) {
    let (n, Tree { parent, counts, .. }) = (tree.order.len(), tree);
    // A front goes by its last column until it is merged into that column's parent.
    let (mut width, mut zeros, mut merged) = (filled(n, 1u32), filled(n, 0u32), vec![false; n]);
    let (mut eldest, mut sibling) = (filled(n, NONE), filled(n, NONE));
    for column in 0..n {
        let mut next = eldest[column];
        while next != NONE {
            let child = next as usize;
            let below = u64::from(counts[child] - 1);
            let added = u64::from(width[child]) * (u64::from(width[column] + counts[column] - 1) - below);
            let total = added + u64::from(zeros[child]) + u64::from(zeros[column]);
            if added == 0 || total <= zeros_allowed(below) {
                merged[child] = true;
                width[column] += width[child];
                zeros[column] = total.try_into().unwrap_or(u32::MAX);
            }
            next = sibling[child];
        }
        // The longest child is tried first, since it is the one that may fit with no zeros at all.
        if let Some(head) = eldest.get_mut(parent[column] as usize) {
            let link = if *head == NONE || counts[column] >= counts[*head as usize] {
                head
            } else {
                &mut sibling[*head as usize]
            };
            sibling[column] = std::mem::replace(link, column as u32);
        }
    }

    let count = merged.iter().filter(|&&merged| !merged).count();
    let mut fronts = filled(count, Front { first: 0, width: 0, height: 0, parent: NONE });
    let (mut front_of, mut left, mut first) = (eldest, count, n as u32);
    for column in (0..n).rev() {
        let above = front_of.get(parent[column] as usize).copied().unwrap_or(NONE);
        front_of[column] = if merged[column] {
            above
        } else {
            (left, first) = (left - 1, first - width[column]);
            let height = width[column] + counts[column] - 1;
            fronts[left] = Front { first, width: width[column], height, parent: above };
            left as u32
        };
    }
    let order = Lists::collect(count, front_of.iter().copied().zip(tree.order.iter().copied())).items;
    (fronts, order)
}
