//! One column of numbers, as programs and spreadsheets save it. What can be read in two ways is refused.

mod cells;
mod sheet;

use crate::Result;
use crate::error::{excerpt, malformed, require};
use crate::text::{self, Lines};
use cells::{SEPARATORS, Splitter};
use sheet::Sheet;

/// Reads the column, with NaN for a missing value.
pub fn read(lines: Lines) -> Result<Vec<f64>> {
    let sheet = Sheet::read(lines)?;
    let separator = separator(&sheet)?;
    let mut splitter = Splitter::new(separator);
    let mut values = Values::default();
    if sheet.len() == 1 && sheet.header.is_none() {
        for (line, row) in sheet.rows() {
            let cells: Vec<_> = splitter.split(row).collect();
            let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(1, |last| last + 1);
            cells.iter().take(filled).try_for_each(|cell| values.push(line, cell))?;
        }
    } else {
        let column = value_column(&sheet, &mut splitter)?;
        for (line, row) in sheet.rows() {
            let cell = splitter.split(row).nth(column);
            let cell = cell.or((row.trim_ascii() == b"\"\"").then_some(b""));
            values.push(line, cell.ok_or_else(|| malformed!("line {line}: {} has too few cells", excerpt(row)))?)?;
        }
    }
    values.finish(separator)
}

fn separator(sheet: &Sheet) -> Result<u8> {
    for separator in SEPARATORS {
        if sheet.contains(separator) && !(separator == b',' && has_decimal_commas(sheet)?) {
            return Ok(separator);
        }
    }
    Ok(b' ')
}

/// With one column there is no semicolon to show that `1,5` is a number and not two.
fn has_decimal_commas(sheet: &Sheet) -> Result<bool> {
    let with_comma =
        || sheet.rows().filter_map(|(_, row)| Some((row.trim_ascii(), cells::around(row.trim_ascii(), b',')?)));
    let header_cells = sheet.header.as_ref().map(|header| Splitter::new(b',').split(header).count());
    let all_numbers = with_comma()
        .all(|(row, (before, after))| !before.is_empty() && !after.is_empty() && cells::number(row).is_some());
    if !all_numbers || header_cells > Some(1) {
        return Ok(false);
    }
    // No program writes the whole numbers -0 and 05.
    let cannot_be_pairs = with_comma().count() < sheet.len()
        || with_comma().any(|(row, (_, after))| row.starts_with(b"-0,") || matches!(after, [b'0', _, ..]));
    let first_cells = with_comma().map(|(row, _)| row.split(|&byte| byte == b',').next().and_then(text::whole));
    let counts_rows = first_cells.enumerate().all(|(position, label)| is_row_number(position, label));
    if cannot_be_pairs || (header_cells.is_some() && !counts_rows) {
        return Ok(true);
    }
    let (line, row) = sheet.rows().next().unwrap_or_default();
    Err(malformed!(
        "line {line}: {} may be one number with a decimal comma or two columns; save one column with decimal points",
        excerpt(row)
    ))
}

fn is_row_number(position: usize, label: Option<usize>) -> bool {
    label == Some(position) || label == Some(position + 1)
}

/// Which cell of a row holds its value. Columns that are wholly empty, and one of labels, are passed over.
fn value_column(sheet: &Sheet, splitter: &mut Splitter) -> Result<usize> {
    let (mut first, mut second) = (usize::MAX, None);
    for (line, row) in sheet.rows() {
        for (column, _) in splitter.split(row).enumerate().filter(|(_, cell)| !cell.is_empty()) {
            if first == usize::MAX {
                first = column;
            } else if column != first && second.get_or_insert((column, line, row)).0 != column {
                return Err(malformed!("line {line}: {} {SEVERAL_COLUMNS}", excerpt(row)));
            }
        }
    }
    let Some((other, line, row)) = second else {
        if let Some(line) = sheet.gap {
            return Err(malformed!(
                "line {line}: a blank line may be a missing value or just a space; write NA there, or delete the line"
            ));
        }
        return Ok(if sheet.is_labelled() {
            1
        } else if first == usize::MAX {
            0
        } else {
            first
        });
    };
    let (labels, mut base) = (first.min(other), None);
    let numbered = sheet.rows().enumerate().all(|(position, (_, row))| {
        let label = splitter.split(row).nth(labels).and_then(text::whole);
        is_row_number(position, label) && label == Some(position + *base.get_or_insert(label.unwrap_or(0)))
    });
    require!(numbered || (sheet.is_labelled() && labels == 0), "line {line}: {} {SEVERAL_COLUMNS}", excerpt(row));
    Ok(first.max(other))
}

const SEVERAL_COLUMNS: &str = "has several columns; a vector is one column, with at most the row numbers before it";

/// The values so far, and what they have shown about the decimal mark.
#[derive(Default)]
struct Values {
    values: Vec<f64>,
    mark: Option<Mark>,
}

/// The decimal mark, and where it was first seen.
struct Mark {
    byte: u8,
    line: usize,
    cell: String,
    could_group_thousands: bool,
}

impl Values {
    fn push(&mut self, line: usize, cell: &[u8]) -> Result<()> {
        let value = cells::number(cell).or_else(|| cells::is_missing(cell).then_some(f64::NAN));
        self.values.push(value.ok_or_else(|| {
            malformed!("line {line}: {} is not a plain number, free of units and thousands separators", excerpt(cell))
        })?);
        if let Some(&byte) = cell.iter().find(|byte| b".,".contains(byte)) {
            let mark =
                self.mark.get_or_insert_with(|| Mark { byte, line, cell: excerpt(cell), could_group_thousands: true });
            require!(
                byte == mark.byte,
                "line {line}: {} and {} on line {} mix commas and points; save without thousands separators",
                excerpt(cell),
                mark.cell,
                mark.line
            );
            mark.could_group_thousands = mark.could_group_thousands && cells::could_group_thousands(cell, byte);
        }
        Ok(())
    }

    /// Semicolons go with decimal commas, and other separators with points. The other mark has to prove itself.
    fn finish(self, separator: u8) -> Result<Vec<f64>> {
        let usual = if separator == b';' { b',' } else { b'.' };
        if let Some(Mark { line, cell, .. }) = self.mark.filter(|mark| mark.byte != usual && mark.could_group_thousands)
        {
            return Err(malformed!(
                "line {line}: the mark in {cell} may separate decimals or thousands; save one column with decimal \
                 points and no thousands separators"
            ));
        }
        Ok(self.values)
    }
}
