//! Langevin steps with momentum, whose stationary covariance is exactly A⁻¹, from products with A alone.
//!
//! With eₖ ~ N(0, V) and the spectrum of VA inside [l, u]:
//!
//! ```text
//! xₖ₊₁ = xₖ + β (xₖ − xₖ₋₁) − α V A xₖ + √(α(1 − β)/2) (eₖ + eₖ₊₁)
//! α = 4/(√u + √l)²,  β = ((√u − √l)/(√u + √l))²
//! ```
//!
//! β = 0 is the method of Leimkuhler and Matthews (2013). The error of a variance falls by β a step.
//!
//! A run from rest gives its early noise other weights, which make each variance (1 − Q(λ))/λ, where Q is the
//! Chebyshev polynomial of degree 2k + 1 with Q(0) = 1. No method with k products has a smaller error. The noise
//! wⱼ of step j reaches the end through a Chebyshev polynomial of the second kind, and matching terms gives
//!
//! ```text
//! Var wⱼ ∝ 1,  1 − β + β²,  then (1 − β)(1 − β²ʲ⁻¹);    Cov(wⱼ, wⱼ₊₁) ∝ (1 + β)/2,  then (1 − β)(1 − β²ʲ)/2
//! ```
//!
//! A start x reaches the end as P(VA) x, which adds P² to each variance in equilibrium. With Q ∝ T₂ₖ₊₁(ξ), take
//! P ∝ Tₖ₊₁(ξ) + Tₖ(ξ) and P(0) = 1. Then P² ∝ (1 + ξ)(1 + T₂ₖ₊₁) vanishes wherever Q is least, so that |P² − Q|
//! has the same bound as |Q|.

use std::mem::swap;

use crate::Result;
use crate::backend::{Block, Scratch};
use crate::noise::Noise;
use crate::splitting::{Operator, Preconditioner};

/// A chain's α and β are set for a range wider by this share at each end. At the very ends the recurrence has
/// a double root, and its error would be k² βᵏ. A run needs less, and at the top only.
const MARGIN: f64 = 0.05;

/// The recurrence, as a Markov chain on (xₖ, xₖ₋₁, eₖ) for centred x. Its equilibrium is exact.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// α.
    pub alpha: f64,
    /// β. The mean converges at the rate √β.
    pub beta: f64,
    /// 1 − β, with all its digits.
    friction: f64,
}

impl Recurrence {
    /// That for a spectrum of VA inside [`lower`, `upper`].
    pub fn new(lower: f64, upper: f64) -> Self {
        Self::spanning(lower * (1.0 - MARGIN), upper * (1.0 + MARGIN))
    }

    fn spanning(bottom: f64, top: f64) -> Self {
        let (low, high) = (bottom.sqrt(), top.sqrt());
        let (alpha, beta) = (4.0 / (high + low).powi(2), ((high - low) / (high + low)).powi(2));
        Self { alpha, beta, friction: (alpha * low * high).min(1.0) }
    }

    /// The steps in which the error of a variance falls to this `share` of itself.
    pub fn steps_to(&self, share: f64) -> usize {
        (share.ln() / self.log_beta()).ceil() as usize
    }

    /// Takes a step from (xₖ, xₖ₋₁, eₖ).
    pub fn advance(
        &self,
        operator: &dyn Operator,
        preconditioner: &dyn Preconditioner,
        state: [&mut Block; 3],
        noise: Noise,
        scratch: &Scratch,
    ) -> Result<()> {
        let weight = (self.alpha * self.friction / 2.0).sqrt();
        self.step(Some(operator), preconditioner, state, (noise, [weight; 2]), scratch)
    }

    /// As [`Recurrence::advance`], with these weights on the old noise and the new. With no `operator`, the
    /// place of xₖ₋₁ already holds xₖ₊₁ without its noise.
    fn step(
        &self,
        operator: Option<&dyn Operator>,
        preconditioner: &dyn Preconditioner,
        [x, previous, e]: [&mut Block; 3],
        (noise, [old, new]): (Noise, [f64; 2]),
        scratch: &Scratch,
    ) -> Result<()> {
        let (Self { alpha, beta, .. }, mut work) = (*self, scratch.like(x)?);
        if let Some(operator) = operator {
            let mut gradient = scratch.like(x)?;
            operator.apply(x, &mut gradient, scratch)?;
            preconditioner.precondition(&gradient, &mut work, scratch)?;
            previous.combine(Some((-beta).into()), &[((1.0 + beta).into(), x), ((-alpha).into(), &work)]);
        }
        preconditioner.draw(noise, &mut work, scratch)?;
        previous.combine(Some(1.0.into()), &[(old.into(), e), (new.into(), &work)]);
        swap(e, &mut *work);
        swap(x, previous);
        Ok(())
    }

