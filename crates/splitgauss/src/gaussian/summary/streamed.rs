//! Variances from draws, with as much as possible known exactly (after Sidén, Lindgren, Bolin and Villani 2018).
//!
//! For a centred draw x, the gradient g = PAx has Cov(x, g) = P and Cov g = PAP, where P projects onto the subspace.
//! So for any h, with u = bᵀx − hᵀg,
//!
//! ```text
//! Var bᵀx = E u² + 2 bᵀPh − hᵀPAPh
//! ```
//!
//! and only E u² is sampled. h = D⁻¹b is their estimator. Here h is the best vector in the span of D⁻¹b and
//! D⁻¹AD⁻¹b, which on a 3-D lattice needs a third of the draws.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Summary, add_along_span, add_products, independent_groups};
use crate::Result;
use crate::backend::{Block, Scratch};
use crate::error::require;
use crate::gaussian::draws::{Batches, check_range};
use crate::gaussian::loaded::{Map, Projector};
use crate::gaussian::system::System;
use crate::gaussian::{Design, Gaussian, Prepared};
use crate::noise::{Noise, Stream};
use crate::runtime::{Watch, memory};
use crate::sparse::vector::add;
use crate::sparse::{Csr, Order, Symmetric};

/// h takes its second vector while the work on it is at most this many entries, for each entry of b.
const MOST_WORK: usize = 4096;
/// h is left out where the subspace holds under this share of its energy, since that is then mostly rounding.
const LEAST_ENERGY: f64 = 1e-8;

/// All that summaries by draws share, for a caller who makes many and [merges](Summary::merge) them.
pub struct Estimator {
    gaussian: Gaussian,
    of: Option<Design>,
    mean: Vec<f64>,
    /// The part of each variance that is not sampled.
    known: Vec<f64>,
    /// B, where it has entries.
    design: Option<Map>,
    /// The rows h.
    control: Option<Map>,
    /// P. The identity holds on any part of the subspace, so this is the interior's, whose rows do not interact.
    projector: Option<Arc<Projector>>,
}

impl Gaussian {
    /// Prepares to summarise Bx, or x, by draws, even where [`Gaussian::summary`] would be exact.
    pub fn estimator(&self, of: Option<Design>) -> Result<Estimator> {
        let (of, mean) = self.mean_of(of)?;
        self.run(|prepared, watch| {
            let (system, route, backend) = (self.system.interior(), &prepared.engine.route, &*self.options.backend);
            // A root's draws are accurate where products with the precision are not.
            let has_entries = !(system.is_matrix_free() || route.is_root || matches!(of, Some(Design::MatrixFree(_))));
            let rows = if let Some(Design::Sparse(rows)) = &of { Some(rows) } else { None };
            let load = |rows: &Csr| Map::new(backend, rows.renumber(row_order(&of, &route.order), &route.order));
            let (mut known, mut control) = (memory::zeroed(mean.len()), None);
            if has_entries {
                watch.begin("conditioning on neighbours", 0);
                let design = system.on_free_unknowns(&rows.cloned().unwrap_or_else(|| Csr::identity(self.size())));
                if let Some((weights, explained)) = best_weights(system, &design, watch)? {
                    (known, control) = (explained, Some(load(&weights)?));
                }
            }
            let (design, projector) =
                (rows.map(load).transpose()?, Projector::off(system.removed(), backend, &route.order)?);
            Ok(Estimator { gaussian: self.clone(), of: of.clone(), mean, known, design, control, projector })
        })
    }
}

/// Rows for the unknowns themselves follow the route's `order`, which keeps neighbours close in memory.
fn row_order<'a>(of: &Option<Design>, order: &'a Order) -> &'a Order {
    if of.is_none() { order } else { &Order::NATURAL }
}

