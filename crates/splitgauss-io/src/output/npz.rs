//! Several named arrays in one file.

use std::collections::HashSet;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::pending::Pending;
use super::value_count;
use crate::error::require;
use crate::{Result, numpy};

/// Writes float64 arrays, each a name, a shape and values in C order, as `numpy.savez` does.
pub fn write_npz(path: &Path, arrays: &[(&str, &[usize], &[f64])]) -> Result<()> {
    write_arrays(
        path,
        &arrays.iter().map(|&(name, shape, values)| (name, shape, Values::Reals(values))).collect::<Vec<_>>(),
    )
}

/// The elements of an array.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Reals(&'a [f64]),
    Integers(&'a [i64]),
    Flags(&'a [bool]),
}

impl<'a> Values<'a> {
    /// NumPy's name for their kind, their number, and their bytes.
    fn parts(self) -> (&'static str, usize, &'a [u8]) {
        match self {
            Self::Reals(values) => ("f8", values.len(), bytemuck::cast_slice(values)),
            Self::Integers(values) => ("i8", values.len(), bytemuck::cast_slice(values)),
            Self::Flags(values) => ("b1", values.len(), bytemuck::cast_slice(values)),
        }
    }
}

/// As [`write_npz`], for elements of several kinds.
pub fn write_arrays(path: &Path, arrays: &[(&str, &[usize], Values)]) -> Result<()> {
    let (mut names, mut headers) = (HashSet::new(), Vec::new());
    for &(name, shape, values) in arrays {
        let (file, (kind, count, _)) = (path.display(), values.parts());
        require!(names.insert(name), "{file}: two arrays are named {name}");
        require!(value_count(shape)? == count, "{file}: array {name} has {count} values for shape {shape:?}");
        headers.push(numpy::header_of(kind, shape)?);
    }
    // Draws do not compress. Zip64 is always on, as in NumPy, so that arrays past 4 GiB take no path of their own.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let file = Pending::create(path)?.write(|out| {
        let mut zip = ZipWriter::new(Deferred { out, position: 0, end: 0, outcome: Ok(()) });
        for (&(name, _, values), header) in arrays.iter().zip(&headers) {
            zip.start_file(format!("{name}.npy"), options)?;
            zip.write_all(header)?;
            zip.write_all(values.parts().2)?;
        }
        zip.finish()?.outcome
    })?;
    file.commit()
}

/// Keeps a file's first error for the end. A `ZipWriter` that meets one prints to standard error as it is dropped.
struct Deferred<W> {
    out: W,
    position: u64,
    end: u64,
    outcome: io::Result<()>,
}

impl<W> Deferred<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = action(&mut self.out);
        }
    }
}

impl<W: Write> Write for Deferred<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Deferred<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.attempt(|out| out.seek(to).map(drop));
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
