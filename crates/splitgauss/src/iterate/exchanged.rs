//! A and V in each other's places, for solves with V and for the Lanczos process in its inner product.

use crate::backend::{Block, Scratch};
use crate::noise::Noise;
use crate::splitting::{Operator, Preconditioner};
use crate::{Error, Result};

/// V as an operator, and A as its preconditioner.
pub struct Exchanged<'a>(pub &'a dyn Operator, pub &'a dyn Preconditioner);

impl Operator for Exchanged<'_> {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        self.1.precondition(x, y, scratch)
    }
}

impl Preconditioner for Exchanged<'_> {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.0.apply(r, out, scratch)
    }

    fn draw(&self, _: Noise, _: &mut Block, _: &Scratch) -> Result<()> {
        Err(Error::Input("N(0, A) is not drawn from products with A".into()))
    }
}
