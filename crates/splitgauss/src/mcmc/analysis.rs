//! What a splitting or a proposal will do on a Gaussian, without running it.

use std::fmt;

use super::modes::{Family, over_jitter};
use super::tuning::Tuning;
use super::{Frame, Kernel, Operators, Proposal};
use crate::backend::Scratch;
use crate::iterate::{Density, Spectrum};
use crate::splitting::{Scheme, significant};
use crate::{Gaussian, Result};

/// The relative accuracy of the least eigenvalue.
const TOLERANCE: f64 = 1e-7;
/// Eigenvalues tried between the extremes, where the true ones are too many to find.
const SCAN: usize = 2000;

/// The predictions for one kernel. They hold in equilibrium, with λ an eigenvalue of VA. It prints as a table.
#[derive(Clone)]
pub struct Analysis {
    /// The kernel, with the best step, step count and ω filled in where they were left out.
    pub kernel: Kernel,
    /// The spectral radius of G = M⁻¹N. With no accept test the mean converges at this rate, and the covariance at its square.
    pub rate: f64,
    /// The rate under Chebyshev acceleration, if M is symmetric and positive definite.
    pub chebyshev_rate: Option<f64>,
    /// The extremes of λ, if V is symmetric.
    pub spectrum: Option<Spectrum>,
    /// The share of proposals that are accepted.
    pub acceptance: f64,
    /// The mean squared jump of the slowest mode, whose variance is 1/λ: acceptance × ((1 − G)²/λ + (1 − G²)/λ̃).
    pub jump: Option<f64>,
    /// The largest relative error in the variance of any linear functional. It is zero with an accept test.
    pub bias: f64,
    /// The iterations for each effective draw of the slowest mode.
    pub autocorrelation_time: f64,
    /// The matrix entries that an iteration reads, in units of a product with A, where that is known.
    pub work: Option<f64>,
    /// M, N and Ã.
    pub operators: Operators,
}

/// Analyses a kernel; [`Kernel::gibbs`] makes one of a splitting. One that diverges has a rate over 1.
pub fn analyze(gaussian: &Gaussian, kernel: &Kernel) -> Result<Analysis> {
    analyze_within(gaussian, kernel, TOLERANCE)
}

pub(super) fn analyze_within(gaussian: &Gaussian, kernel: &Kernel, tolerance: f64) -> Result<Analysis> {
    kernel.check()?;
    gaussian.prepare()?;
    gaussian.options().runtime.run(|watch| {
        let scratch = Scratch::new(&gaussian.options().backend, watch);
        let mut frame = Frame::new(gaussian, kernel, &scratch)?;
        let spectrum = frame.is_symmetric().then(|| frame.spectrum(tolerance, &scratch)).transpose()?;
        if let Some(spectrum) = spectrum.filter(|_| frame.parts.spectrum.0 == 0.0 && kernel.proposal.has_step()) {
            frame.parts.spectrum = (spectrum.least, spectrum.largest);
        }
        let tuning = Tuning::new(kernel, &frame, true, None, &scratch)?;
        let needs_density = !tuning.family.is_unbiased() || (kernel.proposal.is_hamiltonian() && !frame.is_exact);
        let density = needs_density.then(|| frame.problem().density(&scratch)).transpose()?;
        let radius = match &frame.loaded {
            Some(loaded) if spectrum.is_none() => loaded.radius(&gaussian.sweep_matrix()?, tolerance, &scratch)?,
            _ => 0.0,
        };
        let mut analysis = Analysis {
            kernel: tuning.settled(kernel, tuning.step, &frame),
            rate: radius,
            chebyshev_rate: None,
            spectrum,
            acceptance: 1.0,
            jump: None,
            bias: 0.0,
            autocorrelation_time: autocorrelation_time(radius),
            work: work(&tuning, &frame, spectrum, gaussian),
            operators: Operators::new(gaussian, frame, tuning.family, tuning.step),
        };
        if let Some(spectrum) = spectrum {
            analysis.predict(&tuning, spectrum, density.as_ref());
        }
        Ok(analysis)
    })
}

/// That of a mode whose autocorrelations fall by this factor.
fn autocorrelation_time(factor: f64) -> f64 {
    if factor < 1.0 { (1.0 + factor) / (1.0 - factor) } else { f64::INFINITY }
}

