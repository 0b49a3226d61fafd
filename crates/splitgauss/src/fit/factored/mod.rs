//! The sampler for models whose factor fits: warm-up, and then the draws.

// Each module imports only from those above it.
mod prior;

mod conditional;

mod system;

mod chains;

mod mode;

use std::sync::Arc;

use chains::Group;
use system::System;

use super::Fit;
use super::model::Model;
use super::proposal::{Proposal, Verdict};
use super::record::{Record, Run};
use super::tuning::{Dial, Path, Refit, windows};
use crate::factor::{Pack, Repeated, Symbolic};
use crate::noise::Stream;
use crate::runtime::{Watch, tasks};
use crate::sparse::Symmetric;
use crate::{Error, Result};

/// A default warm-up repeats its first window, up to so many times, while the chains are still on their way.
const MOST_REPEATS: usize = 20;
/// While the hyperparameters' autocorrelation time is over this, the default warm-up of a small model doubles its
/// last window, up to so many times.
const SLOW: f64 = 4.5;
const MOST_DOUBLINGS: u32 = 3;
/// The most entries in the factor of a small model, and of a tiny one.
const SMALL: f64 = 3e5;
const TINY: f64 = 1e4;
/// A run of fewer draws than this on a factor with more entries is too short to afford a search for other peaks.
const FEW_DRAWS: usize = 500;
const LARGE: f64 = 3e6;

/// By default, a draw of a small model takes enough iterations to make up for a long autocorrelation time.
fn default_thin(time: f64, entries: f64) -> usize {
    let (wanted, most) = if entries <= TINY { (2.0, 10.0) } else { (3.0, if entries <= SMALL { 10.0 } else { 1.0 }) };
    (time / wanted).round().clamp(1.0, most) as usize
}

struct Sampler<'a, F: Repeated> {
    system: System<'a, F>,
    groups: Vec<Group<F>>,
    proposal: Proposal<'a>,
    /// The positions that the proposal is fitted to, of each chain in turn.
    points: Vec<Vec<f64>>,
    angle: Dial,
    stream: Stream,
    done: u64,
    watch: &'a Watch,
}

/// What one window of warm-up saw.
struct Window {
    /// How far the centre moved, as a squared distance in deviations for each hyperparameter.
    drift: f64,
    /// The longest autocorrelation time of a hyperparameter.
    time: f64,
}

pub(super) fn sample<F: Repeated>(
    model: &Model,
    (pattern, symbolic): (Symmetric, Arc<Symbolic>),
    run: Run,
    stream: Stream,
    watch: &Watch,
) -> Result<Fit> {
    let (entries, is_small) = (symbolic.cost().entries, symbolic.cost().entries <= SMALL);
    let mut system = System::<F>::new(model, pattern, symbolic, watch)?;
    let mut record = Record::new(model, &system.order, run)?;
    watch.begin("finding the mode", 0);
    let looks_around = entries <= LARGE || run.draws * run.chains >= FEW_DRAWS;
    let peaks = watch.quietly(|| mode::search(&mut system, looks_around, watch))?;
    let (count, is_normal) = (model.parameters.count(), model.data.is_normal());
    let mut sampler = Sampler {
        groups: (0..run.chains).step_by(F::Pack::WIDTH).map(|first| Group::new(&system, first)).collect(),
        proposal: Proposal::new(&model.parameters, &peaks, is_normal),
        points: Vec::new(),
        angle: Dial::angle(),
        system,
        stream: stream.child(0),
        done: 0,
        watch,
    };
    sampler.place(|group, sampler| group.start(&sampler.system, &sampler.proposal.whole, stream.child(1), watch))?;

    let usual = 150 + 50 * count.saturating_sub(2);
    let warmup = run.warmup.unwrap_or(match count {
        0 if is_normal => 0,
        _ if is_normal && !is_small => usual.min(run.draws / 4).max(20),
        _ => usual,
    });
    watch.begin("warming up", warmup as u64);
    let time = sampler.warm_up(warmup, run.warmup.is_none() && !is_normal, run.warmup.is_none() && is_small)?;
    let (warmup, thin) = (sampler.done as usize, run.thin.unwrap_or(default_thin(time, entries)));

    watch.begin("sampling", (run.draws * thin) as u64);
    for draw in 0..run.draws {
        for left in (0..thin).rev() {
            sampler.iterate(left == 0)?;
            for (chain, (verdict, field)) in sampler.outcomes().take(run.chains).enumerate() {
                record.count(chain, draw, verdict.probability, field);
            }
        }
        for (first, group) in (0..).step_by(F::Pack::WIDTH).zip(&sampler.groups) {
            record.push::<F::Pack>(first, draw, &sampler.system.unknowns(&group.now.x), &group.now.conditional.values);
        }
    }
    drop(sampler);
    record.finish(if is_normal { "marginal" } else { "joint" }, warmup, thin, watch)
}

