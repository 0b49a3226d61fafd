//! Conditioning one step on rows R: constraints, which have no noise, and low-rank rows, whose noise is 1.
//!
//! With those variances in D, a step y of a splitting M − N of the sparse part becomes
//!
//! ```text
//! x = y + V Rᵀλ + Zᵀa,   where   R x + D λ = √g D z   and   Z (b + Rᵀλ) = 0
//! ```
//!
//! which is the step of (M + UᵀU) − N on the constraints: again a cycle, with no smaller l. Z holds the null
//! vectors that the rows determine. Each has a pivot row, and Y maps the pivots' misfits to them. The other
//! rows, less their share of the pivots, are blind to Z, and their misfits have covariance G.

use std::sync::Arc;

use super::loaded::{Map, Rows, precondition_vectors, weights};

use super::subspace::{Groups, Span, Touch};
use super::system::System;
use crate::backend::{Block, Lease, Scratch, Triangular};
use crate::factor::{Factor, Symbolic};
use crate::noise::Noise;
use crate::noise::probe;
use crate::runtime::memory;
use crate::sparse::{Csr, Order, Symmetric};
use crate::splitting::Preconditioner;
use crate::{Error, Result};

/// V Rᵀ is stored while it has at most this many entries for each unknown. Past that, V is applied again.
const MOST_STORED: usize = 24;
/// Colours that go through V at once.
const BATCH: usize = 8;
/// A row is stiff if it may shrink a variance by more than this, as one on a vague intercept does.
const STIFF: f64 = 1e6;

pub(super) struct Gain {
    rows: Rows,
    /// D.
    variances: Block,
    /// Yᵀ, with a row of zeros for each row that is no pivot.
    duals: Option<Rows>,
    /// A root's response to the rounding of one pass over the pivots can be large, so it takes two.
    passes: usize,
    pub blind: Option<Blind>,
}

/// The combinations of rows that are blind to the null space, in the order of G's factor.
pub(super) struct Blind {
    /// The combined rows.
    pub rows: Csr,
    /// The factor of G.
    pub factor: Arc<Factor>,
    /// The relative error that G's conditioning may cause.
    pub rounding: f64,
    is_stiff: bool,
    combinations: Rows,
    triangle: Box<dyn Triangular>,
    /// V times the combined rows.
    responses: Option<Map>,
}

/// The V that is being conditioned.
#[derive(Clone, Copy)]
pub(super) struct Inner<'a> {
    pub preconditioner: &'a dyn Preconditioner,
    pub order: &'a Order,
    /// What it does not mix.
    pub groups: &'a Groups,
    /// Whether it holds only up to the null space, as a cycle on a singular matrix does.
    pub is_singular: bool,
}

impl Gain {
    pub fn new(system: &System, rows: &Csr, inner: Inner, scratch: &Scratch) -> Result<Self> {
        let (backend, count) = (&**scratch.backend(), rows.rows());
        let exact = system.constraints.as_ref().map_or(0, Span::dimension);
        let variances: Vec<f64> = (0..count).map(|row| f64::from(u8::from(row >= exact))).collect();
        let touch = system.touch.as_ref().filter(|touch| inner.is_singular && !touch.pivots.is_empty());
        let mut is_pivot = vec![false; count];
        touch.iter().flat_map(|touch| &touch.pivots).for_each(|&row| is_pivot[row as usize] = true);
        let others: Vec<u32> = (0..count as u32).filter(|&row| !is_pivot[row as usize]).collect();
        let duals = touch.zip(system.null.as_ref()).map(|(touch, null)| duals(touch, null, count));
        let mut combinations = Csr::selection(&others, count);
        if let Some(duals) = &duals {
            combinations = combinations.add(1.0, &rows.pick_rows(&others).multiply(&duals.transpose()), -1.0);
        }
        let blind = (!others.is_empty()).then(|| Blind::new(system, rows, &combinations, &variances, inner, scratch));
        Ok(Self {
            rows: Rows::new(backend, rows, inner.order)?,
            variances: weights(backend, &variances, &Order::NATURAL)?,
            duals: duals.map(|duals| Rows::new(backend, &duals, inner.order)).transpose()?,
            passes: if system.description.root.is_some() { 2 } else { 1 },
            blind: blind.transpose()?,
        })
    }

    /// Whether [`Gain::balance`] has anything to do.
    pub fn takes_load(&self) -> bool {
        self.duals.is_some() || self.blind.as_ref().is_some_and(|blind| blind.is_stiff)
    }

