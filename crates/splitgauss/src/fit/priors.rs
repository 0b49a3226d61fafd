//! Priors on hyperparameters, as users give them and as densities.

use std::fmt;

use crate::Result;
use crate::error::require;

/// A prior on one hyperparameter. An unbounded one is cut off where the hyperparameter's own range ends.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Hyperprior {
    /// N(`mean`, `sd`²).
    Normal { mean: f64, sd: f64 },
    /// The size of N(0, `sd`²).
    HalfNormal { sd: f64 },
    /// The size of a Cauchy variable, whose median is `scale`.
    HalfCauchy { scale: f64 },
    /// The exponential with mean 1/`rate`.
    Exponential { rate: f64 },
    /// The gamma with mean `shape`/`rate`.
    Gamma { shape: f64, rate: f64 },
    /// The reciprocal of a gamma with this `shape`, and `scale` for its rate.
    InverseGamma { shape: f64, scale: f64 },
    /// The beta on (0, 1), with mean `a`/(`a` + `b`).
    Beta { a: f64, b: f64 },
    /// Even between `low` and `high`.
    Uniform { low: f64, high: f64 },
    /// Its logarithm is N(`mu`, `sigma`²).
    LogNormal { mu: f64, sigma: f64 },
    /// Penalised complexity (Simpson and others 2017). `probability` is that of a deviation over `bound` (also
    /// for a precision), of a range or a mixing weight under it, or of a correlation over it in size.
    Pc { bound: f64, probability: f64 },
}

impl Hyperprior {
    /// The prior that is printed with this name and these numbers.
    pub fn named(name: &str, numbers: &[f64]) -> Result<Self> {
        let (first, second) = (numbers.first().copied().unwrap_or(0.0), numbers.last().copied().unwrap_or(0.0));
        let all = [
            Self::Normal { mean: first, sd: second },
            Self::HalfNormal { sd: first },
            Self::HalfCauchy { scale: first },
            Self::Exponential { rate: first },
            Self::Gamma { shape: first, rate: second },
            Self::InverseGamma { shape: first, scale: second },
            Self::Beta { a: first, b: second },
            Self::Uniform { low: first, high: second },
            Self::LogNormal { mu: first, sigma: second },
            Self::Pc { bound: first, probability: second },
        ];
        let found = all.into_iter().find(|prior| prior.parts().0 == name && prior.parts().1.len() == numbers.len());
        found.ok_or_else(|| crate::Error::Input(format!("{name} with {} numbers is no prior", numbers.len())))
    }

    fn parts(self) -> (&'static str, Vec<(&'static str, f64)>) {
        match self {
            Self::Normal { mean, sd } => ("Normal", vec![("mean", mean), ("sd", sd)]),
            Self::HalfNormal { sd } => ("HalfNormal", vec![("sd", sd)]),
            Self::HalfCauchy { scale } => ("HalfCauchy", vec![("scale", scale)]),
            Self::Exponential { rate } => ("Exponential", vec![("rate", rate)]),
            Self::Gamma { shape, rate } => ("Gamma", vec![("shape", shape), ("rate", rate)]),
            Self::InverseGamma { shape, scale } => ("InverseGamma", vec![("shape", shape), ("scale", scale)]),
            Self::Beta { a, b } => ("Beta", vec![("a", a), ("b", b)]),
            Self::Uniform { low, high } => ("Uniform", vec![("low", low), ("high", high)]),
            Self::LogNormal { mu, sigma } => ("LogNormal", vec![("mu", mu), ("sigma", sigma)]),
            Self::Pc { bound, probability } => ("PC", vec![("bound", bound), ("probability", probability)]),
        }
    }

    /// Checks that the numbers make a proper distribution.
    pub fn check(self) -> Result<()> {
        let (kind, numbers) = self.parts();
        for (name, value) in numbers {
            require!(value.is_finite(), "the {name} of a {kind} prior must be finite, not {value}");
            let is_place = ["mean", "mu", "low", "high"].contains(&name);
            require!(is_place || value > 0.0, "the {name} of a {kind} prior must be positive, not {value}");
            require!(
                name != "probability" || value < 1.0,
                "the probability of a PC prior must be under 1, not {value}"
            );
        }
        let (low, high) = self.support();
        require!(low < high, "a Uniform prior needs low < high, not {low} and {high}");
        Ok(())
    }

    pub(super) fn support(self) -> (f64, f64) {
        match self {
            Self::Normal { .. } | Self::Pc { .. } => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Beta { .. } => (0.0, 1.0),
            Self::Uniform { low, high } => (low, high),
            _ => (0.0, f64::INFINITY),
        }
    }

    /// The log-density up to a constant. That of [`Hyperprior::Pc`] is a [`Penalty`]'s.
    pub(super) fn log_density(self, x: f64) -> f64 {
        match self {
            Self::Normal { mean, sd } => -0.5 * ((x - mean) / sd).powi(2),
            Self::HalfNormal { sd } => -0.5 * (x / sd).powi(2),
            Self::HalfCauchy { scale } => -(x / scale).powi(2).ln_1p(),
            Self::Exponential { rate } => -rate * x,
            Self::Gamma { shape, rate } => (shape - 1.0) * x.ln() - rate * x,
            Self::InverseGamma { shape, scale } => -(shape + 1.0) * x.ln() - scale / x,
            Self::Beta { a, b } => (a - 1.0) * x.ln() + (b - 1.0) * (-x).ln_1p(),
            Self::LogNormal { mu, sigma } => -0.5 * ((x.ln() - mu) / sigma).powi(2) - x.ln(),
            Self::Uniform { .. } | Self::Pc { .. } => 0.0,
        }
    }
}

