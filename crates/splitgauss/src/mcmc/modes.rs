//! What a proposal does to one eigenvector of VA when Φ = 0, and the predictions that follow.
//!
//! In units of the mode's deviation it is y = Gx + sz, which samples the precision 1 − d in place of 1,
//! so that s² = (1 − G²)/(1 − d). Its share of log α is −(d/2)(y² − x²), with mean −m = −d²s²/2 and
//! E exp(t log α) = (1 + 2mt(1 − t))^(−½). Inverting that along t = ½ + iℝ gives the acceptance rate
//! at any dimension, with no normal approximation:
//!
//! ```text
//! E min(1, α) = (2/π) ∫ Π (1 + m/(2cos²φ))^(−½) dφ   over 0 < φ < π/2
//! ```

use std::f64::consts::{FRAC_PI_2, PI};

use super::{Frame, Proposal, Step};
use crate::iterate::Density;

/// Points in the rule for the integral, which is smooth and periodic.
const ANGLES: usize = 48;
/// Points in the average over a random step.
const JITTERS: usize = 12;
/// A quadrature rule follows 1 − G² through about this many half turns. Past them its average stands in.
const RESOLVED_TURNS: f64 = 12.0;

/// The families of proposal, by the way that they are computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    Gibbs,
    Langevin,
    Hamiltonian,
    Theta {
        theta: f64,
        gradient: bool,
    },
    /// pCN on any cycle.
    Relaxed {
        gradient: bool,
    },
    /// An exact rotation.
    Rotation,
    /// Leapfrog with Ã = A. If `by_angle`, h is the angle through which it turns a mode with λ = 1.
    Split {
        by_angle: bool,
    },
    /// The accelerated Langevin recurrence, whose α is the step.
    Momentum,
}

/// One eigenvector's response.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mode {
    /// 1 − G, which keeps its digits for a slow mode.
    pub gap: f64,
    /// d = 1 − λ̃/λ.
    pub defect: f64,
    /// The angle through which a trajectory turns it.
    angle: f64,
}

impl Mode {
    /// s².
    fn noise(&self) -> f64 {
        (self.gap * (2.0 - self.gap) / (1.0 - self.defect)).max(0.0)
    }

    /// E (y − x)² before the accept test, in units of the mode's variance.
    pub fn jump(&self) -> f64 {
        self.gap * self.gap + self.noise()
    }
}

/// The t of pCN, y = x + t (cycle(x) − x), for the step h.
pub(super) fn relaxation_of(h: f64) -> f64 {
    0.5 * h / (1.0 + 0.25 * h)
}

/// The leapfrog steps, and the size of each, that turn a mode with λ = 1 through `angle`.
pub(super) fn substeps_for(angle: f64) -> (usize, f64) {
    let count = (angle / FRAC_PI_2).ceil().max(1.0);
    (count as usize, 2.0 * (0.5 * angle / count).sin())
}

impl Family {
    pub fn of(proposal: Proposal, frame: &Frame) -> Self {
        match proposal {
            Proposal::Gibbs => Self::Gibbs,
            Proposal::Ula | Proposal::Mala => Self::Langevin,
            Proposal::Hmc => Self::Hamiltonian,
            Proposal::Theta(theta) => Self::Theta { theta, gradient: false },
            Proposal::Cn | Proposal::Cnl => Self::Theta { theta: 0.5, gradient: proposal == Proposal::Cnl },
            Proposal::Pcn | Proposal::Pcnl | Proposal::Independence => {
                Self::Relaxed { gradient: proposal == Proposal::Pcnl }
            }
            Proposal::RotationHmc | Proposal::SplitHmc if frame.is_exact => Self::Rotation,
            Proposal::RotationHmc | Proposal::SplitHmc => Self::Split { by_angle: proposal == Proposal::RotationHmc },
            Proposal::AcceleratedLangevin => Self::Momentum,
        }
    }

    /// d/λ, so that Ã = A − (d/λ) AVA.
    pub fn defect(self, h: f64) -> f64 {
        match self {
            Self::Langevin => 0.25 * h,
            Self::Hamiltonian => 0.25 * h * h,
            Self::Theta { theta, .. } => (0.5 - theta) * 0.5 * h,
            _ => 0.0,
        }
    }

