//! A kernel loaded for a target, and the accept step that all proposals share.

use std::mem::swap;

use super::modes::Family;
use super::movers::{Context, Mover, State, mover};
use super::target::Potential;
use super::tuning::Tuning;
use super::{Frame, Kernel, Proposal, Step, Target};
use crate::backend::{Block, MOST_COLUMNS, Scalars, Scratch};
use crate::error::require;
use crate::iterate::Subspace;
use crate::noise::{Noise, Stream};
use crate::splitting::{Scheme, significant};
use crate::{Error, Result};

/// A trajectory whose energy has grown by this much has diverged.
const DIVERGED: f64 = 1000.0;
/// One that it has grown by this much has come close, which a good step on a smooth target never does.
const STRAINED: f64 = 30.0;

/// One step of Metropolis and Hastings, on blocks of one width. Run it inside [`Runtime::run`](crate::runtime::Runtime::run).
pub struct Transition {
    proposal: Proposal,
    frame: Frame,
    potential: Option<Potential>,
    mover: Box<dyn Mover>,
    width: usize,
    /// The ways between modes, in every column.
    leaps: Vec<Block>,
    pub(super) tuning: Tuning,
    /// Whether it may run a caller's functions, which need not be safe to call twice at once.
    pub(super) calls_back: bool,
}

/// What became of one chain's proposal.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outcome {
    /// min(1, α).
    pub probability: f64,
    pub accepted: bool,
    pub diverged: bool,
    /// Whether it left the support or the finite numbers.
    pub lost: bool,
    /// Whether its energy grew so far, while still finite, that the step is barely stable.
    pub strained: bool,
}

impl Transition {
    /// Loads and tunes `kernel`. An iteration that would diverge is refused, with its spectral radius.
    pub fn new(
        target: Target,
        kernel: &Kernel,
        target_accept: Option<f64>,
        width: usize,
        scratch: &Scratch,
    ) -> Result<Self> {
        let (proposal, frame) = (kernel.proposal, Frame::new(target.reference(), kernel, scratch)?);
        let potential = target.potential(&frame, width, scratch)?;
        if let Some(loaded) = &frame.loaded {
            let scheme = &loaded.scheme;
            require!(
                !matches!((target, scheme), (Target::Approximated(_), Scheme::Custom(_))),
                "a custom splitting fits one matrix only, and this chain is built on the Laplace approximation"
            );
            require!(
                potential.is_none() || frame.is_symmetric(),
                "on a posterior Gibbs needs a symmetric splitting, such as SSOR: the sampler of {scheme} is not reversible"
            );
            if proposal == Proposal::Gibbs {
                loaded.check_converges(scratch)?;
            }
        }
        require!(
            potential.is_none() || proposal != Proposal::AcceleratedLangevin,
            "AcceleratedLangevin has no accept test, so it samples Gaussians only; SplitHMC takes a posterior"
        );
        let tuning = Tuning::new(kernel, &frame, potential.is_none(), target_accept, scratch)?;
        if proposal == Proposal::Ula {
            let (h, largest) = (tuning.step.size * (1.0 + tuning.jitter), frame.problem().largest(scratch)?);
            if h * largest >= 4.0 {
                return Err(Error::Convergence(format!(
                    "ULA is unstable and diverges: its spectral radius is {:.6}; step_size must be under {}",
                    0.5 * h * largest - 1.0,
                    significant(4.0 / largest / (1.0 + tuning.jitter))
                )));
            }
        }
        let mover = mover(&tuning, &frame, potential.is_some(), scratch)?;
        let calls_back = target.reference().calls_back()
            || matches!(&kernel.preconditioner, Some(Scheme::Custom(_)))
            || target.posterior().is_some_and(|posterior| posterior.likelihood().observations().is_none());
        Ok(Self { proposal, mover, frame, potential, width, leaps: Vec::new(), tuning, calls_back })
    }

    /// The operators and the numbering in which it works.
    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    /// The step as given, or the best one for the Gaussian part.
    pub fn step(&self) -> Step {
        self.tuning.step
    }

