//! The elimination tree of an ordering and its column counts, in time close to linear in nnz(A).
//!
//! The tree is Liu's (1986); the counts are Gilbert, Ng and Peyton's (1994).

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::graph::{Graph, NONE, filled, positions};
use crate::runtime::{Pool, Shared, memory, tasks};

/// A subtree that is counted apart has at most this share of the columns, and at least `LEAST_SUBTREE` of them.
const SUBTREES: usize = 16;
const LEAST_SUBTREE: usize = 64;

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
    ///
    /// The first `peeled` columns each touch one later column at most, dense rows apart. Each of
    /// `pieces` is a run of columns that touches no earlier ones but those.
    pub fn new(graph: &Graph, order: &[u32], peeled: usize, pieces: Vec<Range<usize>>) -> Self {
        let mut position = positions(order);
        let unsorted = parents(graph, order, &position, peeled, pieces);
        let (label, first) = postorder(&unsorted);
        let (mut sorted, mut parent) = (memory::zeroed(order.len()), filled(order.len(), NONE));
        for (column, &node) in order.iter().enumerate() {
            let place = label[column];
            (sorted[place as usize], position[node as usize]) = (node, place);
            if unsorted[column] != NONE {
                parent[place as usize] = label[unsorted[column] as usize];
            }
        }
        let counts = Counter { graph, order: &sorted, position: &position, parent: &parent, first: &first }.counts();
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

fn parents(graph: &Graph, order: &[u32], position: &[u32], peeled: usize, mut pieces: Vec<Range<usize>>) -> Vec<u32> {
    // Pieces never meet at a column, so these are atomic only to be shared.
    let unknown = || filled(order.len(), NONE).into_iter().map(AtomicU32::new).collect::<Vec<_>>();
    let (parent, ancestor) = (unknown(), unknown());
    let link = |columns: Range<usize>| {
        for column in columns.start as u32..columns.end as u32 {
            graph.look_ahead(&order[column as usize..]);
            for &neighbour in graph.neighbours(order[column as usize]) {
                let mut at = position[neighbour as usize];
                while at < column {
                    let next = ancestor[at as usize].load(Relaxed);
                    ancestor[at as usize].store(column, Relaxed);
                    if next == NONE {
                        parent[at as usize].store(column, Relaxed);
                    }
                    at = next;
                }
            }
        }
    };
    link(0..peeled);
    tasks::for_each(0..pieces.len(), &|piece| link(pieces[piece].clone()));
    pieces.sort_unstable_by_key(|piece| piece.start);
    let mut done = peeled;
    for piece in pieces {
        link(std::mem::replace(&mut done, piece.end)..piece.start);
    }
    link(done..order.len());
    parent.into_iter().map(AtomicU32::into_inner).collect()
}

/// Each column's number in a postorder and, by that number, where its subtree starts.
fn postorder(parent: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let n = parent.len();
    let mut size = filled(n, 1);
    for column in 0..n {
        if parent[column] != NONE {
            size[parent[column] as usize] += size[column];
        }
    }
    // Going down, a column's slot in `size` is reused for the end of the room left to its children.
    let (mut label, mut first, mut room_for_roots) = (memory::zeroed(n), memory::zeroed(n), n as u32);
    for column in (0..n).rev() {
        let own = size[column];
        let room = size.get_mut(parent[column] as usize).unwrap_or(&mut room_for_roots);
        let place = *room - 1;
        *room -= own;
        (label[column], first[place as usize], size[column]) = (place, place + 1 - own, place);
    }
    (label, first)
}

/// Row i of L is a subtree. Marking +1 at its leaves, and −1 where they meet and above its root,
/// makes each column's count the sum of the marks below it.
struct Counter<'a> {
    graph: &'a Graph<'a>,
    order: &'a [u32],
    position: &'a [u32],
    parent: &'a [u32],
    /// Where each column's subtree starts.
    first: &'a [u32],
}

/// The state of the count over a run of columns, from `start`.
struct Marks<'a> {
    start: usize,
    sums: &'a mut [u32],
    /// Links from each finished column towards the lowest unfinished one above it, counted from `start`.
    ancestor: &'a mut [u32],
    /// For each row, one past the latest leaf of its subtree. What lies outside the run is left from another.
    after_leaf: &'a mut [u32],
}

