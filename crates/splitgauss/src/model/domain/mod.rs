//! Where a continuous field lives: a [`Grid`] or a [`Mesh`], with its finite elements and its projector.

mod anisotropy;
mod curve;
mod elements;
mod grid;
mod lattice;
mod locate;
mod mesh;
mod points;
mod simplex;

pub use anisotropy::Anisotropy;
pub use grid::Grid;
pub use mesh::Mesh;
pub use points::Points;

use crate::Result;
use crate::runtime::Runtime;
use crate::sparse::{Csr, Order};

/// The matrices of the basis functions φᵢ that a Matérn precision is made from.
#[derive(Clone, Debug)]
pub struct Elements {
    /// The lumped mass C: ∫φᵢ.
    pub mass: Vec<f64>,
    /// The stiffness G: ∫∇φᵢ·∇φⱼ, with a free boundary. Its rows sum to zero.
    pub stiffness: Csr,
    /// An order in which nodes follow their neighbours, so that work on one finds the last one's data in cache.
    pub tour: Order,
}

/// Nodes in space, and basis functions that interpolate between them.
pub trait Domain: Send + Sync {
    /// The number of nodes.
    fn size(&self) -> usize;

    /// The dimension of the domain itself, which is 2 for a surface.
    fn dimension(&self) -> usize;

    /// The number of coordinates of a point, which is 3 for a surface.
    fn axes(&self) -> usize;

    /// This domain as a grid, if it is one.
    fn as_grid(&self) -> Option<&Grid> {
        None
    }

    /// The coordinates of the nodes, laid end to end.
    fn coordinates(&self) -> Result<Vec<f64>>;

    /// The finite-element matrices, in the coordinates in which `anisotropy` is isotropic.
    fn elements(&self, anisotropy: &Anisotropy, runtime: &Runtime) -> Result<Elements>;

    /// The consistent mass matrix ∫φᵢφⱼ.
    fn consistent_mass(&self, runtime: &Runtime) -> Result<Csr>;

    /// The matrix that takes values at the nodes to values at `points`. A point outside is an error that names it.
    fn projector(&self, points: Points, runtime: &Runtime) -> Result<Csr>;
}
