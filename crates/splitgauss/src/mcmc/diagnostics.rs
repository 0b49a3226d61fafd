//! Rank-normalised split R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and
//! Bürkner 2021), with the conventions of Stan and ArviZ.

use std::f64::consts::{PI, SQRT_2};

use faer::c64;
use rayon::prelude::*;

use super::statistics::{dot, mean_and_variance, quantile};
use crate::Result;
use crate::error::require;
use crate::runtime::Watch;

/// Autocovariances up to this lag are summed directly. A chain that needs more pays for a Fourier transform.
const DIRECT_LAGS: usize = 128;

/// How well chains have mixed in one unknown. All are NaN with fewer than four draws, and R-hat with one chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Diagnostics {
    /// The larger of the R-hats of the ranks and of the ranks of the distance from the median.
    pub rhat: f64,
    /// The effective sample size of the ranks.
    pub ess_bulk: f64,
    /// The smaller of the effective sample sizes of the 5% and 95% quantiles.
    pub ess_tail: f64,
}

/// The diagnostics of each unknown in `draws`, which is laid out by chain, then draw, then unknown.
pub fn diagnose(draws: &[f64], [chains, length, unknowns]: [usize; 3], watch: &Watch) -> Result<Vec<Diagnostics>> {
    let count = chains.checked_mul(length).and_then(|count| count.checked_mul(unknowns));
    require!(
        count == Some(draws.len()),
        "{} draws do not fill the shape ({chains}, {length}, {unknowns})",
        draws.len()
    );
    watch.begin("diagnosing", unknowns as u64);
    let (half, split) = (length / 2, 2 * chains * (length / 2));
    // Ties share a rank, so ranks go by halves.
    let score = |twice: usize| normal_quantile((0.5 * twice as f64 + 0.625) / (split as f64 + 0.25));
    let scores: Vec<f64> = (0..(2 * split).saturating_sub(1)).into_par_iter().map(score).collect();
    let one = |unknown: usize| {
        watch.check()?;
        watch.advance(1);
        let mut all: Vec<f64> = draws.iter().skip(unknown).step_by(unknowns).copied().collect();
        if length < 4 || chains == 0 || all.iter().any(|value| value.is_nan()) {
            return Ok(Diagnostics { rhat: f64::NAN, ess_bulk: f64::NAN, ess_tail: f64::NAN });
        }
        let halves: Vec<f64> =
            all.chunks(length).flat_map(|chain| [&chain[..half], &chain[length - half..]]).flatten().copied().collect();
        let mut sorted: Vec<(f64, usize)> = halves.iter().copied().zip(0..).collect();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let ranks = rank_scores(&sorted, &scores);
        let [low, high] = [0.05, 0.95].map(|share| {
            let bound = quantile(&mut all, share);
            effective_size(halves.iter().map(|&value| f64::from(value <= bound)).collect(), half)
        });
        let rhat = if chains < 2 {
            f64::NAN
        } else {
            rhat(&ranks, half).max(rhat(&rank_scores(&folded(sorted), &scores), half))
        };
        Ok(Diagnostics { rhat, ess_bulk: effective_size(ranks, half), ess_tail: low.min(high) })
    };
    (0..unknowns).into_par_iter().map(one).collect()
}

/// Halley's iteration on the lower tail, from Abramowitz and Stegun's 26.2.22.
fn normal_quantile(p: f64) -> f64 {
    let tail = p.min(1.0 - p);
    let t = (-2.0 * tail.ln()).sqrt();
    let mut z = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t;
    for _ in 0..2 {
        let step = (0.5 * libm::erfc(-z / SQRT_2) - tail) * (2.0 * PI).sqrt() * (0.5 * z * z).exp();
        z -= step / (1.0 + 0.5 * z * step);
    }
    if p > 0.5 { -z } else { z }
}

/// The distances from the median, in order, of an even number of `sorted` values with their places.
fn folded(mut sorted: Vec<(f64, usize)>) -> Vec<(f64, usize)> {
    let middle = sorted.len() / 2;
    let median = 0.5 * (sorted[middle - 1].0 + sorted[middle].0);
    sorted.iter_mut().for_each(|entry| entry.0 = (entry.0 - median).abs());
    // That leaves two rising runs, which a stable sort has only to merge.
    sorted[..middle].reverse();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    sorted
}

