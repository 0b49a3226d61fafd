//! The eigenvalues of VA: their extremes, and sums of functions over them.
//!
//! A small problem is read off densely. A large one goes through the Lanczos process in the inner
//! product of A, in which VA is self-adjoint:
//!
//! ```text
//! βₖ₊₁ qₖ₊₁ = VAqₖ − αₖ qₖ − βₖ qₖ₋₁,   αₖ = (Aqₖ)ᵀVAqₖ,   qₖᵀAqₖ = 1
//! ```
//!
//! From q₀ ~ N(0, V), the expectation of q₀ᵀA f(VA) q₀ is Σ λ f(λ), which Gauss's rule estimates
//! (Golub and Meurant 2010). That inner product leaves the least eigenvalue with a relative error of
//! about εκ², so a tiny one is found in the inner product of V, where the error is εκ.

use std::mem::swap;

use faer::Mat;

use super::Exchanged;
use super::eigen::{dense_eigenvalues, eigenvalue, symmetric_eigen};
use crate::backend::{Block, Lease, Scalars, Scratch};
use crate::noise::{Noise, Stream};
use crate::splitting::{Operator, Preconditioner};
use crate::{Error, Result};

/// Problems up to this size are solved densely.
pub(super) const DENSE: usize = 256;
/// A remainder this much smaller than its vector is rounding: the subspace is invariant.
pub(super) const BREAKDOWN: f64 = 1e-11;
/// The largest eigenvalue lies in a cluster, and its last digits are not worth more steps than this.
const TOP_STEPS: usize = 400;
/// These find a least eigenvalue of 1e-7 of the largest. A smaller one is overestimated.
const MOST_STEPS: usize = 10_000;
/// A least eigenvalue under this share of the largest is tiny, and under the next it is zero.
const TINY: f64 = 1e-6;
const ZERO: f64 = 4e-15;
/// Past so many unknowns times steps, [`COARSE`] will do: in a cluster, each digit takes three times the steps.
const FINE_WORK: usize = 20_000_000;
const COARSE: f64 = 1e-4;
const QUADRATURE_STEPS: usize = 48;
/// Probes times unknowns. A sum over the spectrum is then right to half a percent.
const PROBED_ENTRIES: usize = 100_000;

/// Fixed noise, so that what is found depends on the matrix alone.
pub(super) fn probe_noise(first: u64) -> Noise<'static> {
    Noise::new(Stream::from_key(0x6c61_6e63_7a6f_7321), first)
}

/// The least and the largest eigenvalue of VA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spectrum {
    /// The least.
    pub least: f64,
    /// The largest.
    pub largest: f64,
}

impl Spectrum {
    /// The spectral radius of I − VA.
    pub fn rate(&self) -> f64 {
        (1.0 - self.least).abs().max((1.0 - self.largest).abs())
    }

    /// The factor by which a step of Chebyshev acceleration shrinks the error.
    pub fn chebyshev_rate(&self) -> f64 {
        let root = (self.least / self.largest).sqrt();
        (1.0 - root) / (1.0 + root)
    }
}

/// A rule for sums over the eigenvalues of VA.
#[derive(Clone, Debug)]
pub struct Density {
    /// Eigenvalues, each with the number of modes that it stands for.
    pub nodes: Vec<(f64, f64)>,
    /// Whether the nodes are the eigenvalues themselves, so that the rule holds for functions that oscillate.
    pub resolved: bool,
}

/// Where constraints and a null space leave a Gaussian.
pub trait Subspace: Sync {
    /// Its dimension.
    fn dimension(&self) -> usize;

    /// Projects each column of `x` onto it.
    fn confine(&self, x: &mut Block, scratch: &Scratch) -> Result<()>;
}

/// A precision with its preconditioner.
#[derive(Clone, Copy)]
pub struct Preconditioned<'a> {
    /// A.
    pub operator: &'a dyn Operator,
    /// V.
    pub preconditioner: &'a dyn Preconditioner,
    /// The range of V, unless that is everything. Outside it VA is zero, which rounding would bring to light.
    pub subspace: Option<&'a dyn Subspace>,
    /// The rows of their blocks.
    pub size: usize,
}

