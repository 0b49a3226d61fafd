use std::fmt::Write;

use proptest::prelude::*;
use splitgauss::runtime::Runtime;
use splitgauss::sparse::Csr;
use splitgauss_io::{Result, read_matrix, read_vector};

use crate::support::{assert_refused, dense, gzip, read, seeded};

const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";

fn matrix(banner: &str, body: &str) -> Result<Csr> {
    read(read_matrix, "a.mtx", format!("%%MatrixMarket matrix {banner}\n{body}"))
}

#[test]
fn every_storage_is_expanded() {
    let cases = [
        ("coordinate real general", "2 2 4\n2 1 3\n1 1 1\n2 1 4\n2 2 0\n", [[1, 0], [7, 0]]),
        ("coordinate integer symmetric", "2 2 2\n2 1 3\n2 2 5\n", [[0, 3], [3, 5]]),
        ("coordinate real symmetric", "2 2 2\n1 2 3\n2 2 5\n", [[0, 3], [3, 5]]),
        ("coordinate real hermitian", "2 2 1\n2 1 3\n", [[0, 3], [3, 0]]),
        ("coordinate real skew-symmetric", "2 2 1\n2 1 3\n", [[0, -3], [3, 0]]),
        ("coordinate pattern symmetric", "2 2 2\n2 1\n1 1", [[1, 1], [1, 0]]),
        ("array real general", "2 2\n1\n2\n3\n4\n", [[1, 3], [2, 4]]),
        ("array real symmetric", "2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
        ("array real skew-symmetric", "2 2\n6\n", [[0, -6], [6, 0]]),
    ];
    for (banner, body, expected) in cases {
        assert_eq!(matrix(banner, body), Ok(dense(&expected)), "{banner}");
    }
    let mixed = matrix("coordinate real symmetric", "3 3 2\n2 1 4\n2 3 5\n");
    assert_eq!(mixed, Ok(dense(&[[0, 4, 0], [4, 0, 5], [0, 5, 0]])));
}

#[test]
fn spelling_does_not_matter() {
    let text =
        "\n %MatrixMarket  MATRIX Coordinate Real General\n% é\n\n2 2 3\n\t1 1 1.5D+01 % a\n%\n2e0 1.0 +.2d1\n2 2 3.";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (head, tail) = text.split_at(30);
    let ends = ["\n", "\r\n", "\r", "\r\r\n"].map(|end| text.replace('\n', end).into_bytes());
    let encodings = [format!("\u{feff}{text}").into_bytes(), utf16, gzip(text), [gzip(head), gzip(tail)].concat()];
    for content in ends.into_iter().chain(encodings) {
        assert_eq!(read(read_matrix, "a", content), Ok(dense(&[[15, 0], [2, 3]])));
    }
}

#[test]
fn faults_are_named_with_file_and_line() {
    let cases = [
        ("2 2 2\n1 1 1\n", "a.mtx: line 3: the file ends after 1 of its 2 entries"),
        ("2 2 1\n1 1 1\n\n2 2 1\n", "line 5: there are more entries than the 1"),
        ("2 2 1\n3 1 1\n", "line 3: row `3` is not an index from 1 to 2"),
        ("2 2 1\n1 0 1\n", "line 3: column `0` is not an index"),
        ("2 2 1\n-1 1 1\n", "line 3: row `-1`"),
        ("2 2 1\n1.5 1 1\n", "line 3: row `1.5`"),
        ("2 2 1\n18446744073709551617 1 1\n", "line 3: row `18446744073709551617`"),
        ("2 2 1\n1 1\n", "line 3: found `1 1` in place of an entry, `row column value`"),
        ("2 2 1\n1 1-1\n", "line 3: found `1 1-1`"),
        ("2 2 1\n1 1 1 0\n", "line 3: found `1 1 1 0`"),
        ("2 2 1\n1 1 1,5\n", "line 3: `1,5` is not a number"),
        ("2 2\n", "line 2: found `2 2` in place of the size line"),
        ("% only\n", "line 2: the file ends before"),
    ];
    for (body, cause) in cases {
        assert_refused(matrix("coordinate real general", body), cause);
    }
    assert_refused(matrix("coordinate complex hermitian", "1 1 1\n1 1 1 0\n"), "line 1: the values are complex");
    assert_refused(matrix("coordinate real", "1 1 0\n"), "line 1: the banner needs four words");
    assert_refused(matrix("coordinate real upper", "1 1 0\n"), "line 1: the banner has `upper`");
    assert_refused(matrix("array pattern general", "1 1\n"), "cannot be a pattern");
    assert_refused(matrix("coordinate real symmetric", "2 3 0\n"), "line 2: a symmetric matrix is square");
    assert_refused(matrix("coordinate real symmetric", "2 2 2\n1 2 1\n2 1 1\n"), "(1, 2) and (2, 1) are both given");
    assert_refused(read(read_matrix, "a.csv", "1,2\n3,4\n"), "line 1: found `1,2` in place of `%%MatrixMarket`");
    assert_refused(read(read_matrix, "a.mtx", ""), "empty");
    assert_refused(read_matrix("no such file.mtx".as_ref()), "no such file.mtx: cannot be read");
    let compressed = gzip(format!("{GENERAL}1 1 1\n1 1 1\n"));
    assert_refused(read(read_matrix, "a.mtx.gz", &compressed[..compressed.len() - 4]), "cannot be read");
}

#[test]
fn vectors_come_in_every_layout() {
    let vector = |rest: &str| read(read_vector, "b.mtx", format!("%%MatrixMarket {rest}"));
    for rest in [
        "vector array real general\n3\n4\n0\n5\n",
        "vector coordinate real general\n3 2\n3 5\n1 4\n",
        "matrix array real general\n1 3\n4\n0\n5\n",
        "matrix coordinate real general\n3 1 3\n3 1 2\n1 1 4\n3 1 3\n",
        "matrix coordinate real general\n1 3 2\n1 3 5\n1 1 4\n",
    ] {
        assert_eq!(vector(rest), Ok(vec![4.0, 0.0, 5.0]), "{rest}");
    }
    assert_refused(vector("matrix array real general\n2 2\n1\n2\n3\n4\n"), "not shape [2, 2]");
}

/// Enough for several waves of blocks and many bands of rows.
#[test]
fn a_large_file_is_the_same_on_any_threads_and_keeps_its_line_numbers() {
    let (n, count) = (5003, 300_000);
    let entries = || (0..count).map(|k| (k * 7919 % n, k * k % 97, (k as f64).sin()));
    let expected = Csr::from_entries((n, n), entries()).unwrap();
    for (threads, end) in [(1, "\n"), (3, "\r\n"), (8, "\r")] {
        let mut body = String::new();
        entries().for_each(|(row, column, value)| write!(body, "{} {} {value:e}{end}", row + 1, column + 1).unwrap());
        let read_with = |claimed: usize, last: &str| {
            let job = || matrix("coordinate real general", &format!("{n} {n} {claimed}\n{body}{last}"));
            Runtime { threads: Some(threads), ..Runtime::default() }.run(|_| Ok(job())).unwrap()
        };
        assert!(read_with(count, "").unwrap() == expected);
        assert_refused(read_with(count + 1, "1 1 x"), &format!("line {}: `x`", count + 3));
        assert_refused(read_with(count - 10, ""), &format!("line {}: there are more", count - 7));
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_spelling_of_a_number_is_rounded_as_the_standard_library_does(
        words in prop::collection::vec(
            prop_oneof![
                "-?[0-9]{1,9}(\\.0{0,8}[0-9]{0,22})?([eE][-+]?0?[0-3]?[0-9])?",
                "-?[0-9]\\.[0-9]{14,18}([eE][-+]?0?[0-9])?",
                // Halfway between two doubles, and just beside that.
                ((1u64 << 52)..(1 << 53), 499..502u64).prop_map(|(whole, part)| {
                    format!("{}.{:015}{part}e15", whole / 10u64.pow(15), whole % 10u64.pow(15))
                }),
            ],
            200,
        ),
    ) {
        let text = format!("%%MatrixMarket vector array real general\n200\n{}", words.join("\n"));
        for (word, value) in words.iter().zip(read(read_vector, "b.mtx", text).unwrap()) {
            prop_assert_eq!(value.to_bits(), word.parse::<f64>().unwrap().to_bits(), "{}", word);
        }
    }

    #[test]
    fn indices_of_every_length_and_values_come_back_exactly(
        entries in prop::collection::vec((0..300usize, 0..40_000_000usize, 0..26u32, prop::num::f64::NORMAL), 0..40),
    ) {
        let entries: Vec<_> = entries.into_iter().map(|(row, column, shift, value)| (row, column >> shift, value)).collect();
        let mut text = format!("{GENERAL}300 40000000 {}\n", entries.len());
        entries.iter().for_each(|(row, column, value)| writeln!(text, "{} {} {value:e}", row + 1, column + 1).unwrap());
        prop_assert_eq!(read(read_matrix, "a.mtx", text).unwrap(), Csr::from_entries((300, 40_000_000), entries).unwrap());
    }
}
