//! The likelihood of a fit, whose own parameters may be unknown.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Hyper;
use super::parameters::{Meaning, Parameters, Value};
use crate::Result;
use crate::backend::cpu::{Cpu, Derivatives};
use crate::backend::{self, Expansion, Family, Scratch};
use crate::error::require;
use crate::factor::Pack;
use crate::mcmc::statistics::quantile;
use crate::model::likelihood::{Likelihood, Observations, check_gradient, curvature_of, step_weight, widen};
use crate::runtime::Watch;
use crate::sparse::Order;

/// The prefix of the names of a likelihood's parameters.
pub(super) const PREFIX: &str = "likelihood";

/// What was observed.
#[derive(Clone)]
pub enum Response {
    /// One of the built-in families.
    BuiltIn {
        /// The data.
        observations: Observations,
        /// Replaces their `sd`, `scale` or `dispersion`, or multiplies those that differ by row.
        scale: Option<Hyper>,
        /// Replaces Student's degrees of freedom.
        dof: Option<Hyper>,
    },
    /// Any other likelihood. It needs a gradient.
    Custom(Arc<dyn Likelihood>),
}

impl From<Observations> for Response {
    fn from(observations: Observations) -> Self {
        Self::BuiltIn { observations, scale: None, dof: None }
    }
}

impl Response {
    pub(super) fn rows(&self) -> Option<usize> {
        match self {
            Self::BuiltIn { observations, .. } => observations.size(),
            Self::Custom(likelihood) => likelihood.size(),
        }
    }
}

/// A response whose parameters are registered.
pub(super) struct Data {
    response: Response,
    scale: Value,
    dof: Value,
    mean: f64,
    /// How much the predictor may be expected to vary, and how far it may lie from zero.
    pub spread: f64,
    pub level: f64,
}

impl Data {
    pub fn new(response: &Response, offset: &[f64], parameters: &mut Parameters) -> Result<Self> {
        let unit = Value::Known(1.0);
        let mut data = Self { response: response.clone(), scale: unit, dof: unit, mean: 1.0, spread: 1.0, level: 0.0 };
        let (observations, scale, dof) = match response {
            Response::BuiltIn { observations, scale, dof } => (observations, scale, dof),
            Response::Custom(custom) if custom.wants_check() => {
                return check_gradient(&**custom, offset).map(|()| data);
            }
            Response::Custom(_) => return Ok(data),
        };
        data.measure(observations, offset);
        let (family, given) = (observations.family(), observations.parameters());
        let (name, meaning) = match family {
            Family::Normal => ("sd", Meaning::Deviation(data.spread)),
            Family::StudentT => ("scale", Meaning::Deviation(data.spread)),
            Family::NegativeBinomial => ("dispersion", Meaning::Precision(1.0)),
            Family::Poisson | Family::Binomial => ("", Meaning::Freedom),
        };
        require!(scale.is_none() || !name.is_empty(), "the {family:?} likelihood has no scale");
        require!(dof.is_none() || family == Family::StudentT, "the {family:?} likelihood has no degrees of freedom");
        let mut add = |name: &str, hyper: Option<Hyper>, known: f64, meaning: &Meaning| {
            hyper.map_or(Ok(Value::Known(known)), |hyper| parameters.add(format!("{PREFIX}.{name}"), hyper, meaning))
        };
        // Known ones are registered too, so that they can be looked up.
        let scale = scale.or((!name.is_empty() && observations.shares_scale()).then_some(Hyper::Fixed(given.scale)));
        let dof = dof.or((family == Family::StudentT).then_some(Hyper::Fixed(given.dof)));
        (data.scale, data.dof) =
            (add(name, scale, given.scale, &meaning)?, add("df", dof, given.dof, &Meaning::Freedom)?);
        Ok(data)
    }

