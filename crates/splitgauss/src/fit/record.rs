//! Keeps the draws of a run.

use super::model::Model;
use super::result::{Fit, Kind, Series};
use crate::factor::Pack;
use crate::runtime::{Watch, memory};
use crate::sparse::Order;
use crate::{Csr, Result};

/// A term with no more values than this always keeps every draw.
const NARROW: usize = 256;

/// The size of a run.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub draws: usize,
    pub chains: usize,
    pub warmup: Option<usize>,
    pub thin: Option<usize>,
    pub memory: f64,
}

pub(super) struct Record<'a> {
    model: &'a Model,
    run: Run,
    /// Each output, with its map from the sampler's order.
    outputs: Vec<(Series, Csr)>,
    /// The unknown hyperparameters, by chain and then draw.
    values: Vec<Vec<f64>>,
    accepted: [Vec<f64>; 2],
}

impl<'a> Record<'a> {
    pub fn new(model: &'a Model, order: &Order, run: Run) -> Result<Self> {
        let (Run { draws, chains, .. }, widths) = (run, || model.outputs.iter().map(|output| output.map.rows()));
        let wide = 8.0 * widths().filter(|&width| width > NARROW).sum::<usize>() as f64 * chains as f64;
        let spacing = draws.div_ceil(((run.memory / wide) as usize).max(1));
        let stride = |width: usize| if width > NARROW { spacing } else { 1 };
        let numbers = widths().map(|width| width as f64 * draws.div_ceil(stride(width)) as f64).sum::<f64>();
        let scalars = (2 * model.parameters.named.len() + 2) as f64 * draws as f64;
        memory::ensure_fits(8.0 * chains as f64 * (numbers + scalars), "keeping the draws")?;
        let outputs = model.outputs.iter().map(|output| {
            let (name, width) = (output.name.clone(), output.map.rows());
            let (kind, stride) = (if output.is_fixed { Kind::Coefficients } else { Kind::Field }, stride(width));
            let draws = memory::zeroed(chains * draws.div_ceil(stride) * width);
            let series = Series { name, kind, width, labels: output.labels.clone(), stride, draws };
            (series, output.map.renumber(&Order::NATURAL, order))
        });
        let zeros = vec![0.0; chains * draws];
        let values = vec![zeros.clone(); model.parameters.count()];
        Ok(Self { model, run, outputs: outputs.collect(), values, accepted: [zeros.clone(), zeros] })
    }

    /// Counts the acceptance probabilities of one iteration towards a draw.
    pub fn count(&mut self, chain: usize, draw: usize, hyperparameters: f64, field: f64) {
        self.accepted[0][chain * self.run.draws + draw] += if self.values.is_empty() { 1.0 } else { hyperparameters };
        self.accepted[1][chain * self.run.draws + draw] += field;
    }

    /// Keeps one draw of the chains from number `first` on. Lanes past the last chain are dropped.
    pub fn push<P: Pack>(&mut self, first: usize, draw: usize, x: &[P], values: &[Vec<f64>]) {
        let (length, lanes) = (self.run.draws, P::WIDTH.min(self.run.chains - first));
        for (lane, values) in values.iter().enumerate().take(lanes) {
            self.values
                .iter_mut()
                .zip(values)
                .for_each(|(series, &value)| series[(first + lane) * length + draw] = value);
        }
        for (series, map) in self.outputs.iter_mut().filter(|output| draw.is_multiple_of(output.0.stride)) {
            let (width, held) = (series.width, length.div_ceil(series.stride) * series.width);
            let start = first * held + draw / series.stride * width;
            for node in 0..width {
                let value = map.entries(node).fold(P::ZERO, |sum, (unknown, weight)| sum + x[unknown] * weight.into());
                (0..lanes).for_each(|lane| series.draws[start + lane * held + node] = value.lane(lane));
            }
        }
    }

    pub fn finish(self, method: &'static str, warmup: usize, thin: usize, watch: &Watch) -> Result<Fit> {
        let Run { chains, draws, .. } = self.run;
        let mut series: Vec<Series> = self.outputs.into_iter().map(|output| output.0).collect();
        for (name, value) in &self.model.parameters.named {
            let (kind, draws) = match value.unknown() {
                Some(index) => (Kind::Hyperparameter, self.values[index].clone()),
                None => (Kind::Implied, vec![value.at(&[]); chains * draws]),
            };
            let twin = [(".sd", ".tau", -2.0), (".tau", ".sd", -0.5)].into_iter().find_map(|(own, other, power)| {
                let name = format!("{}{other}", name.strip_suffix(own)?);
                Some(Series::scalar(name, Kind::Implied, draws.iter().map(|value| value.powf(power)).collect()))
            });
            series.extend([Series::scalar(name.clone(), kind, draws)].into_iter().chain(twin));
        }
        let [accepted, field_accepted] =
            self.accepted.map(|sums| sums.into_iter().map(|sum| sum / thin as f64).collect());
        let (assumptions, (rows, probes)) = (self.model.parameters.assumptions.clone(), Default::default());
        let fit = Fit {
            method,
            chains,
            length: draws,
            warmup,
            thin,
            series,
            assumptions,
            accepted,
            field_accepted,
            rows,
            probes,
        };
        self.model.check_noise(&fit)?;
        fit.summarised(watch)
    }
}
