//! Finite differences of a likelihood: a check of its gradient, and its curvature where none is given.

use std::ops::Range;

use super::Likelihood;
use crate::Result;
use crate::backend::Expansion;
use crate::error::require;
use crate::noise::Stream;

/// Probes are fixed, so that a result depends on the likelihood alone.
const PROBE_KEY: u64 = 0x6772_6164_6965_6e74;
/// A gradient passes if it is right to this share of its length at any of these steps.
const AGREEMENT: f64 = 5e-3;
const STEPS: [f64; 5] = [1e-5, 1e-3, 1e-7, 3e-2, 1e-9];

/// A number of either sign and of size from ½ to 1 for each entry.
fn probe(length: usize, number: u64) -> Vec<f64> {
    let stream = Stream::from_key(PROBE_KEY).child(number);
    (0..length as u64).map(|at| stream.uniform(at) - 0.5).map(|centred| centred + 0.5 * centred.signum()).collect()
}

fn moved(eta: &[f64], distance: f64, direction: &[f64], rows: Range<usize>) -> Vec<f64> {
    let mut point = eta.to_vec();
    rows.for_each(|row| point[row] += distance * direction[row]);
    point
}

/// Refuses a gradient that disagrees with the log-likelihood near `eta`, and names an entry where it does.
///
/// Where the log-likelihood is not finite, or rounding hides its slope, nothing is refused.
pub fn check_gradient(likelihood: &dyn Likelihood, eta: &[f64]) -> Result<()> {
    let (m, direction) = (eta.len(), probe(eta.len(), 0));
    // A user's point is often zero, where kinks lie and mistakes vanish.
    let (eta, mut slope) = (moved(eta, 0.1, &probe(m, 1), 0..m), vec![0.0; m]);
    let value = likelihood.at(&eta, &mut slope)?;
    if value.is_finite() {
        check_sign_of_curvature(likelihood, &eta)?;
    }
    let measured = |step: f64, rows: Range<usize>| -> Result<f64> {
        let at = |distance| likelihood.at(&moved(&eta, distance, &direction, rows.clone()), &mut vec![0.0; m]);
        Ok((at(step)? - at(-step)?) / (2.0 * step))
    };
    let gap = |step: f64, rows: Range<usize>| -> Result<f64> {
        Ok((measured(step, rows.clone())? - rows.map(|row| slope[row] * direction[row]).sum::<f64>()).abs())
    };
    let length = slope.iter().map(|slope| slope * slope).sum::<f64>().sqrt();
    let (mut least, mut best) = (f64::INFINITY, None);
    for step in STEPS {
        let (found, rounding) = (gap(step, 0..m)?, 4.0 * f64::EPSILON * value.abs() / step);
        if found <= AGREEMENT * length {
            return Ok(());
        }
        if found > 100.0 * rounding && found + rounding < least {
            (least, best) = (found + rounding, Some(step));
        } else if found <= rounding && step >= STEPS[1] {
            return Ok(());
        }
    }
    let Some(step) = best.filter(|_| value.is_finite()) else { return Ok(()) };
    let mut rows = 0..m;
    while rows.len() > 1 {
        let (low, high) = (rows.start..rows.start + rows.len() / 2, rows.start + rows.len() / 2..rows.end);
        rows = if gap(step, low.clone())? >= gap(step, high.clone())? { low } else { high };
    }
    let (row, found) = (rows.start, measured(step, rows.clone())? / direction[rows.start]);
    require!(
        false,
        "the likelihood's gradient is wrong: where entry {row} of eta is {:.6}, counting from 0, the gradient there \
         is {:.6e}, and finite differences of the log-likelihood give {found:.6e}",
        eta[row],
        slope[row]
    );
    Ok(())
}

