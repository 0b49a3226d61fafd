//! Sound files with a few bytes changed: every reader answers, with a sound result or a message.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use splitgauss::sparse::Csr;
use splitgauss_io::{Error, Result, read_graph, read_matrix, read_vector};
use zip::CompressionMethod::{Deflated, Stored};

use crate::numpy::layouts;
use crate::support::{gzip, integers, read, seeded, sparse_npz};

const TEXTS: [&str; 8] = [
    "%%MatrixMarket matrix coordinate real symmetric\n% a\n3 3 3\n1 1 2.5\n3 1 -1e0\n3 3 4D0\n",
    "%%MatrixMarket matrix array real skew-symmetric\r\n3 3\r\n1\r\n2\r\n3\r\n",
    "%%MatrixMarket vector coordinate pattern general\n4 2\n1\n4\n",
    "3\n1 1 2\n2 2 1 3\n3 1 2\n",
    "0 2 layer key\na 1\nb\nb 1\na\n",
    "title\n\n\"\";\"x\"\n\"1\";0,5\n\"2\";NA\n",
    ",0\n0,1.5\n1,\n",
    "y\n1,5\n-2\n",
];
const INSERTS: [&str; 14] =
    ["", "0", "-", "\n", "\r", " ", ",", "\"", "%", "e", "\u{feff}", "9999", "4294967296", "18446744073709551615"];

fn sound_files() -> Vec<Vec<u8>> {
    let archives = layouts().into_iter().map(|(format, arrays)| sparse_npz(format, &arrays, Deflated));
    let others = [gzip(TEXTS[0]), integers("2, 2", &[1, 2, 3, 4]), integers("2,", &[1, 2])];
    TEXTS.map(Vec::from).into_iter().chain(archives).chain(others).collect()
}

/// Each edit replaces up to three bytes.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let insert = prop_oneof![select(&INSERTS).prop_map(Vec::from), any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec((any::<Index>(), 0..4usize, insert), 1..4)
}

fn apply(content: &mut Vec<u8>, edits: Vec<(Index, usize, Vec<u8>)>) {
    for (place, removed, inserted) in edits {
        let start = place.index(content.len() + 1);
        content.splice(start..content.len().min(start + removed), inserted);
    }
}

fn answered<T>(outcome: Result<T>) -> Option<T> {
    if let Err(error) = &outcome {
        assert!(matches!(error, Error::Input(message) if message.contains("damaged-file: ")), "{error:?}");
    }
    outcome.ok()
}

fn assert_every_reader_answers(content: &[u8]) {
    if let Some(matrix) = answered(read(read_matrix, "damaged-file", content)) {
        let rebuilt = Csr::from_entries((matrix.rows(), matrix.cols()), matrix.triplets()).unwrap();
        assert!(matrix.columns() == rebuilt.columns() && matrix.starts() == rebuilt.starts());
    }
    if let Some(graph) = answered(read(read_graph, "damaged-file", content)) {
        assert!(graph == graph.transpose() && graph.triplets().all(|(from, to, weight)| from != to && weight > 0.0));
    }
    answered(read(read_vector, "damaged-file", content));
}

#[test]
fn a_file_cut_anywhere_is_answered() {
    for content in sound_files().into_iter().filter(|content| content.len() < 200) {
        (0..content.len()).for_each(|length| assert_every_reader_answers(&content[..length]));
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_damaged_file_is_answered(mut content in select(sound_files()), edits in edits()) {
        apply(&mut content, edits);
        assert_every_reader_answers(&content);
    }

    /// The archive's checksums would hide damage to its arrays from the code behind them.
    #[test]
    fn a_damaged_array_in_a_sound_archive_is_answered(
        (format, mut arrays) in select(layouts()),
        array in any::<Index>(),
        edits in edits(),
    ) {
        apply(&mut array.get_mut(&mut arrays).1, edits);
        assert_every_reader_answers(&sparse_npz(format, &arrays, Stored));
    }
}