    /// Moves onto the pivots whatever of `rhs` lies along the null vectors. The result is −λ so far.
    ///
    /// Stiff rows take their share too, since V's response to it would be so large that correcting it left only rounding.
    pub fn balance<'a>(
        &self,
        inner: &dyn Preconditioner,
        rhs: &mut Block,
        scratch: &'a Scratch,
    ) -> Result<Option<Lease<'a>>> {
        let load = self.load_pivots(rhs, scratch)?;
        let Some(blind) = self.blind.as_ref().filter(|blind| blind.is_stiff) else {
            return Ok(load);
        };
        let (mut response, mut targets) = (scratch.like(rhs)?, scratch.block(self.variances.rows(), rhs.width())?);
        inner.precondition(rhs, &mut response, scratch)?;
        targets.copy_from(load.as_deref());
        let weights = blind.weights(&*self.misfits(&response, &mut targets, scratch)?, scratch)?;
        let mut share = blind.combinations.back.times(&weights, scratch)?;
        self.rows.back.add_to(rhs, -1.0, &share, scratch)?;
        // The rounding of what was taken may be all that is left, and it too must be balanced.
        load.iter().chain(&self.load_pivots(rhs, scratch)?).for_each(|load| share.update(1.0, 1.0, load));
        Ok(Some(share))
    }

    fn load_pivots<'a>(&self, rhs: &mut Block, scratch: &'a Scratch) -> Result<Option<Lease<'a>>> {
        let mut total: Option<Lease<'a>> = None;
        for duals in self.duals.iter().cycle().take(self.passes) {
            let mut load = duals.across.times(rhs, scratch)?;
            self.rows.back.add_to(rhs, -1.0, &load, scratch)?;
            total.iter().for_each(|earlier| load.update(1.0, 1.0, earlier));
            total = Some(load);
        }
        Ok(total)
    }

    /// R `x` − D `targets`.
    fn misfits<'a>(&self, x: &Block, targets: &mut Block, scratch: &'a Scratch) -> Result<Lease<'a>> {
        targets.scale_rows(&self.variances);
        let mut misfits = self.rows.across.times(x, scratch)?;
        misfits.update(1.0, -1.0, targets);
        Ok(misfits)
    }

    /// Turns y into x. `load` comes from [`Gain::balance`], and `noise` is √g z.
    pub fn correct(
        &self,
        inner: &dyn Preconditioner,
        load: Option<&Block>,
        noise: Noise,
        x: &mut Block,
        scratch: &Scratch,
    ) -> Result<()> {
        // D (√g z − λ): what the rows are to equal.
        let mut targets = scratch.block(self.variances.rows(), x.width())?;
        targets.copy_from(load);
        if !noise.is_off() {
            targets.add_noise(Some(1.0), noise);
        }
        if let Some(blind) = &self.blind {
            let weights = blind.weights(&*self.misfits(x, &mut targets, scratch)?, scratch)?;
            let load = blind.combinations.back.times(&weights, scratch)?;
            if let Some(responses) = &blind.responses {
                responses.add_to(x, -1.0, &weights, scratch)?;
            } else {
                let mut response = scratch.like(x)?;
                inner.precondition(&*self.rows.back.times(&load, scratch)?, &mut response, scratch)?;
                x.update(1.0, -1.0, &response);
            }
            targets.update(1.0, 1.0, &load);
        }
        if let Some(duals) = &self.duals {
            let misfits = self.misfits(x, &mut targets, scratch)?;
            duals.back.add_to(x, -1.0, &misfits, scratch)?;
        }
        Ok(())
    }
}

fn duals(touch: &Touch, null: &Span, rows: usize) -> Csr {
    Csr::selection(&touch.pivots, rows).transpose().multiply(&touch.duals()).multiply(&null.rows)
}

