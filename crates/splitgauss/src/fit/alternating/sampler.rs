//! What all chains share, and the Gaussian that stands in for x given θ.

use crate::backend::Expansion;
use crate::fit::model::{Model, information};
use crate::fit::vectors::add_scaled;
use crate::gaussian::{Gaussian, NullSpace, Options};
use crate::mcmc::statistics::dot;
use crate::runtime::Watch;
use crate::{Csr, Error, Result};

pub(super) struct Sampler<'a> {
    pub model: &'a Model,
    /// The prior, which knows the null space and the constraints.
    pub base: Gaussian,
    /// The Gaussian whose set-up every later one reuses.
    pub anchor: Gaussian,
    /// The prior precision with every strength at 1.
    unit: Csr,
    pub transposed: Csr,
    pub expansions: Vec<Expansion>,
    pub information: (Csr, Vec<f64>),
    /// The prior's share of each block's precision at the anchor, on average over its modes.
    pub shares: Vec<f64>,
    pub watch: &'a Watch,
}

#[derive(Clone)]
pub(super) struct Chain {
    pub position: Vec<f64>,
    pub x: Vec<f64>,
}

impl<'a> Sampler<'a> {
    pub fn new(model: &'a Model, options: &Options, watch: &'a Watch) -> Result<Self> {
        let values = model.parameters.values(&model.parameters.start());
        let (mut unit, sets) = (model.prior_precision(&values)?, model.zero_sums().collect::<Vec<_>>());
        let mut base = Gaussian::builder(unit.clone()).options(Options { expected_draws: 3, ..options.clone() });
        let ones = sets.iter().enumerate().flat_map(|(row, set)| set.iter().map(move |&node| (row, node, 1.0)));
        let flat = model.flat()?;
        let null = ones.clone().chain(flat.triplets().map(|(row, node, value)| (sets.len() + row, node, value)));
        let null = Csr::from_entries((sets.len() + flat.rows(), model.size()), null)?;
        if null.rows() > 0 {
            base = base.null_space(NullSpace::Columns(null.transpose()));
        }
        if !sets.is_empty() {
            base = base.constraints(Csr::from_entries((sets.len(), model.size()), ones)?, vec![0.0; sets.len()]);
        }
        unit.scale_rows(&by_unknown(model, |block| model.blocks[block].strength.at(&values).recip()));
        let (base, expansions) = (base.build_lazily()?, model.first_expansions(&values, watch)?);
        let (information, transposed) =
            (information(&model.design, &model.offset, &expansions), model.design.transpose());
        Ok(Self {
            model,
            anchor: base.clone(),
            base,
            unit,
            transposed,
            expansions,
            information,
            shares: Vec::new(),
            watch,
        })
    }

    pub fn expand(&mut self, expansions: Vec<Expansion>) {
        self.information = information(&self.model.design, &self.model.offset, &expansions);
        self.expansions = expansions;
    }

    /// The stand-in for x given θ, on the set-up of `parent`.
    pub fn conditional(&self, parent: &Gaussian, values: &[f64]) -> Result<Gaussian> {
        let (strengths, weight, mut prior) =
            (self.model.strengths(values), self.model.data.weight(values), self.unit.clone());
        prior.scale_rows(&by_unknown(self.model, |block| strengths[block]));
        let shift: Vec<f64> = self.information.1.iter().map(|shift| weight * shift).collect();
        let gaussian =
            parent.update().precision(prior.add(1.0, &self.information.0, weight)).shift(shift).build_lazily()?;
        gaussian.prepare_within(self.watch).map(|()| gaussian)
    }

    pub fn predictor(&self, x: &[f64]) -> Vec<f64> {
        let mut eta = self.model.design.apply(x);
        add_scaled(&mut eta, 1.0, &self.model.offset);
        eta
    }

    pub fn likelihood(&self, eta: &[f64], values: &[f64]) -> Result<f64> {
        self.model.data.evaluate(eta, &[values.to_vec()], None, self.watch)
    }

    pub fn slope(&self, eta: &[f64], values: &[f64]) -> Result<Vec<f64>> {
        let mut slope = vec![0.0; eta.len()];
        self.model.data.evaluate(eta, &[values.to_vec()], Some(&mut slope), self.watch).map(|_| slope)
    }

    /// Each block's xᵀQx at unit strength.
    pub fn energies(&self, x: &[f64]) -> Vec<f64> {
        let image = self.unit.apply(x);
        self.model.blocks.iter().map(|block| dot(&x[block.unknowns()], &image[block.unknowns()])).collect()
    }

    /// The log-density of x given θ.
    pub fn density(&self, x: &[f64], values: &[f64]) -> Result<f64> {
        Ok(self.likelihood(&self.predictor(x), values)? - 0.5 * dot(&self.energies(x), &self.model.strengths(values)))
    }

    /// The log-density of x and θ together, but for a constant.
    pub fn joint(&self, Chain { position, x }: &Chain) -> Result<f64> {
        let values = self.model.parameters.values(position);
        let strengths = self.model.blocks.iter().zip(self.model.strengths(&values));
        let normaliser: f64 = strengths.map(|(block, strength)| block.field.rank() as f64 * strength.ln()).sum();
        Ok(self.model.parameters.log_density(position) + 0.5 * normaliser + self.density(x, &values)?)
    }
}

/// Whether the scales have made the precision too ill-conditioned to draw from.
pub(super) fn is_out_of_reach(error: &Error) -> bool {
    matches!(error, Error::NotPositiveDefinite(_) | Error::Convergence(_))
}

/// For each unknown, the value of its block.
pub(super) fn by_unknown(model: &Model, value: impl Fn(usize) -> f64) -> Vec<f64> {
    model.blocks.iter().enumerate().flat_map(|(at, block)| std::iter::repeat_n(value(at), block.field.size)).collect()
}
