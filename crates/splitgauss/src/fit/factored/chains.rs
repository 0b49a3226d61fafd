//! Chains on (θ, z), side by side in lanes. Holding z, rather than x, lets θ move as freely as in its marginal.

use super::conditional::Conditional;
use super::prior::Precision;
use super::system::System;
use crate::Result;
use crate::factor::{Pack, Repeated};
use crate::fit::ellipse::Ellipse;
use crate::fit::proposal::{Proposal, Verdict};
use crate::fit::tuning::{Path, Refit, probability};
use crate::fit::vectors::{apply, fill_normal, kick_and_turn};
use crate::mcmc::statistics::dot;
use crate::noise::Stream;
use crate::runtime::simd::vectorised;
use crate::runtime::{Watch, memory};

/// A state, or one that is proposed.
pub(super) struct State<F: Repeated> {
    pub conditional: Conditional<F>,
    pub z: Vec<F::Pack>,
    pub x: Vec<F::Pack>,
    /// The log-density of (θ, z). With a normal likelihood it is taken at z = 0, where it is the marginal of θ.
    density: F::Pack,
    /// Φ: the quadratics less the log-likelihood.
    excess: F::Pack,
}

/// One chain in each lane, numbered from `first`.
pub(super) struct Group<F: Repeated> {
    first: usize,
    pub now: State<F>,
    pub next: State<F>,
    prior: Precision<F>,
    velocity: Vec<F::Pack>,
    force: Vec<F::Pack>,
    pub eta: Vec<F::Pack>,
    slope: Vec<F::Pack>,
    /// What became of the last move of the hyperparameters, and the acceptance probability of the last trajectory.
    pub verdicts: Vec<Verdict>,
    pub accepted: F::Pack,
}

impl<F: Repeated> Group<F> {
    pub fn new(system: &System<F>, first: usize) -> Self {
        let (unknowns, rows) = (|| memory::zeroed(system.size()), || memory::zeroed(system.design.rows()));
        let state = || State {
            conditional: system.conditional(),
            z: unknowns(),
            x: unknowns(),
            density: Pack::ZERO,
            excess: Pack::ZERO,
        };
        Self {
            first,
            now: state(),
            next: state(),
            prior: system.prior.precision(),
            velocity: unknowns(),
            force: unknowns(),
            eta: rows(),
            slope: rows(),
            verdicts: vec![Verdict::default(); F::Pack::WIDTH],
            accepted: 1.0.into(),
        }
    }

    /// Fills `next` for these positions and the present z, and returns its log-density.
    ///
    /// That is the joint density of θ and x times the Jacobian. Unlike the shorter formula in c and Φ, it subtracts
    /// no large numbers when the data lie far from zero.
    pub fn consider(&mut self, system: &System<F>, positions: Vec<Vec<f64>>, watch: &Watch) -> Result<F::Pack> {
        let State { conditional, x, density, excess, .. } = &mut self.next;
        let base = system.condition(positions, &mut self.prior, conditional, watch)?;
        let discarded = conditional.colour(&self.now.z, x);
        system.predictor(x, &mut self.eta);
        let likelihood = system.model.data.evaluate(&self.eta, &conditional.values, None, watch)?;
        *density = base + likelihood - (system.prior.energy(&self.prior, x) + discarded) * 0.5.into();
        *excess = conditional.weight * quadratics(system, &self.eta) - likelihood;
        Ok(*density)
    }

    /// The log-density of `x` given the positions that were last considered. It leaves that η behind.
    pub fn given_last(&mut self, system: &System<F>, x: &[F::Pack], watch: &Watch) -> Result<F::Pack> {
        system.predictor(x, &mut self.eta);
        let likelihood = system.model.data.evaluate(&self.eta, &self.next.conditional.values, None, watch)?;
        Ok(likelihood - system.prior.energy(&self.prior, x) * 0.5.into())
    }

    fn take(&mut self, choice: F::Pack) {
        let Self { now, next, .. } = self;
        now.conditional.adopt(&mut next.conditional, choice);
        Pack::adopt(&mut now.x, &mut next.x, choice);
        (now.density, now.excess) =
            (now.density.or_where(choice, next.density), now.excess.or_where(choice, next.excess));
    }

    /// Puts the chains at `positions` with their present z, or wherever that has no density, nearer to `safe` and
    /// z = 0. Returns whether that worked.
    pub fn settle(
        &mut self,
        system: &System<F>,
        mut positions: Vec<Vec<f64>>,
        safe: &[f64],
        watch: &Watch,
    ) -> Result<bool> {
        const RETREATS: usize = 12;
        for retreat in 1..=RETREATS + 1 {
            let density = self.consider(system, positions.clone(), watch)?;
            if (0..F::Pack::WIDTH).all(|lane| density.lane(lane).is_finite()) {
                self.take(1.0.into());
                return Ok(true);
            }
            let kept =
                density.map(|density| if density.is_finite() { 1.0 } else { 0.5 * f64::from(retreat < RETREATS) });
            self.now.z.iter_mut().for_each(|z| *z = *z * kept);
            for (lane, position) in positions.iter_mut().enumerate() {
                position.iter_mut().zip(safe).for_each(|(at, safe)| *at = safe + kept.lane(lane) * (*at - safe));
            }
        }
        Ok(false)
    }

