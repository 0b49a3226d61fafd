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

use std::mem::swap;

use crate::Result;
use crate::backend::{Block, Lease, Scratch};
use crate::noise::Noise;
use crate::splitting::{Operator, Preconditioner};

/// α and β are set for a range wider by this share at each end. At the very ends the recurrence has
/// a double root, and its error would be k² βᵏ.
const MARGIN: f64 = 0.05;
/// The error's envelope is smooth in λ and largest near the ends, so few points find its maximum.
const GRID: usize = 64;

/// The recurrence's coefficients.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// α.
    pub alpha: f64,
    /// β. The mean converges at the rate √β.
    pub beta: f64,
    /// 1 − β, with all its digits.
    friction: f64,
    /// The bottom of the widened range.
    bottom: f64,
    /// The top of the widened range.
    top: f64,
}

impl Recurrence {
    /// Those for a spectrum of VA inside [`lower`, `upper`].
    pub fn new(lower: f64, upper: f64) -> Self {
        let (bottom, top) = (lower * (1.0 - MARGIN), upper * (1.0 + MARGIN));
        let (low, high) = (bottom.sqrt(), top.sqrt());
        let (alpha, beta) = (4.0 / (high + low).powi(2), ((high - low) / (high + low)).powi(2));
        Self { alpha, beta, friction: alpha * low * high, bottom, top }
    }

    /// Takes a step from (xₖ, xₖ₋₁, eₖ). From rest at zero it needs no `operator`.
    pub fn advance(
        &self,
        operator: Option<&dyn Operator>,
        preconditioner: &dyn Preconditioner,
        [x, previous, e]: [&mut Block; 3],
        noise: Noise,
        scratch: &Scratch,
    ) -> Result<()> {
        let Self { alpha, beta, friction, .. } = *self;
        let (deviation, mut work) = ((alpha * friction / 2.0).sqrt().into(), scratch.like(x)?);
        if let Some(operator) = operator {
            let mut gradient = scratch.like(x)?;
            operator.apply(x, &mut gradient, scratch)?;
            preconditioner.precondition(&gradient, &mut work, scratch)?;
            previous.combine(Some((-beta).into()), &[((1.0 + beta).into(), x), ((-alpha).into(), &work)]);
        }
        preconditioner.draw(noise, &mut work, scratch)?;
        previous.combine(Some(1.0.into()), &[(deviation, e), (deviation, &work)]);
        swap(e, &mut *work);
        swap(x, previous);
        Ok(())
    }

    /// c such that the relative error in this mode's variance after k steps is at most c βᵏ.
    ///
    /// The start enters xₖ as hₖ x₀ − β hₖ₋₁ x₋₁ + s hₖ₋₁ e₀, with hₖ = β^(k/2) sin((k + 1)θ)/sin θ. A run lacks
    /// the variance that this has in equilibrium, and a run from a draw gains (hₖ − β hₖ₋₁)² in its place.
    /// Both are quadratic forms in the sine and cosine of kθ.
    fn envelope(&self, lambda: f64) -> f64 {
        let Self { alpha, beta, friction, bottom, top } = *self;
        let (root, step, share) = (beta.sqrt(), alpha * lambda, (lambda - bottom) / (top - bottom));
        let (cos, sin) = (1.0 - 2.0 * share, 2.0 * (share * (1.0 - share)).sqrt());
        let noise = step * friction / 2.0;
        // 1 less the correlation of successive states.
        let gap = (step - noise) / (1.0 + beta);
        // In hₖ − β hₖ₋₁ = a cos kθ + b sin kθ and hₖ₋₁ = c sin kθ, with a = 1 and β^(k/2) left out.
        let (b, c) = ((cos - root) / sin, 1.0 / (root * sin));
        let cross = beta * gap + noise;
        let own = noise + 2.0 * beta * cross;
        let largest = |xx: f64, xy: f64, yy: f64| (xx + yy).abs() / 2.0 + ((xx - yy) / 2.0).hypot(xy);
        let (xy, yy) = (cross * c, 2.0 * cross * b * c + own * c * c);
        largest(0.0, xy, yy).max(largest(1.0, b + xy, b * b + yy))
    }

    fn worst_envelope(&self, lower: f64, upper: f64) -> f64 {
        let at = |point: usize| (point as f64 / GRID as f64 * std::f64::consts::FRAC_PI_2).sin().powi(2);
        (0..=GRID).map(|point| self.envelope(lower + at(point) * (upper - lower))).fold(0.0, f64::max)
    }

    fn log_beta(&self) -> f64 {
        (-self.friction).ln_1p()
    }
}

/// A run of a fixed number of steps from rest.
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
        let coefficients = Recurrence::new(lower, upper);
        let steps = (tol / coefficients.worst_envelope(lower, upper)).ln() / coefficients.log_beta();
        Self { lower, upper, steps: if steps.is_finite() { steps.ceil().max(1.0) as usize } else { usize::MAX } }
    }

    /// The largest relative error in any variance, for a run from the mean or from an exact draw.
    pub fn truncation(&self) -> f64 {
        let coefficients = Recurrence::new(self.lower, self.upper);
        coefficients.worst_envelope(self.lower, self.upper) * (self.steps as f64 * coefficients.log_beta()).exp()
    }

    /// Runs from `start`, or from zero, into `out`.
    pub fn run(
        &self,
        operator: &dyn Operator,
        preconditioner: &dyn Preconditioner,
        start: Option<&Block>,
        noise: Noise,
        out: &mut Block,
        scratch: &Scratch,
    ) -> Result<()> {
        let mut x = scratch.like(out)?;
        x.copy_from(start);
        let mut chain = LangevinChain::new(self.lower, self.upper, x, scratch)?;
        chain.is_zero = start.is_none();
        (0..self.steps as u64).try_for_each(|step| chain.advance(operator, preconditioner, noise.child(step)))?;
        swap(out, &mut *chain.x);
        Ok(())
    }
}

/// The recurrence as a Markov chain on (xₖ, xₖ₋₁, eₖ), for centred x. Its equilibrium is exact.
pub struct LangevinChain<'a> {
    coefficients: Recurrence,
    scratch: &'a Scratch<'a>,
    x: Lease<'a>,
    previous: Lease<'a>,
    e: Lease<'a>,
    /// Whether x is known to be zero, which saves a product.
    is_zero: bool,
}

impl<'a> LangevinChain<'a> {
    /// A chain at rest at `start`, for a spectrum of VA inside [`lower`, `upper`].
    pub fn new(lower: f64, upper: f64, start: Lease<'a>, scratch: &'a Scratch) -> Result<Self> {
        let (mut previous, mut e) = (scratch.like(&start)?, scratch.like(&start)?);
        previous.copy_from(Some(&start));
        e.copy_from(None);
        Ok(Self { coefficients: Recurrence::new(lower, upper), scratch, x: start, previous, e, is_zero: false })
    }

    /// Takes a step. Each needs its own `noise`.
    pub fn advance(
        &mut self,
        operator: &dyn Operator,
        preconditioner: &dyn Preconditioner,
        noise: Noise,
    ) -> Result<()> {
        let operator = (!std::mem::take(&mut self.is_zero)).then_some(operator);
        let state = [&mut *self.x, &mut *self.previous, &mut *self.e];
        self.coefficients.advance(operator, preconditioner, state, noise, self.scratch)
    }

    /// xₖ.
    pub fn position(&self) -> &Block {
        &self.x
    }
}
