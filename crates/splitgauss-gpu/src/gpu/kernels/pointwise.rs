//! The terms of the built-in likelihoods.

use cubecl::prelude::*;
use splitgauss::backend::Family;

use super::UNITS;
use super::elementwise::sum_columns;
use super::functions::{exp, log_1p};

/// The numbers in a row of the table: y, size and constant, then centre, slope and curvature.
pub const FIELDS: usize = 6;

/// A likelihood's data and parameters.
#[derive(CubeLaunch, CubeType)]
pub struct Likelihood {
    pub table: Array<f64>,
    pub scale: f64,
    pub log_scale: f64,
    pub dof: f64,
    #[cube(comptime)]
    pub form: Form,
}

/// A [`Family`] as a variant of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form(pub Family);

impl std::hash::Hash for Form {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        std::mem::discriminant(&self.0).hash(hasher);
    }
}

/// ℓ and ℓ′ of so many successes and failures at log odds `t`, in a form in which nothing large cancels.
#[cube]
fn logistic(successes: f64, failures: f64, t: f64) -> (f64, f64) {
    let (size, trials) = (select(t > 0.0, t, -t), successes + failures);
    let odds = exp(-size);
    let rarer = trials * odds / (1.0 + odds);
    let value = -select(t > 0.0, failures, successes) * size - trials * log_1p(odds);
    (value, select(t > 0.0, rarer - failures, successes - rarer))
}

/// ℓ and ℓ′.
#[cube]
fn term(likelihood: &Likelihood, y: f64, size: f64, eta: f64) -> (f64, f64) {
    let weight = size / likelihood.scale;
    let z = (y - eta) * weight;
    let mut value = -0.5 * z * z;
    let mut slope = z * weight;
    if comptime!(likelihood.form.0 == Family::Poisson) {
        let rate = size * exp(eta);
        value = y * eta - rate;
        slope = y - rate;
    } else if comptime!(likelihood.form.0 == Family::StudentT) {
        value = -0.5 * (likelihood.dof + 1.0) * log_1p(z * z / likelihood.dof);
        slope *= (likelihood.dof + 1.0) / (likelihood.dof + z * z);
    } else if comptime!(likelihood.form.0 != Family::Normal) {
        let mut failures = size - y;
        let mut t = eta;
        if comptime!(likelihood.form.0 == Family::NegativeBinomial) {
            failures = likelihood.scale;
            t = eta + size - likelihood.log_scale;
        }
        let (logistic_value, logistic_slope) = logistic(y, failures, t);
        value = logistic_value;
        slope = logistic_slope;
    }
    (value, slope)
}

/// Each cube's share of Σ φ(d) for each column, with φ′ into `gradient` where `has_gradient` is 1.
#[cube(launch_unchecked)]
pub fn missed_terms(
    count: usize,
    width: usize,
    likelihood: &Likelihood,
    deviations: &Array<f64>,
    has_gradient: u32,
    gradient: &mut Array<f64>,
    sums: &mut Array<f64>,
) {
    let mut sum = 0.0f64;
    for at in range_stepped(ABSOLUTE_POS, count, CUBE_COUNT * UNITS) {
        let (row, d) = (at / width * FIELDS, deviations[at]);
        let (y, size, constant) = (likelihood.table[row], likelihood.table[row + 1], likelihood.table[row + 2]);
        let (slope, curvature) = (likelihood.table[row + 4], likelihood.table[row + 5]);
        let (value, true_slope) = term(likelihood, y, size, likelihood.table[row + 3] + d);
        sum += (slope - 0.5 * curvature * d) * d - (constant + value);
        if has_gradient == 1 {
            gradient[at] = slope - curvature * d - true_slope;
        }
    }
    sum_columns(sum, width, sums);
}
