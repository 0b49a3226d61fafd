//! The log-determinant and the density, both on the subspace in which draws lie, in orthonormal coordinates.

use std::f64::consts::TAU;

use super::builder::{Centre, check_vectors};
use super::reuse::Reuse;
use super::route::Route;
use super::system::System;
use super::{Gaussian, Method, Options, Prepared, cost, quadrature};
use crate::factor;
use crate::runtime::{Watch, tasks};
use crate::sparse::vector::{add, dot};
use crate::{Error, Result};

/// What a factor may cost in place of quadrature, in the cost model's units for each entry of the precision.
const FACTOR_BUDGET: f64 = 2_000.0;
/// A factor that costs less than this is always worth its exactness.
const TRIFLE: f64 = 2e7;
/// The entries of points that one thread takes at a time.
const TASK_ENTRIES: usize = 4096;
/// A point is on a constraint if it meets it to this share of its terms.
const ON_CONSTRAINT: f64 = 1e-7;

/// A number with its standard error, which is 0 when it is exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The number.
    pub value: f64,
    /// Its standard error.
    pub error: f64,
}

impl Gaussian {
    /// The log-determinant of the precision, on the subspace that constraints and flat directions leave.
    ///
    /// It is exact where a factor is at hand or cheap, and otherwise comes from Lanczos quadrature on fixed probes.
    pub fn logdet(&self) -> Result<Estimate> {
        if let Some(known) = self.log_determinant.get() {
            return Ok(*known);
        }
        let exact = self.exact_logdet()?;
        let estimate = self.log_determinant.get_or_run(&self.options.runtime, |watch| match exact {
            Some(value) => Ok(Estimate { value, error: 0.0 }),
            None => quadrature::log_determinant(&self.system, &self.options, watch),
        });
        estimate.copied()
    }

    /// The log-density at each of the vectors laid end to end in `x`. Its error is half that of [`Gaussian::logdet`].
    ///
    /// A component along flat directions is ignored, and a point off the constraints has −∞.
    pub fn logpdf(&self, x: &[f64]) -> Result<Vec<f64>> {
        check_vectors("x", x, self.size())?;
        let constant = (self.logdet()?.value - self.dimension() as f64 * TAU.ln()) / 2.0;
        self.run(|prepared, watch| {
            let mut densities = self.energies(prepared, x, watch)?;
            let given = self.system.description.constraints.as_deref();
            for (density, x) in densities.iter_mut().zip(x.chunks(self.size())) {
                let is_off = given.is_some_and(|given| given.first_unmet(x, ON_CONSTRAINT).is_some());
                *density = if is_off { f64::NEG_INFINITY } else { constant - *density / 2.0 };
            }
            Ok(densities)
        })
    }

    /// dᵀAd for each vector's difference d from the mean, within the subspace.
    fn energies(&self, prepared: &Prepared, x: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let (n, precision) = (self.size(), self.precision());
        let plain = precision.matrix().ok();
        let energy = |x: &[f64]| {
            watch.check()?;
            let mut centred = x.to_vec();
            add(&mut centred, -1.0, &prepared.mean);
            self.system.removed().inspect(|removed| removed.project(&mut centred));
            Ok(match plain {
                Some(matrix) => matrix.energy(&centred),
                None => dot(&centred, &precision.apply(&centred)?),
            })
        };
        if self.calls_back() {
            return x.chunks(n).map(energy).collect();
        }
        let group = |x: &[f64]| x.chunks(n).map(energy).collect::<Result<Vec<_>>>();
        let groups = tasks::map(x.chunks(n * TASK_ENTRIES.div_ceil(n)).collect(), group);
        Ok(groups.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    fn exact_logdet(&self) -> Result<Option<f64>> {
        if let Some(root) = self.root()
            && let Some(value) = self.options.runtime.run(|watch| root.log_determinant(&self.options, watch))?
        {
            return Ok(Some(value));
        }
        if let Some(value) = self.kriged_logdet()? {
            return Ok(Some(value));
        }
        let budget = if self.options.method == Method::Auto { FACTOR_BUDGET * self.system.nnz() as f64 } else { 0.0 };
        let Some(factored) = self.factored(budget.max(TRIFLE))? else {
            return Ok(None);
        };
        factored.run(|prepared, watch| {
            let (system, route) = (&factored.system, &prepared.engine.route);
            let corrections = conditioning_terms(system, route) - system.pinned(watch)?.1;
            Ok(route.factor.as_ref().map(|factor| factor.log_determinant() + corrections))
        })
    }

    /// The log-determinant from the prior's, where draws go through that prior's root.
    fn kriged_logdet(&self) -> Result<Option<f64>> {
        self.run(|prepared, watch| {
            let route = &prepared.engine.route;
            let Some(system) = route.is_root.then(|| self.kriging_system(watch)).transpose()?.flatten() else {
                return Ok(None);
            };
            let prior = system.description.root.as_ref().map(|root| root.log_determinant(&self.options, watch));
            let null = system.null.as_ref().map_or(0.0, |null| null.gram.log_determinant());
            Ok(prior.transpose()?.flatten().map(|prior| prior - null + conditioning_terms(&system, route)))
        })
    }

    /// This Gaussian on the Cholesky route, but for its centre: as it is, or anew if that costs under `budget` and works.
    pub(super) fn factored(&self, budget: f64) -> Result<Option<Self>> {
        if self.factor()?.is_some() {
            return Ok(Some(self.clone()));
        }
        if self.system.is_matrix_free() || budget <= 0.0 {
            return Ok(None);
        }
        let matrix = self.system.matrix();
        let price = |_: &_| Ok(cost::ordering(matrix) + cost::factoring(matrix, &factor::estimate(matrix), 0));
        if self.options.runtime.run(price)? > budget {
            return Ok(None);
        }
        let options = Options { method: Method::Cholesky, backend: Options::default().backend, ..self.options.clone() };
        let mut factored = Self::assemble(self.system.clone(), Centre::Zero, options, Reuse::Nothing);
        factored.solved = Some(self.prepared()?.mean.clone());
        match factored.prepare() {
            Ok(()) => Ok(Some(factored)),
            Err(Error::Convergence(_) | Error::Memory(_) | Error::NotPositiveDefinite(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// What integrating the density adds to the log-determinant: over the null space first, and then over the rows' misfits.
fn conditioning_terms(system: &System, route: &Route) -> f64 {
    let (system, added) =
        (system.interior(), route.action.border.as_ref().map_or(0.0, |border| border.log_determinant));
    let blind = route.action.gain.as_ref().and_then(|gain| gain.blind.as_ref());
    let flat = system.flat().map_or(0.0, |flat| match system.touch {
        Some(_) => flat.log_volume,
        None => flat.gram.log_determinant(),
    });
    added
        + flat
        + system.touch.as_ref().map_or(0.0, |touch| 2.0 * touch.log_determinant)
        + blind.map_or(0.0, |blind| blind.factor.log_determinant())
        - system.constraints.as_ref().map_or(0.0, |span| span.gram.log_determinant())
}
