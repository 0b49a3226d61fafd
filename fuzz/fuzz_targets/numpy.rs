//! `.npy` and `.npz`. The first byte picks the reader.
//!
//! Checksums would hide a damaged archive's arrays from our code, so the archive is made here, from members that are
//! written `name=header\ndata` with `@@` between them. An input with no `@@` follows the magic of a lone array.
#![no_main]

use std::io::{Cursor, Write};

use libfuzzer_sys::{Corpus, fuzz_target};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const MAGIC: &[u8] = b"\x93NUMPY";

fuzz_target!(|data: &[u8]| -> Corpus {
    let [choice, rest @ ..] = data else { return Corpus::Reject };
    let content = if split(rest, b"@@").is_some() { archive(rest) } else { Some([MAGIC, rest].concat()) };
    content.map_or(Corpus::Reject, |content| splitgauss_fuzz::any(*choice, &content))
});

fn archive(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    while let Some((member, later)) = split(rest, b"@@") {
        let (name, array) = split(member, b"=")?;
        let (header, data) = split(array, b"\n")?;
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{}.npy", String::from_utf8_lossy(name)), options).ok()?;
        zip.write_all(&[MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header, data].concat()).ok()?;
        rest = later;
    }
    Some(zip.finish().ok()?.into_inner())
}

fn split<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(mark.len()).position(|window| window == mark)?;
    Some((&bytes[..at], &bytes[at + mark.len()..]))
}
