//! Sparse Cholesky factors, P A Pᵀ = L Lᵀ.
//!
//! [`Symbolic`] orders a pattern and lays its factor out in dense panels; [`Factor`] fills them in
//! and solves with them. Work is split by size alone, and every sum is taken in a fixed order, so
//! results have the same bits on any number of threads.

mod dense;
mod estimate;
mod fronts;
mod graph;
mod inverse;
mod layout;
mod numeric;
mod ordering;
mod pack;
mod repeated;
mod schedule;
mod solve;
mod symbolic;
mod tree;

pub use estimate::estimate;
pub use inverse::SelectedInverse;
pub use numeric::Factor;
pub use pack::{Pack, Quad};
pub use repeated::{OneByOne, Repeated, SideBySide};
pub use symbolic::{Cost, Symbolic};