impl Preconditioned<'_> {
    /// `out` ← VA `x`.
    pub fn apply(&self, x: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut product = scratch.like(x)?;
        self.operator.apply(x, &mut product, scratch)?;
        self.preconditioner.precondition(&product, out, scratch)
    }

    /// The extreme eigenvalues, once they change by less than a relative `tolerance`. This is an
    /// estimate from inside, for tuning and analysis, and no bound.
    pub fn spectrum(&self, tolerance: f64, scratch: &Scratch) -> Result<Spectrum> {
        if self.size <= DENSE {
            let values = self.dense(scratch)?;
            return Ok(Spectrum { least: values[0], largest: values[values.len() - 1] });
        }
        let first = match self.extremes(tolerance, (TINY, f64::INFINITY), scratch) {
            Ok(found) if found.least > TINY * found.largest => return Ok(found),
            Err(Error::NotPositiveDefinite(_)) => None,
            outcome => Some(outcome?),
        };
        let exchanged = Exchanged(self.operator, self.preconditioner);
        let exchanged = Preconditioned { operator: &exchanged, preconditioner: &exchanged, ..*self };
        let second = exchanged.extremes(tolerance, (ZERO, 2.0 * TINY), scratch)?;
        let found = if second.least <= 2.0 * TINY * second.largest { Some(second) } else { first };
        found.filter(|found| found.least > ZERO * found.largest).ok_or_else(not_definite)
    }

    /// The extreme Ritz values. The search ends once their ratio is under `low`, and goes on while it is over `high`.
    fn extremes(&self, tolerance: f64, (low, high): (f64, f64), scratch: &Scratch) -> Result<Spectrum> {
        let (mut process, mut last) = (Process::new(self, 0, 1, scratch)?, Spectrum { least: 0.0, largest: 0.0 });
        loop {
            for _ in 0..8 + process.columns[0].len() / 4 {
                process.advance()?;
            }
            let steps = &process.columns[0];
            let found = Spectrum { least: eigenvalue(steps, 0), largest: eigenvalue(steps, steps.len() - 1) };
            let tolerance = if self.size * steps.len() > FINE_WORK { tolerance.max(COARSE) } else { tolerance };
            let settled = |now: f64, before: f64| (now - before).abs() <= tolerance * now + 1e-15 * found.largest;
            let top_is_known = settled(found.largest, last.largest) || steps.len() > TOP_STEPS;
            let is_known = settled(found.least, last.least) && top_is_known && found.least <= high * found.largest;
            if is_known || !(found.least > low * found.largest) || process.is_finished() || steps.len() > MOST_STEPS {
                return Ok(found);
            }
            last = found;
        }
    }

    /// The largest eigenvalue to about three digits, from below. It takes few steps however small the least is.
    pub fn largest(&self, scratch: &Scratch) -> Result<f64> {
        if self.size <= DENSE {
            return Ok(self.spectrum(0.0, scratch)?.largest);
        }
        let mut process = Process::new(self, 0, 1, scratch)?;
        (0..2 * QUADRATURE_STEPS).try_for_each(|_| process.advance())?;
        Ok(eigenvalue(&process.columns[0], process.columns[0].len() - 1))
    }

    /// A rule for sums over all the eigenvalues, of functions that vanish at zero.
    pub fn density(&self, scratch: &Scratch) -> Result<Density> {
        if self.size <= DENSE {
            let nodes = self.dense(scratch)?.into_iter().map(|value| (value, 1.0)).collect();
            return Ok(Density { nodes, resolved: true });
        }
        let wanted = PROBED_ENTRIES.div_ceil(self.size).min(128);
        let width = scratch.backend().width_for(wanted);
        let probes = wanted.next_multiple_of(width);
        let mut density = Density { nodes: Vec::new(), resolved: true };
        for first in (0..probes).step_by(width) {
            let mut process = Process::new(self, first as u64, width, scratch)?;
            (0..QUADRATURE_STEPS).try_for_each(|_| process.advance())?;
            density.resolved &= process.is_finished();
            for (column, steps) in process.columns.iter().enumerate() {
                let entry = |i: usize, j: usize| match i.abs_diff(j) {
                    0 => steps[i].0,
                    1 => steps[i.min(j)].1,
                    _ => 0.0,
                };
                let (values, vectors) = symmetric_eigen(&Mat::from_fn(steps.len(), steps.len(), entry))?;
                let mass = process.mass[column] / probes as f64;
                let nodes = values.iter().enumerate().filter(|node| *node.1 > 0.0);
                density.nodes.extend(nodes.map(|(k, &value)| (value, mass * vectors[(0, k)].powi(2) / value)));
            }
        }
        Ok(density)
    }

    /// The eigenvalues in increasing order, without the zeros that constraints leave.
    fn dense(&self, scratch: &Scratch) -> Result<Vec<f64>> {
        let mut values = dense_eigenvalues(self.operator, self.size, &|x, out| self.apply(x, out, scratch), scratch)?;
        values.sort_by(|a, b| b.re.abs().total_cmp(&a.re.abs()));
        values.truncate(self.subspace.map_or(self.size, Subspace::dimension));
        let floor = ZERO * values.iter().fold(0.0, |most, value| value.re.abs().max(most));
        let mut values: Vec<f64> = values.iter().map(|value| value.re).filter(|value| value.abs() > floor).collect();
        values.sort_by(f64::total_cmp);
        if values.first().is_some_and(|&least| least > 0.0) { Ok(values) } else { Err(not_definite()) }
    }
}

