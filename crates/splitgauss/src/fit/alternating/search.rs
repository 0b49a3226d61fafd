//! Where the chains start: near the highest peak of the hyperparameters' marginal, which they would take many steps
//! to reach. They cannot cross a valley, so two peaks that both matter are refused.

use super::sampler::{Chain, Sampler, is_out_of_reach};
use super::scales::Statistics;
use super::slice;
use crate::backend::Expansion;
use crate::fit::model::Block;
use crate::fit::vectors::add_scaled;
use crate::gaussian::Estimate;
use crate::mcmc::statistics::dot;
use crate::noise::Stream;
use crate::{Error, Gaussian, Result};

/// The most rounds in one climb, and the move of a position under which it ends if that lasts so many.
const MOST_ROUNDS: u64 = 30;
const STILL: f64 = 0.02;
const STILL_ROUNDS: usize = 3;
/// A climb takes no position further than this from its start, since it runs away where the data say nothing.
const FURTHEST: f64 = 6.0;
/// A longer step could pass over a peak.
const LONGEST_STEP: f64 = 0.6;
/// A small model takes more draws in a round, up to so many values in all, or chance would carry it off a low peak.
const PROBED_ENTRIES: usize = 20_000;
const MOST_PROBES: usize = 64;
/// Climbs that come this close in every position are on one peak.
const SAME: f64 = 0.5;
/// Chains hardly go where the log-density is this far under the top. A rival is a peak if the way dips by the next.
const NEGLIGIBLE: f64 = 7.0;
const DIP: f64 = 1.0;

/// The end of a climb, with x at its mode.
struct Peak {
    chain: Chain,
    gaussian: Gaussian,
    expansions: Vec<Expansion>,
}

fn are_within(distance: f64, a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| (a - b).abs() < distance)
}

/// Whether `low` is so `far` under `high`, beyond three standard errors.
fn is_under(far: f64, low: Estimate, high: Estimate) -> bool {
    !(high.value - low.value < far + 3.0 * low.error.hypot(high.error))
}

