//! The sampler for models that are too large to factor: x given θ by multigrid, then each scale given x.
//!
//! A scale given x hardly moves where the data say little about x, and a scale given x divided by it hardly moves
//! where they say much. So each takes a slice step of both kinds (Yu and Meng 2011).

use super::model::{Block, Model, information};
use super::record::{Record, Run};
use super::tuning::{Dial, Path, Regression, probability, windows};
use super::vectors::{add_scaled, dot, kick_and_turn};
use super::{Fit, slice};
use crate::backend::Expansion;
use crate::gaussian::{Gaussian, NullSpace, Options};
use crate::noise::Stream;
use crate::runtime::Watch;
use crate::sparse::Order;
use crate::{Csr, Error, Result};

/// The most rounds in the search for a start, and the move of a position under which it ends.
const MOST_ROUNDS: u64 = 30;
const STILL: f64 = 0.02;
/// The search takes no position further than this from its start, since it runs away where the data say nothing.
const FURTHEST: f64 = 4.0;

struct Sampler<'a> {
    model: &'a Model,
    /// The prior, which knows the null space and the constraints.
    base: Gaussian,
    /// The Gaussian whose set-up every later one reuses.
    anchor: Gaussian,
    /// The prior precision with every strength at 1.
    unit: Csr,
    transposed: Csr,
    expansions: Vec<Expansion>,
    information: (Csr, Vec<f64>),
    watch: &'a Watch,
}

#[derive(Clone)]
struct Chain {
    position: Vec<f64>,
    x: Vec<f64>,
}

pub(super) fn sample(model: &Model, run: Run, options: &Options, stream: Stream, watch: &Watch) -> Result<Fit> {
    let mut record = Record::new(model, &Order::NATURAL, run)?;
    watch.begin("finding the mode", 0);
    let (mut sampler, start) = watch.quietly(|| {
        let mut sampler = Sampler::new(model, options, watch)?;
        sampler.search(stream.child(0)).map(|start| (sampler, start))
    })?;
    let (mut chains, mut angle, mut done) = (vec![start; run.chains], Dial::angle(), 0);
    let mut iterate = |sampler: &Sampler, chains: &mut [Chain], angle: &Dial| {
        done += 1;
        let (stream, path) = (stream.child(done), Path::new(angle.value()));
        let advance = |(number, chain)| sampler.advance(chain, path, stream.child(number));
        let accepted = watch.quietly(|| (0..).zip(chains).map(advance).collect::<Result<Vec<f64>>>());
        watch.advance(1);
        accepted
    };

    let is_normal = model.data.is_normal();
    let warmup = run.warmup.unwrap_or(if is_normal && model.parameters.count() == 0 { 1 } else { 150 });
    watch.begin("warming up", warmup as u64);
    for length in windows(warmup) {
        let mut regression = Regression::new(if is_normal { 0 } else { model.offset.len() });
        angle.loosen();
        for _ in 0..length {
            let accepted = iterate(&sampler, &mut chains, &angle)?;
            angle.observe(accepted.into_iter());
            for chain in chains.iter().filter(|_| !is_normal) {
                let (values, eta) = (model.parameters.values(&chain.position), sampler.predictor(&chain.x));
                regression.add(&eta, &sampler.slope(&eta, &values)?, model.data.weight(&values), &sampler.expansions);
            }
        }
        if !is_normal {
            sampler.expand(regression.expansions(&sampler.expansions));
        }
    }
    let thin = run.thin.unwrap_or(1);
    watch.begin("sampling", (run.draws * thin) as u64);
    for draw in 0..run.draws {
        for _ in 0..thin {
            let accepted = iterate(&sampler, &mut chains, &angle)?;
            accepted.into_iter().enumerate().for_each(|(chain, field)| record.count(chain, draw, 1.0, field));
        }
        for (number, chain) in chains.iter().enumerate() {
            record.push(number, draw, &chain.x, &[model.parameters.values(&chain.position)]);
        }
    }
    record.finish("alternating", warmup, thin, watch)
}

