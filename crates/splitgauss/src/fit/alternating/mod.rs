//! The sampler for models that are too large to factor: x given θ by multigrid, and then the scales.

// Each module imports only from those above it.
mod slice;

mod sampler;

mod trajectory;

mod scales;

mod search;

use sampler::{Chain, Sampler, is_out_of_reach};

use super::Fit;
use super::ellipse::Ellipse;
use super::model::Model;
use super::proposal::{Proposal, Verdict};
use super::record::{Record, Run};
use super::tuning::{Dial, Path, Refit, windows};
use crate::Result;
use crate::gaussian::Options;
use crate::noise::Stream;
use crate::runtime::Watch;
use crate::sparse::Order;

pub(super) fn sample(model: &Model, run: Run, options: &Options, stream: Stream, watch: &Watch) -> Result<Fit> {
    let mut record = Record::new(model, &Order::NATURAL, run)?;
    watch.begin("finding the mode", 0);
    let (mut sampler, start) = watch.quietly(|| {
        let mut sampler = Sampler::new(model, options, watch)?;
        sampler.search(stream.child(0)).map(|start| (sampler, start))
    })?;
    // No scale is known much better than from as many independent values as there are observations.
    let first = Ellipse::round(start.position.clone(), (2.0 / (model.offset.len() as f64).sqrt()).min(0.3));
    let mut proposal = Proposal::new(&model.parameters, &[(1.0, first)], false);
    let (mut chains, mut angle, mut done) = (vec![start; run.chains], Dial::angle(), 0);
    let mut iterate = |sampler: &Sampler, chains: &mut [Chain], angle: &Dial, proposal: &Proposal| {
        done += 1;
        let (stream, path) = (stream.child(done), Path::new(angle.value()));
        let advance = |(number, chain)| sampler.advance(chain, path, proposal, stream.child(number));
        let outcomes = watch.quietly(|| (0..).zip(chains).map(advance).collect::<Result<(Vec<f64>, Vec<Verdict>)>>());
        watch.advance(1);
        outcomes
    };

    let (is_normal, count) = (model.data.is_normal(), model.parameters.count());
    let warmup = run.warmup.unwrap_or(if is_normal && count == 0 { 1 } else { 150 });
    watch.begin("warming up", warmup as u64);
    for length in windows(warmup).into_iter().filter(|&length| length > 0) {
        let (mut refit, mut points) = (Refit::new(if is_normal { 0 } else { model.offset.len() }), Vec::new());
        angle.loosen();
        proposal.forget();
        for _ in 0..length {
            let (accepted, verdicts) = iterate(&sampler, &mut chains, &angle, &proposal)?;
            angle.observe(accepted.into_iter());
            proposal.observe(&verdicts);
            points.extend(chains.iter().map(|chain| chain.position.clone()));
            for chain in chains.iter().filter(|_| !is_normal) {
                let (values, eta) = (model.parameters.values(&chain.position), sampler.predictor(&chain.x));
                refit.add(&eta, &sampler.slope(&eta, &values)?, model.data.weight(&values), &sampler.expansions);
            }
        }
        if count > 0 {
            proposal.refit(&points);
        }
        if !is_normal {
            sampler.expand(refit.expansions(&sampler.expansions));
        }
    }
    let thin = run.thin.unwrap_or(1);
    watch.begin("sampling", (run.draws * thin) as u64);
    for draw in 0..run.draws {
        for _ in 0..thin {
            let (accepted, _) = iterate(&sampler, &mut chains, &angle, &proposal)?;
            // The slice steps always move the scales.
            accepted.into_iter().enumerate().for_each(|(chain, field)| record.count(chain, draw, 1.0, field));
        }
        for (number, chain) in chains.iter().enumerate() {
            record.push(number, draw, &chain.x, &[model.parameters.values(&chain.position)]);
        }
    }
    record.finish("alternating", warmup, thin, watch)
}

impl Sampler<'_> {
    /// One iteration. Returns the probability with which the move of x was accepted, and what became of that of θ.
    fn advance(&self, chain: &mut Chain, path: Path, proposal: &Proposal, stream: Stream) -> Result<(f64, Verdict)> {
        self.watch.check()?;
        let (model, values) = (self.model, self.model.parameters.values(&chain.position));
        let (mut accepted, mut verdict) = (0.0, Verdict::default());
        match self.conditional(&self.anchor, &values) {
            // Leaving x alone is exact too, and the slice steps move the scales on.
            Err(error) if is_out_of_reach(&error) => {}
            gaussian => {
                let gaussian = gaussian?;
                if model.data.is_normal() {
                    (chain.x, accepted) = (gaussian.step(&chain.x, stream.child(0))?, 1.0);
                } else {
                    accepted = self.trajectory(&gaussian, &mut chain.x, &values, path, stream.child(0))?;
                }
                if !values.is_empty() {
                    verdict = self.given_residual(chain, &gaussian, proposal, stream.child(3))?;
                }
            }
        }
        self.given_field(chain, stream.child(1))?;
        self.given_standardised(chain, stream.child(2)).map(|()| (accepted, verdict))
    }
}
