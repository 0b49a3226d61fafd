//! The mode of a posterior by safeguarded Newton steps, and the Laplace approximation there.
//!
//! A step solves with the Gaussian of an earlier point for as long as no curvature has changed much since,
//! and limited-memory BFGS makes up the difference. Curvatures enter by their size, so that every step goes
//! uphill whatever the likelihood's shape, and a line search decides how far.

use std::sync::Arc;

use super::likelihood::{check_gradient, curvature_of};
use super::{Approximation, Posterior};
use crate::backend::{Expansion, Family};
use crate::gaussian::{add, dot, transpose_times};
use crate::noise::Stream;
use crate::runtime::Watch;
use crate::{Error, Gaussian, Options, Result};

const MOST_STEPS: usize = 500;
const MOST_HALVINGS: usize = 200;
/// The pairs that BFGS remembers.
const MEMORY: usize = 8;
/// A Gaussian is replaced once any curvature has grown or shrunk by this factor.
const STALE: f64 = 3.0;
/// The squared distance to the mode, in deviations, at which [`Posterior::laplace`] stops.
const EXACT: f64 = 1e-13;
/// Nearer than this, rounding may hide what a step gains, and its slope judges it.
const NEAR: f64 = 1e-3;
/// The accuracy of a step's solve, and the solves that its Gaussian is chosen for.
const STEP_TOL: f64 = 1e-3;
const STEP_SOLVES: u64 = 8;
/// A row that informs has at least this share of its squared slope for curvature, so that it still
/// determines a direction in which the prior is flat.
const LEAST_SHARE: f64 = 1e-8;

impl Posterior {
    /// The Gaussian with the posterior's mode as its mean and the Hessian there as its precision. Where a
    /// likelihood is not log-concave and that Hessian cannot be used, negative curvatures count as zero.
    pub fn laplace(&self) -> Result<Gaussian> {
        let options = self.prior().options();
        options.runtime.run(|watch| {
            let exact = self.expansions_at_mode(EXACT, None, options, watch)?;
            let build = |expansions| Approximation::new(self, expansions, options.clone(), watch);
            let is_concave = exact.iter().all(|term| term.curvature >= 0.0);
            let found = match build(
                exact.iter().map(|term| if term.curvature < 0.0 { *term } else { concave(term) }).collect(),
            ) {
                Err(Error::Input(_) | Error::NotPositiveDefinite(_) | Error::Convergence(_)) if !is_concave => None,
                found => Some(found?).filter(|found| found.gaussian().is_proper() || is_concave),
            };
            Ok(found.map_or_else(|| build(exact.iter().map(concave).collect()), Ok)?.gaussian().clone())
        })
    }

    /// The likelihood's Taylor expansions, within a squared distance `closeness` of the mode. `hint` is
    /// where to start if the likelihood is not finite at the prior's mean.
    pub(crate) fn expansions_at_mode(
        &self,
        closeness: f64,
        hint: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Vec<Expansion>> {
        let options = Options { tol: options.tol.max(STEP_TOL), expected_draws: STEP_SOLVES, ..options.clone() };
        // Only near the end does a flat direction without a maximum show itself.
        let closeness = if self.prior().is_proper() { closeness } else { closeness.min(1e-6) };
        let mut search = Search { posterior: self, options, closeness, watch, model: None };
        let start = search.start(hint)?;
        if self.likelihood().wants_check() {
            check_gradient(&**self.likelihood(), &start.eta)?;
        }
        let mut best = search.climb(start, true).map_err(|error| search.explained(error))?;
        if best.curvature.iter().any(|&curvature| curvature < 0.0) {
            best = search.best_of_others(best)?;
        }
        Ok(best.expansions(&best.curvature).collect())
    }
}

/// `term` with a curvature that no Gaussian can fail on.
pub(crate) fn concave(term: &Expansion) -> Expansion {
    let least = if term.curvature > 0.0 { 0.0 } else { LEAST_SHARE * (term.slope * term.slope).max(-term.curvature) };
    Expansion { curvature: term.curvature.max(least), ..*term }
}

/// A point, with the likelihood there.
struct Point {
    x: Vec<f64>,
    eta: Vec<f64>,
    value: f64,
    slope: Vec<f64>,
    curvature: Vec<f64>,
    /// The gradient of the prior's log density.
    pull: Vec<f64>,
}

impl Point {
    fn is_finite(&self) -> bool {
        self.value.is_finite() && self.slope.iter().all(|slope| slope.is_finite())
    }