impl<'a> Sampler<'a> {
    fn new(model: &'a Model, options: &Options, watch: &'a Watch) -> Result<Self> {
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
        Ok(Self { model, anchor: base.clone(), base, unit, transposed, expansions, information, watch })
    }

    fn expand(&mut self, expansions: Vec<Expansion>) {
        self.information = information(&self.model.design, &self.model.offset, &expansions);
        self.expansions = expansions;
    }

    fn strengths(&self, values: &[f64]) -> Vec<f64> {
        self.model.blocks.iter().map(|block| block.strength.at(values)).collect()
    }

    /// The stand-in for x given θ, on the set-up of `parent`.
    fn conditional(&self, parent: &Gaussian, values: &[f64]) -> Result<Gaussian> {
        let (strengths, weight, mut prior) =
            (self.strengths(values), self.model.data.weight(values), self.unit.clone());
        prior.scale_rows(&by_unknown(self.model, |block| strengths[block]));
        let shift: Vec<f64> = self.information.1.iter().map(|shift| weight * shift).collect();
        let gaussian =
            parent.update().precision(prior.add(1.0, &self.information.0, weight)).shift(shift).build_lazily()?;
        gaussian.prepare_within(self.watch).map(|()| gaussian)
    }

    fn predictor(&self, x: &[f64]) -> Vec<f64> {
        let mut eta = self.model.design.apply(x);
        add_scaled(&mut eta, 1.0, &self.model.offset);
        eta
    }

    fn likelihood(&self, eta: &[f64], values: &[f64]) -> Result<f64> {
        self.model.data.evaluate(eta, &[values.to_vec()], None, self.watch)
    }

    fn slope(&self, eta: &[f64], values: &[f64]) -> Result<Vec<f64>> {
        let mut slope = vec![0.0; eta.len()];
        self.model.data.evaluate(eta, &[values.to_vec()], Some(&mut slope), self.watch).map(|_| slope)
    }

    /// Each block's xᵀQx at unit strength.
    fn energies(&self, x: &[f64]) -> Vec<f64> {
        let image = self.unit.apply(x);
        self.model.blocks.iter().map(|block| dot(&x[block.unknowns()], &image[block.unknowns()])).collect()
    }

    /// The log-density of x given θ.
    fn density(&self, x: &[f64], values: &[f64]) -> Result<f64> {
        Ok(self.likelihood(&self.predictor(x), values)? - 0.5 * dot(&self.energies(x), &self.strengths(values)))
    }

