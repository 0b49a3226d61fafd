//! Where chains begin. A bad start moves towards the mean until it will do.

use super::{State, Transition};
use crate::Result;
use crate::backend::{Scalars, Scratch};
use crate::error::require;

/// Halvings of a start's distance from the mean, in search of a finite likelihood.
const RETREATS: usize = 40;

/// Where starts came from, and so what may be done about bad ones.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// Whether they are the user's, who is told if the likelihood is not finite there.
    pub is_given: bool,
    /// Whether the mean is near the mode, and a start that is implausibly far below it is brought in.
    pub is_reined: bool,
}

impl Transition {
    /// The chains from number `first` on, at `positions` in the caller's numbering.
    pub(super) fn start(&self, first: usize, positions: &[f64], origin: Origin, scratch: &Scratch) -> Result<State> {
        let (parts, mut retreats) = (&self.frame().parts, 0);
        let mut state = self.state(positions.len() / self.frame().size(), scratch)?;
        state.x.upload(0, positions, &parts.order, Some(&parts.mean));
        parts.projector.as_ref().map(|projector| projector.project(&mut state.x, scratch)).transpose()?;
        loop {
            self.prime(&mut state, scratch)?;
            let Some(chain) = (0..state.chains).find(|&chain| !state.is_finite(chain)) else {
                let depths = if origin.is_reined { self.depths(&state, scratch)? } else { Scalars::default() };
                if retreats > RETREATS || !(0..state.chains).any(|chain| depths[chain] > 1.0) {
                    return Ok(state);
                }
                state.x.combine(Some(Scalars::from_fn(|chain| if depths[chain] > 1.0 { 0.5 } else { 1.0 })), &[]);
                retreats += 1;
                continue;
            };
            let what = match state.potential[chain] {
                potential if potential.is_finite() => "the gradient is not finite".into(),
                potential => format!("the log-likelihood is {}", -potential),
            };
            require!(!origin.is_given, "{what} at the init of chain {}", first + chain);
            require!(
                retreats <= RETREATS,
                "{what} at the start of chain {}, and at the prior's mean; give an init where it is finite",
                first + chain
            );
            let share = if retreats < RETREATS { 0.5 } else { 0.0 };
            let shares = Scalars::from_fn(|chain| if state.is_finite(chain) { 1.0 } else { share });
            state.x.combine(Some(shares), &[]);
            retreats += 1;
        }
    }

    /// How far each chain's log density is below that at the mean, in units of the most that is plausible.
    /// A log-concave posterior has nearly all its mass within its dimension of the mode.
    fn depths(&self, state: &State, scratch: &Scratch) -> Result<Scalars> {
        let mut mean = scratch.like(&state.x)?;
        mean.copy_from(None);
        let rise = self.energy(&state.x, state.chains, scratch)? - self.energy(&mean, 1, scratch)?[0];
        Ok(rise / (30.0 + 2.0 * self.frame().parts.dimension as f64))
    }
}