    fn expansions<'a>(&'a self, weights: &'a [f64]) -> impl Iterator<Item = Expansion> + 'a {
        let terms = self.eta.iter().zip(&self.slope).zip(weights);
        terms.map(|((&centre, &slope), &curvature)| Expansion { centre, slope, curvature })
    }

    /// How much higher the log posterior is here than at `other`.
    fn height_over(&self, other: &Self) -> f64 {
        let prior = (0..self.x.len()).map(|i| (self.x[i] - other.x[i]) * (self.pull[i] + other.pull[i]));
        self.value - other.value + 0.5 * prior.sum::<f64>()
    }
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
        let (mut pairs, mut last): (Vec<Pair>, Option<(Vec<f64>, Vec<f64>)>) = (Vec::new(), None);
        let (mut decrement, mut least, mut idle) = (f64::NAN, f64::INFINITY, 0);
        for _ in 0..MOST_STEPS {
            let model = self.model_for(&mut point)?;
            self.watch.begin("finding the mode", 0);
            let mut gradient = transpose_times(self.posterior.design(), &point.slope);
            add(&mut gradient, 1.0, &point.pull);
            if let Some((step, mut change)) = last.take() {
                add(&mut change, -1.0, &gradient);
                pairs.extend(Pair::new(step, change));
                pairs.drain(..pairs.len().saturating_sub(MEMORY));
            }
            let line = Line::new(self, &point, direction(&model, &pairs, &gradient)?)?;
            decrement = dot(&line.step, &gradient);
            if decrement > 0.0 && decrement < 1e-4 && !self.posterior.prior().is_proper() {
                line.check_falls(decrement)?;
            }
            idle = if decrement < 0.5 * least { 0 } else { idle + 1 };
            least = least.min(decrement);
            if decrement <= self.closeness || (decrement < NEAR && idle >= 4) {
                return Ok(point);
            }
            let length = line.length(decrement)?;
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

    /// The highest of `found` and the modes above other starts: a nudge off what may be a saddle, and the data.
    fn best_of_others(&mut self, mut found: Point) -> Result<Point> {
        let Some(model) = &self.model else { return Ok(found) };
        let (mut nudged, draw) = (found.x.clone(), model.gaussian().sample(1, Stream::from_key(0))?);
        add(&mut nudged, 0.3, &draw);
        add(&mut nudged, -0.3, model.gaussian().mean()?);
        let is_robust =
            self.posterior.likelihood().observations().is_some_and(|data| data.family() == Family::StudentT);
        let starts = [Some(self.at(nudged)?), if is_robust { self.start_from_data()? } else { None }];
        for start in starts.into_iter().flatten().filter(Point::is_finite) {
            match self.climb(start, false) {
                Ok(other) if other.height_over(&found) > NEAR => found = other,
                Ok(_) | Err(Error::Convergence(_) | Error::NotPositiveDefinite(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    /// A Gaussian that turns singular on the way has followed a flat direction without end.
    fn explained(&self, error: Error) -> Error {
        match error {
            Error::NotPositiveDefinite(_)
                if !self.posterior.prior().is_proper() && self.posterior.prior().prepare().is_ok() =>
            {
                improper()
            }
            error => error,
        }
    }
}

fn improper() -> Error {
    Error::NotPositiveDefinite(
        "the posterior is improper: the prior is flat in a direction along which the likelihood never falls, as when \
         every count is zero. Constrain that direction, or give it a proper prior"
            .into(),
    )
}

/// A step, and by how much the gradient fell along it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    product: f64,
}

impl Pair {
    fn new(step: Vec<f64>, change: Vec<f64>) -> Option<Self> {
        Some(Self { product: dot(&step, &change), step, change }).filter(|pair| pair.product > 0.0)
    }
}

/// Nocedal's two loops around a solve with `model`.
fn direction(model: &Gaussian, pairs: &[Pair], gradient: &[f64]) -> Result<Vec<f64>> {
    let (mut rest, mut shares) = (gradient.to_vec(), vec![0.0; pairs.len()]);
    for (pair, share) in pairs.iter().zip(&mut shares).rev() {
        *share = dot(&pair.step, &rest) / pair.product;
        add(&mut rest, -*share, &pair.change);
    }
    let mut step = model.solve(&rest)?;
    for (pair, share) in pairs.iter().zip(shares) {
        let correction = share - dot(&pair.change, &step) / pair.product;
        add(&mut step, correction, &pair.step);
    }
    Ok(step)
}

/// The log posterior along a step.
struct Line<'a> {
    search: &'a Search<'a>,
    from: &'a Point,
    step: Vec<f64>,
    /// The step of η.
    image: Vec<f64>,
    /// The slope and the curvature of the prior's share.
    prior: (f64, f64),
}

impl<'a> Line<'a> {
    fn new(search: &'a Search<'a>, from: &'a Point, step: Vec<f64>) -> Result<Self> {
        let stiffness = dot(&step, &search.posterior.prior().precision().apply(&step)?);
        Ok(Self {
            search,
            from,
            image: search.posterior.design().apply(&step),
            prior: (dot(&step, &from.pull), stiffness),
            step,
        })
    }

    /// What `length` steps gain, which is −∞ outside the support, and the slope there.
    fn at(&self, length: f64) -> Result<(f64, f64)> {
        self.search.watch.check()?;
        let (mut eta, mut slope, (pull, stiffness)) = (self.from.eta.clone(), vec![0.0; self.image.len()], self.prior);
        add(&mut eta, length, &self.image);
        let is_finite = eta.iter().all(|eta| eta.is_finite());
        let value = if is_finite { self.search.posterior.likelihood().at(&eta, &mut slope)? } else { f64::NAN };
        let gain = value - self.from.value + length * (pull - 0.5 * length * stiffness);
        let slope = dot(&slope, &self.image) + pull - length * stiffness;
        Ok(if (gain + slope).is_finite() { (gain, slope) } else { (f64::NEG_INFINITY, f64::NEG_INFINITY) })
    }

    /// A length that gains nearly the most, by doubling or halving; 0 if none gains. `first` is the slope at 0.
    fn length(&self, first: f64) -> Result<f64> {
        let (mut length, (mut gain, mut slope)) = (1.0, self.at(1.0)?);
        let is_uphill = |length: f64, gain: f64, slope: f64| {
            gain >= 1e-4 * length * first || (first < NEAR && gain > -NEAR && slope >= -0.8 * first)
        };
        let mut halvings = 0;
        while !is_uphill(length, gain, slope) {
            if halvings == MOST_HALVINGS || length * first < 1e-6 * self.search.closeness {
                return Ok(0.0);
            }
            (length, halvings) = (0.5 * length, halvings + 1);
            (gain, slope) = self.at(length)?;
        }
        // An exponential makes Newton's step far too long from below, and far too short from above.
        let factor = if slope < -0.5 * first { 0.5 } else { 2.0 };
        let is_worth_trying = factor == 0.5 || (halvings == 0 && slope > 0.3 * first);
        while is_worth_trying && slope.abs() * length > NEAR.min(0.3 * first) && length < 1e12 {
            let further = self.at(factor * length)?;
            if !(further.0 > gain) {
                break;
            }
            (length, (gain, slope)) = (factor * length, further);
        }
        Ok(length)
    }

    /// Refuses a posterior that is as high many deviations further on. `decrement` is the squared length of the step.
    fn check_falls(&self, decrement: f64) -> Result<()> {
        let is_level = |deviations: f64| Ok::<_, Error>(self.at(deviations / decrement.sqrt())?.0 > -0.5);
        if is_level(10.0)? && is_level(40.0)? { Err(improper()) } else { Ok(()) }
    }
}
