//! pCN and pCNL on any cycle, with no exact draw or solve. With t = (h/2)/(1 + h/4), in (0, 2),
//!
//! ```text
//! y = x + t (cycle(x; 1, 2/t − 1) − x) = x − tVAx + N(0, S),   S = 2tV − t²VAV
//! ```
//!
//! is reversible for the Gaussian. Shifting it by −cSg, with g = ∇Φ(x) and c = 1/(2 − t), changes its
//! density by a factor that is free of S⁻¹:
//!
//! ```text
//! log α = r(x, y) − r(y, x),   r(x, y) = Φ(x) + c (y − x + tVAx)ᵀg + ½ c² gᵀSg
//! ```
//!
//! For V = C these are the proposals of Cotter, Roberts, Stuart and White (2013).

use super::{Context, Mover, State};
use crate::Result;
use crate::backend::Scalars;
use crate::mcmc::Step;
use crate::mcmc::modes::relaxation_of;
use crate::noise::Noise;
use crate::splitting::{Input, PassNoise};

/// With the gradient, its states carry g, u = Vg and VAu, and note gᵀu, xᵀAu and uᵀAu.
pub(super) struct Relaxed {
    pub gradient: bool,
}

impl Mover for Relaxed {
    fn carried(&self) -> usize {
        if self.gradient { 3 } else { 0 }
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        if !self.gradient {
            return cx.phi(state);
        }
        cx.phi_with_gradient(state)?;
        let [g, u, vau] = &mut state.carried[..] else { unreachable!("a state carries three blocks") };
        if cx.frame.is_exact {
            (state.notes[1], state.notes[2]) = (state.x.dot(g), state.notes[0]);
            vau.copy_from(Some(u));
            return Ok(());
        }
        let mut au = cx.scratch.like(u)?;
        cx.a(u, &mut au)?;
        (state.notes[1], state.notes[2]) = (state.x.dot(&au), u.dot(&au));
        cx.v(&au, vau)
    }

    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let (t, c) = (relaxation_of(step.size), 0.5 + 0.125 * step.size);
        let noise = PassNoise::new(noise, 1.0, 4.0 / step.size);
        cx.frame.cycle().cycle(Input { x: Some(&from.x), rhs: None }, noise, &mut to.x, cx.scratch)?;
        to.x.update(t, 1.0 - t, &from.x);
        if let [_, u, vau] = &from.carried[..] {
            to.x.combine(Some(1.0.into()), &[((-2.0 * c * t).into(), u), ((c * t * t).into(), vau)]);
        }
        self.prime(cx, to)?;
        let r = |from: &State, to: &State| match (from.carried.first(), from.notes) {
            (Some(g), [gu, xau, uau]) => {
                from.potential + (to.x.dot(g) - from.x.dot(g) + xau * t) * c + (gu - uau * (0.5 * t)) * (c * c * t)
            }
            (None, _) => from.potential,
        };
        Ok(r(from, to) - r(to, from))
    }
}
