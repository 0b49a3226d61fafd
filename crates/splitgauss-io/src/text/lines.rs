//! Text as numbered lines, or as blocks of whole lines, in bounded memory.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr2, memrchr};

use crate::{Error, Result, limits};

/// A block and what is parsed from it stay in a core's cache.
const BLOCK_BYTES: usize = 1 << 18;

/// The length of the line end that `text` starts with, or 0.
///
/// CR CR LF is one line end: it is what CRLF becomes when written through a text stream on Windows.
#[inline(always)]
pub fn line_end(text: &[u8]) -> usize {
    match text {
        [b'\n', ..] => 1,
        [b'\r', b'\n', ..] => 2,
        [b'\r', b'\r', b'\n', ..] => 3,
        [b'\r', ..] => 1,
        _ => 0,
    }
}

/// The first line of `text` without its end, and the text after that end.
#[inline]
pub fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = text.split_at(memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
    (line, &rest[line_end(rest)..])
}

/// A text that is being read.
pub struct Lines<'a> {
    stream: Box<dyn Read + Send + 'a>,
    capacity: u64,
    block: Vec<u8>,
    /// Bytes of `block` that have been handed out.
    used: usize,
    /// The start of the line that follows `block`.
    partial: Vec<u8>,
    lines_read: usize,
    bytes_read: usize,
}

impl<'a> Lines<'a> {
    /// Starts on a stream of at most `capacity` bytes.
    pub fn new(stream: impl Read + Send + 'a, capacity: u64) -> Result<Self> {
        let stream = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream));
        let mut lines =
            Self { stream, capacity, block: Vec::new(), used: 0, partial: Vec::new(), lines_read: 0, bytes_read: 0 };
        lines.refill().map_err(|error| error.on_line(1))?;
        Ok(lines)
    }

    /// The most bytes that the text can have.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The number of the line that [`Lines::next`] gave last, from 1.
    pub fn line_number(&self) -> usize {
        self.lines_read
    }

    /// The next few lines, which stay unread.
    pub fn ahead(&self) -> &[u8] {
        &self.block[self.used..]
    }

    /// The next line and its number. `entries` is how many the caller has found so far, which bounds the padding.
    pub fn next(&mut self, entries: usize) -> Result<Option<(usize, &[u8])>> {
        if self.ahead().is_empty() {
            limits::check_padding(self.bytes_read, entries)
                .and_then(|()| self.refill())
                .map_err(|error| error.on_line(self.lines_read + 1))?;
            if self.block.is_empty() {
                return Ok(None);
            }
        }
        let (line, rest) = split_line(&self.block[self.used..]);
        self.used = self.block.len() - rest.len();
        self.lines_read += 1;
        Ok(Some((self.lines_read, line)))
    }

    /// Puts the next whole lines in `block`, which is left empty at the end. The caller counts lines and padding.
    pub fn next_block(&mut self, block: &mut Vec<u8>) -> Result<()> {
        if self.ahead().is_empty() {
            self.refill()?;
        }
        self.block.drain(..self.used);
        std::mem::swap(&mut self.block, block);
        self.block.clear();
        self.used = 0;
        Ok(())
    }

    fn refill(&mut self) -> Result<()> {
        self.used = 0;
        self.block.clear();
        self.block.append(&mut self.partial);
        loop {
            let start = self.block.len();
            limits::check_line(start)?;
            let count =
                (&mut self.stream).take(BLOCK_BYTES as u64).read_to_end(&mut self.block).map_err(Error::unreadable)?;
            self.bytes_read += count;
            if count < BLOCK_BYTES {
                return Ok(());
            }
            // A CR in the last two bytes may belong with an LF that is yet to come.
            let fresh = &self.block[start..];
            if let Some(end) = memrchr(b'\n', fresh).or_else(|| memrchr(b'\r', &fresh[..count - 2])) {
                self.partial.extend_from_slice(&fresh[end + 1..]);
                self.block.truncate(start + end + 1);
                return Ok(());
            }
        }
    }
}
