//! The built-in likelihoods: independent observations, one for each entry of η.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use libm::lgamma;

use super::Likelihood;
use crate::Result;
use crate::backend::cpu::{Derivatives, log_likelihood};
use crate::backend::{Block, Datum, Expansion, Family, Parameters, PointwiseSpec, Scalars, Scratch};
use crate::error::require;
use crate::model::check_positive;
use crate::runtime::simd::InstructionSet;
use crate::sparse::Order;

/// The log exposure of a negative binomial count that is missing.
const NEVER: f64 = -1e300;
const UNIT: Parameters = Parameters { scale: 1.0, dof: 1.0 };

/// Independent observations from one family. A `y` that is NaN is missing. Exposures, trials and scales
/// are one number for all rows, or one for each. Cloning is cheap.
#[derive(Clone)]
pub struct Observations {
    family: Family,
    parameters: Parameters,
    y: Arc<[f64]>,
    data: Arc<[Datum]>,
    /// The number of rows that say anything about η.
    informative: usize,
    /// For the negative binomial, each distinct count and how often it occurs.
    histogram: Arc<[(f64, f64)]>,
    simd: InstructionSet,
}

impl Observations {
    /// y ~ N(η, sd²).
    pub fn normal(y: &[f64], sd: &[f64]) -> Result<Self> {
        Self::continuous(Family::Normal, y, ("sd", sd), 1.0)
    }

    /// (y − η)/scale has Student's t distribution with `dof` degrees of freedom.
    pub fn student_t(y: &[f64], dof: f64, scale: &[f64]) -> Result<Self> {
        check_positive("df", dof)?;
        Self::continuous(Family::StudentT, y, ("scale", scale), dof)
    }

    /// y ~ Poisson(exposure · exp η).
    pub fn poisson(y: &[f64], exposure: &[f64]) -> Result<Self> {
        Self::new(Family::Poisson, UNIT, y, ("exposure", exposure), |row, y, size| {
            check_exposed(row, y, size)?;
            Ok(Datum { y, size, constant: if y > 0.0 { y * size.ln() - lgamma(y + 1.0) } else { 0.0 } })
        })
    }

    /// y successes in so many trials, each with log odds η.
    pub fn binomial(y: &[f64], trials: &[f64]) -> Result<Self> {
        Self::new(Family::Binomial, UNIT, y, ("trials", trials), |row, y, size| {
            check_count("y", row, y)?;
            check_count("trials", row, size)?;
            require!(y <= size, "row {row} has {y} successes in {size} trials, counting from 0");
            Ok(Datum { y, size, constant: ln_choose(y, size - y + 1.0) })
        })
    }

