//! Conditioning through a prior's square root, for when the conditioned precision loses `tol` to rounding.
//!
//! A few observations do not cure a smooth prior's conditioning. They can instead correct the root's draws, as dense
//! rows correct a cycle. That takes a solve for each, so it is the last resort.

use std::sync::Arc;

use super::builder::Centre;
use super::engine::{Engine, Reuse};
use super::precision::{add, check_rows, dot};
use super::subspace::stack;
use super::system::{Description, System};
use super::{Gaussian, Method};
use crate::backend::Scratch;
use crate::runtime::Watch;
use crate::sparse::Csr;
use crate::{Error, Result};

/// The most observations and constraints, since their covariance is dense.
const MOST_ROWS: usize = 2000;
/// Any number near 1 that changes the low bits of what it multiplies.
const RESCALING: f64 = 0.913;

/// A prior that has a root, and the rows R whose RᵀR has since joined its sparse part.
pub(super) struct Rooted {
    prior: Description,
    observed: Csr,
}

impl Rooted {
    /// The same with more rows, unless there are then too many.
    pub fn observing(&self, rows: &Csr) -> Option<Arc<Self>> {
        let rows = Some(rows).filter(|rows| self.observed.rows() + rows.rows() <= MOST_ROWS)?;
        Some(Arc::new(Self { prior: self.prior.clone(), observed: stack(Some(&self.observed), Some(rows))? }))
    }
}

impl Gaussian {
    /// The weighted rows that have been observed since a prior with a root, unless that root cannot serve.
    pub fn observed_since_root(&self) -> Option<&Csr> {
        let may_serve = self.prepared.get().is_none_or(|prepared| prepared.engine.route.is_root);
        self.system.description.rooted.as_ref().filter(|_| may_serve).map(|rooted| &rooted.observed)
    }

    /// The description to which observations or constraints are added.
    pub(super) fn conditioned_description(&self) -> Description {
        let own = &self.system.description;
        let fresh = || {
            let observed = self.root().and_then(|_| Csr::from_entries((0, self.size()), []).ok())?;
            Some(Arc::new(Rooted { prior: own.clone(), observed }))
        };
        // A mean becomes a shift by a product with the precision, which is what rounding spoils.
        let rooted = own.rooted.clone().or_else(fresh).filter(|_| !matches!(self.centre, Centre::Mean(_)));
        Description { root: None, rooted, ..own.clone() }
    }

    /// The prior with a root that this Gaussian is or came from, given `observed`.
    pub(super) fn rooted_with(&self, observed: Csr) -> Result<Option<Arc<Rooted>>> {
        check_rows("the observed rows", &observed, self.size())?;
        Ok(self
            .conditioned_description()
            .rooted
            .map(|rooted| Arc::new(Rooted { prior: rooted.prior.clone(), observed })))
    }

    /// This Gaussian's system as its prior's, with every observation in the low-rank part.
    pub(super) fn kriging_system(&self, watch: &Watch) -> Result<Option<System>> {
        let own = &self.system.description;
        let Some(Rooted { prior, observed }) = own.rooted.as_deref().filter(|_| !self.system.is_matrix_free()) else {
            return Ok(None);
        };
        let low_rank = stack(Some(observed), own.precision.low_rank()).filter(|rows| rows.rows() > 0);
        let count = low_rank.as_ref().map_or(0, Csr::rows) + self.constraints().map_or(0, |given| given.0.rows());
        let mut description = Description { constraints: own.constraints.clone(), ..prior.clone() };
        description.precision.low_rank = low_rank.map(Arc::new);
        (count <= MOST_ROWS).then(|| System::new(description, watch)).transpose()
    }

    /// The engine and the solution for `rhs` through the root, or else the `error` that the precision met.
    pub(super) fn krige(
        &self,
        error: Error,
        rhs: Option<&[f64]>,
        watch: &Watch,
    ) -> Result<(Arc<Engine>, Option<Vec<f64>>)> {
        let is_numerical = matches!(error, Error::Convergence(_) | Error::NotPositiveDefinite(_));
        let took_product = rhs.is_some() && (self.system.origin.is_some() || matches!(self.centre, Centre::Mean(_)));
        if !is_numerical || took_product || self.options.method != Method::Auto {
            return Err(error);
        }
        let Some(system) = self.kriging_system(watch)? else {
            return Err(error);
        };
        let (engine, mean) = match Engine::prepare(&system, rhs, &self.options, &Reuse::Nothing, watch) {
            Ok(found) if found.0.route.is_root && found.0.plan.rounding <= self.options.tol => found,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            _ => return Err(error),
        };
        // No residual can check the mean, but a second solve that rounds differently can.
        if let Some((rhs, mean)) = rhs.zip(mean.as_ref()) {
            let scaled: Vec<f64> = rhs.iter().map(|value| RESCALING * value).collect();
            let mut gap = engine.solve(&scaled, &self.options, &Scratch::new(&self.options.backend, watch))?;
            add(&mut gap, -RESCALING, mean);
            if dot(&gap, &system.precision.apply(&gap)?).abs() > self.options.tol {
                return Err(error);
            }
        }
        Ok((engine, mean))
    }
}
