//! The file formats of splitgauss: matrices, vectors and graphs in; arrays, tables and pictures out.
//!
//! Readers tell a format by its content, and bound their time and memory by what a file holds, not by what it
//! claims. They use rayon, so call them inside [`splitgauss::runtime::Runtime::run`]. An output appears under its
//! name only once it is complete.

mod chains;
mod column;
mod error;
mod graph;
mod limits;
mod market;
mod numpy;
mod output;
mod read;
mod source;
mod text;

pub use chains::{Seeding, run_chains, write_trace};
pub use error::{Error, Result};
pub use output::{ArrayWriter, check_table_writable, check_writable, write_npz, write_png, write_table};
pub use read::{read_graph, read_graph_within, read_matrix, read_matrix_within, read_vector, read_vector_within};
