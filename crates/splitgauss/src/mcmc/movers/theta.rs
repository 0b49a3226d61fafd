//! The θ-method, and Crank-Nicolson with the gradient g = ∇Φ (Cotter, Roberts, Stuart and White 2013):
//!
//! ```text
//! (I + θ(h/2) VA)(y − x) = −(h/2) V(Ax + g) + N(0, hV),   log α = r(x, y) − r(y, x)
//! r(x, y) = Φ(x) + (½ − θ)(h/4) xᵀAVAx + ½ (y − x)ᵀg + (h/8) (VA(x + y) + Vg)ᵀg
//! ```
//!
//! The terms in g hold for θ = ½.

use std::sync::Arc;

use super::{Context, Mover, State};
use crate::backend::{Block, Matrix, Scalars, Scratch, Triangular};
use crate::factor::{Factor, Symbolic, estimate};
use crate::mcmc::tuning::Tuning;
use crate::mcmc::{Frame, Step};
use crate::noise::Noise;
use crate::runtime::memory;
use crate::sparse::{Csr, Symmetric};
use crate::{Error, Result};

/// The solve's relative residual in the norm of A, which bounds its error: far under what a chain can see.
const ACCURACY: f64 = 1e-12;
const MOST_ITERATIONS: usize = 100_000;
/// A factor with more entries than this for each of the matrix's is no faster than conjugate gradients.
const MOST_FILL: f64 = 25.0;

/// The factor of I + θ(h/2) A for one step h, with the maps into its order and back.
pub(super) struct Factored {
    h: f64,
    triangle: Box<dyn Triangular>,
    maps: [Box<dyn Matrix>; 2],
}

impl Factored {
    /// That of the tuning's step, if V = I, the chain is to keep that step, and a factor is cheap.
    pub fn new(frame: &Frame, theta: f64, tuning: &Tuning, has_phi: bool, scratch: &Scratch) -> Result<Option<Self>> {
        let (backend, watch, h) = (scratch.backend(), scratch.watch(), tuning.step.size);
        let is_wanted = theta > 0.0 && tuning.jitter == 0.0 && !(has_phi && tuning.cap.is_some()) && backend.is_host();
        let Some(matrix) = frame.matrix.as_ref().filter(|_| is_wanted) else { return Ok(None) };
        let cost = estimate(matrix);
        if cost.entries > MOST_FILL * matrix.nnz() as f64 || memory::ensure_fits(2.0 * cost.bytes, "").is_err() {
            return Ok(None);
        }
        let identity = Csr::identity(matrix.size());
        let shifted = Symmetric::trusted(matrix.add(0.5 * theta * h, &identity, 1.0));
        let factor = Factor::new(Arc::new(Symbolic::new(&shifted, watch)?), &shifted, watch)?;
        let rows = factor.symbolic().order().iter().map(|&unknown| frame.parts.order.position(unknown as usize) as u32);
        let forth = Csr::selection(&rows.collect::<Vec<_>>(), matrix.size());
        let back = backend.matrix(Arc::new(forth.transpose()))?;
        Ok(Some(Self {
            h,
            maps: [backend.matrix(Arc::new(forth))?, back],
            triangle: backend.triangle(Arc::new(factor))?,
        }))
    }

    fn solve(&self, x: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut ordered = scratch.like(x)?;
        self.maps[0].apply(x, &mut ordered);
        self.triangle.solve_lower(&mut ordered);
        self.triangle.solve_transpose(&mut ordered);
        self.maps[1].apply(&ordered, x);
        Ok(())
    }
}

/// Its states carry g and Vg if it uses them, and then VAx. Their second note is xᵀAVAx.
pub(super) struct Theta {
    pub theta: f64,
    pub gradient: bool,
    pub factored: Option<Factored>,
}

impl Theta {
    fn r(&self, h: f64, from: &State, to: &State, change: &Block, sign: f64) -> Scalars {
        let r = from.potential + from.notes[1] * ((0.5 - self.theta) * 0.25 * h);
        let ([g, _, vax], [_, _, vay]) = (&from.carried[..], &to.carried[..]) else { return r };
        r + change.dot(g) * (0.5 * sign) + (vax.dot(g) + vay.dot(g) + from.notes[0]) * (0.125 * h)
    }
}

impl Mover for Theta {
    fn carried(&self) -> usize {
        if self.gradient { 3 } else { 1 }
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        if self.gradient {
            cx.phi_with_gradient(state)?
        } else {
            cx.phi(state)?
        }
        let (mut ax, vax) = (cx.scratch.like(&state.x)?, &mut state.carried[self.carried() - 1]);
        cx.a(&state.x, &mut ax)?;
        cx.v(&ax, vax)?;
        state.notes[1] = ax.dot(vax);
        Ok(())
    }

    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        let (h, mut change) = (step.size, cx.scratch.like(&from.x)?);
        cx.draw(noise, &mut change)?;
        change.update(h.sqrt(), -0.5 * h, &from.carried[self.carried() - 1]);
        if self.gradient {
            change.update(1.0, -0.5 * h, &from.carried[1]);
        }
        if let Some(factored) = self.factored.as_ref().filter(|factored| factored.h == h) {
            factored.solve(&mut change, cx.scratch)?;
        } else if self.theta > 0.0 {
            solve_shifted(cx, 0.5 * self.theta * h, from.chains, &mut change)?;
        }
        super::drift(Some(from), 1.0, &change, to);
        self.prime(cx, to)?;
        Ok(self.r(h, from, to, &change, 1.0) - self.r(h, to, from, &change, -1.0))
    }
}

/// `x` ← (I + c VA)⁻¹ `x`, by conjugate gradients in the inner product of A, where that is self-adjoint.
fn solve_shifted(cx: Context, c: f64, chains: usize, x: &mut Block) -> Result<()> {
    if cx.frame.is_exact {
        x.combine(Some((1.0 + c).recip().into()), &[]);
        return Ok(());
    }
    let like = || cx.scratch.like(x);
    let (mut r, mut p, mut ap, mut work) = (like()?, like()?, like()?, like()?);
    r.copy_from(Some(x));
    x.copy_from(None);
    let (mut first, mut last) = (Scalars::default(), None);
    for _ in 0..MOST_ITERATIONS {
        cx.a(&r, &mut work)?;
        let energy = r.dot(&work);
        first = last.map_or(energy, |_| first);
        let is_live = |chain: usize| chain < chains && energy[chain] > ACCURACY * ACCURACY * first[chain];
        let where_live = |ratio: Scalars| Scalars::from_fn(|chain| if is_live(chain) { ratio[chain] } else { 0.0 });
        if !(0..chains).any(is_live) {
            // A column that overflowed was never solved, and must not pass for a step of zero.
            x.combine(Some(Scalars::from_fn(|chain| if first[chain].is_finite() { 1.0 } else { f64::NAN })), &[]);
            return Ok(());
        }
        let beta = last.map(|last: Scalars| where_live(energy / last));
        p.combine(beta, &[(1.0.into(), &r)]);
        ap.combine(beta, &[(1.0.into(), &work)]);
        cx.v(&ap, &mut work)?;
        work.update(c, 1.0, &p);
        let alpha = where_live(energy / ap.dot(&work));
        x.update(1.0, alpha, &p);
        r.update(1.0, -alpha, &work);
        last = Some(energy);
    }
    Err(Error::Convergence(format!(
        "an implicit step was not solved in {MOST_ITERATIONS} iterations; take a smaller step_size or a preconditioner"
    )))
}
