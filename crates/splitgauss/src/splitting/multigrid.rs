//! Multigrid Monte Carlo (Goodman and Sokal 1989). On each level a sweep samples the correction,
//! whose precision is PᵀAP and whose right-hand side is Pᵀ(b − Ax).

use std::sync::Arc;

use super::cholesky::draw_exactly;
use super::{Cycle, Input, Operator, PassNoise};
use crate::Result;
use crate::backend::{Backend, Block, Level, LevelSpec, Matrix, Scratch, Start, Triangular};
use crate::coarsen::Hierarchy;
use crate::factor::Factor;
use crate::sparse::Csr;

/// A second visit to level k may touch this share, over k, of the finest level's entries.
const SECOND_VISIT: f64 = 0.1;

/// One level, as a report shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LevelSize {
    /// Its unknowns.
    pub rows: usize,
    /// The entries of its matrix, or twice those of its factor.
    pub entries: usize,
    /// The entries of the interpolation from the next level.
    pub interpolation_entries: usize,
    /// How often one cycle visits it.
    pub visits: usize,
}

impl LevelSize {
    /// The only level of a method that has no others.
    pub(crate) fn alone(rows: usize, entries: usize) -> Self {
        Self { rows, entries, interpolation_entries: 0, visits: 1 }
    }
}

/// A V-cycle, or a W-cycle on the levels where a second visit is cheap.
pub struct Multigrid {
    swept: Vec<Box<dyn Level>>,
    coarsest: Option<Coarsest>,
    sizes: Vec<LevelSize>,
}

/// The exact draw on the last level, between that level's numbering and its factor's.
struct Coarsest {
    to_factor: Box<dyn Matrix>,
    triangle: Box<dyn Triangular>,
    from_factor: Box<dyn Matrix>,
}

impl Coarsest {
    fn new(backend: &dyn Backend, factor: &Arc<Factor>) -> Result<Self> {
        let order = factor.symbolic().order();
        let permutation = Csr::selection(order, order.len());
        Ok(Self {
            from_factor: backend.matrix(Arc::new(permutation.transpose()))?,
            to_factor: backend.matrix(Arc::new(permutation))?,
            triangle: backend.triangle(factor.clone())?,
        })
    }

    fn draw(&self, rhs: Option<&Block>, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut permuted = scratch.like(out)?;
        if let Some(rhs) = rhs {
            Matrix::apply(&*self.to_factor, rhs, &mut permuted);
        }
        draw_exactly(&*self.triangle, &mut permuted, rhs.is_some(), noise.backward);
        Matrix::apply(&*self.from_factor, &permuted, out);
        Ok(())
    }
}

impl Multigrid {
    /// Loads a hierarchy.
    pub fn new(backend: &dyn Backend, hierarchy: &Hierarchy) -> Result<Self> {
        let (matrices, interpolations) = (&hierarchy.matrices, &hierarchy.transfers.interpolations);
        let (mut swept, mut sizes) = (Vec::new(), Vec::<LevelSize>::new());
        for (depth, matrix) in matrices.iter().enumerate() {
            let interpolation = interpolations.get(depth);
            let factor = hierarchy.coarsest.as_ref().filter(|_| interpolation.is_none());
            // The finest level also serves products with A.
            if factor.is_none() || depth == 0 {
                let starts = hierarchy.transfers.lines.map(|lines| lines.block_starts(matrix.size()));
                let omega = hierarchy.transfers.omegas.get(depth).copied().unwrap_or(1.0);
                let spec =
                    LevelSpec { matrix, omega, block_starts: starts.as_deref(), keep_order: false, interpolation };
                swept.push(backend.level(spec)?);
            }
            let entries = factor.map_or(matrix.nnz(), |factor| 2 * factor.symbolic().cost().entries as usize);
            let above = sizes.last().map_or(1, |finer| finer.visits);
            let twice = depth > 0
                && factor.is_none()
                && (depth * above * entries) as f64 <= SECOND_VISIT * matrices[0].nnz() as f64;
            let interpolation_entries = interpolation.map_or(0, |interpolation| interpolation.nnz());
            sizes.push(LevelSize {
                rows: matrix.size(),
                entries,
                interpolation_entries,
                visits: above << u8::from(twice),
            });
        }
        let coarsest = hierarchy.coarsest.as_ref().map(|factor| Coarsest::new(backend, factor)).transpose()?;
        Ok(Self { swept, coarsest, sizes })
    }

    /// The levels, finest first.
    pub fn sizes(&self) -> &[LevelSize] {
        &self.sizes
    }

    fn visit(
        &self,
        depth: usize,
        start: Start,
        rhs: Option<&Block>,
        noise: PassNoise,
        x: &mut Block,
        scratch: &Scratch,
    ) -> Result<()> {
        scratch.watch().check()?;
        let Some(coarser) = self.sizes.get(depth + 1) else {
            if let Some(coarsest) = &self.coarsest {
                return coarsest.draw(rhs, noise, x, scratch);
            }
            self.swept[depth].forward(start, rhs, x, noise.forward, None, scratch)?;
            self.swept[depth].backward(None, rhs, x, noise.backward);
            return Ok(());
        };
        let (level, PassNoise { forward, backward }) = (&self.swept[depth], noise);
        let mut residual = scratch.block(coarser.rows, x.width())?;
        level.forward(start, rhs, x, forward.child(0), Some(&mut residual), scratch)?;
        let mut correction = scratch.like(&residual)?;
        let mut descend = |start, noise| self.visit(depth + 1, start, Some(&residual), noise, &mut correction, scratch);
        if coarser.visits == self.sizes[depth].visits {
            descend(Start::Zero, PassNoise { forward: forward.child(1), backward: backward.child(1) })?;
        } else {
            // All of the first visit belongs to the forward pass, and all of the second to its adjoint.
            descend(Start::Zero, PassNoise::new(forward.child(1), 1.0, 1.0))?;
            descend(Start::InPlace, PassNoise::new(backward.child(1), 1.0, 1.0))?;
        }
        level.backward(Some(&correction), rhs, x, backward.child(0));
        Ok(())
    }
}

impl Cycle for Multigrid {
    fn operator(&self) -> &dyn Operator {
        &self.swept[0]
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.visit(0, input.x.into(), input.rhs, noise, out, scratch)
    }
}
