//! Checked sparse matrices, their products and their orderings.

mod assemble;
mod csr;
mod product;
mod symmetric;

pub use assemble::RowWriter;
pub use csr::{Csr, Index};
pub use product::Accumulator;
pub use symmetric::{Symmetric, Triangle};