impl Sampler<'_> {
    /// The start of every chain. It leaves the anchor and the quadratics as they suit that.
    pub(super) fn search(&mut self, stream: Stream) -> Result<Chain> {
        let start = Chain { position: self.model.parameters.start(), x: vec![0.0; self.model.size()] };
        let mut peaks = vec![self.climb(start, &[], stream.child(0))?];
        for (number, position) in (1..).zip(self.model.other_starts(&peaks[0].chain.position)) {
            self.expand(peaks[0].expansions.clone());
            match self.climb(Chain { position, x: peaks[0].chain.x.clone() }, &peaks, stream.child(number)) {
                Ok(peak) if is_known(&peak.chain.position, &peaks) => {}
                Err(error) if is_out_of_reach(&error) => {}
                peak => peaks.push(peak?),
            }
        }
        let Peak { mut chain, gaussian, expansions } =
            if peaks.len() > 1 { self.highest(peaks, stream.child(u64::from(u32::MAX)))? } else { peaks.remove(0) };
        self.expand(expansions);
        let (draw, values) = (gaussian.sample(1, stream)?, self.model.parameters.values(&chain.position));
        let mut residual = draw.clone();
        add_scaled(&mut residual, -1.0, gaussian.mean()?);
        let parts = self.model.blocks.iter().zip(self.energies(&residual)).zip(self.model.strengths(&values));
        let share = |((block, energy), strength): ((&Block, f64), f64)| strength * energy / block.field.size as f64;
        self.shares = parts.map(|part| share(part).min(1.0)).collect();
        if self.density(&draw, &values)?.is_finite() {
            chain.x = draw;
        }
        self.anchor = gaussian;
        Ok(chain)
    }

    /// The Laplace approximation to the log marginal, from the mode of x and the stand-in there.
    fn height(&self, mode: &Chain, gaussian: &Gaussian) -> Result<Estimate> {
        let Estimate { value, error } = gaussian.logdet()?;
        Ok(Estimate { value: self.joint(mode)? - 0.5 * value, error: 0.5 * error })
    }

    fn highest(&mut self, peaks: Vec<Peak>, stream: Stream) -> Result<Peak> {
        let measured = |peak: Peak| Ok((self.height(&peak.chain, &peak.gaussian)?, peak));
        let mut peaks = peaks.into_iter().map(measured).collect::<Result<Vec<_>>>()?;
        peaks.sort_by(|a, b| b.0.value.max(f64::MIN).total_cmp(&a.0.value.max(f64::MIN)));
        let ((top, best), parameters) = (peaks.remove(0), &self.model.parameters);
        for (height, rival) in peaks.into_iter().filter(|peak| !is_under(NEGLIGIBLE, peak.0, top)) {
            if self.are_apart((top, &best), (height, &rival), stream)? {
                let ends = best.chain.position.iter().zip(&rival.chain.position);
                let shown = parameters.unknown.iter().zip(ends).filter(|(_, (a, b))| (*a - *b).abs() >= SAME);
                let shown: Vec<String> = shown
                    .map(|(own, (&a, &b))| format!("{} is {:.1e} or {:.1e}", own.name, own.value(a), own.value(b)))
                    .collect();
                return Err(Error::Convergence(format!(
                    "the data have two explanations, in which {}, and chains cannot pass between them without a \
                     Cholesky factor. Give one of these as a number or a firm prior, or use method \"cholesky\"",
                    shown.join(" and ")
                )));
            }
        }
        Ok(best)
    }

    /// Whether a valley lies between two peaks with these heights. A ridge may be bent, so that the straight way dips,
    /// but a climb from the dip then ends on the ridge and not near either peak.
    fn are_apart(
        &mut self,
        (top, best): (Estimate, &Peak),
        (height, rival): (Estimate, &Peak),
        stream: Stream,
    ) -> Result<bool> {
        let ends = [&best.chain.position, &rival.chain.position];
        let position: Vec<f64> = ends[0].iter().zip(ends[1]).map(|(&a, &b)| f64::midpoint(a, b)).collect();
        self.expand(best.expansions.clone());
        let gaussian = self.conditional(&self.base, &self.model.parameters.values(&position))?;
        let middle = Chain { position, x: gaussian.mean()?.to_vec() };
        let dip = self.height(&middle, &gaussian)?;
        if !(is_under(NEGLIGIBLE, dip, top) && is_under(DIP, dip, height)) {
            return Ok(false);
        }
        let gap = ends[0].iter().zip(ends[1]).fold(0.0, |most, (a, b)| (a - b).abs().max(most));
        let reached = self.climb(middle, &[], stream)?.chain.position;
        Ok(ends.iter().any(|end| are_within(0.25 * gap, end, &reached)))
    }

    /// Those whose best hyperparameters are a step up the marginal. A block's rank gives way to the number of its
    /// unknowns that the data determine, and x to its `mode` (MacKay 1992).
    fn statistics(&self, mode: &[f64], gaussian: &Gaussian, values: &[f64], stream: Stream) -> Result<Statistics> {
        let (model, count) = (self.model, (PROBED_ENTRIES / mode.len()).clamp(1, MOST_PROBES));
        let (strengths, weight) = (model.strengths(values), model.data.weight(values));
        let (mut probes, mut ranks) = (gaussian.sample(count, stream)?, vec![0.0; strengths.len()]);
        for probe in probes.chunks_mut(mode.len()) {
            add_scaled(probe, -1.0, gaussian.mean()?);
            let (loose, seen) = (self.energies(probe), self.information.0.apply(probe));
            for (at, block) in model.blocks.iter().enumerate() {
                // The prior's and the data's parts of a draw's energy sum to the rank, and the smaller is the surer.
                let (rank, of_prior) = (block.field.rank() as f64, strengths[at] * loose[at]);
                let of_data =
                    weight * dot(&probe[block.unknowns()], &seen[block.unknowns()]) - block.field.flat.len() as f64;
                ranks[at] += if of_prior < 0.5 * rank { rank - of_prior } else { of_data } / count as f64;
            }
        }
        ranks.iter_mut().for_each(|rank| *rank = rank.max(0.0));
        let (mut x, mut absorbed) = (mode.to_vec(), 0.0);
        if model.data.is_normal() {
            let flat: usize = model.blocks.iter().map(|block| block.field.flat.len()).sum();
            let rows = self.expansions.iter().filter(|row| row.curvature > 0.0).count() as f64;
            absorbed = (ranks.iter().sum::<f64>() + flat as f64).min(rows);
        } else {
            add_scaled(&mut x, 1.0, &probes[..mode.len()]);
        }
        Ok(Statistics { ranks, energies: self.energies(mode), eta: self.predictor(&x), absorbed })
    }

    /// Goes uphill, until it is still or on a `known` peak.
    fn climb(&mut self, mut chain: Chain, known: &[Peak], stream: Stream) -> Result<Peak> {
        let (model, start, mut last, mut still) = (self.model, chain.position.clone(), None, 0);
        for round in 0..MOST_ROUNDS {
            let (values, reached) = (model.parameters.values(&chain.position), chain.position.clone());
            let gaussian = match self.conditional(&self.base, &values) {
                Err(error) if round > 0 && is_out_of_reach(&error) => break,
                gaussian => gaussian?,
            };
            let (before, mut trial) = (self.density(&chain.x, &values)?, gaussian.mean()?.to_vec());
            let mut halvings = 0;
            while halvings < 60 && !(self.density(&trial, &values)? >= before - 1.0) {
                trial.iter_mut().zip(&chain.x).for_each(|(trial, x)| *trial = f64::midpoint(*trial, *x));
                halvings += 1;
            }
            let is_at_mode = model.data.is_normal()
                || halvings == 0 && self.density(&trial, &values)? < before + 0.01 * model.size() as f64;

            chain.x = trial;
            if is_at_mode {
                let field = self.statistics(&chain.x, &gaussian, &values, stream.child(round))?;
                for (k, start) in start.iter().enumerate() {
                    slice::ascend(&mut chain.position, k, stream.child(round).child(k as u64), |at| {
                        self.given(&field, k, at)
                    })?;
                    let stepped = chain.position[k].clamp(reached[k] - LONGEST_STEP, reached[k] + LONGEST_STEP);
                    chain.position[k] = stepped.clamp(start - FURTHEST, start + FURTHEST);
                }
            }
            self.expand(model.data.expand(&self.predictor(&chain.x), &values)?);
            still = if is_at_mode && are_within(STILL, &reached, &chain.position) { still + 1 } else { 0 };
            let is_over = still == STILL_ROUNDS || is_at_mode && is_known(&reached, known);
            last = Some((reached, gaussian));
            if is_over {
                break;
            }
        }
        let (position, gaussian) = last.expect("the first round ends or fails");
        Ok(Peak { chain: Chain { position, x: chain.x }, gaussian, expansions: self.expansions.clone() })
    }
}

fn is_known(position: &[f64], peaks: &[Peak]) -> bool {
    peaks.iter().any(|peak| are_within(SAME, position, &peak.chain.position))
}
