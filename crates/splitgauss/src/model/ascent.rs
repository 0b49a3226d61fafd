//! One step uphill on a log posterior: its direction, and its length.

use super::Posterior;
use crate::backend::Expansion;
use crate::runtime::Watch;
use crate::sparse::vector::{add, dot};
use crate::{Error, Gaussian, Result};

const MOST_HALVINGS: usize = 200;
/// Within this squared distance of the mode, in deviations, rounding may hide what a step gains, and its slope judges it.
pub(super) const NEAR: f64 = 1e-3;

/// A point, with the likelihood there.
pub(super) struct Point {
    pub x: Vec<f64>,
    pub eta: Vec<f64>,
    pub value: f64,
    pub slope: Vec<f64>,
    pub curvature: Vec<f64>,
    /// The gradient of the prior's log density.
    pub pull: Vec<f64>,
}

impl Point {
    pub fn is_finite(&self) -> bool {
        self.value.is_finite() && self.slope.iter().all(|slope| slope.is_finite())
    }

    pub fn expansions<'a>(&'a self, weights: &'a [f64]) -> impl Iterator<Item = Expansion> + 'a {
        let terms = self.eta.iter().zip(&self.slope).zip(weights);
        terms.map(|((&centre, &slope), &curvature)| Expansion { centre, slope, curvature })
    }

    /// How far `other` is, in squared deviations of the Gaussian here.
    pub fn squared_distance(&self, other: &Self) -> f64 {
        let prior = (0..self.x.len()).map(|i| (self.x[i] - other.x[i]) * (other.pull[i] - self.pull[i]));
        let terms = self.curvature.iter().zip(self.eta.iter().zip(&other.eta));
        let data = terms.map(|(curvature, (here, there))| curvature.abs() * (here - there) * (here - there));
        prior.sum::<f64>() + data.sum::<f64>()
    }

    /// How much higher the log posterior is here than at `other`.
    pub fn height_over(&self, other: &Self) -> f64 {
        let prior = (0..self.x.len()).map(|i| (self.x[i] - other.x[i]) * (self.pull[i] + other.pull[i]));
        self.value - other.value + 0.5 * prior.sum::<f64>()
    }
}

/// A step, and by how much the gradient fell along it.
pub(super) struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    product: f64,
}

impl Pair {
    pub fn new(step: Vec<f64>, change: Vec<f64>) -> Option<Self> {
        Some(Self { product: dot(&step, &change), step, change }).filter(|pair| pair.product > 0.0)
    }
}

/// Nocedal's two loops around a solve with `model`.
pub(super) fn direction(model: &Gaussian, pairs: &[Pair], gradient: &[f64], watch: &Watch) -> Result<Vec<f64>> {
    let (mut rest, mut shares) = (gradient.to_vec(), vec![0.0; pairs.len()]);
    for (pair, share) in pairs.iter().zip(&mut shares).rev() {
        *share = dot(&pair.step, &rest) / pair.product;
        add(&mut rest, -*share, &pair.change);
    }
    let mut step = model.solve_within(&rest, watch)?;
    for (pair, share) in pairs.iter().zip(shares) {
        let correction = share - dot(&pair.change, &step) / pair.product;
        add(&mut step, correction, &pair.step);
    }
    Ok(step)
}

/// The log posterior along a step.
pub(super) struct Line<'a> {
    posterior: &'a Posterior,
    watch: &'a Watch,
    from: &'a Point,
    pub step: Vec<f64>,
    /// The step of η.
    image: Vec<f64>,
    /// The slope and the curvature of the prior's share.
    prior: (f64, f64),
}

impl<'a> Line<'a> {
    pub fn new(posterior: &'a Posterior, watch: &'a Watch, from: &'a Point, step: Vec<f64>) -> Result<Self> {
        let stiffness = dot(&step, &posterior.prior().precision().apply(&step)?);
        Ok(Self {
            posterior,
            watch,
            from,
            image: posterior.design().apply(&step),
            prior: (dot(&step, &from.pull), stiffness),
            step,
        })
    }

    /// What `length` steps gain in the prior alone.
    pub fn gain_of_prior(&self, length: f64) -> f64 {
        length * (self.prior.0 - 0.5 * length * self.prior.1)
    }

    /// What `length` steps gain, which is −∞ outside the support, and the slope there.
    pub fn at(&self, length: f64) -> Result<(f64, f64)> {
        self.watch.check()?;
        let (mut eta, mut slope, (pull, stiffness)) = (self.from.eta.clone(), vec![0.0; self.image.len()], self.prior);
        add(&mut eta, length, &self.image);
        let is_finite = eta.iter().all(|eta| eta.is_finite());
        let value = if is_finite { self.posterior.likelihood().at(&eta, &mut slope)? } else { f64::NAN };
        let gain = value - self.from.value + self.gain_of_prior(length);
        let slope = dot(&slope, &self.image) + pull - length * stiffness;
        Ok(if (gain + slope).is_finite() { (gain, slope) } else { (f64::NEG_INFINITY, f64::NEG_INFINITY) })
    }

    /// A length that gains nearly the most, by doubling or halving; 0 if none gains. `first` is the slope at 0,
    /// and a gain far under `closeness` is none.
    pub fn length(&self, first: f64, closeness: f64) -> Result<f64> {
        let (mut length, (mut gain, mut slope)) = (1.0, self.at(1.0)?);
        let is_uphill = |length: f64, gain: f64, slope: f64| {
            gain >= 1e-4 * length * first || (first < NEAR && gain > -NEAR && slope >= -0.8 * first)
        };
        let mut halvings = 0;
        while !is_uphill(length, gain, slope) {
            if halvings == MOST_HALVINGS || length * first < 1e-6 * closeness {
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
    pub fn check_falls(&self, decrement: f64) -> Result<()> {
        let is_level = |deviations: f64| Ok::<_, Error>(self.at(deviations / decrement.sqrt())?.0 > -0.5);
        if is_level(10.0)? && is_level(40.0)? { Err(improper()) } else { Ok(()) }
    }
}

pub(super) fn improper() -> Error {
    Error::NotPositiveDefinite(
        "the posterior is improper: the prior is flat in a direction along which the likelihood never falls, as when \
         every count of a component is zero. Constrain that direction, or give it a proper prior"
            .into(),
    )
}
