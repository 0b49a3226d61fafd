//! The one run of conjugate gradients that set-up needs, or with a factor the one solve.
//! It bounds the spectrum of VA from below,
//! finds the slowest vector for the rounding check, and carries the mean along in a spare column.
//!
//! A probe's right-hand side is D^½z, with z standard normal, so that its component along the slowest
//! mode is a standard normal ξ in units of that mode's D-norm. The residual keeps R(λ) of it, and R
//! falls on (0, θ₁). So |ξ| R(λ) ≤ ‖D^(−½)r‖, and once ‖D^(−½)r‖ ≤ p R(l), either λ ≥ l or |ξ| < p.

use super::cost::Sweeping;
use super::route::Route;
use super::solve::{Accuracy, Solved};
use super::system::System;
use super::{Options, rounding};
use crate::backend::{Block, Lease, Scalars, Scratch};
use crate::iterate::{Chebyshev, ConjugateGradients};
use crate::noise::{Noise, Stream};
use crate::sparse::vector::scale_of;
use crate::{Error, Result};

const PROBES: usize = 3;
const MEAN: usize = PROBES;
/// p. All three probes fall under it with probability (0.8 p)³ < 1e-6.
const MISS: f64 = 0.0125;
/// The probes are fixed, so that the plan depends on the matrix alone.
const PROBE_KEY: u64 = 0x7370_6c69_7467_6175;

pub(super) enum Finding {
    Bound { run: Chebyshev, rounding: f64, mean: Option<Solved> },
    Dearer(f64),
}

pub(super) struct Survey<'a> {
    pub route: &'a Route,
    pub matrix: &'a System,
    pub options: &'a Options,
    pub scratch: &'a Scratch<'a>,
}

impl<'a> Survey<'a> {
    pub fn conduct(&self, shift: Option<&[f64]>, budget: f64) -> Result<Finding> {
        self.scratch.watch().begin("finding the slowest mode", 0);
        let (order, tol, scale) = (&self.route.order, self.options.tol, shift.map(scale_of));
        let mut rhs = self.scratch.block(self.matrix.size(), self.scratch.backend().width_for(PROBES + 1))?;
        rhs.add_noise(None, Noise::new(Stream::from_key(PROBE_KEY), 0));
        rhs.scale_rows(&*self.weights(f64::sqrt)?);
        if let Some((shift, scale)) = shift.zip(scale) {
            rhs.upload(MEAN, &self.matrix.map_rows(|row| shift[row] / scale), order, None);
        }
        if self.route.is_exact() {
            let mut x = self.scratch.like(&rhs)?;
            let energies = self.route.action.solve_exactly(&mut rhs, &mut x, self.scratch)?;
            let rounding = self.rounding(&x, energies, 0.0)?;
            let mean = scale.map(|scale| Solved::of(&x, MEAN, order, energies[MEAN], scale)).transpose()?;
            return Ok(Finding::Bound { run: Chebyshev { lower: 1.0, cycles: 1 }, rounding, mean });
        }
        let mut cg = self.route.action.start(rhs, self.scratch)?;
        let lower = match self.bound_spectrum(&mut cg, budget)? {
            Ok(lower) => lower,
            Err(cost) => return Ok(Finding::Dearer(cost)),
        };
        // No exact cycle has an eigenvalue over 1, so any excess is what rounding has done to this one.
        let excess = cg.lanczos[..PROBES].iter().fold(0.0, |most, probe| probe.excess_over_one().max(most));
        let rounding = self.rounding(cg.solution(), cg.energy, excess)?;
        let run = Chebyshev::within(lower, tol - rounding);
        if run.cycles > self.options.max_cycles {
            return Err(self.too_slow(lower, rounding));
        }
        let mean = scale.map(|scale| {
            let accuracy = Accuracy::new((lower, 1.0), rounding, tol);
            while !accuracy.is_met(&cg, MEAN, scale)? {
                self.advance(&mut cg)?;
            }
            Solved::of(cg.solution(), MEAN, order, cg.energy[MEAN], scale)
        });
        Ok(Finding::Bound { run, rounding, mean: mean.transpose()? })
    }

