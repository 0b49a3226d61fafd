//! The user's own M, given by callbacks on whole vectors.

use std::fmt;
use std::sync::Arc;

use super::{Input, Operator, Preconditioner, Splitting, correct};
use crate::backend::{Block, Matrix, Scratch};
use crate::error::require;
use crate::noise::Noise;
use crate::sparse::Order;
use crate::sparse::vector::find_non_finite;
use crate::{Error, Result};

type Solve = dyn Fn(&[f64]) -> Result<Vec<f64>> + Send + Sync;
type Draw = dyn Fn(u64) -> Result<Vec<f64>> + Send + Sync;

/// A splitting given by a solve with M and, if it is to sample, a draw of its noise.
#[derive(Clone)]
pub struct Custom {
    solve: Arc<Solve>,
    noise: Option<Arc<Draw>>,
}

impl Custom {
    /// The splitting for which `solve` maps r to M⁻¹r.
    pub fn new(solve: impl Fn(&[f64]) -> Result<Vec<f64>> + Send + Sync + 'static) -> Self {
        Self { solve: Arc::new(solve), noise: None }
    }

    /// Makes it a sampler. `noise` maps a seed, which is new at each call, to a draw from N(0, Mᵀ + N).
    #[must_use]
    pub fn with_noise(self, noise: impl Fn(u64) -> Result<Vec<f64>> + Send + Sync + 'static) -> Self {
        Self { noise: Some(Arc::new(noise)), ..self }
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Custom").finish_non_exhaustive()
    }
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.solve, &other.solve) && self.noise.is_some() == other.noise.is_some()
    }
}

/// A [`Custom`] splitting of one matrix, in the caller's order.
pub struct CustomSplitting {
    /// The callbacks.
    pub custom: Custom,
    /// A.
    pub matrix: Box<dyn Matrix>,
}

/// Fills each column of `out` with what the callback called `name` returns for it.
fn fill_columns(name: &str, out: &mut Block, mut column: impl FnMut(usize) -> Result<Vec<f64>>) -> Result<()> {
    for at in 0..out.width() {
        let (values, n) = (column(at)?, out.rows());
        require!(values.len() == n, "the splitting's {name} returned {} numbers for {n} unknowns", values.len());
        if let Some(row) = find_non_finite(&values) {
            require!(false, "the splitting's {name} returned {} in entry {row}, counting from 0", values[row]);
        }
        out.upload(at, &values, &Order::NATURAL, None);
    }
    Ok(())
}

impl Operator for CustomSplitting {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        self.matrix.apply(x, y, scratch)
    }
}

impl Preconditioner for CustomSplitting {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        fill_columns("solve", out, |at| {
            scratch.watch().check()?;
            let r = r.column(at, &Order::NATURAL);
            if r.iter().all(|&value| value == 0.0) { Ok(r) } else { (self.custom.solve)(&r) }
        })
    }

    fn draw(&self, _: Noise, _: &mut Block, _: &Scratch) -> Result<()> {
        Err(Error::Input(
            "a custom splitting cannot precondition a proposal, which needs draws from N(0, inv(M)); Gibbs takes it"
                .into(),
        ))
    }
}

impl Splitting for CustomSplitting {
    fn step(&self, input: Input, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        if noise.is_off() {
            return correct(self, self, input, None, out, scratch);
        }
        let Some(draw) = &self.custom.noise else {
            return Err(Error::Input("a custom splitting needs its noise, N(0, M' + N), to sample".into()));
        };
        let mut drawn = scratch.like(out)?;
        fill_columns("noise", &mut drawn, |at| draw(noise.seed(at).0))?;
        drawn.combine(Some(noise.seed(0).1.into()), &[]);
        correct(self, self, input, Some(&drawn), out, scratch)
    }
}
