//! Neighbour graphs, as symmetric adjacency matrices.

mod lists;

use splitgauss::sparse::Csr;

use crate::Result;
pub use lists::read_lists;

/// Drops the diagonal of a matrix of weights, and makes each edge go both ways. Messages count from 1, as files do.
pub fn adjacency(weights: Csr) -> Result<Csr> {
    Ok(splitgauss::model::adjacency(weights, 1)?)
}
