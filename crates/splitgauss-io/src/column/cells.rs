//! Splitting a line into cells, and what a cell holds.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::text;

/// Separators, the least likely to mean something else first.
pub const SEPARATORS: [u8; 5] = *b";\t|, ";
/// How R, pandas and spreadsheets write a missing value, besides NaN and an empty cell.
const MISSING: [&[u8]; 7] = [b"NA", b"N/A", b"#N/A", b"<NA>", b"null", b"None", b"missing"];

/// Splits lines at one separator, minding quotes.
pub struct Splitter {
    reader: Reader,
    separator: u8,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    /// A splitter at `separator`. A run of spaces counts as one.
    pub fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { reader, separator, unquoted: Vec::new(), ends: Vec::new() }
    }

    /// The cells of a line, without their quotes and outer blanks.
    pub fn split<'a>(&'a mut self, line: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.ends.clear();
        self.ends.push(0);
        let text = if memchr::memchr2(self.separator, b'"', line).is_none() {
            self.ends.push(line.len());
            line
        } else {
            self.unquote(line);
            &self.unquoted
        };
        let cells = self.ends.windows(2).map(|range| text[range[0]..range[1]].trim_ascii());
        cells.filter(|cell| self.separator != b' ' || !cell.is_empty())
    }

    fn unquote(&mut self, mut line: &[u8]) {
        self.reader.reset();
        self.unquoted.resize(line.len() + 1, 0);
        let mut length = 0;
        loop {
            let (outcome, read, written) = self.reader.read_field(line, &mut self.unquoted[length..]);
            (line, length) = (&line[read..], length + written);
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => self.ends.push(length),
                ReadFieldResult::OutputFull | ReadFieldResult::End => break,
            }
        }
    }
}

/// Whether a cell stands for a missing value.
pub fn is_missing(cell: &[u8]) -> bool {
    cell.is_empty() || MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Whether a cell is a value or an attempt at one, such as `1.2.3`, `$5` or `#DIV/0!`, and so not a heading.
pub fn resembles_value(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let starts_with_digit = text.chars().find(|letter| letter.is_alphanumeric()).is_some_and(char::is_numeric);
    let has_word = cell.windows(4).any(|letters| letters.iter().all(u8::is_ascii_alphabetic));
    let is_spreadsheet_error = matches!(cell, [b'#', b'A'..=b'Z', .., b'!' | b'?']);
    let is_placeholder = matches!(cell, b"-" | b"." | b"?");
    (starts_with_digit && !has_word)
        || is_spreadsheet_error
        || is_placeholder
        || is_missing(cell)
        || text::real(cell).is_some()
}

/// The number in a cell that may have a decimal comma, and a minus sign from Unicode.
pub fn number(cell: &[u8]) -> Option<f64> {
    text::real(cell).or_else(|| text::real(str::from_utf8(cell).ok()?.replace(',', ".").replace('−', "-").as_bytes()))
}

/// What comes before and after the first `mark` in a cell, less any sign.
pub fn around(cell: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    let unsigned = cell.strip_prefix(b"-").or_else(|| cell.strip_prefix(b"+")).unwrap_or(cell);
    memchr::memchr(mark, unsigned).map(|at| (&unsigned[..at], &unsigned[at + 1..]))
}

/// Whether `mark` could separate thousands in a number, as in `1,234`.
pub fn could_group_thousands(cell: &[u8], mark: u8) -> bool {
    around(cell, mark).is_some_and(|(before, after)| {
        matches!(before, [b'1'..=b'9', rest @ ..] if rest.len() < 3)
            && after.len() == 3
            && after.iter().all(u8::is_ascii_digit)
    })
}
