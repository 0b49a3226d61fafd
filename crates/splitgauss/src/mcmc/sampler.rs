//! Runs chains: their starts, warm-up, and draws.
//!
//! Chains run side by side in blocks, and all take iteration i with the same step. Each number that
//! they use is addressed by the seed, the iteration and the chain, so threads change no bit.

use rayon::prelude::*;

use super::adaptation::Adaptation;
use super::record::{Keeper, Record, Rows, moments};
use super::transition::Outcome;
use super::{Kernel, Proposal, State, Step, Target, Trace, Transition};
use crate::Result;
use crate::backend::{MOST_COLUMNS, Scratch};
use crate::error::require;
use crate::noise::Stream;
use crate::runtime::{Runtime, Watch, memory};

/// Unless told what to keep, a trace holds no more bytes of draws than this.
const KEPT_BYTES: usize = 1_000_000_000;
/// Blocks run at once, each with scratch of its own, while they hold no more elements than this in all.
const CONCURRENT_ELEMENTS: usize = 1 << 22;
/// Accelerated Langevin warms up until this share of a variance's error is left, or for this many steps.
const SETTLED: f64 = 1e-4;
const MOST_SETTLING: usize = 1_000_000;

/// The settings of a run.
#[derive(Clone)]
pub struct Sampler {
    /// The kernel. By default it is split HMC, or the best that products with A allow.
    pub kernel: Option<Kernel>,
    /// The draws of each chain.
    pub draws: usize,
    /// The number of chains.
    pub chains: usize,
    /// Iterations before the first draw, in which a step that was left out adapts. By default half as
    /// many as follow, from 200 to 1000; none where chains start in equilibrium; and for accelerated
    /// Langevin at least as many as it needs to settle.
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

impl Sampler {
    /// Samples a [`Gaussian`](crate::Gaussian) or a [`Posterior`](crate::model::Posterior).
    pub fn run<'a>(&self, target: impl Into<Target<'a>>, stream: impl Into<Stream>) -> Result<Trace> {
        let (target, stream) = (target.into(), stream.into());
        let (gaussian, is_gaussian) = (target.reference(), matches!(target, Target::Gaussian(_)));
        self.check(gaussian.size())?;
        let kernel = self.kernel.clone().unwrap_or(Kernel::new(match gaussian.parts()?.cycle {
            Some(_) => Proposal::SplitHmc,
            None if is_gaussian => Proposal::AcceleratedLangevin,
            None => Proposal::Hmc,
        }));
        let starts = match &self.init {
            Some(init) if init.len() == gaussian.size() => {
                let mut starts = gaussian.room_for(self.chains)?;
                starts.chunks_mut(init.len()).for_each(|start| start.copy_from_slice(init));
                starts
            }
            Some(init) => init.clone(),
            None => gaussian.sample(self.chains, stream.child(0))?,
        };
        let is_stationary = is_gaussian
            && self.init.is_none()
            && !matches!(kernel.proposal, Proposal::Ula | Proposal::AcceleratedLangevin);
        let warmup =
            self.warmup.unwrap_or(if is_stationary { 0 } else { (self.draws * self.thin / 2).clamp(200, 1000) });
        let mut trace = self.empty_trace(kernel, warmup, gaussian.size())?;
        let runtime = self.runtime.as_ref().unwrap_or(&gaussian.options().runtime);
        runtime.run(|watch| self.fill(&mut trace, target, starts, stream.child(1), watch))?;
        Ok(trace)
    }

