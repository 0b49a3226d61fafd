//! An array that is written piece by piece.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::pending::Pending;
use super::{csv, format_of, value_count};
use crate::error::require;
use crate::{Error, Result, numpy};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Csv,
}

/// Streams an array to `.npy` (float64) or CSV. The file appears at [`finish`](Self::finish), or not at all.
pub struct ArrayWriter {
    /// Gone once a write has failed.
    file: Option<Pending>,
    path: PathBuf,
    format: Format,
    /// Values on a line of CSV.
    width: usize,
    written: usize,
    count: usize,
}

impl ArrayWriter {
    /// Starts an array in the format that the extension names, and fails at once if it cannot be written there.
    ///
    /// CSV has one value a line for one dimension, and one row a line for two. `.npy` takes any number of dimensions.
    pub fn create(path: &Path, shape: &[usize]) -> Result<Self> {
        let format = format_of(path, &[("npy", Format::Npy), ("csv", Format::Csv)])?;
        let (name, count) = (path.display(), value_count(shape)?);
        require!(format == Format::Npy || shape.len() <= 2, "{name}: CSV cannot hold shape {shape:?}; use .npy");
        let header = if format == Format::Npy { numpy::header_of_reals(shape)? } else { Vec::new() };
        let file = Some(Pending::create(path)?.write(|out| out.write_all(&header))?);
        Ok(Self { file, path: path.to_owned(), format, width: shape.get(1).copied().unwrap_or(1), written: 0, count })
    }

    /// Appends values, row after row. A call need not end where a row does.
    pub fn write(&mut self, values: &[f64]) -> Result<()> {
        let (file, total, count) = (self.take_file()?, self.written + values.len(), self.count);
        require!(total <= count, "{}: {total} values were given for an array of {count}", self.path.display());
        self.file = Some(file.write(|out| match self.format {
            Format::Npy => numpy::write_reals(out, values),
            Format::Csv => csv::write_values(out, values.iter().copied(), self.written, self.width),
        })?);
        self.written = total;
        Ok(())
    }

    /// Puts the file in place, provided that the array is full.
    pub fn finish(mut self) -> Result<()> {
        let (file, total, count) = (self.take_file()?, self.written, self.count);
        require!(total == count, "{}: only {total} values were given for an array of {count}", self.path.display());
        file.commit()
    }

    fn take_file(&mut self) -> Result<Pending> {
        self.file.take().ok_or_else(|| Error::unwritable(&self.path, "an earlier write failed"))
    }
}
