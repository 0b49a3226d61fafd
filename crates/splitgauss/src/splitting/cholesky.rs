//! Sparse Cholesky as a cycle: M = A = LLᵀ, the forward pass is empty, and x' = L⁻ᵀ(L⁻¹b + √g z).

use std::sync::Arc;

use super::{Cycle, Input, Operator, PassNoise, Reordered};
use crate::Result;
use crate::backend::{Backend, Block, Scratch, Triangular};
use crate::factor::Factor;
use crate::noise::Noise;
use crate::sparse::{Order, Symmetric};

/// The exact cycle. Its blocks are numbered in [`Cholesky::order`].
pub struct Cholesky {
    factor: Arc<Factor>,
    order: Order,
    triangle: Box<dyn Triangular>,
    matrix: Reordered,
}

impl Cholesky {
    /// Loads a factor of `matrix`.
    pub fn new(backend: &dyn Backend, matrix: &Arc<Symmetric>, factor: Arc<Factor>) -> Result<Self> {
        let order = Order::new(factor.symbolic().order().to_vec());
        let (triangle, matrix) = (backend.triangle(factor.clone())?, Reordered::new(matrix, &order));
        Ok(Self { factor, order, triangle, matrix })
    }

    /// The factor.
    pub fn factor(&self) -> &Arc<Factor> {
        &self.factor
    }

    /// The order of elimination.
    pub fn order(&self) -> &Order {
        &self.order
    }
}

/// `x` ← L⁻ᵀ(L⁻¹b + `noise`), where b is what `x` holds if `holds_rhs`, and otherwise zero.
pub(super) fn draw_exactly(triangle: &dyn Triangular, x: &mut Block, holds_rhs: bool, noise: Noise) {
    if holds_rhs {
        triangle.solve_lower(x);
    }
    if !(holds_rhs && noise.is_off()) {
        x.add_noise(holds_rhs.then_some(1.0), noise);
    }
    triangle.solve_transpose(x);
}

impl Cycle for Cholesky {
    fn operator(&self) -> &dyn Operator {
        &self.matrix
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        scratch.watch().check()?;
        if input.rhs.is_some() {
            out.copy_from(input.rhs);
        }
        draw_exactly(&*self.triangle, out, input.rhs.is_some(), noise.backward);
        Ok(())
    }
}
