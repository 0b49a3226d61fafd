//! Leapfrog on the whole potential U = ½ xᵀAx + Φ, with g = ∇U and a velocity v ~ N(0, V):
//!
//! ```text
//! v ← v − (ε/2) Vg,   x ← x + εv,   v ← v − (ε/2) Vg
//! ```
//!
//! HMC takes ε = h. Langevin's step is the same one with ε = √h and a fresh velocity, and the ratio
//! of several is that of their paths' densities. With Φ = 0 both sample Ã = A − (ε²/4) AVA, and the
//! energy error is (ε²/8) gᵀVg at the end less the same at the start.

use super::{Context, Mover, State, all_lost, drift, kinetic_change};
use crate::Result;
use crate::backend::Scalars;
use crate::mcmc::Step;
use crate::noise::Noise;

/// Its states carry g and then Vg, unless that is g.
pub(super) struct Leapfrog {
    /// Whether each step has a fresh velocity.
    pub refreshes: bool,
    pub is_identity: bool,
}

impl Leapfrog {
    /// Sets g and Vg, and U if there is a Φ.
    fn force(&self, cx: Context, state: &mut State) -> Result<()> {
        let (g, rest) = state.carried.split_first_mut().expect("a state carries g");
        cx.a(&state.x, g)?;
        if let Some(potential) = cx.potential {
            let mut slope = cx.scratch.like(g)?;
            state.potential =
                potential.evaluate(&state.x, state.chains, Some(&mut slope), cx.scratch)? + state.x.dot(g) * 0.5;
            g.update(1.0, 1.0, &slope);
        }
        rest.first_mut().map_or(Ok(()), |vg| cx.v(g, vg))
    }
}

impl Mover for Leapfrog {
    fn carried(&self) -> usize {
        if self.is_identity { 1 } else { 2 }
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        self.force(cx, state)?;
        state.notes[0] = state.carried[0].dot(&state.carried[self.carried() - 1]);
        Ok(())
    }

    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let epsilon = if self.refreshes { step.size.sqrt() } else { step.size };
        let (mut v, mut kinetic, has_phi) = (cx.scratch.like(&from.x)?, Scalars::default(), cx.potential.is_some());
        for k in 0..step.count {
            let (at, is_fresh) = (if k == 0 { from } else { &*to }, k == 0 || self.refreshes);
            if is_fresh {
                if has_phi && k > 0 {
                    kinetic = kinetic + kinetic_change(&v, at, 0.5 * epsilon);
                }
                cx.draw(noise.child(k as u64), &mut v)?;
            }
            let kick = if is_fresh { 0.5 * epsilon } else { epsilon };
            if has_phi {
                kinetic = kinetic + kinetic_change(&v, at, kick);
                if all_lost(kinetic, from.chains) {
                    return Ok(kinetic);
                }
            }
            v.update(1.0, -kick, &at.carried[self.carried() - 1]);
            drift((k == 0).then_some(from), epsilon, &v, to);
            if has_phi || k + 1 == step.count { self.prime(cx, to)? } else { self.force(cx, to)? }
        }
        Ok(if has_phi {
            from.potential - to.potential - kinetic - kinetic_change(&v, to, 0.5 * epsilon)
        } else {
            (from.notes[0] - to.notes[0]) * (0.125 * epsilon * epsilon)
        })
    }
}
