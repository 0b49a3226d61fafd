//! The mode of a posterior by safeguarded Newton steps, and the Laplace approximation there.
//!
//! A step solves with the Gaussian of an earlier point for as long as no curvature has changed much since,
//! and limited-memory BFGS makes up the difference. Curvatures enter by their size, so that every step goes
//! uphill whatever the likelihood's shape, and a line search decides how far.

use std::sync::Arc;

use super::ascent::{Line, NEAR, Pair, Point, direction};
use super::likelihood::{check_gradient, curvature_of};
use super::{Approximation, Posterior};
use crate::backend::{Expansion, Family};
use crate::noise::Stream;
use crate::runtime::Watch;
use crate::sparse::vector::{add, dot};
use crate::{Error, Gaussian, Options, Result};

const MOST_STEPS: usize = 500;

/// The pairs that BFGS remembers.
const MEMORY: usize = 8;
/// A Gaussian is replaced once any curvature has grown or shrunk by this factor.
const STALE: f64 = 3.0;
/// The squared distance to the mode, in deviations, at which [`Posterior::laplace`] stops.
const EXACT: f64 = 1e-13;

/// The accuracy of a step's solve, and the solves that its Gaussian is chosen for.
const STEP_TOL: f64 = 1e-3;
const STEP_SOLVES: u64 = 8;
/// A row that informs has at least this share of its squared slope for curvature, so that it still
/// determines a direction in which the prior is flat.
const LEAST_SHARE: f64 = 1e-8;

/// A second mode whose log density is within this of the highest may hold much of the mass, since it may be far wider.
const RIVALRY: f64 = 6.0;

/// The highest mode that a search found.
pub(crate) struct Mode {
    /// The likelihood's Taylor expansions there.
    pub expansions: Vec<Expansion>,
    /// The way from there to another that is nearly as high.
    pub to_rival: Option<Vec<f64>>,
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
            Ok(build(clamped)?.gaussian().clone())
        })
    }

    /// The mode, to within a squared distance `closeness`. `hint` is
    /// where to start if the likelihood is not finite at the prior's mean.
    pub(crate) fn mode(&self, closeness: f64, hint: Option<&[f64]>, options: &Options, watch: &Watch) -> Result<Mode> {
        let options = Options { tol: options.tol.max(STEP_TOL), expected_draws: STEP_SOLVES, ..options.clone() };
        // Only near the end does a flat direction without a maximum show itself.
        let closeness = if self.prior().is_proper() { closeness } else { closeness.min(1e-6) };
        let mut search = Search { posterior: self, options, closeness, watch, model: None };
        self.check_flat_basis(watch)?;
        let start = search.start(hint)?;
        if self.likelihood().wants_check() {
            check_gradient(&**self.likelihood(), &start.eta)?;
        }
        let first = search.climb(start, true).map_err(|error| search.explained(error))?;
        let is_concave = first.curvature.iter().all(|&curvature| curvature >= 0.0);
        let (best, others) = if is_concave { (first, Vec::new()) } else { search.best_of_others(first)? };
        let rival = others
            .iter()
            .filter(|other| best.height_over(other) < RIVALRY && best.squared_distance(other) > 1.0)
            .min_by(|a, b| best.height_over(a).total_cmp(&best.height_over(b)));
        let to_rival = rival.map(|rival| rival.x.iter().zip(&best.x).map(|(to, from)| to - from).collect::<Vec<f64>>());
        let expansions = best.expansions(&best.curvature).collect();
        Ok(Mode { expansions, to_rival })
    }
}

/// `term` with a curvature that no Gaussian can fail on.
pub(crate) fn concave(term: &Expansion) -> Expansion {
    let least = if term.curvature > 0.0 { 0.0 } else { LEAST_SHARE * (term.slope * term.slope).max(-term.curvature) };
    Expansion { curvature: term.curvature.max(least), ..*term }
}

struct Search<'a> {
    posterior: &'a Posterior,
    options: Options,
    closeness: f64,
    watch: &'a Watch,
    /// The Gaussian that steps solve with.
    model: Option<Approximation>,
}

