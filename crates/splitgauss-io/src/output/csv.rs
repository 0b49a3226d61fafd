//! The cells of a CSV file (RFC 4180, with LF line ends).

use std::io::{self, Write};

/// Writes values that go on from cell `position` of a table `width` cells wide, in the fewest digits that restore them.
pub fn write_values(
    out: &mut impl Write,
    values: impl Iterator<Item = f64>,
    position: usize,
    width: usize,
) -> io::Result<()> {
    let mut digits = zmij::Buffer::new();
    let mut column = position.checked_rem(width).unwrap_or(0);
    for value in values {
        column = if column + 1 == width { 0 } else { column + 1 };
        out.write_all(digits.format(value).as_bytes())?;
        out.write_all(if column == 0 { b"\n" } else { b"," })?;
    }
    Ok(())
}

/// Writes a line of names.
pub fn write_header<'a>(out: &mut impl Write, names: impl Iterator<Item = &'a str>) -> io::Result<()> {
    writeln!(out, "{}", names.map(text_cell).collect::<Vec<_>>().join(","))
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date. Quotes do not.
fn text_cell(name: &str) -> String {
    let is_evaluated = name.trim_start().starts_with(|first: char| "=+-@.".contains(first) || first.is_ascii_digit());
    let text = if is_evaluated { format!("'{name}") } else { name.to_owned() };
    let needs_quotes = text.is_empty() || text.contains([',', ';', '"', '\t', '\r', '\n']);
    if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