/// Refuses +∂²ℓ/∂ηᵢ² as the curvature. Any other may be a stand-in that the user chose, such as Fisher's information.
fn check_sign_of_curvature(likelihood: &dyn Likelihood, eta: &[f64]) -> Result<()> {
    let Some(given) = likelihood.curvature(eta)? else { return Ok(()) };
    let found = differenced_curvature(likelihood, eta)?;
    let gap: f64 = given.iter().zip(&found).map(|(given, found)| (given + found).abs()).sum();
    let is_negated = gap < 1e-3 * found.iter().map(|found| found.abs()).sum::<f64>();
    require!(!is_negated, "the likelihood's curvature has the wrong sign: it must be minus the second derivative");
    Ok(())
}

/// −∂²ℓ/∂ηᵢ² as given, or else from differences of the gradient.
pub(crate) fn curvature_of(likelihood: &dyn Likelihood, eta: &[f64]) -> Result<Vec<f64>> {
    if let Some(curvature) = likelihood.curvature(eta)? {
        if let Some(row) = curvature.iter().position(|value| !value.is_finite()) {
            require!(false, "entry {row} of the likelihood's curvature is {}, counting from 0", curvature[row]);
        }
        return Ok(curvature);
    }
    differenced_curvature(likelihood, eta)
}

/// The curvature for a step towards the mode. It is positive wherever there is a `slope`, even on a straight stretch.
pub(crate) fn step_weight(curvature: f64, slope: f64) -> f64 {
    curvature.abs().max(1e-6 * (slope * slope).min(1.0))
}

/// Right for a sum of one term an entry, and otherwise right on average.
fn differenced_curvature(likelihood: &dyn Likelihood, eta: &[f64]) -> Result<Vec<f64>> {
    const PROBES: u64 = 2;
    const STEP: f64 = 1e-4;
    let m = eta.len();
    let (mut curvature, mut ahead, mut behind) = (vec![0.0; m], vec![0.0; m], vec![0.0; m]);
    for number in 0..PROBES {
        let mut direction = probe(m, 2 + number);
        direction.iter_mut().zip(eta).for_each(|(entry, eta)| *entry *= (1e-6 * eta.abs()).max(1.0));
        // The edge of a support may be nearer than the step.
        for step in [STEP, 1e-3 * STEP] {
            let there = likelihood.at(&moved(eta, step, &direction, 0..m), &mut ahead)?;
            if (there + likelihood.at(&moved(eta, -step, &direction, 0..m), &mut behind)?).is_finite() {
                let found = (0..m).map(|row| (behind[row] - ahead[row]) / (2.0 * step * direction[row]));
                let pairs = curvature.iter_mut().zip(found).filter(|pair| pair.1.is_finite());
                pairs.for_each(|(sum, found)| *sum += found / PROBES as f64);
                break;
            }
        }
    }
    Ok(curvature)
}

/// Lowers each curvature that holds only over much less than the deviation that it implies, as at a kink, to the
/// one that holds over that deviation.
pub(crate) fn widen(likelihood: &dyn Likelihood, expansions: &mut [Expansion]) -> Result<()> {
    const MOST_ROUNDS: usize = 10;
    let (m, eta) = (expansions.len(), Vec::from_iter(expansions.iter().map(|term| term.centre)));
    let (mut ahead, mut behind, mut direction) = (vec![0.0; m], vec![0.0; m], probe(m, 0));
    for _ in 0..MOST_ROUNDS {
        for (entry, term) in direction.iter_mut().zip(&*expansions) {
            *entry = if term.curvature > 0.0 { term.curvature.powf(-0.5).min(1.0) } else { 0.0 }.copysign(*entry);
        }
        let there = likelihood.at(&moved(&eta, 1.0, &direction, 0..m), &mut ahead)?;
        if !(there + likelihood.at(&moved(&eta, -1.0, &direction, 0..m), &mut behind)?).is_finite() {
            break;
        }
        let mut is_settled = true;
        for (row, term) in expansions.iter_mut().enumerate() {
            let curvature = (behind[row] - ahead[row]) / (2.0 * direction[row]);
            if curvature > 0.0 && curvature < 0.5 * term.curvature {
                (term.slope, term.curvature, is_settled) = (0.5 * (behind[row] + ahead[row]), curvature, false);
            }
        }
        if is_settled {
            break;
        }
    }
    Ok(())
}
