//! Three moves of the scales, each of which holds something else still.
//!
//! Given x, a scale hardly moves where the data say little about x, and given x divided by it, where they say much
//! (Yu and Meng 2011). Most fields have modes of both kinds. Given the distance of x from its conditional mean, divided
//! by that distance's own scale, it has about half its marginal variance however many there are of each.

use super::sampler::{Chain, Sampler, by_unknown, is_out_of_reach};
use super::slice;
use crate::fit::proposal::{Proposal, Verdict};
use crate::fit::tuning::probability;
use crate::fit::vectors::add_scaled;
use crate::noise::Stream;
use crate::{Gaussian, Result};

/// What x says about the hyperparameters.
pub(super) struct Statistics {
    /// Each block's rank, and its xᵀQx at unit strength.
    pub ranks: Vec<f64>,
    pub energies: Vec<f64>,
    pub eta: Vec<f64>,
    /// How many observations' errors η has taken up, if it is a mean and no draw.
    pub absorbed: f64,
}

impl Sampler<'_> {
    /// A slice step of each hyperparameter, given x.
    pub(super) fn given_field(&self, Chain { position, x }: &mut Chain, stream: Stream) -> Result<()> {
        let ranks = self.model.blocks.iter().map(|block| block.field.rank() as f64).collect();
        let field = Statistics { ranks, energies: self.energies(x), eta: self.predictor(x), absorbed: 0.0 };
        (0..position.len())
            .try_for_each(|k| slice::step(position, k, stream.child(k as u64), |at| self.given(&field, k, at)))
    }

    /// The part of the log-density of a `position` that depends on hyperparameter `k`, given the `field`.
    pub(super) fn given(&self, field: &Statistics, k: usize, position: &[f64]) -> Result<f64> {
        let (model, values) = (self.model, self.model.parameters.values(position));
        let rest = if model.data.unknowns().contains(&k) {
            self.likelihood(&field.eta, &values)? - 0.5 * field.absorbed * model.data.weight(&values).ln()
        } else {
            let blocks = model.strengths(&values).into_iter().zip(&field.ranks).zip(&field.energies);
            blocks.map(|((strength, rank), energy)| 0.5 * (rank * strength.ln() - strength * energy)).sum()
        };
        Ok(model.parameters.log_density(position) + rest)
    }

    /// A slice step of each scale, in which the blocks stretch with it.
    pub(super) fn given_standardised(&self, Chain { position, x }: &mut Chain, stream: Stream) -> Result<()> {
        let (model, parameters, of_data) = (self.model, &self.model.parameters, self.model.data.unknowns());
        for k in (0..parameters.count()).filter(|k| !of_data.contains(k)) {
            let old = position.clone();
            slice::step(position, k, stream.child(k as u64), |position| {
                let stretches = self.stretches(&old, position);
                // The prior's normaliser cancels the Jacobian, except along flat directions.
                let flat =
                    model.blocks.iter().zip(&stretches).map(|(block, by)| block.field.flat.len() as f64 * by.ln());
                let eta = self.predictor(&self.stretched(x, &stretches));
                Ok(parameters.log_density(position)
                    + flat.sum::<f64>()
                    + self.likelihood(&eta, &parameters.values(position))?)
            })?;
            *x = self.stretched(x, &self.stretches(&old, position));
        }
        Ok(())
    }

    /// A Metropolis-Hastings move of all hyperparameters, in which x keeps its distance from the mean of the stand-in,
    /// stretched as that widens. `here` is the stand-in where the chain is. Its mean need only be a function of θ.
    pub(super) fn given_residual(
        &self,
        chain: &mut Chain,
        here: &Gaussian,
        proposal: &Proposal,
        stream: Stream,
    ) -> Result<Verdict> {
        let (model, (kind, position, back)) = (self.model, proposal.propose(&chain.position, stream.child(0), 0));
        let mut verdict =
            Verdict { kind, probability: 0.0, distance: proposal.whole.distance(&chain.position, &position) };
        let values = model.parameters.values(&position);
        let sizes = model.strengths(&values).into_iter().chain([model.data.weight(&values)]);
        if !(model.parameters.log_density(&position).is_finite() && sizes.map(f64::ln).all(|size| size.abs() < 300.0)) {
            return Ok(verdict);
        }
        let there = match self.conditional(&self.anchor, &values) {
            Err(error) if is_out_of_reach(&error) => return Ok(verdict),
            there => there?,
        };
        let of_data =
            (model.data.weight(&model.parameters.values(&chain.position)) / model.data.weight(&values)).sqrt();
        let of_prior = self.stretches(&chain.position, &position).into_iter().zip(&self.shares);
        let stretches: Vec<f64> =
            of_prior.map(|(of_prior, &share)| of_data * (of_prior / of_data).powf(share)).collect();
        let mut residual = chain.x.clone();
        add_scaled(&mut residual, -1.0, here.mean()?);
        let mut moved = Chain { position, x: self.stretched(&residual, &stretches) };
        add_scaled(&mut moved.x, 1.0, there.mean()?);
        let free = model.blocks.iter().map(|block| (block.field.size - block.field.zero_sums.len()) as f64);
        let jacobian: f64 = free.zip(&stretches).map(|(free, by)| free * by.ln()).sum();
        verdict.probability = probability(self.joint(&moved)? - self.joint(chain)? + jacobian + back);
        if stream.child(1).uniform(0) < verdict.probability {
            *chain = moved;
        }
        Ok(verdict)
    }

    /// The ratio of each block's deviation at the position `to` to that at `from`.
    fn stretches(&self, from: &[f64], to: &[f64]) -> Vec<f64> {
        let [old, new] = [from, to].map(|position| self.model.strengths(&self.model.parameters.values(position)));
        old.iter().zip(new).map(|(old, new)| (old / new).sqrt()).collect()
    }

    fn stretched(&self, x: &[f64], stretches: &[f64]) -> Vec<f64> {
        x.iter().zip(by_unknown(self.model, |block| stretches[block])).map(|(x, by)| x * by).collect()
    }
}
