//! What every target asks of a reader: a sound result, or an error that names the file.

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::Corpus;
use splitgauss::Csr;
use splitgauss::runtime::{Runtime, on_this_thread};
use splitgauss_io::{Error, Result};
use tempfile::TempDir;

/// A few bytes can rightly describe millions of empty rows. Mutating such a file further would only waste time.
const MOST_ROWS_KEPT: usize = 10_000;

/// Reads `content` as a matrix.
pub fn matrix(content: &[u8]) -> Corpus {
    keep(read(splitgauss_io::read_matrix, "input", content).map_or(0, |matrix| checked_size(&matrix)))
}

/// Reads `content` as a vector.
pub fn vector(content: &[u8]) -> Corpus {
    keep(read(splitgauss_io::read_vector, "input", content).map_or(0, |vector| vector.len()))
}

/// Reads `content` as the graph in a file of this name.
pub fn graph(name: &str, content: &[u8]) -> Corpus {
    keep(read(splitgauss_io::read_graph, name, content).map_or(0, |graph| {
        assert!(graph.triplets().all(|(i, j, weight)| i != j && weight > 0.0 && graph.get(j, i) == weight));
        checked_size(&graph)
    }))
}

/// Reads `content` with the reader that `choice` picks.
pub fn any(choice: u8, content: &[u8]) -> Corpus {
    match choice % 3 {
        0 => matrix(content),
        1 => vector(content),
        _ => graph("input", content),
    }
}

fn keep(rows: usize) -> Corpus {
    if rows <= MOST_ROWS_KEPT { Corpus::Keep } else { Corpus::Reject }
}

fn checked_size(matrix: &Csr) -> usize {
    assert!(matrix.columns().iter().all(|&column| (column as usize) < matrix.cols()));
    assert!(matrix.starts().windows(2).all(|row| matrix.columns()[row[0]..row[1]].is_sorted_by(|a, b| a < b)));
    matrix.rows().max(matrix.cols())
}

fn read<T: Send>(reader: fn(&Path) -> Result<T>, name: &str, content: &[u8]) -> Option<T> {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("there is a temporary folder"));
    let path = FOLDER.path().join(name);
    std::fs::write(&path, content).expect("the temporary folder takes a file");
    match on_this_thread(|| Runtime::default().run(|_| Ok(reader(&path)))).expect("the job runs") {
        Ok(found) => Some(found),
        Err(Error::Input(message) | Error::Core(splitgauss::Error::Memory(message))) if message.contains(name) => None,
        Err(other) => panic!("the error does not name the file: {other:?}"),
    }
}
