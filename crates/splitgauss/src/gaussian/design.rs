//! The linear maps through which a Gaussian is observed or summarised.

use std::sync::Arc;

use super::LinearMap;
use super::precision::check_rows;
use crate::Result;
use crate::error::require;
use crate::sparse::Csr;

/// A linear map B of the unknowns.
#[derive(Clone)]
pub enum Design {
    /// Its entries. A few dense rows are no burden.
    Sparse(Csr),
    /// Its products.
    MatrixFree(Arc<dyn LinearMap>),
}

impl From<Csr> for Design {
    fn from(rows: Csr) -> Self {
        Self::Sparse(rows)
    }
}

impl From<Arc<dyn LinearMap>> for Design {
    fn from(map: Arc<dyn LinearMap>) -> Self {
        Self::MatrixFree(map)
    }
}

impl Design {
    pub(super) fn rows(&self) -> usize {
        match self {
            Self::Sparse(rows) => rows.rows(),
            Self::MatrixFree(map) => map.shape().0,
        }
    }

    pub(super) fn checked(self, name: &str, n: usize) -> Result<Self> {
        match &self {
            Self::Sparse(rows) => check_rows(name, rows, n).map(|()| self),
            Self::MatrixFree(map) => {
                let (rows, cols) = map.shape();
                require!(cols == n, "{name} has {cols} columns, and the precision has {n} unknowns");
                if rows > 0 { Ok(self) } else { Csr::from_entries((0, n), []).map(Self::Sparse) }
            }
        }
    }

    pub(super) fn apply(&self, x: &[f64]) -> Result<Vec<f64>> {
        match self {
            Self::Sparse(rows) => Ok(rows.apply(x)),
            Self::MatrixFree(map) => map.times(x),
        }
    }

    pub(super) fn apply_transpose(&self, y: &[f64]) -> Result<Vec<f64>> {
        match self {
            Self::Sparse(rows) => Ok(rows.apply_transpose(y)),
            Self::MatrixFree(map) => map.transpose_times(y),
        }
    }

    /// Some rows, written out and laid end to end.
    pub(super) fn dense_rows(&self, rows: impl IntoIterator<Item = usize>) -> Result<Vec<f64>> {
        let (mut dense, mut unit) = (Vec::new(), vec![0.0; self.rows()]);
        for row in rows {
            unit[row] = 1.0;
            dense.extend(self.apply_transpose(&unit)?);
            unit[row] = 0.0;
        }
        Ok(dense)
    }
}
