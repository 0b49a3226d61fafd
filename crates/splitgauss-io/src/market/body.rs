//! Reading the body in waves of blocks: one wave is parsed in parallel while the other is gathered and refilled.

use rayon::prelude::*;
use splitgauss::runtime::memory;

use super::block::{Block, Entries};
use super::header::Header;
use crate::error::require;
use crate::text::Lines;
use crate::{Error, Result, limits};

/// Fixed, so that a faulty file gives the same message on any number of threads.
const BLOCKS_A_WAVE: usize = 16;
/// A wave of very long lines stops short.
const MOST_WAVE_BYTES: usize = 16 << 20;

/// Reads exactly the entries that the header gives, into vectors with room for their mirror images.
pub fn read(header: &Header, mut lines: Lines) -> Result<Entries> {
    let room = header.expanded_entries();
    let indices = || memory::reserved(if header.layout.indices > 0 { room } else { 0 });
    let entries = Entries { rows: indices(), columns: indices(), values: memory::reserved(room) };
    let mut body = Body { header, entries, line: lines.line_number(), bytes: 0 };
    let (mut parsed, mut fresh) = (Wave::default(), Wave::default());
    fresh.refill(&mut lines);
    loop {
        let ended = fresh.blocks.is_empty() || fresh.failure.is_some();
        let (gathered, ()) = rayon::join(
            || body.gather(&mut parsed).map(|()| if ended { parsed.blocks.clear() } else { parsed.refill(&mut lines) }),
            || fresh.parse(header),
        );
        gathered?;
        if ended {
            body.gather(&mut fresh)?;
            break;
        }
        std::mem::swap(&mut parsed, &mut fresh);
    }
    let (line, found) = (body.line, body.entries.values.len());
    require!(found == header.entries, "line {line}: the file ends after {found} of its {} entries", header.entries);
    Ok(body.entries)
}

#[derive(Default)]
struct Wave {
    /// Each block, and whether it parsed.
    blocks: Vec<(Block, bool)>,
    /// Why the text after the blocks could not be read.
    failure: Option<Error>,
}

impl Wave {
    fn refill(&mut self, lines: &mut Lines) {
        self.blocks.resize_with(BLOCKS_A_WAVE, Default::default);
        let (mut filled, mut bytes) = (0, 0);
        for (block, _) in &mut self.blocks {
            self.failure = lines.next_block(&mut block.text).err();
            if self.failure.is_some() || block.text.is_empty() {
                break;
            }
            (filled, bytes) = (filled + 1, bytes + block.text.len());
            if bytes > MOST_WAVE_BYTES {
                break;
            }
        }
        self.blocks.truncate(filled);
    }

    fn parse(&mut self, header: &Header) {
        let blocks = self.blocks.par_iter_mut().with_max_len(1);
        blocks.for_each(|(block, sound)| *sound = block.parse(header, header.entries).is_ok());
    }
}

/// What has been gathered, and how far into the file that reaches.
struct Body<'a> {
    header: &'a Header,
    entries: Entries,
    line: usize,
    bytes: usize,
}

impl Body<'_> {
    fn gather(&mut self, wave: &mut Wave) -> Result<()> {
        for (block, sound) in &mut wave.blocks {
            let room = self.header.entries - self.entries.values.len();
            if !*sound || block.entries.values.len() > room {
                // Only now is the room known, and with it the first line at fault.
                block.parse(self.header, room).map_err(|error| error.on_line(self.line + block.lines))?;
            }
            self.entries.rows.extend_from_slice(&block.entries.rows);
            self.entries.columns.extend_from_slice(&block.entries.columns);
            self.entries.values.extend_from_slice(&block.entries.values);
            self.line += block.lines;
            self.bytes += block.text.len();
            limits::check_padding(self.bytes, self.entries.values.len()).map_err(|error| error.on_line(self.line))?;
        }
        wave.failure.take().map_or(Ok(()), |error| Err(error.on_line(self.line + 1)))
    }
}