impl fmt::Display for Hyperprior {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (kind, numbers) = self.parts();
        let shown = |&(name, value): &(&str, f64)| match (kind, name) {
            ("Gamma", "rate") | ("InverseGamma", "scale") => format!("{name}={value}"),
            _ => value.to_string(),
        };
        write!(formatter, "{kind}({})", numbers.iter().map(shown).collect::<Vec<_>>().join(", "))
    }
}

/// A hyperparameter as the user gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Hyper {
    /// Unknown, with a weak prior that is scaled to the data and the domain.
    #[default]
    Default,
    /// Known.
    Fixed(f64),
    /// Unknown, with this prior.
    Prior(Hyperprior),
}

impl From<f64> for Hyper {
    fn from(value: f64) -> Self {
        Self::Fixed(value)
    }
}

impl From<Hyperprior> for Hyper {
    fn from(prior: Hyperprior) -> Self {
        Self::Prior(prior)
    }
}

/// How far a hyperparameter takes a term from its simplest form.
#[derive(Clone, Debug)]
pub(super) enum Distance {
    /// This power of it.
    Power(f64),
    /// √(−log(1 − ρ²)).
    Correlation,
    /// Straight between these points (value, distance), which start at (0, 0).
    Tabulated(Vec<(f64, f64)>),
}

impl Distance {
    /// The distance, and the size of its derivative.
    fn at(&self, x: f64) -> (f64, f64) {
        match self {
            Self::Power(power) => (x.powf(*power), power.abs() * x.powf(power - 1.0)),
            Self::Correlation => {
                let distance = (-(-x * x).ln_1p()).sqrt();
                (distance, if distance > 0.0 { x.abs() / (distance * (1.0 - x * x)) } else { 1.0 })
            }
            Self::Tabulated(points) => {
                let after = points.partition_point(|point| point.0 <= x).clamp(1, points.len() - 1);
                let ((from, low), (to, high)) = (points[after - 1], points[after]);
                let slope = (high - low) / (to - from);
                (low + slope * (x - from), slope)
            }
        }
    }
}

/// A penalised-complexity prior: the distance is exponential.
#[derive(Clone, Debug)]
pub(super) struct Penalty {
    distance: Distance,
    rate: f64,
}

impl Penalty {
    /// The prior under which the distance exceeds its value at `bound` with this `probability`.
    pub fn new(distance: Distance, bound: f64, probability: f64) -> Self {
        let reached = distance.at(bound).0;
        let Distance::Tabulated(points) = &distance else {
            return Self { rate: -probability.ln() / reached, distance };
        };
        // A bounded distance is cut off, and its rate may then have either sign.
        let most = points[points.len() - 1].1;
        let (mut low, mut high) = (-500.0 / most, 50.0 / reached);
        for _ in 0..200 {
            let rate = f64::midpoint(low, high);
            let within = (-rate * reached).exp_m1() / (-rate * most).exp_m1();
            if within > 1.0 - probability { high = rate } else { low = rate }
        }
        Self { rate: low, distance }
    }

    pub fn log_density(&self, x: f64) -> f64 {
        let (distance, slope) = self.distance.at(x);
        slope.ln() - self.rate * distance
    }
}
