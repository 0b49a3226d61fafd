//! A posterior with a Gaussian that stands in for it.

use std::sync::Arc;

use super::Posterior;
use crate::backend::Expansion;
use crate::gaussian::Tilt;
use crate::runtime::Watch;
use crate::{Gaussian, Options, Result};

/// The prior times one quadratic in place of each term of the log-likelihood. Cloning is cheap.
#[derive(Clone)]
pub struct Approximation {
    posterior: Posterior,
    expansions: Arc<[Expansion]>,
    gaussian: Gaussian,
}

impl Approximation {
    /// Sets up the Gaussian of these `expansions`, one for each observation. Call it inside
    /// [`Runtime::run`](crate::runtime::Runtime::run).
    pub fn new(posterior: &Posterior, expansions: Arc<[Expansion]>, options: Options, watch: &Watch) -> Result<Self> {
        Self::following(None, posterior, expansions, options, watch)
    }

    /// The same, with the symbolic work of an `earlier` one.
    pub(super) fn following(
        earlier: Option<&Self>,
        posterior: &Posterior,
        expansions: Arc<[Expansion]>,
        options: Options,
        watch: &Watch,
    ) -> Result<Self> {
        let pull = |(term, offset): (&Expansion, &f64)| term.slope + term.curvature * (term.centre - offset);
        let pulls: Vec<f64> = expansions.iter().zip(posterior.offset()).map(pull).collect();
        let weights: Vec<f64> = expansions.iter().map(|term| term.curvature).collect();
        let tilt = Tilt { design: posterior.design(), pulls: &pulls, weights: &weights };
        let gaussian = posterior.prior().tilted(tilt, options, earlier.map(Self::gaussian), watch)?;
        gaussian.prepare_within(watch)?;
        Ok(Self { posterior: posterior.clone(), expansions, gaussian })
    }

    /// What it stands in for.
    pub fn posterior(&self) -> &Posterior {
        &self.posterior
    }

    /// The quadratics.
    pub fn expansions(&self) -> &Arc<[Expansion]> {
        &self.expansions
    }

    /// The Gaussian.
    pub fn gaussian(&self) -> &Gaussian {
        &self.gaussian
    }
}
