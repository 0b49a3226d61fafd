//! A precision is a sum: a sparse matrix, a low-rank part UᵀU, and terms known only by their products.

use std::borrow::Cow;
use std::sync::Arc;

use super::{LinearMap, MatrixFree};
use crate::error::require;

use crate::runtime::memory;

use crate::sparse::vector::add;
use crate::sparse::{Csr, Symmetric, Triangle};
use crate::{Error, Result};

/// Up to this many unknowns, a dense precision is small enough to hand out.
const MOST_WRITTEN_OUT: usize = 2048;

/// A precision as it is given, before any check.
#[derive(Clone, Default)]
pub struct Terms {
    /// The sparse part.
    pub sparse: Option<Csr>,
    /// U, whose rows may be dense, for a part UᵀU.
    pub low_rank: Option<Csr>,
    /// The parts that are known only by their products.
    pub matrix_free: Vec<MatrixFree>,
}

impl From<Csr> for Terms {
    fn from(matrix: Csr) -> Self {
        Self { sparse: Some(matrix), ..Self::default() }
    }
}

impl From<Arc<dyn LinearMap>> for Terms {
    fn from(map: Arc<dyn LinearMap>) -> Self {
        Self { matrix_free: vec![MatrixFree { map, weights: None }], ..Self::default() }
    }
}

/// A checked precision A.
#[derive(Clone)]
pub struct Precision {
    pub(super) size: usize,
    pub(super) sparse: Option<Arc<Symmetric>>,
    pub(super) low_rank: Option<Arc<Csr>>,
    pub(super) matrix_free: Vec<MatrixFree>,
}

impl Precision {
    /// Checks `terms`. Rows of zeros pass if the sparse part `may_be_singular`.
    pub(super) fn new(terms: Terms, triangle: Option<Triangle>, may_be_singular: bool) -> Result<Self> {
        let Terms { sparse, low_rank, matrix_free } = terms;
        let check = if may_be_singular || !matrix_free.is_empty() { semidefinite } else { Symmetric::new };
        let sparse = sparse.map(|matrix| check(matrix, triangle).map(Arc::new)).transpose()?;
        let size = sparse.as_ref().map(|matrix| matrix.size()).or(matrix_free.first().map(|term| term.map.shape().1));
        let size = size.unwrap_or(0);
        require!(size > 0, "the precision is empty (0 x 0)");
        matrix_free.iter().try_for_each(|term| term.check(size))?;
        if let Some(rows) = &low_rank {
            check_rows("the low-rank part", rows, size)?;
        }
        Ok(Self { size, sparse, low_rank: low_rank.map(Arc::new), matrix_free })
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The sparse part, with both halves. Inside a null space its diagonal may hold zeros.
    pub fn sparse(&self) -> Option<&Arc<Symmetric>> {
        self.sparse.as_ref()
    }

    /// The diagonal of the sparse part, which is empty if there is none.
    pub(super) fn sparse_diagonal(&self) -> &[f64] {
        self.sparse().map_or(&[], |matrix| matrix.diagonal())
    }

    /// U, for the part UᵀU.
    pub fn low_rank(&self) -> Option<&Csr> {
        self.low_rank.as_deref()
    }

    /// The parts that are known only by their products.
    pub fn matrix_free(&self) -> &[MatrixFree] {
        &self.matrix_free
    }

    /// The whole of A, if it is only a sparse matrix.
    pub fn matrix(&self) -> Result<&Arc<Symmetric>> {
        let whole = self.sparse().filter(|_| self.low_rank.is_none() && self.matrix_free.is_empty());
        whole.ok_or_else(|| {
            Error::Input("this needs the precision's entries, and it has a low-rank or matrix-free part".into())
        })
    }

    /// The entries of A, unless it has a matrix-free part, or a low-rank one too large to write out.
    pub fn entries(&self) -> Option<Cow<'_, Csr>> {
        let sparse: &Csr = self.sparse().filter(|_| self.matrix_free.is_empty())?;
        match self.low_rank() {
            None => Some(Cow::Borrowed(sparse)),
            Some(_) if self.size > MOST_WRITTEN_OUT => None,
            Some(rows) => Some(Cow::Owned(sparse.add(1.0, &rows.transpose().multiply(rows), 1.0))),
        }
    }

    /// A times each of the vectors laid end to end in `x`.
    pub fn apply(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut sum = memory::zeroed(x.len());
        for (x, sum) in x.chunks(self.size).zip(sum.chunks_mut(self.size)) {
            if let Some(matrix) = &self.sparse {
                add(sum, 1.0, &matrix.apply_extended(x));
            }
            if let Some(rows) = &self.low_rank {
                add(sum, 1.0, &rows.apply_transpose(&rows.apply(x)));
            }
        }
        self.matrix_free.iter().try_for_each(|term| term.apply(x).map(|image| add(&mut sum, 1.0, &image)))?;
        Ok(sum)
    }
}

/// As [`Symmetric::new`], letting rows of zeros pass.
fn semidefinite(matrix: Csr, triangle: Option<Triangle>) -> Result<Symmetric> {
    let n = matrix.rows();
    let is_zero = matrix.map_rows(|row| n == matrix.cols() && matrix.get(row, row) == 0.0);
    if !is_zero.contains(&true) {
        return Symmetric::new(matrix, triangle);
    }
    let patch = Csr::from_diagonal(&matrix.map_rows(|row| f64::from(u8::from(is_zero[row]))));
    let patched = Symmetric::new(matrix.add(1.0, &patch, 1.0), triangle)?;
    if let Some((i, j, value)) = patched.triplets().find(|&(i, j, value)| is_zero[i] && i != j && value != 0.0) {
        return Err(Error::NotPositiveDefinite(format!(
            "the precision is indefinite: diagonal entry ({i}, {i}) is 0 and entry ({i}, {j}) is {value}, counting from 0"
        )));
    }
    Ok(Symmetric::trusted(patched.filter(|i, j| !is_zero[i] && !is_zero[j])))
}

/// Checks that `rows` are finite, and act on `n` unknowns.
pub(super) fn check_rows(name: &str, rows: &Csr, n: usize) -> Result<()> {
    require!(rows.cols() == n, "{name} has {} columns, and the precision has {n} unknowns", rows.cols());
    if let Some((i, j, value)) = rows.triplets().find(|entry| !entry.2.is_finite()) {
        require!(false, "entry ({i}, {j}) of {name} is {value}, counting from 0");
    }
    Ok(())
}
