//! Telling the rows of data from the titles, header, comments and blank lines around them.

use super::cells::{self, SEPARATORS, Splitter};
use crate::error::{excerpt, malformed, require};
use crate::text::{self, Lines};
use crate::{Result, limits};

/// Titles and header together take at most this many lines. Comments do not count.
const MOST_HEADINGS: usize = 100;

/// The lines of a text that hold data. There is at least one.
#[derive(Default)]
pub struct Sheet {
    /// The last line of text before the data, and its number.
    header: Option<(usize, Vec<u8>)>,
    /// The first blank line that lies between the header or a row and the next row.
    pub gap: Option<usize>,
    text: Vec<u8>,
    /// Each row's line number, and its end in `text`.
    rows: Vec<(usize, usize)>,
}

impl Sheet {
    /// Reads a whole text.
    pub fn read(mut lines: Lines) -> Result<Self> {
        let (mut sheet, mut blank, mut headings) = (Self::default(), None, 0);
        while let Some((number, line)) = lines.next(sheet.rows.len())? {
            let (in_data, headed) = (!sheet.rows.is_empty(), sheet.header.is_some());
            // Under a title, `""` may be a spacing row as well as a missing value.
            if is_blank(line) && (!is_empty_cell(line) || (headed && !in_data)) {
                blank = blank.or(Some(number).filter(|_| in_data || headed));
            } else if is_comment(line) {
                require!(
                    in_data || !mentions_banner(line),
                    "line {number}: the Matrix Market banner is damaged or not first"
                );
            } else if !in_data && sheet.is_heading(line) {
                headings += 1;
                require!(headings <= MOST_HEADINGS, "line {number}: {} {NO_COLUMN}", excerpt(line));
                (sheet.header, blank) = (Some((number, line.to_vec())), None);
            } else {
                if !in_data {
                    sheet.settle_header(line)?;
                }
                sheet.gap = sheet.gap.or(blank.take());
                sheet.push(number, line).map_err(|error| error.on_line(number))?;
            }
        }
        match &sheet.header {
            _ if !sheet.rows.is_empty() => sheet.check_empty_header().map(|()| sheet),
            Some((number, header)) => Err(malformed!("line {number}: {} {NO_COLUMN}", excerpt(header))),
            None => Err(malformed!("the file holds no values")),
        }
    }

    /// The last line of text before the data.
    pub fn header(&self) -> Option<&[u8]> {
        self.header.as_ref().map(|(_, header)| &header[..])
    }

    /// Each row's line number and text.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[u8])> + Clone {
        self.rows.iter().scan(0, |start, &(line, end)| Some((line, &self.text[std::mem::replace(start, end)..end])))
    }

    /// The first row's line number and text.
    pub fn first_row(&self) -> (usize, &[u8]) {
        self.rows().next().unwrap_or_default()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether any row has this byte.
    pub fn contains(&self, byte: u8) -> bool {
        memchr::memchr(byte, &self.text).is_some()
    }

    /// Whether the header says that the first column holds the rows' labels.
    pub fn is_labelled(&self) -> bool {
        self.header().is_some_and(heads_labels)
    }

    fn is_heading(&self, line: &[u8]) -> bool {
        let [first, second] = leading_cells(line);
        let is_text = |cell: &[u8]| !cells::resembles_value(cell);
        match self.is_labelled() {
            true => first.is_empty() && is_text(&second),
            false => heads_labels(line) || is_text(if first.is_empty() { &second } else { &first }),
        }
    }

    /// The first row shows whether the line above it was a header, and not itself a value.
    fn settle_header(&mut self, first_row: &[u8]) -> Result<()> {
        let Some((number, header)) = self.header.clone() else { return Ok(()) };
        let [first, second] = leading_cells(&header);
        if first.is_empty() && cells::resembles_value(&second) && leading_cells(first_row)[0].is_empty() {
            self.header = None;
            return self.push(number, &header);
        }
        require!(
            !second.is_empty() || !text::words(&first).any(|word| cells::number(word).is_some_and(f64::is_finite)),
            "line {number}: {} may be a header or a value; start a header with #, or leave only the number",
            excerpt(&header)
        );
        Ok(())
    }

    /// Above numbers that count the rows, a lone `""` is as likely to be the empty header of their labels as a value.
    fn check_empty_header(&self) -> Result<()> {
        let (line, first) = self.first_row();
        let labels = self.rows().skip(1).map(|(_, row)| {
            row.split(|byte| SEPARATORS.contains(byte) || *byte == b'"')
                .find(|cell| !cell.is_empty())
                .and_then(text::whole)
        });
        let counts_from = |base: usize| labels.clone().eq((base..base + self.len() - 1).map(Some));
        require!(
            !(is_empty_cell(first) && self.len() > 2 && (counts_from(0) || counts_from(1))),
            "line {line}: `\"\"` may be a missing value or the empty header of row numbers; write NA or a name there"
        );
        Ok(())
    }

    fn push(&mut self, number: usize, line: &[u8]) -> Result<()> {
        // Words alone are refused here, so that an endless run of them is never stored.
        let may_hold_value = line.iter().any(u8::is_ascii_digit)
            || line.split(|byte| SEPARATORS.contains(byte) || *byte == b'"').any(cells::resembles_value);
        require!(may_hold_value, "{} is not a number", excerpt(line));
        limits::make_room(&mut self.text, line.len())?;
        limits::check_listed(self.rows.len() + 1)?;
        self.text.extend_from_slice(line);
        self.rows.push((number, self.text.len()));
        Ok(())
    }
}

const NO_COLUMN: &str = "is text, and no numbers have come; a vector is one column of numbers, with no names beside it";

/// A line of separators is a spreadsheet's empty row.
fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| SEPARATORS.contains(byte) || *byte == b'"')
}

/// A lone `""` is how pandas writes a missing value.
pub fn is_empty_cell(line: &[u8]) -> bool {
    line.trim_ascii() == b"\"\""
}

/// Read as a column, such a file would have its size taken for a value.
fn mentions_banner(line: &[u8]) -> bool {
    line.starts_with(b"%%MatrixMarket")
}

/// `#N/A`, `#DIV/0!` and the `####` of a narrow column stand where values were.
fn is_comment(line: &[u8]) -> bool {
    let first_cell = line.trim_ascii_start().split(|byte| SEPARATORS.contains(byte)).next().unwrap_or_default();
    match first_cell {
        [b'#', b'#', b'#', ..] => line.iter().any(u8::is_ascii_alphabetic),
        [b'#', b'A'..=b'Z', ..] => !cells::resembles_value(first_cell),
        [b'#' | b'%', ..] => true,
        _ => false,
    }
}

/// The first cell of a line that is looked at alone, and the next that is not empty.
fn leading_cells(line: &[u8]) -> [Vec<u8>; 2] {
    let not_space = SEPARATORS.into_iter().find(|&separator| separator != b' ' && line.contains(&separator));
    let mut splitter = Splitter::new(not_space.unwrap_or(b','));
    let mut cells = splitter.split(line);
    [cells.next(), cells.find(|cell| !cell.is_empty())].map(|cell| cell.unwrap_or_default().to_vec())
}

/// R and pandas leave the cell above the rows' labels empty, and pandas calls a column with no name `0`.
fn heads_labels(line: &[u8]) -> bool {
    let [first, name] = leading_cells(line);
    first.is_empty() && (name == b"0" || !cells::resembles_value(&name))
}