    pub(super) fn potential(&self) -> Option<&Potential> {
        self.potential.as_ref()
    }

    /// The blocks of `state` that a checkpoint holds.
    pub(super) fn remembered<'a>(&self, state: &'a State) -> impl Iterator<Item = &'a Block> + use<'a> {
        std::iter::once(&state.x).chain(&state.carried[..self.mover.remembered()])
    }

    /// The state whose [`Transition::remembered`] blocks are laid end to end in each of `chains`, if they fit.
    pub(super) fn restore(&self, chains: &[&[f64]], scratch: &Scratch) -> Result<Option<State>> {
        let (n, order, mut state) = (self.frame.size(), &self.frame.parts.order, self.state(chains.len(), scratch)?);
        if chains.iter().any(|chain| chain.len() != n * (1 + self.mover.remembered())) {
            return Ok(None);
        }
        chains.iter().enumerate().for_each(|(column, chain)| state.x.upload(column, &chain[..n], order, None));
        self.prime(&mut state, scratch)?;
        for (column, chain) in chains.iter().enumerate() {
            let blocks = state.carried.iter_mut().zip(chain[n..].chunks(n));
            blocks.for_each(|(block, values)| block.upload(column, values, order, None));
        }
        Ok(Some(state))
    }

    /// Minus the log density, up to a constant, at the first `chains` columns of `x`.
    pub(super) fn energy(&self, x: &Block, chains: usize, scratch: &Scratch) -> Result<Scalars> {
        let gaussian = self.frame.parts.operator.apply_with_energy(x, &mut *scratch.like(x)?, scratch)? * 0.5;
        self.potential.as_ref().map_or(Ok(gaussian), |own| Ok(gaussian + own.evaluate(x, chains, None, scratch)?))
    }

    /// Whether the accept test can ever reject.
    pub(super) fn can_reject(&self) -> bool {
        self.potential.is_some() || !self.tuning.family.is_unbiased()
    }

    fn context<'a>(&'a self, scratch: &'a Scratch) -> Context<'a> {
        Context { frame: &self.frame, potential: self.potential.as_ref(), scratch }
    }

    /// Room for a state of so many chains, all at the mean. It must be primed before it proposes.
    pub fn state(&self, chains: usize, scratch: &Scratch) -> Result<State> {
        let block = || scratch.backend().block(self.frame.size(), self.width);
        let carried = (0..self.mover.carried()).map(|_| block()).collect::<Result<_>>()?;
        Ok(State { x: block()?, chains, potential: Scalars::default(), carried, notes: Default::default() })
    }

    /// Works out the rest of a state from its position.
    pub fn prime(&self, state: &mut State, scratch: &Scratch) -> Result<()> {
        self.mover.prime(self.context(scratch), state)
    }

    /// Proposes `to` from a primed state, and returns each chain's log acceptance ratio.
    pub fn propose(
        &self,
        from: &State,
        step: Step,
        noise: Noise,
        to: &mut State,
        scratch: &Scratch,
    ) -> Result<Scalars> {
        to.chains = from.chains;
        self.mover.propose(self.context(scratch), from, step, noise, to)
    }

    /// Lets chains leap between modes, which lie these `ways` apart in the caller's numbering.
    pub(super) fn allow_leaps(&mut self, ways: &[Vec<f64>], scratch: &Scratch) -> Result<()> {
        for way in ways {
            let mut block = scratch.backend().block(self.frame.size(), self.width)?;
            (0..self.width).for_each(|column| block.upload(column, way, &self.frame.parts.order, None));
            self.frame.parts.confine(&mut block, scratch)?;
            self.leaps.push(block);
        }
        Ok(())
    }

    /// One iteration of the chains from number `first` on. A failure leaves `state` as it was.
    pub(super) fn advance(
        &self,
        (first, state): (usize, &mut State),
        step: Step,
        stream: Stream,
        spare: &mut State,
        scratch: &Scratch,
    ) -> Result<[Outcome; MOST_COLUMNS]> {
        if self.leaps.is_empty() {
            return self.metropolis((first, state), step, stream, spare, scratch);
        }
        let mut leapt = self.leap(first, state, stream.child(2), scratch)?;
        let outcomes = self.metropolis((first, &mut leapt), step, stream, spare, scratch)?;
        *state = leapt;
        Ok(outcomes)
    }

    /// The state after an accept test on a shift by one of the leaps, forwards or back.
    fn leap(&self, first: usize, from: &State, stream: Stream, scratch: &Scratch) -> Result<State> {
        let (chains, mut to) = (from.chains, self.state(from.chains, scratch)?);
        let way = &self.leaps[(stream.uniform(0) * self.leaps.len() as f64) as usize % self.leaps.len()];
        let uniform = |child: u64, chain: usize| stream.child(child).uniform((first + chain) as u64);
        to.x.assign(&[(1.0.into(), &from.x), (Scalars::from_fn(|chain| (uniform(0, chain) - 0.5).signum()), way)]);
        self.prime(&mut to, scratch)?;
        let gain = self.energy(&from.x, chains, scratch)? - self.energy(&to.x, chains, scratch)?;
        let is_accepted = |chain: usize| chain < chains && to.is_finite(chain) && uniform(1, chain).ln() < gain[chain];
        let rejected: [bool; MOST_COLUMNS] = std::array::from_fn(|chain| !is_accepted(chain));
        restore(&mut to, from, &rejected);
        Ok(to)
    }

    /// Proposes into `spare`, and moves the chains that accept.
    fn metropolis(
        &self,
        (first, state): (usize, &mut State),
        step: Step,
        stream: Stream,
        spare: &mut State,
        scratch: &Scratch,
    ) -> Result<[Outcome; MOST_COLUMNS]> {
        let log_ratio = self.propose(state, step, Noise::new(stream.child(0), first as u64), spare, scratch)?;
        let (chains, uniforms) = (state.chains, stream.child(1));
        let is_adjusted = self.proposal != Proposal::Ula && self.tuning.family != Family::Momentum;
        let mut outcomes = [Outcome::default(); MOST_COLUMNS];
        for (chain, outcome) in outcomes[..chains].iter_mut().enumerate() {
            // From a finite state, a ratio of +∞ is an overflow too.
            let (log, failed) = (log_ratio[chain], !(log_ratio[chain] < f64::INFINITY));
            let left_support = spare.potential[chain] == f64::INFINITY;
            if !is_adjusted && !log.is_finite() {
                return Err(Error::Convergence(format!(
                    "chain {} of {} diverged to numbers that are not finite, and it has no accept test to reject \
                     them: the step is unstable, or the likelihood returned NaN",
                    first + chain,
                    self.proposal
                )));
            }
            let probability = if failed { 0.0 } else { log.min(0.0).exp() };
            let accepted = !is_adjusted || uniforms.uniform((first + chain) as u64) < probability;
            let blew_up = is_adjusted && self.proposal.has_count() && log < -DIVERGED;
            *outcome = Outcome {
                probability,
                accepted,
                diverged: (failed || blew_up) && !left_support,
                lost: !log.is_finite(),
                strained: log.is_finite() && log < -STRAINED && self.proposal.has_count(),
            };
        }
        if outcomes.iter().any(|outcome| outcome.accepted) {
            swap(state, spare);
            let rejected: [bool; MOST_COLUMNS] =
                std::array::from_fn(|chain| chain < chains && !outcomes[chain].accepted);
            if rejected.contains(&true) {
                restore(state, spare, &rejected);
            }
        }
        Ok(outcomes)
    }
}

/// Puts the chains that `mask` picks back as they were in `old`.
fn restore(state: &mut State, old: &State, mask: &[bool]) {
    let pick = |new: Scalars, old: Scalars| Scalars::from_fn(|chain| if mask[chain] { old[chain] } else { new[chain] });
    state.x.copy_columns(&old.x, mask);
    state.carried.iter_mut().zip(&old.carried).for_each(|(new, old)| new.copy_columns(old, mask));
    state.potential = pick(state.potential, old.potential);
    state.notes = std::array::from_fn(|k| pick(state.notes[k], old.notes[k]));
}
