//! Finding the cell of a point, in a tree of boxes that follows the Morton curve and so adapts to a graded mesh.

use rayon::prelude::*;

use super::curve::Curve;
use super::points::{Bounds, Vector, add_scaled};
use super::simplex::{Simplex, Weights};
use super::{Domain, Mesh, Points};
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::Csr;

const LEAF_CELLS: usize = 8;
const POINT_CHUNK: usize = 4096;
/// A point this share of a cell outside it is still on its boundary.
const SLACK: f64 = 1e-9;
/// A point may lie off a surface by this share of a cell's size, since flat cells only approximate a curved one.
const OFF_SURFACE: f64 = 0.25;
/// Smaller weights are rounding, so that a point at a vertex picks that vertex alone.
const LEAST_WEIGHT: f64 = 1e-13;

/// Nodes are stored depth first, so a search needs no stack: it steps to the next node, or skips to `after`.
struct Node {
    bounds: Bounds,
    after: u32,
    /// The cells of a leaf. Other nodes have none.
    cells: std::ops::Range<u32>,
}

pub(super) struct Locator {
    curve: Curve,
    nodes: Vec<Node>,
    /// The corners of the cells, in the order of the curve.
    cells: Vec<[u32; 4]>,
    corners: usize,
    /// Whether the cells have fewer dimensions than the space.
    is_embedded: bool,
}

/// How badly a point misses a cell, and its weights there.
type Match = (f64, Weights);

impl Locator {
    pub fn new(mesh: &Mesh) -> Self {
        let curve = mesh.curve();
        let corners = mesh.dimension() + 1;
        let centre = |cell: usize| {
            let Simplex { origin, edges, .. } = mesh.simplex(mesh.cell(cell));
            edges.iter().fold(origin, |sum, &edge| add_scaled(sum, 1.0 / corners as f64, edge))
        };
        let sorted = curve.sort(mesh.cell_count(), centre);
        let padded = |cell: &[u32]| std::array::from_fn(|k| cell.get(k).copied().unwrap_or(0));
        let cells = sorted.par_iter().map(|&(_, cell)| padded(mesh.cell(cell as usize))).collect();
        let mut tree = Self { curve, nodes: Vec::new(), cells, corners, is_embedded: mesh.dimension() < mesh.axes() };
        let mut nodes = Vec::with_capacity(sorted.len() / 2);
        split(&sorted, 0, &mut nodes);
        nodes.par_iter_mut().with_min_len(1024).for_each(|node| {
            for cell in node.cells.clone() {
                let bounds = mesh.simplex(tree.corners_of(cell)).bounds();
                node.bounds = node.bounds.join(bounds.grown(tree.reach(&bounds)));
            }
        });
        for at in (0..nodes.len()).rev() {
            if nodes[at].cells.is_empty() {
                nodes[at].bounds = nodes[at + 1].bounds.join(nodes[nodes[at + 1].after as usize].bounds);
            }
        }
        tree.nodes = nodes;
        tree
    }

    #[inline(always)]
    fn corners_of(&self, cell: u32) -> &[u32] {
        &self.cells[cell as usize][..self.corners]
    }

    /// How far from a cell with these bounds a point may be.
    fn reach(&self, bounds: &Bounds) -> f64 {
        bounds.diameter() * if self.is_embedded { OFF_SURFACE } else { SLACK } + bounds.rounding()
    }

