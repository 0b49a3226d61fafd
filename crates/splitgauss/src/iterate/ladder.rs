//! A Chebyshev run that needs noise in its first two cycles only.
//!
//! With t = 1 − τλ for an eigenvalue λ of VA, the run's error polynomial is P = Tₖ(t/s)/Tₖ(1/s), and its noise
//! must supply (1 − P²)/λ. Now (1 − P²)/(1 − t²) has no real root, so it is a sum of two squares, q₁² + γ²q₂².
//! Its roots lie on an ellipse, as a Chebyshev filter's poles do, and q₁ and q₂ follow from that filter's ladder:
//!
//! ```text
//! y₁ = t x + e₁,   y₂ = t y₁ + c₂ x + γ e₂,   yⱼ₊₁ = t yⱼ − bⱼ₋₁ yⱼ₋₁ + cⱼ₊₁ x
//! ```
//!
//! Each e is τ times the noise of cycle(·; 1, l). With a = π/2k, r² = 1 − s² and gⱼ = r² + s² sin² ja:
//!
//! ```text
//! γ = r cot a,   bⱼ = gⱼ cos (j − 1)a cos (j + 1)a / (sin (2j − 1)a sin (2j + 1)a)
//! ```
//!
//! The c, which are zero at odd steps, make the start x come out as P x. So the result has the very
//! distribution of [`Chebyshev::run`], and normals, a third of a noisy cycle's time, are needed twice and not k times.

use std::f64::consts::FRAC_PI_2;
use std::mem::swap;

use super::Chebyshev;
use crate::Result;
use crate::backend::{Block, Scratch};
use crate::noise::Noise;
use crate::splitting::{Cycle, Input, PassNoise};

/// yⱼ₊₁ = `ahead` · (t yⱼ + noise) − `behind` · yⱼ₋₁ + `start` · x, scaled so that the last y is the result.
#[derive(Clone, Copy)]
struct Rung {
    ahead: f64,
    behind: f64,
    start: f64,
    /// The noise's variance, in units of that of e.
    variance: f64,
}

impl Chebyshev {
    /// As [`Chebyshev::run`] with no right-hand side, from `start` or from zero, and with far fewer normals.
    pub fn draw(
        &self,
        cycle: &dyn Cycle,
        start: Option<&Block>,
        noise: Noise,
        out: &mut Block,
        scratch: &Scratch,
    ) -> Result<()> {
        let (l, tau) = (self.lower, 2.0 / (1.0 + self.lower));
        if self.cycles <= 2 {
            return self.run(cycle, Input { x: start, rhs: None }, noise, out, scratch);
        }
        let (mut previous, mut next) = (scratch.like(out)?, scratch.like(out)?);
        for (j, rung) in self.rungs().enumerate() {
            let current = if j == 0 { start } else { Some(&*out) };
            let noise = PassNoise::new(noise.child(j as u64), rung.variance, l * rung.variance);
            cycle.cycle(Input { x: current, rhs: None }, noise, &mut next, scratch)?;
            let (mut terms, mut count) = ([(0.0.into(), &*out); 3], 0);
            for (scale, block) in
                [(rung.ahead * (1.0 - tau), current), (-rung.behind, Some(&*previous)), (rung.start, start)]
            {
                if let Some(block) = block.filter(|_| scale != 0.0) {
                    (terms[count], count) = ((scale.into(), block), count + 1);
                }
            }
            next.combine(Some((rung.ahead * tau).into()), &terms[..count]);
            swap(&mut *previous, out);
            swap(out, &mut *next);
        }
        Ok(())
    }

