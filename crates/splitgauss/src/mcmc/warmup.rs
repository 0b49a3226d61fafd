//! From a target and a seed to chains that are ready to draw.
//!
//! Split HMC on a posterior is built on the Laplace approximation, and warms up in three stages. The first
//! refits that Gaussian, the second sets the path, and the third the step. Any other kernel adapts its step alone.

use std::sync::Arc;

use super::adaptation::Adaptation;
use super::chains::{Chains, Group, Pace};
use super::learning::{FEWEST_MOVES, Memory, Refit};
use super::start::Origin;
use super::{Kernel, Proposal, Sampler, Target, Transition};
use crate::backend::{Expansion, Family, Scratch};
use crate::factor::estimate;
use crate::model::likelihood::widen;
use crate::model::{Approximation, Mode, Posterior, concave};
use crate::noise::Stream;
use crate::runtime::{Watch, memory};
use crate::sparse::vector::add;
use crate::{Error, Gaussian, Method, Options, Result};

/// Accelerated Langevin warms up until this share of a variance's error is left, or for this many steps.
const SETTLED: f64 = 1e-4;
const MOST_SETTLING: usize = 1_000_000;
/// The squared distance from the mode, in deviations, that is close enough for a Gaussian that will be refitted.
const NEAR_MODE: f64 = 1e-2;
/// The error that rounding may leave in a variance of that Gaussian. It takes a million effective draws to see.
const ROUNDING: f64 = 1e-3;
/// A factor with more entries than this for each of the matrix's makes a step slower than cycles do, so that no length
/// of run repays it. The route is then chosen as for so many draws, and is a factor only if cycles converge badly.
const MOST_FILL: f64 = 16.0;
const FEW_DRAWS: f64 = 30.0;
/// The share of the warm-up in each of the first two stages.
const STAGE: f64 = 0.3;

/// What a kernel is built on, where that is not simply the target's own Gaussian.
#[derive(Default)]
pub(super) struct Basis {
    pub approximation: Option<Approximation>,
    /// The ways from the highest mode to its rivals.
    pub leaps: Vec<Vec<f64>>,
    /// Whether a factor of the approximation would be past [`MOST_FILL`].
    pub is_filled: bool,
}

/// Chains whose warm-up is over, and what it settled.
pub(super) struct Warm<'a> {
    pub chains: Chains<'a>,
    pub basis: Basis,
    pub kernel: Kernel,
    pub pace: Pace,
    pub warmup: usize,
}

/// A run's settings with its target.
pub(super) struct Job<'a> {
    pub sampler: &'a Sampler,
    pub target: Target<'a>,
    /// The reference's own, on the run's threads.
    pub options: &'a Options,
    pub watch: &'a Watch,
}