    fn measure(&mut self, observations: &Observations, offset: &[f64]) {
        let seen = || (0..offset.len()).filter(|&row| !observations.y()[row].is_nan());
        let mean = |value: &dyn Fn(backend::Datum, f64) -> f64| {
            seen().map(|row| value(observations.data()[row], offset[row])).sum::<f64>() / seen().count() as f64
        };
        self.mean = mean(&|datum, _| datum.y);
        let level = match observations.family() {
            Family::Normal | Family::StudentT => {
                let level = mean(&|datum, offset| datum.y - offset);
                let spread = mean(&|datum, offset| (datum.y - offset - level).powi(2)).sqrt();
                self.spread =
                    [spread, level.abs()].into_iter().find(|&scale| scale > 1e-12 * level.abs()).unwrap_or(1.0);
                level
            }
            Family::Poisson => (self.mean / mean(&|datum, offset| datum.size * offset.exp())).ln(),
            Family::NegativeBinomial => (self.mean / mean(&|datum, offset| (datum.size + offset).exp())).ln(),
            Family::Binomial => (self.mean / mean(&|datum, _| datum.size - datum.y)).ln() - mean(&|_, offset| offset),
        };
        self.level = if level.is_finite() { level.abs() } else { 0.0 };
    }

    fn observations(&self) -> Option<&Observations> {
        if let Response::BuiltIn { observations, .. } = &self.response { Some(observations) } else { None }
    }

    fn family(&self) -> Option<Family> {
        self.observations().map(Observations::family)
    }

    /// Whether the log-likelihood is its own quadratic expansion.
    pub fn is_normal(&self) -> bool {
        self.family() == Some(Family::Normal)
    }

    fn is_continuous(&self) -> bool {
        matches!(self.family(), Some(Family::Normal | Family::StudentT))
    }

    /// The likelihood, if some of its terms may never fall on one side.
    pub fn if_one_sided(&self) -> Option<Arc<dyn Likelihood>> {
        match &self.response {
            _ if self.is_continuous() => None,
            Response::BuiltIn { observations, .. } => Some(Arc::new(observations.clone())),
            Response::Custom(likelihood) => Some(likelihood.clone()),
        }
    }

    /// The number of the hyperparameter that is the size of the errors, if there is one.
    pub fn unknown_noise(&self) -> Option<usize> {
        self.scale.unknown().filter(|_| self.is_continuous())
    }

    /// The spread of the data. Student's errors allow outliers of any size, which must not set it.
    pub fn typical_spread(&self, offset: &[f64]) -> f64 {
        let Some(data) = self.observations().filter(|data| data.family() == Family::StudentT) else {
            return self.spread;
        };
        let mut values: Vec<f64> = data.y().iter().zip(offset).map(|(y, offset)| y - offset).collect();
        values.retain(|value| !value.is_nan());
        if values.is_empty() {
            return self.spread;
        }
        let middle = quantile(&mut values, 0.5);
        values.iter_mut().for_each(|value| *value = (*value - middle).abs());
        Some(quantile(&mut values, 0.5)).filter(|&typical| typical > 0.0).unwrap_or(self.spread)
    }

    pub fn unknowns(&self) -> Vec<usize> {
        [self.scale, self.dof].into_iter().filter_map(Value::unknown).collect()
    }

    fn parameters(&self, values: &[f64]) -> backend::Parameters {
        backend::Parameters { scale: self.scale.at(values), dof: self.dof.at(values) }
    }

    /// How the information in an observation depends on the parameters. Expansions are held in this unit.
    pub fn weight(&self, values: &[f64]) -> f64 {
        let backend::Parameters { scale, dof } = self.parameters(values);
        match self.family() {
            Some(Family::Normal) => scale.powi(-2),
            Some(Family::StudentT) => (dof + 1.0) / (dof + 3.0) * scale.powi(-2),
            Some(Family::NegativeBinomial) => scale / (scale + self.mean.max(0.0)),
            _ => 1.0,
        }
    }

