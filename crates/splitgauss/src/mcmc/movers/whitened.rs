//! Rotations and kicks in z = Lᵀx, where a factor makes the Gaussian standard. A step takes two triangular
//! solves, and a velocity none.
//!
//! A rotation by h is a leapfrog step with drift sin h and spring 2 tan(h/2), which takes fewer passes.

use super::{Context, Mover, State};
use crate::Result;
use crate::backend::{Block, Scalars, Triangular};
use crate::mcmc::Step;
use crate::noise::Noise;
use crate::splitting::PassNoise;

/// Its states carry z and L⁻¹∇Φ, and a start notes the length of that, which must be finite.
pub(super) struct Whitened(pub Box<dyn Triangular>);

impl Whitened {
    /// The angle past which the spring is too stiff to be accurate.
    pub const WIDEST: f64 = 2.5;

    /// Sets Φ and its gradient, from x.
    fn force(&self, cx: Context, state: &mut State) -> Result<()> {
        let (potential, gradient) = (cx.potential.expect("only a posterior is whitened"), &mut state.carried[1]);
        state.potential = potential.evaluate(&state.x, state.chains, Some(gradient), cx.scratch)?;
        self.0.solve_lower(gradient);
        Ok(())
    }
}

impl Mover for Whitened {
    fn carried(&self) -> usize {
        2
    }

    fn remembered(&self) -> usize {
        1
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        cx.a(&state.x, &mut state.carried[0])?;
        self.0.solve_lower(&mut state.carried[0]);
        self.force(cx, state)?;
        state.notes[0] = state.carried[1].dot(&state.carried[1]);
        Ok(())
    }

    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let (h, mut v) = (step.size, cx.scratch.like(&from.x)?);
        v.add_noise(None, PassNoise::new(noise, 0.0, 1.0).backward);
        let energy =
            |state: &State, v: &Block| state.potential + (state.carried[0].dot(&state.carried[0]) + v.dot(v)) * 0.5;
        let kick = |state: &State, share: f64, v: &mut Block| {
            let (spring, strength) = (-2.0 * share * (0.5 * h).tan(), -share * h);
            v.combine(Some(1.0.into()), &[(spring.into(), &state.carried[0]), (strength.into(), &state.carried[1])]);
        };
        let before = energy(from, &v);
        kick(from, 0.5, &mut v);
        to.carried[0].assign(&[(1.0.into(), &from.carried[0]), (h.sin().into(), &v)]);
        for k in 1..=step.count {
            to.x.copy_from(Some(&to.carried[0]));
            self.0.solve_transpose(&mut to.x);
            self.force(cx, to)?;
            if super::all_lost(to.potential, from.chains) {
                return Ok(to.potential);
            }
            kick(to, if k < step.count { 1.0 } else { 0.5 }, &mut v);
            if k < step.count {
                to.carried[0].update(1.0, h.sin(), &v);
            }
        }
        Ok(before - energy(to, &v))
    }
}