impl Estimator {
    /// The summary from `draws` draws of `stream`, from number `start` on.
    pub fn summary(&self, draws: u64, stream: impl Into<Stream>, start: u64) -> Result<Summary> {
        require!(draws > 0, "a summary needs at least 1 draw");
        check_range(start, draws)?;
        let (stream, count) = (stream.into(), self.mean.len());
        self.gaussian.run(|prepared, watch| {
            watch.begin("drawing", draws);
            let mut batches = Batches::with_rows(&self.gaussian, prepared, watch, count.max(self.gaussian.size()));
            let mut total = memory::zeroed::<f64>(count);
            if matches!(self.of, Some(Design::MatrixFree(_))) {
                // A caller's map need not be safe to call twice at once.
                batches.scratches.truncate(1);
            }
            let mut spans = batches.spans(draws).peekable();
            let tally = |(first, columns): (u64, usize), sums: &mut [f64], scratch: &Scratch| {
                self.add_squares(prepared, Noise::new(stream, start + first), columns, sums, scratch)
                    .map(|()| watch.advance(columns as u64))
            };
            while spans.peek().is_some() {
                let round: Vec<_> = spans.by_ref().take(batches.scratches.len()).collect();
                if let [span] = round[..] {
                    tally(span, &mut total, &batches.scratches[0])?;
                    continue;
                }
                let apart = |(&span, scratch): (&(u64, usize), &mut Scratch)| {
                    let mut sums = memory::zeroed(count);
                    tally(span, &mut sums, scratch).map(|()| sums)
                };
                // Batches are summed in order, so threads change no bit.
                for sums in round.par_iter().zip(&mut batches.scratches).map(apart).collect::<Result<Vec<_>>>()? {
                    add(&mut total, 1.0, &sums);
                }
            }
            let order = row_order(&self.of, &prepared.engine.route.order);
            let parts = self.known.iter().enumerate().map(|(row, known)| {
                let sampled = total[order.position(row)] / draws as f64;
                (known + sampled, sampled)
            });
            Ok(Summary::estimated(self.mean.clone(), parts, draws))
        })
    }

    /// Adds u² for a batch of draws to `sums`.
    fn add_squares(
        &self,
        prepared: &Prepared,
        noise: Noise,
        columns: usize,
        sums: &mut [f64],
        scratch: &Scratch,
    ) -> Result<()> {
        let (n, route) = (self.gaussian.size(), &prepared.engine.route);
        let mut x = scratch.holding(n, columns)?;
        prepared.engine.draw(None, noise, &mut x, scratch)?;
        if let Some(Design::MatrixFree(map)) = &self.of {
            let (mut draws, mut squares) = (memory::zeroed(n * columns), memory::zeroed(sums.len()));
            x.download(0, &mut draws, &route.order, None);
            map.times(&draws)?.chunks(sums.len()).for_each(|image| add_products(&mut squares, 1.0, image, image));
            add(sums, 1.0, &squares);
            return Ok(());
        }
        let mapped = self.design.as_ref().map(|design| design.times(&x, scratch)).transpose()?;
        let mapped: &Block = mapped.as_deref().unwrap_or(&x);
        let Some(control) = &self.control else {
            mapped.add_row_squares(columns, sums);
            return Ok(());
        };
        let mut gradient = scratch.like(&x)?;
        route.action.operator.apply(&x, &mut gradient, scratch)?;
        self.projector.iter().try_for_each(|projector| projector.project(&mut gradient, scratch))?;
        control.matrix.add_misfit_squares(&gradient, mapped, columns, sums, scratch)
    }
}

/// h for each row b, scaled so that it explains the most, and the variance that it explains, unless finding that is slow.
fn best_weights(system: &System, design: &Csr, watch: &Watch) -> Result<Option<(Csr, Vec<f64>)>> {
    let matrix = system.precision.sparse().unwrap_or(system.matrix());
    let mut weights = local_weights(matrix, system.diagonal(), design);
    watch.check()?;
    // h is a Galerkin solution, so bᵀh and hᵀAh are equal until the rest of the system has its say.
    let mut overlap = design.map_rows(|row| design.entries(row).map(|(at, b)| b * weights.get(row, at)).sum::<f64>());
    if system.is_plain() {
        return Ok(Some((weights, overlap)));
    }
    let Some(groups) = independent_groups(system, design) else { return Ok(None) };
    let mut energy = overlap.clone();
    if let Some(rows) = system.precision.low_rank() {
        for picked in groups.indicators(rows) {
            watch.check()?;
            let seen = weights.apply(&rows.apply_transpose(&picked));
            add_products(&mut energy, 1.0, &seen, &seen);
        }
    }
    let unprojected = energy.clone();
    if let Some(removed) = system.removed() {
        let product = |x: Vec<f64>| watch.check().and_then(|()| system.precision.apply(&x));
        add_along_span((&mut energy, -1.0), &weights, (removed, &groups), product)?;
        for picked in groups.indicators(&removed.rows) {
            watch.check()?;
            let along = design.apply(&removed.rows.apply_transpose(&picked));
            add_products(&mut overlap, -1.0, &along, &weights.apply(&removed.lift(picked)));
        }
    }
    let is_sound = |row: usize| energy[row] > LEAST_ENERGY * unprojected[row];
    let scales = design.map_rows(|row| if is_sound(row) { overlap[row] / energy[row] } else { 0.0 });
    weights.scale_rows(&scales);
    Ok(Some((weights, scales.iter().zip(&overlap).map(|(scale, overlap)| scale * overlap).collect())))
}