    /// The log-likelihood in each lane, whose hyperparameters have these `values`. With `slope`, its gradient
    /// goes there, and the result lacks what does not depend on η.
    pub fn evaluate<P: Pack>(
        &self,
        eta: &[P],
        values: &[Vec<f64>],
        slope: Option<&mut [P]>,
        watch: &Watch,
    ) -> Result<P> {
        let observations = match &self.response {
            Response::BuiltIn { observations, .. } => observations,
            Response::Custom(likelihood) => return through_blocks(&**likelihood, eta, slope, watch),
        };
        let parameters: [_; 4] = std::array::from_fn(|lane| self.parameters(&values[lane % P::WIDTH]));
        let is_whole = slope.is_none();
        let out = Derivatives { slope: slope.map(cast_slice_mut), ..Derivatives::default() };
        let sums = observations.evaluate_columns(cast_slice(eta), &parameters[..P::WIDTH], out);
        Ok(P::from_lanes(|lane| sums[lane] + if is_whole { observations.normaliser(parameters[lane]) } else { 0.0 }))
    }

    /// A concave quadratic for each row that touches its log-likelihood at `eta`, for a step towards the mode.
    pub fn expand(&self, eta: &[f64], values: &[f64]) -> Result<Vec<Expansion>> {
        let weight = self.weight(values);
        let (mut slope, mut curvature) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
        match &self.response {
            Response::BuiltIn { observations, .. } => {
                let out = Derivatives { value: None, slope: Some(&mut slope), curvature: Some(&mut curvature) };
                observations.evaluate_columns(eta, &[self.parameters(values)], out);
                if observations.family() == Family::StudentT {
                    // The parabola that peaks at y lies under the whole curve, where the true curvature turns negative.
                    for (row, y) in observations.y().iter().enumerate() {
                        curvature[row] = curvature[row].max(slope[row] / (y - eta[row]));
                    }
                }
            }
            Response::Custom(likelihood) => {
                likelihood.at(eta, &mut slope)?;
                curvature = curvature_of(&**likelihood, eta)?;
                curvature.iter_mut().zip(&slope).for_each(|(own, &slope)| *own = step_weight(*own, slope));
            }
        }
        let expansion = |row: usize| match self.observations().filter(|_| self.is_normal()) {
            Some(observations) => {
                let backend::Datum { y, size, .. } = observations.data()[row];
                Expansion { centre: y, slope: 0.0, curvature: size * size }
            }
            None => Expansion {
                centre: eta[row],
                slope: slope[row] / weight,
                curvature: if curvature[row].is_finite() { curvature[row].abs() / weight } else { 0.0 },
            },
        };
        let mut expansions: Vec<Expansion> = (0..eta.len()).map(expansion).collect();
        if let Response::Custom(likelihood) = &self.response {
            widen(&**likelihood, &mut expansions)?;
        }
        Ok(expansions)
    }
}

fn through_blocks<P: Pack>(
    likelihood: &dyn Likelihood,
    eta: &[P],
    slope: Option<&mut [P]>,
    watch: &Watch,
) -> Result<P> {
    let (backend, rows) = (Cpu::best(), eta.len());
    let scratch = Scratch::new(&backend, watch);
    let mut vectors: Vec<f64> = (0..P::WIDTH).flat_map(|lane| eta.iter().map(move |eta| eta.lane(lane))).collect();
    let block = scratch.upload(rows, &vectors, &Order::NATURAL, None)?;
    let mut gradient = slope.as_ref().map(|_| scratch.like(&block)).transpose()?;
    let values = likelihood.evaluate(&block, P::WIDTH, gradient.as_deref_mut(), &scratch)?;
    if let Some((slope, gradient)) = slope.zip(gradient) {
        gradient.download(0, &mut vectors, &Order::NATURAL, None);
        slope.iter_mut().enumerate().for_each(|(row, slope)| *slope = P::from_lanes(|lane| vectors[lane * rows + row]));
    }
    Ok(P::from_lanes(|lane| if values[lane] == f64::INFINITY { f64::NAN } else { values[lane] }))
}
