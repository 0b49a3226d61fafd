//! Chains in blocks, and one iteration of them all.
//!
//! All take iteration i with the same step. Each number that they use is addressed by the seed, the
//! iteration and the chain, so neither threads nor a pause change any bit.

use rayon::prelude::*;

use super::transition::Outcome;
use super::{State, Step, Transition};
use crate::Result;
use crate::backend::{MOST_COLUMNS, Scratch};
use crate::noise::Stream;

/// Blocks run at once, each with scratch of its own, while they hold no more elements than this in all.
const CONCURRENT_ELEMENTS: usize = 1 << 22;

/// A step, and whether the number of them is drawn afresh at each iteration, from a half to one and a half times it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pace {
    pub step: Step,
    pub varies: bool,
}

/// The chains of one block.
pub(super) struct Group {
    /// The number of the first.
    pub first: usize,
    pub state: State,
    /// Of the latest iteration.
    pub outcomes: [Outcome; MOST_COLUMNS],
    /// The iterations taken, warm-up included. An interruption may leave one block an iteration ahead of another.
    pub done: u64,
}

impl Group {
    pub fn new(first: usize, state: State, done: u64) -> Self {
        Self { first, state, outcomes: Default::default(), done }
    }
}

/// What follows a block's iteration, with a companion of that block.
pub(super) type Sequel<'a, T> = &'a (dyn Fn(&Group, &mut T, &Scratch) -> Result<()> + Sync);

/// All the chains.
pub(super) struct Chains<'a> {
    pub transition: Transition,
    pub groups: Vec<Group>,
    /// Room for a proposal and its scratch, for each block that runs at once.
    workers: Vec<(State, Scratch<'a>)>,
    stream: Stream,
}

impl<'a> Chains<'a> {
    /// The first worker takes over `scratch`.
    pub fn new(transition: Transition, groups: Vec<Group>, stream: Stream, scratch: Scratch<'a>) -> Result<Self> {
        let elements = groups[0].state.x.rows() * groups[0].state.x.width();
        let at_once = (CONCURRENT_ELEMENTS / elements).clamp(1, rayon::current_num_threads()).min(groups.len());
        let at_once = if transition.calls_back { 1 } else { at_once };
        let (backend, watch) = (scratch.backend(), scratch.watch());
        let scratches = std::iter::once(scratch).chain((1..at_once).map(|_| Scratch::new(backend, watch)));
        let workers = scratches.map(|scratch| Ok((transition.state(0, &scratch)?, scratch))).collect::<Result<_>>()?;
        Ok(Self { transition, groups, workers, stream })
    }

    pub fn scratch(&self) -> &Scratch<'a> {
        &self.workers[0].1
    }

    /// The iterations that every chain has taken.
    pub fn done(&self) -> u64 {
        self.groups.iter().map(|group| group.done).min().unwrap_or(0)
    }

    /// What became of each chain's latest proposal.
    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.groups.iter().flat_map(|group| &group.outcomes[..group.state.chains]).copied()
    }

    /// Each chain's position in the caller's numbering, laid end to end.
    pub fn positions(&self) -> Vec<f64> {
        let parts = &self.transition.frame().parts;
        let of = |state: &State| {
            let mut positions = vec![0.0; state.chains * state.x.rows()];
            state.x.download(0, &mut positions, &parts.order, Some(&parts.mean));
            positions
        };
        self.groups.iter().flat_map(|group| of(&group.state)).collect()
    }

    /// The next iteration, followed by `then` on each block that took it.
    pub fn iterate<T: Send>(&mut self, pace: Pace, companions: &mut [T], then: Sequel<T>) -> Result<()> {
        let (watch, done) = (self.scratch().watch(), self.done());
        watch.check()?;
        let (transition, stream) = (&self.transition, self.stream.child(done));
        let mut step = pace.step.jittered(transition.tuning.jitter, stream.uniform(0));
        if pace.varies {
            step.count = ((step.count as f64 * (0.5 + stream.uniform(1))).round() as usize).max(1);
        }
        let share = self.groups.len().div_ceil(self.workers.len());
        let shares = self.groups.par_chunks_mut(share).zip(companions.par_chunks_mut(share));
        shares.zip(&mut self.workers).try_for_each(|((groups, companions), (spare, scratch))| {
            groups.iter_mut().zip(companions).filter(|pair| pair.0.done == done).try_for_each(|(group, companion)| {
                group.outcomes = transition.advance((group.first, &mut group.state), step, stream, spare, scratch)?;
                group.done += 1;
                then(group, companion, scratch)
            })
        })?;
        watch.advance(1);
        Ok(())
    }
}
