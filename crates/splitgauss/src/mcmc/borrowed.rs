//! Draws from N(0, M⁻¹) for a user's symmetric splitting, which brings only its solve and its noise.
//!
//! That noise is N(0, 2M − A), and A times a draw of the Gaussian is N(0, A). Their sum is N(0, 2M).

use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use crate::backend::{Block, Scratch};
use crate::iterate::Loaded;
use crate::noise::Noise;
use crate::runtime::memory;
use crate::sparse::Order;
use crate::splitting::{Input, Preconditioner};
use crate::{Gaussian, Result};

/// V = M⁻¹, whose draws borrow those of a plain Gaussian.
pub(super) struct Borrowing {
    pub loaded: Loaded,
    pub solve: Arc<dyn Preconditioner>,
    pub gaussian: Gaussian,
    /// The numbering of the Gaussian's draws.
    pub order: Order,
}

impl Preconditioner for Borrowing {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.solve.precondition(r, out, scratch)
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let (mut rhs, mut draws) = (scratch.like(out)?, memory::zeroed(out.rows() * out.width()));
        self.gaussian.draw_centred(noise.child(0), out, scratch)?;
        out.download(0, &mut draws, &self.order, None);
        out.upload(0, &draws, &self.loaded.order, None);
        self.loaded.operator.apply(out, &mut rhs, scratch)?;
        self.loaded.splitting.step(Input { x: None, rhs: Some(&rhs) }, noise.child(1), out, scratch)?;
        out.combine(Some(FRAC_1_SQRT_2.into()), &[]);
        Ok(())
    }
}
