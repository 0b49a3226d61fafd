//! The accelerated Langevin recurrence as a chain on (xₖ, xₖ₋₁, eₖ). It needs no accept test.

use super::{Context, Mover, State};
use crate::Result;
use crate::backend::Scalars;
use crate::iterate::Recurrence;
use crate::mcmc::Step;
use crate::noise::Noise;

/// Its states carry xₖ₋₁ and eₖ.
pub(super) struct Momentum(pub Recurrence);

impl Mover for Momentum {
    fn carried(&self) -> usize {
        2
    }

    fn remembered(&self) -> usize {
        2
    }

    fn prime(&self, _: Context, state: &mut State) -> Result<()> {
        state.carried[0].copy_from(Some(&state.x));
        state.carried[1].copy_from(None);
        Ok(())
    }

    fn propose(&self, cx: Context, from: &State, _: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let [previous, e] = &mut to.carried[..] else { unreachable!("a state carries two blocks") };
        to.x.copy_from(Some(&from.x));
        previous.copy_from(Some(&from.carried[0]));
        e.copy_from(Some(&from.carried[1]));
        let parts = &cx.frame.parts;
        self.0.advance(&*parts.operator, &*parts.preconditioner, [&mut to.x, previous, e], noise, cx.scratch)?;
        // Zero, unless the chain has overflowed.
        Ok(to.x.dot(&to.x) * 0.0)
    }
}
