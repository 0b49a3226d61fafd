use splitgauss_io::{read_graph, read_matrix, read_vector};

use crate::support::{assert_refused, gzip, integers, read};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

/// A gzip file of `start` and then a gigabyte of `filler`.
fn endless(start: &str, filler: &str) -> Vec<u8> {
    [gzip(start), gzip(filler.repeat((1 << 20) / filler.len())).repeat(1000)].concat()
}

#[test]
fn huge_claims_are_refused() {
    let matrix = |sizes| read(read_matrix, "a.mtx", format!("{BANNER}{sizes}\n1 1 1\n"));
    assert_refused(matrix("9 9 1000000000000000"), "line 2: the header claims 1000000000000000 entries");
    assert_refused(matrix("2000000000 2000000000 1"), "line 2: a 2000000000 x 2000000000 matrix of 1 entries");
    assert_refused(read(read_matrix, "a.gz", endless(&format!("{BANNER}9 9 1e15\n"), "1 1 1\n")), "claims");
    assert_refused(read(read_vector, "b.mtx", format!("{BANNER}2000000000 1 0\n")), "empty rows");
    assert_refused(read(read_matrix, "a.mtx", "%%MatrixMarket matrix array real general\n4e9 5e9\n1\n"), "claims");
    assert_refused(read(read_matrix, "a.npy", integers("2000000000, 0", &[])), "empty rows");
    assert_refused(read(read_graph, "a.graph", "2000000000\n1 0\n"), "line 1: the header claims");
    assert_refused(read(read_graph, "a.gz", endless("2\n1 1e15\n", "2\n")), "line 2: the text lists more than");
}

#[test]
fn endless_padding_is_refused() {
    let body = format!("{BANNER}2 2 2\n1 1 1\n");
    for (filler, cause) in [("% a comment\n", "padding"), ("       \n", "padding"), (" ", "longer"), ("7", "longer")] {
        assert_refused(read(read_matrix, "a.gz", endless(BANNER, filler)), cause);
        assert_refused(read(read_matrix, "a.gz", endless(&body, filler)), cause);
        assert_refused(read(read_vector, "b.gz", endless("1\n", filler)), cause);
        assert_refused(read(read_graph, "a.gz", endless("2\n1 0\n", &filler.replace('%', "#"))), cause);
    }
    assert_refused(read(read_matrix, "a.gz", endless(&body, "1 1 1\n")), "line 5: there are more entries");
    assert_refused(read(read_vector, "b.gz", endless("", "title\n")), "line 101");
    assert_refused(read(read_vector, "b.gz", endless("1\n", "words\n")), "line 2");
}
