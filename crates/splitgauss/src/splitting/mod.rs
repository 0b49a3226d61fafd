//! Splittings A = M − N. Without noise a step is a solver's; with noise N(0, Mᵀ + N) it is a sampler's.
//!
//! The traits are small so that wrong combinations do not compile: only a [`Cycle`] can be sampled
//! with Chebyshev acceleration.

mod cholesky;
mod custom;
mod jacobi;
mod multigrid;
mod reordered;
mod scheme;
mod sor;
mod ssor;

use std::sync::Arc;

pub use cholesky::Cholesky;
pub use custom::{Custom, CustomSplitting};
pub use jacobi::Jacobi;
pub use multigrid::{LevelSize, Multigrid};
pub(crate) use reordered::Reordered;
pub(crate) use scheme::significant;
pub use scheme::{Blocks, Relaxation, Scheme};
pub use sor::Sor;
pub use ssor::Ssor;

use crate::Result;
use crate::backend::{Block, Matrix, Scalars, Scratch};
use crate::noise::Noise;

/// A product with A.
pub trait Operator: Send + Sync {
    /// `y` ← A `x`.
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()>;

    /// `y` ← A `x`, and each column's xᵀy.
    fn apply_with_energy(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<Scalars> {
        self.apply(x, y, scratch).map(|()| x.dot(y))
    }
}

impl<M: Matrix + ?Sized> Operator for Box<M> {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        scratch.watch().check()?;
        Matrix::apply(&**self, x, y);
        Ok(())
    }

    fn apply_with_energy(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<Scalars> {
        scratch.watch().check().map(|()| Matrix::apply_with_energy(&**self, x, y))
    }
}

/// What a step acts on. Whatever is absent is zero, and costs nothing to read.
#[derive(Clone, Copy, Default)]
pub struct Input<'a> {
    /// The current iterate x.
    pub x: Option<&'a Block>,
    /// The right-hand side b.
    pub rhs: Option<&'a Block>,
}

/// One step of a solver or a sampler.
pub trait Splitting: Send + Sync {
    /// `out` ← M⁻¹(Nx + b + ν), with ν ~ N(0, Mᵀ + N) made from `noise`.
    fn step(&self, input: Input, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()>;
}

/// A symmetric positive definite V that is like A⁻¹.
pub trait Preconditioner: Send + Sync {
    /// `out` ← V `r`.
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()>;

    /// `out` ← N(0, V), made from `noise`.
    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()>;
}

/// `out` ← x + M⁻¹(b − Ax + `noise`): a step of any splitting, from a solve with its M.
fn correct(
    a: &dyn Operator,
    m: &dyn Preconditioner,
    input: Input,
    noise: Option<&Block>,
    out: &mut Block,
    scratch: &Scratch,
) -> Result<()> {
    let mut residual = scratch.like(out)?;
    input.x.map(|x| a.apply(x, &mut residual, scratch)).transpose()?;
    let keep = input.x.map(|_| (-1.0).into());
    match (input.rhs, noise) {
        (Some(b), Some(noise)) => residual.combine(keep, &[(1.0.into(), b), (1.0.into(), noise)]),
        (b, noise) => residual.combine(keep, b.or(noise).map(|term| (1.0.into(), term)).as_slice()),
    }
    m.precondition(&residual, out, scratch)?;
    if let Some(x) = input.x {
        out.update(1.0, 1.0, x);
    }
    Ok(())
}

/// The noise of a cycle's two passes, which are independent of each other.
#[derive(Clone, Copy, Debug)]
pub struct PassNoise<'a> {
    /// That of the forward pass.
    pub forward: Noise<'a>,
    /// That of the backward pass.
    pub backward: Noise<'a>,
}

impl<'a> PassNoise<'a> {
    /// No noise: the solver.
    pub const OFF: Self = Self { forward: Noise::OFF, backward: Noise::OFF };

    /// `noise`, with its variance multiplied by `f` in the forward pass and by `g` in the backward one.
    pub fn new(noise: Noise<'a>, f: f64, g: f64) -> Self {
        Self { forward: noise.child(0).scaled(f), backward: noise.child(1).scaled(g) }
    }
}

/// A forward pass followed by its exact adjoint. With V = M⁻¹, the spectrum of VA lies in (0, 1].
pub trait Cycle: Splitting + Preconditioner {
    /// The A that it splits.
    fn operator(&self) -> &dyn Operator;

    /// `out` ← x + V(b − Ax) + N(0, f (V − VAV) + g V), for the f and g of `noise`.
    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()>;
}

/// The A that a cycle splits, to be held on its own.
pub(crate) struct OperatorOf(pub Arc<dyn Cycle>);

impl Operator for OperatorOf {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        self.0.operator().apply(x, y, scratch)
    }
}

impl<C: Cycle> Splitting for C {
    fn step(&self, input: Input, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.cycle(input, PassNoise::new(noise, 1.0, 1.0), out, scratch)
    }
}

impl<C: Cycle> Preconditioner for C {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.cycle(Input { x: None, rhs: Some(r) }, PassNoise::OFF, out, scratch)
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.cycle(Input::default(), PassNoise::new(noise, 0.0, 1.0), out, scratch)
    }
}
