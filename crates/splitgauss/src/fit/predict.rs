//! The linear predictor at new places, from the draws of a fit.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::backend::Parameters;
use crate::error::require;
use crate::mcmc::statistics::{mean_and_variance, quantile};
use crate::model::likelihood::Observations;
use crate::model::{check_design, offset_for};
use crate::runtime::{Watch, memory, tasks};
use crate::{Csr, Result};

/// The most places that one task takes, and the most of their draws that it holds for quantiles.
const MOST_PLACES: usize = 4096;
const MOST_HELD: usize = 1 << 21;
/// Draws are made together up to this many values in all, and this many draws.
const BLOCK: usize = 1 << 16;
const MOST_TOGETHER: usize = 32;
/// A full design with this many columns repays a dense product.
const FEWEST_DENSE: usize = 8;
/// Runs of draws whose scatter gives the error of a deviation.
const BATCHES: usize = 20;

/// A sum of terms at some places. Use it inside a runtime's job.
pub struct Predictor<'a> {
    parts: Vec<(&'a Csr, &'a [f64])>,
    offset: Vec<f64>,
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
    pub fn new(parts: Vec<(&'a Csr, &'a [f64])>, offset: &[f64]) -> Result<Self> {
        require!(!parts.is_empty(), "name at least one term to predict");
        let (places, draws) = (parts[0].0.rows(), parts[0].1.len() / parts[0].0.cols().max(1));
        for (design, values) in &parts {
            require!(design.rows() == places, "one term is given at {places} places, and another at {}", design.rows());
            require!(
                draws > 0 && values.len() == draws * design.cols(),
                "a design does not match the draws of its term"
            );
            check_design("the new covariates", design)?;
        }
        Ok(Self { parts, offset: offset_for(places, offset)?, draws })
    }

    /// Hands `take` each of these `draws` in turn, at these `places`.
    fn visit(&self, draws: Range<usize>, places: Range<usize>, mut take: impl FnMut(usize, &[f64])) {
        let (width, mut block) = (places.len(), Vec::new());
        let together = (BLOCK / width).clamp(1, MOST_TOGETHER);
        for first in draws.clone().step_by(together) {
            let count = together.min(draws.end - first);
            block.clear();
            (0..count).for_each(|_| block.extend_from_slice(&self.offset[places.clone()]));
            for (design, values) in &self.parts {
                add_images(
                    design,
                    places.clone(),
                    &values[first * design.cols()..][..count * design.cols()],
                    &mut block,
                );
            }
            (first..).zip(block.chunks(width)).for_each(|(draw, values)| take(draw, values));
        }
    }

    /// What `write` makes of each draw, by draw and then place.
    fn by_draw(&self, write: impl Fn(usize, &[f64], &mut [f64]) + Sync, watch: &Watch) -> Result<Vec<f64>> {
        let places = self.offset.len();
        memory::ensure_fits(8.0 * self.draws as f64 * places as f64, "the draws of the predictor")?;
        let (mut values, run) = (memory::zeroed(self.draws * places), MOST_TOGETHER.max(BLOCK / places.max(1)));
        let fill = |(first, values): (usize, &mut [f64])| {
            let draws = first..first + values.len() / places;
            self.visit(draws, 0..places, |draw, eta| {
                write(draw, eta, &mut values[(draw - first) * places..][..places])
            });
            watch.check()
        };
        let runs = (0..).step_by(run).zip(values.chunks_mut(run * places.max(1))).collect();
        tasks::map(runs, fill).into_iter().collect::<Result<()>>()?;
        Ok(values)
    }

    /// Its values, by draw and then place.
    pub fn values(&self, watch: &Watch) -> Result<Vec<f64>> {
        self.by_draw(|_, eta, out| out.copy_from_slice(eta), watch)
    }

    /// The log density of the observation at each place, likewise. `scales` and `dofs` hold that parameter's draws,
    /// or nothing where it is known.
    pub fn log_likelihood(&self, seen: &Observations, scales: &[f64], dofs: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let (rows, given) = (seen.y().len(), seen.parameters());
        require!(rows == self.offset.len(), "there are {rows} observations, and {} places", self.offset.len());
        let write = |draw: usize, eta: &[f64], out: &mut [f64]| {
            let (scale, dof) = (*scales.get(draw).unwrap_or(&given.scale), *dofs.get(draw).unwrap_or(&given.dof));
            seen.pointwise(eta, Parameters { scale, dof }, out);
        };
        self.by_draw(write, watch)
    }

    /// Its summaries, with the chance of exceeding each of `levels` and the quantile at each of `probabilities`.
    pub fn summary(&self, levels: &[f64], probabilities: &[f64], watch: &Watch) -> Result<Prediction> {
        require!(!levels.iter().any(|level| level.is_nan()), "a level to exceed is NaN");
        if let Some(bad) = probabilities.iter().find(|&&share| !(share > 0.0 && share < 1.0)) {
            require!(false, "a quantile's probability must lie between 0 and 1, not {bad}");
        }
        let places = self.offset.len();
        watch.begin("predicting", places as u64);
        let held = if probabilities.is_empty() { MOST_PLACES } else { MOST_HELD / self.draws };
        let run = held.min((places / 4).max(64)).clamp(1, MOST_PLACES);
        let runs = (0..places).step_by(run).map(|first| first..places.min(first + run)).collect();
        let found = tasks::map(runs, |places| self.summarise(places, levels, probabilities, watch));
        let found = found.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let (middle, count) = (3 + levels.len(), 3 + levels.len() + probabilities.len());
        let column = |k: usize| found.iter().skip(k).step_by(count).copied().collect();
        let (exceedance, quantiles) = ((3..middle).map(column).collect(), (middle..count).map(column).collect());
        Ok(Prediction { mean: column(0), sd: column(1), sd_error: column(2), exceedance, quantiles })
    }

    /// The fields of a [`Prediction`], for each of `places` in turn. It goes draw by draw, as they lie in memory.
    fn summarise(&self, places: Range<usize>, levels: &[f64], shares: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let (width, batch, total) = (places.len(), (self.draws / BATCHES).max(1), self.draws as f64);
        let (mut origin, mut held) = (Vec::new(), Vec::new());
        let (mut sums, mut above) =
            (vec![[0.0; 2]; self.draws.div_ceil(batch) * width], vec![0.0; levels.len() * width]);
        self.visit(0..self.draws, places, |draw, values| {
            if draw == 0 {
                origin = values.to_vec();
            }

            for (sums, (value, origin)) in sums[draw / batch * width..].iter_mut().zip(values.iter().zip(&origin)) {
                *sums = [sums[0] + (value - origin), sums[1] + (value - origin) * (value - origin)];
            }
            for (counts, level) in above.chunks_mut(width).zip(levels) {
                counts.iter_mut().zip(values).for_each(|(count, value)| *count += f64::from(value > level));
            }
            if !shares.is_empty() {
                held.extend_from_slice(values);
            }
        });
        let mut found = Vec::new();
        for (place, origin) in origin.into_iter().enumerate() {
            let batches = || sums[place..].iter().step_by(width);
            let mean = batches().map(|sums| sums[0]).sum::<f64>() / total;
            let squares = batches().map(|sums| sums[1]).sum::<f64>() - total * mean * mean;
            let sd = (squares.max(0.0) / (total - 1.0).max(1.0)).sqrt();
            // Batch means allow for the dependence between draws.
            let variance = |sums: &[f64; 2]| (sums[1] - 2.0 * mean * sums[0]) / batch as f64 + mean * mean;
            let variances: Vec<f64> = batches().take(self.draws / batch).map(variance).collect();
            let error = (mean_and_variance(&variances).1 / variances.len() as f64).sqrt() / (2.0 * sd);
            found.extend([origin + mean, sd, if sd > 0.0 { error } else { 0.0 }]);
            found.extend(above.iter().skip(place).step_by(width).map(|count| count / total));
            let mut draws: Vec<f64> = held.iter().skip(place).step_by(width).copied().collect();
            found.extend(shares.iter().map(|&share| quantile(&mut draws, share)));
        }
        watch.advance(width as u64);
        watch.check().map(|()| found)
    }
}

