//! HMC whose Gaussian part makes no error, so that only the kicks by g = ∇Φ enter the accept test.
//!
//! With V = C that part is a rotation. With any other cycle it is leapfrog, which keeps
//! N(0, C) × N(0, W) exactly for W = V − qVAV = cycle(0; q, 1 − q) and q = h²/4 < 1. A step is
//!
//! ```text
//! v ← v − (h/2) Wg,   v ← v − (h/2) VAx,   x ← x + hv,   v ← v − (h/2) VAx,   v ← v − (h/2) Wg
//! ```
//!
//! The kicks at one position fuse into VAx + Wg = V(g + A(x − qVg)), so that it costs two cycles. The
//! draw of v fuses with the first of them, since a noisy cycle from x gives −VAx and the noise at once.

use std::mem::swap;

use super::{Context, Mover, State, all_lost, drift, kinetic_change};
use crate::Result;
use crate::backend::{Block, Scalars};
use crate::mcmc::Step;
use crate::mcmc::modes::substeps_for;
use crate::noise::Noise;
use crate::splitting::{Input, PassNoise};

/// If it kicks, its states carry g and Cg.
pub(super) struct Rotation {
    pub kicks: bool,
}

impl Mover for Rotation {
    fn carried(&self) -> usize {
        if self.kicks { 2 } else { 0 }
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        cx.phi_with_gradient(state)
    }

    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let (mut v, mut kinetic) = (cx.scratch.like(&from.x)?, Scalars::default());
        cx.draw(noise, &mut v)?;
        if !self.kicks {
            let (sine, cosine) = (step.size * step.count as f64).sin_cos();
            to.x.assign(&[(cosine.into(), &from.x), (sine.into(), &v)]);
            return Ok(kinetic);
        }
        let (mut turned, (sine, cosine)) = (cx.scratch.like(&v)?, step.size.sin_cos());
        for k in 0..step.count {
            let (at, kick) = if k == 0 { (from, 0.5 * step.size) } else { (&*to, step.size) };
            kinetic = kinetic + kinetic_change(&v, at, kick);
            if all_lost(kinetic, from.chains) {
                return Ok(kinetic);
            }
            v.update(1.0, -kick, &at.carried[1]);
            turned.assign(&[(cosine.into(), &at.x), (sine.into(), &v)]);
            v.update(cosine, -sine, &at.x);
            swap(&mut to.x, &mut *turned);
            self.prime(cx, to)?;
        }
        Ok(from.potential - to.potential - kinetic - kinetic_change(&v, to, 0.5 * step.size))
    }
}

/// If it kicks, its states carry g and u = Vg, and note gᵀu, xᵀAu and uᵀAu.
pub(super) struct Split {
    /// Whether the step is an angle. It then takes the leapfrog steps, and scales the kicks, that would
    /// make it [`Rotation`] if V were C.
    pub by_angle: bool,
    pub kicks: bool,
}

impl Mover for Split {
    fn carried(&self) -> usize {
        if self.kicks { 2 } else { 0 }
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        cx.phi_with_gradient(state)?;
        if let [_, u] = &state.carried[..] {
            let mut au = cx.scratch.like(u)?;
            cx.a(u, &mut au)?;
            (state.notes[1], state.notes[2]) = (state.x.dot(&au), u.dot(&au));
        }
        Ok(())
    }

    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let (substeps, h) = if self.by_angle { substeps_for(step.size) } else { (1, step.size) };
        let strength = if self.by_angle { step.size / (step.size / substeps as f64).sin() } else { 1.0 };
        let (q, total, like) = (0.25 * h * h, step.count * substeps, || cx.scratch.like(&from.x));
        let (mut v, mut force, mut shifted, mut kinetic) = (like()?, like()?, like()?, Scalars::default());
        // The energy of a half kick at either end, where `sign` is 1 before the last kick and −1 after the first.
        let end = |at: &State, v: &Block, sign: f64| {
            let ([gu, xau, uau], Some(g)) = (at.notes, at.carried.first()) else { return Scalars::default() };
            (((gu - uau * q) * (0.5 * strength) + xau) * (q * sign) - v.dot(g) * (0.5 * h)) * strength
        };
        for k in 0..total {
            let at = if k == 0 { from } else { &*to };
            let g = at.carried.first().filter(|_| k % substeps == 0);
            if g.is_some() {
                shifted.assign(&[(1.0.into(), &at.x), ((-q * strength).into(), &at.carried[1])]);
            }
            let z = if g.is_some() { &*shifted } else { &at.x };
            if k == 0 {
                if let Some(g) = g {
                    force.assign(&[((-strength).into(), g)]);
                }
                let input = Input { x: Some(z), rhs: g.map(|_| &*force) };
                let noise = PassNoise::new(noise, 1.0, (1.0 - q) / q.max(f64::MIN_POSITIVE));
                cx.frame.cycle().cycle(input, noise, &mut v, cx.scratch)?;
                v.update(0.5 * h, -0.5 * h, z);
                kinetic = end(at, &v, -1.0);
            } else {
                cx.a(z, &mut force)?;
                if let Some(g) = g {
                    force.update(1.0, strength, g);
                }
                let push = &mut shifted;
                cx.v(&force, push)?;
                if let Some(g) = g {
                    kinetic = kinetic + (g.dot(push) * (2.0 * q) - v.dot(g) * h) * strength;
                }
                v.update(1.0, -h, push);
            }
            if all_lost(kinetic, from.chains) {
                return Ok(kinetic);
            }
            drift((k == 0).then_some(from), h, &v, to);
            if k + 1 == total {
                self.prime(cx, to)?;
            } else if (k + 1) % substeps == 0 {
                cx.phi_with_gradient(to)?;
            }
        }
        Ok(from.potential - to.potential - kinetic - end(to, &v, 1.0))
    }
}
