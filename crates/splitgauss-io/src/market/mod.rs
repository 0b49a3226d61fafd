//! Matrix Market (Boisvert, Pozo and Remington, 1996), with the `vector` object that other writers add.

mod block;
mod body;
mod header;

use splitgauss::sparse::{Csr, RowWriter};

use crate::Result;
use crate::error::malformed;
use crate::text::{self, Lines};

use block::Entries;
use header::Symmetry;
pub use header::{Header, starts_with_banner};

/// Reads the body as a matrix.
pub fn read_matrix(header: &Header, lines: Lines) -> Result<Csr> {
    let mut entries = body::read(header, lines)?;
    if header.layout.indices == 0 {
        return Ok(from_array(header, &entries.values));
    }
    if header.symmetry != Symmetry::General {
        check_one_triangle(header, &entries)?;
        mirror(&mut entries, if header.symmetry == Symmetry::Skew { -1.0 } else { 1.0 });
    }
    Ok(Csr::from_triplets(header.shape, &entries.rows, &entries.columns, &entries.values)?)
}

/// Reads the body of a file that has one row or one column.
pub fn read_vector(header: &Header, lines: Lines) -> Result<Vec<f64>> {
    let Entries { rows, columns, mut values } = body::read(header, lines)?;
    let length = header.shape.0 * header.shape.1;
    if header.layout.indices == 0 {
        // A skew-symmetric 1 x 1 array stores nothing.
        values.resize(length, 0.0);
        return Ok(values);
    }
    let mut vector = vec![0.0; length];
    for ((row, column), value) in rows.into_iter().zip(columns).zip(values) {
        vector[row.max(column) as usize] += value;
    }
    Ok(vector)
}

/// The words of a line, up to any comment.
fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    text::words(line).take_while(|word| !word.starts_with(b"%"))
}

/// An array goes down each column in turn; a symmetric one from the diagonal, and a skew one from below it.
fn from_array(header: &Header, values: &[f64]) -> Csr {
    let ((rows, cols), symmetry) = (header.shape, header.symmetry);
    // Entry (row, column) of a lower triangle of this side.
    let lower = |side: usize, row: usize, column: usize| values[column * side - column * (column + 1) / 2 + row];
    let value = |row: usize, column: usize| match symmetry {
        Symmetry::General => values[column * rows + row],
        Symmetry::Symmetric => lower(rows, row.max(column), row.min(column)),
        Symmetry::Skew if row == column => 0.0,
        Symmetry::Skew if row > column => lower(rows - 1, row - 1, column),
        Symmetry::Skew => -lower(rows - 1, column - 1, row),
    };
    let fill = |_: &mut (), row, out: &mut RowWriter| {
        let entries = (0..cols).map(|column| (column as u32, value(row, column)));
        entries.filter(|entry| entry.1 != 0.0).for_each(|(column, value)| out.push(column, value));
    };
    Csr::from_rows(rows, cols, |_| cols, || (), fill)
}

/// A symmetric file that stores both of a pair would have them doubled without a word.
fn check_one_triangle(header: &Header, Entries { rows, columns, values }: &Entries) -> Result<()> {
    let positions = || rows.iter().zip(columns);
    if positions().all(|(row, column)| row >= column) || positions().all(|(row, column)| row <= column) {
        return Ok(());
    }
    let stored = Csr::from_triplets(header.shape, rows, columns, values)?;
    let pair = stored.triplets().find(|&(row, column, _)| row < column && stored.get(column, row) != 0.0);
    pair.map_or(Ok(()), |(row, column, _)| {
        let (row, column) = (row + 1, column + 1);
        Err(malformed!(
            "entries ({row}, {column}) and ({column}, {row}) are both given, but a symmetric file stores one of each \
             pair; if it holds the whole matrix, end its banner with `general`"
        ))
    })
}

fn mirror(Entries { rows, columns, values }: &mut Entries, sign: f64) {
    for entry in 0..values.len() {
        let (row, column) = (rows[entry], columns[entry]);
        if row != column {
            rows.push(column);
            columns.push(row);
            values.push(sign * values[entry]);
        }
    }
}