impl Analysis {
    fn predict(&mut self, tuning: &Tuning, spectrum: Spectrum, density: Option<&Density>) {
        let (&Tuning { family, step, jitter, .. }, Spectrum { least, largest }) = (tuning, spectrum);
        let eigenvalues: Vec<f64> = match density {
            Some(density) if density.resolved => density.nodes.iter().map(|node| node.0).collect(),
            _ => (0..=SCAN).map(|k| least * (largest / least).powf(k as f64 / SCAN as f64)).collect(),
        };
        let gaps = eigenvalues.iter().map(|&lambda| family.mean_gap(step, jitter, lambda));
        let (low, high) =
            gaps.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), gap| (low.min(gap), high.max(gap)));
        let gaps = Spectrum { least: low, largest: high };
        (self.rate, self.chebyshev_rate) =
            (gaps.rate(), (low > 0.0 && high.is_finite()).then(|| gaps.chebyshev_rate()));
        let tested = density.filter(|_| !family.is_unbiased() && self.kernel.proposal != Proposal::Ula);
        let acceptance = |step| tested.map_or(1.0, |density| family.acceptance(step, density));
        self.acceptance = over_jitter(step, jitter, acceptance);
        let jump = |step| {
            Some(acceptance(step)).filter(|&rate| rate > 0.0).map_or(0.0, |rate| rate * family.mode(step, least).jump())
        };
        self.jump = Some(over_jitter(step, jitter, jump) / least);
        let slowed = Spectrum { least: self.acceptance * low, largest: self.acceptance * high };
        self.autocorrelation_time = autocorrelation_time(if self.acceptance > 0.0 { slowed.rate() } else { 1.0 });
        if self.kernel.proposal == Proposal::Ula {
            // A random step has E h² = (1 + jitter²/3) h².
            let defect = family.mode(step, largest).defect * (1.0 + jitter * jitter / 3.0);
            self.bias = if defect < 1.0 { defect / (1.0 - defect) } else { f64::INFINITY };
        }
        if let Some(recurrence) = tuning.recurrence() {
            self.rate = recurrence.beta.sqrt();
            (self.chebyshev_rate, self.autocorrelation_time) = (Some(self.rate), autocorrelation_time(self.rate));
        }
    }
}

/// The entries that an iteration reads, in units of those of A.
fn work(tuning: &Tuning, frame: &Frame, spectrum: Option<Spectrum>, gaussian: &Gaussian) -> Option<f64> {
    let v = match &frame.loaded {
        Some(loaded) => {
            let visited = loaded
                .levels
                .iter()
                .map(|level| level.visits as f64 * (level.entries + level.interpolation_entries) as f64);
            let passes = match loaded.scheme {
                Scheme::Custom(_) => return None,
                Scheme::Ssor(_) | Scheme::Multigrid | Scheme::Chebyshev { .. } => 2.0,
                Scheme::Cholesky => 1.0,
                _ => f64::from(tuning.family == Family::Gibbs),
            };
            passes * visited.sum::<f64>() / gaussian.precision().sparse()?.nnz() as f64
        }
        None if frame.is_identity => 0.0,
        None => return None,
    };
    // A draw from a polynomial cycle skips its first run.
    let is_polynomial = frame.loaded.as_ref().is_some_and(|loaded| matches!(loaded.scheme, Scheme::Chebyshev { .. }));
    let draw = if is_polynomial { 0.5 * v } else { v };
    let (h, count) = (tuning.step.size, tuning.step.count as f64);
    Some(match tuning.family {
        Family::Gibbs | Family::Relaxed { .. } | Family::Rotation => v,
        Family::Langevin | Family::Momentum => count * (1.0 + v + draw),
        Family::Hamiltonian => draw + count * (1.0 + v),
        Family::Split { .. } => count * (1.0 + v) - 1.0,
        Family::Theta { theta, .. } => {
            let Spectrum { least, largest } = spectrum?;
            let shifted = Spectrum { least: 2.0 + theta * h * least, largest: 2.0 + theta * h * largest };
            draw + (1.0 + v) * (2.0 + (1e-12f64.ln() / shifted.chebyshev_rate().ln()).min(frame.size() as f64))
        }
    })
}

impl Analysis {
    /// The splitting, or the proposal with its preconditioner.
    pub fn name(&self) -> String {
        match (self.kernel.proposal, &self.kernel.preconditioner) {
            (Proposal::Gibbs, Some(scheme)) => scheme.to_string(),
            (proposal, None | Some(Scheme::Richardson { omega: Some(1.0) })) => proposal.to_string(),
            (proposal, Some(scheme)) => format!("{proposal} on {scheme}"),
        }
    }
}

impl fmt::Display for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "method                {}", self.name())?;
        let lines = [
            ("step size", self.kernel.step_size),
            ("steps", self.kernel.n_steps.map(|count| count as f64)),
            ("jitter", self.kernel.jitter.filter(|&jitter| jitter > 0.0)),
            ("rate", Some(self.rate)),
            ("Chebyshev rate", self.chebyshev_rate),
            ("acceptance", Some(self.acceptance)),
            ("jump", self.jump),
            ("bias", Some(self.bias)),
            ("autocorrelation time", Some(self.autocorrelation_time)),
        ];
        lines
            .iter()
            .try_for_each(|(name, value)| value.map_or(Ok(()), |value| write!(f, "\n{name:22}{}", significant(value))))
    }
}