impl Counter<'_> {
    /// Subtrees are counted side by side. Each then stands in the rest of the tree as one leaf of its later rows.
    fn counts(&self) -> Vec<u32> {
        let n = self.order.len();
        let size = |column: usize| self.first.get(column).map_or(n, |&first| column + 1 - first as usize);
        let is_apart = |&root: &usize| {
            (LEAST_SUBTREE..=n / SUBTREES).contains(&size(root)) && size(self.parent[root] as usize) > n / SUBTREES
        };
        let subtrees: Vec<Range<usize>> =
            (0..n).filter(is_apart).map(|root| self.first[root] as usize..root + 1).collect();
        let (mut sums, mut ancestor) = (memory::zeroed(n), filled(n, NONE));
        let (shared_sums, shared_ancestor) = (Shared::new(&mut sums), Shared::new(&mut ancestor));
        let pool = Pool::new(|| memory::zeroed::<u32>(n));
        let later_rows = tasks::map((0..subtrees.len()).collect(), |index| {
            let columns = subtrees[index].clone();
            // SAFETY: the subtrees do not overlap.
            let (sums, ancestor) =
                unsafe { (shared_sums.write(columns.clone()), shared_ancestor.write(columns.clone())) };
            pool.lend(|after_leaf| {
                let (mut marks, mut later) = (Marks { start: columns.start, sums, ancestor, after_leaf }, Vec::new());
                self.count(columns.clone(), &mut marks, |row| {
                    later.extend((row as usize >= columns.end).then_some(row))
                });
                later
            })
        });

        let mut marks =
            Marks { start: 0, sums: &mut sums, ancestor: &mut ancestor, after_leaf: &mut memory::zeroed(n) };
        let mut done = 0;
        for (subtree, rows) in subtrees.iter().zip(later_rows) {
            self.count(std::mem::replace(&mut done, subtree.end)..subtree.start, &mut marks, |_| ());
            let root = subtree.end - 1;
            for row in rows {
                marks.add_leaf(row, root, subtree.start);
            }
            marks.finish(root, self.parent[root]);
        }
        self.count(done..n, &mut marks, |_| ());
        sums
    }

    /// Counts `columns`, and tells `met` of each row that has its first leaf among them.
    fn count(&self, columns: Range<usize>, marks: &mut Marks, mut met: impl FnMut(u32)) {
        for column in columns {
            self.graph.look_ahead(&self.order[column..]);
            let first = self.first[column] as usize;
            let mut leaves = u32::from(first == column);
            for &neighbour in self.graph.neighbours(self.order[column]) {
                let row = self.position[neighbour as usize];
                // It is a leaf unless the row has one among the columns below this.
                let is_covered = (marks.after_leaf[row as usize] as usize).wrapping_sub(first + 1) < column - first;
                if (row as usize > column) & !is_covered {
                    leaves += 1;
                    if marks.add_leaf(row, column, first) {
                        met(row);
                    }
                }
            }
            marks.sums[column - marks.start] = marks.sums[column - marks.start].wrapping_add(leaves);
            marks.finish(column, self.parent[column]);
        }
    }
}

impl Marks<'_> {
    /// Marks where the row's previous leaf meets `column`, whose subtree starts at `first`. True if it had none.
    #[inline(always)]
    fn add_leaf(&mut self, row: u32, column: usize, first: usize) -> bool {
        let after = std::mem::replace(&mut self.after_leaf[row as usize], column as u32 + 1);
        let mut at = (after as usize).wrapping_sub(self.start + 1);
        if at >= first - self.start {
            return true;
        }
        while let Some(&skip) = self.ancestor.get(self.ancestor[at] as usize) {
            if skip != NONE {
                self.ancestor[at] = skip;
            }
            at = self.ancestor[at] as usize;
        }
        self.sums[at] = self.sums[at].wrapping_sub(1);
        false
    }

    #[inline(always)]
    fn finish(&mut self, column: usize, parent: u32) {
        let (own, above) = (column - self.start, parent as usize - self.start);
        if above < self.sums.len() {
            self.ancestor[own] = above as u32;
            self.sums[above] = self.sums[above].wrapping_add(self.sums[own] - 1);
        }
    }
}
