//! Nested dissection along the level sets of an embedding, each tightened by a maximum flow.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::embedding::{AXES, Distances, Point, embed};
use super::minimum_degree::{LEAF, Leaf, approximate};
use super::multilevel;
use super::separator::{AFTER, BEFORE, Band, SEPARATOR, Side, badness};
use crate::Result;
use crate::factor::graph::Graph;
use crate::factor::schedule::both;
use crate::runtime::simd::InstructionSet;
use crate::runtime::{Pool, Shared, Watch, memory, tasks};

/// A component is a band if its levels are at most this many degrees wide, and this many in number.
const BAND_WIDTH: f64 = 2.0;
const BAND_LENGTH: f64 = 16.0;
/// Two more landmarks pay where the cube of a level's size is this many times the component's links.
const MORE_LANDMARKS: f64 = 300.0;
/// Smaller separators are left as they are.
const LEAST_TIGHTENED: u32 = 24;
/// The most steps by which a maximum flow moves a separator.
const FLOW_DEPTH: u32 = 2;
/// A multilevel cut is tried where the cube of a separator's size is this many times the piece's links.
const FIRST_TRIAL: f64 = 1000.0;
/// The same, below a multilevel cut that won.
const LATER_TRIAL: f64 = 100.0;
/// A multilevel cut must be this much better, since level sets suit the pieces below better.
const WINNING_RATIO: f32 = 0.95;
/// Level sets are trusted once they have beaten this many multilevel cuts in a row.
const MOST_LOSSES: u32 = 2;
/// A cut is of use if each side has one node in this many, which also bounds the depth of the recursion.
const LEAST_SIDE: usize = 32;
/// The share of a graph in a piece that one thread analyses later.
const PIECES: usize = 32;

/// How the components of a graph are ordered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Without dissection.
    MinimumDegree,
    /// By dissection, trying multilevel cuts only where separators are very large.
    LevelSets,
    /// By dissection, trying multilevel cuts from the start.
    Multilevel,
}

