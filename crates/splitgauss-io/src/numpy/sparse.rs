//! The five layouts that `scipy.sparse.save_npz` writes.
//!
//! Each array's shape is checked against the others' before it is read, and the values are read last.

use splitgauss::runtime::memory;
use splitgauss::sparse::Csr;

use super::Archive;
use crate::error::{excerpt, malformed, require};
use crate::{Result, limits};

type Shape = (usize, usize);

/// Bytes that an entry takes while a matrix is assembled: its value and indices, and its place in the result.
const MEMORY_AN_ENTRY: f64 = 48.0;

/// Reads the sparse matrix in an archive.
pub fn read_sparse(mut archive: Archive) -> Result<Csr> {
    require!(archive.contains("format"), "the archive holds no sparse matrix; save one with scipy.sparse.save_npz");
    let archive = &mut archive;
    let format = archive.read("format", |array| array.into_word())?;
    let sizes = integers(archive, "shape", &[2])?;
    let (Ok(rows), Ok(cols)) = (usize::try_from(sizes[0]), usize::try_from(sizes[1])) else {
        return Err(malformed!("the shape {sizes:?} is negative"));
    };
    let data_shape = archive.read("data", |array| Ok(array.shape().to_vec()))?;
    let stored = data_shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    limits::check_shape((rows, cols), stored)?;
    memory::ensure_fits(MEMORY_AN_ENTRY * stored as f64, "the matrix")?;
    match (&format[..], &data_shape[..]) {
        (b"csr", &[count]) => compressed(archive, (rows, cols), count),
        (b"csc", &[count]) => {
            Ok(compressed(archive, (cols, rows), count).map_err(|error| error.at("in the transpose"))?.transpose())
        }
        (b"coo", &[count]) => coordinates(archive, (rows, cols), count),
        (b"dia", &[count, length]) => diagonals(archive, (rows, cols), count, length),
        (b"bsr", &[count, height, width]) => blocks(archive, (rows, cols), count, (height, width)),
        _ => Err(malformed!(
            "format {} with data of shape {data_shape:?} is none of csr, csc, coo, dia and bsr",
            excerpt(&format)
        )),
    }
}

fn integers(archive: &mut Archive, name: &str, shape: &[usize]) -> Result<Vec<i64>> {
    archive.read(name, |array| {
        require!(array.shape() == shape, "its shape is {:?}, where the matrix needs {shape:?}", array.shape());
        array.into_integers()
    })
}

fn data(archive: &mut Archive) -> Result<Vec<f64>> {
    archive.read("data", |array| array.into_reals())
}

/// Where each of `rows` rows starts, and the indices of `count` entries.
fn pattern(archive: &mut Archive, rows: usize, count: usize) -> Result<(Vec<i64>, Vec<i64>)> {
    let starts = integers(archive, "indptr", &[rows + 1])?;
    require!(
        starts[0] == 0 && starts.is_sorted() && starts[rows] as u64 <= count as u64,
        "array `indptr` does not rise from 0 to at most {count}"
    );
    Ok((starts, integers(archive, "indices", &[count])?))
}

fn compressed(archive: &mut Archive, (rows, cols): Shape, count: usize) -> Result<Csr> {
    let (starts, columns) = pattern(archive, rows, count)?;
    Ok(Csr::from_compressed(cols, &starts, &columns, &data(archive)?)?)
}

fn coordinates(archive: &mut Archive, shape: Shape, count: usize) -> Result<Csr> {
    let (rows, columns) = if archive.contains("coords") {
        let mut rows = integers(archive, "coords", &[2, count])?;
        let columns = rows.split_off(count);
        (rows, columns)
    } else {
        (integers(archive, "row", &[count])?, integers(archive, "col", &[count])?)
    };
    Ok(Csr::from_triplets(shape, &rows, &columns, &data(archive)?)?)
}

/// Element j of a diagonal lies in column j. Those that fall outside the matrix are padding.
fn diagonals(archive: &mut Archive, (rows, cols): Shape, count: usize, length: usize) -> Result<Csr> {
    let (offsets, values) = (integers(archive, "offsets", &[count])?, data(archive)?);
    let entries = values.iter().enumerate().filter_map(|(position, &value)| {
        let (offset, column) = (offsets[position / length], position % length);
        let row = usize::try_from((column as i64).checked_sub(offset)?).ok()?;
        (row < rows && column < cols).then_some((row, column, value))
    });
    Ok(Csr::from_entries((rows, cols), entries)?)
}

fn blocks(archive: &mut Archive, (rows, cols): Shape, count: usize, (height, width): Shape) -> Result<Csr> {
    require!(
        rows.checked_rem(height) == Some(0) && cols.checked_rem(width) == Some(0),
        "blocks of {height} x {width} do not tile a {rows} x {cols} matrix"
    );
    let (starts, columns) = pattern(archive, rows / height, count)?;
    if let Some(column) = columns.iter().find(|&&column| column as u64 >= (cols / width) as u64) {
        return Err(malformed!("block column {column} is outside a matrix {} blocks wide", cols / width));
    }
    let (columns, values) = (&columns, &data(archive)?);
    let entries = starts.windows(2).enumerate().flat_map(|(block_row, range)| {
        (range[0] as usize..range[1] as usize).flat_map(move |block| {
            let (top, left, size) = (block_row * height, columns[block] as usize * width, height * width);
            (0..size).map(move |at| (top + at / width, left + at % width, values[block * size + at]))
        })
    });
    Ok(Csr::from_entries((rows, cols), entries)?)
}
