//! The search for a posterior's mode, by safeguarded Newton steps.
//!
//! A step solves with the Gaussian of an earlier point for as long as no curvature has changed much since,
//! and limited-memory BFGS makes up the difference. Curvatures enter by their size, so that every step goes
//! uphill whatever the likelihood's shape, and a line search decides how far.

use std::sync::Arc;

use super::ascent::{Line, NEAR, Pair, Point, direction};
use super::likelihood::{curvature_of, step_weight};
use super::{Approximation, Posterior};
use crate::backend::Expansion;
use crate::runtime::Watch;
use crate::sparse::vector::{add, dot};
use crate::{Error, Gaussian, Options, Result};

const MOST_STEPS: usize = 500;
/// The pairs that BFGS remembers.
const MEMORY: usize = 8;
/// A Gaussian is replaced once any curvature has grown or shrunk by this factor.
const STALE: f64 = 3.0;
/// The accuracy of a step's solve, and the solves that its Gaussian is chosen for.
const STEP_TOL: f64 = 1e-3;
const STEP_SOLVES: u64 = 8;

pub(super) struct Search<'a> {
    pub posterior: &'a Posterior,
    options: Options,
    closeness: f64,
    pub watch: &'a Watch,
    /// The Gaussian that steps solve with.
    pub model: Option<Approximation>,
}

impl<'a> Search<'a> {
    /// A search that ends within a squared distance `closeness` of a mode, in deviations.
    pub fn new(posterior: &'a Posterior, closeness: f64, options: &Options, watch: &'a Watch) -> Self {
        let options = Options { tol: options.tol.max(STEP_TOL), expected_draws: STEP_SOLVES, ..options.clone() };
        // Only near the end does a flat direction without a maximum show itself.
        let closeness = if posterior.prior().is_proper() { closeness } else { closeness.min(1e-6) };
        Self { posterior, options, closeness, watch, model: None }
    }

    pub fn at(&self, x: Vec<f64>) -> Result<Point> {
        let (eta, pull) = (self.posterior.predictor(&x), self.posterior.prior().pull_at(&x, self.watch)?);
        let mut slope = vec![0.0; eta.len()];
        let value = self.posterior.likelihood().at(&eta, &mut slope)?;
        Ok(Point { x, eta, value, slope, curvature: Vec::new(), pull })
    }

    pub fn start(&self, hint: Option<&[f64]>) -> Result<Point> {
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
    pub fn start_from_data(&mut self) -> Result<Option<Point>> {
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
        let weight = |(&curvature, &slope): (&f64, &f64)| step_weight(curvature, slope);
        let weights: Vec<f64> = point.curvature.iter().zip(&point.slope).map(weight).collect();
        let is_close = |(old, &new): (&Expansion, &f64)| new <= STALE * old.curvature && old.curvature <= STALE * new;
        match self.model.as_ref().filter(|model| model.expansions().iter().zip(&weights).all(is_close)) {
            Some(model) => Ok(model.gaussian().clone()),
            None => self.rebuild(point.expansions(&weights).collect()).cloned(),
        }
    }

    /// The mode uphill from `point`. If it `may_leap`, a first step that fails tries the data's own start.
    pub fn climb(&mut self, mut point: Point, mut may_leap: bool) -> Result<Point> {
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
}
