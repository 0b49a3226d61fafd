//! Means and standard deviations of the field or of a linear map of it, with no draws stored.

mod exact;
mod streamed;

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::RangeInclusive;

pub use streamed::Estimator;

use super::subspace::{Groups, Span};
use super::system::System;
use super::{Design, Gaussian, Method};
use crate::error::require;
use crate::noise::Stream;
use crate::sparse::Csr;
use crate::sparse::vector::largest;
use crate::{Error, Result};

/// What a factor may cost, for each draw that it saves and each entry that a draw visits, in the cost model's units.
/// With its inversion it then costs about twice what the draws would.
const FACTOR_BUDGET: f64 = 0.3;
/// The work of a draw through a builder's root, which its report does not show, in units of the precision's entries.
const ROOT_WORK: f64 = 30.0;
/// A factor that costs less than this is always worth its exactness.
const TRIFLE: f64 = 1e8;

/// Exact terms may take this many passes for each that set-up took, or any number that visit this many entries in all.
const MOST_PASSES: usize = 256;
const SMALL_WORK: usize = 1 << 30;

/// The sizes of row whose squares leave room for the units of the unknowns.
const ROW_SIZES: RangeInclusive<f64> = 1e-100..=1e100;

/// What to summarise, and with which draws if any are needed.
#[derive(Clone)]
pub struct SummarySpec {
    /// B, for a summary of Bx in place of x.
    pub of: Option<Design>,
    /// How many draws to make, where the result is not exact.
    pub draws: u64,
    /// Their stream.
    pub stream: Stream,
    /// The number of the first.
    pub start: u64,
}

impl SummarySpec {
    /// A summary of x itself.
    pub fn new(draws: u64, stream: impl Into<Stream>) -> Self {
        Self { of: None, draws, stream: stream.into(), start: 0 }
    }
}

/// The normal marginal of each unknown, or of each row of a linear map.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The means, which have no Monte Carlo error.
    pub mean: Vec<f64>,
    /// The standard deviations.
    pub sd: Vec<f64>,
    /// Their standard errors, which are 0 when they are exact.
    pub sd_error: Vec<f64>,
    /// The draws that were made: 0 when it is exact.
    pub draws: u64,
}

impl Summary {
    /// From each variance, and the part of it that was sampled.
    fn estimated(mean: Vec<f64>, parts: impl Iterator<Item = (f64, f64)>, draws: u64) -> Self {
        // The sampled part is a mean of squared normals, so its relative error is √(2/draws).
        let share = (2.0 * draws as f64).sqrt().recip();
        let with_error = |(sd, sampled): (f64, f64)| (sd, if sd > 0.0 { share * sampled / sd } else { 0.0 });
        let (sd, sd_error) = parts.map(|(variance, sampled)| with_error((variance.sqrt(), sampled))).unzip();
        Self { mean, sd, sd_error, draws }
    }

    /// The summary from all the draws of `shards`, which summarise one thing by separate draws. An exact one stands.
    pub fn merge(shards: &[Self]) -> Result<Self> {
        require!(!shards.is_empty(), "there are no summaries to merge");
        let count = shards[0].mean.len();
        let fits = |shard: &Self| [&shard.mean, &shard.sd, &shard.sd_error].iter().all(|column| column.len() == count);
        require!(shards.iter().all(fits), "summaries of different lengths cannot be merged");
        if let Some(exact) = shards.iter().find(|shard| shard.draws == 0) {
            return Ok(exact.clone());
        }
        let draws = shards.iter().fold(0u64, |sum, shard| sum.saturating_add(shard.draws));
        let mut parts = vec![(0.0, 0.0); count];
        for shard in shards {
            let (weight, root) = (shard.draws as f64 / draws as f64, (2.0 * shard.draws as f64).sqrt());
            for ((variance, sampled), (sd, error)) in parts.iter_mut().zip(shard.sd.iter().zip(&shard.sd_error)) {
                *variance += weight * sd * sd;
                *sampled += weight * root * sd * error;
            }
        }
        Ok(Self::estimated(shards[0].mean.clone(), parts.into_iter(), draws))
    }

    /// Each marginal's probability of exceeding `level`.
    pub fn exceedance(&self, level: f64) -> Result<Vec<f64>> {
        require!(!level.is_nan(), "a level to exceed is NaN");
        let above = |(&mean, &sd): (&f64, &f64)| {
            if sd > 0.0 { upper_tail((level - mean) / sd) } else { f64::from(u8::from(mean > level)) }
        };
        Ok(self.mean.iter().zip(&self.sd).map(above).collect())
    }

    /// Each marginal's quantile at `probability`.
    pub fn quantile(&self, probability: f64) -> Result<Vec<f64>> {
        require!(
            probability > 0.0 && probability < 1.0,
            "a quantile's probability must lie between 0 and 1, not {probability}"
        );
        let (tail, mut low, mut high) = (probability.min(1.0 - probability), 0.0, 40.0);
        for _ in 0..64 {
            let middle = f64::midpoint(low, high);
            if upper_tail(middle) > tail { low = middle } else { high = middle }
        }
        let score = low.copysign(probability - 0.5);
        Ok(self.mean.iter().zip(&self.sd).map(|(mean, sd)| mean + score * sd).collect())
    }
}

fn upper_tail(score: f64) -> f64 {
    libm::erfc(score * FRAC_1_SQRT_2) / 2.0
}

