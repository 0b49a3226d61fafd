//! A system's small matrices on a device, in a route's order.

use std::sync::Arc;

use super::subspace::Span;
use super::{MatrixFree, Precision};
use crate::Result;
use crate::backend::{Backend, Block, Lease, Matrix, Scalars, Scratch, Triangular};
use crate::noise::Noise;
use crate::runtime::memory;
use crate::sparse::vector::add;
use crate::sparse::{Csr, Order};
use crate::splitting::{Operator, Preconditioner, Reordered};

/// What projection leaves of a column is rounding, if it is under this share of the column.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// A sparse matrix of any shape.
pub(super) struct Map {
    pub matrix: Box<dyn Matrix>,
    rows: usize,
}

impl Map {
    pub fn new(backend: &dyn Backend, matrix: Csr) -> Result<Self> {
        Ok(Self { rows: matrix.rows(), matrix: backend.matrix(Arc::new(matrix))? })
    }

    pub fn times<'a>(&self, x: &Block, scratch: &'a Scratch) -> Result<Lease<'a>> {
        let mut y = scratch.block(self.rows, x.width())?;
        Matrix::apply(&*self.matrix, x, &mut y);
        Ok(y)
    }

    /// `sum` ← `sum` + `scale` · M `x`.
    pub fn add_to(&self, sum: &mut Block, scale: f64, x: &Block, scratch: &Scratch) -> Result<()> {
        sum.update(1.0, scale, &*self.times(x, scratch)?);
        Ok(())
    }
}

/// Rows R, and their transpose.
pub(super) struct Rows {
    pub across: Map,
    pub back: Map,
}

impl Rows {
    /// Loads rows whose columns are to be numbered in `order`.
    pub fn new(backend: &dyn Backend, rows: &Csr, order: &Order) -> Result<Self> {
        let back = rows.transpose().renumber(order, &Order::NATURAL);
        Ok(Self { across: Map::new(backend, back.transpose())?, back: Map::new(backend, back)? })
    }
}

/// The orthogonal projection onto the subspace in which a Gaussian's centred draws lie.
pub struct Projector {
    rows: Rows,
    gram: Box<dyn Triangular>,
}

impl Projector {
    /// The projection off `span`, if there is one.
    pub(super) fn off(span: Option<&Span>, backend: &dyn Backend, order: &Order) -> Result<Option<Arc<Self>>> {
        let load = |span: &Span| {
            let (rows, gram) = (Rows::new(backend, &span.rows, order)?, backend.triangle(span.gram.clone())?);
            Ok(Arc::new(Self { rows, gram }))
        };
        span.map(load).transpose()
    }

    /// Projects each column of `x`.
    pub fn project(&self, x: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut products = self.rows.across.times(x, scratch)?;
        self.gram.solve_lower(&mut products);
        self.gram.solve_transpose(&mut products);
        self.rows.back.add_to(x, -1.0, &products, scratch)
    }

    /// Projects a residual, and zeroes each column of which only rounding is left. Conjugate gradients
    /// would take that remainder, which may lie outside the subspace, for a direction without curvature.
    pub fn clean(&self, residual: &mut Block, scratch: &Scratch) -> Result<()> {
        let before = residual.dot(residual);
        self.project(residual, scratch)?;
        let mut after = residual.dot(residual);
        if (0..residual.width()).any(|column| after[column] < 1e-6 * before[column]) {
            self.project(residual, scratch)?;
            after = residual.dot(residual);
            let is_kept = |column: usize| after[column] > ROUNDING * ROUNDING * before[column];
            residual.combine(Some(Scalars::from_fn(|column| f64::from(u8::from(is_kept(column))))), &[]);
        }
        Ok(())
    }
}

/// Products with a whole precision.
pub(super) struct Sum {
    sparse: Option<Reordered>,
    low_rank: Option<Rows>,
    matrix_free: Vec<MatrixFree>,
    order: Order,
}

impl Sum {
    pub fn new(backend: &dyn Backend, precision: &Precision, order: &Order) -> Result<Self> {
        Ok(Self {
            sparse: precision.sparse().map(|matrix| Reordered::new(matrix, order)),
            low_rank: precision.low_rank().map(|rows| Rows::new(backend, rows, order)).transpose()?,
            matrix_free: precision.matrix_free.clone(),
            order: order.clone(),
        })
    }