    /// One column that holds a function of each diagonal entry.
    fn weights(&self, of: impl Fn(f64) -> f64 + Sync + Send) -> Result<Lease<'a>> {
        let weights = self.matrix.map_rows(|row| of(self.matrix.diagonal()[row]));
        self.scratch.upload(weights.len(), &weights, &self.route.order, None)
    }

    fn advance(&self, cg: &mut ConjugateGradients) -> Result<()> {
        self.scratch.watch().advance(1);
        self.route.action.advance(cg, self.scratch).map_err(|error| match cg.flat_direction() {
            Some((directions, column)) => {
                let vector = directions.column(column, &self.route.order);
                rounding::check_definite(rounding::system_energy(self.matrix, &vector)).err().unwrap_or(error)
            }
            None => error,
        })
    }

    /// The bound l, or else what the route would cost in all.
    fn bound_spectrum(&self, cg: &mut ConjugateGradients, budget: f64) -> Result<Result<f64, f64>> {
        let cost = Sweeping::of(&self.route.levels, self.options.expected_draws);
        let (tol, max_cycles) = (self.options.tol, self.options.max_cycles);
        let cycles = |lower: f64| Chebyshev::within(lower, tol).cycles;
        let (weights, mut acceptable_since) = (self.weights(f64::recip)?, None);
        loop {
            // Each look at the Ritz values walks all the steps so far.
            for _ in 0..=cg.iterations / 64 {
                self.advance(cg)?;
            }
            let (probes, iterations) = (&cg.lanczos[..PROBES], cg.iterations);
            let ritz = probes.iter().map(|probe| probe.largest_with(f64::NEG_INFINITY, 1.0)).fold(1.0, f64::min);
            if cycles(ritz) > max_cycles || iterations > max_cycles.saturating_mul(10).saturating_add(100) {
                self.slowest_energy(cg.solution(), cg.energy)?;
                return Err(self.too_slow(ritz, 0.0));
            }
            if cost.remaining(cycles(ritz), iterations) > budget {
                // The Ritz value is still falling, and a second attempt would start afresh.
                return Ok(Err(2.0 * cost.remaining(cycles(ritz), 0)));
            }
            let norms = cg.residual().weighted_dot(cg.residual(), Some(&weights));
            let certain =
                (0..PROBES).map(|k| probes[k].largest_with((norms[k].sqrt() / MISS).ln(), ritz)).fold(1.0, f64::min);
            let spare_cycles = cycles(certain).saturating_sub(cycles(0.95 * ritz)) as f64;
            // For a few draws, a loose bound costs less than the iterations that would tighten it.
            let is_cheap = certain >= 0.5 * ritz && spare_cycles * cost.cycle <= 2.0 * cost.iteration;
            if is_cheap || cycles(certain) <= cycles(0.8 * ritz) {
                // A tighter bound is worth pursuing only while it could save twice what it has cost.
                let spent = iterations + 1 - *acceptable_since.get_or_insert(iterations);
                if spare_cycles * cost.cycle <= 2.0 * spent as f64 * cost.iteration {
                    return Ok(Ok(certain));
                }
            }
        }
    }

    /// ρ of the slowest vector found, and that vector where a cheap bound on ρ would not do.
    fn slowest_energy(&self, x: &Block, energies: Scalars) -> Result<(f64, Option<Vec<f64>>)> {
        if self.matrix.dimension() == 0 {
            return Ok((1.0, None));
        }
        let (matrix, order) = (self.matrix, &self.route.order);
        let quotients = energies / x.weighted_dot(x, Some(&*self.weights(|entry| entry)?));
        let slowest = (0..PROBES).min_by(|&a, &b| quotients[a].total_cmp(&quotients[b])).unwrap_or(0);
        let at_least = rounding::least_relative_energy(matrix, quotients[slowest]);
        if rounding::is_negligible(at_least, self.options.tol) {
            return Ok((at_least, None));
        }
        let vector = x.column(slowest, order);
        let energy = rounding::system_energy(matrix, &vector);
        rounding::check_definite(energy).map(|()| (energy, Some(vector)))
    }

    /// What rounding loses, judged from the probes' solutions `x`, and at least what has been `seen`.
    fn rounding(&self, x: &Block, energies: Scalars, seen: f64) -> Result<f64> {
        let (energy, vector) = self.slowest_energy(x, energies)?;
        let loss = match self.route.factor.as_ref().zip(vector) {
            Some((factor, vector)) if !rounding::is_negligible(energy, self.options.tol) => {
                let (watch, tol) = (self.scratch.watch(), self.options.tol);
                rounding::of_factor(factor, &self.matrix.pinned(watch)?.0, &self.route.order, vector, tol, watch)?
            }
            _ => f64::EPSILON / energy,
        };
        rounding::check_within(loss.max(seen) + self.route.action.rounding(), self.options.tol, self.route.method)
    }

    fn too_slow(&self, lower: f64, rounding: f64) -> Error {
        let Options { tol, max_cycles, .. } = *self.options;
        Error::Convergence(format!(
            "{} needs at least {} cycles a draw for tol={tol:e}, and max_cycles={max_cycles} reaches a covariance \
             error of {:.1e} at best",
            self.route.method,
            Chebyshev::within(lower, tol - rounding).cycles,
            Chebyshev { lower, cycles: max_cycles }.truncation() + rounding,
        ))
    }
}
