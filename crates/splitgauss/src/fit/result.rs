//! What a fit leaves: its draws, its table and its warnings.

use std::fmt;

use super::Assumption;
use crate::Result;
use crate::mcmc::statistics::{mean_and_variance, quantile};
use crate::mcmc::{Diagnostics, diagnose};
use crate::runtime::Watch;

/// The table lists at most this many coefficients of a term, and this many values of a field are checked.
const MOST_ROWS: usize = 30;
const PROBES: usize = 4;
/// Chains are reported past this R-hat, or under this effective sample size.
const MOST_RHAT: f64 = 1.05;
const LEAST_ESS: f64 = 100.0;

/// What a [`Series`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The coefficients of fixed effects.
    Coefficients,
    /// The values of any other term, or the structured part of BYM2.
    Field,
    /// A hyperparameter that was sampled.
    Hyperparameter,
    /// A known hyperparameter, or the `tau` of an `sd` and the reverse.
    Implied,
}

/// The draws of one named quantity.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// A term's name, or such a name, a dot and a hyperparameter's.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// The numbers in each draw.
    pub width: usize,
    /// Their names, if the term gave any.
    pub labels: Vec<String>,
    /// It holds the draws whose numbers are multiples of this, which is 1 unless memory was short.
    pub stride: usize,
    /// By chain, then draw, then value.
    pub draws: Vec<f64>,
}

impl Series {
    pub(super) fn scalar(name: String, kind: Kind, draws: Vec<f64>) -> Self {
        Self { name, kind, width: 1, labels: Vec::new(), stride: 1, draws }
    }

    /// All chains' draws of one value.
    pub fn column(&self, value: usize) -> Vec<f64> {
        self.draws.iter().skip(value).step_by(self.width).copied().collect()
    }
}

/// The summary of one number.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its name, such as `beta[1]` or `area.sd`.
    pub name: String,
    /// The posterior mean.
    pub mean: f64,
    /// The posterior standard deviation.
    pub sd: f64,
    /// The 2.5%, 50% and 97.5% quantiles.
    pub quantiles: [f64; 3],
    /// How well it mixed.
    pub diagnostics: Diagnostics,
}

/// The draws of a fit. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// "marginal" for a normal likelihood, "joint" for another, and "alternating" where there was no factor.
    pub method: &'static str,
    /// The number of chains.
    pub chains: usize,
    /// The draws of each chain.
    pub length: usize,
    /// The iterations that came before them.
    pub warmup: usize,
    /// The iterations for each draw.
    pub thin: usize,
    /// Every term and every hyperparameter.
    pub series: Vec<Series>,
    /// The priors, defaults included.
    pub assumptions: Vec<Assumption>,
    /// The mean acceptance probability of the hyperparameters' moves, by chain and then draw.
    pub accepted: Vec<f64>,
    /// The same for the moves of the terms' values.
    pub field_accepted: Vec<f64>,
    /// The summaries of the fixed effects and the unknown hyperparameters.
    pub rows: Vec<Row>,
    /// Those of a few evenly spaced values of each other term.
    pub probes: Vec<Row>,
}

