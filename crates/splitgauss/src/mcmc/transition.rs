//! A kernel loaded for a target, and the accept step that all proposals share.

use std::mem::swap;

use super::modes::Family;
use super::movers::{Context, Mover, State, mover};
use super::target::Potential;
use super::tuning::Tuning;
use super::{Frame, Kernel, Proposal, Step, Target};
use crate::backend::{Block, MOST_COLUMNS, Scalars, Scratch};
use crate::error::require;
use crate::noise::{Noise, Stream};
use crate::splitting::{Scheme, significant};
use crate::{Error, Result};

/// A trajectory whose energy has grown by this much has diverged.
const DIVERGED: f64 = 1000.0;
/// One that it has grown by this much has come close, which a good step on a smooth target never does.
const STRAINED: f64 = 30.0;
/// Halvings of a start's distance from the mean, in search of a finite likelihood.
const RETREATS: usize = 40;

/// One step of Metropolis and Hastings, on blocks of one width. Run it inside [`Runtime::run`](crate::runtime::Runtime::run).
pub struct Transition {
    proposal: Proposal,
    frame: Frame,
    potential: Option<Potential>,
    mover: Box<dyn Mover>,
    width: usize,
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

/// Where starts came from, and so what may be done about bad ones.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// Whether they are the user's, who is told if the likelihood is not finite there.
    pub is_given: bool,
    /// Whether the mean is near the mode, and a start that is implausibly far below it is brought in.
    pub is_reined: bool,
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
        Ok(Self { proposal, mover, frame, potential, width, tuning, calls_back })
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

    /// How far each chain's log density is below that at the mean, in units of the most that is plausible.
    /// A log-concave posterior has nearly all its mass within its dimension of the mode.
    fn depths(&self, state: &State, scratch: &Scratch) -> Result<Scalars> {
        let Some(potential) = &self.potential else { return Ok(Scalars::default()) };
        let mut work = scratch.like(&state.x)?;
        let energy = self.frame.parts.operator.apply_with_energy(&state.x, &mut work, scratch)?;
        work.copy_from(None);
        let rise = potential.evaluate(&state.x, state.chains, None, scratch)?
            - potential.evaluate(&work, 1, None, scratch)?[0];
        Ok((energy * 0.5 + rise) / (30.0 + 2.0 * self.frame.parts.dimension as f64))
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

    /// The chains from number `first` on, at `positions` in the caller's numbering. A bad one
    /// moves towards the mean until it will do.
    pub(super) fn start(&self, first: usize, positions: &[f64], origin: Origin, scratch: &Scratch) -> Result<State> {
        let (parts, mut retreats) = (&self.frame.parts, 0);
        let mut state = self.state(positions.len() / self.frame.size(), scratch)?;
        state.x.upload(0, positions, &parts.order, Some(&parts.mean));
        parts.projector.as_ref().map(|projector| projector.project(&mut state.x, scratch)).transpose()?;
        loop {
            self.prime(&mut state, scratch)?;
            let sum = state.notes.iter().fold(state.potential, |sum, note| sum + *note);
            let Some(chain) = (0..state.chains).find(|&chain| !sum[chain].is_finite()) else {
                let depths = if origin.is_reined { self.depths(&state, scratch)? } else { Scalars::default() };
                if retreats > RETREATS || !(0..state.chains).any(|chain| depths[chain] > 1.0) {
                    return Ok(state);
                }
                state.x.combine(Some(Scalars::from_fn(|chain| if depths[chain] > 1.0 { 0.5 } else { 1.0 })), &[]);
                retreats += 1;
                continue;
            };
            let what = match state.potential[chain] {
                potential if potential.is_finite() => "the gradient is not finite".into(),
                potential => format!("the log-likelihood is {}", -potential),
            };
            require!(!origin.is_given, "{what} at the init of chain {}", first + chain);
            require!(
                retreats <= RETREATS,
                "{what} at the start of chain {}, and at the prior's mean; give an init where it is finite",
                first + chain
            );
            let share = if retreats < RETREATS { 0.5 } else { 0.0 };
            state.x.combine(Some(Scalars::from_fn(|chain| if sum[chain].is_finite() { 1.0 } else { share })), &[]);
            retreats += 1;
        }
    }

    /// Proposes into `spare`, and moves the chains that accept. They are those from number `first` on.
    pub(super) fn advance(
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
