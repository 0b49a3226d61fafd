//! The unknown hyperparameters of a model, and their map from the whole real line.

use super::priors::{Distance, Hyper, Hyperprior, Penalty};
use crate::error::require;
use crate::{Error, Result};

/// The default prior puts 5% of a deviation's mass over this many times its natural scale.
const WIDE: f64 = 3.0;
const TAIL: f64 = 0.05;
/// It puts as much of a range's mass under this share of the domain's diameter.
const SHORT_RANGE: f64 = 0.02;

/// What a hyperparameter means, which fixes its bounds and its default prior.
pub(super) enum Meaning<'a> {
    /// A standard deviation, with its natural scale.
    Deviation(f64),
    /// The inverse square of a deviation with that natural scale.
    Precision(f64),
    /// A Matérn range, with the domain's diameter and dimension.
    Range(f64, usize),
    /// The correlation of an autoregression.
    Correlation,
    /// The spatial dependence of a proper CAR.
    Dependence,
    /// A share of variance, with a way to find its distance from zero.
    Mixing(&'a dyn Fn() -> Result<Distance>),
    /// Student's degrees of freedom.
    Freedom,
}

impl Meaning<'_> {
    fn bounds(&self) -> (f64, f64) {
        match self {
            Self::Correlation | Self::Dependence => (-1.0, 1.0),
            Self::Mixing(_) => (0.0, 1.0),
            _ => (0.0, f64::INFINITY),
        }
    }

    /// The default prior, and a value to start from.
    fn defaults(&self) -> (Hyperprior, f64) {
        let pc = |bound: f64| Hyperprior::Pc { bound: rounded(bound), probability: TAIL };
        match *self {
            Self::Deviation(scale) => (pc(WIDE * scale), 0.5 * scale),
            Self::Precision(scale) => (pc(WIDE * scale), (0.5 * scale).powi(-2)),
            Self::Range(diameter, _) => (pc(SHORT_RANGE * diameter), 0.1 * diameter),
            Self::Correlation => (Hyperprior::Uniform { low: -1.0, high: 1.0 }, 0.5),
            Self::Dependence | Self::Mixing(_) => (Hyperprior::Uniform { low: 0.0, high: 1.0 }, 0.5),
            Self::Freedom => (Hyperprior::Gamma { shape: 2.0, rate: 0.1 }, 5.0),
        }
    }

    fn penalty(&self, name: &str, bound: f64, probability: f64) -> Result<Penalty> {
        require!(bound < self.bounds().1, "the bound of the PC prior on {name} must be under 1, not {bound}");
        Ok(match *self {
            Self::Deviation(_) => Penalty::new(Distance::Power(1.0), bound, probability),
            Self::Precision(_) => Penalty::new(Distance::Power(-0.5), bound.powi(-2), probability),
            Self::Range(_, dimension) => Penalty::new(Distance::Power(-0.5 * dimension as f64), bound, probability),
            Self::Correlation => Penalty::new(Distance::Correlation, bound, probability),
            Self::Mixing(distance) => Penalty::new(distance()?, bound, 1.0 - probability),
            Self::Dependence | Self::Freedom => {
                return Err(Error::Input(format!("there is no PC prior for {name}; give it another kind")));
            }
        })
    }
}

/// To two digits, so that a default is exactly what is printed.
pub(super) fn rounded(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

/// A hyperparameter, to be looked up among the values of the unknown ones.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value {
    Known(f64),
    Unknown(usize),
}

impl Value {
    pub fn at(self, values: &[f64]) -> f64 {
        match self {
            Self::Known(value) => value,
            Self::Unknown(index) => values[index],
        }
    }

    pub fn unknown(self) -> Option<usize> {
        if let Self::Unknown(index) = self { Some(index) } else { None }
    }
}

/// An unknown hyperparameter. Its *position* is its logarithm, or between two bounds its logit.
pub(super) struct Parameter {
    pub name: String,
    prior: Hyperprior,
    penalty: Option<Penalty>,
    bounds: (f64, f64),
    pub start: f64,
    /// The power of a variance that it is, if it is one.
    pub power: Option<f64>,
}

impl Parameter {
    pub fn value(&self, position: f64) -> f64 {
        let (low, high) = self.bounds;
        low + if high.is_finite() { (high - low) / (1.0 + (-position).exp()) } else { position.exp() }
    }

    pub fn position(&self, value: f64) -> f64 {
        let (low, high) = self.bounds;
        (value - low).ln() - if high.is_finite() { (high - value).ln() } else { 0.0 }
    }

