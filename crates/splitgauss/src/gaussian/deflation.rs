//! The slow modes of a field with several fixed effects: an effect rises, and the field falls to make up for it.
//!
//! They span the columns of A⁻¹ for the dense rows. With Z an A-orthonormal basis of roughly those columns, an exact
//! step along Z goes before the cycle and after it, with the noise of the forward and of the backward pass:
//!
//! ```text
//! x' = x + Z (Zᵀ(b − Ax) + z)
//! ```
//!
//! That is a cycle for any such Z, with no smaller l.

use std::sync::Arc;

use super::action::Action;
use super::loaded::{Map, Rows};

use crate::backend::{Block, MOST_COLUMNS, Scratch};
use crate::coarsen::Profile;
use crate::noise::Noise;
use crate::runtime::memory;
use crate::sparse::vector::{dot, orthogonalise};
use crate::sparse::{Csr, Order, Symmetric};
use crate::splitting::{Cycle, Input, Operator, PassNoise};
use crate::{Error, Result};

/// A solve ends at this rᵀVr, which starts at about 1 or more.
const SOLVED: f64 = 1e-3;
const MOST_ITERATIONS: usize = 200;
/// Each effect adds about as much to a cycle as the field itself.
const MOST_EFFECTS: usize = 64;
/// An effect is slow if its variance is this many times what one cycle gives it.
const SLOW: f64 = 4.0;

pub(super) struct Deflated {
    inner: Arc<dyn Cycle>,
    /// Zᵀ.
    basis: Rows,
    /// ZᵀA.
    coordinates: Map,
}

impl Deflated {
    /// `inner` without those modes, if it has them. Coarsening sees to a lone intercept, and to crossed designs.
    pub fn around(
        inner: Arc<dyn Cycle>,
        matrix: &Symmetric,
        order: &Order,
        tol: f64,
        scratch: &Scratch,
    ) -> Result<Option<Self>> {
        let n = matrix.size();
        let effects: Vec<usize> = (0..n).filter(|&row| matrix.is_dense_row(row)).collect();
        if !(2..=MOST_EFFECTS).contains(&effects.len()) || Profile::of(matrix).is_crossed() {
            return Ok(None);
        }
        memory::ensure_fits(96.0 * n as f64 * effects.len() as f64, "the fixed effects' slow modes")?;
        let (action, mut columns, mut is_any_slow) = (Action::plain(inner.clone()), Vec::new(), false);
        for effects in effects.chunks(MOST_COLUMNS) {
            match solve_roughly(&action, matrix, effects, order, &mut columns, scratch) {
                Ok(is_slow) => is_any_slow |= is_slow,
                // The survey says better what is wrong with the matrix.
                Err(Error::NotPositiveDefinite(_) | Error::Convergence(_)) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        if !is_any_slow {
            return Ok(None);
        }
        let (mut directions, mut images) = (Vec::new(), Vec::new());
        for mut x in columns {
            // Little of x may be left, so a second pass removes the rounding of the first.
            (0..2).for_each(|_| orthogonalise(&mut x, &directions, &images));
            let is_accurate = tol * matrix.relative_energy(&x) > f64::EPSILON;
            if !is_accurate {
                return Ok(None);
            }
            let mut image = matrix.apply_extended(&x);
            let scale = dot(&x, &image).sqrt().recip();
            x.iter_mut().chain(&mut image).for_each(|value| *value *= scale);
            directions.push(x);
            images.push(image);
        }
        let backend = &**scratch.backend();
        let basis = Rows::new(backend, &Csr::from_dense(effects.len(), n, &directions.concat())?, order)?;
        let images = Csr::from_dense(effects.len(), n, &images.concat())?.renumber(&Order::NATURAL, order);
        Ok(Some(Self { inner, basis, coordinates: Map::new(backend, images)? }))
    }

    fn step_along(&self, rhs: Option<&Block>, noise: Noise, x: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut excess = self.coordinates.times(x, scratch)?;
        if let Some(rhs) = rhs {
            excess.update(1.0, -1.0, &*self.basis.across.times(rhs, scratch)?);
        }
        if !noise.is_off() {
            excess.add_noise(Some(1.0), noise);
        }
        self.basis.back.add_to(x, -1.0, &excess, scratch)
    }
}

/// Adds roughly the columns of A⁻¹ for `effects` to `solutions`, and tells whether any of them is slow.
fn solve_roughly(
    action: &Action,
    matrix: &Symmetric,
    effects: &[usize],
    order: &Order,
    solutions: &mut Vec<Vec<f64>>,
    scratch: &Scratch,
) -> Result<bool> {
    let (n, count) = (matrix.size(), effects.len());
    let mut columns = memory::zeroed::<f64>(n * count);
    for (column, &row) in columns.chunks_mut(n).zip(effects) {
        column[row] = matrix.diagonal()[row].sqrt();
    }
    let mut cg = action.start(scratch.upload(n, &columns, order, None)?, scratch)?;
    action.advance(&mut cg, scratch)?;
    let after_one_cycle = cg.rz;
    while cg.iterations < MOST_ITERATIONS && (0..count).any(|column| cg.rz[column] > SOLVED) {
        action.advance(&mut cg, scratch)?;
    }
    solutions.extend((0..count).map(|column| cg.solution().column(column, order)));
    Ok((0..count).any(|column| cg.energy[column] >= SLOW * after_one_cycle[column]))
}

impl Cycle for Deflated {
    fn operator(&self) -> &dyn Operator {
        self.inner.operator()
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut start = scratch.like(out)?;
        start.copy_from(input.x);
        self.step_along(input.rhs, noise.forward.child(1), &mut start, scratch)?;
        let own = PassNoise { forward: noise.forward.child(0), backward: noise.backward.child(0) };
        self.inner.cycle(Input { x: Some(&*start), rhs: input.rhs }, own, out, scratch)?;
        self.step_along(input.rhs, noise.backward.child(1), out, scratch)
    }
}
