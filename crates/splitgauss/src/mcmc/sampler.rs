//! Runs chains from a seed or a checkpoint, and keeps what they have drawn however the run ends.

use std::time::{Duration, Instant};

use super::chains::{Chains, Group};
use super::checkpoint::{Reference, damaged, fingerprint};
use super::record::{Keeper, Record, Rows};
use super::trace::Moments;
use super::warmup::{Basis, Job, Warm};
use super::{Checkpoint, Sampler, Target, Trace};
use crate::error::require;
use crate::model::Approximation;
use crate::noise::Stream;
use crate::runtime::memory;
use crate::{Error, Options, Result};

/// Checkpoints come no closer than this, and saving takes no more than one part in so many of the time.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
const SAVE_SHARE: u32 = 20;

/// Where a run begins.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// With warm-up, on this stream.
    Fresh(Stream),
    /// Where these chains had got to. Their number and their stream are the checkpoint's.
    Saved(&'a Checkpoint),
}

/// Stores a checkpoint. It is called when warm-up ends, every few seconds after that, and when the run ends or stops.
pub type Save<'a> = &'a (dyn Fn(Checkpoint) -> Result<()> + Sync);

/// Why a run stopped early, and the draws that every chain had made by then, if there were any.
#[derive(Debug)]
pub struct Stopped {
    /// The cause.
    pub error: Error,
    /// What was drawn.
    pub trace: Option<Box<Trace>>,
}

impl Sampler {
    /// Samples a [`Gaussian`](crate::Gaussian) or a [`Posterior`](crate::model::Posterior).
    pub fn run<'a>(&self, target: impl Into<Target<'a>>, stream: impl Into<Stream>) -> Result<Trace> {
        self.run_from(target.into(), Start::Fresh(stream.into()), None).map_err(|stopped| stopped.error)
    }

    /// Does only the warm-up of [`Sampler::run`], which is all that ties chains to each other.
    pub fn warm_up<'a>(&self, target: impl Into<Target<'a>>, stream: impl Into<Stream>) -> Result<Checkpoint> {
        let (target, stream, saved) = (target.into(), stream.into(), std::sync::OnceLock::new());
        let save = |checkpoint| {
            saved.get_or_init(|| checkpoint);
            Ok(())
        };
        self.within(target, |job| job.draw(Start::Fresh(stream), 0, Some(&save), &mut None))?;
        Ok(saved.into_inner().expect("the end of warm-up is saved"))
    }

    /// Continues the chains of `checkpoint` until each has [`Sampler::draws`] draws.
    pub fn resume<'a>(&self, target: impl Into<Target<'a>>, checkpoint: &Checkpoint) -> Result<Trace> {
        self.run_from(target.into(), Start::Saved(checkpoint), None).map_err(|stopped| stopped.error)
    }

    /// The general form of a run, with checkpoints if there is a way to `save` them.
    pub fn run_from(&self, target: Target, start: Start, save: Option<Save>) -> Result<Trace, Stopped> {
        let mut trace = None;
        match self.within(target, |job| job.draw(start, self.draws, save, &mut trace)) {
            Ok(()) => Ok(trace.expect("a run that ends has draws")),
            Err(error) => Err(Stopped { error, trace: trace.map(Box::new) }),
        }
    }

    fn within(&self, target: Target, work: impl FnOnce(Job) -> Result<()> + Send) -> Result<()> {
        self.check(target.reference().size())?;
        let own = target.reference().options();
        let options = Options { runtime: self.runtime.as_ref().unwrap_or(&own.runtime).clone(), ..own.clone() };
        options.runtime.run(|watch| work(Job { sampler: self, target, options: &options, watch }))
    }
}