/// Adds to each vector in `out` these `rows` of `design` times one of the vectors in `draws`.
fn add_images(design: &Csr, rows: Range<usize>, draws: &[f64], out: &mut [f64]) {
    let (cols, width, ends) = (design.cols(), rows.len(), &design.starts()[rows.start..=rows.end]);
    let (nodes, weights) = (&design.columns()[ends[0]..ends[width]], &design.values()[ends[0]..ends[width]]);
    if cols >= FEWEST_DENSE && weights.len() == width * cols {
        let (left, count) = (MatRef::from_row_major_slice(weights, width, cols), draws.len() / cols);
        let right = MatRef::from_column_major_slice(draws, cols, count);
        return matmul(MatMut::from_column_major_slice_mut(out, width, count), Accum::Add, left, right, 1.0, Par::Seq);
    }
    let is_selection = ends.iter().zip(ends[0]..).all(|(&end, even)| end == even);
    for (values, out) in draws.chunks(cols).zip(out.chunks_mut(width)) {
        let mut terms = nodes.iter().zip(weights).map(|(&node, weight)| weight * values[node as usize]);
        if is_selection {
            out.iter_mut().zip(terms).for_each(|(out, term)| *out += term);
        } else {
            for (out, ends) in out.iter_mut().zip(ends.windows(2)) {
                *out += terms.by_ref().take(ends[1] - ends[0]).sum::<f64>();
            }
        }
    }
}