impl Gaussian {
    /// Means and standard deviations: exact where there is a factor, and otherwise from Rao-Blackwellised draws.
    ///
    /// [`Method::Auto`] also makes a factor, or solves for each row, where that costs little beside the draws.
    pub fn summary(&self, spec: SummarySpec) -> Result<Summary> {
        match self.exact_summary(&spec)? {
            Some(exact) => Ok(exact),
            None => self.estimator(spec.of)?.summary(spec.draws, spec.stream, spec.start),
        }
    }

    /// [`Gaussian::summary`] where that is exact, and nothing where it would draw.
    pub fn exact_summary(&self, spec: &SummarySpec) -> Result<Option<Summary>> {
        require!(spec.draws > 0, "a summary needs at least 1 draw");
        let (of, mean) = self.mean_of(spec.of.clone())?;
        let spec = SummarySpec { of, ..*spec };
        let variances = if mean.is_empty() { Some(Vec::new()) } else { self.exact_variances(&spec)? };
        Ok(variances.map(|variances| {
            let sd = variances.iter().map(|variance| variance.max(0.0).sqrt()).collect();
            Summary { sd_error: vec![0.0; mean.len()], mean, sd, draws: 0 }
        }))
    }

    /// The checked map, and its mean.
    fn mean_of(&self, of: Option<Design>) -> Result<(Option<Design>, Vec<f64>)> {
        let of = of.map(|design| design.checked("the map to summarise", self.size())).transpose()?;
        if let Some(Design::Sparse(rows)) = &of {
            for (row, size) in (0..rows.rows()).map(|row| (row, largest(rows.row(row).1))) {
                require!(
                    size == 0.0 || ROW_SIZES.contains(&size),
                    "row {row} of the map to summarise has entries up to {size:e}, counting from 0; rescale it, since \
                     its variance may not fit in a double"
                );
            }
        }
        let mean =
            self.run(|prepared, _| of.as_ref().map_or(Ok(prepared.mean.to_vec()), |of| of.apply(&prepared.mean)))?;
        Ok((of, mean))
    }

    /// The variances that [`Gaussian::summary`] would find exactly, or nothing where it would draw.
    pub fn exact_variances(&self, spec: &SummarySpec) -> Result<Option<Vec<f64>>> {
        if let (Some(root), None) = (self.root(), &spec.of)
            && let Some(variances) = self.options.runtime.run(|watch| root.variances(&self.options, watch))?
        {
            return Ok(Some(variances));
        }
        let (is_auto, draws) = (self.options.method == Method::Auto, spec.draws as f64);
        let rows = spec.of.as_ref().map_or(self.size(), Design::rows) as f64;
        // A solve takes about twice the cycles of a draw.
        let few_rows = 2.0 * rows <= draws && (is_auto || self.factor()?.is_some());
        let has_entries = !matches!(spec.of, Some(Design::MatrixFree(_)));
        if has_entries && !(few_rows && spec.of.is_some()) {
            let report = self.report()?;
            let work = if report.by_root { ROOT_WORK } else { report.work() };
            let budget = (FACTOR_BUDGET * draws * work * self.system.nnz() as f64).max(TRIFLE);
            if let Some(factored) = self.factored(if is_auto { budget } else { 0.0 })? {
                let rows = if let Some(Design::Sparse(rows)) = &spec.of { Some(rows) } else { None };
                return match factored.run(|prepared, watch| exact::by_inversion(&factored, prepared, rows, watch)) {
                    // The inverse is as large as the factor, and draws need no such room.
                    Err(Error::Memory(_)) => Ok(None),
                    found => found,
                };
            }
        }
        if !few_rows {
            return Ok(None);
        }
        let design = spec.of.clone().unwrap_or_else(|| Csr::identity(self.size()).into());
        self.run(|prepared, watch| exact::by_solves(self, prepared, &design, watch).map(Some))
    }
}

/// The groups of unknowns that are independent, and that no row of `design` joins, unless they are too few to help.
///
/// Exact terms take a pass over the field for each row that shares a group with others. Where a dense row joins
/// thousands of components, that would grow as the square of the set-up's cost.
fn independent_groups(system: &System, design: &Csr) -> Option<Groups> {
    let conditions = [system.rows.as_ref(), system.null.as_ref().map(|null| &null.rows)].into_iter().flatten();
    let passes = |groups: &Groups| conditions.clone().map(|rows| groups.colour(rows).len()).sum::<usize>();
    let components = Groups::of(system);
    let at_set_up = passes(&components);
    let groups = components.merged(conditions.clone().chain([design]));
    (passes(&groups) <= (MOST_PASSES * at_set_up).max(SMALL_WORK / system.nnz())).then_some(groups)
}

/// `sum` ← `sum` + `scale` · `a` · `b`, entry by entry.
fn add_products(sum: &mut [f64], scale: f64, a: &[f64], b: &[f64]) {
    sum.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += scale * a * b);
}

/// Adds `scale` times the diagonal of B (M − PMP) Bᵀ to `sum`, where P projects off `span`, and `map` applies M.
fn add_along_span(
    (sum, scale): (&mut [f64], f64),
    design: &Csr,
    (span, groups): (&Span, &Groups),
    map: impl Fn(Vec<f64>) -> Result<Vec<f64>>,
) -> Result<()> {
    for picked in groups.indicators(&span.rows) {
        let along = design.apply(&span.rows.apply_transpose(&picked));
        let mut image = map(span.lift(picked))?;
        add_products(sum, scale, &along, &design.apply(&image));
        span.project(&mut image);
        add_products(sum, scale, &along, &design.apply(&image));
    }
    Ok(())
}