impl<F: Repeated> Sampler<'_, F> {
    fn outcomes(&self) -> impl Iterator<Item = (Verdict, f64)> {
        self.groups
            .iter()
            .flat_map(|group| (0..F::Pack::WIDTH).map(|lane| (group.verdicts[lane], group.accepted.lane(lane))))
    }

    fn each<T: Send>(&mut self, job: impl Fn(&mut Group<F>, &Self) -> Result<T> + Sync) -> Result<Vec<T>> {
        let mut groups = std::mem::take(&mut self.groups);
        let results = self.watch.quietly(|| tasks::map(groups.iter_mut().collect(), |group| job(group, self)));
        self.groups = groups;
        results.into_iter().collect()
    }

    fn place(&mut self, job: impl Fn(&mut Group<F>, &Self) -> Result<bool> + Sync) -> Result<()> {
        if self.each(job)?.contains(&false) {
            return Err(Error::Convergence(
                "the chains found no point at which the posterior density is finite".into(),
            ));
        }
        Ok(())
    }

    /// Moves every chain once. With a normal likelihood θ moves alone, and x is drawn only if it `is_kept`.
    fn iterate(&mut self, is_kept: bool) -> Result<()> {
        self.watch.check()?;
        let (stream, path) = (self.stream.child(self.done), Path::new(self.angle.value()));
        self.each(|group, Self { system, proposal, watch, .. }| {
            let is_normal = system.model.data.is_normal();
            if !is_normal {
                group.move_field(system, path, stream.child(0), watch)?;
            }
            if proposal.whole.size() > 0 {
                group.move_hyperparameters(system, proposal, stream.child(1), watch)?;
            }
            if is_normal && is_kept {
                group.draw_field(stream.child(0));
            }
            Ok(())
        })?;
        self.done += 1;
        self.watch.advance(1);
        Ok(())
    }

    /// Runs the warm-up, and returns the autocorrelation time in its last window.
    fn warm_up(&mut self, iterations: usize, may_repeat: bool, may_double: bool) -> Result<f64> {
        let [first, second, third, last] = windows(iterations);
        self.learn(first, false)?;
        for _ in 0..=if may_repeat { MOST_REPEATS } else { 0 } {
            if self.learn(second, false)?.drift < 1.0 {
                break;
            }
        }
        self.learn(third, false)?;
        let mut time = self.learn(last, true)?.time;
        for doubling in (1..=MOST_DOUBLINGS).filter(|_| may_double) {
            if time < SLOW {
                break;
            }
            time = self.learn(last << doubling, true)?.time;
        }
        Ok(time)
    }

    /// Runs one window, and fits the proposal and the quadratics to it. If the chains `have_settled`, the points of
    /// the window before count too; if not, the first few of its own do not.
    fn learn(&mut self, length: usize, have_settled: bool) -> Result<Window> {
        if length == 0 {
            return Ok(Window { drift: 0.0, time: 1.0 });
        }
        let (is_normal, watch) = (self.system.model.data.is_normal(), self.watch);
        let mut regression = (!is_normal).then(|| Refit::new(self.system.expansions.len()));
        if !have_settled {
            self.points.clear();
            self.proposal.forget();
        }
        let earlier = self.points.len();
        self.angle.loosen();
        for iteration in 0..length {
            self.iterate(false)?;
            let (verdicts, fields): (Vec<Verdict>, Vec<f64>) = self.outcomes().unzip();
            self.angle.observe(fields.into_iter());
            self.proposal.observe(&verdicts);
            for group in self.groups.iter_mut().filter(|_| have_settled || iteration >= length / 4) {
                self.points.extend_from_slice(&group.now.conditional.positions);
                regression.as_mut().map(|regression| group.teach(&self.system, regression, watch)).transpose()?;
            }
        }
        let drift = if self.proposal.whole.size() > 0 { self.proposal.refit(&self.points) } else { 0.0 };
        if let Some(regression) = regression {
            self.system.expand(regression.expansions(&self.system.expansions));
            self.place(|group, sampler| {
                let positions = group.now.conditional.positions.clone();
                group.settle(&sampler.system, positions, &sampler.proposal.whole.centre, watch)
            })?;
        }
        Ok(Window { drift, time: longest_time(&self.points[earlier..], self.groups.len() * F::Pack::WIDTH) })
    }
}

/// The longest autocorrelation time, were the chains autoregressions. `points` holds each of `chains` in turn.
fn longest_time(points: &[Vec<f64>], chains: usize) -> f64 {
    /// A slow part can hide under a fast one, and shows at this lag if it stands clear of the noise.
    const FAR: usize = 5;
    const CLEAR: f64 = 0.25;
    let time = |k: usize| {
        let mean = points.iter().map(|point| point[k]).sum::<f64>() / points.len() as f64;
        let correlation = |lag: usize| {
            let pairs = || points.iter().zip(points.iter().skip(lag * chains)).map(|(a, b)| (a[k] - mean, b[k] - mean));
            pairs().map(|(a, b)| 2.0 * a * b).sum::<f64>() / pairs().map(|(a, b)| a * a + b * b).sum::<f64>()
        };
        let slow = if correlation(FAR) > CLEAR { correlation(FAR).powf((FAR as f64).recip()) } else { 0.0 };
        let rho = correlation(1).max(slow);
        (1.0 + rho) / (1.0 - rho)
    };
    (0..points.first().map_or(0, Vec::len)).map(time).fold(1.0, f64::max)
}