impl<'a> Job<'a> {
    /// Runs until each chain has `length` draws, and leaves those that all have made in `out`.
    fn draw(&self, start: Start, length: usize, save: Option<Save>, out: &mut Option<Trace>) -> Result<()> {
        let (n, thin) = (self.target.reference().size(), self.sampler.thin);
        let (stream, kept, count) = match start {
            Start::Fresh(stream) => (stream, self.sampler.kept(n), self.sampler.chains),
            Start::Saved(saved) => (saved.stream, saved.kept.clone(), saved.chains.len()),
        };
        let total = count * length;
        memory::ensure_fits((8.0 * kept.len() as f64 + 9.0) * total as f64, "keeping the draws")?;
        let Warm { mut chains, basis, kernel, pace, warmup } = match start {
            Start::Fresh(stream) => self.warm_up(stream)?,
            Start::Saved(saved) => self.restore(saved)?,
        };
        let (mut draws, mut accepted, mut diverging) =
            (memory::zeroed(total * kept.len()), memory::zeroed(total), vec![false; total]);
        let keeper = Keeper::new(chains.transition.frame(), &kept, chains.scratch())?;
        let mut rest = Rows { draws: &mut draws, accepted: &mut accepted, diverging: &mut diverging };
        let mut records = Vec::new();
        for group in &chains.groups {
            let count = group.state.chains * length;
            let rows = Rows {
                draws: rest.draws.split_off_mut(..count * kept.len()).unwrap_or_default(),
                accepted: rest.accepted.split_off_mut(..count).unwrap_or_default(),
                diverging: rest.diverging.split_off_mut(..count).unwrap_or_default(),
            };
            let mut record = Record::new(rows, group, thin, &keeper, chains.scratch())?;
            if let Start::Saved(saved) = start {
                let own = &saved.chains[group.first - saved.first..][..group.state.chains];
                record.restore(own, group.done as usize - warmup, &keeper)?;
            }
            records.push(record);
        }

        let reference = basis.approximation.as_ref().map(Reference::of).transpose()?;
        let fingerprint = save.map_or(Ok(0), |_| fingerprint(self.sampler, self.target))?;
        let checkpoint = |chains: &Chains, records: &[Record]| {
            let (mut saved, transition) = (Vec::new(), &chains.transition);
            for (group, record) in chains.groups.iter().zip(records) {
                saved.extend((0..group.state.chains).map(|chain| record.save(group, chain, transition, &keeper)));
            }
            let (reference, kept, first) = (reference.clone(), kept.clone(), chains.groups[0].first);
            Checkpoint {
                stream,
                fingerprint,
                warmup,
                pace,
                reference,
                leaps: basis.leaps.clone(),
                kept,
                first,
                chains: saved,
            }
        };
        let (end, mut due, mut outcome) = ((warmup + length * thin) as u64, Instant::now(), Ok(()));
        self.watch.begin("sampling", (length * thin) as u64);
        self.watch.advance(chains.done() - warmup as u64);
        while outcome.is_ok() && chains.done() < end {
            if let Some((save, began)) = save.map(|save| (save, Instant::now())).filter(|found| found.1 >= due) {
                outcome = save(checkpoint(&chains, &records));
                due = Instant::now() + SAVE_INTERVAL.max(SAVE_SHARE * began.elapsed());
            }
            outcome = outcome.and_then(|()| {
                chains.iterate(pace, &mut records, &|group, record, scratch| record.push(group, &keeper, scratch))
            });
        }
        // Any other failure may have come between a block's move and its record.
        if !matches!(outcome, Ok(()) | Err(Error::Interrupted | Error::Callback(_))) {
            return outcome;
        }
        let saved = save.map_or(Ok(()), |save| save(checkpoint(&chains, &records)));

        let (frame, recorded) = (chains.transition.frame(), records.iter().map(Record::recorded).min().unwrap_or(0));
        if recorded > 0 {
            let mut moments = Moments::new(n);
            for (group, record) in chains.groups.iter().zip(records) {
                record.add_to(&mut moments, group.state.chains, &frame.parts.order);
            }
            let (kernel, (mean, sd, between)) =
                (chains.transition.tuning.settled(&kernel, pace.step, frame), Default::default());
            let trace = out.insert(Trace {
                kernel,
                chains: count,
                length,
                warmup,
                kept,
                draws,
                mean,
                sd,
                between,
                acceptance: 0.0,
                accepted,
                diverging,
            });
            trace.truncate(recorded);
            moments.write_to(trace);
            trace.mean.iter_mut().zip(frame.parts.mean.iter()).for_each(|(mean, centre)| *mean += centre);
            let moves: f64 = trace.accepted.iter().map(|share| (share * thin as f64).round()).sum();
            trace.acceptance = moves / (trace.accepted.len() as f64 * thin as f64);
        }
        saved.and(outcome)
    }