impl Blind {
    /// G⁻¹ times the combined `misfits`.
    fn weights<'a>(&self, misfits: &Block, scratch: &'a Scratch) -> Result<Lease<'a>> {
        let mut weights = self.combinations.across.times(misfits, scratch)?;
        self.triangle.solve_lower(&mut weights);
        self.triangle.solve_transpose(&mut weights);
        Ok(weights)
    }

    fn new(
        system: &System,
        given: &Csr,
        combinations: &Csr,
        variances: &[f64],
        inner: Inner,
        scratch: &Scratch,
    ) -> Result<Self> {
        let (backend, watch) = (&**scratch.backend(), scratch.watch());
        let rows = combinations.multiply(given);
        let (through_v, responses) = respond(&rows, inner, scratch)?;
        let noisy = combinations.filter(|_, row| variances[row] > 0.0);
        let lower = through_v.add(1.0, &noisy.multiply(&noisy.transpose()).filter(|i, j| j <= i), 1.0);
        let covariance = Symmetric::from_lower(&lower);
        let symbolic = Arc::new(Symbolic::new(&covariance, watch)?);
        let factor = Arc::new(Factor::new(symbolic, &covariance, watch).map_err(|error| match error {
            Error::NotPositiveDefinite(_) => Error::NotPositiveDefinite(
                "the precision is indefinite or singular along its constraints or dense observations".into(),
            ),
            other => other,
        })?);
        let is_stiff = |row: usize| {
            let noise: f64 = noisy.row(row).1.iter().map(|weight| weight * weight).sum();
            let left = if noise > 0.0 { noise } else { least_left(&rows, row, system.diagonal()) };
            left > 0.0 && covariance.diagonal()[row] > STIFF * left
        };
        let picks = factor.symbolic().order();
        let order = Order::new(picks.to_vec());
        let responses = responses.map(|responses| Map::new(backend, responses.renumber(inner.order, &order)));
        Ok(Self {
            rows: rows.pick_rows(picks),
            rounding: loss(&covariance, &factor, &order),
            is_stiff: (0..rows.rows()).any(is_stiff),
            combinations: Rows::new(backend, &combinations.pick_rows(picks), &Order::NATURAL)?,
            triangle: backend.triangle(factor.clone())?,
            responses: responses.transpose()?,
            factor,
        })
    }
}

/// About the least variance that a constraint leaves to the vaguest of its terms: that of the others, given their neighbours.
fn least_left(rows: &Csr, row: usize, diagonal: &[f64]) -> f64 {
    let terms = rows.entries(row).map(|(at, value)| value * value / diagonal[at]);
    terms.fold((0.0, 0.0), |(most, others): (f64, f64), term| (most.max(term), others + most.min(term))).1
}

/// The lower half of R V Rᵀ, and V Rᵀ if it is small enough to keep.
fn respond(rows: &Csr, inner: Inner, scratch: &Scratch) -> Result<(Csr, Option<Csr>)> {
    let (n, count, groups, watch) = (rows.cols(), rows.rows(), inner.groups, scratch.watch());
    let colours = groups.colour(rows);
    let what = format!("conditioning on {} constraints or dense observations that all interact", colours.len());
    memory::ensure_fits(48.0 * (colours.len() as f64).powi(2), &what)?;
    watch.begin("conditioning", colours.len() as u64);
    let (mut entries, mut stored) = (Vec::new(), Some(Csr::from_entries((n, count), [])?));
    for colours in colours.chunks(BATCH) {
        let mut vectors = memory::zeroed::<f64>(n * colours.len());
        let mut owners = vec![vec![None; groups.count]; colours.len()];
        for ((colour, vector), owners) in colours.iter().zip(vectors.chunks_mut(n)).zip(&mut owners) {
            for &row in colour {
                rows.entries(row as usize).for_each(|(at, value)| vector[at] = value);
                groups.met_by(rows, row).for_each(|group| owners[group] = Some(row));
            }
        }
        precondition_vectors(inner.preconditioner, &mut vectors, (n, inner.order), scratch)?;
        let owned = |at: usize| {
            let group = groups.labels[at] as usize;
            owners.iter().zip(vectors.chunks(n)).filter_map(move |(owners, vector)| Some((owners[group]?, vector[at])))
        };
        let responses = Csr::from_rows(
            n,
            count,
            |at| owned(at).count(),
            || (),
            |(), at, out| {
                owned(at).for_each(|(row, value)| out.push(row, value));
                out.sort();
            },
        );
        entries.extend(rows.multiply(&responses).triplets().filter(|&(i, j, _)| j <= i));
        stored = stored.filter(|stored| stored.nnz() + responses.nnz() <= MOST_STORED * n);
        stored = stored.map(|stored| stored.add(1.0, &responses, 1.0));
        watch.advance(colours.len() as u64);
    }
    Ok((Csr::from_entries((count, count), entries)?, stored))
}

/// ε/ρ on the slowest vector of `matrix`, found by inverse iteration.
fn loss(matrix: &Symmetric, factor: &Factor, order: &Order) -> f64 {
    let roots = matrix.map_rows(|at| matrix.diagonal()[order.old(at)].sqrt());
    let mut x: Vec<f64> = probe(matrix.size(), 0).iter().zip(&roots).map(|(z, root)| z / root).collect();
    for _ in 0..2 {
        x.iter_mut().zip(&roots).for_each(|(x, root)| *x *= root * root);
        factor.solve_lower(&mut x, 1);
        factor.solve_transpose(&mut x, 1);
    }
    f64::EPSILON / matrix.relative_energy(&matrix.map_rows(|row| x[order.position(row)])).abs()
}
