//! The modes of a posterior, and the Laplace approximation at the highest.

use std::sync::Arc;

use super::likelihood::check_gradient;
use super::search::Search;
use super::{Approximation, Posterior};
use crate::backend::Expansion;
use crate::runtime::Watch;
use crate::sparse::Symmetric;
use crate::{Error, Gaussian, Options, Result};

/// The squared distance to the mode, in deviations, at which [`Posterior::laplace`] stops.
const EXACT: f64 = 1e-13;
/// A row that informs has at least this share of its squared slope for curvature, so that it still
/// determines a direction in which the prior is flat.
const LEAST_SHARE: f64 = 1e-8;

/// The highest mode that a search found.
pub(crate) struct Mode {
    /// The likelihood's Taylor expansions there.
    pub expansions: Vec<Expansion>,
    /// The way from there to each other mode that is nearly as high.
    pub to_rivals: Vec<Vec<f64>>,
    /// The matrix of the last step, which has the pattern of the Hessian, unless the prior is an operator.
    pub pattern: Option<Arc<Symmetric>>,
}

impl Posterior {
    /// The Gaussian with the posterior's mode as its mean and the Hessian there as its precision. Where a
    /// likelihood is not log-concave and that Hessian cannot be used, negative curvatures count as zero.
    pub fn laplace(&self) -> Result<Gaussian> {
        let options = self.prior().options();
        options.runtime.run(|watch| {
            let exact = self.mode(EXACT, None, options, watch)?.expansions;
            let build = |expansions| Approximation::new(self, expansions, options.clone(), watch);
            let clamped: Arc<[Expansion]> = exact.iter().map(concave).collect();
            if exact.iter().any(|term| term.curvature < 0.0) {
                let signed =
                    exact.iter().zip(&*clamped).map(|(own, other)| *if own.curvature < 0.0 { own } else { other });
                match build(signed.collect()) {
                    // Only positive curvatures determine flat directions.
                    Ok(found) if found.gaussian().is_proper() => return Ok(found.gaussian().clone()),
                    Ok(_) | Err(Error::Input(_) | Error::NotPositiveDefinite(_) | Error::Convergence(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(build(clamped).map_err(|error| self.explained(error))?.gaussian().clone())
        })
    }

    /// The mode, to within a squared distance `closeness`. `hint` is
    /// where to start if the likelihood is not finite at the prior's mean.
    pub(crate) fn mode(&self, closeness: f64, hint: Option<&[f64]>, options: &Options, watch: &Watch) -> Result<Mode> {
        let mut search = Search::new(self, closeness, options, watch);
        self.check_flat_basis(watch)?;
        let start = search.start(hint)?;
        if self.likelihood().wants_check() {
            check_gradient(&**self.likelihood(), &start.eta)?;
        }
        let first = search.climb(start, true).map_err(|error| self.explained(error))?;
        let (best, rivals) = search.look_around(first)?;
        let way = |to: &[f64]| to.iter().zip(&best.x).map(|(to, from)| to - from).collect();
        let to_rivals = rivals.iter().map(|rival| way(&rival.x)).collect();
        let pattern = search.model.and_then(|model| model.gaussian().sweep_matrix().ok());
        Ok(Mode { expansions: best.expansions(&best.curvature).collect(), to_rivals, pattern })
    }

    /// Names the likely cause where the prior has flat directions and a Gaussian built on it is singular, or nearly so.
    pub(crate) fn explained(&self, error: Error) -> Error {
        const CAUSE: &str = "the prior is flat in a direction that the likelihood does not bound, or that a vague term \
             such as an intercept can offset. Constrain that direction, as by making an intrinsic field sum to zero, or \
             give it a proper prior";
        let is_flat = || !self.prior().is_proper() && self.prior().prepare().is_ok();
        match error {
            Error::NotPositiveDefinite(_) if is_flat() => Error::NotPositiveDefinite(format!(
                "the posterior is improper, or so nearly that rounding cannot tell: {CAUSE}"
            )),
            Error::Convergence(message) if message.contains("rounding") && is_flat() => {
                Error::Convergence(format!("{message}. Most likely {CAUSE}"))
            }
            error => error,
        }
    }
}

/// `term` with a curvature that no Gaussian can fail on.
pub(crate) fn concave(term: &Expansion) -> Expansion {
    let least = if term.curvature > 0.0 { 0.0 } else { LEAST_SHARE * (term.slope * term.slope).max(-term.curvature) };
    Expansion { curvature: term.curvature.max(least), ..*term }
}
