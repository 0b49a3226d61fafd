//! The graph of a symmetric pattern.

use std::borrow::Cow;

use crate::runtime::simd::prefetch;
use crate::runtime::{Shared, memory, tasks};
use crate::sparse::Symmetric;

/// Stands where there is no node.
pub const NONE: u32 = u32::MAX;

/// Nodes that one thread takes at a time in a cheap loop.
const CHUNK_NODES: usize = 8192;

/// Adjacency lists, in which each node is also its own neighbour.
#[derive(Clone)]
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

    /// Fetches the lists that a walk through `nodes` will soon need.
    #[inline(always)]
    pub fn look_ahead(&self, nodes: &[u32]) {
        if let Some(&[near, .., far]) = nodes.get(6..14) {
            prefetch::<false>(&self.starts[far as usize]);
            let list = self.targets.as_ptr().wrapping_add(self.starts[near as usize]);
            prefetch::<false>(list);
            prefetch::<false>(list.wrapping_add(16));
        }
    }

    /// The same graph, in which node `order[k]` is called k.
    pub fn renumbered(&self, order: &[u32]) -> Graph<'static> {
        let (position, mut starts) = (positions(order), memory::reserved(order.len() + 1));
        starts.push(0);
        starts.extend(order.iter().scan(0, |end, &node| {
            *end += self.neighbours(node).len();
            Some(*end)
        }));
        let mut targets = memory::zeroed(self.targets.len());
        let shared = Shared::new(&mut targets);
        tasks::for_each(0..order.len().div_ceil(CHUNK_NODES), &|chunk| {
            for k in chunk * CHUNK_NODES..order.len().min((chunk + 1) * CHUNK_NODES) {
                self.look_ahead(&order[k..]);
                // SAFETY: each list belongs to one chunk.
                let list = unsafe { shared.write(starts[k]..starts[k + 1]) };
                list.iter_mut().zip(self.neighbours(order[k])).for_each(|(new, &old)| *new = position[old as usize]);
            }
        });
        Graph { starts: starts.into(), targets: targets.into() }
    }

    /// The graph among `nodes`, numbered as they are listed. `local` is all zeros, and is left so.
    pub fn among(&self, nodes: &[u32], local: &mut [u32]) -> Graph<'static> {
        (1..).zip(nodes).for_each(|(number, &node)| local[node as usize] = number);
        let (mut starts, mut targets) = (vec![0], memory::reserved(self.links(nodes)));
        for &node in nodes {
            targets.extend(self.neighbours(node).iter().filter_map(|&other| local[other as usize].checked_sub(1)));
            starts.push(targets.len());
        }
        nodes.iter().for_each(|&node| local[node as usize] = 0);
        Graph { starts: starts.into(), targets: targets.into() }
    }

    /// The length past which a row is ordered last, and kept out of every search.
    pub fn dense_row_length(&self) -> usize {
        let n = self.size() as f64;
        let mean = self.targets.len() as f64 / n;
        (4.0 * mean).max(n.sqrt().min(40.0 * mean)).max(16.0) as usize
    }

    /// The total length of these nodes' lists.
    pub fn links(&self, nodes: &[u32]) -> usize {
        nodes.iter().map(|&node| self.neighbours(node).len()).sum()
    }

    /// Searches breadth first from `queue[0]`, through the nodes for which `enter(node, distance)` is true.
    ///
    /// It must be true once at most for each node. Returns how many nodes were queued.
    #[inline(always)]
    pub fn search(&self, queue: &mut [u32], mut enter: impl FnMut(u32, u32) -> bool) -> usize {
        let (mut head, mut tail, mut distance) = (0, 1, 0);
        enter(queue[0], 0);
        while head < tail {
            distance += 1;
            let level = head..tail;
            head = tail;
            for at in level {
                self.look_ahead(&queue[at..tail]);
                for &neighbour in self.neighbours(queue[at]) {
                    if enter(neighbour, distance) {
                        queue[tail] = neighbour;
                        tail += 1;
                    }
                }
            }
        }
        tail
    }
}

/// A large vector of one value.
pub fn filled<T: Clone>(len: usize, value: T) -> Vec<T> {
    let mut vector = memory::reserved(len);
    vector.resize(len, value);
    vector
}

/// Where each node stands in `order`.
pub fn positions(order: &[u32]) -> Vec<u32> {
    let mut position = memory::zeroed(order.len());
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
        let mut starts = memory::zeroed::<usize>(count + 2);
        pairs.clone().for_each(|(list, _)| starts[list as usize + 2] += 1);
        for list in 2..starts.len() {
            starts[list] += starts[list - 1];
        }
        let mut items = filled(starts[count + 1], T::default());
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
