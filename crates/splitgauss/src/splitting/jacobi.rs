//! Richardson's and Jacobi's splittings, whose M is diagonal or block diagonal:
//!
//! ```text
//! x' = x + M⁻¹(b − Ax + ν),   ν ~ N(0, 2M − A)
//! ```
//!
//! The noise is as hard to draw as the target, unless 2M − A is diagonally dominant.

use std::sync::{Arc, OnceLock};

use super::{Input, Operator, Preconditioner, Splitting, correct};
use crate::backend::{Backend, Block, Level, LevelSpec, Matrix, Scratch, Start, Triangular};
use crate::factor::{Factor, Symbolic};
use crate::noise::Noise;
use crate::runtime::get_or_make;
use crate::sparse::{Csr, Order, Symmetric};
use crate::{Error, Result};

/// A splitting that moves all unknowns at once.
pub struct Jacobi {
    matrix: Arc<Symmetric>,
    m: Symmetric,
    product: Box<dyn Matrix>,
    /// With no entries outside its blocks, one sweep of M solves with it.
    solver: Box<dyn Level>,
    /// Made at the first noisy step, since solvers and preconditioners need none.
    root: OnceLock<NoiseRoot>,
}

impl Jacobi {
    /// Splits `matrix` by an `m` that is diagonal, or has no entries outside the blocks that `block_starts` gives.
    pub fn new(backend: &dyn Backend, matrix: Arc<Symmetric>, m: Csr, block_starts: Option<&[usize]>) -> Result<Self> {
        let m = Symmetric::trusted(m);
        let spec = LevelSpec { matrix: &m, omega: 1.0, block_starts, keep_order: false, interpolation: None };
        let (solver, product) = (backend.level(spec)?, backend.matrix(matrix.clone())?);
        Ok(Self { matrix, m, product, solver, root: OnceLock::new() })
    }

    fn root(&self, scratch: &Scratch) -> Result<&NoiseRoot> {
        get_or_make(&self.root, || NoiseRoot::new(self.m.add(2.0, &self.matrix, -1.0), scratch))
    }
}

impl Operator for Jacobi {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        self.product.apply(x, y, scratch)
    }
}

impl Preconditioner for Jacobi {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.solver.forward(Start::Zero, Some(r), out, Noise::OFF, None, scratch)
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.solver.forward(Start::Zero, None, out, noise, None, scratch)
    }
}

impl Splitting for Jacobi {
    fn step(&self, input: Input, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut drawn = (!noise.is_off()).then(|| scratch.like(out)).transpose()?;
        if let Some(drawn) = &mut drawn {
            self.root(scratch)?.draw(noise, drawn, scratch)?;
        }
        correct(self, self, input, drawn.as_deref(), out, scratch)
    }
}

/// Makes N(0, S) as F z, or as F L⁻ᵀz with a factor.
struct NoiseRoot {
    normals: usize,
    triangle: Option<Box<dyn Triangular>>,
    f: Box<dyn Matrix>,
}

impl NoiseRoot {
    fn new(covariance: Csr, scratch: &Scratch) -> Result<Self> {
        let (backend, watch) = (scratch.backend(), scratch.watch());
        let covariance = Symmetric::trusted(covariance);
        if let Some(f) = by_edges(&covariance)? {
            return Ok(Self { normals: f.cols(), triangle: None, f: backend.matrix(Arc::new(f))? });
        }
        let symbolic = Arc::new(Symbolic::new(&covariance, watch)?);
        let factor = Factor::new(symbolic.clone(), &covariance, watch).map_err(|error| match error {
            Error::NotPositiveDefinite(_) => Error::Convergence(
                "the splitting diverges: its spectral radius is at least 1, as 2M - A is not positive definite".into(),
            ),
            other => other,
        })?;
        // S L⁻ᵀ = L, so no product with the factor is needed.
        let f = covariance.renumber(&Order::NATURAL, &Order::new(symbolic.order().to_vec()));
        let triangle = Some(backend.triangle(Arc::new(factor))?);
        Ok(Self { normals: f.cols(), triangle, f: backend.matrix(Arc::new(f))? })
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut normals = scratch.block(self.normals, out.width())?;
        normals.add_noise(None, noise);
        if let Some(triangle) = &self.triangle {
            triangle.solve_transpose(&mut normals);
        }
        self.f.apply(&normals, out, scratch)
    }
}

/// For a diagonally dominant S, an F with FFᵀ = S: a column for each node's excess, and one for each edge.
fn by_edges(s: &Symmetric) -> Result<Option<Csr>> {
    let n = s.size();
    let excess = s.map_rows(|i| s.entries(i).map(|(j, value)| if i == j { value } else { -value.abs() }).sum::<f64>());
    if (0..n).any(|i| excess[i] < -4.0 * f64::EPSILON * s.diagonal()[i]) {
        return Ok(None);
    }
    let edges = || s.triplets().filter(|&(i, j, _)| j < i);
    let nodes = (0..n).map(|i| (i, i, excess[i].max(0.0).sqrt()));
    let ends = edges().zip(n..).flat_map(|((i, j, value), column)| {
        let root = value.abs().sqrt();
        [(i, column, root), (j, column, root.copysign(value))]
    });
    Csr::from_entries((n, n + edges().count()), nodes.chain(ends)).map(Some)
}