/// The score of each value's rank, in the value's own place.
fn rank_scores(sorted: &[(f64, usize)], scores: &[f64]) -> Vec<f64> {
    let (mut result, mut below) = (vec![0.0; sorted.len()], 0);
    for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
        ties.iter().for_each(|tie| result[tie.1] = scores[2 * below + ties.len() - 1]);
        below += ties.len();
    }
    result
}

/// Each chain's mean, the average variance within chains, and the estimate that adds the variance between them.
fn variances(values: &[f64], length: usize) -> (Vec<f64>, f64, f64) {
    let (means, variances): (Vec<_>, Vec<_>) = values.chunks(length).map(mean_and_variance).unzip();
    let within = mean_and_variance(&variances).0;
    let pooled = within * (length - 1) as f64 / length as f64 + mean_and_variance(&means).1;
    (means, within, pooled)
}

fn rhat(values: &[f64], length: usize) -> f64 {
    let (_, within, pooled) = variances(values, length);
    (pooled / within).sqrt()
}

/// Geyer's initial monotone sequence, on autocorrelations pooled over chains.
fn effective_size(mut values: Vec<f64>, length: usize) -> f64 {
    let total = values.len() as f64;
    if values.iter().all(|&value| value == values[0]) {
        return total;
    }
    let (means, within, pooled) = variances(&values, length);
    values.chunks_mut(length).zip(means).for_each(|(chain, mean)| chain.iter_mut().for_each(|value| *value -= mean));
    let mut transformed = None;
    let mut correlation = |lag: usize| {
        let sum = if lag < DIRECT_LAGS {
            values.chunks(length).map(|chain| dot(&chain[..length - lag], &chain[lag..])).sum()
        } else {
            transformed.get_or_insert_with(|| lagged_sums(&values, length))[lag]
        };
        1.0 - (within - sum / total) / pooled
    };
    let (mut even, mut odd, mut lag, mut ceiling, mut time) = (1.0, correlation(1), 2, f64::INFINITY, -1.0);
    while lag + 2 < length && even + odd > 0.0 {
        ceiling = f64::min(ceiling, even + odd);
        time += 2.0 * ceiling;
        (even, odd, lag) = (correlation(lag), correlation(lag + 1), lag + 2);
    }
    // The first term left out steadies the estimate for antithetic chains.
    time += if even > 0.0 || even + odd >= 0.0 { even } else { 0.0 };
    total / time.max(total.log10().recip())
}

/// Σ xᵢ xᵢ₊ₖ over all chains for each lag k, as the transform of their power spectrum.
fn lagged_sums(values: &[f64], length: usize) -> Vec<f64> {
    let size = (2 * length).next_power_of_two();
    let roots: Vec<c64> = (0..size / 2).map(|k| c64::cis(-2.0 * PI * k as f64 / size as f64)).collect();
    let mut power = vec![0.0; size];
    for chain in values.chunks(length) {
        power.iter_mut().zip(fourier(chain, &roots)).for_each(|(sum, wave)| *sum += wave.norm_sqr());
    }
    fourier(&power, &roots)[..length].iter().map(|sum| sum.re / size as f64).collect()
}

/// The discrete Fourier transform of `values`, padded with zeros to twice as many as there are `roots`.
fn fourier(values: &[f64], roots: &[c64]) -> Vec<c64> {
    let size = 2 * roots.len();
    let reversed = |k: usize| values.get(k.reverse_bits() >> (usize::BITS - size.ilog2())).copied().unwrap_or(0.0);
    let mut waves: Vec<c64> = (0..size).map(|k| c64::new(reversed(k), 0.0)).collect();
    for span in (0..size.ilog2()).map(|level| 1 << level) {
        for pair in waves.chunks_mut(2 * span) {
            let (low, high) = pair.split_at_mut(span);
            for ((a, b), root) in low.iter_mut().zip(high).zip(roots.iter().step_by(roots.len() / span)) {
                (*a, *b) = (*a + *b * root, *a - *b * root);
            }
        }
    }
    waves
}
