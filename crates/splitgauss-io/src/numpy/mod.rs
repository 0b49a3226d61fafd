//! NumPy's `.npy` arrays (NEP 1), its `.npz` archives of them, and SciPy's sparse matrices inside those.

mod archive;
mod array;
mod header;
mod sparse;

pub use archive::Archive;
pub use array::{Array, write_reals};
pub use header::{MAGIC, header_of, header_of_reals};
pub use sparse::read_sparse;
