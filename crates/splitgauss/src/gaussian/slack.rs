//! A cycle for a singular A, from any cycle for the definite A + S, where S is a tiny diagonal.
//!
//! This is no ridge. A + S = M − N gives A = M − (N + S), so a step adds Sx and noise N(0, f S) to its
//! right-hand side, and samples A itself whatever S is. S only has to be small beside A's least non-zero
//! eigenvalue, or cycles are lost. Coarsening thus never meets a singular level.

use std::sync::Arc;

use super::loaded::weights;
use crate::Result;
use crate::backend::{Backend, Block, Scratch};
use crate::sparse::{Order, Symmetric};
use crate::splitting::{Cycle, Input, Operator, PassNoise};

/// S as a share of the diagonal. A mode slower than this is lost to rounding anyway.
const SHARE: f64 = 1e-11;

/// A + S, for a positive diagonal. It starts no parallel work, so it may be made anywhere.
pub(super) fn definite(matrix: &Symmetric) -> Arc<Symmetric> {
    Arc::new(matrix.with_diagonal(|entry| entry + SHARE * entry))
}

/// A + S, where S is 1 for a row of zeros.
pub(super) fn definite_despite_zeros(matrix: &Symmetric) -> Arc<Symmetric> {
    let diagonal = matrix.diagonal();
    matrix.plus_diagonal(&matrix.map_rows(|row| if diagonal[row] > 0.0 { SHARE * diagonal[row] } else { 1.0 }))
}

pub(super) struct Slack {
    inner: Arc<dyn Cycle>,
    /// √S.
    roots: Block,
}

impl Slack {
    /// `inner` splits `definite`, and the result splits `singular`.
    pub fn new(
        inner: Arc<dyn Cycle>,
        (definite, singular): (&Symmetric, &Symmetric),
        backend: &dyn Backend,
        order: &Order,
    ) -> Result<Self> {
        let roots = definite.map_rows(|row| (definite.diagonal()[row] - singular.diagonal()[row]).sqrt());
        Ok(Self { inner, roots: weights(backend, &roots, order)? })
    }
}

impl Operator for Slack {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut excess = scratch.like(x)?;
        excess.copy_from(Some(x));
        (0..2).for_each(|_| excess.scale_rows(&self.roots));
        self.inner.operator().apply(x, y, scratch)?;
        y.update(1.0, -1.0, &excess);
        Ok(())
    }
}

impl Cycle for Slack {
    fn operator(&self) -> &dyn Operator {
        self
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        if input.x.is_none() && noise.forward.is_off() {
            return self.inner.cycle(input, noise, out, scratch);
        }
        let mut rhs = scratch.like(out)?;
        if let Some(x) = input.x {
            rhs.copy_from(Some(x));
            rhs.scale_rows(&self.roots);
        }
        rhs.add_noise(input.x.map(|_| 1.0), noise.forward.child(1));
        rhs.scale_rows(&self.roots);
        if let Some(given) = input.rhs {
            rhs.update(1.0, 1.0, given);
        }
        let noise = PassNoise { forward: noise.forward.child(0), ..noise };
        self.inner.cycle(Input { x: input.x, rhs: Some(&rhs) }, noise, out, scratch)
    }
}