pub(super) fn not_definite() -> Error {
    Error::NotPositiveDefinite("the precision, or its preconditioner, is indefinite or singular".into())
}

/// The Lanczos process on each column of a block. `q` is kept unnormalised, with its length in `norm`.
struct Process<'a> {
    problem: &'a Preconditioned<'a>,
    scratch: &'a Scratch<'a>,
    previous: Lease<'a>,
    q: Lease<'a>,
    aq: Lease<'a>,
    work: Lease<'a>,
    /// The A-norm of `q`, or zero for a column that has finished.
    norm: Scalars,
    previous_norm: Scalars,
    /// q₀ᵀAq₀.
    mass: Scalars,
    /// Each column's (αₖ, βₖ₊₁).
    columns: Vec<Vec<(f64, f64)>>,
}

impl<'a> Process<'a> {
    fn new(problem: &'a Preconditioned, first: u64, width: usize, scratch: &'a Scratch) -> Result<Self> {
        let block = || scratch.block(problem.size, width);
        let (mut previous, mut q, mut aq, work) = (block()?, block()?, block()?, block()?);
        // Not every preconditioner can draw, and any start will do for the extremes.
        match problem.preconditioner.draw(probe_noise(first), &mut q, scratch) {
            Err(Error::Input(_)) => q.add_noise(None, probe_noise(first)),
            outcome => outcome?,
        }
        problem.subspace.iter().try_for_each(|subspace| subspace.confine(&mut q, scratch))?;
        problem.operator.apply(&q, &mut aq, scratch)?;
        let mass = q.dot(&aq);
        if (0..width).any(|column| !(mass[column] > 0.0 && mass[column].is_finite())) {
            return Err(not_definite());
        }
        previous.copy_from(None);
        let (norm, columns) = (Scalars::from_fn(|column| mass[column].sqrt()), vec![Vec::new(); width]);
        Ok(Self { problem, scratch, previous, q, aq, work, norm, previous_norm: 0.0.into(), mass, columns })
    }

    fn is_finished(&self) -> bool {
        (0..self.columns.len()).all(|column| self.norm[column] == 0.0)
    }

    fn advance(&mut self) -> Result<()> {
        if self.is_finished() {
            return Ok(());
        }
        let reciprocal = |x: Scalars| Scalars::from_fn(|column| if x[column] > 0.0 { x[column].recip() } else { 0.0 });
        let scale = reciprocal(self.norm);
        self.problem.preconditioner.precondition(&self.aq, &mut self.work, self.scratch)?;
        let alpha = self.aq.dot(&self.work) * scale * scale;
        let keep = -self.norm * reciprocal(self.previous_norm);
        self.previous.combine(Some(keep), &[(scale, &self.work), (-alpha * scale, &self.q)]);
        swap(&mut self.previous, &mut self.q);
        self.problem.subspace.iter().try_for_each(|subspace| subspace.confine(&mut self.q, self.scratch))?;
        self.problem.operator.apply(&self.q, &mut self.aq, self.scratch)?;
        let squared = self.q.dot(&self.aq);
        self.previous_norm = self.norm;
        for (column, steps) in self.columns.iter_mut().enumerate().filter(|live| scale[live.0] > 0.0) {
            let size = alpha[column].abs() + steps.last().map_or(0.0, |step| step.1);
            if !(squared[column] >= -BREAKDOWN * size * size) {
                return Err(not_definite());
            }
            let beta = squared[column].max(0.0).sqrt();
            self.norm[column] = if beta > BREAKDOWN * size { beta } else { 0.0 };
            steps.push((alpha[column], self.norm[column]));
        }
        Ok(())
    }
}