impl Search<'_> {
    fn at(&self, x: Vec<f64>) -> Result<Point> {
        let (eta, pull) = (self.posterior.predictor(&x), self.posterior.prior().pull_at(&x, self.watch)?);
        let mut slope = vec![0.0; eta.len()];
        let value = self.posterior.likelihood().at(&eta, &mut slope)?;
        Ok(Point { x, eta, value, slope, curvature: Vec::new(), pull })
    }

    fn start(&self, hint: Option<&[f64]>) -> Result<Point> {
        let prior = self.posterior.prior();
        let mut point = self.at(prior.anchor())?;
        if !point.is_finite() {
            prior.prepare_within(self.watch)?;
            point = self.at(prior.mean()?.to_vec())?;
        }
        if let Some(hint) = hint.filter(|_| !point.is_finite() && prior.constraints().is_none()) {
            point = self.at(hint.to_vec())?;
        }
        if point.is_finite() {
            return Ok(point);
        }
        let what = if point.value.is_finite() {
            "its gradient is not finite".into()
        } else {
            format!("it is {}", point.value)
        };
        Err(Error::Convergence(format!(
            "the search for the mode needs the log-likelihood at the prior's mean, where {what}"
        )))
    }

    /// The mean of the Gaussian that takes each observation at its word, if the likelihood is built in.
    fn start_from_data(&mut self) -> Result<Option<Point>> {
        let Some(observations) = self.posterior.likelihood().observations() else { return Ok(None) };
        let mean = self.rebuild(observations.expansions_at_data().into())?.mean()?.to_vec();
        Ok(Some(self.at(mean)?).filter(Point::is_finite))
    }

    fn rebuild(&mut self, expansions: Arc<[Expansion]>) -> Result<&Gaussian> {
        let (earlier, options) = (self.model.take(), self.options.clone());
        let model = Approximation::following(earlier.as_ref(), self.posterior, expansions, options, self.watch)?;
        Ok(self.model.insert(model).gaussian())
    }

    /// The Gaussian for a step from `point`, whose curvature this fills in.
    fn model_for(&mut self, point: &mut Point) -> Result<Gaussian> {
        point.curvature = curvature_of(&**self.posterior.likelihood(), &point.eta)?;
        let weight = |(curvature, slope): (&f64, &f64)| curvature.abs().max(1e-6 * (slope * slope).min(1.0));
        let weights: Vec<f64> = point.curvature.iter().zip(&point.slope).map(weight).collect();
        let is_close = |(old, &new): (&Expansion, &f64)| new <= STALE * old.curvature && old.curvature <= STALE * new;
        match self.model.as_ref().filter(|model| model.expansions().iter().zip(&weights).all(is_close)) {
            Some(model) => Ok(model.gaussian().clone()),
            None => self.rebuild(point.expansions(&weights).collect()).cloned(),
        }
    }

    /// The mode uphill from `point`. If it `may_leap`, a first step that fails tries the data's own start.
    fn climb(&mut self, mut point: Point, mut may_leap: bool) -> Result<Point> {
        let (mut pairs, mut last) = (Vec::<Pair>::new(), None::<(Vec<f64>, Vec<f64>)>);
        let (mut decrement, mut least, mut idle) = (f64::NAN, f64::INFINITY, 0);
        for _ in 0..MOST_STEPS {
            let model = self.model_for(&mut point)?;
            self.watch.begin("finding the mode", 0);
            let mut gradient = self.posterior.design().apply_transpose(&point.slope);
            add(&mut gradient, 1.0, &point.pull);
            if let Some((step, mut change)) = last.take() {
                add(&mut change, -1.0, &gradient);
                pairs.extend(Pair::new(step, change));
                pairs.drain(..pairs.len().saturating_sub(MEMORY));
            }
            let line =
                Line::new(self.posterior, self.watch, &point, direction(&model, &pairs, &gradient, self.watch)?)?;
            decrement = dot(&line.step, &gradient);
            if decrement < 1.0 {
                self.posterior.check_flat_part(&point.x)?;
            }
            if decrement > 0.0 && decrement < 1e-4 && !self.posterior.prior().is_proper() {
                line.check_falls(decrement)?;
            }
            idle = if decrement < 0.5 * least { 0 } else { idle + 1 };
            least = least.min(decrement);
            if decrement <= self.closeness || (decrement < NEAR && idle >= 4) {
                return Ok(point);
            }
            let length = line.length(decrement, self.closeness)?;
            if length == 0.0 {
                if pairs.is_empty() {
                    break;
                }
                pairs.clear();
                continue;
            }
            let step: Vec<f64> = line.step.iter().map(|entry| length * entry).collect();
            add(&mut point.x, 1.0, &step);
            point = self.at(point.x)?;
            if std::mem::take(&mut may_leap) && !(0.2..=4.0).contains(&length) {
                point = self.start_from_data()?.filter(|other| other.height_over(&point) > 0.0).unwrap_or(point);
            } else if decrement < 1.0 {
                last = Some((step, gradient));
            } else {
                pairs.clear();
            }
        }
        if decrement < NEAR && point.curvature.len() == point.eta.len() {
            return Ok(point);
        }
        Err(Error::Convergence(format!(
            "the search for the posterior's mode stopped about {:.1e} deviations short of it: the likelihood is not \
             smooth there, or the mode is on the edge of its support",
            decrement.sqrt()
        )))
    }

    /// The highest of `found` and the modes above other starts, and the rest of them. Those starts are a nudge each
    /// way off what may be a saddle, and the data.
    fn best_of_others(&mut self, mut found: Point) -> Result<(Point, Vec<Point>)> {
        let mut rest = Vec::new();
        let Some(model) = &self.model else { return Ok((found, rest)) };
        let nudged = model.gaussian().scatter(&found.x, 0.3, 1, Stream::from_key(0), self.watch)?;
        let opposite: Vec<f64> = found.x.iter().zip(&nudged).map(|(centre, x)| 2.0 * centre - x).collect();
        let is_robust =
            self.posterior.likelihood().observations().is_some_and(|data| data.family() == Family::StudentT);
        let starts =
            [Some(self.at(nudged)?), Some(self.at(opposite)?), if is_robust { self.start_from_data()? } else { None }];
        for start in starts.into_iter().flatten().filter(Point::is_finite) {
            match self.climb(start, false) {
                Ok(other) if other.height_over(&found) > NEAR => rest.push(std::mem::replace(&mut found, other)),
                Ok(other) => rest.push(other),
                Err(Error::Convergence(_) | Error::NotPositiveDefinite(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((found, rest))
    }

    /// A Gaussian that turns singular on the way has followed a flat direction without end.
    fn explained(&self, error: Error) -> Error {
        match error {
            Error::NotPositiveDefinite(_)
                if !self.posterior.prior().is_proper() && self.posterior.prior().prepare().is_ok() =>
            {
                Error::NotPositiveDefinite(
                    "the posterior is improper, or so nearly that rounding cannot tell: the prior is flat in a direction \
                     that the likelihood does not bound, or that a vague term such as an intercept can offset. \
                     Constrain that direction, or give it a proper prior"
                        .into(),
                )
            }
            error => error,
        }
    }
}
