//! The linear predictor at new places, from the draws of a fit.

use std::ops::Range;

use super::result::mean_and_sd;
use crate::error::require;
use crate::mcmc::quantile;
use crate::runtime::{Watch, memory, tasks};
use crate::{Csr, Result};

/// Places whose draws are held at once.
const PLACES: usize = 64;
/// Runs of draws whose scatter gives the error of a deviation.
const BATCHES: usize = 20;

/// A sum of terms at some places. Use it inside a runtime's job.
pub struct Predictor<'a> {
    parts: Vec<(&'a Csr, &'a [f64])>,
    offset: &'a [f64],
    places: usize,
    draws: usize,
}

/// The posterior of a [`Predictor`] at each place.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    /// The means.
    pub mean: Vec<f64>,
    /// The standard deviations.
    pub sd: Vec<f64>,
    /// Their Monte Carlo errors.
    pub sd_error: Vec<f64>,
    /// For each level, the probabilities of exceeding it.
    pub exceedance: Vec<Vec<f64>>,
    /// For each probability, the quantiles.
    pub quantiles: Vec<Vec<f64>>,
}

impl<'a> Predictor<'a> {
    /// Each part is a design with a row for each place, and the [`Series::draws`](super::Series::draws) of its term.
    /// `offset` is one number, or one for each place.
    pub fn new(parts: Vec<(&'a Csr, &'a [f64])>, offset: &'a [f64]) -> Result<Self> {
        require!(!parts.is_empty(), "name at least one term to predict");
        let (places, draws) = (parts[0].0.rows(), parts[0].1.len() / parts[0].0.cols().max(1));
        for (design, values) in &parts {
            require!(design.rows() == places, "one term is given at {places} places, and another at {}", design.rows());
            require!(
                draws > 0 && values.len() == draws * design.cols(),
                "a design does not match the draws of its term"
            );
            if let Some((i, j, value)) = design.triplets().find(|entry| !entry.2.is_finite()) {
                require!(false, "entry ({i}, {j}) of the new covariates is {value}, counting from 0");
            }
        }
        require!([1, places].contains(&offset.len()), "the offset has length {}, for {places} places", offset.len());
        require!(offset.iter().all(|value| value.is_finite()), "the offset must be finite");
        Ok(Self { parts, offset, places, draws })
    }

    fn at(&self, draw: usize, place: usize) -> f64 {
        let part = |(design, values): &(&Csr, &[f64])| {
            design.entries(place).map(|(node, weight)| weight * values[draw * design.cols() + node]).sum::<f64>()
        };
        self.offset[place.min(self.offset.len() - 1)] + self.parts.iter().map(part).sum::<f64>()
    }

    /// Its values, by draw and then place.
    pub fn values(&self, watch: &Watch) -> Result<Vec<f64>> {
        memory::ensure_fits(8.0 * self.draws as f64 * self.places as f64, "the draws of the predictor")?;
        let mut values = memory::zeroed(self.draws * self.places);
        let fill = |(draw, values): (usize, &mut [f64])| {
            values.iter_mut().enumerate().for_each(|(place, value)| *value = self.at(draw, place));
            watch.check()
        };
        tasks::map(values.chunks_mut(self.places.max(1)).enumerate().collect(), fill)
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(values)
    }

    /// Its summaries, with the chance of exceeding each of `levels` and the quantile at each of `probabilities`.
    pub fn summary(&self, levels: &[f64], probabilities: &[f64], watch: &Watch) -> Result<Prediction> {
        require!(!levels.iter().any(|level| level.is_nan()), "a level to exceed is NaN");
        if let Some(bad) = probabilities.iter().find(|&&share| !(share > 0.0 && share < 1.0)) {
            require!(false, "a quantile's probability must lie between 0 and 1, not {bad}");
        }
        watch.begin("predicting", self.places as u64);
        let summarise = |places: Range<usize>| {
            let (mut values, mut found) = (vec![0.0; places.len() * self.draws], Vec::new());
            for draw in 0..self.draws {
                places.clone().enumerate().for_each(|(k, place)| values[k * self.draws + draw] = self.at(draw, place));
            }
            for values in values.chunks_mut(self.draws) {
                let (mean, sd) = mean_and_sd(values);
                found.extend([mean, sd, error_of_deviation(values, mean, sd)]);
                let above =
                    |level: &f64| values.iter().filter(|&value| value > level).count() as f64 / self.draws as f64;
                found.extend(levels.iter().map(above));
                found.extend(probabilities.iter().map(|&share| quantile(values, share)));
            }
            watch.advance(places.len() as u64);
            watch.check().map(|()| found)
        };
        let runs = (0..self.places).step_by(PLACES).map(|first| first..self.places.min(first + PLACES)).collect();
        let found = tasks::map(runs, summarise).into_iter().collect::<Result<Vec<_>>>()?.concat();
        let (middle, count) = (3 + levels.len(), 3 + levels.len() + probabilities.len());
        let column = |k: usize| found.iter().skip(k).step_by(count).copied().collect();
        let (exceedance, quantiles) = ((3..middle).map(column).collect(), (middle..count).map(column).collect());
        Ok(Prediction { mean: column(0), sd: column(1), sd_error: column(2), exceedance, quantiles })
    }
}

/// By batch means, which allow for the dependence between draws.
fn error_of_deviation(values: &[f64], mean: f64, sd: f64) -> f64 {
    let variance = |batch: &[f64]| batch.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / batch.len() as f64;
    let batches: Vec<f64> = values.chunks_exact((values.len() / BATCHES).max(1)).map(variance).collect();
    if sd > 0.0 { mean_and_sd(&batches).1 / (batches.len() as f64).sqrt() / (2.0 * sd) } else { 0.0 }
}
