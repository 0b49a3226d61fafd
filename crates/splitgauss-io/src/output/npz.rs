//! Several named arrays in one file.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::pending::Pending;
use super::value_count;
use crate::error::require;
use crate::{Result, numpy};

/// Writes float64 arrays, each a name, a shape and values in C order, as `numpy.savez` does.
pub fn write_npz(path: &Path, arrays: &[(&str, &[usize], &[f64])]) -> Result<()> {
    let (mut names, mut headers) = (HashSet::new(), Vec::new());
    for &(name, shape, values) in arrays {
        let (file, count) = (path.display(), values.len());
        require!(names.insert(name), "{file}: two arrays are named {name}");
        require!(value_count(shape)? == count, "{file}: array {name} has {count} values for shape {shape:?}");
        headers.push(numpy::header_of_reals(shape)?);
    }
    // Draws do not compress. Zip64 is always on, as in NumPy, so that arrays past 4 GiB take no path of their own.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let file = Pending::create(path)?.write(|out| {
        let mut zip = ZipWriter::new(out);
        for (&(name, _, values), header) in arrays.iter().zip(&headers) {
            zip.start_file(format!("{name}.npy"), options)?;
            zip.write_all(header)?;
            numpy::write_reals(&mut zip, values)?;
        }
        Ok(zip.finish().map(drop)?)
    })?;
    file.commit()
}
