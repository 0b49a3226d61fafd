//! The best ω for a splitting of a given matrix.

use std::sync::Arc;

use super::Loaded;
use super::spectrum::DENSE;
use crate::Result;
use crate::backend::Scratch;
use crate::sparse::Symmetric;
use crate::splitting::Scheme;

/// The ω that gives `scheme` its least spectral radius.
pub(super) fn best(scheme: &Scheme, matrix: &Arc<Symmetric>, scratch: &Scratch) -> Result<f64> {
    let spectrum = |scheme: &Scheme, tolerance| {
        Loaded::new(scheme, matrix, scratch)?.preconditioned("tuning")?.spectrum(tolerance, scratch)
    };
    // The optimum moves on the scale of log(2/ω − 1).
    let omega_at = |t: f64| 2.0 / (1.0 + t.exp());
    let is_small = matrix.size() <= DENSE;
    match scheme {
        Scheme::Ssor(_) => {
            let (evaluations, tolerance) = if is_small { (18, 0.0) } else { (7, 1e-2) };
            let slowness = |t| Ok(-spectrum(&scheme.with_omega(omega_at(t)), tolerance)?.least);
            Ok(omega_at(golden_section(-5.5, 0.5, evaluations, slowness)?.0))
        }
        Scheme::Sor(relaxation) => {
            // Young's formula is exact for consistently ordered matrices, and a good guess for others.
            let least = spectrum(&Scheme::Jacobi(relaxation.clone()).with_omega(1.0), 1e-6)?.least.min(1.0);
            let young = 0.5 * (least * (2.0 - least)).ln();
            if !is_small {
                return Ok(omega_at(young));
            }
            let radius =
                |t| Ok(Loaded::new(&scheme.with_omega(omega_at(t)), matrix, scratch)?.rate(0.0, scratch)?.radius);
            let (found, rate) = golden_section(young - 1.0, young + 1.0, 18, radius)?;
            Ok(omega_at(if rate < radius(young)? { found } else { young }))
        }
        _ => {
            let spectrum = spectrum(&scheme.with_omega(1.0), 1e-6)?;
            // The largest eigenvalue is known from below, and a step that is too long diverges.
            let margin = if is_small { 1.0 } else { 1.0 + 1e-3 * (1.0 - spectrum.least / spectrum.largest).powi(100) };
            Ok(2.0 / (spectrum.least + margin * spectrum.largest))
        }
    }
}

/// The least (argument, value) of a function with one minimum in [`low`, `high`], after so many evaluations.
fn golden_section(
    mut low: f64,
    mut high: f64,
    evaluations: usize,
    mut f: impl FnMut(f64) -> Result<f64>,
) -> Result<(f64, f64)> {
    const SHARE: f64 = 0.381_966_011_250_105_1;
    let first = low + SHARE * (high - low);
    let mut best = (first, f(first)?);
    for _ in 1..evaluations {
        let far = if best.0 - low > high - best.0 { low } else { high };
        let at = best.0 + SHARE * (far - best.0);
        let mut other = (at, f(at)?);
        if other.1 < best.1 {
            std::mem::swap(&mut best, &mut other);
        }
        if other.0 < best.0 { low = other.0 } else { high = other.0 }
    }
    Ok(best)
}