    /// Whether Ã = A, so that a Gaussian accepts every proposal.
    pub fn is_unbiased(self) -> bool {
        self.defect(1.0) == 0.0
    }

    pub fn mode(self, step: Step, lambda: f64) -> Mode {
        // At d = 1 the formula for s² is 0/0, and smooth.
        let lambda = if (self.defect(step.size) * lambda - 1.0).abs() < 1e-9 { lambda * (1.0 - 2e-9) } else { lambda };
        let (h, k, defect) = (step.size, step.count as f64, self.defect(step.size) * lambda);
        let plain = |gap| Mode { gap, defect, angle: 0.0 };
        let turned = |angle: f64| Mode { gap: 2.0 * (0.5 * angle).sin().powi(2), defect, angle };
        let leapfrog = |h: f64, k: f64| match 0.5 * h * lambda.sqrt() {
            sine if sine <= 1.0 => turned(2.0 * k * sine.asin()),
            growth => plain(1.0 - (-1f64).powf(k) * (2.0 * k * growth.acosh()).cosh()),
        };
        match self {
            Self::Gibbs => plain(lambda),
            Self::Langevin if h * lambda < 1.0 => plain(-(k * (-0.5 * h * lambda).ln_1p()).exp_m1()),
            Self::Langevin => plain(1.0 - (1.0 - 0.5 * h * lambda).powf(k)),
            Self::Theta { theta, .. } => plain(h * lambda / (2.0 + theta * h * lambda)),
            Self::Relaxed { .. } => plain(relaxation_of(h) * lambda),
            Self::Rotation => turned(k * h),
            Self::Hamiltonian | Self::Split { by_angle: false } => leapfrog(h, k),
            Self::Split { by_angle: true } => leapfrog(substeps_for(h).1, k * substeps_for(h).0 as f64),
            Self::Momentum => plain(0.5 * h * lambda),
        }
    }

    /// The angle through which one step of a trajectory turns a mode.
    pub fn angle(self, h: f64, lambda: f64) -> f64 {
        self.mode(Step { size: h, count: 1 }, lambda).angle
    }

    /// The average of 1 − G over a random step. A long trajectory turns many times between two points
    /// of the rule, so each point's cosine is averaged over its own cell.
    pub fn mean_gap(self, step: Step, jitter: f64, lambda: f64) -> f64 {
        let half_cell = step.size * jitter / JITTERS as f64;
        over_jitter(step, jitter, |step| {
            let [before, here, after] =
                [-half_cell, 0.0, half_cell].map(|shift| self.mode(Step { size: step.size + shift, ..step }, lambda));
            let spread = 0.5 * (after.angle - before.angle);
            if spread > 1e-3 { 1.0 - (1.0 - here.gap) * spread.sin() / spread } else { here.gap }
        })
    }

    /// The acceptance rate in equilibrium.
    pub fn acceptance(self, step: Step, density: &Density) -> f64 {
        let mut logs = [0.0; ANGLES];
        let secants: [f64; ANGLES] =
            std::array::from_fn(|k| (FRAC_PI_2 * (k as f64 + 0.5) / ANGLES as f64).cos().powi(-2));
        // Where m is tiny the logarithm is linear, and modes can be pooled.
        let mut pooled = 0.0;
        for &(lambda, modes) in &density.nodes {
            let mode = self.mode(step, lambda);
            let averaged = !density.resolved && mode.angle > RESOLVED_TURNS * PI;
            let half_m = 0.25 * mode.defect.powi(2) * if averaged { 0.5 / (1.0 - mode.defect) } else { mode.noise() };
            if half_m < 1e-4 {
                pooled += modes * half_m;
            } else {
                logs.iter_mut().zip(&secants).for_each(|(log, secant)| *log += modes * (half_m * secant).ln_1p());
            }
        }
        logs.iter().zip(&secants).map(|(log, secant)| (-0.5 * (log + pooled * secant)).exp()).sum::<f64>()
            / ANGLES as f64
    }
}

/// The average of `f` over a random step.
pub(super) fn over_jitter(step: Step, jitter: f64, f: impl Fn(Step) -> f64) -> f64 {
    let points = if jitter == 0.0 { 1 } else { JITTERS };
    (0..points).map(|k| f(step.jittered(jitter, (k as f64 + 0.5) / points as f64))).sum::<f64>() / points as f64
}
