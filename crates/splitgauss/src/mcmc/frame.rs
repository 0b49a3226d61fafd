//! The Gaussian part of a target, as one kernel sees it. Every preconditioner comes through here, and
//! leaves with the Gaussian's constraints, null space and low-rank terms built in.

use std::sync::Arc;

use super::borrowed::Borrowing;
use super::{Kernel, Proposal};
use crate::backend::{Block, Scratch};
use crate::error::require;
use crate::factor::Factor;
use crate::gaussian::Parts;
use crate::iterate::{Chebyshev, Loaded, Polynomial, Preconditioned, Spectrum, Subspace};
use crate::noise::Noise;
use crate::sparse::Symmetric;
use crate::splitting::{Cycle, Preconditioner, Scheme, Splitting};
use crate::{Error, Gaussian, Result};

/// A, V and the numbering in which a kernel works.
pub struct Frame {
    /// The operators, which act on centred blocks.
    pub parts: Parts,
    /// The splitting that the kernel named, if it did.
    pub(super) loaded: Option<Loaded>,
    /// Whether V = I, which need not be applied.
    pub(super) is_identity: bool,
    /// Whether V = C.
    pub(super) is_exact: bool,
    /// The factor of A in this numbering, if V is the solve with it and nothing more.
    pub(super) factor: Option<Arc<Factor>>,
    /// A in the caller's numbering, if V = I and A is sparse and nothing more.
    pub(super) matrix: Option<Arc<Symmetric>>,
}

struct Identity;

impl Preconditioner for Identity {
    fn precondition(&self, r: &Block, out: &mut Block, _: &Scratch) -> Result<()> {
        out.copy_from(Some(r));
        Ok(())
    }

    fn draw(&self, noise: Noise, out: &mut Block, _: &Scratch) -> Result<()> {
        out.add_noise(None, noise);
        Ok(())
    }
}

impl Subspace for Parts {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn confine(&self, x: &mut Block, scratch: &Scratch) -> Result<()> {
        self.projector.iter().try_for_each(|projector| projector.project(x, scratch))
    }
}

impl Frame {
    /// Chooses and loads the V of `kernel`. The Gaussian must have been prepared.
    pub(super) fn new(gaussian: &Gaussian, kernel: &Kernel, scratch: &Scratch) -> Result<Self> {
        kernel.check()?;
        let (own, proposal) = (gaussian.parts()?, kernel.proposal);
        let needs_cycle = proposal.wants_covariance() || proposal == Proposal::SplitHmc;
        let mut frame = match (&kernel.preconditioner, proposal) {
            (Some(Scheme::Richardson { omega: Some(1.0) }), _) if proposal != Proposal::Gibbs => {
                Self::identity(gaussian, own)?
            }
            (Some(scheme), _) => Self::of_scheme(gaussian, scheme, proposal, scratch)?,
            (None, _) if proposal.wants_covariance() => Self::covariance(own, gaussian.options().tol),
            (None, Proposal::Gibbs | Proposal::SplitHmc) => Self::own(own),
            (None, Proposal::Cn | Proposal::Cnl) => Self::identity(gaussian, own)?,
            (None, Proposal::AcceleratedLangevin) if own.cycle.is_some() => Self::identity(gaussian, own)?,
            (None, _) if kernel.step_size.is_some() => Self::identity(gaussian, own)?,
            (None, _) => Self::own(own),
        };
        if frame.parts.cycle.is_none() && (needs_cycle || (proposal == Proposal::Gibbs && frame.loaded.is_none())) {
            return Err(Error::Input(match &kernel.preconditioner {
                Some(scheme) => {
                    format!("{proposal} needs a cycle: SSOR, Multigrid, Cholesky or Chebyshev, not {scheme}")
                }
                None => format!("{proposal} needs the entries of the precision; MALA, HMC and CN need only products"),
            }));
        }
        if frame.is_exact && frame.loaded.is_none() && gaussian.is_plain() {
            frame.factor = gaussian.factor()?.cloned();
        }
        Ok(frame)
    }

    fn own(parts: Parts) -> Self {
        let is_exact = parts.cycle.is_some() && parts.spectrum.0 == 1.0;
        Self { parts, loaded: None, is_identity: false, is_exact, factor: None, matrix: None }
    }

    fn identity(gaussian: &Gaussian, own: Parts) -> Result<Self> {
        let is_identity = own.projector.is_none();
        let parts = if is_identity {
            Parts { preconditioner: Arc::new(Identity), cycle: None, spectrum: (0.0, f64::INFINITY), ..own }
        } else {
            gaussian.parts_with_preconditioner(own.order, Arc::new(Identity))?
        };
        let matrix = gaussian.sweep_matrix().ok().filter(|_| is_identity && gaussian.is_plain());
        Ok(Self { parts, loaded: None, is_identity, is_exact: false, factor: None, matrix })
    }

