//! The settings of a run, and their checks.

use super::Kernel;
use crate::Result;
use crate::error::require;
use crate::runtime::Runtime;

/// Unless told what to keep, a trace holds no more bytes of draws than this.
const KEPT_BYTES: usize = 1_000_000_000;

/// The settings of a run.
#[derive(Clone)]
pub struct Sampler {
    /// The kernel. By default it is split HMC, or the best that products with A allow. On a posterior, the default
    /// and split HMC are built on the Laplace approximation, and others on the prior unless that is flat somewhere.
    pub kernel: Option<Kernel>,
    /// The draws of each chain.
    pub draws: usize,
    /// The number of chains.
    pub chains: usize,
    /// Iterations before the first draw, in which a step that was left out adapts. By default 100 to 500 on the
    /// Laplace approximation, the fewer the larger it is. Otherwise half as many as follow, from 200 to 1000; none
    /// where chains start in equilibrium; and for accelerated Langevin at least as many as it needs to settle.
    pub warmup: Option<usize>,
    /// Iterations for each draw.
    pub thin: usize,
    /// One start for all chains, or one for each, laid end to end. By default they are draws from the Gaussian part.
    pub init: Option<Vec<f64>>,
    /// The unknowns whose draws are kept. By default all, or as many evenly spaced ones as fit in 1 GB.
    pub keep: Option<Vec<usize>>,
    /// The acceptance rate that a tuned step aims for. By default the best for the kernel.
    pub target_accept: Option<f64>,
    /// The threads and the observer. By default the Gaussian's.
    pub runtime: Option<Runtime>,
}

impl Default for Sampler {
    fn default() -> Self {
        let (kernel, warmup, init, keep, target_accept, runtime) = Default::default();
        Self { kernel, draws: 1000, chains: 4, warmup, thin: 1, init, keep, target_accept, runtime }
    }
}

/// Refuses a run with nothing in it, or with too much to count.
pub(crate) fn check_length(draws: usize, chains: usize, thin: usize, warmup: Option<usize>) -> Result<()> {
    for (name, count) in [("draws", draws), ("chains", chains), ("thin", thin)] {
        require!(count > 0, "{name} must be at least 1");
    }
    let iterations = draws as f64 * thin as f64 + warmup.unwrap_or(0) as f64;
    require!(iterations * (chains as f64) < 1e18, "{iterations:e} iterations of {chains} chains cannot be counted");
    Ok(())
}

impl Sampler {
    pub(super) fn check(&self, n: usize) -> Result<()> {
        let chains = self.chains;
        check_length(self.draws, chains, self.thin, self.warmup)?;
        if let Some(rate) = self.target_accept {
            require!(rate > 0.0 && rate < 1.0, "target_accept must lie between 0 and 1, not {rate}");
        }
        if let Some(unknown) = self.keep.iter().flatten().find(|&&unknown| unknown >= n) {
            require!(false, "keep holds index {unknown}, and the target has {n} unknowns");
        }
        if let Some(init) = &self.init {
            let fits = init.len() == n || Some(init.len()) == n.checked_mul(chains);
            require!(fits, "init holds {} numbers, for {chains} chains of {n} unknowns", init.len());
            if let Some(at) = init.iter().position(|value| !value.is_finite()) {
                require!(false, "entry {} of the init of chain {} is {}, counting from 0", at % n, at / n, init[at]);
            }
        }
        self.kernel.as_ref().map_or(Ok(()), Kernel::check)
    }

    /// The iterations of each chain after warm-up.
    pub(super) fn iterations(&self) -> usize {
        self.draws * self.thin
    }

    /// Which of `n` unknowns are kept.
    pub(super) fn kept(&self, n: usize) -> Vec<usize> {
        self.keep.clone().unwrap_or_else(|| {
            let count = (KEPT_BYTES / 8 / (self.chains * self.draws)).clamp(1, n);
            (0..count).map(|k| (2 * k + 1) * n / (2 * count)).collect()
        })
    }
}
