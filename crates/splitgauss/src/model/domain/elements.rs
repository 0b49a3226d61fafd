//! Linear finite elements on a mesh. Each row sums its own cells in their order, so threads share nothing and
//! mirror entries have the same bits.

use std::sync::atomic::{AtomicU64, Ordering};

use super::points::dot;
use super::{Anisotropy, Domain, Elements, Mesh};
use crate::runtime::memory;
use crate::sparse::Csr;

/// An angle whose squared cosine is under this is right, and adds no entry.
const RIGHT_ANGLE: f64 = 1e-20;

/// The cells at each vertex. Each is listed by its corners, so that a row reads one run of memory.
struct Stars {
    corners: usize,
    starts: Vec<usize>,
    cells: Vec<u32>,
}

impl Stars {
    fn of(mesh: &Mesh) -> Self {
        let (corners, mut starts) = (mesh.dimension() + 1, memory::zeroed::<usize>(mesh.size() + 2));
        mesh.cells().iter().for_each(|&vertex| starts[vertex as usize + 2] += corners);
        for vertex in 2..starts.len() {
            starts[vertex] += starts[vertex - 1];
        }
        let mut cells = memory::zeroed(corners * mesh.cells().len());
        for cell in mesh.cells().chunks_exact(corners) {
            for &vertex in cell {
                let next = &mut starts[vertex as usize + 1];
                cells[*next..][..corners].iter_mut().zip(cell).for_each(|(slot, corner)| *slot = *corner);
                *next += corners;
            }
        }
        Self { corners, starts, cells }
    }

    fn at(&self, vertex: usize) -> std::slice::ChunksExact<'_, u32> {
        self.cells[self.starts[vertex]..self.starts[vertex + 1]].chunks_exact(self.corners)
    }

    /// The matrix whose rows sum what `terms` lists for them.
    fn matrix(&self, terms: impl Fn(usize, &mut Vec<(u32, f64)>) + Sync) -> Csr {
        let n = self.starts.len() - 2;
        Csr::from_rows(
            n,
            n,
            |vertex| self.at(vertex).len() * (self.corners - 1) + 1,
            Vec::new,
            |listed, vertex, out| {
                listed.clear();
                terms(vertex, listed);
                listed.sort_by_key(|term| term.0);
                for same in listed.chunk_by(|a, b| a.0 == b.0) {
                    out.push(same[0].0, same.iter().map(|term| term.1).sum());
                }
            },
        )
    }
}

pub(super) fn assemble(mesh: &Mesh, anisotropy: &Anisotropy) -> Elements {
    let (stars, tour) = rayon::join(|| Stars::of(mesh), || mesh.tour());
    // Each row writes its own mass, while it has the cells' measures at hand.
    let mass: Vec<AtomicU64> = (0..mesh.size()).map(|_| AtomicU64::new(0)).collect();
    let stiffness = stars.matrix(|vertex, terms| {
        let (mut measures, mut diagonal) = (0.0, 0.0);
        for cell in stars.at(vertex) {
            let mut simplex = mesh.simplex(cell);
            simplex.edges = simplex.edges.map(|edge| anisotropy.whiten(edge));
            let (gradients, measure) = simplex.gradients();
            let own = gradients[cell.iter().position(|&corner| corner as usize == vertex).unwrap_or(0)];
            for (&corner, other) in cell.iter().zip(gradients) {
                let product = dot(own, other);
                if corner as usize != vertex && product * product > RIGHT_ANGLE * (dot(own, own) * dot(other, other)) {
                    terms.push((corner, measure * product));
                    diagonal -= measure * product;
                }
            }
            measures += measure;
        }
        terms.push((vertex as u32, diagonal));
        mass[vertex].store((measures / stars.corners as f64).to_bits(), Ordering::Relaxed);
    });
    Elements { mass: mass.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect(), stiffness, tour }
}

pub(super) fn consistent_mass(mesh: &Mesh) -> Csr {
    let stars = Stars::of(mesh);
    stars.matrix(|vertex, terms| {
        for cell in stars.at(vertex) {
            let share = mesh.simplex(cell).gradients().1 / (stars.corners * (stars.corners + 1)) as f64;
            terms.extend(cell.iter().map(|&corner| (corner, share)).chain([(vertex as u32, share)]));
        }
    })
}
