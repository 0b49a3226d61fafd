//! What a run of chains leaves.

use super::{Diagnostics, Kernel, diagnose};
use crate::Result;
use crate::error::require;
use crate::runtime::Runtime;

/// The draws of a run after warm-up, and its summaries.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// The kernel that ran, with what was tuned filled in.
    pub kernel: Kernel,
    /// The number of chains.
    pub chains: usize,
    /// The draws of each chain.
    pub length: usize,
    /// The iterations of each chain that came before its draws.
    pub warmup: usize,
    /// The unknowns whose draws were kept.
    pub kept: Vec<usize>,
    /// The draws, by chain, then draw, then kept unknown.
    pub draws: Vec<f64>,
    /// The mean of every unknown, over the draws of all chains.
    pub mean: Vec<f64>,
    /// The standard deviation of every unknown, likewise.
    pub sd: Vec<f64>,
    /// The standard deviation of the chains' own means, for every unknown. It is NaN for one chain.
    pub between: Vec<f64>,
    /// The share of proposals that were accepted.
    pub acceptance: f64,
    /// The same for the proposals that led to each draw, by chain and then draw.
    pub accepted: Vec<f64>,
    /// Whether any of those met NaN or blew up, and was therefore rejected.
    pub diverging: Vec<bool>,
}

impl Trace {
    /// Rank-normalised R-hat and effective sample sizes, for each kept unknown.
    pub fn diagnostics(&self, runtime: &Runtime) -> Result<Vec<Diagnostics>> {
        runtime.run(|watch| diagnose(&self.draws, [self.chains, self.length, self.kept.len()], watch))
    }

    /// One trace of the chains of `parts`, in their order. They must come from one run.
    pub fn merge(parts: Vec<Self>) -> Result<Self> {
        let shape = |part: &Self| (part.length, part.warmup, part.mean.len());
        let is_alike = parts.iter().all(|part| shape(part) == shape(&parts[0]) && part.kept == parts[0].kept);
        require!(is_alike && !parts.is_empty(), "traces that are merged must keep the same unknowns for as many draws");
        let (mut moments, mut accepted) = (Moments::new(parts[0].mean.len()), 0.0);
        for Self { chains, length, mean, sd, between, acceptance, .. } in &parts {
            let (count, chains) = ((chains * length) as f64, *chains as f64);
            let squares = |sd: f64, count: f64| if count > 1.0 { sd * sd * (count - 1.0) } else { 0.0 };
            moments
                .add(count, chains, |i| (mean[i], squares(sd[i], count), squares(between[i], chains) * *length as f64));
            accepted += acceptance * chains;
        }
        let mut parts = parts.into_iter();
        let mut whole = parts.next().expect("there is a part");
        for part in parts {
            whole.chains += part.chains;
            whole.draws.extend(part.draws);
            whole.accepted.extend(part.accepted);
            whole.diverging.extend(part.diverging);
        }
        whole.acceptance = accepted / whole.chains as f64;
        moments.write_to(&mut whole);
        Ok(whole)
    }

    /// Keeps the first `length` draws of each chain.
    pub(super) fn truncate(&mut self, length: usize) {
        fn cut<T: Copy>(values: &mut Vec<T>, chains: usize, kept: usize) {
            let each = values.len() / chains;
            (1..chains)
                .filter(|_| kept < each)
                .for_each(|chain| values.copy_within(chain * each..chain * each + kept, chain * kept));
            values.truncate(chains * kept);
        }
        cut(&mut self.draws, self.chains, length * self.kept.len());
        cut(&mut self.accepted, self.chains, length);
        cut(&mut self.diverging, self.chains, length);
        self.length = length;
    }
}

/// Every unknown's moments over sets of chains, by Chan, Golub and LeVeque's merge.
pub(super) struct Moments {
    draws: f64,
    chains: f64,
    /// The mean, the sum of squared deviations, and the share of that which lies between chains.
    sums: Vec<(f64, f64, f64)>,
}

impl Moments {
    pub fn new(unknowns: usize) -> Self {
        Self { draws: 0.0, chains: 0.0, sums: vec![Default::default(); unknowns] }
    }

    /// Adds so many `draws` from so many `chains`, whose own sums are `of` each unknown.
    pub fn add(&mut self, draws: f64, chains: f64, of: impl Fn(usize) -> (f64, f64, f64)) {
        let share = draws / (self.draws + draws);
        for (unknown, sums) in self.sums.iter_mut().enumerate() {
            let (mean, squares, between) = of(unknown);
            let (gap, apart) = (mean - sums.0, (mean - sums.0).powi(2) * self.draws * share);
            *sums = (sums.0 + share * gap, sums.1 + squares + apart, sums.2 + between + apart);
        }
        (self.draws, self.chains) = (self.draws + draws, self.chains + chains);
    }

    pub fn write_to(&self, trace: &mut Trace) {
        let spread = (self.chains - 1.0) * self.draws / self.chains;
        trace.mean = self.sums.iter().map(|sums| sums.0).collect();
        trace.sd = self.sums.iter().map(|sums| (sums.1 / (self.draws - 1.0)).sqrt()).collect();
        trace.between = self.sums.iter().map(|sums| (sums.2 / spread).sqrt()).collect();
    }
}
