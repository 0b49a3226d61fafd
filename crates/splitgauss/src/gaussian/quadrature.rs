//! The log-determinant by stochastic Lanczos quadrature (Bai, Fahey and Golub 1996), with Â = D^(−½)AD^(−½).
//!
//! For a direction u that is uniform on the subspace, the mean of uᵀ log(Â) u is the mean log eigenvalue. The steps
//! of conjugate gradients from u give uᵀ(Â + t)⁻¹u as a continued fraction, and log λ = ∫ 1/(1 + t) − 1/(λ + t) dt.

use super::loaded::{Diagonal, Projector, Sum, weights};
use super::null_space::span_of;
use super::system::System;
use super::{Estimate, Options};
use crate::backend::{Block, Scratch};
use crate::iterate::ConjugateGradients;
use crate::noise::{Noise, Stream};
use crate::runtime::Watch;
use crate::sparse::{Csr, Order};
use crate::splitting::Operator;
use crate::{Error, Result};

const PROBE_KEY: u64 = 0x6c6f_6764_6574_6572;
const COLUMNS: usize = 8;
/// The least and the most blocks of probes. Small problems get more, since the error is then a larger share.
const BLOCKS: (usize, usize) = (4, 64);
/// Probes are taken until they hold about this many entries.
const PROBE_ENTRIES: usize = 1 << 21;
/// The trapezoid rule in log t has an error of exp(−2π²/step).
const STEP: f64 = 0.5;
/// How far in log t the rule goes past the mean eigenvalue, on each side.
const REACH: f64 = 60.0;

struct Scaled {
    sum: Sum,
    /// D^(−½).
    scales: Block,
}

impl Operator for Scaled {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut scaled = scratch.like(x)?;
        scaled.copy_from(Some(x));
        scaled.scale_rows(&self.scales);
        self.sum.apply(&scaled, y, scratch)?;
        y.scale_rows(&self.scales);
        Ok(())
    }
}

pub(super) fn log_determinant(system: &System, options: &Options, watch: &Watch) -> Result<Estimate> {
    let (n, dimension, backend) = (system.size(), system.dimension() as f64, &*options.backend);
    if dimension == 0.0 {
        return Ok(Estimate { value: 0.0, error: 0.0 });
    }
    let stand_in = super::matrix_free::stand_in(system)?;
    let scales = system.map_rows(|row| stand_in.diagonal()[row].sqrt().recip());
    let removed = system.removed().map(|span| span.rows.multiply(&Csr::from_diagonal(&scales)));
    let removed = span_of(removed.as_ref(), watch)?;
    let rescaling =
        removed.as_ref().zip(system.removed()).map_or(0.0, |(new, old)| new.log_volume - old.gram.log_determinant())
            - 2.0 * system.sum_rows(|row| [scales[row].ln()])[0];
    let projector = Projector::off(removed.as_ref(), backend, &Order::NATURAL)?;
    let sum = Sum::new(backend, &system.precision, &Order::NATURAL)?;
    let operator = Scaled { sum, scales: weights(backend, &scales, &Order::NATURAL)? };

    let (scratch, width) = (Scratch::new(&options.backend, watch), backend.width_for(COLUMNS));
    let blocks = (PROBE_ENTRIES / (n * width)).clamp(BLOCKS.0, BLOCKS.1);
    watch.begin("estimating the determinant", blocks as u64);
    let (mut samples, mut unconverged) = (Vec::new(), 0.0);
    for block in 0..blocks {
        let mut probes = scratch.block(n, width)?;
        probes.add_noise(None, Noise::new(Stream::from_key(PROBE_KEY), (block * width) as u64));
        let clean = |block: &mut Block| projector.iter().try_for_each(|projector| projector.clean(block, &scratch));
        clean(&mut probes)?;
        let mut cg = ConjugateGradients::new(&operator, &Diagonal::IDENTITY, probes, &scratch)?;
        let (mut values, mut change) = (vec![f64::INFINITY; width], f64::INFINITY);
        // The rule's values fall towards the truth, and doubling the steps removes most of what is left.
        while change > 0.1 * standard_error(&values) / (blocks as f64).sqrt() + 1e-12 || !change.is_finite() {
            if cg.iterations > options.max_cycles.saturating_mul(10) {
                return Err(Error::Convergence(format!(
                    "the log-determinant did not settle in {} steps",
                    cg.iterations
                )));
            }
            for _ in 0..(cg.iterations / 2).max(4) {
                cg.advance()?;
                clean(cg.residual_mut())?;
            }
            let next: Vec<f64> = cg.lanczos.iter().map(|column| mean_log(&column.steps)).collect();
            (change, values) = (2.0 * (mean(&values) - mean(&next)).abs(), next);
        }
        unconverged += change / blocks as f64;
        samples.extend(values.iter().zip(&cg.lanczos).map(|(&value, column)| (value, column.steps[0].0.recip())));
        watch.advance(1);
    }
    // With a unit diagonal the mean eigenvalue is 1, so each probe's own mean shows most of its luck.
    let has_unit_diagonal = system.is_plain() && stand_in.diagonal() == system.diagonal();
    let slope = if has_unit_diagonal { slope(&samples) } else { 0.0 };
    let values: Vec<f64> = samples.iter().map(|(value, linear)| value - slope * (linear - 1.0)).collect();
    let error = dimension * standard_error(&values).hypot(unconverged);
    Ok(Estimate { value: rescaling + dimension * mean(&values), error })
}

/// uᵀ log(Â) u by Gauss's rule, from the (α, β) of a run from u.
fn mean_log(steps: &[(f64, f64)]) -> f64 {
    let centre = steps[0].0.recip();
    let resolvent = |t: f64| {
        let mut below = 0.0;
        for at in (1..steps.len()).rev() {
            let ((alpha, beta), above) = (steps[at], steps[at - 1].0);
            below = beta / (above * above) / (alpha.recip() + beta / above + t - below);
        }
        (centre + t - below).recip()
    };
    let points = (REACH / STEP) as i32;
    let nodes = (-points..=points).map(|point| centre * (f64::from(point) * STEP).exp());
    centre.ln() + STEP * nodes.map(|t| t * ((centre + t).recip() - resolvent(t))).sum::<f64>()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn standard_error(values: &[f64]) -> f64 {
    let (centre, count) = (mean(values), values.len() as f64);
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt()
}

/// The least-squares slope of the first of each pair on the second.
fn slope(pairs: &[(f64, f64)]) -> f64 {
    let (y, x): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
    let (y_mean, x_mean) = (mean(&y), mean(&x));
    let spread: f64 = x.iter().map(|x| (x - x_mean).powi(2)).sum();
    if spread > 1e-24 { pairs.iter().map(|(y, x)| (y - y_mean) * (x - x_mean)).sum::<f64>() / spread } else { 0.0 }
}