/// For each row b, two steps of conjugate gradients on Ah = b with the preconditioner `diagonal`.
fn local_weights(matrix: &Symmetric, diagonal: &[f64], design: &Csr) -> Csr {
    let n = matrix.size();
    let is_cheap = matrix.map_rows(|at| !matrix.is_dense_row(at));
    let reach = matrix.map_rows(|at| {
        let cheap = matrix.row(at).0.iter().filter(|&&next| is_cheap[next as usize]);
        is_cheap[at] && cheap.map(|&next| matrix.row_len(next as usize)).sum::<usize>() <= MOST_WORK
    });
    let room = |row| design.entries(row).map(|(at, _)| if reach[at] { matrix.row_len(at) + 1 } else { 1 }).sum();
    let scratch = || ([(); 2].map(|()| memory::zeroed::<f64>(n)), Vec::<u32>::new());
    Csr::from_rows(design.rows(), n, room, scratch, |([first, second], support), row, out| {
        let product = |at: usize, x: &[f64]| matrix.entries(at).map(|(next, value)| value * x[next]).sum::<f64>();
        support.clear();
        for (at, b) in design.entries(row) {
            first[at] = b / diagonal[at];
            support.push(at as u32);
            if reach[at] {
                support.extend(matrix.row(at).0.iter().filter(|&&next| is_cheap[next as usize]));
            }
        }
        support.sort_unstable();
        support.dedup();
        // The second vector is D⁻¹(A − D)D⁻¹b, from the entries within reach.
        for (at, _) in design.entries(row).filter(|entry| reach[entry.0]) {
            let others = matrix.entries(at).filter(|&(next, _)| next != at && is_cheap[next]);
            others.for_each(|(next, value)| second[next] += value * first[at] / diagonal[next]);
        }
        let (mut b1, mut b2, mut a11, mut a12) = (0.0, 0.0, 0.0, 0.0);
        for (at, b) in design.entries(row) {
            (b1, b2) = (b1 + b * first[at], b2 + b * second[at]);
            (a11, a12) = (a11 + first[at] * product(at, first), a12 + first[at] * product(at, second));
        }
        let met = support.iter().map(|&at| at as usize);
        let a22: f64 = met.clone().filter(|&at| second[at] != 0.0).map(|at| second[at] * product(at, second)).sum();
        let (c1, c2) = galerkin((b1, b2), (a11, a12, a22));
        for at in met {
            out.push(at as u32, c1 * std::mem::take(&mut first[at]) + c2 * std::mem::take(&mut second[at]));
        }
    })
}

/// Solves a 2 x 2 system, or its first equation alone where the second adds little but rounding.
fn galerkin((b1, b2): (f64, f64), (a11, a12, a22): (f64, f64, f64)) -> (f64, f64) {
    // b1 is what a11 would be without cancellation.
    let size = b1;
    if !(a11 > LEAST_ENERGY * size) {
        return (0.0, 0.0);
    }
    let rest = a22 - a12 * a12 / a11;
    let c2 = if rest > 1e-6 * a22 && rest > LEAST_ENERGY * size { (b2 - a12 * b1 / a11) / rest } else { 0.0 };
    ((b1 - a12 * c2) / a11, c2)
}
