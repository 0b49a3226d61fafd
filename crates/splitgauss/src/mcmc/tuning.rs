//! The step and the step count that the spectrum of VA calls for.

use std::f64::consts::FRAC_PI_2;

use super::modes::{Family, over_jitter};
use super::{Frame, Kernel, Proposal, Step};
use crate::Result;
use crate::backend::Scratch;
use crate::error::require;
use crate::iterate::{Density, Recurrence, Spectrum};
use crate::splitting::significant;

/// A quarter turn makes the slowest mode independent of where it was.
const PATH: f64 = FRAC_PI_2;
/// Enough to keep a tuned trajectory from returning any mode to its start.
const JITTER: f64 = 0.2;
/// The share of the stable range that a tuned step may use.
const MARGIN: f64 = 0.95;
/// The relative error in a variance that a tuned unadjusted chain may have.
const UNADJUSTED_BIAS: f64 = 0.01;
/// A posterior that is wider than its Gaussian may lengthen the path by a factor in this range.
const LENGTHENING: [f64; 2] = [1.25, 4.0];
/// The least share of a quarter turn that a posterior's path gives the slowest mode of a cycle.
const SHORTENING: f64 = 0.5;
/// A mode that a path turns further than this would come back with its square unchanged, if every path were alike.
const RESONANT: f64 = 2.3;
const MOST_STEPS: f64 = 1e6;

/// A kernel's step, and the room within which warm-up may move it.
#[derive(Clone, Debug)]
pub(super) struct Tuning {
    pub family: Family,
    /// The step as given, or the best one for the Gaussian part.
    pub step: Step,
    pub jitter: f64,
    /// The largest step worth taking, if the step is ours to choose.
    pub cap: Option<f64>,
    /// The acceptance rate to aim for.
    pub target: f64,
    /// The spectrum that it assumes, if it needed one.
    spectrum: Option<Spectrum>,
    /// Whether the count follows from the step.
    pub has_free_count: bool,
    /// The angle through which that count turns the slowest mode.
    path: f64,
}

impl Tuning {
    pub fn new(
        kernel: &Kernel,
        frame: &Frame,
        is_gaussian: bool,
        target: Option<f64>,
        scratch: &Scratch,
    ) -> Result<Self> {
        let (proposal, family) = (kernel.proposal, Family::of(kernel.proposal, frame));
        let has_free_step = proposal.has_step() && kernel.step_size.is_none();
        let has_free_count = proposal.is_hamiltonian() && kernel.n_steps.is_none();
        let may_resonate = proposal.is_hamiltonian() && !(is_gaussian && family == Family::Rotation);
        let jitter = kernel.jitter.unwrap_or(if may_resonate && has_free_step { JITTER } else { 0.0 });
        let needs_spectrum = has_free_step || has_free_count || family == Family::Momentum;
        let mut tuning = Self {
            family,
            step: Step { size: kernel.step_size.unwrap_or(4.0), count: kernel.n_steps.unwrap_or(1) },
            jitter,
            cap: None,
            target: target.unwrap_or(best_acceptance(proposal)),
            spectrum: needs_spectrum.then(|| frame.rough_spectrum(scratch)).transpose()?,
            has_free_count,
            path: PATH,
        };
        if let Some(recurrence) = tuning.recurrence() {
            tuning.step.size = recurrence.alpha;
        } else if let Some(spectrum) = tuning.spectrum.filter(|_| has_free_step) {
            let cap = tuning.longest(proposal, spectrum, target.is_some());
            tuning.cap = Some(cap);
            tuning.step = match family {
                Family::Split { .. } if has_free_count => tuning.whole_path(cap, spectrum.least),
                _ if family.is_unbiased() || proposal == Proposal::Ula => tuning.with_size(cap),
                _ => tuning.accepted_often_enough(cap, &frame.problem().density(scratch)?),
            };
        } else {
            tuning.step = tuning.with_size(tuning.step.size);
            if has_free_count && kernel.jitter.is_none() && may_resonate {
                tuning.jitter = JITTER.min(0.5 * (tuning.stable_size() / tuning.step.size - 1.0)).max(0.0);
            }
        }
        let longest = tuning.step.size * (1.0 + tuning.jitter);
        require!(
            family != Family::Split { by_angle: false } || longest < 2.0,
            "SplitHMC on a cycle is unstable unless step_size, with its jitter, is under 2; it is {}",
            significant(longest)
        );
        require!(family != Family::Split { by_angle: true } || longest < 1e6, "a rotation by {longest:e} is too long");
        Ok(tuning)
    }

    /// That of accelerated Langevin, whose margin covers a spectrum that was found from inside.
    pub fn recurrence(&self) -> Option<Recurrence> {
        let spectrum = self.spectrum.filter(|_| self.family == Family::Momentum)?;
        Some(Recurrence::new(spectrum.least, spectrum.largest))
    }

    /// `kernel` as it runs at `step`, with nothing left to tune.
    pub fn settled(&self, kernel: &Kernel, step: Step, frame: &Frame) -> Kernel {
        let (proposal, loaded) = (kernel.proposal, frame.loaded.as_ref());
        Kernel {
            proposal,
            step_size: proposal.has_step().then_some(step.size),
            n_steps: proposal.has_count().then_some(step.count),
            preconditioner: loaded.map(|loaded| loaded.scheme.clone()).or_else(|| kernel.preconditioner.clone()),
            jitter: proposal.has_step().then_some(self.jitter),
        }
    }

