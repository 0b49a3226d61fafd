//! The bounds that keep a small or dishonest file from taking much time or memory.

use splitgauss::runtime::memory;

use crate::Result;
use crate::error::require;

/// Deflate turns one byte into at most this many.
pub const MOST_EXPANSION: u64 = 1032;
/// The longest line, and the room for comments and blanks in a text.
const SPARE_TEXT_BYTES: usize = 32 << 20;
/// Each entry read earns a text this much more room.
const TEXT_BYTES_AN_ENTRY: usize = 256;
/// Empty rows cost memory but take no room in a file.
const MOST_EMPTY_ROWS: usize = 50_000_000;
/// Where no header promises an end, a list ends here.
const MOST_LISTED: usize = 50_000_000;
/// A smaller claim is simply followed, so that the error can say where the file ends.
const HARMLESS_CLAIM: usize = 1 << 20;

/// Checks that `count` entries fit in a file of `capacity` bytes and, at `memory_each` bytes, in memory.
pub fn check_claim(count: usize, capacity: u64, memory_each: usize) -> Result<()> {
    require!(
        count <= HARMLESS_CLAIM || count as u64 <= capacity,
        "the header claims {count} entries, more than the file can hold; it is truncated or damaged"
    );
    Ok(memory::ensure_fits(count as f64 * memory_each as f64, &format!("reading {count} entries"))?)
}

/// Checks that a shape is not out of all proportion to the entries that come with it.
pub fn check_shape((rows, cols): (usize, usize), entries: usize) -> Result<()> {
    require!(
        rows.max(cols) <= entries.saturating_mul(2).saturating_add(MOST_EMPTY_ROWS),
        "a {rows} x {cols} matrix of {entries} entries has more than {MOST_EMPTY_ROWS} empty rows or columns"
    );
    Ok(())
}

/// Checks the length of a line whose end has not come yet.
pub fn check_line(bytes: usize) -> Result<()> {
    require!(bytes <= SPARE_TEXT_BYTES, "the line is longer than {} MiB", SPARE_TEXT_BYTES >> 20);
    Ok(())
}

/// Checks that `bytes` of text have yielded enough entries to be worth reading on.
pub fn check_padding(bytes: usize, entries: usize) -> Result<()> {
    require!(
        bytes <= entries.saturating_mul(TEXT_BYTES_AN_ENTRY).saturating_add(SPARE_TEXT_BYTES),
        "the file holds more than {} MiB of comments, blanks or other padding",
        SPARE_TEXT_BYTES >> 20
    );
    Ok(())
}

/// Checks the length of a list that no header gives: the values of a text column, or a graph's neighbours.
pub fn check_listed(count: usize) -> Result<()> {
    require!(count <= MOST_LISTED, "the text lists more than {MOST_LISTED} values; use NumPy's or SciPy's own format");
    Ok(())
}

/// Makes room for `more` bytes of a text that is kept.
pub fn make_room(text: &mut Vec<u8>, more: usize) -> Result<()> {
    if text.capacity() - text.len() < more {
        memory::ensure_fits(2.0 * (text.len() + more) as f64, "the text")?;
        text.reserve(more);
    }
    Ok(())
}
