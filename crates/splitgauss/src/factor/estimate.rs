//! A guess at the cost of a factor, from how a ball grows in the graph.
//!
//! The widths of a ball and of a smaller one give the power of its size by which a piece's
//! separator grows. The cost is then that of a nested dissection with such separators.

use super::Cost;
use super::graph::Graph;
use crate::sparse::{Symmetric, scattered};

/// The larger ball holds one node in this many, and the smaller one in this many of the larger's.
const OUTER_SHARE: usize = 8;
const INNER_SHARE: usize = 16;
/// A smaller ball than this says little about a large graph.
const LEAST_BALL: usize = 1024;
/// The most components that are looked at.
const SEEDS: usize = 16;
/// Nodes whose degrees are compared with their neighbours', in a graph with no geometry.
const SAMPLES: usize = 256;
/// Separators that grow by more than this power belong to no mesh.
const MESH_GROWTH: f64 = 0.8;
/// A refined separator, over the mean width of a ball that is not.
const TIGHTENING: f64 = 0.82;
/// What is stored for each entry of L, with padding and indices.
const BYTES_PER_ENTRY: f64 = 10.0;

/// A guess at what [`Symbolic::new`](super::Symbolic::new) would find, from about a quarter of the pattern.
///
/// It is made for meshes, lattices, trees and crossed effects. It can be far too high for a graph
/// that is none of these, such as a sparse network or a tree of cliques, and too low for a mesh with long edges.
pub fn estimate(a: &Symmetric) -> Cost {
    guess(&Graph::of(a))
}

/// As [`estimate`], for a graph in any numbering.
pub fn guess(graph: &Graph) -> Cost {
    let (n, links, longest) = (graph.size(), graph.targets.len() as f64, graph.dense_row_length());
    let states: Vec<State> = graph
        .starts
        .windows(2)
        .map(|ends| if ends[1] - ends[0] > longest { State::Dense } else { State::Outside })
        .collect();
    let dense: Vec<u32> = (0..n as u32).filter(|&row| states[row as usize] == State::Dense).collect();
    let (border, rest) = (dense.len() as f64, (n - dense.len()) as f64);
    // No separator need be much larger than a third of the edges that a spanning tree leaves out.
    let cycles = (links - rest) / 2.0 - graph.links(&dense) as f64 - rest;
    let widest = 1.0 + cycles.max(0.0) / 3.0;

    let budget = (n / OUTER_SHARE).max(LEAST_BALL).min(n + 1);
    let mut probe = Probe { graph, states, ball: vec![0; budget], queue: vec![0; budget] };
    let (mut total, mut seeds, mut visited) = (Tally::default(), 0.0, 0);
    for seed in scattered(n, SEEDS).map(|seed| seed as u32) {
        if visited >= budget / 2 || probe.states[seed as usize] == State::Dense {
            continue;
        }
        let size = probe.grow(seed, budget);
        let small = size.div_ceil(INNER_SHARE);
        let (inner, outer) = (probe.width(small), probe.width(size));
        let growth = ((outer / inner).ln() / (size as f64 / small as f64).max(2.0).ln()).clamp(0.0, 1.0);
        let whole = if size == budget { rest } else { size as f64 };
        let separator = TIGHTENING * outer * (whole / size as f64).powf(growth);
        let mut tally = Tally::default();
        if size >= LEAST_BALL && (growth > MESH_GROWTH || separator > widest) {
            // Without geometry, the nodes of low degree go almost free and leave the others a clique.
            let clique = (whole * hub_share(graph)).min(separator).min(widest);
            tally.add(1.0, clique, border);
            tally.add(whole - clique, 1.0, (links / n as f64 - 1.0) / 2.0);
        } else {
            let touched = if size == budget { border } else { probe.dense_links(size).min(border) };
            tally.dissect(whole, separator, growth, touched);
        }
        if size == budget {
            (total, seeds) = (Tally::default(), 0.0);
        }
        total.entries += tally.entries / whole;
        total.flops += tally.flops / whole;
        (seeds, visited) = (seeds + 1.0, visited + size);
    }
    let scale = rest / f64::max(seeds, 1.0);
    total = Tally { entries: total.entries * scale, flops: total.flops * scale };
    total.add(1.0, border, 0.0);
    let entries = total.entries.max((links + n as f64) / 2.0);
    Cost { entries, flops: total.flops.max(entries * entries / n as f64), bytes: BYTES_PER_ENTRY * entries }
}

