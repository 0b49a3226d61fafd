//! The graph of a symmetric pattern.

use std::borrow::Cow;

use crate::sparse::Symmetric;

/// Stands where there is no node.
pub const NONE: u32 = u32::MAX;

/// Adjacency lists, in which a node may appear as its own neighbour.
pub struct Graph<'a> {
    pub starts: Cow<'a, [usize]>,
    pub targets: Cow<'a, [u32]>,
}

impl<'a> Graph<'a> {
    pub fn of(a: &'a Symmetric) -> Self {
        Self { starts: a.starts().into(), targets: a.columns().into() }
    }

    pub fn size(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn neighbours(&self, node: u32) -> &[u32] {
        &self.targets[self.starts[node as usize]..self.starts[node as usize + 1]]
    }
}

/// Where each node stands in `order`.
pub fn positions(order: &[u32]) -> Vec<u32> {
    let mut position = vec![0; order.len()];
    (0..).zip(order).for_each(|(place, &node)| position[node as usize] = place);
    position
}

/// Lists of items, stored end to end.
pub struct Lists<T> {
    pub starts: Vec<usize>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts (list, item) pairs into `count` lists, keeping their order within each.
    pub fn collect(count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; count + 2];
        pairs.clone().for_each(|(list, _)| starts[list as usize + 2] += 1);
        for list in 2..starts.len() {
            starts[list] += starts[list - 1];
        }
        let mut items = vec![T::default(); starts[count + 1]];
        pairs.for_each(|(list, item)| {
            let slot = &mut starts[list as usize + 1];
            items[*slot] = item;
            *slot += 1;
        });
        starts.pop();
        Self { starts, items }
    }

    #[inline(always)]
    pub fn get(&self, list: usize) -> &[T] {
        &self.items[self.starts[list]..self.starts[list + 1]]
    }
}
