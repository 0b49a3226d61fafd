//! The few primitives that touch the elements of a block. A device implements these and nothing else.
//!
//! Set-up runs on the host and hands its matrices to [`Backend`], which keeps them in its own form.

mod block;
pub mod cpu;
mod pointwise;
mod scalars;
mod scratch;

use std::sync::Arc;

pub use block::{Block, Storage, Term};
pub use pointwise::{Datum, Expansion, Family, Parameters, Pointwise, PointwiseSpec};
pub use scalars::{MOST_COLUMNS, Scalars};
pub use scratch::{Lease, Scratch};

use crate::Result;
use crate::factor::Factor;
use crate::noise::Noise;
use crate::sparse::{Csr, Order, Symmetric};

/// A place where blocks live and kernels run.
pub trait Backend: Send + Sync {
    /// What users call the device. Two back ends of one name sweep in one order.
    fn name(&self) -> &str;

    /// The narrowest width of block that holds `columns`, or else the widest.
    fn width_for(&self, columns: usize) -> usize;

    /// Whether blocks lie in this machine's own memory, which the Cholesky route needs.
    fn is_host(&self) -> bool {
        true
    }

    /// The columns to draw at once on `rows` unknowns, if more than [`MOST_COLUMNS`] would pay.
    ///
    /// Such a *wide* block has any multiple of four columns. It takes no dot product, and one coefficient for them all.
    fn wide_columns(&self, _rows: usize) -> Option<usize> {
        None
    }

    /// Under a finest level of `rows` unknowns, one of up to this many is better factored than swept.
    fn factored_rows(&self, _rows: usize) -> usize {
        0
    }

    /// Whether a cycle saved is worth a denser hierarchy, whatever that adds to set-up.
    fn wants_few_cycles(&self) -> bool {
        false
    }

    /// A new block of zeros, which is wide or has a width from [`Backend::width_for`].
    fn block(&self, rows: usize, width: usize) -> Result<Block>;

    /// The same with any contents, where zeros would cost a pass.
    fn room(&self, rows: usize, width: usize) -> Result<Block> {
        self.block(rows, width)
    }

    /// The numbering in which this device sweeps `matrix` best.
    fn order(&self, matrix: &Symmetric) -> Order;

    /// Takes a matrix for products.
    fn matrix(&self, matrix: Arc<dyn AsRef<Csr> + Send + Sync>) -> Result<Box<dyn Matrix>>;

    /// Takes a matrix for sweeps.
    fn level(&self, spec: LevelSpec) -> Result<Box<dyn Level>>;

    /// Takes a Cholesky factor for solves, in the factor's own order.
    fn triangle(&self, factor: Arc<Factor>) -> Result<Box<dyn Triangular>>;

    /// Takes the terms of a log-likelihood.
    fn pointwise(&self, spec: PointwiseSpec) -> Result<Box<dyn Pointwise>>;
}

/// A sparse matrix of any shape, on a device.
pub trait Matrix: Send + Sync {
    /// `y` ← M `x`.
    fn apply(&self, x: &Block, y: &mut Block);

    /// `y` ← M `x` for a square M, and each column's xᵀy.
    fn apply_with_energy(&self, x: &Block, y: &mut Block) -> Scalars {
        self.apply(x, y);
        x.dot(y)
    }

    /// Adds to each of `sums` the squares of its row's first `columns` entries in `target` − M `x`.
    fn add_misfit_squares(
        &self,
        x: &Block,
        target: &Block,
        columns: usize,
        sums: &mut [f64],
        scratch: &Scratch,
    ) -> Result<()> {
        let mut misfit = scratch.like(target)?;
        self.apply(x, &mut misfit);
        misfit.update(-1.0, 1.0, target);
        misfit.add_row_squares(columns, sums);
        Ok(())
    }
}

/// A Cholesky factor L, on a device.
pub trait Triangular: Send + Sync {
    /// `x` ← L⁻¹ `x`.
    fn solve_lower(&self, x: &mut Block);

    /// `x` ← L⁻ᵀ `x`.
    fn solve_transpose(&self, x: &mut Block);
}

/// What a [`Level`] is made from.
#[derive(Clone, Copy)]
pub struct LevelSpec<'a> {
    /// A = L + D + Lᵀ.
    pub matrix: &'a Symmetric,
    /// The relaxation ω, in (0, 2).
    pub omega: f64,
    /// For block sweeps, the first row of each diagonal block of D, and then the number of rows.
    pub block_starts: Option<&'a [usize]>,
    /// Whether rows must be swept exactly as they are numbered, which leaves threads nothing to share.
    pub keep_order: bool,
    /// P, if there is a coarser level.
    pub interpolation: Option<&'a Arc<Csr>>,
}

/// Where a sweep starts.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// At zero.
    Zero,
    /// At another block, which is left as it is.
    At(&'a Block),
    /// At what its output holds.
    InPlace,
}

impl<'a> From<Option<&'a Block>> for Start<'a> {
    fn from(block: Option<&'a Block>) -> Self {
        block.map_or(Self::Zero, Self::At)
    }
}

/// A symmetric matrix on a device, with its noisy SOR sweeps: (D/ω + L) x' = ((1/ω − 1) D − Lᵀ) x + b + ν,
/// where ν is N(0, (2/ω − 1) D) times the scale of `noise`. An absent `rhs` is b = 0.
///
/// Above a coarser level, and unless the order is to be kept, a device may choose its own ω and visit a row twice.
pub trait Level: Matrix {
    /// Sweeps forward into `x`. Then, given `coarse_rhs`, sets it to Pᵀ(b − A`x`).
    fn forward(
        &self,
        start: Start,
        rhs: Option<&Block>,
        x: &mut Block,
        noise: Noise,
        coarse_rhs: Option<&mut Block>,
        scratch: &Scratch,
    ) -> Result<()>;

    /// Adds P times `correction`, if given, to `x`. Then sweeps it in exactly the reverse order.
    fn backward(&self, correction: Option<&Block>, rhs: Option<&Block>, x: &mut Block, noise: Noise);
}
