//! Opening a file, and telling its format from its first bytes.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use splitgauss::runtime::Watch;

use crate::error::require;
use crate::limits::MOST_EXPANSION;
use crate::numpy::{self, Archive, Array};
use crate::text::Lines;
use crate::{Error, Result};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Bytes that are read once, in order, so that a pipe serves as well as a file.
pub type Stream<'a> = Box<dyn Read + Send + 'a>;

/// A file that reports the bytes read from it, and fails once its job is told to stop.
pub struct Watched<'a> {
    file: File,
    watch: &'a Watch,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.watch.check().map_err(|stop| io::Error::other(stop.to_string()))?;
        self.file.read(buffer).inspect(|&count| self.watch.advance(count as u64))
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.file.seek(place)
    }
}

/// An open file.
pub enum Source<'a> {
    Npy(Array<Stream<'a>>),
    Npz(Archive<'a>),
    Market(Lines<'a>),
    Text(Lines<'a>),
}

impl<'a> Source<'a> {
    /// Opens a file, through gzip if need be.
    pub fn open(path: &Path, watch: &'a Watch) -> Result<Self> {
        let file = File::open(path).map_err(Error::unreadable)?;
        let metadata = file.metadata().map_err(Error::unreadable)?;
        let size = if metadata.is_file() { metadata.len() } else { u64::MAX };
        watch.begin("reading", metadata.len());
        let mut file = Watched { file, watch };
        let start = read_start(&mut file)?;
        if start.starts_with(ZIP_MAGIC) {
            return Archive::open(file, size).map(Self::Npz);
        }
        if !start.starts_with(GZIP_MAGIC) {
            return Self::from_stream(start, file, size);
        }
        let mut expanded = MultiGzDecoder::new(Cursor::new(start).chain(file));
        Self::from_stream(read_start(&mut expanded)?, expanded, size.saturating_mul(MOST_EXPANSION))
    }

    fn from_stream(start: Vec<u8>, rest: impl Read + Send + 'a, capacity: u64) -> Result<Self> {
        let is_npy = start.starts_with(numpy::MAGIC);
        let stream: Stream = Box::new(Cursor::new(start).chain(rest));
        if is_npy {
            return Array::open(stream, capacity).map(Self::Npy);
        }
        let lines = Lines::new(stream, capacity)?;
        require!(!is_packed(lines.ahead()), "this is a tar archive, or is packed in a way that is not read; unpack it");
        Ok(if crate::market::starts_with_banner(lines.ahead()) { Self::Market(lines) } else { Self::Text(lines) })
    }
}

/// Tar, bzip2, xz, Zstandard, or a zip archive inside gzip.
fn is_packed(start: &[u8]) -> bool {
    let magics: [&[u8]; 4] = [b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", ZIP_MAGIC];
    let is_tar = start.get(256..).is_some_and(|rest| rest.starts_with(b"\0ustar"));
    is_tar || magics.iter().any(|magic| start.starts_with(magic))
}

fn read_start(stream: &mut impl Read) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(numpy::MAGIC.len() as u64).read_to_end(&mut start).map_err(Error::unreadable)?;
    Ok(start)
}