/// The share of nodes that have more neighbours than most of their neighbours have.
fn hub_share(graph: &Graph) -> f64 {
    let rank = |node: u32| (graph.neighbours(node).len(), node.reverse_bits());
    let is_hub = |&node: &u32| {
        let neighbours = graph.neighbours(node);
        2 * neighbours.iter().filter(|&&other| rank(other) <= rank(node)).count() > neighbours.len()
    };
    scattered(graph.size(), SAMPLES).map(|node| node as u32).filter(is_hub).count() as f64 / SAMPLES as f64
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Outside,
    Inside,
    Dense,
}

struct Probe<'a> {
    graph: &'a Graph<'a>,
    states: Vec<State>,
    /// The latest ball's nodes, nearest first.
    ball: Vec<u32>,
    queue: Vec<u32>,
}

impl Probe<'_> {
    /// Grows a ball of up to `budget` nodes, and returns its size.
    fn grow(&mut self, seed: u32, mut budget: usize) -> usize {
        self.ball[0] = seed;
        let size = self.graph.search(&mut self.ball, |node, _| {
            let is_new = self.states[node as usize] == State::Outside && budget > 0;
            if is_new {
                (self.states[node as usize], budget) = (State::Inside, budget - 1);
            }
            is_new
        });
        self.ball[..size].iter().for_each(|&node| self.states[node as usize] = State::Outside);
        size
    }

    /// The mean size of the levels of a search across the first `size` nodes of the ball.
    fn width(&mut self, size: usize) -> f64 {
        self.ball[..size].iter().for_each(|&node| self.states[node as usize] = State::Inside);
        self.queue[0] = self.ball[size - 1];
        let (mut level, mut in_level, mut sum) = (0, 0u64, 0u64);
        self.graph.search(&mut self.queue, |node, distance| {
            let is_new = self.states[node as usize] == State::Inside;
            if is_new {
                in_level = if distance == level { in_level + 1 } else { 1 };
                // A level's odd numbers add up to the square of its size.
                (self.states[node as usize], level, sum) = (State::Outside, distance, sum + 2 * in_level - 1);
            }
            is_new
        });
        sum as f64 / size as f64
    }

    fn dense_links(&self, size: usize) -> f64 {
        let neighbours = self.ball[..size].iter().flat_map(|&node| self.graph.neighbours(node));
        neighbours.filter(|&&node| self.states[node as usize] == State::Dense).count() as f64
    }
}

#[derive(Default)]
struct Tally {
    entries: f64,
    flops: f64,
}

impl Tally {
    /// Counts dense fronts of `width` columns, with `below` rows under them.
    fn add(&mut self, fronts: f64, width: f64, below: f64) {
        let mean = below + (width + 1.0) / 2.0;
        self.entries += fronts * width * mean;
        self.flops += fronts * width * (mean * mean + (width * width - 1.0) / 12.0);
    }

    /// Counts the dissection of `size` nodes, all joined to `dense` later rows.
    fn dissect(&mut self, mut size: f64, mut separator: f64, growth: f64, dense: f64) {
        let (mut pieces, mut rim) = (1.0, 0.0);
        while size > 2.0 * separator.max(1.0) {
            self.add(pieces, separator, rim + dense);
            // Each half keeps half of the rim and gains the separator, but has no more surface than a box.
            rim = f64::min(rim / 2.0 + separator, 2.0 * separator / (1.0 - growth));
            (pieces, size, separator) = (2.0 * pieces, (size - separator) / 2.0, separator / growth.exp2());
        }
        self.add(pieces, size, rim / 2.0 + dense);
    }
}