/// An order for `graph` that moves only the nodes within each of `components`, which are numbered breadth first.
///
/// With it come some runs of the order that touch each other only through later separators.
pub fn order(
    graph: &Graph,
    components: &[Range<usize>],
    method: Method,
    watch: &Watch,
) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
    let n = graph.size();
    let mut order: Vec<u32> = (0..n as u32).collect();
    let marks: Vec<AtomicU8> = (0..n).map(|_| AtomicU8::new(SEPARATOR)).collect();
    let pool = Pool::new(|| Scratch { local: memory::zeroed(n), ..Scratch::default() });
    let pieces = Mutex::new(Vec::new());
    let shared = Shared::new(&mut order);
    tasks::try_each(components.len(), |index| {
        let component = &components[index];
        // SAFETY: components do not overlap.
        let nodes = unsafe { shared.write(component.clone()) };
        if nodes.len() <= LEAF || method == Method::MinimumDegree {
            return pool.lend(|scratch| scratch.order_greedily(graph, nodes));
        }
        let ends = [component.end as u32 - 1, component.start as u32];
        let [far, near] = both(nodes.len(), ends, |end| Distances::new(graph, component, end));
        let links = (graph.starts[component.end] - graph.starts[component.start]) as f64;
        let (level_size, degree) = (far.level_size(), links / nodes.len() as f64);
        if level_size <= BAND_WIDTH * degree && level_size * BAND_LENGTH <= nodes.len() as f64 {
            // A band this narrow fills in less than any dissection.
            nodes.iter_mut().zip(far.sorted.iter().rev()).for_each(|(slot, &node)| *slot = node);
            return Ok(());
        }
        let landmarks = if level_size.powi(3) > MORE_LANDMARKS * links { AXES } else { AXES - 2 };
        let points = embed(graph, component, [far.of, near.of], landmarks, watch)?;
        let trial =
            Trial { threshold: if method == Method::Multilevel { LATER_TRIAL } else { FIRST_TRIAL }, losses: 0 };
        let first = component.start;
        Dissection { graph, first, points: &points, degree, marks: &marks, pieces: &pieces, pool: &pool, watch }
            .split(nodes, first, n, trial)
    })?;
    Ok((order, pieces.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

#[derive(Default)]
struct Scratch {
    /// A number for each node of the graph, zero between uses.
    local: Vec<u32>,
    nodes: Vec<u32>,
    counts: Vec<u32>,
    band: Band,
}

impl Scratch {
    fn order_greedily(&mut self, graph: &Graph, nodes: &mut [u32]) -> Result<()> {
        if nodes.len() > LEAF {
            return approximate(graph, nodes, &mut self.local);
        }
        InstructionSet::best().run(Leaf { graph, nodes, local: &mut self.local, touched: &mut self.nodes });
        Ok(())
    }
}

/// How multilevel cuts have fared above a piece.
#[derive(Clone, Copy)]
struct Trial {
    threshold: f64,
    losses: u32,
}

/// The dissection of one component, whose nodes are numbered from `first`.
struct Dissection<'a, F> {
    graph: &'a Graph<'a>,
    first: usize,
    points: &'a [Point],
    /// The mean length of a node's list.
    degree: f64,
    /// Each node's side of the latest cut through it. Pieces touch only through separators, which
    /// keep their mark, so no thread reads a mark that another may change.
    marks: &'a [AtomicU8],
    pieces: &'a Mutex<Vec<Range<usize>>>,
    pool: &'a Pool<Scratch, F>,
    watch: &'a Watch,
}

impl<F: Fn() -> Scratch + Sync> Dissection<'_, F> {
    /// Orders `nodes`, which stand from `start` in the order. `outer` is the size of the piece that they came from.
    fn split(&self, nodes: &mut [u32], start: usize, outer: usize, mut trial: Trial) -> Result<()> {
        self.watch.check()?;
        let count = nodes.len();
        if (count..outer).contains(&(self.graph.size() / PIECES)) {
            self.pieces.lock().unwrap_or_else(PoisonError::into_inner).push(start..start + count);
        }
        let sides = self.pool.lend(|scratch| {
            let [before, _, after] = if count > LEAF { self.cut(nodes, &mut trial, scratch)? } else { [0; 3] };
            if before.min(after) as usize > count / LEAST_SIDE {
                Ok(Some(self.sort_by_side(nodes, &mut scratch.nodes)))
            } else {
                scratch.order_greedily(self.graph, nodes).map(|()| None)
            }
        })?;
        let Some([before, after]) = sides else { return Ok(()) };
        let sides = [(start + before.len(), after), (start, before)];
        both(count, sides, |(start, side)| self.split(side, start, count, trial)).into_iter().collect()
    }

    #[inline(always)]
    fn point(&self, node: u32) -> &Point {
        &self.points[node as usize - self.first]
    }

    #[inline(always)]
    fn side(&self, node: u32) -> Side {
        self.marks[node as usize].load(Relaxed)
    }

    /// Marks the nodes with the best cut that is worth looking for, and returns its sizes.
    fn cut(&self, nodes: &[u32], trial: &mut Trial, scratch: &mut Scratch) -> Result<[u32; 3]> {
        let mut sizes = [0, nodes.len() as u32, 0];
        if let Some((axis, level, rough)) = self.best_level(nodes, &mut scratch.counts) {
            let sides = nodes.iter().map(|&node| (self.point(node)[axis].cmp(&level) as i8 + SEPARATOR as i8) as Side);
            self.mark(nodes, sides, &mut scratch.nodes);
            sizes = self.tighten(rough, scratch);
        }
        // A lopsided cut counts as the even cut that would be as bad.
        let work = (f64::from(badness(sizes)) * (nodes.len() as f64 / 2.0).powi(2)).min(nodes.len() as f64).powi(3);
        let is_trusted = trial.losses >= MOST_LOSSES && badness(sizes).is_finite();
        if is_trusted || work < trial.threshold * self.degree * nodes.len() as f64 {
            return Ok(sizes);
        }
        let by_level: Vec<Side> = nodes.iter().map(|&node| self.side(node)).collect();
        let sides = multilevel::separate(self.graph.among(nodes, &mut scratch.local), self.watch)?;
        let mut rival = [0; 3];
        sides.iter().for_each(|&side| rival[usize::from(side)] += 1);
        self.mark(nodes, sides.into_iter(), &mut scratch.nodes);
        let rival = self.tighten(rival, scratch);
        if badness(rival) < WINNING_RATIO * badness(sizes) {
            *trial = Trial { threshold: LATER_TRIAL, losses: 0 };
            return Ok(rival);
        }
        trial.losses += 1;
        self.mark(nodes, by_level.into_iter(), &mut scratch.nodes);
        Ok(sizes)
    }

    /// Marks the nodes with their sides, and lists the separator.
    #[inline(always)]
    fn mark(&self, nodes: &[u32], sides: impl Iterator<Item = Side>, separator: &mut Vec<u32>) {
        separator.clear();
        for (&node, side) in nodes.iter().zip(sides) {
            self.marks[node as usize].store(side, Relaxed);
            if side == SEPARATOR {
                separator.push(node);
            }
        }
    }

    /// Moves the separator that was just marked to the narrowest place nearby, and returns the new sizes.
    fn tighten(&self, mut sizes: [u32; 3], Scratch { local, nodes, band, .. }: &mut Scratch) -> [u32; 3] {
        let [before, separator, after] = sizes;
        // A deeper band could swallow the smaller side.
        let depth = (before.min(after) / 3 / separator.max(1)).min(FLOW_DEPTH);
        if separator < LEAST_TIGHTENED {
            return sizes;
        }
        band.gather(self.graph, nodes.iter().copied(), depth, |node| self.side(node), local);
        for (node, side) in band.cut() {
            sizes[usize::from(self.side(node))] -= 1;
            sizes[usize::from(side)] += 1;
            self.marks[node as usize].store(side, Relaxed);
        }
        sizes
    }

    /// Moves the separator to the end of `nodes`, and returns the two sides, each in its old order.
    fn sort_by_side<'n>(&self, nodes: &'n mut [u32], spare: &mut Vec<u32>) -> [&'n mut [u32]; 2] {
        let count = nodes.len();
        spare.resize(count + 1, 0);
        let (mut before, mut after, mut separator) = (0, 0, count);
        for at in 0..count {
            let (node, side) = (nodes[at], self.side(nodes[at]));
            (nodes[before], spare[after], spare[separator]) = (node, node, node);
            before += usize::from(side == BEFORE);
            after += usize::from(side == AFTER);
            separator -= usize::from(side == SEPARATOR);
        }
        nodes[before..][..after].copy_from_slice(&spare[..after]);
        nodes[before + after..].copy_from_slice(&spare[separator + 1..]);
        let (sides, separator) = nodes.split_at_mut(before + after);
        self.arrange_along(separator);
        sides.split_at_mut(before).into()
    }

    /// The least and greatest value of each coordinate.
    fn bounds(&self, nodes: &[u32]) -> (Point, Point) {
        let (mut low, mut high) = ([i16::MAX; AXES], [i16::MIN; AXES]);
        for &node in nodes {
            let point = self.point(node);
            low = std::array::from_fn(|axis| low[axis].min(point[axis]));
            high = std::array::from_fn(|axis| high[axis].max(point[axis]));
        }
        (low, high)
    }

    /// The axis, the level and the three sizes of the best cut along a level set.
    fn best_level(&self, nodes: &[u32], counts: &mut Vec<u32>) -> Option<(usize, i16, [u32; 3])> {
        let (low, high) = self.bounds(nodes);
        let levels = (0..AXES).map(|axis| usize::from(high[axis].abs_diff(low[axis])) + 1).max()?;
        counts.clear();
        counts.resize(levels * AXES, 0);
        for &node in nodes {
            let point = self.point(node);
            for axis in 0..AXES {
                counts[usize::from(point[axis].wrapping_sub(low[axis]) as u16) * AXES + axis] += 1;
            }
        }
        let total = nodes.len() as u32;
        let (mut best, mut least) = (None, f32::INFINITY);
        for axis in 0..AXES {
            let mut before = 0;
            for level in 0..usize::from(high[axis].abs_diff(low[axis])) {
                let size = counts[level * AXES + axis];
                let sizes = [before, size, total - before - size];
                if badness(sizes) < least {
                    (best, least) = (Some((axis, low[axis].wrapping_add(level as i16), sizes)), badness(sizes));
                }
                before += size;
            }
        }
        best
    }

    /// Sorts a separator along its longest axis, so that later pieces touch it in runs of rows.
    fn arrange_along(&self, separator: &mut [u32]) {
        if separator.len() > 8 {
            let (low, high) = self.bounds(separator);
            let axis = (0..AXES).max_by_key(|&axis| high[axis].abs_diff(low[axis])).unwrap_or(0);
            separator.sort_unstable_by_key(|&node| (self.point(node)[axis], node));
        }
    }
}