    pub fn project(&self, mesh: &Mesh, points: Points, watch: &Watch) -> Result<Csr> {
        // Points near each other visit the same nodes and cells, which are then in cache.
        let sorted = self.curve.sort(points.count(), |index| points.get(index));
        watch.begin("locating", sorted.len() as u64);
        let mut found = vec![None; sorted.len()];
        found.par_chunks_mut(POINT_CHUNK).zip(sorted.par_chunks(POINT_CHUNK)).try_for_each(|(found, sorted)| {
            for (found, &(_, index)) in found.iter_mut().zip(sorted) {
                *found = self.find(mesh, points.get(index as usize));
            }
            watch.advance(sorted.len() as u64);
            watch.check()
        })?;
        let mut places = vec![0; sorted.len()];
        (0u32..).zip(&sorted).for_each(|(place, &(_, index))| places[index as usize] = place);
        Csr::try_from_rows(
            points.count(),
            mesh.size(),
            |_| self.corners,
            || (),
            |(), index, out| {
                let Some((cell, weights)) = found[places[index] as usize] else {
                    return Err(points.outside(index, "mesh", self.curve.bounds));
                };
                let weights = weights.map(|weight| if weight < LEAST_WEIGHT { 0.0 } else { weight });
                let total: f64 = weights.iter().sum();
                self.corners_of(cell)
                    .iter()
                    .zip(weights)
                    .for_each(|(&corner, weight)| out.push(corner, weight / total));
                out.tidy();
                Ok(())
            },
        )
    }

    fn find(&self, mesh: &Mesh, point: Vector) -> Option<(u32, Weights)> {
        let (mut best, mut least_miss, mut at) = (None, f64::INFINITY, 0);
        while let Some(node) = self.nodes.get(at) {
            if !node.bounds.contains(point) {
                at = node.after as usize;
                continue;
            }
            for cell in node.cells.clone() {
                let simplex = mesh.simplex(self.corners_of(cell));
                let matched = if self.is_embedded { self.near(&simplex, point) } else { self.within(&simplex, point) };
                match matched {
                    Some((miss, weights)) if miss <= 0.0 => return Some((cell, weights)),
                    Some((miss, weights)) if miss < least_miss => (best, least_miss) = (Some((cell, weights)), miss),
                    _ => {}
                }
            }
            at += 1;
        }
        best
    }

    /// Matches a point to a cell that fills its space.
    #[inline(always)]
    fn within(&self, simplex: &Simplex, point: Vector) -> Option<Match> {
        let weights = simplex.weights(point);
        let miss = -weights.iter().fold(0.0, |least, &weight| if weight < least { weight } else { least });
        let is_on_boundary = || {
            let kept = weights.map(|weight| weight.max(0.0));
            let total: f64 = kept.iter().sum();
            simplex.distance(point, kept.map(|weight| weight / total)) <= self.reach(&simplex.bounds())
        };
        (miss <= 0.0 || miss < 0.01 && is_on_boundary()).then_some((miss, weights))
    }

    /// Matches a point to the nearest place in a cell of a surface or a network.
    fn near(&self, simplex: &Simplex, point: Vector) -> Option<Match> {
        let (foot, bounds) = (simplex.weights(point), simplex.bounds());
        let weights = if foot.iter().all(|&weight| weight >= 0.0) { foot } else { simplex.nearest_on_edges(point) };
        let (distance, height) = (simplex.distance(point, weights), simplex.distance(point, foot));
        // A point beside the rim of an open surface, and not above it, is outside.
        let is_above = distance <= 2.0 * height + SLACK * bounds.diameter() + bounds.rounding();
        (is_above && distance <= self.reach(&bounds)).then_some((distance, weights))
    }
}

/// Appends the subtree of `cells`, which start at number `first`, cutting where the curve's highest bit changes.
fn split(cells: &[(u64, u32)], first: usize, nodes: &mut Vec<Node>) {
    let at = nodes.len();
    nodes.push(Node { bounds: Bounds::EMPTY, after: 0, cells: 0..0 });
    if cells.len() <= LEAF_CELLS {
        nodes[at].cells = first as u32..(first + cells.len()) as u32;
    } else {
        let middle = match (cells[0].0 ^ cells[cells.len() - 1].0).checked_ilog2() {
            Some(bit) => cells.partition_point(|cell| cell.0 >> bit & 1 == 0),
            None => cells.len() / 2,
        };
        split(&cells[..middle], first, nodes);
        split(&cells[middle..], first + middle, nodes);
    }
    nodes[at].after = nodes.len() as u32;
}