    /// A start near the peak of the marginal, which plain alternation would take many steps to reach. A block's
    /// rank gives way to the number of its unknowns that the data determine, and x to its mean (MacKay 1992).
    fn search(&mut self, stream: Stream) -> Result<Chain> {
        let model = self.model;
        let mut chain = Chain { position: model.parameters.start(), x: vec![0.0; model.size()] };
        let mut reached = Vec::new();
        for round in 0..MOST_ROUNDS {
            let values = model.parameters.values(&chain.position);
            let gaussian = match self.conditional(&self.base, &values) {
                Err(error) if round > 0 && is_out_of_reach(&error) => {
                    break;
                }
                gaussian => gaussian?,
            };
            reached = chain.position.clone();
            let (before, mut trial) = (self.density(&chain.x, &values)?, gaussian.mean()?.to_vec());
            let mut halvings = 0;
            while halvings < 60 && !(self.density(&trial, &values)? >= before - 1.0) {
                trial.iter_mut().zip(&chain.x).for_each(|(trial, x)| *trial = f64::midpoint(*trial, *x));
                halvings += 1;
            }
            let is_at_mode = model.data.is_normal()
                || halvings == 0 && self.density(&trial, &values)? < before + 0.01 * model.size() as f64;
            let mut draw = gaussian.sample(1, stream.child(round))?;
            chain.x = trial;
            if is_at_mode {
                add_scaled(&mut draw, -1.0, gaussian.mean()?);
                let (loose, strengths) = (self.energies(&draw), self.strengths(&values));
                let (seen, weight) = (self.information.0.apply(&draw), model.data.weight(&values));
                // The prior's and the data's parts of a draw's energy sum to the rank, and the smaller is the surer.
                let determined = |(at, block): (usize, &Block)| {
                    let (rank, of_prior) = (block.field.rank() as f64, strengths[at] * loose[at]);
                    let of_data = weight * dot(&draw[block.unknowns()], &seen[block.unknowns()]);
                    if of_prior < 0.5 * rank { rank - of_prior } else { of_data.max(0.0) }
                };
                let ranks: Vec<f64> = model.blocks.iter().enumerate().map(determined).collect();
                add_scaled(&mut draw, 1.0, &chain.x);
                let statistics = (&ranks[..], &self.energies(&chain.x)[..], &self.predictor(&draw)[..]);
                self.given_field(&mut chain.position, statistics, stream.child(round).child(0))?;
                for (position, start) in chain.position.iter_mut().zip(model.parameters.start()) {
                    *position = position.clamp(start - FURTHEST, start + FURTHEST);
                }
            }
            self.expand(model.data.expand(&self.predictor(&chain.x), &values)?);
            self.anchor = gaussian;
            if is_at_mode && reached.iter().zip(&chain.position).all(|(old, new)| (old - new).abs() < STILL) {
                break;
            }
        }
        chain.position = reached;
        let (values, draw) =
            (model.parameters.values(&chain.position), self.anchor.sample(1, stream.child(MOST_ROUNDS))?);
        if self.density(&draw, &values)?.is_finite() {
            chain.x = draw;
        }
        Ok(chain)
    }

    /// One iteration. Returns the probability with which the move of x was accepted.
    fn advance(&self, chain: &mut Chain, path: Path, stream: Stream) -> Result<f64> {
        self.watch.check()?;
        let (model, values) = (self.model, self.model.parameters.values(&chain.position));
        let accepted = match self.conditional(&self.anchor, &values) {
            // Leaving x alone is exact too, and the scales move on.
            Err(error) if is_out_of_reach(&error) => 0.0,
            gaussian if model.data.is_normal() => {
                chain.x = gaussian?.step(&chain.x, stream.child(0))?;
                1.0
            }
            gaussian => self.trajectory(&gaussian?, &mut chain.x, &values, path, stream.child(0))?,
        };
        let ranks: Vec<f64> = model.blocks.iter().map(|block| block.field.rank() as f64).collect();
        let statistics = (&ranks[..], &self.energies(&chain.x)[..], &self.predictor(&chain.x)[..]);
        self.given_field(&mut chain.position, statistics, stream.child(1))?;
        self.given_standardised(chain, stream.child(2)).map(|()| accepted)
    }