    /// The step past which the Gaussian part diverges.
    fn stable_size(&self) -> f64 {
        let largest = self.spectrum.map_or(1.0, |spectrum| spectrum.largest);
        match self.family {
            Family::Hamiltonian => 2.0 / largest.sqrt(),
            Family::Split { by_angle: false } => 2.0,
            family => (family.defect(1.0) * largest).max(0.0).recip(),
        }
    }

    /// The step past which even a chain that accepts everything gets worse.
    fn longest(&self, proposal: Proposal, Spectrum { least, largest }: Spectrum, has_target: bool) -> f64 {
        let stable = MARGIN * self.stable_size() / (1.0 + self.jitter);
        stable.min(match self.family {
            Family::Langevin if proposal == Proposal::Ula => 4.0 * UNADJUSTED_BIAS / (1.0 + UNADJUSTED_BIAS) / largest,
            Family::Theta { .. } => 4.0 / (least * largest).sqrt(),
            Family::Relaxed { .. } => 4.0 / least,
            Family::Hamiltonian if has_target => stable,
            Family::Rotation if has_target => PATH,
            Family::Hamiltonian | Family::Split { .. } | Family::Rotation => self.size_for(self.step.count, least),
            _ => stable,
        })
    }

    /// The step with which `count` of them make the path.
    fn size_for(&self, count: usize, least: f64) -> f64 {
        let leapfrog = 2.0 * (0.5 * PATH / count as f64).sin() / least.sqrt();
        match self.family {
            Family::Rotation => PATH / count as f64,
            Family::Split { by_angle: true } => 2.0 * (0.5 * leapfrog).min(MARGIN).asin().min(0.5 * PATH),
            _ => leapfrog,
        }
    }

    /// The fewest steps that come near the path, shortened so as not to pass it.
    fn whole_path(&self, cap: f64, least: f64) -> Step {
        let count = (0.85 * PATH / self.family.angle(cap, least)).ceil().clamp(1.0, MOST_STEPS) as usize;
        Step { size: self.size_for(count, least).min(cap), count }
    }

    /// The step of this size, with the count that makes the path if that is free.
    pub fn with_size(&self, size: f64) -> Step {
        let Some(spectrum) = self.spectrum.filter(|_| self.has_free_count) else {
            return Step { size, ..self.step };
        };
        let angle = self.family.angle(size, spectrum.least);
        Step { size, count: if angle > 0.0 { (self.path / angle).round().clamp(1.0, MOST_STEPS) as usize } else { 1 } }
    }

    /// The angle through which `step` turns the slowest mode.
    pub fn angle(&self, step: Step) -> f64 {
        step.count as f64 * self.family.angle(step.size, self.spectrum.map_or(1.0, |spectrum| spectrum.least))
    }

    /// Gives a cycle's slowest mode less than its quarter turn, since most of the variance lies in faster ones.
    pub fn shorten(&mut self) {
        if let (Family::Split { .. }, Some(spectrum)) = (self.family, self.spectrum) {
            self.path = spectrum.least.cbrt().max(SHORTENING) * PATH;
        }
    }

    /// Takes this `path` in place of its own, if it is clearly longer.
    pub fn lengthen(&mut self, path: f64) {
        if path > LENGTHENING[0] * self.path {
            self.path = path.min(LENGTHENING[1] * PATH);
        }
    }

    /// The fewest steps no longer than `size` that come near `share` of the path, shortened so as not to pass it.
    pub fn filling(&self, size: f64, share: f64) -> Step {
        let steps = share * self.path / self.angle(Step { size, count: 1 });
        let count = (0.85 * steps).ceil().clamp(1.0, MOST_STEPS);
        Step { size: size * (steps / count).min(1.0), count: count as usize }
    }

    /// Whether the count is free, and `step` turns the fastest mode so far that the count should vary.
    pub fn may_resonate(&self, step: Step) -> bool {
        let largest = self.spectrum.map_or(1.0, |spectrum| spectrum.largest);
        self.has_free_count && step.count as f64 * self.family.angle(step.size, largest) > RESONANT
    }

    /// The step up to `cap` at which the Gaussian part accepts at the target rate, by bisection.
    fn accepted_often_enough(&self, cap: f64, density: &Density) -> Step {
        let is_enough = |size| {
            over_jitter(self.with_size(size), self.jitter, |step| self.family.acceptance(step, density)) >= self.target
        };
        if is_enough(cap) {
            return self.with_size(cap);
        }
        let (mut low, mut high) = (cap * 1e-6, cap);
        for _ in 0..16 {
            let middle = low.sqrt() * high.sqrt();
            if is_enough(middle) { low = middle } else { high = middle }
        }
        self.with_size(low)
    }
}

/// The acceptance rates that are best in high dimension (Roberts and Rosenthal 1998; Beskos and others
/// 2013). An unadjusted chain aims for a step that an accept test would hardly ever reject.
fn best_acceptance(proposal: Proposal) -> f64 {
    match proposal {
        Proposal::Ula => 0.98,
        Proposal::Cn | Proposal::Pcn => 0.25,
        Proposal::Hmc => 0.651,
        Proposal::RotationHmc | Proposal::SplitHmc => 0.75,
        _ => 0.574,
    }
}
