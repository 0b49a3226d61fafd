//! What a run of chains leaves.

use super::{Diagnostics, Kernel, diagnose};
use crate::Result;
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

    /// What a user should be told without asking.
    pub fn warnings(&self) -> Vec<String> {
        let (divergences, total) = (self.diverging.iter().filter(|&&diverged| diverged).count(), self.diverging.len());
        let rates = self.accepted.chunks(self.length).map(|chain| chain.iter().sum::<f64>() / self.length as f64);
        let stuck = if self.length < 50 { 0 } else { rates.filter(|&rate| rate < 0.01).count() };
        let diverged = (divergences > 0).then(|| {
            format!(
                "{divergences} of {total} draws followed a divergent proposal, which was rejected: the step is \
                 unstable there, or the likelihood returned NaN"
            )
        });
        let stuck = (stuck > 0).then(|| {
            format!(
                "{stuck} of {} chains accepted under 1% of their proposals, so their draws do not represent the \
                 target: the step is too long or unstable, or the kernel does not suit it",
                self.chains
            )
        });
        diverged.into_iter().chain(stuck).collect()
    }
}