    /// V = C to within `tol`. Where there is no factor that is a polynomial cycle, so the chain is still exact.
    fn covariance(own: Parts, tol: f64) -> Self {
        let mut frame = Self::own(own);
        if frame.parts.cycle.is_some() && !frame.is_exact {
            frame.accelerate(Chebyshev::within(frame.parts.spectrum.0, tol));
        }
        frame
    }

    fn accelerate(&mut self, run: Chebyshev) {
        let cycle = self.parts.cycle.take().map(|inner| Arc::new(Polynomial { inner, run }) as Arc<dyn Cycle>);
        if let Some(cycle) = cycle {
            (self.parts.preconditioner, self.parts.cycle) = (cycle.clone(), Some(cycle));
            self.parts.spectrum = (1.0 - run.truncation(), 1.0);
        }
    }

    fn of_scheme(gaussian: &Gaussian, scheme: &Scheme, proposal: Proposal, scratch: &Scratch) -> Result<Self> {
        // Under conditions the bare matrix says little about the spectrum: it may even be singular.
        if let (Scheme::Chebyshev { inner, degree }, false) = (scheme, gaussian.is_plain()) {
            let mut frame = Self::of_scheme(gaussian, inner, proposal, scratch)?;
            let run = Polynomial::run(frame.rough_spectrum(scratch)?.least, *degree);
            frame.accelerate(run);
            if let Some(loaded) = &mut frame.loaded {
                loaded.describe_as_accelerated(run.cycles);
            }
            return Ok(frame);
        }
        let is_untunable = scheme.omega().is_none() && gaussian.null_space()?.is_some();
        let scheme = &if is_untunable { scheme.with_omega(1.0) } else { scheme.clone() };
        let loaded = Loaded::new(scheme, &gaussian.sweep_matrix()?, scratch)?;
        if proposal == Proposal::Gibbs {
            require!(
                loaded.cycle.is_some() || gaussian.is_plain(),
                "with constraints, a null space or dense observations, Gibbs needs a cycle such as SSOR, not {scheme}"
            );
        } else {
            loaded.preconditioned(&format!("the preconditioner of {proposal}"))?;
        }
        let (order, mut preconditioner) = (loaded.order.clone(), loaded.preconditioner.clone());
        if let (Scheme::Custom(_), Some(solve), true) = (scheme, preconditioner.clone(), proposal != Proposal::Gibbs) {
            require!(
                gaussian.is_plain(),
                "a custom splitting cannot be used with constraints, a null space or dense observations"
            );
            let (loaded, order) = (loaded.clone(), gaussian.parts()?.order);
            preconditioner = Some(Arc::new(Borrowing { loaded, solve, gaussian: gaussian.clone(), order }));
        }
        let parts = match &loaded.cycle {
            Some(cycle) => gaussian.parts_with_cycle(order, cycle.clone())?,
            None => gaussian.parts_with_preconditioner(order, preconditioner.unwrap_or(Arc::new(Identity)))?,
        };
        let is_exact = *scheme == Scheme::Cholesky && gaussian.is_plain();
        Ok(Self { parts, loaded: Some(loaded), is_identity: false, is_exact, factor: None, matrix: None })
    }

    /// The number of unknowns.
    pub(super) fn size(&self) -> usize {
        self.parts.mean.len()
    }

    /// A with V.
    pub(super) fn problem(&self) -> Preconditioned<'_> {
        Preconditioned {
            operator: &*self.parts.operator,
            preconditioner: &*self.parts.preconditioner,
            subspace: self.parts.projector.is_some().then_some(&self.parts as &dyn Subspace),
            size: self.size(),
        }
    }

    /// The cycle, for a kernel that was checked to have one.
    pub(super) fn cycle(&self) -> &dyn Cycle {
        self.parts.cycle.as_deref().expect("the frame was checked to have a cycle")
    }

    /// What Gibbs runs.
    pub(super) fn splitting(&self) -> &dyn Splitting {
        match &self.loaded {
            Some(loaded) if loaded.cycle.is_none() => &*loaded.splitting,
            _ => self.cycle(),
        }
    }

    /// Whether M is symmetric, which makes the splitting's sampler reversible.
    pub(super) fn is_symmetric(&self) -> bool {
        self.loaded.as_ref().is_none_or(|loaded| loaded.preconditioner.is_some())
    }

    /// The extreme eigenvalues of VA, to a relative `tolerance`.
    pub(super) fn spectrum(&self, tolerance: f64, scratch: &Scratch) -> Result<Spectrum> {
        if self.is_exact {
            return Ok(Spectrum { least: 1.0, largest: 1.0 });
        }
        scratch.watch().begin("finding the slowest mode", 0);
        self.problem().spectrum(tolerance, scratch)
    }

    /// The same for tuning, which the Gaussian's own bounds serve.
    pub(super) fn rough_spectrum(&self, scratch: &Scratch) -> Result<Spectrum> {
        match self.parts.spectrum {
            (least, largest) if least > 0.0 => Ok(Spectrum { least, largest }),
            _ => self.spectrum(1e-2, scratch),
        }
    }
}
