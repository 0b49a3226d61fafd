//! Checked sparse matrices, their products and their orderings.

mod assemble;
mod compressed;
mod csr;
mod extended;
mod gram;
mod graph;
mod order;
mod product;
mod rearrange;
mod rows;
mod symmetric;
mod tiling;
mod triplets;
pub(crate) mod vector;

pub use assemble::RowWriter;
pub use csr::{Csr, Index};
pub use order::Order;
pub use product::Accumulator;
pub(crate) use rows::scattered;
pub(crate) use symmetric::is_exactly_symmetric;
pub use symmetric::{Symmetric, Triangle};
pub use tiling::Tiling;
