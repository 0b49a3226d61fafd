//! What a chain samples: a Gaussian, times exp(−Φ) for a posterior.

use std::sync::Arc;

use super::Frame;
use crate::backend::{Block, Matrix, Scalars, Scratch};
use crate::error::require;
use crate::model::Posterior;
use crate::model::likelihood::Likelihood;
use crate::sparse::Order;
use crate::{Gaussian, Result};

/// The distribution of a chain.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// Φ = 0.
    Gaussian(&'a Gaussian),
    /// Φ is minus the log-likelihood.
    Posterior(&'a Posterior),
}

impl<'a> From<&'a Gaussian> for Target<'a> {
    fn from(gaussian: &'a Gaussian) -> Self {
        Self::Gaussian(gaussian)
    }
}

impl<'a> From<&'a Posterior> for Target<'a> {
    fn from(posterior: &'a Posterior) -> Self {
        Self::Posterior(posterior)
    }
}

impl<'a> Target<'a> {
    /// The Gaussian on which kernels are built.
    pub fn reference(self) -> &'a Gaussian {
        match self {
            Self::Gaussian(gaussian) => gaussian,
            Self::Posterior(posterior) => posterior.prior(),
        }
    }

    /// Loads Φ for blocks of this `width`, unless it is zero.
    pub(super) fn potential(self, frame: &Frame, width: usize, scratch: &Scratch) -> Result<Option<Potential>> {
        let Self::Posterior(posterior) = self else { return Ok(None) };
        let (prior, backend, design) = (posterior.prior(), scratch.backend(), posterior.design());
        // Kernels hold flat directions at zero, where the data should decide them.
        let constraints = prior.constraints().map_or(0, |(rows, _)| rows.rows());
        require!(
            frame.parts.dimension + constraints >= prior.size(),
            "the prior is flat along its null space, so kernels cannot be built on it; constrain those directions"
        );
        let centre = design.apply(&frame.parts.mean);
        let centre: Vec<f64> = centre.iter().zip(posterior.offset()).map(|(mean, offset)| mean + offset).collect();
        let mut offset = backend.block(design.rows(), width)?;
        (0..width).for_each(|column| offset.upload(column, &centre, &Order::NATURAL, None));
        let design = design.renumber(&Order::NATURAL, &frame.parts.order);
        let mut pull_back = design.transpose();
        pull_back.values_mut().iter_mut().for_each(|value| *value = -*value);
        let (design, pull_back) = (backend.matrix(Arc::new(design))?, backend.matrix(Arc::new(pull_back))?);
        Ok(Some(Potential { likelihood: posterior.likelihood().clone(), design, pull_back, offset }))
    }
}

/// Φ(x) = −ℓ(Bx + offset), on centred blocks in a frame's order.
pub(super) struct Potential {
    likelihood: Arc<dyn Likelihood>,
    design: Box<dyn Matrix>,
    /// −Bᵀ.
    pull_back: Box<dyn Matrix>,
    /// η at the centre, in every column.
    offset: Block,
}

impl Potential {
    /// Φ at the first `chains` columns of `x`, and ∇Φ if asked. An infinite likelihood is a failure, as NaN is.
    pub fn evaluate(
        &self,
        x: &Block,
        chains: usize,
        gradient: Option<&mut Block>,
        scratch: &Scratch,
    ) -> Result<Scalars> {
        let mut eta = scratch.like(&self.offset)?;
        self.design.apply(x, &mut eta);
        eta.update(1.0, 1.0, &self.offset);
        let mut slope = gradient.as_ref().map(|_| scratch.like(&eta)).transpose()?;
        let values = self.likelihood.evaluate(&eta, chains, slope.as_deref_mut(), scratch)?;
        if let Some((gradient, slope)) = gradient.zip(slope) {
            self.pull_back.apply(&slope, gradient);
        }
        Ok(Scalars::from_fn(|chain| if values[chain] == f64::INFINITY { f64::NAN } else { -values[chain] }))
    }
}
