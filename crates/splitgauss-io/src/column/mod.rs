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
    if sheet.len() == 1 && sheet.header().is_none() {
        let (line, row) = sheet.first_row();
        let cells: Vec<_> = splitter.split(row).collect();
        let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(1, |last| last + 1);
        cells.iter().take(filled).try_for_each(|cell| values.push(line, cell))?;
    } else {
        let column = value_column(&sheet, &mut splitter)?;
        for (line, row) in sheet.rows() {
            let cell = splitter.split(row).nth(column);
            let cell = cell.or(sheet::is_empty_cell(row).then_some(b""));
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
    let header_cells = sheet.header().map(|header| Splitter::new(b',').split(header).count());
    let all_numbers = with_comma()
        .all(|(row, (before, after))| !before.is_empty() && !after.is_empty() && cells::number(row).is_some());
    if !all_numbers || header_cells > Some(1) {
        return Ok(false);
    }
    // No program writes the whole numbers -0 and 05.
    let cannot_be_pairs = with_comma().count() < sheet.len()
        || with_comma().any(|(row, (_, after))| row.starts_with(b"-0,") || matches!(after, [b'0', _, ..]));
    let counts_rows = check_row_numbers(sheet, &mut Splitter::new(b','), 0).is_ok();
    if cannot_be_pairs || (header_cells.is_some() && !counts_rows) {
        return Ok(true);
    }
    let (line, row) = sheet.first_row();
    Err(malformed!(
        "line {line}: {} may be one number with a decimal comma or two columns; save one column with decimal points",
        excerpt(row)
    ))
}

/// Which cell of a row holds its value. Columns that are wholly empty, and one of labels, are passed over.
fn value_column(sheet: &Sheet, splitter: &mut Splitter) -> Result<usize> {
    match filled_columns(sheet, splitter)?[..] {
        [labels, values] => {
            if labels > 0 || !sheet.is_labelled() {
                check_row_numbers(sheet, splitter, labels)?;
            }
            Ok(values)
        }
        ref filled => {
            if let Some(line) = sheet.gap {
                return Err(malformed!(
                    "line {line}: a blank line may be a missing value or just a space; write NA there, or delete the line"
                ));
            }
            let (column, (line, row)) = (filled.first().copied().unwrap_or(0), sheet.first_row());
            let has_next = splitter.split(row).nth(column + 1).is_some();
            let next_name = sheet.header().and_then(|header| splitter.split(header).nth(column + 1));
            match next_name.filter(|name| has_next && !name.is_empty()) {
                Some(name) => Err(malformed!("line {line}: column {} has no values", excerpt(name))),
                None => Ok(column),
            }
        }
    }
}

/// The columns, two at most, that have something in them.
fn filled_columns(sheet: &Sheet, splitter: &mut Splitter) -> Result<Vec<usize>> {
    let mut filled = Vec::new();
    for (line, row) in sheet.rows() {
        for (column, _) in splitter.split(row).enumerate().filter(|(_, cell)| !cell.is_empty()) {
            if let Err(place) = filled.binary_search(&column) {
                require!(filled.len() < 2, "line {line}: {} {SEVERAL_COLUMNS}", excerpt(row));
                filled.insert(place, column);
            }
        }
    }
    Ok(filled)
}

/// Checks that a column counts the rows from 0 or 1.
fn check_row_numbers(sheet: &Sheet, splitter: &mut Splitter, column: usize) -> Result<()> {
    let mut base = None;
    for (position, (line, row)) in sheet.rows().enumerate() {
        let label = splitter.split(row).nth(column).and_then(text::whole);
        let expected = position + *base.get_or_insert(usize::from(label != Some(0)));
        require!(label == Some(expected), "line {line}: {} {SEVERAL_COLUMNS}", excerpt(row));
    }
    Ok(())
}

const SEVERAL_COLUMNS: &str =
    "has several columns; a vector is one column, with at most the row numbers, in order, before it";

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
