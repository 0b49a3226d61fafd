//! Refusals of a posterior that has no finite mass.

use super::Fit;
use super::covariates::are_independent;
use super::model::Model;
use crate::backend::Expansion;
use crate::error::require;
use crate::gaussian::{Gaussian, NullSpace, Options};
use crate::mcmc::statistics::quantile;
use crate::model::Posterior;
use crate::runtime::Watch;
use crate::{Csr, Error, Result};

/// A noise under this share of the data's spread, or under the second of their level, is rounding.
const EXACT_FIT: [f64; 2] = [1e-7, 1e-14];

impl Model {
    /// The expansions at x = 0, once it is clear that the data bound every flat direction of the prior.
    pub(super) fn first_expansions(&self, values: &[f64], watch: &Watch) -> Result<Vec<Expansion>> {
        let start: f64 = self.data.evaluate(&self.offset, &[values.to_vec()], None, watch)?;
        require!(
            start.is_finite(),
            "the log-likelihood is not finite where every term is zero; give an offset at which it is"
        );
        let (expansions, flat) = (self.data.expand(&self.offset, values)?, self.flat()?);
        if flat.rows() > 0 {
            let images = self.design.multiply(&flat.transpose());
            let mut seen = images.clone();
            seen.scale_rows(&expansions.iter().map(|row| f64::from(row.curvature > 0.0)).collect::<Vec<_>>());
            if !(are_independent(seen.transpose(), watch)? && self.falls_along(images, watch)?) {
                let walks = self.blocks.iter().filter(|block| !block.field.flat.is_empty());
                return Err(Error::NotPositiveDefinite(format!(
                    "the posterior is improper: the data do not bound the level or trend along which {} is flat, as \
                     when two walks share it or every count is zero. Centre the walks, lower their order, or use AR1",
                    walks.map(|block| &block.name[..]).collect::<Vec<_>>().join(" or ")
                )));
            }
        }
        Ok(expansions)
    }

    /// Whether the likelihood falls along every combination of the columns of `images`, which move η.
    fn falls_along(&self, images: Csr, watch: &Watch) -> Result<bool> {
        let Some(likelihood) = self.data.if_one_sided() else { return Ok(true) };
        let diagonal = |value| Csr::from_diagonal(&vec![value; images.cols()]);
        let flat = Gaussian::builder(diagonal(0.0)).null_space(NullSpace::Columns(diagonal(1.0))).build_lazily()?;
        let posterior = Posterior::new(flat, likelihood, Some(images), &self.offset)?;
        match posterior.mode(1e-6, None, &Options::default(), watch) {
            Err(Error::NotPositiveDefinite(_)) => Ok(false),
            // A mode on the edge of the support is a bound too.
            Ok(_) | Err(Error::Convergence(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Refuses a `fit` whose noise has fallen to rounding. Data that the terms match exactly drive it there without end.
    pub(super) fn check_noise(&self, fit: &Fit) -> Result<()> {
        let Some(noise) = self.data.unknown_noise().map(|index| &self.parameters.unknown[index]) else { return Ok(()) };
        let median = fit.get(&noise.name).map_or(f64::NAN, |series| quantile(&mut series.draws.clone(), 0.5));
        let rounding = (EXACT_FIT[0] * self.data.typical_spread(&self.offset)).max(EXACT_FIT[1] * self.data.level);
        // A prior may itself put it there.
        if median < rounding.min(1e-3 * noise.value(noise.start)) {
            return Err(Error::NotPositiveDefinite(format!(
                "the posterior is improper, or so nearly that rounding cannot tell: the terms match the data exactly, \
                 so {} falls to {median:.0e}. Give it as a number, or look for rows that are repeated",
                noise.name
            )));
        }
        Ok(())
    }
}
