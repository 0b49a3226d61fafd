//! Outputs. Each is written beside its name, and takes that name only once it is complete.

mod array;
mod csv;
mod npz;
mod pending;
mod png;
mod table;

use std::path::Path;

pub use array::ArrayWriter;
pub use npz::write_npz;
pub(crate) use npz::{Values, write_arrays};
pub(crate) use pending::Pending;
pub use pending::check_writable;
pub use png::write_png;
pub use table::{check_table_writable, write_table};

use crate::Result;
use crate::error::malformed;

/// The format that a path's extension names, in any letter case.
fn format_of<F: Copy>(path: &Path, formats: &[(&str, F)]) -> Result<F> {
    let extension = path.extension().unwrap_or_default();
    let found = formats.iter().find(|(name, _)| extension.eq_ignore_ascii_case(name));
    found.map(|&(_, format)| format).ok_or_else(|| {
        let names: Vec<_> = formats.iter().map(|(name, _)| format!(".{name}")).collect();
        malformed!("{}: the name of this output must end in {}", path.display(), names.join(" or "))
    })
}

/// The number of values in an array of this shape.
fn value_count(shape: &[usize]) -> Result<usize> {
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    count.ok_or_else(|| malformed!("an array of shape {shape:?} is too large"))
}