    fn log_beta(&self) -> f64 {
        if self.beta < 0.5 { self.beta.ln() } else { (-self.friction).ln_1p() }
    }

    /// What is added to Var w₁ so that the noise's covariance stays positive definite however long the run is.
    fn excess(&self) -> f64 {
        (self.beta / 2.0 - 0.25).max(0.0) * self.friction * self.friction
    }

    /// The weights of eⱼ₋₁ and eⱼ in each wⱼ, up to a common factor: the Cholesky factor of their covariance.
    fn weights(self) -> impl Iterator<Item = (f64, f64)> {
        let Self { beta, friction, .. } = self;
        let settled = move |power: f64| -friction * (power * self.log_beta()).exp_m1();
        let second = ((1.0 + beta) / 2.0, (0.75 * friction * friction + self.excess()).sqrt());
        let later = (2u64..).scan(second.1, move |own, step| {
            let shared = settled(2.0 * step as f64 - 2.0) / 2.0 / *own;
            *own = (settled(2.0 * step as f64 - 1.0) - shared * shared).sqrt();
            Some((shared, *own))
        });
        [(0.0, 1.0), second].into_iter().chain(later)
    }
}

/// A run of a fixed number of steps. From zero it makes an independent draw, and its first step takes no product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Langevin {
    /// l, which is positive.
    pub lower: f64,
    /// u. The run diverges if the spectrum passes it by much.
    pub upper: f64,
    /// The number of steps.
    pub steps: usize,
}

impl Langevin {
    /// The shortest run whose [`Langevin::truncation`] is at most `tol`.
    pub fn within(lower: f64, upper: f64, tol: f64) -> Self {
        let mut run = Self { lower, upper, steps: 1 };
        let log_beta = run.recurrence().log_beta();
        while !(run.truncation() <= tol) && run.steps < usize::MAX {
            let more = ((tol / run.truncation()).ln() / log_beta).floor();
            run.steps = run.steps.saturating_add(if more.is_finite() { more.max(1.0) as usize } else { usize::MAX });
        }
        run
    }

    /// The largest relative error in any variance.
    pub fn truncation(&self) -> f64 {
        let (recurrence, steps) = (self.recurrence(), self.steps as f64);
        let power = |exponent: f64| (exponent * recurrence.log_beta()).exp();
        // A bound on αλ times the square of the polynomial that carries the excess to the end.
        let carried = recurrence.alpha * self.lower * steps * steps + 1.0 + (self.upper - self.lower) / self.margin();
        2.0 * power(steps - 0.5) / (1.0 + power(2.0 * steps - 1.0)) + recurrence.excess() * carried * power(steps - 2.0)
    }

    /// Runs into `out`, from `start` or from zero.
    pub fn run(
        &self,
        operator: &dyn Operator,
        preconditioner: &dyn Preconditioner,
        start: Option<&Block>,
        noise: Noise,
        out: &mut Block,
        scratch: &Scratch,
    ) -> Result<()> {
        let (recurrence, mut previous, mut e) = (self.recurrence(), scratch.like(out)?, scratch.like(out)?);
        [&mut *out, &mut previous, &mut e].into_iter().for_each(|block| block.copy_from(None));
        let tail = ((2.0 * self.steps as f64 - 1.0) * recurrence.log_beta()).exp();
        if let Some(start) = start {
            // x₀ ∝ (1 + ξ) x and x₁ = √β x₀, where ξ = (1 + β − αVA)/(2√β).
            let (root, mut gradient) = (recurrence.beta.sqrt(), scratch.like(out)?);
            operator.apply(start, &mut gradient, scratch)?;
            preconditioner.precondition(&gradient, out, scratch)?;
            let scale = (root * (1.0 + root) * (1.0 + tail.sqrt())).recip();
            out.update(-recurrence.alpha * scale, (1.0 + root).powi(2) * scale, start);
            previous.assign(&[(root.into(), out)]);
        }
        let scale = (recurrence.alpha / (1.0 + tail)).sqrt();
        for (step, (shared, own)) in (0..self.steps as u64).zip(recurrence.weights()) {
            let (state, noise) =
                ([&mut *out, &mut previous, &mut e], (noise.child(step), [scale * shared, scale * own]));
            recurrence.step((step > 0).then_some(operator), preconditioner, state, noise, scratch)?;
        }
        Ok(())
    }

    fn margin(&self) -> f64 {
        (MARGIN * self.upper).min(10.0 * self.lower)
    }

    fn recurrence(&self) -> Recurrence {
        Recurrence::spanning(self.lower, self.upper + self.margin())
    }
}
