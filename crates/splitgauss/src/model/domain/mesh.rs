use std::collections::HashMap;

use rayon::prelude::*;

use super::curve::Curve;
use super::locate::Locator;
use super::points::{Bounds, Vector, minus};
use super::simplex::Simplex;
use super::{Anisotropy, Domain, Elements, Points, elements, lattice};
use crate::Result;
use crate::error::require;
use crate::model::check_size;
use crate::runtime::{Lazy, Runtime};
use crate::sparse::{Csr, Index, Order};

/// Segments, triangles or tetrahedra with linear elements. Triangles in space make a surface, and segments a network.
pub struct Mesh {
    axes: usize,
    corners: usize,
    vertices: Vec<Vector>,
    cells: Vec<u32>,
    dropped: Vec<usize>,
    locator: Lazy<Locator>,
}

impl Mesh {
    /// Checks cells of `corners` vertex numbers each, laid end to end, in either orientation.
    ///
    /// Flat and repeated cells are dropped: see [`Mesh::dropped_cells`]. Two vertices in one place, or a vertex in no
    /// cell, is an error, since the field would be torn or undefined there.
    pub fn new<I: Index>(vertices: Points, corners: usize, cells: &[I], runtime: &Runtime) -> Result<Self> {
        let (axes, n) = (vertices.axes(), vertices.count());
        require!(
            (2..=axes + 1).contains(&corners),
            "a cell has {corners} corners, and with {axes} coordinates it can have 2 to {}",
            axes + 1
        );
        require!(!cells.is_empty(), "the mesh has no cells");
        require!(cells.len().is_multiple_of(corners), "{} vertex numbers are not cells of {corners}", cells.len());
        check_size("the mesh", n.max(cells.len() / corners) as f64, 0.0)?;
        let vertex = |index: &I| (*index).try_into().unwrap_or(usize::MAX);
        if let Some(at) = cells.iter().position(|index| vertex(index) >= n) {
            let (cell, index) = (at / corners, cells[at]);
            require!(false, "cell {cell} has vertex {index}, and there are {n} vertices; both count from 0");
        }
        let cells = cells.iter().map(|index| vertex(index) as u32).collect();
        let mut mesh = Self::trusted(axes, corners, vertices.iter().collect(), cells);
        runtime.run(|watch| {
            // Adding zero makes −0 and 0 alike.
            let place = |vertex: usize| mesh.vertices[vertex].map(|x| (x + 0.0).to_bits());
            if let Some(&(first, again)) = repeats(n, place).first() {
                let at = &mesh.vertices[first][..axes];
                require!(false, "vertices {first} and {again}, counting from 0, are the same point {at:?}; merge them");
            }
            watch.check()?;
            mesh.drop_useless_cells();
            mesh.check_vertices_are_used()
        })?;
        Ok(mesh)
    }

    /// Equal cells, with no edge over `max_edge`, that cover the convex hull of `points` and `margin` around it.
    ///
    /// Triangles are equilateral, and tetrahedra are sixths of a cube. The points do not become
    /// vertices, so repeated, clustered or collinear ones do no harm.
    pub fn around(points: Points, max_edge: f64, margin: f64, runtime: &Runtime) -> Result<Self> {
        let (vertices, cells) = runtime.run(|watch| lattice::cover(points, max_edge, margin, watch))?;
        Ok(Self::trusted(points.axes(), points.axes() + 1, vertices, cells))
    }

    fn trusted(axes: usize, corners: usize, vertices: Vec<Vector>, cells: Vec<u32>) -> Self {
        Self { axes, corners, vertices, cells, dropped: Vec::new(), locator: Lazy::default() }
    }

    /// The vertex numbers of the cells that were kept, [`Domain::dimension`] + 1 to a cell.
    pub fn cells(&self) -> &[u32] {
        &self.cells
    }

    /// The cells that were flat or repeated an earlier one, in the caller's numbering.
    pub fn dropped_cells(&self) -> &[usize] {
        &self.dropped
    }

    pub(super) fn cell_count(&self) -> usize {
        self.cells.len() / self.corners
    }

    #[inline(always)]
    pub(super) fn cell(&self, cell: usize) -> &[u32] {
        &self.cells[cell * self.corners..][..self.corners]
    }

