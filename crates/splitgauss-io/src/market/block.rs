//! Parsing one block of whole lines into entries.

use super::header::{Header, Layout};
use crate::Result;
use crate::error::{excerpt, malformed, require};
use crate::text;

/// Stored entries in file order, with indices from 0. An array has values only.
#[derive(Default)]
pub struct Entries {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

/// Indices from 0, and a value.
type Entry = ([u32; 2], f64);

/// Lines of the body, and what they hold. Its buffers serve for block after block.
#[derive(Default)]
pub struct Block {
    pub text: Vec<u8>,
    pub entries: Entries,
    /// Lines parsed, the faulty one included.
    pub lines: usize,
}

impl Block {
    /// Parses the text, which may hold up to `room` entries.
    pub fn parse(&mut self, header: &Header, room: usize) -> Result<()> {
        match header.layout.indices {
            0 => self.parse_lines::<0>(header, room),
            1 => self.parse_lines::<1>(header, room),
            _ => self.parse_lines::<2>(header, room),
        }
    }

    fn parse_lines<const INDICES: usize>(&mut self, header: &Header, room: usize) -> Result<()> {
        let Entries { rows, columns, values } = &mut self.entries;
        rows.clear();
        columns.clear();
        values.clear();
        self.lines = 0;
        let mut rest = &self.text[..];
        while !rest.is_empty() {
            self.lines += 1;
            let entry;
            (entry, rest) = match plain_entry::<INDICES>(rest, header) {
                Some((entry, rest)) => (Some(entry), rest),
                None => {
                    let (line, rest) = text::split_line(rest);
                    (any_entry(line, header)?, rest)
                }
            };
            let Some(([row, column], value)) = entry else { continue };
            require!(values.len() < room, "there are more entries than the {} that the header gives", header.entries);
            if INDICES > 0 {
                rows.push(row);
                columns.push(column);
            }
            values.push(value);
        }
        Ok(())
    }
}

/// The fast path: a sound entry in the usual spelling, in one pass, and the text after its line.
#[inline(always)]
fn plain_entry<'a, const INDICES: usize>(text: &'a [u8], header: &Header) -> Option<(Entry, &'a [u8])> {
    let (mut rest, mut indices, mut value) = (skip_blanks(text), [0; 2], 1.0);
    for (index, size) in indices.iter_mut().zip([header.shape.0, header.shape.1]).take(INDICES) {
        let (number, after) = text::leading_digits(rest)?;
        if number.wrapping_sub(1) >= size as u64 || !after.first()?.is_ascii_whitespace() {
            return None;
        }
        (*index, rest) = (number as u32 - 1, skip_blanks(after));
    }
    if header.layout.valued {
        (value, rest) = text::leading_real(rest)?;
        rest = skip_blanks(rest);
    }
    let end = text::line_end(rest);
    (end > 0).then(|| ((indices, value), &rest[end..]))
}

#[inline(always)]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

/// The entry on a line, in any spelling; none on a blank line or a comment; or what is wrong with it.
#[cold]
fn any_entry(line: &[u8], header: &Header) -> Result<Option<Entry>> {
    let Layout { indices: index_count, valued } = header.layout;
    let (found, expected) = (super::fields(line).count(), index_count + usize::from(valued));
    if found == 0 {
        return Ok(None);
    }
    if found != expected {
        let names = [&["row", "column"][..index_count], &["value"][..usize::from(valued)]].concat().join(" ");
        return Err(malformed!("found {} in place of an entry, `{names}`", excerpt(line.trim_ascii())));
    }
    let (mut indices, mut value) = ([0; 2], 1.0);
    for (position, field) in super::fields(line).enumerate() {
        if position < index_count {
            let (name, size) = [("row", header.shape.0), ("column", header.shape.1)][position];
            let index = text::whole(field).filter(|index| (1..=size).contains(index));
            let index =
                index.ok_or_else(|| malformed!("{name} {} is not an index from 1 to {size}", excerpt(field)))?;
            indices[position] = index as u32 - 1;
        } else {
            value = text::real(field).ok_or_else(|| malformed!("{} is not a number", excerpt(field)))?;
        }
    }
    Ok(Some((indices, value)))
}