    /// Counts with mean μ = exposure · exp η and variance μ + μ²/dispersion.
    pub fn negative_binomial(y: &[f64], dispersion: f64, exposure: &[f64]) -> Result<Self> {
        check_positive("dispersion", dispersion)?;
        let parameters = Parameters { scale: dispersion, ..UNIT };
        let made = Self::new(Family::NegativeBinomial, parameters, y, ("exposure", exposure), |row, y, size| {
            check_exposed(row, y, size).map(|()| Datum { y, size: size.ln().max(NEVER), constant: 0.0 })
        })?;
        let mut counts: Vec<f64> = y.iter().copied().filter(|&count| count > 0.0).collect();
        counts.sort_unstable_by(f64::total_cmp);
        Ok(Self { histogram: counts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).collect(), ..made })
    }

    /// One scale for all rows is the parameter; otherwise the parameter is 1, and multiplies each row's own.
    fn continuous(family: Family, y: &[f64], (name, scales): (&str, &[f64]), dof: f64) -> Result<Self> {
        let is_usable = |scale: f64| scale > 0.0 && scale.powi(-2).is_normal();
        let scale = if let [scale] = *scales { scale } else { 1.0 };
        require!(is_usable(scale), "{name} must be positive, with a square in a double's range, not {scale:?}");
        Self::new(family, Parameters { scale, dof }, y, (name, scales), |row, y, own| {
            require!(is_usable(own), "row {row} of {name} is {own:?}, counting from 0; it must be positive and finite");
            Ok(Datum { y, size: scale / own, constant: (scale / own).ln() })
        })
    }

    fn new(
        family: Family,
        parameters: Parameters,
        y: &[f64],
        (name, sizes): (&str, &[f64]),
        datum: impl Fn(usize, f64, f64) -> Result<Datum>,
    ) -> Result<Self> {
        require!(!y.is_empty(), "y is empty");
        require!([1, y.len()].contains(&sizes.len()), "{name} has length {}, and y has {}", sizes.len(), y.len());
        let missing = Datum { size: if family == Family::NegativeBinomial { NEVER } else { 0.0 }, ..Datum::default() };
        let read = |(row, (&y, &size)): (usize, (&f64, &f64))| {
            require!(!y.is_infinite(), "row {row} of y is {y}, counting from 0");
            if y.is_nan() { Ok(missing) } else { datum(row, y, size) }
        };
        let data: Arc<[Datum]> = y.iter().zip(sizes.iter().cycle()).enumerate().map(read).collect::<Result<_>>()?;
        let (informative, simd) =
            (data.iter().filter(|datum| datum.size != missing.size).count(), InstructionSet::best());
        Ok(Self { family, parameters, y: y.into(), data, informative, histogram: Arc::default(), simd })
    }

    /// The family.
    pub fn family(&self) -> Family {
        self.family
    }

    /// The parameters as given.
    pub fn parameters(&self) -> Parameters {
        self.parameters
    }

    /// Whether the `sd`, `scale` or `dispersion` of every row is that of [`Observations::parameters`].
    pub fn shares_scale(&self) -> bool {
        self.family == Family::NegativeBinomial || self.data.iter().all(|datum| datum.size == 1.0 || datum.size == 0.0)
    }

    /// The observations as given, with NaN where they are missing.
    pub fn y(&self) -> &[f64] {
        &self.y
    }

    /// The observations as kernels read them.
    pub fn data(&self) -> &[Datum] {
        &self.data
    }

    /// Each column's log-likelihood less its [`Observations::normaliser`], and what `out` asks for. `eta` has a
    /// row for each observation, and 1, 4, 8 or 16 interleaved columns, one for each of `parameters`.
    pub fn evaluate_columns(&self, eta: &[f64], parameters: &[Parameters], out: Derivatives) -> Scalars {
        log_likelihood(self.simd, (self.family, parameters), &self.data, eta, out)
    }

    /// The terms less these `expansions` as a device takes them, with their rows in `order`.
    pub fn spec(&self, expansions: &[Expansion], order: &Order) -> PointwiseSpec {
        let rows = (0..self.data.len()).map(|row| order.old(row));
        let (data, expansions) = rows.map(|row| (self.data[row], expansions[row])).unzip();
        PointwiseSpec { family: self.family, parameters: self.parameters, data, expansions }
    }

    /// Each term's expansion where its own observation would put η, or near that if it lies at infinity.
    pub(in crate::model) fn expansions_at_data(&self) -> Vec<Expansion> {
        let centre = |&Datum { y, size, .. }: &Datum| match self.family {
            Family::Normal | Family::StudentT => y,
            Family::Poisson if size > 0.0 => ((y + 0.5) / size).ln(),
            Family::NegativeBinomial if size > NEVER => (y + 0.5).ln() - size,
            Family::Binomial => ((y + 0.5) / (size - y + 0.5)).ln(),
            _ => 0.0,
        };
        let eta: Vec<f64> = self.data.iter().map(centre).collect();
        let (mut slope, mut curvature) = (eta.clone(), eta.clone());
        let out = Derivatives { value: None, slope: Some(&mut slope), curvature: Some(&mut curvature) };
        self.evaluate_columns(&eta, &[self.parameters], out);
        (0..eta.len()).map(|row| Expansion { centre: eta[row], slope: slope[row], curvature: curvature[row] }).collect()
    }

    /// Whether the term of `row` falls without end as η falls, and as η rises.
    pub(in crate::model) fn bounds(&self, row: usize) -> [bool; 2] {
        let Datum { y, size, .. } = self.data[row];
        match self.family {
            Family::Normal | Family::StudentT => [size > 0.0; 2],
            Family::Poisson => [y > 0.0, size > 0.0],
            Family::Binomial => [y > 0.0, y < size],
            Family::NegativeBinomial => [y > 0.0, size > NEVER],
        }
    }

    /// The part of the log-likelihood that depends on the parameters and not on η.
    pub fn normaliser(&self, parameters: Parameters) -> f64 {
        match self.family {
            Family::NegativeBinomial => {
                self.histogram.iter().map(|&(y, times)| times * ln_choose(y, parameters.scale)).sum()
            }
            _ => self.informative as f64 * self.shared_normaliser(parameters),
        }
    }

    fn shared_normaliser(&self, Parameters { scale, dof }: Parameters) -> f64 {
        match self.family {
            Family::Normal => -scale.ln() - 0.5 * TAU.ln(),
            Family::StudentT => ln_rising(0.5 * dof, 0.5) - 0.5 * (dof * PI).ln() - scale.ln(),
            _ => 0.0,
        }
    }

    /// `values` ← the whole log density of each observation at one η, which is 0 for one that is missing.
    pub fn pointwise(&self, eta: &[f64], parameters: Parameters, values: &mut [f64]) {
        let shared = self.shared_normaliser(parameters);
        self.evaluate_columns(eta, &[parameters], Derivatives { value: Some(values), ..Derivatives::default() });
        for (value, &y) in values.iter_mut().zip(&*self.y) {
            *value = match self.family {
                _ if y.is_nan() => 0.0,
                Family::NegativeBinomial => *value + ln_choose(y, parameters.scale),
                _ => *value + shared,
            };
        }
    }
}