    #[inline(always)]
    pub(super) fn simplex(&self, cell: &[u32]) -> Simplex {
        let origin = self.vertices[cell[0] as usize];
        let edge = |k: usize| cell.get(k).map_or([0.0; 3], |&corner| minus(self.vertices[corner as usize], origin));
        Simplex { dimension: self.corners - 1, origin, edges: [edge(1), edge(2), edge(3)] }
    }

    pub(super) fn curve(&self) -> Curve {
        Curve::new(Bounds::of(self.vertices.iter().copied()), self.axes)
    }

    /// The vertices along the curve, unless most neighbours have near numbers already.
    pub(super) fn tour(&self) -> Order {
        const NEAR: u32 = 1 << 14;
        let sample = self.cells.chunks(self.corners).step_by(101);
        if sample.clone().filter(|cell| cell[0].abs_diff(cell[1]) > NEAR).count() * 4 <= sample.count() {
            return Order::NATURAL;
        }
        Order::new(self.curve().sort(self.size(), |vertex| self.vertices[vertex]).iter().map(|stop| stop.1).collect())
    }

    fn drop_useless_cells(&mut self) {
        let is_flat = |&cell: &usize| self.simplex(self.cell(cell)).is_flat();
        let sorted = |cell: usize| {
            let mut corners: [u64; 4] = std::array::from_fn(|k| self.cell(cell).get(k).map_or(0, |&v| v.into()));
            corners.sort_unstable();
            corners
        };
        let mut dropped: Vec<usize> = (0..self.cell_count()).into_par_iter().filter(is_flat).collect();
        dropped.extend(repeats(self.cell_count(), sorted).iter().map(|repeat| repeat.1));
        dropped.sort_unstable();
        dropped.dedup();
        if !dropped.is_empty() {
            let kept = (0..self.cell_count()).filter(|cell| dropped.binary_search(cell).is_err());
            self.cells = kept.flat_map(|cell| self.cell(cell)).copied().collect();
        }
        self.dropped = dropped;
    }

    fn check_vertices_are_used(&self) -> Result<()> {
        let mut used = vec![false; self.size()];
        self.cells.iter().for_each(|&vertex| used[vertex as usize] = true);
        let Some(vertex) = used.iter().position(|used| !used) else { return Ok(()) };
        let aside =
            self.dropped.first().map(|cell| format!(" once degenerate cells, such as cell {cell}, are dropped"));
        require!(false, "vertex {vertex}, counting from 0, is in no cell{}", aside.unwrap_or_default());
        Ok(())
    }
}

/// Each (first, again) of the items below `count` whose keys are equal, by increasing `again`.
fn repeats<const N: usize>(count: usize, key: impl Fn(usize) -> [u64; N] + Sync) -> Vec<(usize, usize)> {
    // Sorting short hashes clears nearly every item; only those that collide are compared in full.
    let mix = |hash: u64, word: &u64| (hash ^ word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let hash = |item: usize| key(item).iter().fold(0, mix);
    let mut hashes: Vec<u64> = (0..count).into_par_iter().map(hash).collect();
    hashes.par_sort_unstable();
    let shared: Vec<u64> = hashes.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
    let mut firsts = HashMap::new();
    (0..count)
        .filter(|&item| !shared.is_empty() && shared.binary_search(&hash(item)).is_ok())
        .map(|item| (*firsts.entry(key(item)).or_insert(item), item))
        .filter(|(first, item)| first != item)
        .collect()
}

impl Domain for Mesh {
    fn size(&self) -> usize {
        self.vertices.len()
    }

    fn dimension(&self) -> usize {
        self.corners - 1
    }

    fn axes(&self) -> usize {
        self.axes
    }

    fn coordinates(&self) -> Result<Vec<f64>> {
        Ok(self.vertices.iter().flat_map(|vertex| &vertex[..self.axes]).copied().collect())
    }

    fn elements(&self, anisotropy: &Anisotropy, runtime: &Runtime) -> Result<Elements> {
        anisotropy.check_axes(self.axes)?;
        runtime.run(|_| Ok(elements::assemble(self, anisotropy)))
    }

    fn consistent_mass(&self, runtime: &Runtime) -> Result<Csr> {
        runtime.run(|_| Ok(elements::consistent_mass(self)))
    }

    fn projector(&self, points: Points, runtime: &Runtime) -> Result<Csr> {
        points.check_axes(self.axes, "mesh")?;
        let locator = self.locator.get_or_run(runtime, |_| Ok(Locator::new(self)))?;
        runtime.run(|watch| locator.project(self, points, watch))
    }
}