    /// Starts the chains around the ellipse.
    pub fn start(&mut self, system: &System<F>, ellipse: &Ellipse, stream: Stream, watch: &Watch) -> Result<bool> {
        if !system.model.data.is_normal() {
            fill_normal(&mut self.now.z, stream.child(0), self.first);
        }
        let start = |lane| ellipse.step(&ellipse.centre, 1.0, stream.child(1), self.first + lane);
        self.settle(system, (0..F::Pack::WIDTH).map(start).collect(), &ellipse.centre, watch)
    }

    /// One Metropolis-Hastings move of the hyperparameters, with z held.
    pub fn move_hyperparameters(
        &mut self,
        system: &System<F>,
        proposal: &Proposal,
        stream: Stream,
        watch: &Watch,
    ) -> Result<()> {
        let (mut positions, mut backs) = (Vec::new(), Vec::new());
        for (lane, from) in self.now.conditional.positions.iter().enumerate() {
            let (kind, to, back) = proposal.propose(from, stream.child(0), self.first + lane);
            self.verdicts[lane] = Verdict { kind, probability: 0.0, distance: proposal.whole.distance(from, &to) };
            positions.push(to);
            backs.push(back);
        }
        let gain = self.consider(system, positions, watch)? - self.now.density;
        let choice = F::Pack::from_lanes(|lane| {
            self.verdicts[lane].probability = probability(gain.lane(lane) + backs[lane]);
            self.verdicts[lane].probability - stream.child(1).uniform((self.first + lane) as u64)
        });
        self.take(choice);
        Ok(())
    }

    /// With a normal likelihood, an independent draw of x given θ.
    pub fn draw_field(&mut self, stream: Stream) {
        fill_normal(&mut self.next.z, stream, self.first);
        self.now.conditional.colour(&self.next.z, &mut self.now.x);
    }

    /// One trajectory of HMC on z: the Gaussian part is an exact rotation, and Φ kicks it.
    pub fn move_field(&mut self, system: &System<F>, path: Path, stream: Stream, watch: &Watch) -> Result<()> {
        let Self { now, next, velocity, force, eta, slope, first, .. } = self;
        let (conditional, data, half) = (&now.conditional, &system.model.data, F::Pack::from(0.5));
        let angle = F::Pack::from_lanes(|lane| path.angle(stream.child(0), *first + lane));
        fill_normal(velocity, stream.child(1), *first);
        next.z.copy_from_slice(&now.z);
        let before = (dot(&now.z, &now.z) * half, dot(velocity, velocity) * half);
        kick_and_turn(&mut next.z, velocity, (Pack::ZERO, &now.z), angle * half);
        for kick in 1..=path.kicks {
            conditional.colour(&next.z, &mut next.x);
            system.predictor(&next.x, eta);
            data.evaluate(eta, &conditional.values, Some(slope), watch)?;
            vectorised(
                #[inline(always)]
                || {
                    for ((slope, &eta), row) in slope.iter_mut().zip(&*eta).zip(&system.expansions) {
                        *slope -= conditional.weight
                            * (F::Pack::from(row.slope) - (eta - row.centre.into()) * row.curvature.into());
                    }
                },
            );
            apply(&system.transposed, slope, force, None);
            conditional.whiten(force);
            kick_and_turn(&mut next.z, velocity, (angle, force), if kick < path.kicks { angle } else { angle * half });
            watch.check()?;
        }
        conditional.colour(&next.z, &mut next.x);
        system.predictor(&next.x, eta);
        let excess =
            conditional.weight * quadratics(system, eta) - data.evaluate(eta, &conditional.values, None, watch)?;
        let gain = before.0 - dot(&next.z, &next.z) * half + now.excess - excess;
        self.accepted = (gain + before.1 - dot(velocity, velocity) * half).map(probability);
        let choice = self.accepted - Pack::from_lanes(|lane| stream.child(2).uniform((*first + lane) as u64));
        Pack::adopt(&mut now.z, &mut next.z, choice);
        Pack::adopt(&mut now.x, &mut next.x, choice);
        (now.density, now.excess) =
            (now.density.or_where(choice, now.density + gain), now.excess.or_where(choice, excess));
        Ok(())
    }

    /// Adds the present state to the regression.
    pub fn teach(&mut self, system: &System<F>, regression: &mut Refit, watch: &Watch) -> Result<()> {
        let conditional = &self.now.conditional;
        system.predictor(&self.now.x, &mut self.eta);
        system.model.data.evaluate(&self.eta, &conditional.values, Some(&mut self.slope), watch)?;
        regression.add(&self.eta, &self.slope, conditional.weight, &system.expansions);
        Ok(())
    }
}

/// The sum of the quadratics at `eta`, in units of the data's weight.
fn quadratics<F: Repeated>(system: &System<F>, eta: &[F::Pack]) -> F::Pack {
    vectorised(
        #[inline(always)]
        || {
            let mut sum = F::Pack::ZERO;
            for (&eta, row) in eta.iter().zip(&system.expansions) {
                let d = eta - row.centre.into();
                sum += (F::Pack::from(row.slope) - d * (0.5 * row.curvature).into()) * d;
            }
            sum
        },
    )
}