impl Likelihood for Observations {
    fn size(&self) -> Option<usize> {
        Some(self.data.len())
    }

    fn evaluate(&self, eta: &Block, _: usize, mut gradient: Option<&mut Block>, scratch: &Scratch) -> Result<Scalars> {
        let spec = self.spec(&vec![Expansion::default(); self.data.len()], &Order::NATURAL);
        let values = scratch.backend().pointwise(spec)?.evaluate(eta, gradient.as_deref_mut());
        gradient.iter_mut().for_each(|gradient| gradient.combine(Some((-1.0).into()), &[]));
        Ok(-values)
    }

    fn at(&self, eta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let out = Derivatives { slope: Some(gradient), ..Derivatives::default() };
        Ok(self.evaluate_columns(eta, &[self.parameters], out)[0])
    }

    fn observations(&self) -> Option<&Observations> {
        Some(self)
    }

    fn curvature(&self, eta: &[f64]) -> Result<Option<Vec<f64>>> {
        let mut curvature = vec![0.0; eta.len()];
        let out = Derivatives { curvature: Some(&mut curvature), ..Derivatives::default() };
        self.evaluate_columns(eta, &[self.parameters], out);
        Ok(Some(curvature))
    }
}

fn check_count(name: &str, row: usize, count: f64) -> Result<()> {
    require!(
        count >= 0.0 && count.fract() == 0.0,
        "row {row} of {name} is {count}, counting from 0; a count must be a whole number, and not negative"
    );
    Ok(())
}

fn check_exposed(row: usize, y: f64, exposure: f64) -> Result<()> {
    check_count("y", row, y)?;
    require!(
        exposure >= 0.0 && exposure.is_finite(),
        "row {row} of exposure is {exposure}, counting from 0; it must be finite, and not negative"
    );
    require!(exposure > 0.0 || y == 0.0, "row {row} has a count of {y} and no exposure, counting from 0");
    Ok(())
}

/// log Γ(x + steps) − log Γ(x), by Stirling's series where those two would cancel.
fn ln_rising(x: f64, steps: f64) -> f64 {
    if x < 1e4 {
        return lgamma(x + steps) - lgamma(x);
    }
    (x - 0.5) * (steps / x).ln_1p() + steps * ((x + steps).ln() - 1.0) - steps / (12.0 * x * (x + steps))
}

/// The logarithm of (y + r − 1 choose y).
fn ln_choose(y: f64, r: f64) -> f64 {
    match y {
        0.0 => 0.0,
        _ if y < r => ln_rising(r, y) - lgamma(y + 1.0),
        _ => ln_rising(y + 1.0, r - 1.0) - lgamma(r),
    }
}
