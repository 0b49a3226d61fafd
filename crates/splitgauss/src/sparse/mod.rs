//! Checked sparse matrices, their products and their orderings.

mod assemble;
mod csr;
mod extended;
mod graph;
mod order;
mod product;
mod rearrange;
mod symmetric;
mod tiling;
mod triplets;

pub use assemble::RowWriter;
pub use csr::{Csr, Index};
pub use order::Order;
pub use product::Accumulator;
pub use symmetric::{Symmetric, Triangle};
pub use tiling::Tiling;