impl<'a> Job<'a> {
    pub fn scratch(&self) -> Scratch<'a> {
        Scratch::new(&self.options.backend, self.watch)
    }

    /// The kernel as given, or the default: split HMC, or the best that products with A allow.
    pub fn kernel(&self, reference: &Gaussian) -> Result<Kernel> {
        let default = match reference.parts()?.cycle {
            Some(_) => Proposal::SplitHmc,
            None if self.target.posterior().is_none() => Proposal::AcceleratedLangevin,
            None => Proposal::Hmc,
        };
        Ok(self.sampler.kernel.clone().unwrap_or(Kernel::new(default)))
    }

    /// Loads the kernel for so many chains.
    pub fn load(&self, basis: &Basis, chains: usize, scratch: &Scratch) -> Result<(Transition, Kernel)> {
        let target = basis.approximation.as_ref().map_or(self.target, Target::Approximated);
        target.reference().prepare_within(self.watch)?;
        memory::ensure_fits(8.0 * 6.0 * target.reference().size() as f64 * chains as f64, "the chains")?;
        let (kernel, width) = (self.kernel(target.reference())?, self.options.backend.width_for(chains));
        let mut transition = Transition::new(target, &kernel, self.sampler.target_accept, width, scratch)?;
        transition.allow_leaps(&basis.leaps, scratch).map(|()| (transition, kernel))
    }

    /// Chains at `positions`, which have taken `done` iterations.
    fn chains_at(
        &self,
        basis: &Basis,
        (positions, origin): (&[f64], Origin),
        (stream, done): (Stream, u64),
    ) -> Result<(Chains<'a>, Kernel)> {
        let scratch = self.scratch();
        let (transition, kernel) = self.load(basis, self.sampler.chains, &scratch)?;
        let (n, width) = (self.target.reference().size(), self.options.backend.width_for(self.sampler.chains));
        let group =
            |(first, positions)| Ok(Group::new(first, transition.start(first, positions, origin, &scratch)?, done));
        let groups = (0..).step_by(width).zip(positions.chunks(n * width)).map(group).collect::<Result<_>>()?;
        Ok((Chains::new(transition, groups, stream.child(1), scratch)?, kernel))
    }

    /// The given starts, or draws from `gaussian` that lie `spread` times as far from its mean.
    fn starts(&self, gaussian: &Gaussian, spread: f64, stream: Stream) -> Result<Vec<f64>> {
        let Some(init) = &self.sampler.init else {
            gaussian.prepare_within(self.watch)?;
            return gaussian.scatter(gaussian.mean()?, spread, self.sampler.chains, stream.child(0), self.watch);
        };
        let mut starts = gaussian.room_for(self.sampler.chains)?;
        starts.chunks_mut(init.len()).for_each(|start| start.copy_from_slice(init));
        Ok(starts)
    }

    pub fn warm_up(&self, stream: Stream) -> Result<Warm<'a>> {
        let Sampler { kernel, init, .. } = self.sampler;
        let is_split = kernel.as_ref().is_none_or(|kernel| kernel.proposal == Proposal::SplitHmc);
        if let Some(posterior) = self.target.posterior().filter(|found| is_split || !found.prior().is_proper()) {
            return self.warm_up_on_laplace(posterior, stream);
        }
        let (is_gaussian, starts) =
            (self.target.posterior().is_none(), self.starts(self.target.reference(), 1.0, stream)?);
        let origin = Origin { is_given: init.is_some(), is_reined: false };
        let (mut chains, kernel) = self.chains_at(&Basis::default(), (&starts, origin), (stream, 0))?;
        drop(starts);
        let is_stationary =
            is_gaussian && init.is_none() && !matches!(kernel.proposal, Proposal::Ula | Proposal::AcceleratedLangevin);
        let usual = if is_stationary { 0 } else { (self.sampler.iterations() / 2).clamp(200, 1000) };
        // An exact draw is no start in equilibrium, since the last step and its noise are part of the state.
        let settling =
            chains.transition.tuning.recurrence().map_or(0, |found| found.steps_to(SETTLED).min(MOST_SETTLING));
        let warmup = self.sampler.warmup.unwrap_or(usual.max(settling));
        self.watch.begin("warming up", warmup as u64);
        let adapted = self.adapt(&mut chains, warmup, None, &mut |_, _| Ok(()))?.pace;
        // On a Gaussian the predicted step is right in equilibrium, and adapting serves only to bring chains in from afar.
        let pace = if is_gaussian { Pace { step: chains.transition.step(), varies: false } } else { adapted };
        Ok(Warm { chains, basis: Basis::default(), kernel, pace, warmup })
    }

    /// The Gaussian of `expansions` for a chain, by this `method` or by the one that suits so many draws.
    pub fn approximation(
        &self,
        posterior: &Posterior,
        expansions: Arc<[Expansion]>,
        (method, expected_draws): (Method, u64),
    ) -> Result<Approximation> {
        let options = Options { method, expected_draws, ..self.options.clone() };
        let build = |options| Approximation::new(posterior, expansions.clone(), options, self.watch);
        // A vague intercept beside an intrinsic field is ill-conditioned enough for this.
        match build(options.clone()) {
            Err(Error::Convergence(_)) if options.tol < ROUNDING => build(Options { tol: ROUNDING, ..options }),
            built => built,
        }
    }

    /// The same, by the route that suits so many iterations of every chain.
    fn for_chains(
        &self,
        posterior: &Posterior,
        expansions: Arc<[Expansion]>,
        iterations: usize,
        is_filled: bool,
    ) -> Result<Approximation> {
        let (chains, n) = (self.sampler.chains as f64, self.target.reference().size() as f64);
        // An iteration costs a few draws by either route, but narrow blocks leave a factor waiting on memory.
        let draws = (0.4 * chains).clamp(1.0, 3.0) * chains * iterations as f64;
        // A factor of a very large field must repay its memory soon.
        let most = if is_filled { FEW_DRAWS } else { (2e9 / n).max(500.0) };
        let build = |method| self.approximation(posterior, expansions.clone(), (method, draws.min(most) as u64));
        let found = build(self.options.method)?;
        if !(is_filled && self.options.method == Method::Auto && found.gaussian().report()?.method == Method::Ssor) {
            return Ok(found);
        }
        // Sweeps win a few draws by their quick set-up, but a chain repays that of multigrid.
        match build(Method::Multigrid) {
            Err(Error::Convergence(_) | Error::Memory(_)) => Ok(found),
            built => built,
        }
    }

    /// The Laplace approximation. A user's own likelihood may have no mode to expand at, and the prior then serves.
    fn laplace(&self, posterior: &Posterior, iterations: usize) -> Result<Basis> {
        let hint = self.sampler.init.as_ref().map(|init| &init[..posterior.prior().size()]);
        let is_custom = posterior.likelihood().observations().is_none();
        let Mode { mut expansions, to_rivals, pattern } =
            match posterior.mode(NEAR_MODE, hint, self.options, self.watch) {
                Err(Error::Convergence(_)) if is_custom && posterior.prior().is_proper() => return Ok(Basis::default()),
                found => found?,
            };
        if is_custom {
            widen(&**posterior.likelihood(), &mut expansions)?;
        }
        let expansions = expansions.iter().map(concave).collect();
        let is_filled = pattern.is_some_and(|matrix| estimate(&matrix).entries > MOST_FILL * matrix.nnz() as f64);
        let approximation = self.for_chains(posterior, expansions, iterations, is_filled);
        let approximation = Some(approximation.map_err(|error| posterior.explained(error))?);
        Ok(Basis { approximation, leaps: to_rivals, is_filled })
    }

    fn warm_up_on_laplace(&self, posterior: &Posterior, stream: Stream) -> Result<Warm<'a>> {
        let (sampler, n) = (self.sampler, posterior.prior().size());
        // Small posteriors are the cheapest to run and the furthest from Gaussian.
        let warmup = sampler.warmup.unwrap_or((1_000_000 / n).clamp(100, 500));
        let (stage, whole) = ((STAGE * warmup as f64) as usize, warmup + sampler.iterations());
        let is_exact = posterior.likelihood().observations().is_some_and(|data| data.family() == Family::Normal);
        let has_gradient = sampler.kernel.as_ref().is_none_or(|kernel| kernel.proposal.has_count());
        let refits = has_gradient && !is_exact && stage * sampler.chains >= 2 * FEWEST_MOVES;
        let mut basis = self.laplace(posterior, if refits { stage } else { whole })?;

        let reference = basis.approximation.as_ref().map_or(posterior.prior(), Approximation::gaussian);
        // Starts are as much wider than the Gaussian as its dimension lets chains come back from.
        let spread = (1.0 + 3.0 / (reference.dimension().max(1) as f64).sqrt()).sqrt();
        let mut starts = self.starts(reference, if warmup > 0 { spread } else { 1.0 }, stream)?;
        // Chains that all start at one mode agree with each other, whatever the rival holds.
        for (chain, start) in starts.chunks_mut(n).enumerate().filter(|_| sampler.init.is_none()) {
            (chain % (basis.leaps.len() + 1)).checked_sub(1).inspect(|&rival| add(start, 1.0, &basis.leaps[rival]));
        }
        let is_reined = basis.approximation.is_some() && (warmup > 0 || sampler.init.is_none());
        let origin = Origin { is_given: sampler.init.is_some(), is_reined };
        let (mut chains, mut kernel) = self.chains_at(&basis, (&starts, origin), (stream, 0))?;
        drop(starts);

        self.watch.begin("warming up", warmup as u64);
        let mut refit = Refit::default();
        let first =
            self.adapt(&mut chains, stage, None, &mut |chains, _| if refits { refit.observe(chains) } else { Ok(()) })?;
        if let Some(expansions) = refit.expansions(&chains) {
            let positions = chains.positions();
            drop(chains);

            basis.approximation =
                self.refitted(posterior, basis.approximation, expansions, whole - stage, basis.is_filled)?;
            let origin = Origin { is_given: false, is_reined: false };
            (chains, kernel) = self.chains_at(&basis, (&positions, origin), (stream, stage as u64))?;
            self.watch.begin("warming up", warmup as u64);
            self.watch.advance(stage as u64);
        }

        chains.transition.tuning.shorten();
        let (mut memory, is_free) = (Memory::default(), chains.transition.tuning.has_free_count);
        let resumed = Resumed { size: 2.0 * first.size, cap: f64::INFINITY };
        let second = self.adapt(&mut chains, stage, Some(resumed), &mut |chains, pace| {
            if is_free {
                memory.observe(chains, chains.transition.tuning.angle(pace.step));
            }
            Ok(())
        })?;
        memory.path().inspect(|&path| chains.transition.tuning.lengthen(path));
        drop(memory);
        let resumed = Resumed { size: second.size, cap: second.cap };
        let pace = self.adapt(&mut chains, warmup - 2 * stage, Some(resumed), &mut |_, _| Ok(()))?.pace;
        Ok(Warm { chains, basis, kernel, pace, warmup })
    }

    /// The Gaussian of refitted `expansions`, or the `old` one again if that cannot be set up. Only one is held at a time.
    fn refitted(
        &self,
        posterior: &Posterior,
        old: Option<Approximation>,
        expansions: Arc<[Expansion]>,
        iterations: usize,
        is_filled: bool,
    ) -> Result<Option<Approximation>> {
        let old = old.map(|old| old.expansions().clone());
        let build = |expansions| self.for_chains(posterior, expansions, iterations, is_filled);
        match build(expansions) {
            Err(Error::Convergence(_) | Error::NotPositiveDefinite(_)) => old.map(build).transpose(),
            built => built.map(Some),
        }
    }

    /// Runs `iterations` while the step adapts, and lets `learn` see all but the first quarter of them.
    fn adapt(
        &self,
        chains: &mut Chains,
        iterations: usize,
        resumed: Option<Resumed>,
        learn: &mut dyn FnMut(&Chains, Pace) -> Result<()>,
    ) -> Result<Adapted> {
        let (tuning, can_reject) = (chains.transition.tuning.clone(), chains.transition.can_reject());
        let mut adaptation = Adaptation::new(&tuning, iterations, self.sampler.chains).filter(|_| can_reject);
        if let Some((adaptation, Resumed { size, cap })) = adaptation.as_mut().zip(resumed) {
            adaptation.resume(size, cap, self.sampler.target_accept.is_none());
        }
        let pace = |adaptation: &Option<Adaptation>| {
            let step = adaptation.as_ref().map_or(
                if resumed.is_some() { tuning.with_size(tuning.step.size) } else { tuning.step },
                Adaptation::step,
            );

            Pace { step, varies: resumed.is_some() && tuning.may_resonate(step) }
        };
        let mut nothing = vec![(); chains.groups.len()];
        for iteration in 0..iterations {
            let pace = pace(&adaptation);
            chains.iterate(pace, &mut nothing, &|_, (), _| Ok(()))?;
            adaptation.iter_mut().for_each(|adaptation| adaptation.observe(chains.outcomes()));
            if 4 * iteration >= iterations {
                learn(chains, pace)?;
            }
        }
        let (size, cap) = adaptation.as_ref().map_or((tuning.step.size, f64::INFINITY), Adaptation::size_and_cap);
        Ok(Adapted { pace: pace(&adaptation), size, cap })
    }
}

/// Where an earlier stage left the step, and the bound that it found for it.
#[derive(Clone, Copy)]
struct Resumed {
    size: f64,
    cap: f64,
}

/// The end of a stage.
struct Adapted {
    pace: Pace,
    size: f64,
    cap: f64,
}