    /// HMC around the stand-in. Energies are taken from the matrices, so an inexact solve costs only acceptance.
    fn trajectory(
        &self,
        gaussian: &Gaussian,
        x: &mut Vec<f64>,
        values: &[f64],
        path: Path,
        stream: Stream,
    ) -> Result<f64> {
        let (mean, angle, weight) = (gaussian.mean()?, path.angle(stream.child(0), 0), self.model.data.weight(values));
        // A second run squares the error that the first leaves in a variance.
        let mut velocity = gaussian.step(&gaussian.sample(1, stream.child(1))?, stream.child(2))?;
        let mut displacement = x.clone();
        [&mut velocity, &mut displacement].into_iter().for_each(|vector| add_scaled(vector, -1.0, mean));
        let energy = |x: &[f64], velocity: &[f64]| -> Result<f64> {
            Ok(0.5 * dot(velocity, &gaussian.precision().apply(velocity)?) - self.density(x, values)?)
        };
        let whole = |displacement: &[f64]| displacement.iter().zip(mean).map(|(a, b)| a + b).collect::<Vec<_>>();
        let before = energy(x, &velocity)?;
        kick_and_turn(&mut displacement, &mut velocity, (0.0, mean), 0.5 * angle);
        for kick in 1..=path.kicks {
            let eta = self.predictor(&whole(&displacement));
            let mut slope = self.slope(&eta, values)?;
            for ((slope, eta), row) in slope.iter_mut().zip(eta).zip(&self.expansions) {
                *slope -= weight * (row.slope - row.curvature * (eta - row.centre));
            }
            if !(dot(&slope, &slope) < 1e100) {
                return Ok(0.0);
            }
            let force = gaussian.solve(&self.transposed.apply(&slope))?;
            kick_and_turn(
                &mut displacement,
                &mut velocity,
                (angle, &force),
                if kick < path.kicks { angle } else { 0.5 * angle },
            );
            self.watch.check()?;
        }
        let proposed = whole(&displacement);
        let accepted = probability(before - energy(&proposed, &velocity)?);
        if stream.child(3).uniform(0) < accepted {
            *x = proposed;
        }
        Ok(accepted)
    }

    /// A slice step of each hyperparameter, given each block's rank and energy, and η.
    fn given_field(
        &self,
        position: &mut [f64],
        (ranks, energies, eta): (&[f64], &[f64], &[f64]),
        stream: Stream,
    ) -> Result<()> {
        let (parameters, of_data) = (&self.model.parameters, self.model.data.unknowns());
        (0..position.len()).try_for_each(|k| {
            slice::step(position, k, stream.child(k as u64), |position| {
                let values = parameters.values(position);
                let strengths = self.strengths(&values);
                let blocks =
                    (0..ranks.len()).map(|b| 0.5 * (ranks[b] * strengths[b].ln() - strengths[b] * energies[b]));
                let rest = if of_data.contains(&k) { self.likelihood(eta, &values)? } else { blocks.sum() };
                Ok(parameters.log_density(position) + rest)
            })
        })
    }

    /// A slice step of each scale, in which the blocks stretch with it.
    fn given_standardised(&self, chain: &mut Chain, stream: Stream) -> Result<()> {
        let (model, of_data) = (self.model, self.model.data.unknowns());
        let (parameters, Chain { position, x }) = (&model.parameters, chain);
        for k in (0..parameters.count()).filter(|k| !of_data.contains(k)) {
            let old = self.strengths(&parameters.values(position));
            let stretches = |values: &[f64]| -> Vec<f64> {
                old.iter().zip(self.strengths(values)).map(|(old, new)| (old / new).sqrt()).collect()
            };
            let stretched = |stretches: &[f64]| -> Vec<f64> {
                x.iter().zip(by_unknown(model, |block| stretches[block])).map(|(x, by)| x * by).collect()
            };
            slice::step(position, k, stream.child(k as u64), |position| {
                let values = parameters.values(position);
                let stretches = stretches(&values);
                // The prior's normaliser cancels the Jacobian, except along flat directions.
                let flat =
                    model.blocks.iter().zip(&stretches).map(|(block, by)| block.field.flat.len() as f64 * by.ln());
                Ok(parameters.log_density(position)
                    + flat.sum::<f64>()
                    + self.likelihood(&self.predictor(&stretched(&stretches)), &values)?)
            })?;
            *x = stretched(&stretches(&parameters.values(position)));
        }
        Ok(())
    }
}

/// Whether the scales have made the precision too ill-conditioned to draw from.
fn is_out_of_reach(error: &Error) -> bool {
    matches!(error, Error::NotPositiveDefinite(_) | Error::Convergence(_))
}

/// For each unknown, the value of its block.
fn by_unknown(model: &Model, value: impl Fn(usize) -> f64) -> Vec<f64> {
    model.blocks.iter().enumerate().flat_map(|(at, block)| std::iter::repeat_n(value(at), block.field.size)).collect()
}
