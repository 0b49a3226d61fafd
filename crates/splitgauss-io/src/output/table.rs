//! Named columns of one length.

use std::io::Write;
use std::path::Path;

use super::pending::Pending;
use super::{check_writable, csv, format_of, write_npz};
use crate::error::require;
use crate::{Result, numpy};

#[derive(Clone, Copy)]
enum Format {
    Csv,
    Npy,
    Npz,
}

const FORMATS: [(&str, Format); 3] = [("csv", Format::Csv), ("npy", Format::Npy), ("npz", Format::Npz)];

/// As [`check_writable`], and also fails unless [`write_table`] knows the extension.
pub fn check_table_writable(path: &Path) -> Result<()> {
    format_of(path, &FORMATS).and_then(|_| check_writable(path))
}

/// Writes columns as CSV with a header, as one `.npy` array of shape (rows, columns), or as `.npz` with an array each.
///
/// In CSV, a name that a spreadsheet would evaluate gets an apostrophe before it.
pub fn write_table(path: &Path, columns: &[(&str, &[f64])]) -> Result<()> {
    let format = format_of(path, &FORMATS)?;
    require!(!columns.is_empty(), "{}: a table needs a column", path.display());
    let (rows, width) = (columns[0].1.len(), columns.len());
    for (name, values) in columns {
        require!(values.len() == rows, "{}: column {name} has {} values, not {rows}", path.display(), values.len());
    }
    let cells = |row: usize| columns.iter().map(move |(_, values)| values[row]);
    match format {
        Format::Csv => Pending::create(path)?
            .write(|out| {
                csv::write_header(out, columns.iter().map(|&(name, _)| name))?;
                csv::write_values(out, (0..rows).flat_map(cells), 0, width)
            })?
            .commit(),
        Format::Npy => {
            let header = numpy::header_of_reals(&[rows, width])?;
            Pending::create(path)?
                .write(|out| {
                    out.write_all(&header)?;
                    (0..rows).flat_map(cells).try_for_each(|value| numpy::write_reals(out, &[value]))
                })?
                .commit()
        }
        Format::Npz => {
            let shape = &[rows][..];
            write_npz(path, &columns.iter().map(|&(name, values)| (name, shape, values)).collect::<Vec<_>>())
        }
    }
}