    /// The chains of a checkpoint, if it is one of this run.
    fn restore(&self, saved: &Checkpoint) -> Result<Warm<'a>> {
        let Sampler { warmup, keep, .. } = self.sampler;
        let other = |what: &str| Error::Input(format!("the checkpoint is of another run: its {what} differs"));
        if saved.fingerprint != fingerprint(self.sampler, self.target)? {
            return Err(other("target, kernel, thin or target_accept"));
        }
        if warmup.is_some_and(|warmup| warmup != saved.warmup) || keep.as_ref().is_some_and(|keep| *keep != saved.kept)
        {
            return Err(other("warmup or keep"));
        }
        let made = saved.chains.iter().map(|chain| chain.done as usize - saved.warmup).max().unwrap_or(0);
        let (draws, asked) = (made.div_ceil(self.sampler.thin), self.sampler.draws);
        require!(draws <= asked, "the checkpoint has {draws} draws of each chain, and only {asked} are asked for");
        let n = self.target.reference().size();
        if saved.kept.iter().any(|&unknown| unknown >= n) || saved.leaps.iter().any(|way| way.len() != n) {
            return Err(damaged());
        }
        let approximation = saved.reference.as_ref().map(|reference| self.rebuild(reference)).transpose()?;
        let basis = Basis { approximation, leaps: saved.leaps.clone(), ..Basis::default() };
        let (scratch, width) = (self.scratch(), self.options.backend.width_for(saved.chains.len()));
        let (transition, kernel) = self.load(&basis, saved.chains.len(), &scratch)?;
        let mut groups: Vec<Group> = Vec::new();
        for chains in saved.chains.chunk_by(|a, b| a.done == b.done).flat_map(|level| level.chunks(width)) {
            let states: Vec<&[f64]> = chains.iter().map(|chain| &chain.state[..]).collect();
            let state = transition.restore(&states, &scratch)?.ok_or_else(|| other("method"))?;
            let is_same = |found: f64, then: f64| (found - then).abs() <= 1e-3 + 1e-7 * then.abs();
            if !chains.iter().enumerate().all(|(column, chain)| is_same(state.potential[column], chain.potential)) {
                return Err(other("likelihood"));
            }
            let first = groups.last().map_or(saved.first, |last| last.first + last.state.chains);
            groups.push(Group::new(first, state, chains[0].done));
        }
        let chains = Chains::new(transition, groups, saved.stream.child(1), scratch)?;
        Ok(Warm { chains, basis, kernel, pace: saved.pace, warmup: saved.warmup })
    }

    /// The Gaussian that warm-up fitted, by the route for which the step was tuned.
    fn rebuild(&self, Reference { expansions, expected_draws, method }: &Reference) -> Result<Approximation> {
        let posterior = self.target.posterior().filter(|found| found.offset().len() == expansions.len());
        let posterior = posterior.ok_or_else(damaged)?;
        let build = |method| self.approximation(posterior, expansions.clone(), (method, *expected_draws));
        let found = build(self.options.method)?;
        if Reference::of(&found)?.method == *method { Ok(found) } else { build(*method) }
    }
}

impl Reference {
    fn of(approximation: &Approximation) -> Result<Self> {
        let (gaussian, expansions) = (approximation.gaussian(), approximation.expansions().clone());
        Ok(Self { expansions, expected_draws: gaussian.options().expected_draws, method: gaussian.report()?.method })
    }
}