    fn sum_terms(&self, x: &[f64], sum: &mut [f64]) -> Result<()> {
        self.matrix_free[0].apply_into(x, sum)?;
        self.matrix_free[1..].iter().try_for_each(|term| term.apply(x).map(|image| add(sum, 1.0, &image)))
    }

    fn apply_matrix_free(&self, x: &Block, y: &mut Block) -> Result<()> {
        if let (Some(x), Some(y), true) = (x.as_vector(), y.as_vector_mut(), self.order.is_natural()) {
            return self.sum_terms(x, y);
        }
        let n = x.rows();
        let mut vectors = memory::zeroed(n * x.width());
        x.download(0, &mut vectors, &self.order, None);
        // A product may be dear, and a block's last columns are often only padding.
        let used = x.width() - vectors.rchunks(n).take_while(|vector| vector.iter().all(|&value| value == 0.0)).count();
        if used < x.width() {
            y.copy_from(None);
        }
        if used > 0 {
            let mut sum = memory::zeroed(used * n);
            self.sum_terms(&vectors[..used * n], &mut sum)?;
            y.upload(0, &sum, &self.order, None);
        }
        Ok(())
    }
}

impl Operator for Sum {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        scratch.watch().check()?;
        match &self.sparse {
            None => self.apply_matrix_free(x, y)?,
            Some(matrix) => {
                matrix.apply(x, y, scratch)?;
                if !self.matrix_free.is_empty() {
                    let mut rest = scratch.like(y)?;
                    self.apply_matrix_free(x, &mut rest)?;
                    y.update(1.0, 1.0, &rest);
                }
            }
        }
        if let Some(rows) = &self.low_rank {
            rows.back.add_to(y, 1.0, &*rows.across.times(x, scratch)?, scratch)?;
        }
        Ok(())
    }
}

/// One column that scales the rows of blocks.
pub(super) fn weights(backend: &dyn Backend, values: &[f64], order: &Order) -> Result<Block> {
    let mut block = backend.block(values.len(), 1)?;
    block.upload(0, values, order, None);
    Ok(block)
}

/// V = D⁻¹ for a positive diagonal D, in the caller's numbering.
pub(super) struct Diagonal {
    /// D⁻¹ and its root, unless D is the identity.
    scales: Option<[Block; 2]>,
}

impl Diagonal {
    pub const IDENTITY: Self = Self { scales: None };

    pub fn new(backend: &dyn Backend, diagonal: &[f64]) -> Result<Self> {
        if diagonal.iter().all(|&entry| entry == 1.0) {
            return Ok(Self::IDENTITY);
        }
        let power = |exponent: f64| {
            weights(backend, &diagonal.iter().map(|entry| entry.powf(exponent)).collect::<Vec<_>>(), &Order::NATURAL)
        };
        Ok(Self { scales: Some([power(-1.0)?, power(-0.5)?]) })
    }
}

impl Preconditioner for Diagonal {
    fn precondition(&self, r: &Block, out: &mut Block, _: &Scratch) -> Result<()> {
        out.copy_from(Some(r));
        self.scales.iter().for_each(|[inverse, _]| out.scale_rows(inverse));
        Ok(())
    }

    fn draw(&self, noise: Noise, out: &mut Block, _: &Scratch) -> Result<()> {
        out.add_noise(None, noise);
        self.scales.iter().for_each(|[_, root]| out.scale_rows(root));
        Ok(())
    }
}

/// V times each of the vectors laid end to end in `vectors`, which fit in one block.
pub(super) fn precondition_vectors(
    preconditioner: &dyn Preconditioner,
    vectors: &mut [f64],
    (n, order): (usize, &Order),
    scratch: &Scratch,
) -> Result<()> {
    let block = scratch.upload(n, vectors, order, None)?;
    let mut image = scratch.like(&block)?;
    preconditioner.precondition(&block, &mut image, scratch)?;
    image.download(0, vectors, order, None);
    Ok(())
}
