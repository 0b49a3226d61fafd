//! Files made on the spot, and ways to look at what is read from them.

use std::fmt::Debug;
use std::io::{Cursor, Write};
use std::path::Path;

use flate2::write::GzEncoder;
use proptest::test_runner::{Config, RngSeed};
use splitgauss::sparse::Csr;
use splitgauss_io::{Error, Result};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Calls `reader` on a file with this name and content.
pub fn read<T>(reader: fn(&Path) -> Result<T>, name: &str, content: impl AsRef<[u8]>) -> Result<T> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    reader(&path)
}

/// Asserts an input error whose message holds `cause`.
#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T>, cause: &str) {
    assert!(matches!(&outcome, Err(Error::Input(message)) if message.contains(cause)), "no `{cause}` in {outcome:?}");
}

pub fn dense<const COLS: usize>(rows: &[[i32; COLS]]) -> Csr {
    let values: Vec<_> = rows.as_flattened().iter().map(|&value| f64::from(value)).collect();
    Csr::from_dense(rows.len(), COLS, &values).unwrap()
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// An `.npy` file in C order. `shape` is the inside of the tuple.
pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with_header(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}\n"), data)
}

pub fn npy_with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn integers(shape: &str, values: &[i32]) -> Vec<u8> {
    npy("<i4", shape, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

/// A 2 x 4 matrix as `scipy.sparse.save_npz` lays it out.
pub fn sparse_npz(format: &str, arrays: &[(&str, Vec<u8>)], method: CompressionMethod) -> Vec<u8> {
    let common = [("format", npy("|S3", "", format.as_bytes())), ("shape", integers("2,", &[2, 4]))];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in common.iter().chain(arrays) {
        zip.start_file(format!("{name}.npy"), SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