    fn check(&self, n: usize) -> Result<()> {
        let Self { draws, chains, thin, .. } = *self;
        for (name, count) in [("draws", draws), ("chains", chains), ("thin", thin)] {
            require!(count > 0, "{name} must be at least 1");
        }
        let iterations = draws as f64 * thin as f64 + self.warmup.unwrap_or(0) as f64;
        require!(iterations * (chains as f64) < 1e18, "{iterations:e} iterations of {chains} chains cannot be counted");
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

    fn empty_trace(&self, kernel: Kernel, warmup: usize, n: usize) -> Result<Trace> {
        let total = self.chains * self.draws;
        let kept = self.keep.clone().unwrap_or_else(|| {
            let count = (KEPT_BYTES / 8 / total).clamp(1, n);
            (0..count).map(|k| (2 * k + 1) * n / (2 * count)).collect()
        });
        memory::ensure_fits((8.0 * kept.len() as f64 + 9.0) * total as f64, "keeping the draws")?;
        let (draws, accepted) = (memory::zeroed(total * kept.len()), memory::zeroed(total));
        let (chains, length, diverging, (mean, sd)) = (self.chains, self.draws, vec![false; total], Default::default());
        Ok(Trace { kernel, chains, length, warmup, kept, draws, mean, sd, acceptance: 0.0, accepted, diverging })
    }

    fn fill(&self, trace: &mut Trace, target: Target, starts: Vec<f64>, stream: Stream, watch: &Watch) -> Result<()> {
        let (backend, n) = (&target.reference().options().backend, target.reference().size());
        let (scratch, width) = (Scratch::new(backend, watch), backend.width_for(self.chains));
        let transition = Transition::new(target, &trace.kernel, self.target_accept, width, &scratch)?;
        if let (None, Some(recurrence)) = (self.warmup, transition.tuning.recurrence()) {
            // An exact draw is no start in equilibrium, since the last step and its noise are part of the state.
            trace.warmup = trace.warmup.max(recurrence.steps_to(SETTLED).min(MOST_SETTLING));
        }
        let keeper = Keeper::new(transition.frame(), &trace.kept, &scratch)?;
        memory::ensure_fits(8.0 * 6.0 * n as f64 * self.chains as f64, "the chains")?;
        let mut rest = Rows { draws: &mut trace.draws, accepted: &mut trace.accepted, diverging: &mut trace.diverging };
        let mut groups = Vec::new();
        for (first, starts) in (0..).step_by(width).zip(starts.chunks(n * width)) {
            let state = transition.start(first, starts, self.init.is_none(), &scratch)?;
            let count = state.chains * self.draws;
            let rows = Rows {
                draws: rest.draws.split_off_mut(..count * trace.kept.len()).unwrap_or_default(),
                accepted: rest.accepted.split_off_mut(..count).unwrap_or_default(),
                diverging: rest.diverging.split_off_mut(..count).unwrap_or_default(),
            };
            let record = Record::new(rows, &state, &keeper, &scratch)?;
            groups.push(Group { first, state, record, outcomes: Default::default() });
        }
        drop((starts, scratch));
        let at_once = (CONCURRENT_ELEMENTS / (n * width)).clamp(1, rayon::current_num_threads()).min(groups.len());
        let worker = |_| {
            let scratch = Scratch::new(backend, watch);
            Ok((transition.state(0, &scratch)?, scratch))
        };
        let workers = (0..at_once).map(worker).collect::<Result<_>>()?;
        let mut chains = Chains { transition: &transition, groups, workers, stream, done: 0, watch };

        let step = chains.warm_up(trace.warmup, self.chains, matches!(target, Target::Gaussian(_)))?;
        watch.begin("sampling", (self.draws * self.thin) as u64);
        for iteration in 1..=self.draws * self.thin {
            chains.iterate(step, &|group, scratch| {
                group.record.count(&group.outcomes, self.thin);
                if iteration % self.thin == 0 { group.record.push(&group.state.x, &keeper, scratch) } else { Ok(()) }
            })?;
        }
        (trace.mean, trace.sd) = moments(chains.groups.iter().map(|group| &group.record), transition.frame());
        drop(chains);
        let accepted: f64 = trace.accepted.iter().map(|share| (share * self.thin as f64).round()).sum();
        trace.acceptance = accepted / (trace.accepted.len() as f64 * self.thin as f64);
        trace.kernel = transition.tuning.settled(&trace.kernel, step, transition.frame());
        Ok(())
    }
}

/// The chains of one block.
struct Group<'a> {
    first: usize,
    state: State,
    record: Record<'a>,
    outcomes: [Outcome; MOST_COLUMNS],
}

/// All the chains, in step with each other.
struct Chains<'a> {
    transition: &'a Transition,
    groups: Vec<Group<'a>>,
    /// Room for a proposal and its scratch, for each block that runs at once.
    workers: Vec<(State, Scratch<'a>)>,
    stream: Stream,
    done: u64,
    watch: &'a Watch,
}

impl Chains<'_> {
    /// One iteration of every chain, followed by `then` on each block.
    fn iterate(&mut self, step: Step, then: &(dyn Fn(&mut Group, &Scratch) -> Result<()> + Sync)) -> Result<()> {
        self.watch.check()?;
        let (transition, stream) = (self.transition, self.stream.child(self.done));
        let step = step.jittered(transition.tuning.jitter, stream.uniform(0));
        let share = self.groups.len().div_ceil(self.workers.len());
        self.groups.par_chunks_mut(share).zip(&mut self.workers).try_for_each(|(groups, (spare, scratch))| {
            groups.iter_mut().try_for_each(|group| {
                group.outcomes = transition.advance((group.first, &mut group.state), step, stream, spare, scratch)?;
                then(group, scratch)
            })
        })?;
        self.done += 1;
        self.watch.advance(1);
        Ok(())
    }

    /// Runs the warm-up, and returns the step for the draws. On a Gaussian the predicted step is right in
    /// equilibrium, and adapting serves only to bring chains in from afar.
    fn warm_up(&mut self, iterations: usize, chains: usize, is_gaussian: bool) -> Result<Step> {
        self.watch.begin("warming up", iterations as u64);
        let transition = self.transition;
        let mut adaptation =
            Adaptation::new(&transition.tuning, iterations, chains).filter(|_| transition.can_reject());
        for _ in 0..iterations {
            self.iterate(adaptation.as_ref().map_or(transition.step(), Adaptation::step), &|_, _| Ok(()))?;
            if let Some(adaptation) = &mut adaptation {
                adaptation.observe(self.groups.iter().flat_map(|group| &group.outcomes[..group.state.chains]).copied());
            }
        }
        Ok(adaptation.filter(|_| !is_gaussian).map_or(transition.step(), |adaptation| adaptation.step()))
    }
}
