//! Kernels as plain descriptions, apart from any target.

use std::fmt;

use crate::Result;
use crate::error::require;
use crate::splitting::Scheme;

/// How a chain proposes its next state. V is the preconditioner, C = A⁻¹, h the step and g = ∇Φ(x).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proposal {
    /// A step of a splitting's sampler.
    Gibbs,
    /// y = x − (h/2) V(Ax + g) + N(0, hV), never rejected and therefore biased.
    Ula,
    /// One or more such steps, then one accept test.
    Mala,
    /// y = x − (h/2) VA(θy + (1 − θ)x) + N(0, hV), for this θ in [0, 1].
    Theta(f64),
    /// Crank-Nicolson: θ = ½, and V = I by default.
    Cn,
    /// The same, with g in the drift.
    Cnl,
    /// Crank-Nicolson with V = C. Given any other cycle, it needs no exact draw or solve and is still exact.
    Pcn,
    /// The same, with g in the drift.
    Pcnl,
    /// A fresh draw from the Gaussian: pCN at h = 4.
    Independence,
    /// Leapfrog steps with inverse mass V.
    Hmc,
    /// Kicks by g, between rotations of the Gaussian by the angle h.
    RotationHmc,
    /// Langevin with momentum and paired noise, whose stationary precision is A. For Gaussian targets.
    AcceleratedLangevin,
    /// Kicks by g, between steps that keep the Gaussian exactly: rotations with a factor, and otherwise leapfrog.
    SplitHmc,
}

impl Proposal {
    const NAMED: [(Self, &str); 12] = [
        (Self::Gibbs, "Gibbs"),
        (Self::Ula, "ULA"),
        (Self::Mala, "MALA"),
        (Self::Cn, "CN"),
        (Self::Cnl, "CNL"),
        (Self::Pcn, "PCN"),
        (Self::Pcnl, "PCNL"),
        (Self::Independence, "Independence"),
        (Self::Hmc, "HMC"),
        (Self::RotationHmc, "RotationHMC"),
        (Self::AcceleratedLangevin, "AcceleratedLangevin"),
        (Self::SplitHmc, "SplitHMC"),
    ];

    /// The proposal that prints as `name`, other than the θ-method.
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|named| named.1.eq_ignore_ascii_case(name)).map(|named| named.0)
    }

    /// Whether it follows a trajectory, whose length is tuned.
    pub(super) fn is_hamiltonian(self) -> bool {
        matches!(self, Self::Hmc | Self::RotationHmc | Self::SplitHmc)
    }

    /// Whether it has a step size to choose.
    pub(super) fn has_step(self) -> bool {
        !matches!(self, Self::Gibbs | Self::Independence | Self::AcceleratedLangevin)
    }

    /// Whether it can take several steps before its accept test.
    pub(super) fn has_count(self) -> bool {
        self.is_hamiltonian() || self == Self::Mala
    }

    /// Whether it is defined by V = C.
    pub(super) fn wants_covariance(self) -> bool {
        matches!(self, Self::Pcn | Self::Pcnl | Self::Independence | Self::RotationHmc)
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Theta(theta) => write!(f, "Theta({theta})"),
            _ => Self::NAMED.iter().filter(|named| named.0 == *self).try_for_each(|named| f.write_str(named.1)),
        }
    }
}

/// A proposal with its settings. What is `None` is tuned.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Kernel {
    /// The proposal.
    pub proposal: Proposal,
    /// h.
    pub step_size: Option<f64>,
    /// The steps before one accept test.
    pub n_steps: Option<usize>,
    /// The splitting whose M⁻¹ is V, or that Gibbs runs. With none, V is that of the proposal's
    /// definition; failing that, I if a step size is given, and otherwise the Gaussian's own cycle.
    pub preconditioner: Option<Scheme>,
    /// Each proposal draws its step uniformly from h (1 ± `jitter`). Tuned trajectories get 0.2, and others 0.
    pub jitter: Option<f64>,
}

impl Kernel {
    /// A proposal with everything left to be tuned.
    pub fn new(proposal: Proposal) -> Self {
        Self { proposal, step_size: None, n_steps: None, preconditioner: None, jitter: None }
    }

    /// The sampler of a splitting.
    pub fn gibbs(splitting: Scheme) -> Self {
        Self::new(Proposal::Gibbs).preconditioner(splitting)
    }

    /// Sets h.
    pub fn step_size(self, step_size: f64) -> Self {
        Self { step_size: Some(step_size), ..self }
    }

    /// Sets the number of steps.
    pub fn n_steps(self, n_steps: usize) -> Self {
        Self { n_steps: Some(n_steps), ..self }
    }

    /// Sets the preconditioner.
    pub fn preconditioner(self, scheme: Scheme) -> Self {
        Self { preconditioner: Some(scheme), ..self }
    }

    /// Sets the jitter.
    pub fn jitter(self, jitter: f64) -> Self {
        Self { jitter: Some(jitter), ..self }
    }

    /// Checks what can be checked without a target.
    pub fn check(&self) -> Result<()> {
        let proposal = self.proposal;
        if let Proposal::Theta(theta) = proposal {
            require!((0.0..=1.0).contains(&theta), "theta must be from 0 to 1, not {theta}");
        }
        if let Some(step_size) = self.step_size {
            require!(proposal.has_step(), "{proposal} takes no step_size");
            require!(
                step_size > 0.0 && step_size.is_finite(),
                "step_size must be positive and finite, not {step_size}"
            );
        }
        if let Some(n_steps) = self.n_steps {
            require!(proposal.has_count(), "{proposal} takes no n_steps");
            require!((1..=1 << 30).contains(&n_steps), "n_steps must be from 1 to 2^30, not {n_steps}");
        }
        if let Some(jitter) = self.jitter {
            require!((0.0..=1.0).contains(&jitter), "jitter must be from 0 to 1, not {jitter}");
            require!(proposal.has_step() || jitter == 0.0, "{proposal} has no step to jitter");
        }
        self.preconditioner.as_ref().map_or(Ok(()), Scheme::check)
    }
}

/// The step of one proposal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// h.
    pub size: f64,
    /// How many are taken before the accept test.
    pub count: usize,
}

impl Step {
    /// This step under `jitter`, for a `uniform` number in (0, 1).
    pub(super) fn jittered(self, jitter: f64, uniform: f64) -> Self {
        Self { size: self.size * (1.0 + jitter * (2.0 * uniform - 1.0)), ..self }
    }
}
