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
    /// The last line of text before the data.
    pub header: Option<Vec<u8>>,
    /// The first blank line that lies between the header or a row and the next row.
    pub gap: Option<usize>,
    text: Vec<u8>,
    /// Each row's line number, and its end in `text`.
    rows: Vec<(usize, usize)>,
}

impl Sheet {
    /// Reads a whole text.
    pub fn read(mut lines: Lines) -> Result<Self> {
        let (mut sheet, mut blank, mut headings, mut labelled) = (Self::default(), None, 0, false);
        while let Some((number, line)) = lines.next(sheet.rows.len())? {
            if is_blank(line) {
                blank = blank.or(Some(number));
            } else if is_comment(line) {
                continue;
            } else if sheet.rows.is_empty() && !labelled && is_heading(line) {
                headings += 1;
                require!(headings <= MOST_HEADINGS, "line {number}: {} {NO_COLUMN}", excerpt(line));
                (sheet.header, blank, labelled) = (Some(line.to_vec()), None, heads_labels(line));
            } else {
                let follows_text = sheet.header.is_some() || !sheet.rows.is_empty();
                sheet.gap = sheet.gap.or(blank.take().filter(|_| follows_text));
                blank = None;
                sheet.push(number, line).map_err(|error| error.on_line(number))?;
            }
        }
        match &sheet.header {
            _ if !sheet.rows.is_empty() => Ok(sheet),
            Some(header) => Err(malformed!("line {}: {} {NO_COLUMN}", lines.line_number(), excerpt(header))),
            None => Err(malformed!("the file holds no values")),
        }
    }

    /// Each row's line number and text.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[u8])> + Clone {
        self.rows.iter().scan(0, |start, &(line, end)| Some((line, &self.text[std::mem::replace(start, end)..end])))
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
        self.header.as_deref().is_some_and(heads_labels)
    }

    fn push(&mut self, number: usize, line: &[u8]) -> Result<()> {
        // Words alone are refused here, so that an endless run of them is never stored.
        let may_hold_value = line.iter().any(u8::is_ascii_digit)
            || line.split(|byte| SEPARATORS.contains(byte) || *byte == b'"').any(cells::resembles_value);
        require!(may_hold_value, "{} is not a number", excerpt(line));
        limits::make_room(&mut self.text, line.len())?;
        limits::make_room(&mut self.rows, 1)?;
        self.text.extend_from_slice(line);
        self.rows.push((number, self.text.len()));
        Ok(())
    }
}

const NO_COLUMN: &str = "is text, and no numbers have come; a vector is one column of numbers, with no names beside it";

/// A line of separators is a spreadsheet's empty row. A lone `""` is not: it is how pandas writes a missing value.
fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii() != b"\"\"" && line.iter().all(|byte| SEPARATORS.contains(byte) || *byte == b'"')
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

/// The separator of a line that is looked at alone.
fn splitter_for(line: &[u8]) -> Splitter {
    let not_space = SEPARATORS.into_iter().find(|&separator| separator != b' ' && line.contains(&separator));
    Splitter::new(not_space.unwrap_or(b','))
}

fn is_heading(line: &[u8]) -> bool {
    let mut splitter = splitter_for(line);
    let first_cell = splitter.split(line).find(|cell| !cell.is_empty());
    heads_labels(line) || first_cell.is_some_and(|cell| !cells::resembles_value(cell))
}

/// R and pandas leave the cell above the rows' labels empty, and pandas calls a column with no name `0`.
fn heads_labels(line: &[u8]) -> bool {
    let mut splitter = splitter_for(line);
    let mut cells = splitter.split(line);
    cells.next().is_some_and(<[u8]>::is_empty)
        && cells.next().is_some_and(|name| text::whole(name) == Some(0) || !cells::resembles_value(name))
}