impl Fit {
    /// The draws that have this name.
    pub fn get(&self, name: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.name == name)
    }

    pub(super) fn summarised(mut self, watch: &Watch) -> Result<Self> {
        for series in &self.series {
            let (width, is_field) = (series.width, series.kind == Kind::Field);
            let (count, rows) = match series.kind {
                Kind::Implied => continue,
                Kind::Field => (width.min(PROBES), &mut self.probes),
                _ => (width.min(MOST_ROWS), &mut self.rows),
            };
            for value in (0..count).map(|k| if is_field { (2 * k + 1) * width / (2 * count) } else { k }) {
                let mut draws = series.column(value);
                let diagnostics = diagnose(&draws, [self.chains, draws.len() / self.chains, 1], watch)?[0];
                let index = match series.labels.get(value) {
                    Some(label) => format!("[{label}]"),
                    None if series.kind == Kind::Hyperparameter => String::new(),
                    None => format!("[{value}]"),
                };
                let (mean, variance) = mean_and_variance(&draws);
                let (sd, quantiles) = (variance.sqrt(), [0.025, 0.5, 0.975].map(|share| quantile(&mut draws, share)));
                rows.push(Row { name: format!("{}{index}", series.name), mean, sd, quantiles, diagnostics });
            }
        }
        Ok(self)
    }

    /// What a user should be told without asking.
    pub fn warnings(&self) -> Vec<String> {
        let total = (self.chains * self.length) as f64;
        let is_poor = |row: &&Row| {
            let Diagnostics { rhat, ess_bulk, .. } = row.diagnostics;
            // A short run has a small sample and a noisy R-hat however well it mixes.
            ess_bulk < LEAST_ESS.min(0.1 * total) || rhat > MOST_RHAT.max(1.0 + 30.0 / self.length as f64)
        };
        let poor: Vec<&Row> = self.rows.iter().chain(&self.probes).filter(is_poor).collect();
        let worst = poor.iter().min_by(|a, b| a.diagnostics.ess_bulk.total_cmp(&b.diagnostics.ess_bulk));
        let unmixed = worst.map(|Row { name, diagnostics: Diagnostics { rhat, ess_bulk, .. }, .. }| {
            format!(
                "the chains have not mixed: {name} has an effective sample size of {ess_bulk:.0} and an R-hat of \
                 {rhat:.2}. Raise draws, thin or warmup, or give firmer priors to what the data cannot tell apart"
            )
        });
        let is_stuck = |chain: &&[f64]| self.length >= 50 && chain.iter().sum::<f64>() < 0.01 * self.length as f64;
        let stuck = self.accepted.chunks(self.length).chain(self.field_accepted.chunks(self.length)).find(is_stuck);
        let stuck =
            stuck.map(|_| "a chain accepted under 1% of its moves, so it does not represent the posterior".into());
        unmixed.into_iter().chain(stuck).collect()
    }
}

/// `value`, to the place of the third digit of `sd`.
fn shown(value: f64, sd: f64) -> String {
    match 2.0 - sd.log10().floor() {
        places @ -4.0..=7.0 if value.abs() < 1e9 => format!("{value:.0$}", places.max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { chains, length, warmup, thin, method, .. } = self;
        let iterations = if *thin > 1 { format!(", each of {thin} iterations,") } else { String::new() };
        writeln!(f, "{chains} chains of {length} draws{iterations} after {warmup} of warm-up ({method} moves)\n")?;
        let names = self.rows.iter().map(|row| &row.name).chain(self.assumptions.iter().map(|prior| &prior.name));
        let width = names.map(|name| name.chars().count()).max().unwrap_or(0);
        if !self.rows.is_empty() {
            write!(f, "{:width$}", "")?;
            ["mean", "sd", "2.5%", "50%", "97.5%"].iter().try_for_each(|title| write!(f, " {title:>10}"))?;
            writeln!(f, " {:>7} {:>6}", "ESS", "R-hat")?;
        }
        for Row { name, mean, sd, quantiles, diagnostics } in &self.rows {
            write!(f, "{name:width$}")?;
            // A heavy tail can make the deviation far larger than the quantiles.
            let spread = sd.min(quantiles[2] - quantiles[0]);
            [mean, sd]
                .into_iter()
                .chain(quantiles)
                .try_for_each(|&value| write!(f, " {:>10}", shown(value, spread)))?;
            writeln!(f, " {:>7.0} {:>6.3}", diagnostics.ess_bulk, diagnostics.rhat)?;
        }
        for Series { name, kind, width, stride, .. } in &self.series {
            if *kind == Kind::Coefficients && *width > MOST_ROWS {
                writeln!(f, "({name} has {} more coefficients)", width - MOST_ROWS)?;
            }
            if *stride > 1 {
                writeln!(f, "({name} keeps one draw in {stride}, to save memory)")?;
            }
        }
        write!(f, "\nPriors")?;
        self.assumptions.iter().try_for_each(|Assumption { name, prior, is_default }| {
            write!(f, "\n{name:width$}  {prior}{}", if *is_default { "  (default)" } else { "" })
        })
    }
}
