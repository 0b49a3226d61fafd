//! What a user is told about a trace without asking.

use super::{Trace, diagnose};
use crate::Result;
use crate::runtime::Runtime;

/// The kept unknowns that are diagnosed: evenly spaced ones, those on which chains differ most, and the slowest. Each
/// kind has one for so many unknowns, within these bounds, which keeps the check far cheaper than the run.
const UNKNOWNS_FOR_EACH: usize = 50;
const DIAGNOSED: [usize; 2] = [6, 70];
/// Stan's bound is 1.01, which one of hundreds of unknowns passes by chance. Between the two, the ESS is low.
const WORST_RHAT: f64 = 1.05;
/// The bound for the R-hat that means and variances give, which is taken over millions.
const WORST_STREAMED_RHAT: f64 = 1.15;
/// The effective draws that are wanted of each chain, up to four.
const LEAST_ESS: f64 = 100.0;

impl Trace {
    /// Divergences, chains that hardly move or that disagree, and too few effective draws.
    pub fn warnings(&self, runtime: &Runtime) -> Result<Vec<String>> {
        let mut warnings: Vec<String> = self.divergences().into_iter().chain(self.stuck()).collect();
        // What a constraint holds fixed moves only by rounding.
        let largest = self.sd.iter().copied().fold(0.0, f64::max);
        let moves = |unknown: usize| self.sd[unknown] > 1e-12 * (largest + 0.01 * self.mean[unknown].abs());
        let places = self.suspects((0..self.kept.len()).filter(|&place| moves(self.kept[place])).collect());
        let rows = self.draws.chunks(self.kept.len().max(1));
        let draws: Vec<f64> = rows.flat_map(|draw| places.iter().map(|&place| draw[place])).collect();
        let found = runtime.run(|watch| diagnose(&draws, [self.chains, self.length, places.len()], watch))?;
        let found = || found.iter().zip(places.iter().map(|&place| self.kept[place]));

        let ranked = found().map(|(one, unknown)| (one.rhat, unknown)).filter(|one| one.0 > WORST_RHAT);
        let streamed = (0..self.mean.len()).filter(|&unknown| self.length >= 50 && moves(unknown));
        let streamed =
            streamed.map(|unknown| (self.streamed_rhat(unknown), unknown)).filter(|one| one.0 > WORST_STREAMED_RHAT);
        if let Some((rhat, unknown)) = ranked.chain(streamed).max_by(|a, b| a.0.total_cmp(&b.0)) {
            warnings.push(format!(
                "R-hat is {rhat:.2} for unknown {unknown}, counting from 0, so the chains disagree: run them longer, \
                 and suspect several modes if that does not help"
            ));
        }
        let wanted = LEAST_ESS * self.chains.min(4) as f64;
        let sizes =
            found().map(|(one, unknown)| (one.ess_bulk.min(one.ess_tail), unknown)).filter(|one| one.0 < wanted);
        if let Some((ess, unknown)) = sizes.min_by(|a, b| a.0.total_cmp(&b.0)) {
            warnings.push(format!(
                "the effective sample size (ESS) is {ess:.0} for unknown {unknown}, counting from 0, and reliable \
                 summaries need {wanted:.0}: take more draws"
            ));
        }
        Ok(warnings)
    }

    /// Those of these `places` among the kept unknowns that are worth diagnosing.
    fn suspects(&self, mut places: Vec<usize>) -> Vec<usize> {
        let count = (self.mean.len() / UNKNOWNS_FOR_EACH).clamp(DIAGNOSED[0], DIAGNOSED[1]);
        if places.len() <= 3 * count {
            return places;
        }
        let (width, mut jumps) = (self.kept.len(), vec![0.0; self.kept.len()]);
        for chain in self.draws.chunks(self.length * width) {
            for (from, to) in chain.chunks(width).zip(chain[width..].chunks(width)) {
                jumps.iter_mut().zip(from.iter().zip(to)).for_each(|(sum, (from, to))| *sum += (to - from).powi(2));
            }
        }
        let mut chosen: Vec<usize> = (0..count).map(|k| places[k * places.len() / count]).collect();
        let disagreement = |place: usize| self.streamed_rhat(self.kept[place]);
        let slowness = |place: usize| self.sd[self.kept[place]].powi(2) / jumps[place];
        for badness in [&disagreement as &dyn Fn(usize) -> f64, &slowness] {
            chosen.extend(&*places.select_nth_unstable_by(count, |&a, &b| badness(b).total_cmp(&badness(a))).0);
        }
        chosen
    }

    /// Gelman and Rubin's R-hat, which needs no draws to be kept.
    fn streamed_rhat(&self, unknown: usize) -> f64 {
        let (chains, length) = (self.chains as f64, self.length as f64);
        let (between, total) = (self.between[unknown].powi(2), self.sd[unknown].powi(2));
        let squares = total * (chains * length - 1.0) - between * (chains - 1.0) * length;
        (1.0 - 1.0 / length + between * chains * (length - 1.0) / squares.max(0.0)).sqrt()
    }

    fn divergences(&self) -> Option<String> {
        let (divergences, total) = (self.diverging.iter().filter(|&&diverged| diverged).count(), self.diverging.len());
        (divergences > 0).then(|| {
            format!(
                "{divergences} of {total} draws followed a divergent proposal, which was rejected: the step is \
                 unstable there, or the likelihood returned NaN"
            )
        })
    }

    fn stuck(&self) -> Option<String> {
        let rates = self.accepted.chunks(self.length).map(|chain| chain.iter().sum::<f64>() / self.length as f64);
        let stuck = if self.length < 50 { 0 } else { rates.filter(|&rate| rate < 0.01).count() };
        (stuck > 0).then(|| {
            format!(
                "{stuck} of {} chains accepted under 1% of their proposals, so their draws do not represent the \
                 target: the step is too long or unstable, or the kernel does not suit it",
                self.chains
            )
        })
    }
}