    fn rungs(&self) -> impl Iterator<Item = Rung> + use<> {
        let (l, k, a) = (self.lower, self.cycles, FRAC_PI_2 / self.cycles as f64);
        let (s, r) = ((1.0 - l) / (1.0 + l), 2.0 * l.sqrt() / (1.0 + l));
        let sin = move |j: usize| (j as f64 * a).sin();
        // Near a right angle, the sine of the rest keeps its digits.
        let cos = move |j: usize| sin(k - j);
        let g = move |j: usize| r * r + (s * sin(j)).powi(2);
        // The monic Tₖ(t/s) is hᵏ times `remainder` at t = 1. Dividing each step by h keeps y from underflowing.
        let (h, remainder) = ((1.0 + r) / 2.0, 1.0 + ((1.0 - r) / (1.0 + r)).powf(k as f64));
        let mut c = 0.0;
        (1..=k).map(move |j| {
            c = match j {
                2 => (r * r * cos(2) / sin(1).powi(2) - s * s) / (2.0 * h * h),
                4 => (g(1) / (2.0 * h * h * sin(1))).powi(2) * cos(3) / (sin(2) * sin(3)),
                _ if j % 2 == 1 => c,
                _ => {
                    let denominator = h * h * sin(j) * sin(2 * j - 7) * sin(2 * j - 5);
                    c * g(j - 3) * sin(j - 5) * cos(j - 2) * cos(j - 1) / denominator
                }
            };
            let b = if j > 2 { g(j - 2) * cos(j - 3) * cos(j - 1) / (sin(2 * j - 5) * sin(2 * j - 3)) } else { 0.0 };
            let scale = if j == k { remainder.recip() } else { 1.0 };
            Rung {
                ahead: scale / h,
                behind: scale * b / (h * h),
                start: if j % 2 == 0 { scale * c } else { 0.0 },
                variance: [1.0, (r * cos(1) / sin(1) / h).powi(2), 0.0][(j - 1).min(2)],
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Chebyshev;

    /// What the start, e₁ and e₂ are multiplied by in a mode whose t is given.
    fn gains(run: Chebyshev, t: f64) -> [f64; 3] {
        let (mut previous, mut current) = ([0.0; 3], [1.0, 0.0, 0.0]);
        for (j, rung) in run.rungs().enumerate() {
            let next = [0, 1, 2].map(|source| {
                let noise = if source == j + 1 { rung.variance.sqrt() } else { 0.0 };
                let start = if source == 0 { rung.start } else { 0.0 };
                rung.ahead * (t * current[source] + noise) - rung.behind * previous[source] + start
            });
            (previous, current) = (current, next);
        }
        current
    }

    #[test]
    fn every_mode_gets_the_chebyshev_polynomial_and_the_rest_of_its_variance() {
        for lower in [1e-8, 1e-5, 1e-3, 0.05, 0.3, 0.9, 0.999_999, 1.0] {
            let natural = [1e-2, 1e-6, 1e-14].map(|tol| Chebyshev::within(lower, tol).cycles);
            for cycles in (3..40).chain(natural).filter(|&cycles| cycles > 2) {
                let (run, s) = (Chebyshev { lower, cycles }, (1.0 - lower) / (1.0 + lower));
                let below = (0..4).map(|k| lower * f64::from(k) / 4.0);
                for lambda in below.chain((0..=40).map(|k| lower.powf(f64::from(k) / 40.0))) {
                    let t = 1.0 - 2.0 * lambda / (1.0 + lower);
                    let (mut previous, mut p, mut w) = (1.0, t, 2.0);
                    for _ in 1..cycles {
                        w = 1.0 / (1.0 - s * s * w / 4.0);
                        (previous, p) = (p, w * t * p + (1.0 - w) * previous);
                    }
                    let ([start, first, second], within) = (gains(run, t), 1e-13 + 1e-15 * (cycles * cycles) as f64);
                    assert!((start - p).abs() < within, "{run:?} at {lambda}: {start} for {p}");
                    let variance = (1.0 - t * t) * (first * first + second * second);
                    assert!((variance + p * p - 1.0).abs() < within, "{run:?} at {lambda}: {variance} beside {p}");
                }
            }
        }
    }
}
