//! What a chain samples: a Gaussian, times exp(−Φ) for a posterior.

use std::sync::Arc;

use super::Frame;
use crate::backend::{Block, Expansion, Lease, Matrix, Pointwise, Scalars, Scratch};
use crate::error::require;
use crate::model::likelihood::Likelihood;
use crate::model::{Approximation, Posterior};
use crate::sparse::Order;
use crate::{Gaussian, Result};

/// The distribution of a chain.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// Φ = 0.
    Gaussian(&'a Gaussian),
    /// Φ is minus the log-likelihood.
    Posterior(&'a Posterior),
    /// The same posterior, with Φ as what the approximation's quadratics miss.
    Approximated(&'a Approximation),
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
            Self::Approximated(approximation) => approximation.gaussian(),
        }
    }

    pub(super) fn posterior(self) -> Option<&'a Posterior> {
        match self {
            Self::Gaussian(_) => None,
            Self::Posterior(posterior) => Some(posterior),
            Self::Approximated(approximation) => Some(approximation.posterior()),
        }
    }

    /// Loads Φ for blocks of this `width`, unless it is zero.
    pub(super) fn potential(self, frame: &Frame, width: usize, scratch: &Scratch) -> Result<Option<Potential>> {
        let Some(posterior) = self.posterior() else { return Ok(None) };
        let centres = posterior.predictor(&frame.parts.mean);
        let expansions = if let Self::Approximated(approximation) = self {
            let moved = |(term, &centre): (&Expansion, &f64)| Expansion {
                centre,
                slope: term.slope - term.curvature * (centre - term.centre),
                ..*term
            };
            approximation.expansions().iter().zip(&centres).map(moved).collect()
        } else {
            // Kernels hold flat directions at zero, where the data should decide them.
            require!(
                posterior.prior().is_proper(),
                "the prior is flat along its null space, so kernels cannot be built on it"
            );
            centres.iter().map(|&centre| Expansion { centre, ..Expansion::default() }).collect()
        };
        Potential::new(posterior, expansions, (&frame.parts.order, width), scratch).map(Some)
    }
}

/// Φ(x) = Σ φ(d), with d = Bx, on centred blocks in a frame's order. See [`Pointwise`] for φ.
pub(super) struct Potential {
    /// B and Bᵀ, unless the rows are the unknowns as the frame numbers them.
    design: Option<[Box<dyn Matrix>; 2]>,
    terms: Terms,
    /// The numbering of the rows of d.
    pub rows: Order,
    /// The quadratics, about the frame's mean and in the caller's numbering.
    pub expansions: Vec<Expansion>,
}

enum Terms {
    BuiltIn(Box<dyn Pointwise>),
    Callback {
        likelihood: Arc<dyn Likelihood>,
        /// η at the mean, in every column.
        centre: Block,
        /// The slopes in every column and the curvatures in one, unless all are zero.
        quadratic: Option<[Block; 2]>,
    },
}

impl Potential {
    fn new(
        posterior: &Posterior,
        expansions: Vec<Expansion>,
        (order, width): (&Order, usize),
        scratch: &Scratch,
    ) -> Result<Self> {
        let (backend, likelihood) = (scratch.backend(), posterior.likelihood());
        let (rows, design) = if posterior.is_direct() && likelihood.observations().is_some() {
            (order.clone(), None)
        } else {
            let design = posterior.design().renumber(&Order::NATURAL, order);
            let transpose = backend.matrix(Arc::new(design.transpose()))?;
            (Order::NATURAL, Some([backend.matrix(Arc::new(design))?, transpose]))
        };
        let spread = |width: usize, part: fn(&Expansion) -> f64| -> Result<Block> {
            let (mut block, values) =
                (backend.block(expansions.len(), width)?, Vec::from_iter(expansions.iter().map(part)));
            (0..width).for_each(|column| block.upload(column, &values, &Order::NATURAL, None));
            Ok(block)
        };
        let terms = if let Some(observations) = likelihood.observations() {
            Terms::BuiltIn(backend.pointwise(observations.spec(&expansions, &rows))?)
        } else {
            let mut quadratic = None;
            if expansions.iter().any(|term| term.slope != 0.0 || term.curvature != 0.0) {
                quadratic = Some([spread(width, |term| term.slope)?, spread(1, |term| term.curvature)?]);
            }
            Terms::Callback { likelihood: likelihood.clone(), centre: spread(width, |term| term.centre)?, quadratic }
        };
        Ok(Self { design, terms, rows, expansions })
    }

    /// Φ at the first `chains` columns of `x`, and ∇Φ if asked. An infinite likelihood is a failure, as NaN is.
    pub fn evaluate(
        &self,
        x: &Block,
        chains: usize,
        gradient: Option<&mut Block>,
        scratch: &Scratch,
    ) -> Result<Scalars> {
        let Some([_, transpose]) = &self.design else { return self.terms(x, chains, gradient, scratch) };
        let d = self.deviations(x, scratch)?;
        let mut slope = gradient.as_ref().map(|_| scratch.like(&d)).transpose()?;
        let values = self.terms(&d, chains, slope.as_deref_mut(), scratch)?;
        if let Some((gradient, slope)) = gradient.zip(slope) {
            transpose.apply(&slope, gradient);
        }
        Ok(values)
    }

    /// d at `x`.
    pub fn deviations<'a>(&self, x: &Block, scratch: &'a Scratch) -> Result<Lease<'a>> {
        let mut d = scratch.block(self.expansions.len(), x.width())?;
        match &self.design {
            Some([design, _]) => design.apply(x, &mut d),
            None => d.copy_from(Some(x)),
        }
        Ok(d)
    }

    /// Σ φ(`d`), and each φ′ if asked.
    pub fn terms(&self, d: &Block, chains: usize, mut slope: Option<&mut Block>, scratch: &Scratch) -> Result<Scalars> {
        let values = match &self.terms {
            Terms::BuiltIn(terms) => scratch.watch().check().map(|()| terms.evaluate(d, slope))?,
            Terms::Callback { likelihood, centre, quadratic } => {
                let mut work = scratch.like(d)?;
                work.assign(&[(1.0.into(), d), (1.0.into(), centre)]);
                let mut values = -likelihood.evaluate(&work, chains, slope.as_deref_mut(), scratch)?;
                let mut own = Vec::new();
                if let Some([slopes, curvatures]) = quadratic {
                    work.copy_from(Some(d));
                    work.scale_rows(curvatures);
                    values = values + d.dot(slopes) - d.dot(&work) * 0.5;
                    own = vec![(1.0.into(), slopes), ((-1.0).into(), &*work)];
                }
                slope.iter_mut().for_each(|slope| slope.combine(Some((-1.0).into()), &own));
                values
            }
        };
        Ok(Scalars::from_fn(|chain| if values[chain] == f64::NEG_INFINITY { f64::NAN } else { values[chain] }))
    }
}