    /// The logarithm of the derivative of the value, up to a constant.
    pub fn log_stretch(&self, position: f64) -> f64 {
        if self.bounds.1.is_finite() { -position.abs() - 2.0 * (-position.abs()).exp().ln_1p() } else { position }
    }

    /// The prior's log-density of a position, which is −∞ where its value rounds to a bound.
    pub fn log_density(&self, position: f64) -> f64 {
        let ((low, high), value) = (self.bounds, self.value(position));
        if !(low < value && value < high) {
            return f64::NEG_INFINITY;
        }
        self.log_stretch(position)
            + self.penalty.as_ref().map_or_else(|| self.prior.log_density(value), |prior| prior.log_density(value))
    }
}

/// What a fit assumed of one of its quantities.
#[derive(Clone, Debug, PartialEq)]
pub struct Assumption {
    /// The quantity, such as `area.sd`.
    pub name: String,
    /// Its prior, or its known value.
    pub prior: String,
    /// Whether the fit chose that.
    pub is_default: bool,
}

/// All the hyperparameters of a model.
#[derive(Default)]
pub(super) struct Parameters {
    pub unknown: Vec<Parameter>,
    /// Every one by name, known ones too.
    pub named: Vec<(String, Value)>,
    pub assumptions: Vec<Assumption>,
}

impl Parameters {
    /// Checks and registers the hyperparameter `name`.
    pub fn add(&mut self, name: String, given: Hyper, meaning: &Meaning) -> Result<Value> {
        let ((low, high), (default, guess)) = (meaning.bounds(), meaning.defaults());
        let allowed = match high.is_finite() {
            true => format!("between {low} and {high}"),
            false => "positive and finite".into(),
        };
        let prior = match given {
            Hyper::Fixed(value) => {
                let is_pure = matches!(meaning, Meaning::Mixing(_)) && (value == low || value == high);
                require!(low < value && value < high || is_pure, "{name} must be {allowed}, not {value}");
                return Ok(self.register(name, Value::Known(value), format!("fixed at {value}"), false));
            }
            Hyper::Prior(prior) => prior,
            Hyper::Default => default,
        };
        prior.check()?;
        let (from, to) = prior.support();
        require!(
            !to.is_finite() || low <= from && to <= high,
            "{name} must be {allowed}, but its prior {prior} reaches outside that"
        );
        let penalty = match prior {
            Hyperprior::Pc { bound, probability } => Some(meaning.penalty(&name, bound, probability)?),
            _ => None,
        };
        let bounds = (low.max(from), high.min(to));
        let power = match meaning {
            Meaning::Deviation(_) => Some(0.5),
            Meaning::Precision(_) => Some(-1.0),
            _ => None,
        };
        let mut parameter = Parameter { name: name.clone(), prior, penalty, bounds, start: 0.0, power };
        parameter.start = plausible(&parameter, parameter.position(guess));
        self.unknown.push(parameter);
        Ok(self.register(name, Value::Unknown(self.unknown.len() - 1), prior.to_string(), given == Hyper::Default))
    }

    fn register(&mut self, name: String, value: Value, prior: String, is_default: bool) -> Value {
        self.named.push((name.clone(), value));
        self.assumptions.push(Assumption { name, prior, is_default });
        value
    }

    pub fn count(&self) -> usize {
        self.unknown.len()
    }

    pub fn start(&self) -> Vec<f64> {
        self.unknown.iter().map(|parameter| parameter.start).collect()
    }

    pub fn values(&self, position: &[f64]) -> Vec<f64> {
        self.unknown.iter().zip(position).map(|(parameter, &position)| parameter.value(position)).collect()
    }

    pub fn log_density(&self, position: &[f64]) -> f64 {
        self.unknown.iter().zip(position).map(|(parameter, &position)| parameter.log_density(position)).sum()
    }
}

/// The position nearest to `guess` that the prior does not all but rule out.
fn plausible(parameter: &Parameter, guess: f64) -> f64 {
    const STEP: f64 = 0.05;
    const SURPRISE: f64 = 8.0;
    let guess = if guess.is_finite() { guess } else { 0.0 };
    let outwards = (0..2000).map(|k| guess + STEP * f64::from(if k % 2 == 0 { k / 2 } else { -k / 2 }));
    let best = outwards.clone().map(|position| parameter.log_density(position)).fold(f64::NEG_INFINITY, f64::max);
    outwards.into_iter().find(|&position| parameter.log_density(position) >= best - SURPRISE).unwrap_or(guess)
}
